"""The scratch of conversions and reductions, which a new ctaLayout can bring or take away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from gfxlds.advice.tuning.priced_plans import PricedPlan, PricedPlans
from gfxlds.analysis import offsets
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.types import element_bits
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.planning import scratch

ScratchUser = ttg.ConvertLayoutOp | tt.ReduceOp

ROUND_TRIP_CYCLES = 67
"""The charge for what the model does not see when an op starts to go through LDS: the barrier and
the unhidden latency. It is fitted: the fixed cost in the LDS bursts that AMD published."""


@dataclass(frozen=True, slots=True)
class ScratchUse:
    size_bytes: int = 0
    plans: Sequence[PricedPlan] = ()
    """The store and the load of one round. A reduction's are not modelled."""
    rounds: int = 1
    aborts_triton: bool = False


class ScratchUses:
    """Plans each distinct use once."""

    def __init__(self, plans: PricedPlans) -> None:
        self._plans = plans
        self._scratch_uses: dict[object, ScratchUse] = {}

    def __len__(self) -> int:
        return len(self._scratch_uses)

    def of(self, op: ScratchUser, layouts: Sequence[LinearLayout]) -> ScratchUse:
        """`layouts` are those of the first operand and, for a conversion, of the result."""
        widths = tuple(element_bits(operand.type) for operand in op.operands)
        how = op.axis.value.data if isinstance(op, tt.ReduceOp) else op.force_warp_shuffle
        if (key := (how, widths, *layouts)) not in self._scratch_uses:
            try:
                self._scratch_uses[key] = self._plan(op, layouts, widths)
            except LayoutError:
                self._scratch_uses[key] = ScratchUse(aborts_triton=True)
        return self._scratch_uses[key]

    def surcharge(self, op: Operation, use: ScratchUse) -> int:
        """The cycles that new scratch adds and no plan covers.

        Each byte more of a reduction is taken to be stored once, and read by every warp.
        """
        old_bytes, target = offsets.recorded_size_bytes(op), self._plans.target
        unpriced_bytes = 0 if use.plans else max(use.size_bytes - old_bytes, 0)
        cycles = -(-unpriced_bytes * (1 + num_warps(op)) // target.port_bytes_per_cycle)
        return cycles + (ROUND_TRIP_CYCLES if use.size_bytes and not old_bytes else 0)

    def _plan(
        self, op: ScratchUser, layouts: Sequence[LinearLayout], widths: Sequence[int]
    ) -> ScratchUse:
        target = self._plans.target
        if isinstance(op, tt.ReduceOp):
            return ScratchUse(
                scratch.reduction_bytes(layouts[0], op.axis.value.data, widths, target)
            )
        is_forced = op.force_warp_shuffle is not None
        conversion = scratch.plan_conversion(layouts[0], layouts[1], widths[0], target, is_forced)
        staging, aborts = conversion.staging, conversion.triton_abort is not None
        if not staging or staging.crosses_workgroups:
            return ScratchUse(conversion.scratch_bytes, aborts_triton=aborts)
        return ScratchUse(
            staging.size_bytes, self._plans.of_staging(staging), staging.rounds, aborts
        )
