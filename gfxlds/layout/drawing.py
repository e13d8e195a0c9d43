"""A linear layout as a table of text, and as a picture for a notebook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from gfxlds.layout import gf2
from gfxlds.support.escapes import one_line

_MOST_ROWS = _MOST_COLUMNS = 32
_MOST_TEXT = 4000
"""The most characters of the table of bases that a picture includes."""
_CELL = "padding:1px 4px;text-align:center"


def as_text(bases: Mapping[str, Sequence[Sequence[int]]], out_sizes: Mapping[str, int]) -> str:
    """Return a heading that names the dimensions, and then one aligned line for each basis."""
    outputs = ", ".join(f"{name}: {size}" for name, size in out_sizes.items())
    lines = [one_line(f"({', '.join(map(str, bases))}) -> [{outputs}]")]
    rows = {
        one_line(f"{name}={1 << bit}"): basis
        for name, images in bases.items()
        for bit, basis in enumerate(images)
    }
    label_width = max(map(len, rows), default=0)
    widths = [len(str(max(coordinates))) for coordinates in zip(*rows.values())]
    for label, basis in rows.items():
        image = ", ".join(f"{coordinate:{width}}" for coordinate, width in zip(basis, widths))
        lines.append(f"{label:{label_width}} -> [{image}]")
    return "\n".join(lines)


def as_html(text: str, columns: Mapping[str, Sequence[int]], out_sizes: Mapping[str, int]) -> str:
    """Return a layout's `text` beside a grid that shows which position holds each element.

    `columns` has each input's bases, packed with the first output in the lowest bits. The picture
    has no script and no style sheet, so a notebook that is not trusted can show it too.
    """
    if len(text) > _MOST_TEXT:
        text = text[:_MOST_TEXT] + "..."
    grid = _Grid(columns, out_sizes)
    return (
        '<div class="tex2jax_ignore mathjax_ignore" '  # so that a `$` in a name starts no formula
        'style="display:flex;flex-wrap:wrap;gap:8px 24px;align-items:flex-start">'
        f'<pre style="max-width:100%;overflow:auto">{escape(text)}</pre>'
        '<div style="max-width:100%">'
        f'<p style="max-width:40em">{escape(grid.caption())}</p>'
        f'<div style="max-height:560px;overflow:auto">{grid.table()}</div>'
        "</div></div>"
    )


class _Axis(NamedTuple):
    """One output as an edge of the grid."""

    name: str
    size: int
    step: int
    """The packed image of this output's coordinate 1."""


class _Grid:
    """The elements along a layout's last two outputs, each with the first position to hold it."""

    def __init__(self, columns: Mapping[str, Sequence[int]], out_sizes: Mapping[str, int]) -> None:
        # An input that only makes copies is always 0 in the first position, so it is left out.
        self.inputs = {name: images for name, images in columns.items() if any(images)}
        self.span = gf2.Span(image for images in self.inputs.values() for image in images)
        self.copies = 1 << sum(map(len, columns.values())) - self.span.rank
        self.axes: list[_Axis] = []
        step = 1
        for name, size in out_sizes.items():
            if size > 1:
                self.axes.append(_Axis(_short(name), size, step))
            step *= size
        self.has_gaps = 1 << self.span.rank < step

        # Each row and column has a label, and the bits that it sets in an element's packed image.
        if len(self.axes) >= 2:
            down, across = self.axes[-2:]
            self.rows = [(row, row * down.step) for row in range(min(down.size, _MOST_ROWS))]
            self.columns = [(at, at * across.step) for at in range(min(across.size, _MOST_COLUMNS))]
        else:
            self.rows = [(at, at) for at in range(0, min(step, _MOST_ROWS * 16), 16)]
            self.columns = [(at, at) for at in range(min(step, 16))]
        self.is_cropped = len(self.rows) * len(self.columns) < step

    def caption(self) -> str:
        sentences: list[str] = []
        if len(self.axes) >= 2:
            sentences.append(f"Rows are {self.axes[-2].name} and columns are {self.axes[-1].name}.")
        elif self.axes:
            sentences.append(f"A cell's {self.axes[0].name} is its row plus its column.")
        if names := [*map(_short, self.inputs)]:
            sentences.append(f"Each cell shows the {':'.join(names)} that maps to it.")
            sentences.append(f"Its colour follows {names[-1]}.")
        if self.copies > 1:
            sentences.append(f"{self.copies:,} positions map to each; the first is shown.")
        if self.has_gaps:
            sentences.append("Nothing maps to a blank cell.")
        if self.is_cropped:
            shape = "x".join(str(axis.size) for axis in self.axes)
            sentences.append(f"Only the first corner is drawn, since there are {shape} elements.")
        return " ".join(sentences)

    def table(self) -> str:
        heading = "".join(f'<th style="{_CELL}">{label}</th>' for label, _ in self.columns)
        lines = [f"<tr><th></th>{heading}</tr>"]
        for label, row in self.rows:
            cells = "".join(self._cell(row | column) for _, column in self.columns)
            lines.append(f'<tr><th style="{_CELL}">{label}</th>{cells}</tr>')
        style = "border-collapse:collapse;font:11px monospace;table-layout:auto"
        return f'<table style="{style}">{"".join(lines)}</table>'

    def _cell(self, image: int) -> str:
        position = self.span.solve(image)
        if position is None:
            return "<td></td>"
        values: list[int] = []
        hue = 0
        for images in self.inputs.values():
            position, value = divmod(position, 1 << len(images))
            values.append(value)
            hue = 360 * value >> len(images)
        label = ":".join(map(str, values)) or "0"
        return f'<td style="{_CELL};color:#000;background:hsl({hue},70%,84%)">{label}</td>'


def _short(name: str) -> str:
    text = one_line(str(name))
    return text if len(text) <= 40 else text[:37] + "..."
