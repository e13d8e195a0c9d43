"""Expands the hardware's abbreviations at the foot of a page."""

from __future__ import annotations

import re

from gfxlds.report.terminal.page import Page, Span

_MEANINGS = {
    "CU": "compute unit",
    "HBM": "high-bandwidth memory",
    "TDM": "Tensor Data Mover",
    "VGPR": "vector register",
    "WGP": "workgroup processor",
}


def add_abbreviations(page: Page, is_apart: bool = False) -> None:
    """Add a line that expands the abbreviations on a page, after a blank one if `is_apart`."""
    words = set(re.findall(r"\b([A-Z]{2,4})s?\b", str(page)))
    if terms := [f"{short}: {long}." for short, long in _MEANINGS.items() if short in words]:
        if is_apart:
            page.blank_line()
        page.paragraph(Span(" ".join(terms), "dim"))
