"""Which of a kernel's integers it expects to be negative, or zero, at times.

An integer that gives a size, a bound or an index is not negative. Every integer input is taken for
one, unless what the kernel does with it says otherwise.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.arrays import address_roots
from gfxlds.analysis.ir.call_graph import callee_of
from gfxlds.analysis.ir.integers import width
from gfxlds.dialects import tt
from gfxlds.dialects.arith import numbers_of, predicate_of
from gfxlds.dialects.intrinsics import AssumeOp
from gfxlds.dialects.traits import GlobalAccess, Rearranges, is_a
from gfxlds.dialects.ttg.specialization import WarpSpecializePartitionsOp

_CASTS = (arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, arith.IndexCastOp, tt.SplatOp)


class Signs:
    """What the ops of a kernel say about the signs of its integers."""

    def __init__(self, ops: Sequence[Operation]) -> None:
        self._ops = ops

    def may_be_negative(self, value: SSAValue) -> bool:
        return self.is_tested(value) or value in self._sign_matters or _is_flag(value)

    def is_tested(self, value: SSAValue) -> bool:
        """Return whether the kernel expects a value to be negative at times, as an id of -1 is.

        What holds for one load of an array holds for all, since two may read the same element.
        """
        if value in self._tested:
            return True
        return bool(self._tested_arrays) and not self._tested_arrays.isdisjoint(_loaded_from(value))

    def is_compared_with_zero(self, value: SSAValue) -> bool:
        """Return whether the kernel guards against a value of 0, as `where(b != 0, ...)` does."""
        return not self._compared_with_zero.isdisjoint(flow.backward_slice([value], _copied_from))

    @cached_property
    def _comparisons(self) -> list[arith.CmpiOp]:
        """The comparisons that do more than state an assumption."""
        tests = (op for op in self._ops if isinstance(op, arith.CmpiOp))
        return [op for op in tests if not all(isinstance(u, AssumeOp) for u in _users(op.result))]

    @cached_property
    def _tested(self) -> set[SSAValue]:
        return _origins(filter(_tests_sign, self._comparisons))

    @cached_property
    def _tested_arrays(self) -> set[SSAValue]:
        return {array for value in self._tested for array in _loaded_from(value)}

    @cached_property
    def _compared_with_zero(self) -> set[SSAValue]:
        tests = (op for op in self._comparisons if 0 in map(_constant_in, op.operands))
        return _origins(op for op in tests if predicate_of(op) in ("eq", "ne", "sgt", "sle"))

    @cached_property
    def _sign_matters(self) -> set[SSAValue]:
        """The scalars without whose sign bit some op would be pointless, as `max(x, 0)` would."""

        def summands_of(value: SSAValue) -> Sequence[SSAValue]:
            op = value.owner
            is_sum = isinstance(op, arith.AddiOp) and not _has_negative_constant(op)
            return op.operands if isinstance(op, Operation) and is_sum else _copied_from(value)

        tested = (value for value in self._tested if not isinstance(value.type, TensorType))
        in_sums = flow.backward_slice(tested, summands_of)
        return _origins(filter(_reads_sign_bit, self._ops)).union(in_sums)


def _origins(ops: Iterable[Operation]) -> set[SSAValue]:
    """Return the operands of some ops, and every value that those may be copies of."""
    return set(flow.backward_slice((value for op in ops for value in op.operands), _copied_from))


def _loaded_from(value: SSAValue) -> Iterable[SSAValue]:
    op = value.owner
    return address_roots([op]) if isinstance(op, Operation) and is_a(op, GlobalAccess) else ()


def _constant_in(value: SSAValue) -> int | None:
    if isinstance(value.owner, arith.ConstantOp) and len(numbers := numbers_of(value.owner)) == 1:
        return int(numbers[0])
    return None


def _has_negative_constant(op: Operation) -> bool:
    return any((_constant_in(operand) or 0) < 0 for operand in op.operands)


def _tests_sign(test: arith.CmpiOp) -> bool:
    """Return whether a comparison has a negative constant, or is `x < 0` or `x >= 0`."""
    left, right = map(_constant_in, test.operands)
    if right == 0:
        return predicate_of(test) in ("slt", "sge")
    return predicate_of(test) in ("sgt", "sle") if left == 0 else _has_negative_constant(test)


def _reads_sign_bit(op: Operation) -> bool:
    if isinstance(op, arith.ShRSIOp | arith.ShRUIOp):
        return _constant_in(op.rhs) in (None, width(op.lhs.type) - 1)
    if isinstance(op, arith.MaxSIOp):
        return 0 in map(_constant_in, op.operands)
    if isinstance(op, arith.CmpiOp):
        return predicate_of(op).startswith("u")
    return op.name == "math.absi"


def _is_copy(op: object) -> bool:
    return isinstance(op, _CASTS) or (isinstance(op, Operation) and is_a(op, Rearranges))


def _copied_from(value: SSAValue) -> Sequence[SSAValue]:
    op = value.owner
    return op.operands if isinstance(op, Operation) and _is_copy(op) else flow.sources(value)


def _is_flag(value: SSAValue) -> bool:
    """Return whether the kernel does nothing with a value but compare it with constants."""
    return all(
        isinstance(user, arith.CmpiOp) and any(_constant_in(x) is not None for x in user.operands)
        for user in _users(value)
    )


def _users(value: SSAValue) -> Iterator[Operation]:
    """Yield the ops that use a value or a cast of it, even in a callee or a worker partition."""
    values = [value]
    for use in (use for copy in values for use in copy.uses):
        user = use.operation
        if _is_copy(user):
            copies: Sequence[SSAValue] = user.results
        elif isinstance(user, tt.CallOp | WarpSpecializePartitionsOp):
            regions = (callee_of(user) if isinstance(user, tt.CallOp) else user).regions
            copies = [region.blocks[0].args[use.index] for region in regions if region.blocks]
        else:
            copies = ()
            yield user
        values += (copy for copy in copies if copy not in values)
