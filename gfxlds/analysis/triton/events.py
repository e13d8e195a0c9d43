"""An op's effects on LDS, with the values that they concern. Plans and costs come on demand."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import choices, offsets
from gfxlds.analysis.ir.first_iteration import FirstIteration
from gfxlds.analysis.ir.points_to import Location, frame_offset, locations_of, memdesc_of
from gfxlds.analysis.triton import copies
from gfxlds.analysis.triton.plans import recorded_plan, scratch_plan
from gfxlds.analysis.triton.scratch import (
    conversion_of,
    scratch_reason,
    scratch_rule,
    scratch_steps,
)
from gfxlds.dialects.common import error_at, tensor_layout
from gfxlds.dialects.effects import (
    EffectKind,
    Mechanism,
    WaitCounter,
    effects_of,
    values_in_field,
)
from gfxlds.dialects.ttg import LocalAllocOp
from gfxlds.dialects.ttg.registers import ConvertLayoutOp
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import View
from gfxlds.scratch import ScratchAccess, ScratchSteps
from gfxlds.scratch.conversion import Staging
from gfxlds.selection.access import Access
from gfxlds.selection.addressing import traffic_of
from gfxlds.selection.plan import Plan
from gfxlds.target import Target
from gfxlds.target.record import Direction
from gfxlds.transfer.async_copy import AsyncPlan

if TYPE_CHECKING:
    from gfxlds.cost.model import Cost

_WITH_LANES = (Mechanism.DS, Mechanism.PACKED, Mechanism.ASYNC)
_UNPRICED = {
    Mechanism.TDM: "TDM reaches LDS without lanes, in an order that is not documented",
    Mechanism.INDEXED: "its addresses depend on indices that are known only at run time",
    Mechanism.MBARRIER: "all lanes update one mbarrier, at a rate that is not documented",
    Mechanism.NONE: "it moves nothing",
}


@dataclass(eq=False)
class LdsEvent:
    """One read, write, copy, wait or barrier of one op."""

    op: Operation
    kind: EffectKind
    mechanism: Mechanism
    target: Target
    first: FirstIteration
    memdesc: SSAValue | None = None
    tensor: SSAValue | None = None
    counter: WaitCounter | None = None
    staging: Staging | None = None
    """The layout of the scratch, for a conversion."""
    scratch: ScratchAccess | None = None
    steps: ScratchSteps = ()
    """All that the op does with its scratch. `scratch` is among them, once for each round."""

    @property
    def direction(self) -> Direction:
        """As LDS sees it: a load from global memory is a store."""
        return "load" if self.kind in ("read", "poll") else "store"

    @property
    def has_lanes(self) -> bool:
        """Whether each lane's address follows from layouts, so that there is a plan."""
        return self.mechanism in _WITH_LANES or bool(
            self.staging or (self.scratch and self.scratch.access)
        )

    @cached_property
    def locations(self) -> list[Location]:
        """Each buffer and ring slot that it may touch. The first iteration's comes first."""
        if self.memdesc is not None:
            return locations_of(self.memdesc, self.first, self.op)
        if self.scratch is None:
            return []
        start = frame_offset(self.op) + sum(offsets.offsets_of(self.op)) + self.scratch.start_bytes
        return [Location(None, None, View((start,)))]

    @cached_property
    def access(self) -> Access:
        """What must move. Raises LayoutError if no DS instruction can reach it."""
        if self.scratch and self.scratch.access:
            return self.scratch.access
        if self.staging:
            return self.staging.access(self.direction)
        assert self.tensor is not None and self.memdesc is not None
        layout = tensor_layout(self.tensor.type)
        return Access.between(self.direction, layout, memdesc_of(self.memdesc))

    @cached_property
    def plan(self) -> Plan:
        """As selection recorded it."""
        try:
            if self.mechanism is Mechanism.ASYNC:
                return self.async_plan.issued
            if self.mechanism is Mechanism.PACKED:
                return copies.selected_repack(self.op, self.target)
            if self.scratch and not self.staging:  # Triton's own code, which is not lowered here
                return scratch_plan(self.access, self.scratch.is_vectorised, self.target)
            return recorded_plan(self.op, self.access, self.target)
        except LayoutError as error:
            raise error_at(self.op, str(error), code="unreachable-elements") from None

    @cached_property
    def async_plan(self) -> AsyncPlan:
        return copies.selected_async(self.op, self.target)

    @property
    def rounds(self) -> int:
        """How many times one execution of the op carries out the plan."""
        if self.mechanism is Mechanism.ASYNC:
            return self.async_plan.count // self.async_plan.plan.count
        return self.steps.count(self.scratch) or 1

    @property
    def why_unpriced(self) -> str | None:
        if reason := choices.why_not_analysed(self.op):
            return reason
        if self.mechanism is Mechanism.ASYNC and self.target.async_copy == "direct":
            return "a direct-to-LDS load fills the banks at a rate that is not documented"
        if self.has_lanes:
            return None
        if self.mechanism is Mechanism.SCRATCH:
            contents = f" ({held})" if (held := scratch_reason(self.op)) else ""
            return f"its traffic through its own scratch is not modelled{contents}"
        if self.kind == "poll":
            return "it polls the mbarrier for as long as it must"
        return _UNPRICED[self.mechanism]

    @cached_property
    def costs(self) -> list[Cost]:
        """Of one round, through each of `locations`; none if `why_unpriced` has a reason."""
        from gfxlds.cost.model import price

        if self.why_unpriced:
            return []
        return [price(traffic_of(self.plan, each.view), self.target) for each in self.locations]


def events_of(op: Operation, target: Target, first: FirstIteration) -> list[LdsEvent]:
    """In the order in which they happen."""
    found: list[LdsEvent] = []
    for effect in effects_of(type(op)):
        event = partial(LdsEvent, op, mechanism=effect.mechanism, target=target, first=first)
        if effect.mechanism is Mechanism.SCRATCH:
            found += _through_scratch(op, event)
        elif effect.memdesc is None:
            found.append(event(effect.kind, counter=effect.counter))
        elif not (isinstance(op, LocalAllocOp) and (op.src is None or offsets.is_folded(op))):
            tensor = next(iter(values_in_field(op, effect.tensor)), None)
            found += [
                event(effect.kind, memdesc=memdesc, tensor=tensor, counter=effect.counter)
                for memdesc in values_in_field(op, effect.memdesc)
            ]
    return found


def _through_scratch(op: Operation, event: Callable[..., LdsEvent]) -> list[LdsEvent]:
    """One for each distinct access, and the op's steps in terms of them."""
    is_conversion = type(op) is ConvertLayoutOp  # these can be selected before allocation
    if offsets.is_dropped(op) or not (is_conversion or offsets.recorded_size_bytes(op)):
        return []
    if not scratch_rule(type(op)):
        return [event("update", scratch=ScratchAccess("update"))]
    staging = conversion_of(op).staging if is_conversion else None
    steps = scratch_steps(op)
    ends = {"write": op.operands[0], "read": op.results[0]} if staging else {}
    return [
        event(each.kind, tensor=ends.get(each.kind), staging=staging, scratch=each, steps=steps)
        for each in dict.fromkeys(filter(None, steps))
    ]
