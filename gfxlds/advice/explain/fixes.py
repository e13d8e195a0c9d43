"""Searches for a shared layout and for a register layout that improve one access.

A layout is offered only after instruction selection has been run again with it. The instruction
that a search aims for is called its goal.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple

from msgspec import Struct
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue

from gfxlds.advice.explain.records import Fix, NoFix, SideEffect
from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.candidates import Candidate, CandidateSets
from gfxlds.advice.tuning.gluon import gluon_of
from gfxlds.advice.tuning.names import mention
from gfxlds.advice.tuning.priced_plans import PricedPlans
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.versions import report_of, rewrite
from gfxlds.analysis.findings.checks import KernelFacts
from gfxlds.analysis.ir.memdesc import allocations, memdesc_of
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.cost.model import Cost, price
from gfxlds.dialects.common import position_of, source_of, tensor_layout
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.memdesc import MemDesc, View
from gfxlds.layout.registers import Blocked, DotOperand, Linear, RegisterEncoding, register_layout
from gfxlds.report.build import Report
from gfxlds.report.compare import diff_reports
from gfxlds.report.records import AccessRow
from gfxlds.scratch import plan_conversion
from gfxlds.selection.access import Access
from gfxlds.selection.addressing import is_misaddressed, traffic_of
from gfxlds.selection.plan import Plan
from gfxlds.selection.triton import select
from gfxlds.support.codes import Property, codes_with
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.structs import replace
from gfxlds.target import Instruction, Target

_MAX_SHARED_TRIALS = 3
"""The most shared layouts that are tried in order to obtain one instruction.

Each costs an analysis of the whole kernel.
"""

_PERFORMANCE_CODES = codes_with(Property.SLOW | Property.WASTEFUL)


class AccessToFix(Struct, frozen=True, dict=True):
    """A load or store with its current layouts, and the report that it belongs to."""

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

    def kind_of(self, goal: Instruction) -> Literal["wider", "transposed", "same"]:
        """Return how the instruction `goal` differs from the one that the access uses now."""
        if goal == self.plan.instruction:
            return "same"
        return "wider" if goal.bytes > self.plan.instruction.bytes else "transposed"


class _RegisterTrial(NamedTuple):
    encoding: RegisterEncoding
    layout: LinearLayout
    plan: Plan
    cost: Cost


def find_fixes(subject: AccessToFix) -> list[Fix | NoFix]:
    """Search for a shared layout and a register layout that each improve the access.

    Each search aims for the widest instruction that selection rejected, then for narrower ones, and
    gives a `NoFix` if it reaches none. If the access has a bank conflict or is misaligned, and no
    shared layout widens it, a third search looks for a shared layout that fixes that with the same
    instruction.
    """
    instructions = subject.event.target.by_mnemonic
    rejected = [instructions[rejection.mnemonic] for rejection in subject.plan.rejections]
    goals = [goal for goal in rejected if subject.transposed_loads or not goal.exchange]
    goals.sort(key=lambda goal: -goal.bytes)
    outcomes: list[Fix | NoFix] = []
    is_widened = False
    if goals:
        shared = _first_fix(_shared_fix(subject, goal) for goal in goals)
        outcomes = [shared, _first_fix(_register_fix(subject, goal) for goal in goals)]
        is_widened = isinstance(shared, Fix) and shared.goal == "wider"
    is_flawed = subject.row.bank_conflict or not subject.plan.is_aligned(subject.view)
    if is_flawed and not is_widened:
        outcomes.insert(0, _shared_fix(subject, subject.plan.instruction))
    return outcomes


def _first_fix(outcomes: Iterator[Fix | NoFix]) -> Fix | NoFix:
    first = next(outcomes)
    if isinstance(first, Fix):
        return first
    return next((outcome for outcome in outcomes if isinstance(outcome, Fix)), first)


def _shared_fix(subject: AccessToFix, goal: Instruction) -> Fix | NoFix:
    """Return the best shared layout under which the access uses the instruction `goal`.

    The candidates come from the tuner. One that adds an error, or a warning that is not about
    performance, is skipped. Return a `NoFix` if none is left.
    """
    row, before = subject.row, subject.report
    classes = subject.space.buffer_classes
    buffers = next((buffers for buffers in classes if subject.buffer in buffers.tied.leaders), None)
    if buffers is None:
        return NoFix("shared", goal.mnemonic, "the buffer is not allocated in this module")
    if buffers.why_fixed:
        reason = f"the buffer's layout has to stay, since {buffers.why_fixed}"
        return NoFix("shared", goal.mnemonic, reason)
    fault = None
    # With the same registers, only the LDS can change the occupancy.
    pinned = KernelFacts(before.registers, launch=before.given_launch)
    for candidate in _shared_candidates(subject, buffers, goal)[:_MAX_SHARED_TRIALS]:
        module = rewrite(before.module, [candidate.retyping])[0]
        after = report_of(module, subject.transposed_loads, pinned)
        fault = _new_fault(before, after)
        if not fault:
            break
    else:
        return NoFix("shared", goal.mnemonic, _why_no_shared_layout(subject, buffers, goal, fault))
    alloc = next(iter(allocations(subject.buffer)), buffers.allocs[0])
    encoding = candidate.retyping.encoding(alloc.results[0])
    new = next(access for access in after.accesses if access.line == row.line)
    return Fix(
        side="shared",
        goal=subject.kind_of(goal),
        ttgir=str(encoding),
        gluon=gluon_of(encoding, subject.event.target.triton),
        buffer_line=position_of(alloc).line,
        buffer_name=source_of(alloc).variable,
        instructions=new.instructions,
        bank_cycles=new.bank_cycles or 0,
        cycles=new.cycles or 0,
        bank_conflict_degree=new.bank_conflict.degree if new.bank_conflict else 1,
        side_effects=tuple(_side_effects(before, after, row.line)),
        caveats=tuple(_kernel_caveats(before, after)),
        assumptions=new.assumptions,
    )


def _shared_candidates(
    subject: AccessToFix, buffers: BufferClass, goal: Instruction
) -> list[Candidate]:
    """Return the tuner's shared layouts that give the goal instruction.

    If the access already has that instruction and is aligned, they must also save cycles.
    """
    space = subject.space
    transfers = space.transfers[buffers]
    events = [transfer.event for transfer in transfers]
    if subject.event not in events:  # the tuner does not price this access
        return []
    index = events.index(subject.event)
    layouts = tuple(tensor_layout(transfer.tensor.type) for transfer in transfers)
    sets = CandidateSets(space, buffers, PricedPlans(space.target, subject.transposed_loads), 0)
    try:
        candidates = sets.with_instruction(layouts, index, goal)
    except LayoutError:  # some access is impossible under any layout
        return []
    if goal != subject.plan.instruction or not subject.plan.is_aligned(subject.view):
        return candidates
    cycles = sets.original(layouts).prices[index].cycles
    return [candidate for candidate in candidates if candidate.prices[index].cycles < cycles]


def _register_fix(subject: AccessToFix, goal: Instruction) -> Fix | NoFix:
    """Return the cheapest register layout that makes the access use instruction `goal`.

    If there is none, return a `NoFix` that says why.
    """
    memdesc, target = subject.memdesc, subject.event.target
    type = subject.tensor.type
    assert isinstance(type, TensorType) and isinstance(type.encoding, RegisterEncodingAttr)
    trials: list[_RegisterTrial] = []
    for encoding in _register_candidates(goal, type.encoding.data, subject.registers, memdesc):
        with suppress(LayoutError):
            layout = register_layout(encoding, memdesc.shape)
            if layout.in_size("block") != subject.registers.in_size("block"):
                continue
            access = Access.between(subject.plan.access.direction, layout, memdesc)
            plan = select(access, target, subject.transposed_loads)
            is_right = plan.is_aligned(subject.view) and not is_misaddressed(plan, target)
            if plan.instruction == goal and is_right:
                cost = price(traffic_of(plan, subject.view), target)
                trials.append(_RegisterTrial(encoding, layout, plan, cost))
    if not trials:
        return NoFix("register", goal.mnemonic, _why_no_register_layout(subject, goal))
    trials.sort(key=lambda trial: (trial.cost.cycles, trial.plan.count))
    encoding, layout, plan, cost = trials[0]
    return Fix(
        side="register",
        goal=subject.kind_of(goal),
        ttgir=str(encoding),
        gluon=gluon_of(encoding, target.triton),
        instructions={goal.mnemonic: plan.count},
        bank_cycles=cost.bank_cycles,
        cycles=cost.cycles,
        bank_conflict_degree=cost.bank_conflict.degree if cost.bank_conflict else 1,
        caveats=(_conversion_caveat(plan.access, subject.registers, layout, target),),
        assumptions=tuple(cost.assumptions),
    )


def _why_no_shared_layout(
    subject: AccessToFix, buffers: BufferClass, goal: Instruction, fault: Diagnostic | None
) -> str:
    if fault:
        return f"the layouts that give it break line {fault.line}: {fault.message}"
    if buffers.tdm and goal != subject.plan.instruction:
        return (
            f"it needs another order, and TDM lays rows end to end ({mention(buffers.tdm[0][0])})"
        )
    registers = subject.registers
    run = _run_length(goal, subject.memdesc)
    # These are the elements that the instruction needs at offsets 1, 2, 4, ...
    distinct = tuple(filter(any, registers.bases("register")))
    bases = (registers.bases("lane") if goal.exchange else distinct)[: gf2.log2(run)]
    if registers.in_size("register") < run or len(bases) < gf2.log2(run):
        return f"it moves {run} elements a lane, and this tensor gives a lane fewer"
    if not all(map(any, bases)):
        return f"it needs {run} lanes on {run} offsets, but some hold the same element"
    if goal == subject.plan.instruction:
        return "no padding or swizzle that suits the buffer's other accesses does better"
    return "none of the orders, paddings and swizzles that were tried gives it"


def _why_no_register_layout(subject: AccessToFix, goal: Instruction) -> str:
    memdesc = subject.memdesc
    run = _run_length(goal, memdesc)
    if any(interval < run or pad % run for interval, pad in memdesc.padding):
        return f"the padding cuts or misaligns the runs of {run} elements that it moves"
    if any(place > run and place % run for place in memdesc.layout.pseudo_invert().matrix):
        return f"the swizzle breaks up the runs of {run} elements that it moves"
    return "none of the blocked and linear layouts that were tried gives it"


def _new_fault(before: Report, after: Report) -> Diagnostic | None:
    """Return the first new error or warning that is not merely about performance."""
    for finding in diff_reports(before, after).introduced:
        if finding.severity != "remark" and finding.code not in _PERFORMANCE_CODES:
            return finding
    return None


def _side_effects(before: Report, after: Report, line: int) -> Iterator[SideEffect]:
    """Yield the accesses whose instructions or cycles change, except the one on `line`."""
    for old, new in zip(before.accesses, after.accesses):
        if old.line != line and (old.instructions, old.cycles) != (new.instructions, new.cycles):
            yield SideEffect(
                line=old.line,
                op=old.op,
                instructions_before=old.instructions,
                instructions=new.instructions,
                cycles_before=old.cycles,
                cycles=new.cycles,
            )


def _kernel_caveats(before: Report, after: Report) -> Iterator[str]:
    if after.lds_bytes != before.lds_bytes:
        yield f"the kernel takes {after.lds_bytes:,} B of LDS instead of {before.lds_bytes:,} B"
    old, new = (report.lds_map.occupancy.workgroups_per_wgp for report in (before, after))
    if new != old:
        yield f"the workgroups that fit on a {before.unit} go from {old} to {new}"


def _conversion_caveat(access: Access, old: LinearLayout, new: LinearLayout, target: Target) -> str:
    """Describe what it costs to convert between the old and the new register layout."""
    is_load = access.direction == "load"
    ends = (new, old) if is_load else (old, new)
    conversion = plan_conversion(*ends, access.element_bits, target)
    way = {
        "registers": "only renames registers",
        "shuffle": "takes shuffles",
        "lds": f"goes through {conversion.scratch_bytes:,} B of LDS, and can undo the gain",
    }[conversion.path]
    if is_load:
        return f"the ops that use the tensor must take this layout too; converting it back {way}"
    return f"the ops that make the tensor must give it this layout; converting it {way}"


def _run_length(instruction: Instruction, memdesc: MemDesc) -> int:
    """Return the number of consecutive elements that one lane addresses with the instruction."""
    return instruction.bytes // memdesc.element_bytes


def _register_candidates(
    goal: Instruction, old: RegisterEncoding, layout: LinearLayout, memdesc: MemDesc
) -> Iterator[RegisterEncoding]:
    """Yield register encodings that may give the goal instruction, the simplest first."""
    run = _run_length(goal, memdesc)
    if isinstance(old, DotOperand) and old.k_width:
        yield replace(old, k_width=run)
    yield from _blocked_candidates(goal, layout.in_size("lane"), layout.in_size("warp"), memdesc)
    with suppress(LayoutError):
        yield _with_bases_swapped(layout, "lane" if goal.exchange else "register", memdesc, run)


def _blocked_candidates(
    instruction: Instruction, lanes: int, warps: int, memdesc: MemDesc
) -> Iterator[Blocked]:
    """Yield blocked layouts, with each split of the lanes and warps over two dimensions.

    A lane's registers run along the contiguous dimension, or across it for a transposed load.
    """
    order = memdesc.encoding.order
    rank = len(memdesc.shape)
    along, across = order[0], order[min(1, rank - 1)]

    def spread(count: int, along_count: int) -> tuple[int, ...]:
        counts = [1] * rank
        counts[along] *= along_count
        counts[across] *= count // along_count
        return tuple(counts)

    run = _run_length(instruction, memdesc)
    per_thread = spread(run, 1 if instruction.exchange else run)
    lane_counts = gf2.units(gf2.log2(lanes) + 1)
    for lanes_along, warps_along in product(lane_counts, gf2.units(gf2.log2(warps) + 1)):
        levels = per_thread, spread(lanes, lanes_along), spread(warps, warps_along)
        with suppress(LayoutError):
            yield Blocked(*levels, order, memdesc.encoding.cga)


def _with_bases_swapped(layout: LinearLayout, along: str, memdesc: MemDesc, run: int) -> Linear:
    """Swap a register layout's bases so that it covers `run` consecutive LDS elements.

    `along` is the input, "register" or "lane", whose first bases must map to the offsets 1, 2, 4,
    ... of `memdesc`. Raises LayoutError if no swap achieves that.
    """
    bases = {name: list(layout.bases(name)) for name in ("register", "lane", "warp")}
    for bit, wanted in enumerate(memdesc.layout.bases("offset")[: gf2.log2(run)]):
        holder = next((images for images in bases.values() if wanted in images), None)
        if holder is None or bit >= len(bases[along]):
            raise LayoutError("no trade of bases gives the run")
        holder[holder.index(wanted)], bases[along][bit] = bases[along][bit], wanted
    registers, lanes, warps = map(tuple, bases.values())
    return Linear(tuple(filter(any, registers)), lanes, warps, layout.bases("block"))
