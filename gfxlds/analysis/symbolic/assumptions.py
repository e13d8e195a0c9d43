"""Reads an assumption that the user gives as a Python expression, such as `K % 128 == 0`."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from gfxlds.analysis.ir.arrays import is_address
from gfxlds.analysis.ir.integers import width
from gfxlds.analysis.symbolic import semantics, terms
from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.symbolic.terms import Symbol, Term
from gfxlds.dialects.common import error_at, parameter_name
from gfxlds.support.diagnostics import InputError

_MAX_CHARACTERS = 400
_NO_NEGATIVE_ELEMENT = re.compile(r"\s*min\(([\w.]+)\)\s*>=\s*0\s*")
"""The one condition on an array. It takes effect when the kernel is translated."""
_ARITHMETIC: dict[type[ast.operator], Callable[[Term, Term], Term]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: terms.divide,
    ast.Mod: terms.modulo,
    ast.BitAnd: terms.bitwise_and,
}
_PREDICATES: dict[type[ast.cmpop], str] = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


def read_assumptions(texts: Sequence[str], inputs: Inputs) -> list[Term]:
    """Return the conditions that `texts` put on a kernel's integer arguments and program ids.

    It is an error if no input meets them all, since every kernel would then be proved.
    """
    conditions = [_read(text, inputs) for text in texts]
    if conditions and not _can_hold(terms.conjunction(*conditions)):
        message = f"no input meets the assumption '{' and '.join(texts)}'"
        fix = "check it against the arguments' divisibility; sizes are taken not to be negative"
        raise error_at(inputs.function, message, "bad-argument", fix)
    return conditions


def _can_hold(condition: Term) -> bool:
    from gfxlds.analysis.symbolic.solver import Solver, Undecided

    try:
        return Solver(is_exact=True).can_hold([condition])
    except Undecided:
        return True


def _read(text: str, inputs: Inputs) -> Term:
    reader = _Reader(text, inputs)
    if len(text) > _MAX_CHARACTERS:
        raise reader.error(f"it has more than {_MAX_CHARACTERS} characters")
    if found := _NO_NEGATIVE_ELEMENT.fullmatch(text):
        inputs.natural_arrays.add(reader.array(found[1]))
        return terms.constant(1)
    try:
        return reader.condition(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        raise reader.error("it is not a Python expression") from None
    except OverflowError:
        raise reader.error("its numbers are too large") from None


class _Reader:
    def __init__(self, text: str, inputs: Inputs) -> None:
        self._text = text
        self._inputs = inputs
        self._integers = {
            parameter_name(parameter): parameter
            for parameter in inputs.parameters
            if width(parameter.type) and not semantics.shape_of(parameter)
        }

    def array(self, name: str) -> Symbol:
        for parameter in filter(is_address, self._inputs.parameters):
            if parameter_name(parameter) == name:
                return self._inputs.argument(parameter)
        raise self.error(f"the kernel has no pointer argument '{name}'")

    def condition(self, node: ast.expr) -> Term:
        match node:
            case ast.BoolOp(op=kind, values=parts):
                combine = terms.conjunction if isinstance(kind, ast.And) else terms.disjunction
                return combine(*map(self.condition, parts))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return terms.negation(self.condition(operand))
            case ast.Compare(left, kinds, others) if all(type(k) in _PREDICATES for k in kinds):
                sides = pairwise(map(self._number, (left, *others)))
                tests = (semantics.COMPARISONS[_PREDICATES[type(kind)]] for kind in kinds)
                return terms.conjunction(*(test(*pair) for test, pair in zip(tests, sides)))
            case _:
                return terms.negation(terms.equal(self._number(node), 0))

    def _number(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(int(value)) if value < 1 << 64:
                return terms.constant(int(value))
            case ast.Name() | ast.Attribute():  # a field of an aggregate has a dot in its name
                if (name := ast.unparse(node)) not in self._integers:
                    raise self.error(f"the kernel has no integer argument '{name}'")
                return self._inputs.argument(self._integers[name])
            case ast.Call(ast.Name("program_id"), [ast.Constant(int(axis))]) if axis < 3:
                return self._inputs.program_ids[axis]
            case ast.Call(ast.Name("num_programs"), [ast.Constant(int(axis))]) if axis < 3:
                return self._inputs.grid[axis]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._number(operand)
            case ast.BinOp(left, kind, right) if type(kind) in _ARITHMETIC:
                operands = self._number(left), self._number(right)
                if isinstance(kind, ast.FloorDiv | ast.Mod) and operands[1].range.high <= 0:
                    raise self.error(f"the divisor in `{ast.unparse(node)}` must be positive")
                return _ARITHMETIC[type(kind)](*operands)
            case _:
                raise self.error(f"`{ast.unparse(node)}` is not integer arithmetic")

    def error(self, cause: str) -> InputError:
        names = ", ".join([*self._integers, "program_id(0)", "num_programs(0)"])
        message = f"cannot assume '{self._text[:_MAX_CHARACTERS]}': {cause}"
        fix = f"write a condition such as 'n >= 2 and n % 2 == 0', on any of {names}"
        return error_at(self._inputs.function, message, "bad-argument", fix)
