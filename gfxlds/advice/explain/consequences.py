"""What a new layout does to the rest of the kernel."""

from __future__ import annotations

from collections.abc import Iterator

from gfxlds.advice.explain.records import SideEffect
from gfxlds.advice.tuning.buffer_classes import Retyping
from gfxlds.advice.tuning.finalists import report_of
from gfxlds.advice.tuning.rewrite import rewrite
from gfxlds.analysis.findings.checks import Given
from gfxlds.layout.linear import LinearLayout
from gfxlds.report.build import Report
from gfxlds.report.compare import diff_reports
from gfxlds.scratch import plan_conversion
from gfxlds.selection.access import Access
from gfxlds.support.codes import Property, codes_with
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.target import Target

_HARMLESS = codes_with(Property.SLOW | Property.WASTEFUL)


def reanalysed(report: Report, retyping: Retyping, transposed_loads: bool) -> Report:
    """The report of a copy of the kernel, with the same lines."""
    given = Given(report.registers)  # so that only the LDS can change the occupancy
    return report_of(rewrite(report.module, [retyping])[0], transposed_loads, given)


def new_fault(before: Report, after: Report) -> Diagnostic | None:
    """An error, or a warning that is not just about speed, which only `after` has."""
    new = diff_reports(before, after).introduced
    return next((d for d in new if d.severity != "remark" and d.code not in _HARMLESS), None)


def side_effects(before: Report, after: Report, line: int) -> Iterator[SideEffect]:
    """The accesses but that on `line` whose instructions or cycles change."""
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


def kernel_caveats(before: Report, after: Report) -> Iterator[str]:
    if after.lds_bytes != before.lds_bytes:
        yield f"the kernel takes {after.lds_bytes:,} B of LDS instead of {before.lds_bytes:,} B"
    old, new = (each.lds_map.occupancy.workgroups_per_wgp for each in (before, after))
    if new != old:
        yield f"the workgroups that fit on a {before.unit} go from {old} to {new}"


def conversion_caveat(access: Access, old: LinearLayout, new: LinearLayout, target: Target) -> str:
    """A new register layout has to suit the tensor's other end as well."""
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
