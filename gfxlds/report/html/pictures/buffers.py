"""The data for the picture of the LDS map: each function's buffers, and the allocator's steps."""

from __future__ import annotations

from collections.abc import Sequence

from gfxlds.allocation import trace
from gfxlds.analysis.ir.call_graph import function_name
from gfxlds.analysis.triton.frames.placement import PlacedFrame, place_frames
from gfxlds.dialects.ttg import LocalAllocOp
from gfxlds.report.html.pictures.common import (
    JsonObject,
    LineIds,
    Links,
    line_of,
    memory_data,
    variable_of,
)
from gfxlds.report.lds_map import MapBuffer
from gfxlds.report.records import ReportData
from gfxlds.report.terminal.wording import short_op_name
from gfxlds.support.escapes import one_line
from gfxlds.support.plain import plain

MAX_STEPPED_BUFFERS = 200
"""The most buffers in a function for which the page replays allocation step by step.

Each step lists the free address ranges, so the data grows quadratically.
"""
_NAME_PREFIXES = {
    "scratch": "the scratch of",
    "captures": "the values captured by",
    "call": "the frame of",
}


def map_data(report: ReportData, links: Links) -> JsonObject | None:
    """Return the JSON data for drawing the LDS map, or None if there are no buffers.

    Also add to `links` a link from each buffer's line to the picture.
    """
    rows_by_function: dict[str, list[MapBuffer]] = {}
    for row in (*report.buffers, *report.lds_map.reserved):
        rows_by_function.setdefault(row.function, []).append(row)
    frames: list[JsonObject] = []
    ids = LineIds()
    # The steps are always those of Triton's allocator, even if the report is optimized.
    for triton_frame in reversed(place_frames(report.analysed.kernel.buffers.frames)):
        rows = rows_by_function.get(function_name(triton_frame.frame.function))
        if not rows:
            continue
        frame = _frame_data(sorted(rows, key=lambda row: row.index), triton_frame, ids)
        for buffer in frame["buffers"]:
            choices = {"function": len(frames), "buffer": buffer["id"]}
            links.add(buffer["line"], "map", "buffer", choices)
        frames.append(frame)
    if not frames:
        return None
    gaps = plain(report.lds_map.gaps)
    return {"frames": frames, "gaps": gaps, "bytes": report.lds_bytes, "optimize": report.optimize}


def _frame_data(rows: Sequence[MapBuffer], triton_frame: PlacedFrame, ids: LineIds) -> JsonObject:
    return {
        "name": one_line(rows[0].function),
        "bases": rows[0].frame_offsets,
        "buffers": [_buffer_data(row, triton_frame) | {"id": ids.next(row.line)} for row in rows],
        "lines": [line_of(op) for op in triton_frame.frame.ops],
        "steps": plain(trace(triton_frame.problem)) if len(rows) <= MAX_STEPPED_BUFFERS else None,
    }


def _buffer_data(row: MapBuffer, triton_frame: PlacedFrame) -> JsonObject:
    op = triton_frame.frame.buffers[row.index].op
    data = {
        "line": row.line,
        "offsets": row.offsets,
        "bytes": row.bytes,
        "triton_bytes": triton_frame.problem.buffers[row.index].size_bytes,
        "padding_bytes": row.padding_bytes,
        "lifetime": plain(row.lifetime),
    }
    if isinstance(op, LocalAllocOp):
        memdesc = op.result.type.memdesc
        label = variable_of(op) or "buffer"
        return data | {
            "label": label,
            "name": f"{label} (line {row.line})",
            "memory": memory_data(0, memdesc.element_bytes, memdesc.padding),
            "slots": memdesc.slots,
            "slot_elements": memdesc.slot_elements,
        }
    if row.kind == "warp-states":
        return data | {"label": "warp states", "name": "the states of the worker warps"}
    label = one_line(short_op_name(row.op))
    owner = f"{label} {variable_of(op)}".strip()
    name = f"{_NAME_PREFIXES.get(row.kind, 'the buffer of')} {owner} (line {row.line})"
    return data | {"label": label, "name": name}
