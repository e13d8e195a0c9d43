"""The record of one set of launch options, and its text."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gfxlds.report.terminal.page import Page, Span
from gfxlds.report.terminal.wording import QUIET
from gfxlds.support.phrases import counted

_KEYWORDS = ("num_warps", "num_stages", "num_ctas")
"""The options that `triton.Config` takes as keywords. AMD's own go in its dict."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    """A set of launch options that Triton has built, with its estimated gain over the input.

    The gains are for equal work. They are None if the input does not fit in LDS.
    """

    options: Mapping[str, int]
    """All the options to pass, including those that stay as they are."""
    changed: Mapping[str, int]
    text: str
    """The options as a call of `triton.Config`."""
    speedup: float | None
    """The input's estimated cycles, divided by those with these options and Triton's layouts."""
    lds_gain: float | None
    """The same ratio for LDS cycles, or None if no such cycles are left."""
    tuned_speedup: float | None
    """The ratio with tuned layouts too, or None if this config's layouts were not tuned."""
    tuned_lds_gain: float | None
    lds_bytes: int
    vgprs: int
    spills: int


def config_text(options: Mapping[str, int]) -> str:
    in_dict = {name: value for name, value in options.items() if name not in _KEYWORDS}
    keywords = {name: options[name] for name in _KEYWORDS if name in options}
    return f"triton.Config({json.dumps(in_dict)}, {options_text(keywords)})"


def options_text(options: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={value}" for name, value in options.items())


def add_configs(page: Page, configs: Sequence[Config], notes: Sequence[str]) -> None:
    """Add the configs as lines of a Python list, each under a comment with its figures."""
    if not configs or not configs[0].changed:
        page.paragraph("No clearly better launch options were found.", indent=2)
    if any(config.changed for config in configs):
        page.heading("Configs to time on a chip", "the gains are estimated, for the options alone")
        for config in configs:
            page.verbatim(Span(f"# {_figures_text(config)}", QUIET), indent=2)
            page.verbatim(f"{config.text},", indent=2)
        page.blank_line()
        page.paragraph("Add your block sizes to each dict, as they are now.", indent=2)
    for sentence in notes:
        page.paragraph(sentence, indent=2)


def _figures_text(config: Config) -> str:
    parts = [f"{config.lds_bytes:,} B of LDS", counted(config.vgprs, "VGPR")]
    if config.spills:
        parts.append(counted(config.spills, "spill"))
    if not config.changed:
        parts.insert(0, "as it is now")
    elif config.speedup is not None:
        parts.insert(0, f"estimated {config.speedup:.2f}x as fast")
    return ", ".join(parts)
