"""The report as one HTML file that works offline.

outline     records the text report's paragraphs and tables, which the page shows unchanged
advice      adds the reasons and fixes of `explain` to the costliest findings
pictures    collects the data of the interactive pictures, and the links to them
templates   lay out the page
scripts     draw the pictures in the browser

This module renders the page, and computes the bar charts at its top.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape
from msgspec import Struct

from gfxlds.analysis.performance.occupancy import vgpr_budget
from gfxlds.report.findings import HAZARDS
from gfxlds.report.html.advice import advice_by_line
from gfxlds.report.html.outline import Outline
from gfxlds.report.html.pictures.accesses import access_data
from gfxlds.report.html.pictures.buffers import map_data
from gfxlds.report.html.pictures.common import Links
from gfxlds.report.html.pictures.dots import dot_data
from gfxlds.report.html.pictures.timelines import timelines_of
from gfxlds.report.records import LoopRow, ReportData
from gfxlds.report.terminal.page import ABBREVIATIONS
from gfxlds.report.terminal.report import add_report
from gfxlds.report.terminal.speed import SHORT_NAMES
from gfxlds.report.terminal.wording import accesses_in, assumption_mark, format_location
from gfxlds.support.escapes import one_line

_HERE = Path(__file__).parent
_SCRIPTS = (
    *("drawing", "choices", "picture", "layouts", "instruction"),
    *("elements", "banks", "access", "dot", "allocator", "owners", "map"),
    *("timeline", "races", "start"),
)
"""The page's scripts, in the order in which they are joined into one."""


def render(report: ReportData) -> str:
    """Return a report's HTML page, which has the text of `report --all` and the pictures."""
    outline = Outline()
    add_report(outline, report, show_all=True)
    footer = outline.sections[-1].passages.pop()
    header, *sections = outline.sections
    title, *verdict = header.passages
    links = Links()
    timelines = timelines_of(report, links)
    pictures = {
        "access": access_data(report, links),
        "dot": dot_data(report, links),
        "map": map_data(report, links),
        "timeline": timelines.data,
    }
    target = report.analysed.kernel.target
    chip = {
        "bank_bytes": target.bank_bytes,
        "partitions": target.partitions,
        "partition_bytes": target.partition_bytes,
        "ports": target.ports,
        "simds": target.simds,
        "workgroups": report.workgroups,
    }
    races = [diagnostic for diagnostic in report.diagnostics if diagnostic.code in HAZARDS]
    errors = [diagnostic for diagnostic in report.diagnostics if diagnostic.severity == "error"]
    scripts = ((_HERE / "scripts" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    template = _jinja_environment().get_template("report.html")
    return template.render(
        name=one_line(report.kernel or report.file),
        title=title,
        verdict=verdict,
        sections=sections,
        footer=footer,
        loop_charts=_loop_charts(report),
        capacity_chart=_capacity_chart(report),
        race_lines={race.line for race in races},
        error_lines={error.line for error in errors},
        links=links,
        advice=advice_by_line(report),
        race_cards=timelines.cards,
        pictures=pictures,
        chip=chip,
        unit=target.unit,
        abbreviations=ABBREVIATIONS,
        script=Markup("\n".join(scripts)),
    )


def render_in_iframe(report: ReportData) -> str:
    """Return a report's page in an iframe, which keeps its styles and scripts out of a notebook."""
    return (
        f'<iframe sandbox="allow-scripts" title="gfxlds report" srcdoc="{escape(render(report))}" '
        'style="width: 100%; height: 720px; border: 0"></iframe>'
    )


@cache  # it keeps the compiled templates
def _jinja_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


class Bar(Struct, frozen=True):
    """One horizontal bar of a chart."""

    name: str
    fraction: float
    """The bar's length, as a fraction of the chart's width."""
    text: str
    css_class: str
    marker: float | None
    """The position of the line that marks the ideal or the limit, as a fraction of the width."""


class Chart(Struct, frozen=True):
    """A bar chart at the top of the page."""

    title: str
    bars: Sequence[Bar]


def _loop_charts(report: ReportData) -> list[Chart]:
    """Return a chart of each loop's cycles by hardware unit, with the hot loop's first."""
    hot = report.hot_loop
    loops = [loop for loop in report.loops if loop.score]
    loops.sort(key=lambda loop: loop is not hot)
    return [Chart(_loop_title(loop, loop is hot), list(_unit_bars(loop, report))) for loop in loops]


def _loop_title(loop: LoopRow, is_hot: bool) -> str:
    if loop.line is None:
        return "Estimated cycles outside loops"
    location = one_line(format_location(loop.source_file, loop.source_line)) or f"line {loop.line}"
    noun = "hot loop" if is_hot else "loop"
    return f"Estimated cycles in one iteration of the {noun} at {location}"


def _unit_bars(loop: LoopRow, report: ReportData) -> Iterator[Bar]:
    """Yield a bar for each hardware unit that a loop uses, scaled to the busiest unit."""
    most = max(loop.unit_cycles.values())
    for unit, name in SHORT_NAMES.items():
        if cycles := loop.unit_cycles[unit]:
            text, marker = f"{cycles:,}", None
            if unit == "lds":
                ideal = cycles - loop.cycles + loop.ideal_cycles
                text += f"{assumption_mark(accesses_in(loop, report))} (ideal {ideal:,})"
                marker = min(ideal / most, 1)
            if unit == loop.limited_by:
                yield Bar(name, cycles / most, f"{text}, the limit", "limit", marker)
            else:
                yield Bar(name, cycles / most, text, "", marker)


def _capacity_chart(report: ReportData) -> Chart:
    """Return the chart of the LDS and the VGPRs that a workgroup uses, against their limits."""
    lds_limit = report.lds_map.capacity_bytes
    lds_text = f"{report.required_lds_bytes:,} of {lds_limit:,} B"
    kernel = report.analysed.kernel
    registers = report.registers
    vgpr_limit = vgpr_budget(kernel.warps, kernel.target, registers.waves_per_eu)
    vgpr_text = f"{registers.vgprs:,} of {vgpr_limit:,}"
    if registers.spills is None:
        vgpr_text = f"about {vgpr_text}, estimated"
    bars = [
        _usage_bar("LDS", report.required_lds_bytes, lds_limit, lds_text, not report.fits),
        _usage_bar("VGPRs", registers.vgprs, vgpr_limit, vgpr_text, bool(registers.spills)),
    ]
    return Chart("What one workgroup takes, of the most that it can have", bars)


def _usage_bar(name: str, used: int, limit: int, text: str, overflows: bool) -> Bar:
    scale = max(used, limit, 1)
    marker = limit / scale if used > limit else None
    return Bar(name, used / scale, text, "over" if overflows else "", marker)
