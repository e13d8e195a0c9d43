"""A fix on the shared side and one on the register side. None is offered until it is checked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import TensorType

from gfxlds.analysis.accesses import OpAccess
from gfxlds.analysis.aliases import allocations
from gfxlds.analysis.routes import memdesc_of
from gfxlds.analysis.traversal import ops_in
from gfxlds.cost.model import Cost, price
from gfxlds.diagnostics import Diagnostic, InputError
from gfxlds.dialects.common import error_at, position_of, source_of, tensor_layout
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.explanation import candidates
from gfxlds.explanation.consequences import (
    conversion_caveat,
    kernel_caveats,
    new_fault,
    reanalysed,
    side_effects,
)
from gfxlds.explanation.records import Fix, NoFix, Side
from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import RegisterEncoding, register_layout
from gfxlds.layout.shared import SharedEncoding
from gfxlds.layout.view import View
from gfxlds.report.findings import weighted_cycles
from gfxlds.report.records import AccessRow, Report
from gfxlds.selection.access import Access
from gfxlds.selection.addressing import traffic_of
from gfxlds.selection.plan import Plan
from gfxlds.selection.triton import select
from gfxlds.target import GFX1250, Instruction
from gfxlds.tuning.gluon import gluon_of
from gfxlds.tuning.groups import Retyping, find_groups

_MOST_KERNELS_TRIED = 12
"""For each goal. A trial analyses the whole kernel, and the best few candidates mostly tie."""


@dataclass(frozen=True)
class Subject:
    """A load or store, as it is now."""

    report: Report
    row: AccessRow
    access: OpAccess
    plan: Plan
    view: View
    transposed_loads: bool

    @property
    def memdesc(self) -> MemDesc:
        assert self.access.memdesc is not None
        return memdesc_of(self.access.memdesc)

    @property
    def registers(self) -> LinearLayout:
        return tensor_layout(self.access.tensor.type)

    def cost_with(
        self, goal: Instruction, registers: LinearLayout, memdesc: MemDesc, view: View
    ) -> tuple[Plan, Cost] | None:
        """None unless Triton's selection then gives the goal, with its addresses aligned."""
        with suppress(LayoutError):
            access = Access.between(self.plan.access.direction, registers, memdesc)
            plan = select(access, GFX1250, self.transposed_loads)
            if plan.instruction == goal and plan.is_aligned(view):
                return plan, price(traffic_of(plan, view), GFX1250)
        return None

    def kind_of(self, goal: Instruction) -> Literal["wider", "transposed", "same"]:
        now = self.plan.instruction
        return "same" if goal == now else "wider" if goal.bytes > now.bytes else "transposed"


def find_fixes(subject: Subject) -> Iterator[Fix | NoFix]:
    """For each side, the best rejected instruction that it can bring about."""
    rejected = [GFX1250.by_mnemonic[each.mnemonic] for each in subject.plan.rejections]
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
    """The buffer's other accesses feel it too, so each candidate is tried on the whole kernel."""
    view, row, before = subject.access.memdesc, subject.row, subject.report
    assert view is not None
    groups = find_groups(list(ops_in(before.module)))
    if (group := next((each for each in groups if view in each.web.leaders), None)) is None:
        return NoFix("shared", goal.mnemonic, "the buffer is not allocated in this module")
    if group.why_fixed:
        return NoFix(
            "shared", goal.mnemonic, f"the buffer's layout has to stay, since {group.why_fixed}"
        )
    alloc = next(iter(allocations(view)), group.allocs[0])
    obstacles: list[Diagnostic] = []
    trials: list[tuple[SharedEncoding, Report, AccessRow]] = []
    for rank, encoding in enumerate(_promising(subject, goal)):
        if rank >= _MOST_KERNELS_TRIED and trials:
            break
        try:
            retyping = Retyping(group, group.web.spread({group.web.leaders[view]: encoding}))
            after = reanalysed(before, retyping, subject.transposed_loads)
            if fault := new_fault(before, after):
                raise InputError(fault)
        except LayoutError as error:
            obstacles.append(error_at(alloc, str(error)).diagnostic)
        except InputError as error:
            obstacles.append(error.diagnostic)
        else:
            new = next(each for each in after.accesses if each.line == row.line)
            trials.append((retyping.encoding(alloc.results[0]), after, new))
    if not trials:
        return NoFix("shared", goal.mnemonic, _why_no_shared_layout(subject, goal, obstacles))
    encoding, after, new = min(trials, key=lambda t: (weighted_cycles(t[1]), t[1].lds_bytes))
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


def _promising(subject: Subject, goal: Instruction) -> list[SharedEncoding]:
    """The encodings of the view that give the goal, with the fewest bank cycles first."""
    old, registers = subject.memdesc, subject.registers
    must_gain = goal == subject.plan.instruction and subject.plan.is_aligned(subject.view)
    view = View(tuple(range(0, GFX1250.partition_bytes * old.partitions, GFX1250.partition_bytes)))
    bank_cycles: dict[SharedEncoding, int] = {}
    for encoding in candidates.shared_candidates(goal, registers, old):
        with suppress(LayoutError):
            memdesc = MemDesc(old.shape, old.element_bits, encoding, old.alloc_shape)
            if found := subject.cost_with(goal, registers, memdesc, view):
                bank_cycles[encoding] = found[1].bank_cycles
    now = subject.row.bank_cycles or 0
    better = (each for each in bank_cycles if not must_gain or bank_cycles[each] < now)
    return sorted(better, key=bank_cycles.__getitem__)


def _register_fix(subject: Subject, goal: Instruction) -> Fix | NoFix:
    type, memdesc = subject.access.tensor.type, subject.memdesc
    assert isinstance(type, TensorType) and isinstance(type.encoding, RegisterEncodingAttr)
    trials: list[tuple[RegisterEncoding, LinearLayout, Plan, Cost]] = []
    for each in candidates.register_candidates(
        goal, type.encoding.data, subject.registers, memdesc
    ):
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
        caveats=(conversion_caveat(plan.access, subject.registers, layout),),
        assumptions=tuple(cost.assumptions),
    )


def _why_no_shared_layout(
    subject: Subject, goal: Instruction, obstacles: Sequence[Diagnostic]
) -> str:
    if obstacles:
        # Another candidate has the same order without that pad or swizzle, so they are no cause.
        cause = min(obstacles, key=lambda each: each.code.startswith(("tdm-pad", "tdm-swizzle")))
        return f"the layouts that give it break line {cause.line}: {cause.message}"
    registers, run = subject.registers, candidates.run_of(goal, subject.memdesc)
    bases = candidates.run_bases(goal, registers, subject.memdesc)
    if registers.in_size("register") < run or len(bases) < gf2.log2(run):
        return f"it moves {run} elements a lane, and this tensor gives a lane fewer"
    if not all(map(any, bases)):
        return f"it needs {run} lanes on {run} offsets, but some hold the same element"
    if goal == subject.plan.instruction:
        return "none of the paddings and swizzles that were tried does better; `gfxlds tune` may"
    return "none of the orders, paddings and swizzles that were tried gives it"


def _why_no_register_layout(subject: Subject, goal: Instruction) -> str:
    memdesc, run = subject.memdesc, candidates.run_of(goal, subject.memdesc)
    if any(interval < run or pad % run for interval, pad in memdesc.padding):
        return f"the padding cuts or misaligns the runs of {run} elements that it moves"
    if any(place > run and place % run for place in memdesc.layout.pseudo_invert().matrix):
        return f"the swizzle breaks up the runs of {run} elements that it moves"
    return "none of the blocked and linear layouts that were tried gives it"
