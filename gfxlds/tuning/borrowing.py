"""The scratch of conversions and reductions, which a new ctaLayout can bring or take away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from gfxlds import scratch
from gfxlds.analysis import offsets
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.types import element_bits
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.tuning.quotes import Quote, Quotes

Borrower = ttg.ConvertLayoutOp | tt.ReduceOp

ROUND_TRIP_CYCLES = 67
"""The charge for what the model does not see when an op starts to go through LDS: the barrier and
the unhidden latency. It is fitted: the fixed cost in the LDS bursts that AMD published."""


@dataclass(frozen=True, slots=True)
class Loan:
    size_bytes: int = 0
    quotes: Sequence[Quote] = ()
    """The store and the load of one round. A reduction's are not modelled."""
    rounds: int = 1
    aborts_triton: bool = False


class Loans:
    """Plans each distinct borrower once."""

    def __init__(self, quotes: Quotes) -> None:
        self._quotes = quotes
        self._loans: dict[object, Loan] = {}

    def __len__(self) -> int:
        return len(self._loans)

    def of(self, op: Borrower, layouts: Sequence[LinearLayout]) -> Loan:
        """`layouts` are those of the first operand and, for a conversion, of the result."""
        widths = tuple(element_bits(operand.type) for operand in op.operands)
        how = op.axis.value.data if isinstance(op, tt.ReduceOp) else op.force_warp_shuffle
        if (key := (how, widths, *layouts)) not in self._loans:
            try:
                self._loans[key] = self._plan(op, layouts, widths)
            except LayoutError:
                self._loans[key] = Loan(aborts_triton=True)
        return self._loans[key]

    def surcharge(self, op: Operation, loan: Loan) -> int:
        """The cycles that a new loan adds and no quote covers.

        Each byte more of a reduction is taken to be stored once, and read by every warp.
        """
        old_bytes, target = offsets.recorded_size_bytes(op), self._quotes.target
        unquoted_bytes = 0 if loan.quotes else max(loan.size_bytes - old_bytes, 0)
        cycles = -(-unquoted_bytes * (1 + num_warps(op)) // target.port_bytes_per_cycle)
        return cycles + (ROUND_TRIP_CYCLES if loan.size_bytes and not old_bytes else 0)

    def _plan(self, op: Borrower, layouts: Sequence[LinearLayout], widths: Sequence[int]) -> Loan:
        target = self._quotes.target
        if isinstance(op, tt.ReduceOp):
            return Loan(scratch.reduction_bytes(layouts[0], op.axis.value.data, widths, target))
        is_forced = op.force_warp_shuffle is not None
        conversion = scratch.plan_conversion(layouts[0], layouts[1], widths[0], target, is_forced)
        staging, aborts = conversion.staging, conversion.triton_abort is not None
        if not staging or staging.crosses_workgroups:
            return Loan(conversion.scratch_bytes, aborts_triton=aborts)
        return Loan(staging.size_bytes, self._quotes.of_staging(staging), staging.rounds, aborts)
