"""Each op's accesses to LDS, with the instructions that Triton's lowering to LLVM picks for them.

Plans and costs are computed on demand.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

from msgspec import Struct
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.decisions import (
    attribute_for,
    is_dropped,
    is_folded,
    offsets_of,
    recorded_choice,
    recorded_size_bytes,
    restore_plan,
    why_not_analysed,
)
from gfxlds.analysis.ir.memdesc import Location, frame_offset, locations_of, memdesc_of
from gfxlds.analysis.ir.scalars import Evaluator
from gfxlds.analysis.triton import copies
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
from gfxlds.dialects.gfx1250.attributes import Choice
from gfxlds.dialects.ttg import ConvertLayoutOp, LocalAllocOp
from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.scratch import ScratchAccess, ScratchSteps
from gfxlds.scratch.conversion import Staging
from gfxlds.selection.access import Access
from gfxlds.selection.addressing import traffic_of
from gfxlds.selection.plan import Plan, Rejection, distinct_registers, plan_with
from gfxlds.selection.triton import plan_repack, select, select_plain
from gfxlds.target import Target
from gfxlds.target.record import Direction
from gfxlds.transfer.async_copy import AsyncCopy, AsyncPlan, plan_async

if TYPE_CHECKING:
    from gfxlds.cost.model import Cost

_WITH_LANES = (Mechanism.DS, Mechanism.PACKED, Mechanism.ASYNC)
_WHY_UNPRICED = {
    Mechanism.TDM: "TDM reaches LDS without lanes, in an order that is not documented",
    Mechanism.INDEXED: "its addresses depend on indices that are known only at run time",
    Mechanism.MBARRIER: "all lanes update one mbarrier, at a rate that is not documented",
    Mechanism.NONE: "it moves nothing",
}


class LdsEvent(Struct, eq=False, dict=True):
    """One read, write, copy, wait or barrier of one op."""

    op: Operation
    kind: EffectKind
    mechanism: Mechanism
    target: Target
    evaluator: Evaluator
    memdesc: SSAValue | None = None
    tensor: SSAValue | None = None
    counter: WaitCounter | None = None
    staging: Staging | None = None
    """The layout of the scratch, if the op is a `convert_layout`."""
    scratch: ScratchAccess | None = None
    steps: ScratchSteps = ()
    """All the op's scratch accesses and barriers, in order.

    This event's own access, `scratch`, appears once for each time that the op repeats it.
    """

    @property
    def direction(self) -> Direction:
        """Whether the event loads from LDS or stores to it. A copy from global memory stores."""
        return "load" if self.kind in ("read", "poll") else "store"

    @property
    def has_lanes(self) -> bool:
        """Whether layouts fix each lane's LDS address, so that instructions can be planned."""
        has_scratch_access = self.scratch is not None and self.scratch.access is not None
        return self.mechanism in _WITH_LANES or self.staging is not None or has_scratch_access

    @cached_property
    def locations(self) -> list[Location]:
        """The buffers and ring slots that the event may touch.

        The one that it touches the first time it runs comes first.
        """
        if self.memdesc is not None:
            return locations_of(self.memdesc, self.evaluator, self.op)
        if self.scratch is None:
            return []
        start = frame_offset(self.op) + sum(offsets_of(self.op)) + self.scratch.start_bytes
        return [Location(None, None, View((start,)))]

    @cached_property
    def access(self) -> Access:
        """The layouts between which data moves. Raises LayoutError if no DS instruction fits."""
        if self.scratch and self.scratch.access:
            return self.scratch.access
        if self.staging:
            return self.staging.access(self.direction)
        assert self.tensor is not None and self.memdesc is not None
        layout = tensor_layout(self.tensor.type)
        return Access.between(self.direction, layout, memdesc_of(self.memdesc))

    @cached_property
    def plan(self) -> Plan:
        """The instructions that selection recorded for this event."""
        try:
            if self.mechanism is Mechanism.ASYNC:
                return self.async_plan.issued
            if self.mechanism is Mechanism.PACKED:
                return copies.selected_repack(self.op, self.target)
            if self.scratch and not self.staging:  # Triton's own code, which is not lowered here
                return scratch_plan(self.access, self.scratch.is_vectorised, self.target)
            return _recorded_plan(self.op, self.access, self.target)
        except LayoutError as error:
            raise error_at(self.op, str(error), code="unreachable-elements") from None

    @cached_property
    def async_plan(self) -> AsyncPlan:
        return copies.selected_async(self.op, self.target)

    @property
    def rounds(self) -> int:
        """How many times one execution of the op repeats the instructions of `plan`."""
        if self.mechanism is Mechanism.ASYNC:
            return self.async_plan.count // self.async_plan.plan.count
        return self.steps.count(self.scratch) or 1

    @property
    def why_unpriced(self) -> str | None:
        """The reason that the cost model cannot price this event, or None if it can."""
        if reason := why_not_analysed(self.op):
            return reason
        if self.mechanism is Mechanism.ASYNC and self.target.async_copy == "direct":
            return "a direct-to-LDS load fills the banks at a rate that is not documented"
        if self.has_lanes:
            return None
        if self.mechanism is Mechanism.SCRATCH:
            held = scratch_reason(self.op)
            contents = f" ({held})" if held else ""
            return f"its traffic through its own scratch is not modelled{contents}"
        if self.kind == "poll":
            return "it polls the mbarrier for as long as it must"
        return _WHY_UNPRICED[self.mechanism]

    @cached_property
    def costs(self) -> list[Cost]:
        """The cost of running `plan` once, for each buffer and ring slot in `locations`.

        The list is empty if the cost model cannot price the event.
        """
        from gfxlds.cost.model import price

        if self.why_unpriced:
            return []
        return [price(traffic_of(self.plan, place.view), self.target) for place in self.locations]


def events_of(op: Operation, target: Target, evaluator: Evaluator) -> list[LdsEvent]:
    """Return an op's LDS events, in the order in which they happen."""
    events: list[LdsEvent] = []
    for effect in effects_of(type(op)):
        event = partial(
            LdsEvent, op, mechanism=effect.mechanism, target=target, evaluator=evaluator
        )
        if effect.mechanism is Mechanism.SCRATCH:
            events += _scratch_events(op, event)
        elif effect.memdesc is None:
            events.append(event(effect.kind, counter=effect.counter))
        elif not (isinstance(op, LocalAllocOp) and (op.src is None or is_folded(op))):
            tensor = next(iter(values_in_field(op, effect.tensor)), None)
            events += [
                event(effect.kind, memdesc=memdesc, tensor=tensor, counter=effect.counter)
                for memdesc in values_in_field(op, effect.memdesc)
            ]
    return events


def _scratch_events(op: Operation, event: Callable[..., LdsEvent]) -> list[LdsEvent]:
    """Return one event for each distinct access that an op makes to its scratch."""
    is_conversion = type(op) is ConvertLayoutOp  # these can be selected before allocation
    if is_dropped(op) or not (is_conversion or recorded_size_bytes(op)):
        return []
    if not scratch_rule(type(op)):
        return [event("update", scratch=ScratchAccess("update"))]
    staging = conversion_of(op).staging if is_conversion else None
    steps = scratch_steps(op)
    ends = {"write": op.operands[0], "read": op.results[0]} if staging else {}
    return [
        event(step.kind, tensor=ends.get(step.kind), staging=staging, scratch=step, steps=steps)
        for step in dict.fromkeys(filter(None, steps))
    ]


def triton_plan(
    mechanism: Mechanism,
    direction: Direction,
    registers: LinearLayout,
    memdesc: MemDesc,
    target: Target,
    contiguity: int = 1,
    transposed_loads: bool = True,
) -> Plan:
    """Return the plan that Triton would pick for a transfer between the given layouts.

    Raises LayoutError if no instruction can make the transfer.
    """
    if mechanism is Mechanism.ASYNC:
        copy = AsyncCopy(direction == "store", registers, memdesc, contiguity)
        return plan_async(copy, target).plan
    if mechanism is Mechanism.PACKED:
        plan = plan_repack(registers, memdesc, target)
        if isinstance(plan, Rejection):
            raise LayoutError(plan.reason)
        return plan
    return select(Access.between(direction, registers, memdesc), target, transposed_loads)


def scratch_plan(access: Access, is_vectorised: bool, target: Target) -> Plan:
    """Return the plan for a scratch access of a reduction, scan, gather or histogram."""
    if is_vectorised:
        return select_plain(access, target)
    single = target.plain_of(access.direction, access.element_bits // 8)
    return cast(Plan, plan_with(access, single, distinct_registers(access)))


def _recorded_plan(op: Operation, access: Access, target: Target) -> Plan:
    """Rebuild a DS load's or store's `Plan` from the attribute that selection put on it."""
    choice = recorded_choice(op, attribute_for(access.direction))
    return restore_plan(op, choice, _plan_of_choice(access, choice, target))


def _plan_of_choice(access: Access, choice: Choice, target: Target) -> Plan | Rejection:
    instruction = target.by_mnemonic.get(choice.mnemonic)
    if instruction is None or instruction.direction != access.direction:
        return Rejection(choice.mnemonic, f"{target.name} has no such {access.direction}")
    columns, registers = access.cvt.columns("register"), choice.registers
    if (
        len(registers) > max(len(columns), 4)
        or not all(0 <= register < 1 << len(columns) for register in registers)
        or gf2.rank(gf2.apply(columns, register) for register in registers) != gf2.rank(columns)
    ):
        return Rejection(choice.mnemonic, "its registers do not cover the tensor's")
    return plan_with(access, instruction, registers)
