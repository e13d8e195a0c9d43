"""The terms for a kernel's arguments, program ids and loaded values, and what is assumed of them.

An integer that gives a size, a bound or an index is not negative. Every integer input is taken for
one, unless the kernel tests its sign, or uses it only as a flag.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import inf

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.arrays import is_address, written_arrays
from gfxlds.analysis.ir.integers import width
from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.ranges import Range
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term
from gfxlds.dialects import tt
from gfxlds.dialects.arith import numbers_of, predicate_of
from gfxlds.dialects.common import parameter_name
from gfxlds.dialects.intrinsics import AssumeOp
from gfxlds.dialects.traits import Rearranges, is_a
from gfxlds.dialects.types import PointerType, element_bits
from gfxlds.support.witnesses import Witness

WIDE_BITS = 32
"""Signed arithmetic of at least this many bits is assumed not to overflow."""
_CASTS = (arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, arith.IndexCastOp, tt.SplatOp)


class Inputs:
    """The symbols for the inputs of one kernel. `ops` are all the ops that it may run.

    Unless `trusts_divisibility`, an integer argument need not be a multiple of its hint.
    """

    def __init__(
        self, function: tt.FuncOp, ops: Sequence[Operation], trusts_divisibility: bool = True
    ) -> None:
        self._trusts_divisibility = trusts_divisibility
        self.function = function
        self._ops = ops
        self._arguments: dict[BlockArgument, Symbol] = {}
        self._loads: dict[Symbol, list[SSAValue]] = defaultdict(list)
        self.natural_arrays: set[Symbol] = set()
        """The arrays that the user assumes to have no negative element."""
        axes = range(3)
        self.program_ids = [Symbol(Role.GRID, f"program_id({n})", ranges.NATURAL) for n in axes]
        self.grid = [Symbol(Role.GRID, f"num_programs({n})", Range(1, inf)) for n in axes]

    @property
    def parameters(self) -> Sequence[BlockArgument]:
        return self.function.body.blocks[0].args

    def argument(self, parameter: BlockArgument) -> Symbol:
        if parameter not in self._arguments:
            name = parameter_name(parameter)
            if is_address(parameter):
                symbol = Symbol(Role.ARRAY, name, origin=parameter)
            else:
                known = self.range_of_input(parameter)._replace(stride=self._divisor(parameter))
                symbol = Symbol(Role.ARGUMENT, name, _with_several_members(known), parameter)
            self._arguments[parameter] = symbol
        return self._arguments[parameter]

    def within_grid(self, symbols: frozenset[Symbol]) -> Term:
        """Return the condition that the program ids are in the grid, where `symbols` has both."""
        pairs = zip(self.program_ids, self.grid)
        return terms.conjunction(*(terms.less(*pair) for pair in pairs if symbols.issuperset(pair)))

    def loaded(self, address: Term, result: SSAValue) -> Term | None:
        """Return what an address holds when the kernel starts, or None if its array is not known.

        `result` is the value that the kernel loads from there.
        """
        arrays = [symbol for symbol in address.symbols if symbol.role is Role.ARRAY]
        parts = dict(terms.summands(address)[0])
        array = next((array for array in arrays if parts.get(array) == 1), None)
        if array is None or not isinstance(kind := array.data.type, PointerType):
            return None
        size = element_bytes(result.type)
        if size != element_bytes(kind.pointee_type):
            return None
        index = terms.divide(address - array, size)
        self._loads[array].append(result)
        known = self.range_of_input(result)
        if array in self.natural_arrays:
            known = Range(0, known.high)
        return terms.apply(terms.LOAD, index, data=array, known=known)

    def against_negative_flags(self, witness: Witness) -> list[str]:
        """Return the assumptions that rule out the negative flags of a witness.

        A value whose sign the kernel tests is meant to be negative at times, and so is left out.
        """
        conditions = [
            f"{symbol.name} >= 0"
            for parameter, symbol in self._arguments.items()
            if witness.arguments.get(symbol.name, 0) < 0 and parameter not in self._sign_tested
        ]
        for array, loads in self._loads.items():
            is_negative = min(witness.memory.get(array.name, {}).values(), default=0) < 0
            if is_negative and self._sign_tested.isdisjoint(loads):
                conditions.append(f"min({array.name}) >= 0")
        return conditions

    def read(self, witness: Witness, term: Term, *index: int) -> int:
        """Return a witness's value for an argument, a symbol of the grid, or a `LOAD` term."""
        if not isinstance(term, Symbol):
            name = term.data.name
            return witness.memory.get(name, {}).get(index[0], witness.fills.get(name, 0))
        if term.role is Role.GRID:
            return (*witness.program_id, *witness.grid)[(*self.program_ids, *self.grid).index(term)]
        return witness.arguments.get(term.name, 0)

    def is_written(self, load: Term) -> bool:
        """Return whether the kernel may write to the array that a `LOAD` term reads."""
        return load.data.data in self._written

    def range_of_input(self, value: SSAValue) -> Range:
        """Return the range that is assumed of an argument or a loaded value."""
        known = range_of_type(value)
        if not width(value.type) or value in self._sign_tested or _is_flag(value):
            return known
        return Range(0, known.high)

    def is_length(self, difference: SSAValue, end: Term, start: Term) -> bool:
        """Return whether a difference is a size, as `offsets[i + 1] - offsets[i]` is."""
        is_loaded = end.operator is start.operator is terms.LOAD and end.data is start.data
        if not is_loaded or difference in self._sign_tested:
            return False
        return (end.operands[0] - start.operands[0]).value == 1

    @cached_property
    def _written(self) -> set[SSAValue]:
        return written_arrays(self._ops)

    @cached_property
    def _sign_tested(self) -> set[SSAValue]:
        """The values that the kernel expects to be negative at times, such as an id of -1."""
        tests = (op for op in self._ops if isinstance(op, arith.CmpiOp) and _tests_sign(op))
        return set(
            flow.backward_slice((side for op in tests for side in op.operands), _copied_from)
        )

    def _divisor(self, parameter: BlockArgument) -> int:
        attributes = self.function.arg_attrs if self._trusts_divisibility else None
        hint = attributes.data[parameter.index].data.get("tt.divisibility") if attributes else None
        return max(hint.value.data, 1) if isinstance(hint, IntegerAttr) else 1


def range_of_type(value: SSAValue) -> Range:
    """Return the numbers that a value's type can hold. A wide integer is taken to be unbounded."""
    bits = width(value.type)
    if bits == 1:
        return ranges.BOOLEAN
    return Range(-(1 << bits - 1), (1 << bits - 1) - 1) if 0 < bits < WIDE_BITS else ranges.ANY


def element_bytes(kind: Attribute) -> int:
    return max(element_bits(kind) // 8, 1)


def _with_several_members(known: Range) -> Range:
    """Return a range in normal form, but without its stride if only one member would be left."""
    normal = ranges.between(*known)
    return normal if normal.stride else known._replace(stride=1)


def _constant_in(value: SSAValue) -> int | None:
    if isinstance(value.owner, arith.ConstantOp) and len(numbers := numbers_of(value.owner)) == 1:
        return int(numbers[0])
    return None


def _tests_sign(test: arith.CmpiOp) -> bool:
    """Return whether a comparison has a negative constant, or is `x < 0` or `x >= 0`."""
    if all(isinstance(use.operation, AssumeOp) for use in test.result.uses):
        return False
    left, right = map(_constant_in, test.operands)
    if min(left or 0, right or 0) < 0:
        return True
    predicate = predicate_of(test)
    return (right == 0 and predicate in ("slt", "sge")) or (
        left == 0 and predicate in ("sgt", "sle")
    )


def _is_copy(op: object) -> bool:
    return isinstance(op, _CASTS) or (isinstance(op, Operation) and is_a(op, Rearranges))


def _copied_from(value: SSAValue) -> Sequence[SSAValue]:
    owner = value.owner
    return (
        owner.operands if isinstance(owner, Operation) and _is_copy(owner) else flow.sources(value)
    )


def _is_flag(value: SSAValue) -> bool:
    """Return whether the kernel does nothing with a value but compare it with constants."""
    return all(
        isinstance(user, arith.CmpiOp) and any(_constant_in(x) is not None for x in user.operands)
        for user in _users(value)
    )


def _users(value: SSAValue) -> Iterator[Operation]:
    """Yield the ops that use a value or a cast of it."""
    for use in value.uses:
        if _is_copy(use.operation):
            yield from _users(use.operation.results[0])
        else:
            yield use.operation
