"""Each function's buffers, for the LDS map, and how Triton's allocator comes to place them."""

from __future__ import annotations

from collections.abc import Sequence

from gfxlds.allocation import trace
from gfxlds.analysis.ir.calls import function_name
from gfxlds.analysis.triton.frames.placement import PlacedFrame, place_frames
from gfxlds.dialects.common import position_of
from gfxlds.dialects.ttg import LocalAllocOp
from gfxlds.report.html.links import Links
from gfxlds.report.html.pictures.common import Data, LineIds, memory, variable_of
from gfxlds.report.lds_map import MapBuffer
from gfxlds.report.records import ReportData
from gfxlds.report.terminal.wording import short_op
from gfxlds.support.escapes import one_line
from gfxlds.support.plain import plain

MOST_STEPPED = 200
"""Buffers in a function. Each step lists the free slots, so the steps grow quadratically."""
_CONTENTS = {
    "scratch": "the scratch of",
    "captures": "the values captured by",
    "call": "the frame of",
}


def of_report(report: ReportData, links: Links) -> Data | None:
    rows: dict[str, list[MapBuffer]] = {}
    for row in (*report.buffers, *report.lds_map.reserved):
        rows.setdefault(row.function, []).append(row)
    frames: list[Data] = []
    ids = LineIds()
    for triton in reversed(place_frames(report.analysed.kernel.buffers.frames)):
        if own := rows.get(function_name(triton.frame.function)):
            frames.append(_frame(sorted(own, key=lambda row: row.index), triton, ids))
            for buffer in frames[-1]["buffers"]:
                choices = {"function": len(frames) - 1, "buffer": buffer["id"]}
                links.add(buffer["line"], "map", "buffer", choices)
    if not frames:
        return None
    gaps = plain(report.lds_map.gaps)
    return {"frames": frames, "gaps": gaps, "bytes": report.lds_bytes, "optimize": report.optimize}


def _frame(rows: Sequence[MapBuffer], triton: PlacedFrame, ids: LineIds) -> Data:
    return {
        "name": one_line(rows[0].function),
        "bases": rows[0].frame_offsets,
        "buffers": [_buffer(row, triton) | {"id": ids.next(row.line)} for row in rows],
        "lines": [position_of(op).line for op in triton.frame.ops],
        "steps": plain(trace(triton.problem)) if len(rows) <= MOST_STEPPED else None,
    }


def _buffer(row: MapBuffer, triton: PlacedFrame) -> Data:
    op = triton.frame.buffers[row.index].op
    found = {
        "line": row.line,
        "offsets": row.offsets,
        "bytes": row.bytes,
        "triton_bytes": triton.problem.buffers[row.index].size_bytes,
        "padding_bytes": row.padding_bytes,
        "lifetime": plain(row.lifetime),
    }
    if isinstance(op, LocalAllocOp):
        memdesc, name = op.result.type.memdesc, variable_of(op) or "buffer"
        return found | {
            "label": name,
            "name": f"{name} (line {row.line})",
            "memory": memory(0, memdesc.element_bytes, memdesc.padding),
            "slots": memdesc.slots,
            "slot_elements": memdesc.slot_elements,
        }
    if row.kind == "warp-states":
        return found | {"label": "warp states", "name": "the states of the worker warps"}
    kind = one_line(short_op(row.op))
    owner = f"{kind} {variable_of(op)}".strip()
    name = f"{_CONTENTS.get(row.kind, 'the buffer of')} {owner} (line {row.line})"
    return found | {"label": kind, "name": name}
