"""The report as one HTML file that works offline.

outline    the words and tables, which are the text report's own
bars       the floors and capacities
pictures   the data that the scripts draw
links      from findings and rows to their pictures
"""

from __future__ import annotations

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from gfxlds.report.html import bars
from gfxlds.report.html.links import Links
from gfxlds.report.html.outline import Outline
from gfxlds.report.html.pictures import accesses, buffers, dots, timelines
from gfxlds.report.records import ReportData
from gfxlds.report.terminal.report import add_report
from gfxlds.support.codes import RACES
from gfxlds.support.escapes import one_line

_HERE = Path(__file__).parent
_SCRIPTS = (
    *("drawing", "choices", "picture", "layouts", "issues"),
    *("elements", "banks", "access", "dot", "allocator", "owners", "map", "timeline", "start"),
)
"""Each uses only those before it."""


def render(report: ReportData) -> str:
    """It holds all that `report --all` prints."""
    outline, links, target = Outline(), Links(), report.analysed.kernel.target
    add_report(outline, report, everything=True)
    foot = outline.sections[-1].passages.pop()
    (title, *verdict), sections = outline.sections[0].passages, outline.sections[1:]
    pictures = {
        "access": accesses.of_report(report, links),
        "dot": dots.of_report(report, links),
        "map": buffers.of_report(report, links),
        "timeline": timelines.of_report(report, links),
    }
    chip = {
        "bank_bytes": target.bank_bytes,
        "partitions": target.partitions,
        "partition_bytes": target.partition_bytes,
        "ports": target.ports,
        "simds": target.simds,
        "workgroups": report.workgroups,
    }
    scripts = ((_HERE / "scripts" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    page = _environment().get_template("report.html")
    return page.render(
        name=one_line(report.kernel or report.file),
        title=title,
        verdict=verdict,
        sections=sections,
        foot=foot,
        floors=bars.floors(report),
        capacity=bars.capacity(report, target),
        race_lines={each.line for each in report.diagnostics if each.code in RACES},
        error_lines={each.line for each in report.diagnostics if each.severity == "error"},
        links=links,
        pictures=pictures,
        chip=chip,
        unit=target.unit,
        script=Markup("\n".join(scripts)),
    )


def notebook(report: ReportData) -> str:
    """In a frame, so that the page's styles and scripts stay out of the notebook's."""
    return (
        f'<iframe sandbox="allow-scripts" title="gfxlds report" srcdoc="{escape(render(report))}" '
        'style="width: 100%; height: 720px; border: 0"></iframe>'
    )


def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
