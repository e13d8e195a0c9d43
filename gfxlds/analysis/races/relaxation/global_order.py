"""Finds the waits and barriers that may order global memory, which a proof about LDS cannot see.

The rules are conservative: they go by whole arrays, and by the order of the text.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation

from gfxlds.analysis.ir.arrays import accesses_global, on_written_memory
from gfxlds.analysis.ir.call_graph import enclosing_function, enclosing_ops
from gfxlds.analysis.ir.control_flow import ops_in_order
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton.attributes import is_flagged
from gfxlds.dialects import amdg, scf, tt
from gfxlds.dialects.traits import PureIfMarked, is_a, must_be_kept
from gfxlds.dialects.types import element_of, is_float


def relied_on_accesses(kernel: LdsKernel) -> set[Operation]:
    """Return the global accesses that other global accesses may need to have finished.

    Those are the stores, and the loads from an array that the kernel writes.
    """
    if any(map(_may_order_anything, kernel.ops)):
        return set(filter(accesses_global, kernel.ops))
    return on_written_memory(kernel.ops)


def ordering_barriers(kernel: LdsKernel, barriers: Sequence[Operation]) -> set[Operation]:
    """Return those of some ops whose barriers may order one global access after another.

    Such a barrier may run between two accesses to arrays that the kernel writes, even different
    ones, since one may be a flag. Or it may run between a lock or a poll, and any access.
    """
    if any(map(_may_order_anything, kernel.ops)):
        return set(barriers)
    accesses = list(filter(accesses_global, kernel.ops))
    signals = list(filter(_may_signal, accesses))
    shared = on_written_memory(kernel.ops)
    ranks = _ranks(kernel)

    def between(earlier: Iterable[Operation], later: Iterable[Operation]) -> set[Operation]:
        first = min((ranks[op] for op in earlier), default=len(ranks))
        last = max((ranks[op] for op in later), default=-1)
        return {barrier for barrier in barriers if first <= ranks[barrier] <= last}

    return between(shared, shared) | between(signals, accesses) | between(accesses, signals)


def _ranks(kernel: LdsKernel) -> dict[Operation, int]:
    """Give each op a number, so that no op runs after one that has a higher number."""
    ops = ops_in_order(kernel.module)
    numbers = {op: number for number, op in enumerate(ops)}
    jumps = ((op, block.first_op) for op in ops for block in op.successors)
    jumps_back = any(target and numbers[target] <= numbers[op] for op, target in jumps)
    if jumps_back or len(set(map(enclosing_function, kernel.ops)) - {None}) > 1:
        return dict.fromkeys(ops, 0)

    def rank(op: Operation) -> int:
        # A loop's ops share its number, and so do those of a `warp_specialize`.
        around = (outer for outer in enclosing_ops(op)[1:] if outer in numbers)
        repeating = (outer for outer in around if not isinstance(outer, scf.IfOp | tt.FuncOp))
        return min(numbers[outer] for outer in (op, *repeating))

    return {op: rank(op) for op in ops}


def _may_signal(access: Operation) -> bool:
    """Return whether an access may be a lock, a counter or a poll. A sum of floats is not."""
    if isinstance(access, tt.OrderedOp):
        return not any(is_float(element_of(result.type)) for result in access.results)
    return is_flagged(access, "isVolatile")


def _may_order_anything(op: Operation) -> bool:
    """Return whether an op is a cluster barrier, or has unknown effects, as a timer's asm has."""
    if isinstance(op, amdg.ClusterBarrierArriveOp | amdg.ClusterBarrierWaitOp):
        return True
    return is_a(op, PureIfMarked) and must_be_kept(op)
