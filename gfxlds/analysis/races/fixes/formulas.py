"""Integer expressions over a kernel's values, which can be shown as Python or built as ops."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i32
from xdsl.ir import BlockArgument, Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.dialects import scf
from gfxlds.dialects.common import parameter_name, source_of
from gfxlds.dialects.definition import class_of

OPERATORS: dict[str, type[Operation]] = {
    "+": arith.AddiOp,
    "-": arith.SubiOp,
    "*": arith.MuliOp,
    "//": arith.DivSIOp,
    "%": arith.RemSIOp,
    "&": arith.AndIOp,
    "^": arith.XOrIOp,
}
_SYMBOLS = {op_class: symbol for symbol, op_class in OPERATORS.items()}
_MAX_DEPTH = 4


class Binary(NamedTuple):
    left: Formula
    symbol: str
    right: Formula


Formula = int | SSAValue | Binary


def formula_of(value: SSAValue, depth: int = _MAX_DEPTH, keeps_names: bool = True) -> Formula:
    """Return the arithmetic that computes a value, down to `depth` ops or to named variables."""
    if (number := constant_of(value)) is not None:
        return number
    op = value.owner
    symbol = _SYMBOLS.get(class_of(op)) if isinstance(op, Operation) else None
    is_named = keeps_names and depth < _MAX_DEPTH and name_of_value(value)
    if not isinstance(op, Operation) or not symbol or not depth or is_named:
        return value
    left, right = (formula_of(operand, depth - 1, keeps_names) for operand in op.operands)
    if symbol == "+" and isinstance(right, int) and right < 0:
        return Binary(left, "-", -right)
    return Binary(left, symbol, right)


def as_operand(value: SSAValue) -> Formula:
    """Return a value's name if it has one, and otherwise its formula."""
    return formula_of(value, _MAX_DEPTH - 1)


def plus(formula: Formula, number: int) -> Formula:
    if isinstance(formula, int):
        return formula + number
    match formula:
        case Binary(left, "+", int(added)):
            return plus(left, added + number)
        case Binary(left, "-", int(taken)):
            return plus(left, number - taken)
        case _ if number < 0:
            return Binary(formula, "-", -number)
        case _:
            return Binary(formula, "+", number) if number else formula


def divided(formula: Formula, number: int) -> Formula:
    return formula if number == 1 else Binary(formula, "//", number)


def wrapped(formula: Formula, offset: int, period: int) -> Formula:
    """Return `(formula + offset) % period`, without a remainder inside that is not needed."""
    match formula:
        case int():
            return (formula + offset) % period
        case Binary(inner, "%", int(modulus)) if modulus == period:
            return wrapped(inner, offset, period)
        case Binary(inner, "+", int(added)):
            return wrapped(inner, added + offset, period)
        case _:
            return Binary(plus(formula, offset % period), "%", period)


def iteration_numbers(loop: Operation | None) -> list[Formula]:
    """Return the formulas that go up by one in each iteration of a loop.

    The last of them starts at 0.
    """
    if not isinstance(loop, scf.ForOp) or loop.step.type != i32:
        return []
    counter, start, step = loop.body.block.args[0], loop.lower_bound, constant_of(loop.step)
    if step is None or step < 1:
        return []
    first = as_operand(start)
    since = plus(counter, -first) if isinstance(first, int) else Binary(counter, "-", first)
    return list(dict.fromkeys([divided(counter, step), divided(since, step)]))


def values_in(formula: Formula) -> list[SSAValue]:
    return [part for part in _parts(formula) if isinstance(part, SSAValue)]


def python_of(formula: Formula, x: Formula | None = None, is_operand: bool = False) -> str:
    """Return a formula as Python, with `x` for that part, and `...` for a value with no name."""
    if formula == x:
        return "x"
    if isinstance(formula, int):
        return str(formula)
    if not isinstance(formula, Binary):
        return name_of_value(formula) or "..."
    left, right = python_of(formula.left, x, True), python_of(formula.right, x, True)
    return (
        f"({left} {formula.symbol} {right})" if is_operand else f"{left} {formula.symbol} {right}"
    )


def change_text(old: SSAValue, new: Formula) -> str | None:
    """Return the words for giving a value another formula, or None if the user could not write it.

    A part with no name that both formulas have is called `x`.
    """
    before = formula_of(old)
    shared = (part for part in _parts(before) if part in _parts(new))
    x = next((part for part in shared if "..." in python_of(part)), None)
    was, now = python_of(before, x), python_of(new, x)
    if "..." in now or (x and "..." in was):
        return None
    return f"to `{now}`" if "..." in was else f"from `{was}` to `{now}`"


def is_worth_trying(old: SSAValue, new: Formula) -> bool:
    """Return whether a formula differs from that of a value, and can be told to the user."""
    is_same = new in (formula_of(old), formula_of(old, keeps_names=False))
    return not is_same and change_text(old, new) is not None


def _parts(formula: Formula) -> list[Formula]:
    """Return a formula and all its parts, each before those inside it."""
    inner = _parts(formula.left) + _parts(formula.right) if isinstance(formula, Binary) else []
    return [formula, *inner]


def name_of_value(value: SSAValue) -> str | None:
    """Return the name of an argument, a loop's variable, or a variable that holds a result."""
    if not isinstance(value, BlockArgument):
        return _variable_of(value)
    if flow.is_function_argument(value):
        return parameter_name(value)
    if len(passed := flow.sources(value)) == 1:
        return name_of_value(passed[0])
    return None if (value.name_hint or "arg").startswith("arg") else value.name_hint


def _variable_of(value: SSAValue) -> str | None:
    """Return the variable that an op's result is assigned to.

    Every op of an assignment has the variable's name, so it is right only for the last of them.
    """
    op = value.owner
    if not isinstance(op, Operation) or op.regions:
        return None
    source = source_of(op)
    users = (source_of(use.operation) for use in value.uses)
    is_part = any((user.variable, user.line) == (source.variable, source.line) for user in users)
    return None if is_part else source.variable
