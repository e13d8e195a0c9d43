"""The data behind the picture of a dot: warps over its result, and its operands' partitions."""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, OpResult, SSAValue

from gfxlds.analysis.first_iteration import FirstIteration
from gfxlds.analysis.points_to import locations_of, memdesc_of
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import position_of, source_of, tensor_layout
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.layout import gf2
from gfxlds.layout.shared import Partitioned
from gfxlds.report.records import ReportData
from gfxlds.target import Target

TILE = 16
MAX_DOTS = 16
MAX_TILES = 32
"""Along each side."""


def of_report(report: ReportData, target: Target) -> list[dict[str, Any]]:
    dots = [op for op in report.analysed.kernel.ops if isinstance(op, tt.DotOp | tt.DotScaledOp)]
    dots = [op for op in dots if _is_drawable(op.results[0])]
    first = report.analysed.kernel.first
    dots.sort(key=lambda op: position_of(op).line)
    return [_picture(dot, first, target) for dot in dots[:MAX_DOTS]]


def _is_drawable(result: SSAValue) -> bool:
    kind = result.type
    if not isinstance(kind, TensorType) or not isinstance(kind.encoding, RegisterEncodingAttr):
        return False
    return max(kind.get_shape()[-2:]) <= TILE * MAX_TILES


def _picture(dot: Operation, first: FirstIteration, target: Target) -> dict[str, Any]:
    layout = tensor_layout(dot.results[0].type)
    rows, columns = (max(layout.out_size(dim) // TILE, 1) for dim in layout.out_dims[-2:])

    def tile_of(image: int) -> int:
        *_, row, column = layout.unpack(image)
        return row // TILE * columns + column // TILE

    spans = gf2.Span()
    steps = map(tile_of, layout.columns("register") + layout.columns("lane"))
    reached = gf2.images(step for step in steps if spans.add(step))
    owners: list[list[int]] = [[] for _ in range(rows * columns)]
    starts = gf2.images(map(tile_of, layout.columns("warp")))
    for warp, start in enumerate(starts):
        for step in reached:
            owners[start ^ step].append(warp)
    return {
        "line": position_of(dot).line,
        "name": source_of(dot).variable,
        "tile": TILE,
        "rows": rows,
        "columns": columns,
        "ports": target.ports,
        "owners": owners,
        "starts": starts,
        "a": _bands(dot.operands[0], -2, rows, first, target),
        "b": _bands(dot.operands[1], -1, columns, first, target),
    }


def _bands(
    operand: SSAValue, dim: int, count: int, first: FirstIteration, target: Target
) -> dict[str, Any] | None:
    """For each band of an operand, its pieces and physical partitions; None if not from LDS."""
    while isinstance(operand, OpResult) and isinstance(operand.op, ttg.ConvertLayoutOp):
        operand = operand.op.operands[0]
    seen: set[SSAValue] = set()
    while operand not in seen:  # a pipelined loop carries its loads over
        seen.add(operand)
        operand = first.source(operand) or operand
    if not isinstance(operand, OpResult) or not isinstance(operand.op, ttg.LocalLoadOp):
        return None
    source = operand.op.operands[0]
    memdesc, location = memdesc_of(source), locations_of(source, first)[0]
    if memdesc.buffer_bytes > target.lds_bytes:
        return None
    rank = len(memdesc.shape)
    dim %= rank

    def places(along: int) -> list[int]:
        steps = gf2.units(gf2.log2(memdesc.shape[along]))
        return [memdesc.place_of([s * (d == along) for d in range(rank)]) or 0 for s in steps]

    across = [place for along in range(rank) if along != dim for place in places(along)]
    every = np.array(gf2.images([*across, *places(dim)])) ^ location.view.origin
    logical, offsets = np.divmod(every, memdesc.slot_elements)
    addresses = np.array(location.view.bases_bytes)[logical] + memdesc.byte_offset(offsets)
    pieces = np.zeros_like(every)
    if isinstance(encoding := memdesc.encoding, Partitioned):
        pieces = offsets * encoding.groups // memdesc.slot_elements * encoding.partitions + logical
    bands = zip(*(np.array_split(a, count) for a in (pieces, addresses // target.partition_bytes)))
    return {
        "name": source_of(location.allocation).variable if location.allocation else None,
        "is_partitioned": memdesc.partitions > 1,
        "bands": [[np.unique(each).tolist() for each in band] for band in bands],
    }
