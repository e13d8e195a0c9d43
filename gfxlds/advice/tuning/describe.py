"""Builds the tuner's result: which layouts and waits changed, and what that gains and costs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from xdsl.ir import Operation

from gfxlds.advice.tuning.choose import Checker
from gfxlds.advice.tuning.dot_classes import encoding_of
from gfxlds.advice.tuning.editing.counts import CountEdit, count_edit
from gfxlds.advice.tuning.editing.launch import RecordedLaunch
from gfxlds.advice.tuning.editing.patch import CannotPatch
from gfxlds.advice.tuning.editing.plan import EditPlan
from gfxlds.advice.tuning.editing.source import KernelSource
from gfxlds.advice.tuning.gluon import gluon_of
from gfxlds.advice.tuning.names import mention, place_of, variable_of
from gfxlds.advice.tuning.obstacles import nothing_to_gain, obstacles
from gfxlds.advice.tuning.paste import paste
from gfxlds.advice.tuning.records import (
    AccessComparison,
    AccessFigures,
    Alternative,
    Change,
    Figures,
    Request,
    Tuning,
    WaitChange,
)
from gfxlds.advice.tuning.regressions import Regression, faults, narrowed_rows
from gfxlds.advice.tuning.search import Policy, SearchOutcome
from gfxlds.advice.tuning.trials import KernelEvaluator, Trial
from gfxlds.advice.tuning.versions import Version, report_of_text
from gfxlds.advice.tuning.waits import Finished, reasons_not_to_patch
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.races.relaxation.looser_waits import LooserWait
from gfxlds.analysis.triton import copies
from gfxlds.dialects.common import name_of, position_of, source_of, target_of
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.registers import RegisterEncoding, Wmma
from gfxlds.layout.shared import Padded, Partitioned, SharedEncoding, SharedLinear, Swizzled
from gfxlds.layout.tiling import bases_text
from gfxlds.report.build import Report
from gfxlds.report.records import AccessRow
from gfxlds.support.codes import RACES
from gfxlds.support.phrases import counted
from gfxlds.support.structs import replace
from gfxlds.transfer.direct import trades_pointers

_Encoding = RegisterEncoding | SharedEncoding


def describe(
    finished: Finished,
    evaluator: KernelEvaluator,
    checker: Checker,
    outcome: SearchOutcome,
    request: Request,
) -> Tuning:
    """Return the `Tuning` that presents the chosen version of a kernel."""
    tuned = finished.version
    space, original, policy = evaluator.space, checker.original, checker.policy
    source = KernelSource(space.kernel.module, space.ops if space.is_gluon else ())

    def alternative(version: Version) -> Alternative:
        regressions = checker.regressions_of(version)
        price = [regression.sentence for regression in regressions]
        if request.keep_occupancy and any(kind == "workgroup" for kind, _ in regressions):
            price.append("--keep-occupancy forbids losing a workgroup.")
        edits = changes(version.trial, EditPlan(space, version.trial, source))
        return Alternative(changes=tuple(edits), figures=figures(version), price=tuple(price))

    independent = tuple(map(alternative, checker.independent(tuned, evaluator)))
    passed_over = checker.passed_over(tuned, outcome.fastest)
    limit = _limit_in_words(policy, request.max_lds)
    remaining = obstacles(space, tuned, limit, passed_over, policy.choices)
    after = tuned.report
    if tuned.trial is original.trial and not remaining and not passed_over:
        remaining = [nothing_to_gain(space, original)]
    if tuned is original:
        after = report_of_text(original.ttgir, replace(request.facts, registers=after.registers))
    least_bytes = min(outcome.fastest.lds_bytes, original.report.lds_bytes)
    plan = EditPlan(space, tuned.trial, source)
    tuning = Tuning(
        ttgir=tuned.ttgir,
        gluon=paste(space, tuned.trial, plan),
        changes=tuple(changes(tuned.trial, plan)),
        waits=tuple(_wait_change(wait, original, tuned) for wait in finished.waits),
        figures_before=figures(original),
        figures_after=figures(tuned),
        accesses=tuple(compared_accesses(original, tuned)),
        costs=tuple(costs(original, tuned, checker.regressions_of(tuned))),
        obstacles=tuple(remaining),
        unmet=tuple(_unmet(after, least_bytes, policy.limit_bytes)),
        candidates=len(evaluator.trials),
        budget_exhausted=outcome.is_cut_short,
        independent=independent,
        passed_over=tuple(map(alternative, passed_over)),
        not_built=outcome.not_built,
        races=tuple(d for d in original.report.diagnostics if d.code in RACES),
        fewest_cycles=request.fewest_cycles,
        before=original.report,
        after=after,
    )
    return _with_patch(tuning, finished, plan, request.launch)


def _with_patch(
    tuning: Tuning, finished: Finished, plan: EditPlan, launch: RecordedLaunch
) -> Tuning:
    if not tuning.changed:
        return replace(tuning, patch="")
    edits, refusals = _count_edits(finished, plan)
    waits = (
        replace(change, not_patched=refusals[wait].reason) if wait in refusals else change
        for change, wait in zip(tuning.waits, finished.waits)
    )
    tuning = replace(tuning, waits=tuple(waits))
    try:
        patch = plan.patch(launch, edits)
        if not tuning.changes and not edits:
            wait, refusal = next(iter(refusals.items()))
            reason = f"for the wait at {place_of(wait.ops[0])}, {refusal.reason}"
            raise CannotPatch(reason, refusal.fix)
        text = patch.diff().decode(errors="surrogateescape")
    except CannotPatch as refusal:
        return replace(tuning, not_patched=refusal.reason, not_patched_fix=refusal.fix)
    folder = None if patch.folder == Path.cwd() else str(patch.folder)
    return replace(tuning, patch=text, patch_folder=folder)


def _count_edits(
    finished: Finished, plan: EditPlan
) -> tuple[list[CountEdit], dict[LooserWait, CannotPatch]]:
    """Return the edits for the looser waits, and the reason for each that gets none.

    A wait that keeps its count only waits for more, so the other edits stay safe.
    """
    edits: list[CountEdit] = []
    refusals: dict[LooserWait, CannotPatch] = {}
    for wait in finished.waits:
        try:
            edits.append(count_edit(wait, plan.source))
        except CannotPatch as refusal:
            refusals[wait] = refusal
    for wait, reason in reasons_not_to_patch(finished) if edits else ():
        refusals[wait] = CannotPatch(reason, "use the new count only for launches like this one")
    return [edit for edit in edits if edit.wait not in refusals], refusals


def _wait_change(wait: LooserWait, original: Version, tuned: Version) -> WaitChange:
    op = max(wait.ops, key=original.report.analysed.kernel.executions)
    before, after = original.waits[op], tuned.waits[op]
    source = source_of(op)
    return WaitChange(
        lines=tuple(position_of(op).line for op in wait.ops),
        source_file=source.file,
        source_line=source.line,
        before=before.count,
        after=after.count,
        outstanding_before=before.outstanding,
        outstanding_after=after.outstanding,
        edit=wait.fix,
    )


def _limit_in_words(policy: Policy, max_lds: int | None) -> str:
    size = f"{policy.limit_bytes:,} bytes"
    if policy.limit_bytes == policy.baseline.target.lds_bytes:
        return f"the chip's {size}"
    return size if policy.limit_bytes == max_lds else f"the {size} that keep the occupancy"


def _unmet(after: Report, least_bytes: int, limit_bytes: int) -> Iterator[str]:
    if after.lds_bytes > limit_bytes:
        yield (
            f"No layout fits the kernel into {limit_bytes:,} bytes of LDS: it takes "
            f"{after.lds_bytes:,}, and the least found is {least_bytes:,}. "
            "Use smaller blocks, or fewer ring slots (num_stages)."
        )
    for fault in faults(after.diagnostics):
        if fault.code != "lds-overflow":
            fix = f" Fix: {fault.fix}." if fault.fix else ""
            yield f"No layout fixes this: {fault.message} [{fault.code}].{fix}"


def figures(result: Version) -> Figures:
    report, hot = result.report, result.report.hot_loop
    in_hot_loop = [row for row in report.accesses if hot and row.loop_line == hot.line]
    return Figures(
        hot_loop_cycles=hot.cycles if hot else None,
        hot_loop_ideal_cycles=hot.ideal_cycles if hot else None,
        weighted_cycles=report.weighted_cycles,
        tdm_instructions=sum(
            sum(row.instructions.values())
            for op, row in result.rows.items()
            if isinstance(op, copies.TdmOp)
        ),
        lds_bytes=report.lds_bytes,
        workgroups_per_wgp=report.lds_map.occupancy.workgroups_per_wgp,
        data_vgprs=sum(row.data_vgprs or 0 for row in in_hot_loop),
        address_vgprs=sum(row.address_vgprs or 0 for row in in_hot_loop),
        vgprs=report.registers.vgprs,
        spills=report.registers.spills,
        barriers=hot.barriers if hot else 0,
        score=hot.score if hot else 0,
    )


def compared_accesses(original: Version, tuned: Version) -> Iterator[AccessComparison]:
    before, after, hot = original.rows, tuned.rows, tuned.report.hot_loop
    for op in sorted(before | after, key=lambda op: position_of(op).line):
        source, row = source_of(op), after.get(op)
        yield AccessComparison(
            line=position_of(op).line,
            op=name_of(op),
            name=source.variable,
            source_file=source.file,
            source_line=source.line,
            in_hot_loop=bool(hot and row and row.loop_line == hot.line),
            before=_access_figures(before[op]) if op in before else None,
            after=_access_figures(row) if row else None,
        )


def changes(trial: Trial, plan: EditPlan) -> Iterator[Change]:
    for tiling in trial.tensors.changed:
        dot = tiling.dots.dot_ops[0]
        yield _change(dot, encoding_of(dot.d), tiling.encoding(dot.d), plan)
    for retyping in (candidate.retyping for candidate in trial.changed):
        for alloc in retyping.buffers.allocs:
            old = memdesc_of(alloc.result).encoding
            yield _change(alloc, old, retyping.encoding(alloc.result), plan)


def costs(original: Version, tuned: Version, regressions: Iterable[Regression]) -> Iterator[str]:
    """Yield a sentence for each regression, and for each other cost of the tuned version."""
    before, after = figures(original), figures(tuned)
    yield from (regression.sentence for regression in regressions)
    estimated = " (estimated)" if after.spills is None else ""
    for noun, where, old, new in (
        ("byte", " of LDS", before.lds_bytes, after.lds_bytes),
        ("VGPR", estimated, before.vgprs, after.vgprs),
        ("TDM instruction", "", before.tdm_instructions, after.tdm_instructions),
    ):
        if new > old:
            yield f"{counted(new - old, f'more {noun}')}{where}: {new:,}, up from {old:,}."
    if after.workgroups_per_wgp > 1 and any(
        c.retyping.root.partitions > 1 for c in tuned.trial.changed
    ):
        yield (
            "The partitions are counted from address 0. A workgroup that shares its WGP may "
            "start elsewhere, and lose some of the separation."
        )
    was, now = original.trial.tensors.scratch_uses, tuned.trial.tensors.scratch_uses
    if listed := ", ".join(mention(op) for op in now if now[op].barriers > was[op].barriers):
        yield f"More goes through LDS, between barriers, at {listed}."
    yield from _copy_costs(original, tuned)
    yield from _buffer_costs(tuned)


def _copy_costs(original: Version, tuned: Version) -> Iterator[str]:
    """Yield a sentence for TDM copies whose rows tuning made shorter than AMD advises.

    Rows shorter than a cache line are left out, because they are already reported as a regression.
    """
    target = original.report.analysed.kernel.target
    for (old, new), line in narrowed_rows(original, tuned).items():
        if target.tdm and target.cache_line_bytes <= new < target.tdm.advised_row_bytes:
            yield (
                f"The copy on line {line} moves rows of {new} bytes, down from {old}. "
                f"AMD advises {target.tdm.advised_row_bytes}."
            )


def _buffer_costs(tuned: Version) -> Iterator[str]:
    is_direct = tuned.report.analysed.kernel.target.direct_load_bytes
    for buffers, candidate in tuned.trial.candidates.items():
        name = variable_of(buffers.allocs[0], "buffer")
        if (
            buffers.has_host_descriptor
            and candidate.retyping.root.padding != buffers.memdesc.padding
        ):
            yield (
                f"The host's descriptor for {name} must get the new layout too. The launcher "
                "encodes its padding, so a kernel override alone gives wrong results."
            )
        is_async = any(isinstance(op, copies.AsyncOp) for op in buffers.tied.ops)
        if (
            is_async
            and is_direct
            and trades_pointers(candidate.retyping.root)
            and not trades_pointers(buffers.memdesc)
        ):
            yield f"The loads into {name} trade pointers by ds_bpermute_b32, which has no price."
        is_indexed = any(isinstance(op, copies.IndexedOp) for op in buffers.tied.ops)
        if is_indexed and not candidate.retyping.is_original:
            yield f"{name} is also indexed at run time, and those accesses have no price."


def _access_figures(row: AccessRow) -> AccessFigures:
    return AccessFigures(
        instructions=row.instructions,
        cycles=row.cycles,
        worst_cycles=row.worst_cycles,
        ideal_cycles=row.ideal_cycles,
        bank_conflict_degree=row.bank_conflict.degree if row.bank_conflict else 1,
        has_partition_conflict=any(slot.partition_conflict for slot in row.slots),
    )


def _change(op: Operation, old: _Encoding, new: _Encoding, plan: EditPlan) -> Change:
    source, extents = source_of(op), plan.extents(op)
    release, gluon_before = target_of(op).triton, None
    with suppress(LayoutError):
        gluon_before = gluon_of(old, release, extents)
    if isinstance(new, Wmma):
        registers = f", registers {bases_text(new.register)}" if new.register else ""
        summary = f"ctaLayout with warps {bases_text(new.warp)}{registers}"
    else:
        assert isinstance(new, SharedEncoding)
        summary = _summary(new)
    return Change(
        kind="wmma" if isinstance(new, Wmma) else "buffer",
        name=variable_of(op, "dot" if isinstance(new, Wmma) else "buffer"),
        line=position_of(op).line,
        source_file=source.file,
        source_line=source.line,
        before=str(old),
        after=str(new),
        summary=summary,
        written=plan.written(op),
        gluon_before=gluon_before,
        gluon_after=gluon_of(new, release, extents),
        notes=tuple(dict.fromkeys(plan.notes(op))),
    )


def _summary(encoding: SharedEncoding) -> str:
    order = f"order {list(encoding.order)}"
    match encoding:
        case Partitioned(partitions=partitions, dim=dim, piece=piece):
            pieces = f"{encoding.pieces} pieces along dimension {dim} in {partitions} partitions"
            return f"{pieces}, each with {_summary(piece)}"
        case Padded():
            pairs = ", ".join(f"{interval}:+{pad}" for interval, pad in encoding.padding)
            return f"{order if encoding.is_in_order else 'permuted offsets'} and padding [{pairs}]"
        case Swizzled(max_phase=1):
            return f"{order} and no padding"
        case Swizzled(vec=vec, per_phase=per_phase, max_phase=max_phase):
            return f"{order} and a swizzle (vec {vec}, perPhase {per_phase}, maxPhase {max_phase})"
        case SharedLinear():
            return "a swizzle written out as bases"
