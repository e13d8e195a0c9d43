"""A fix on the shared side and one on the register side. None is offered until it is checked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue

from gfxlds.advice.explain.consequences import (
    conversion_caveat,
    kernel_caveats,
    new_fault,
    reanalysed,
    side_effects,
)
from gfxlds.advice.explain.records import Fix, NoFix, Side
from gfxlds.advice.explain.register_candidates import register_candidates, run_bases, run_of
from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.candidate_sets import CandidateSets
from gfxlds.advice.tuning.candidates import Candidate
from gfxlds.advice.tuning.gluon import gluon_of
from gfxlds.advice.tuning.names import mention
from gfxlds.advice.tuning.priced_plans import PricedPlans
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.analysis.ir.aliases import allocations
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.cost.model import Cost, price
from gfxlds.dialects.common import position_of, source_of, tensor_layout
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.layout.registers import RegisterEncoding, register_layout
from gfxlds.report.build import Report
from gfxlds.report.records import AccessRow
from gfxlds.selection.access import Access
from gfxlds.selection.addressing import traffic_of
from gfxlds.selection.plan import Plan
from gfxlds.selection.triton import select
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.target import Instruction

_MOST_KERNELS_TRIED = 3
"""For each goal. A trial analyses the whole kernel, and the first nearly always holds."""


@dataclass(frozen=True)
class Subject:
    """A load or store, as it is now."""

    report: Report
    row: AccessRow
    event: LdsEvent
    tensor: SSAValue
    buffer: SSAValue
    transposed_loads: bool

    @property
    def plan(self) -> Plan:
        return self.event.plan

    @property
    def view(self) -> View:
        return self.event.locations[0].view

    @cached_property
    def space(self) -> SearchSpace:
        return SearchSpace(self.report.analysed.kernel)

    @property
    def memdesc(self) -> MemDesc:
        return memdesc_of(self.buffer)

    @property
    def registers(self) -> LinearLayout:
        return tensor_layout(self.tensor.type)

    def cost_with(
        self, goal: Instruction, registers: LinearLayout, memdesc: MemDesc, view: View
    ) -> tuple[Plan, Cost] | None:
        """None unless Triton's selection then gives the goal, with its addresses aligned."""
        with suppress(LayoutError):
            access = Access.between(self.plan.access.direction, registers, memdesc)
            plan = select(access, self.event.target, self.transposed_loads)
            if plan.instruction == goal and plan.is_aligned(view):
                return plan, price(traffic_of(plan, view), self.event.target)
        return None

    def kind_of(self, goal: Instruction) -> Literal["wider", "transposed", "same"]:
        now = self.plan.instruction
        return "same" if goal == now else "wider" if goal.bytes > now.bytes else "transposed"


def find_fixes(subject: Subject) -> Iterator[Fix | NoFix]:
    """For each side, the best rejected instruction that it can bring about."""
    rejected = [subject.event.target.by_mnemonic[each.mnemonic] for each in subject.plan.rejections]
    goals = [each for each in rejected if subject.transposed_loads or not each.exchange]
    goals.sort(key=lambda goal: -goal.bytes)
    found = [_first(side, subject, goals) for side in ("shared", "register") if goals]
    is_flawed = subject.row.bank_conflict or not subject.plan.is_aligned(subject.view)
    if is_flawed and not any(isinstance(each, Fix) and each.goal == "wider" for each in found[:1]):
        yield _shared_fix(subject, subject.plan.instruction)
    yield from found


def _first(side: Side, subject: Subject, goals: Sequence[Instruction]) -> Fix | NoFix:
    failures: list[NoFix] = []
    for goal in goals:
        found = (_shared_fix if side == "shared" else _register_fix)(subject, goal)
        if isinstance(found, Fix):
            return found
        failures.append(found)
    return failures[0]


def _shared_fix(subject: Subject, goal: Instruction) -> Fix | NoFix:
    """The tuner's best candidate that gives the goal, checked on the whole kernel."""
    space, row, before = subject.space, subject.row, subject.report
    buffers = next((c for c in space.buffer_classes if subject.buffer in c.tied.leaders), None)
    if buffers is None:
        return NoFix("shared", goal.mnemonic, "the buffer is not allocated in this module")
    if buffers.why_fixed:
        reason = f"the buffer's layout has to stay, since {buffers.why_fixed}"
        return NoFix("shared", goal.mnemonic, reason)
    fault = None
    for candidate in _candidates(subject, buffers, goal)[:_MOST_KERNELS_TRIED]:
        after = reanalysed(before, candidate.retyping, subject.transposed_loads)
        if not (fault := new_fault(before, after)):
            break
    else:
        return NoFix("shared", goal.mnemonic, _why_no_shared_layout(subject, buffers, goal, fault))
    alloc = next(iter(allocations(subject.buffer)), buffers.allocs[0])
    encoding = candidate.retyping.encoding(alloc.results[0])
    new = next(each for each in after.accesses if each.line == row.line)
    return Fix(
        side="shared",
        goal=subject.kind_of(goal),
        ttgir=str(encoding),
        gluon=gluon_of(encoding),
        buffer_line=position_of(alloc).line,
        buffer_name=source_of(alloc).variable,
        instructions=new.instructions,
        bank_cycles=new.bank_cycles or 0,
        cycles=new.cycles or 0,
        bank_conflict_degree=new.bank_conflict.degree if new.bank_conflict else 1,
        side_effects=tuple(side_effects(before, after, row.line)),
        caveats=tuple(kernel_caveats(before, after)),
        assumptions=new.assumptions,
    )


def _candidates(subject: Subject, buffers: BufferClass, goal: Instruction) -> list[Candidate]:
    """Those that keep the instruction must mend its conflict or its alignment."""
    space = subject.space
    transfers = space.transfers[buffers]
    if subject.event not in (events := [each.event for each in transfers]):  # it has no price
        return []
    index = events.index(subject.event)
    layouts = tuple(tensor_layout(each.tensor.type) for each in transfers)
    sets = CandidateSets(space, buffers, PricedPlans(space.target, subject.transposed_loads), 0)
    try:
        found = sets.with_instruction(layouts, index, goal)
    except LayoutError:  # some access is impossible under any layout
        return []
    if goal != subject.plan.instruction or not subject.plan.is_aligned(subject.view):
        return found
    now = sets.original(layouts).prices[index]
    return [each for each in found if each.prices[index].cycles < now.cycles]


def _register_fix(subject: Subject, goal: Instruction) -> Fix | NoFix:
    type, memdesc = subject.tensor.type, subject.memdesc
    assert isinstance(type, TensorType) and isinstance(type.encoding, RegisterEncodingAttr)
    trials: list[tuple[RegisterEncoding, LinearLayout, Plan, Cost]] = []
    for each in register_candidates(goal, type.encoding.data, subject.registers, memdesc):
        with suppress(LayoutError):
            layout = register_layout(each, memdesc.shape)
            if layout.in_size("block") != subject.registers.in_size("block"):
                continue
            if found := subject.cost_with(goal, layout, memdesc, subject.view):
                trials.append((each, layout, *found))
    if not trials:
        return NoFix("register", goal.mnemonic, _why_no_register_layout(subject, goal))
    encoding, layout, plan, cost = min(trials, key=lambda t: (t[3].cycles, t[2].count))
    return Fix(
        side="register",
        goal=subject.kind_of(goal),
        ttgir=str(encoding),
        gluon=gluon_of(encoding),
        instructions={goal.mnemonic: plan.count},
        bank_cycles=cost.bank_cycles,
        cycles=cost.cycles,
        bank_conflict_degree=cost.bank_conflict.degree if cost.bank_conflict else 1,
        caveats=(conversion_caveat(plan.access, subject.registers, layout, subject.event.target),),
        assumptions=tuple(cost.assumptions),
    )


def _why_no_shared_layout(
    subject: Subject, buffers: BufferClass, goal: Instruction, fault: Diagnostic | None
) -> str:
    if fault:
        return f"the layouts that give it break line {fault.line}: {fault.message}"
    if buffers.tdm and goal != subject.plan.instruction:
        return (
            f"it needs another order, and TDM lays rows end to end ({mention(buffers.tdm[0][0])})"
        )
    registers, run = subject.registers, run_of(goal, subject.memdesc)
    bases = run_bases(goal, registers, subject.memdesc)
    if registers.in_size("register") < run or len(bases) < gf2.log2(run):
        return f"it moves {run} elements a lane, and this tensor gives a lane fewer"
    if not all(map(any, bases)):
        return f"it needs {run} lanes on {run} offsets, but some hold the same element"
    if goal == subject.plan.instruction:
        return "no padding or swizzle that suits the buffer's other accesses does better"
    return "none of the orders, paddings and swizzles that were tried gives it"


def _why_no_register_layout(subject: Subject, goal: Instruction) -> str:
    memdesc, run = subject.memdesc, run_of(goal, subject.memdesc)
    if any(interval < run or pad % run for interval, pad in memdesc.padding):
        return f"the padding cuts or misaligns the runs of {run} elements that it moves"
    if any(place > run and place % run for place in memdesc.layout.pseudo_invert().matrix):
        return f"the swizzle breaks up the runs of {run} elements that it moves"
    return "none of the blocked and linear layouts that were tried gives it"
