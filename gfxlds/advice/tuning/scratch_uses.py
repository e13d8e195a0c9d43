"""The scratch of conversions and reductions, which a new ctaLayout can bring or take away."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gfxlds import scratch
from gfxlds.advice.tuning.priced_plans import PricedPlan
from gfxlds.analysis.triton.plans import scratch_plan
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.types import element_bits
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.scratch import ScratchSteps, conversion_traffic, reduction_traffic
from gfxlds.target import Target

ScratchUser = ttg.ConvertLayoutOp | tt.ReduceOp


class ScratchTransfer(NamedTuple):
    priced: PricedPlan
    rounds: int
    start_bytes: int


@dataclass(frozen=True, slots=True)
class ScratchUse:
    size_bytes: int = 0
    transfers: Sequence[ScratchTransfer] = ()
    barriers: int = 0
    """Those inside the op, and one before it, which Triton nearly always adds."""
    aborts_triton: bool = False


class ScratchUses:
    """Plans each distinct use once."""

    def __init__(self, target: Target, has_barriers: bool) -> None:
        self._target, self._has_barriers = target, has_barriers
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

    def _plan(
        self, op: ScratchUser, layouts: Sequence[LinearLayout], widths: Sequence[int]
    ) -> ScratchUse:
        target = self._target
        if isinstance(op, tt.ReduceOp):
            question = layouts[0], op.axis.value.data, widths, target
            size_bytes = scratch.reduction_bytes(*question)
            return self._use(size_bytes, reduction_traffic(*question) if size_bytes else ())
        is_forced = op.force_warp_shuffle is not None
        conversion = scratch.plan_conversion(layouts[0], layouts[1], widths[0], target, is_forced)
        steps = conversion_traffic(conversion.staging) if conversion.staging else ()
        return self._use(conversion.scratch_bytes, steps, conversion.triton_abort is not None)

    def _use(self, size_bytes: int, steps: ScratchSteps, aborts_triton: bool = False) -> ScratchUse:
        transfers = [
            ScratchTransfer(PricedPlan(plan, self._target), rounds, step.start_bytes)
            for step, rounds in Counter(steps).items()
            if step and step.access
            for plan in [scratch_plan(step.access, step.is_vectorised, self._target)]
        ]
        barriers = steps.count(None) + bool(steps) if self._has_barriers else 0
        return ScratchUse(size_bytes, transfers, barriers, aborts_triton)
