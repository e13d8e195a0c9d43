"""The report as one HTML file that works offline."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import escape

from gfxlds.report.findings import ranked_findings
from gfxlds.report.html import access_pictures, warp_pictures
from gfxlds.report.lds_map import allocator_steps
from gfxlds.report.records import ReportData
from gfxlds.report.terminal import wording
from gfxlds.support import phrases
from gfxlds.support.plain import plain

MAX_ROWS = 400
"""Of any one table or list, which bounds the size of the file."""
MAX_STEPS = 600


def render(report: ReportData) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": wording.figure, "issued": phrases.issued}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    target = report.analysed.kernel.target
    pictures = {
        "partition_bytes": target.partition_bytes,
        "capacity_bytes": target.lds_bytes,
        "frames": _frames(report),
        "accesses": access_pictures.of_report(report, target),
        "dots": warp_pictures.of_report(report, target),
    }
    page = environment.get_template("report.html").render(
        report=report,
        findings=ranked_findings(report),
        pictures=pictures,
        assumptions=sorted({note for row in report.accesses for note in row.assumptions}),
        phrases=phrases,
        wording=wording,
        max_rows=MAX_ROWS,
    )
    # A file name that is not valid UTF-8 must not stop the file from being written.
    return page.encode(errors="replace").decode()


def notebook(report: ReportData) -> str:
    """In a frame, so that the page's styles and scripts stay out of the notebook's."""
    return (
        f'<iframe sandbox="allow-scripts" title="gfxlds report" srcdoc="{escape(render(report))}" '
        'style="width: 100%; height: 720px; border: 0"></iframe>'
    )


def _frames(report: ReportData) -> list[dict[str, Any]]:
    """Each function's buffers, and how Triton's allocator comes to place them."""
    rows = (*report.buffers, *report.lds_map.reserved)
    if len(rows) > MAX_ROWS:  # too many to tell apart, and their steps take quadratic time
        return []
    frames: list[dict[str, Any]] = []
    for function, steps in reversed(allocator_steps(report.analysed.kernel).items()):
        buffers = sorted((row for row in rows if row.function == function), key=lambda b: b.index)
        if buffers:
            shown = steps if len(steps) <= MAX_STEPS else []
            frames.append({"name": function, "buffers": plain(buffers), "steps": plain(shown)})
    return frames
