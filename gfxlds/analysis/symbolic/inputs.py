"""The terms for a kernel's arguments, program ids and loaded values, and their assumed ranges."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from math import inf

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, TensorType
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from gfxlds.analysis.ir.arrays import address_roots, is_address, may_write_global
from gfxlds.analysis.ir.call_graph import enclosing_function, enclosing_ops
from gfxlds.analysis.ir.integers import width
from gfxlds.analysis.symbolic import ranges, terms
from gfxlds.analysis.symbolic.ranges import Range
from gfxlds.analysis.symbolic.signs import Signs
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term
from gfxlds.dialects import scf, tt
from gfxlds.dialects.common import parameter_name, position_of
from gfxlds.dialects.types import PointerType, element_bits
from gfxlds.support.witnesses import Witness

WIDE_BITS = 32
"""Signed arithmetic of at least this many bits is assumed not to overflow."""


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
        self.signs = Signs(ops)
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
            if witness.arguments.get(symbol.name, 0) < 0
            and width(parameter.type)
            and not self.signs.is_tested(parameter)
        ]
        for array, loads in self._loads.items():
            is_negative = min(witness.memory.get(array.name, {}).values(), default=0) < 0
            if is_negative and width(loads[0].type) and not self.signs.is_tested(loads[0]):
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
        return load.data.data in self._writers

    def may_have_changed(self, load: Term, op: Operation) -> bool:
        """Return whether a write may reach a `LOAD` term's array before `op` reads it.

        Scalar atomic adds whose results are used do not count if `op` is one too, since the
        replay of a witness keeps count of them.
        """
        writers = self._writers.get(load.data.data, ())
        if _takes_a_ticket(op):
            writers = [writer for writer in writers if not _takes_a_ticket(writer)]
        return any(_may_precede(writer, op) for writer in writers)

    def range_of_input(self, value: SSAValue) -> Range:
        """Return the range that is assumed of an argument or a loaded value."""
        known = range_of_type(value)
        if not width(value.type) or self.signs.may_be_negative(value):
            return known
        return Range(0, known.high)

    def is_length(self, difference: SSAValue, end: Term, start: Term) -> bool:
        """Return whether a difference is a size, as `offsets[i + 1] - offsets[i]` is."""
        is_loaded = end.operator is start.operator is terms.LOAD and end.data is start.data
        if not is_loaded or self.signs.may_be_negative(difference):
            return False
        return (end.operands[0] - start.operands[0]).value == 1

    @cached_property
    def _writers(self) -> dict[SSAValue, list[Operation]]:
        writers: dict[SSAValue, list[Operation]] = defaultdict(list)
        for op in filter(may_write_global, self._ops):
            for array in address_roots([op]):
                writers[array].append(op)
        return writers

    def _divisor(self, parameter: BlockArgument) -> int:
        attributes = self.function.arg_attrs if self._trusts_divisibility else None
        hint = attributes.data[parameter.index].data.get("tt.divisibility") if attributes else None
        return max(hint.value.data, 1) if isinstance(hint, IntegerAttr) else 1


def _takes_a_ticket(op: Operation) -> bool:
    is_add = isinstance(op, tt.AtomicRMWOp) and op.keyword("atomic_rmw_op") == "add"
    return (
        is_add and not isinstance(op.results[0].type, TensorType) and bool(op.results[0].first_use)
    )


def _may_precede(first: Operation, second: Operation) -> bool:
    """Return false only if `first` comes after `second`, in a function with no loop or worker."""
    theirs = enclosing_ops(second)
    shared = [op for op in enclosing_ops(first) if op in theirs]
    is_plain = all(isinstance(op, tt.FuncOp | scf.IfOp | ModuleOp) for op in shared)
    is_together = enclosing_function(first) is enclosing_function(second)
    return not (is_plain and is_together and position_of(first).line > position_of(second).line)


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
