"""The data for the picture of a dot: the warps that compute each tile, and where operands lie.

A band is the part of an operand that one row (for A) or one column (for B) of result tiles reads.
Each operand is traced back to its LDS loads, to find the partitions that hold its bands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import cast

import numpy as np
from msgspec import Struct, field
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, OpResult, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.decisions import recorded_size_bytes
from gfxlds.analysis.ir.memdesc import locations_of, memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.matrix import Dot, matrix_work
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import name_of, tensor_layout
from gfxlds.dialects.effects import Mechanism, effects_of
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.layout import gf2
from gfxlds.layout.shared import Partitioned
from gfxlds.report.html.pictures.common import (
    BufferNames,
    JsonObject,
    LineIds,
    Links,
    RecordPool,
    line_of,
    memory_data,
    variable_of,
)
from gfxlds.report.records import ReportData
from gfxlds.support.escapes import one_line
from gfxlds.support.structs import replace

_VECTOR_TILE = (16, 16)
"""The tile shape that is drawn for a dot which uses no matrix instruction."""
_MAX_TILES = 4096
_MAX_OFFSET_BITS = 20
"""The log2 of the most elements that a load may cover for its partitions to be drawn."""
_LOAD_MECHANISMS = (Mechanism.DS, Mechanism.PACKED)

_Point = tuple[int, ...]


class _Bands(Struct, frozen=True):
    """The elements of a tensor that become a dot's operand, divided into bands.

    A band is the part that one row or column of result tiles reads. The elements' coordinates are
    `start` XORed with any combination of the bases in `between` and `within`.
    """

    start: _Point
    between: Sequence[_Point]
    """The XOR bases that step from one band of a dot's operand to another.

    A band is the part of the operand that one row or column of result tiles reads.
    """
    within: Sequence[_Point]
    """The coordinate bases that select an element within a band.

    A band is the part of a dot's operand that one row or column of result tiles reads.
    """

    def transform(self, function: Callable[[_Point], _Point]) -> _Bands:
        """Return these sets of tensor elements with `function` applied to each coordinate.

        The function must be linear over GF(2), since it is applied only to `start` and to the
        bases.
        """
        between = list(map(function, self.between))
        within = list(map(function, self.within))
        return _Bands(function(self.start), between, within)

    def rescale(self, old_shape: _Point, new_shape: _Point) -> _Bands:
        """Return a copy with its coordinates scaled from `old_shape` to `new_shape`.

        The shapes differ when pairs of 4-bit values are packed into bytes, or unpacked.
        """

        def scale(point: _Point) -> _Point:
            return tuple(index * new // old for index, old, new in zip(point, old_shape, new_shape))

        rank = len(old_shape)
        scaled = self.transform(scale)
        nibbles = [_basis(rank, dim, 1) for dim in range(rank) if new_shape[dim] > old_shape[dim]]
        return replace(scaled, within=[*scaled.within, *nibbles])


class _OperandSources(Struct):
    """The ops that a dot's operand comes from. The dicts with no values are ordered sets."""

    loads: dict[Operation, tuple[SSAValue, _Bands]] = field(default_factory=dict)
    """A map from each LDS load to its memdesc and to the elements there that the dot uses."""
    other_producers: dict[Operation, None] = field(default_factory=dict[Operation, None])
    """The ops other than LDS loads that produce the operand, where tracing it back ends."""
    passed_through: dict[Operation, None] = field(default_factory=dict[Operation, None])
    """The ops that only rearrange or cast the operand on its way to the dot."""


def dot_data(report: ReportData, links: Links) -> JsonObject | None:
    """Return the JSON data for drawing the dot ops, or None if the kernel has none.

    Also add to `links` a link from each dot's line to its picture.
    """
    kernel = report.analysed.kernel
    ids = LineIds()
    pool = RecordPool()
    names = BufferNames(kernel)
    entries: list[JsonObject] = []
    for dot in sorted((op for op in kernel.ops if isinstance(op, Dot)), key=line_of):
        line = line_of(dot)
        dot_id = ids.next(line)
        variable = variable_of(dot)
        title = f"line {line}, {variable}" if variable else f"line {line}"
        entries.append({"id": dot_id, "title": title} | _tile_data(dot, kernel, names, pool))
        links.add(line, "dot", "dot", {"dot": dot_id})
    return {"each": entries, "pool": pool.records} if entries else None


def _tile_data(dot: Dot, kernel: LdsKernel, names: BufferNames, pool: RecordPool) -> JsonObject:
    """Return the JSON data for one dot: its result tiles, their warps, and its operands."""
    if not isinstance(dot.d.type.encoding, RegisterEncodingAttr):
        return {"why_not": "its result has no layout that gfxlds knows"}
    layout = tensor_layout(dot.d.type)
    work = matrix_work(dot, kernel.target)
    height, width = _shape_of(dot.d)[-2:]
    instruction_shape = work.shape if work else _VECTOR_TILE
    tile_height = min(instruction_shape[0], height)
    tile_width = min(instruction_shape[1], width)
    rows = height // tile_height
    columns = width // tile_width
    if rows * columns > _MAX_TILES:
        return {"why_not": f"its result has {rows * columns:,} tiles, too many to tell apart"}

    def tile_of(basis: int) -> int:
        *_, row, column = layout.unpack(basis)
        return row // tile_height * columns + column // tile_width

    within_warp = map(tile_of, layout.columns("register") + layout.columns("lane"))
    return {
        "tile": [tile_height, tile_width],
        "rows": rows,
        "columns": columns,
        "is_batched": len(layout.out_dims) > 2,
        "own": gf2.reduced_echelon(within_warp),
        "warps": list(map(tile_of, layout.columns("warp"))),
        "operands": [
            _operand_data(dot.operands[0], -2, rows, kernel, names, pool),
            _operand_data(dot.operands[1], -1, columns, kernel, names, pool),
        ],
    }


def _operand_data(
    operand: SSAValue,
    band_dim: int,
    band_count: int,
    kernel: LdsKernel,
    names: BufferNames,
    pool: RecordPool,
) -> JsonObject:
    """Return JSON data that says where a dot's operand comes from, and where it lies in LDS.

    The operand is cut along `band_dim` into `band_count` bands, one for each row or column of
    result tiles.
    """
    shape = _shape_of(operand)
    rank = len(shape)
    bases_by_dim = [
        [_basis(rank, dim, step) for step in gf2.units(gf2.log2(size))]
        for dim, size in enumerate(shape)
    ]
    # The highest bits of `band_dim` select the band.
    bits_within = max(len(bases_by_dim[band_dim]) - gf2.log2(band_count), 0)
    between = bases_by_dim[band_dim][bits_within:]
    del bases_by_dim[band_dim][bits_within:]
    within = [basis for bases in bases_by_dim for basis in bases]
    sources = _find_sources(operand, _Bands((0,) * rank, between, within), kernel)
    loads = (
        _load_data(op, memdesc, bands, kernel, names)
        for op, (memdesc, bands) in sources.loads.items()
    )
    return {
        "story": _describe_sources(sources),
        "loads": [pool.intern(load) for load in loads if load],
    }


def _describe_sources(sources: _OperandSources) -> str:
    """Return a phrase on an operand's origin, such as "comes from the tt.load of line 4"."""

    def join(ops: Iterable[Operation], conjunction: str) -> str:
        phrases = (f"the {one_line(name_of(op))} of line {line_of(op)}" for op in ops)
        return f" {conjunction} ".join(phrases)

    producers = sorted([*sources.loads, *sources.other_producers], key=line_of)
    text = f"comes from {join(producers, 'or')}" if producers else "is an argument"
    if sources.passed_through:
        text += f", through {join(reversed(sources.passed_through), 'and')}"
    if staged := [op for op in sources.passed_through if recorded_size_bytes(op)]:
        text += f"; on the way it crosses LDS in the scratch of line {line_of(staged[0])}"
    return text


def _load_data(
    op: Operation, source: SSAValue, bands: _Bands, kernel: LdsKernel, names: BufferNames
) -> JsonObject | None:
    """Return JSON data with the LDS offsets from which a load reads a dot's operand.

    Return None if there are too many offsets to draw. "bands" has the offset bases that select the
    part read by one row or column of result tiles. Such a basis is None if it leads to elements
    that another workgroup holds.
    """
    memdesc = memdesc_of(source)
    within = gf2.reduced_echelon(memdesc.place_of(basis) or 0 for basis in bands.within)
    covered_bits = len(within) + len(bands.between)
    if covered_bits > _MAX_OFFSET_BITS or memdesc.slot_elements >= 1 << _MAX_OFFSET_BITS:
        return None
    offset_bits = gf2.log2(memdesc.slot_elements)
    encoding = memdesc.encoding
    return {
        "memory": memory_data(offset_bits, memdesc.element_bytes, memdesc.padding),
        "views": names.views(locations_of(source, kernel.evaluator, op)),
        "start": memdesc.place_of(bands.start) or 0,
        "bands": list(map(memdesc.place_of, bands.between)),
        "within": within,
        "groups": encoding.groups if isinstance(encoding, Partitioned) else None,
    }


def _find_sources(operand: SSAValue, bands: _Bands, kernel: LdsKernel) -> _OperandSources:
    """Trace an operand back to its loads, through the ops that only rearrange or cast it.

    In a pipelined loop, the load in the loop is found before the load in its prologue.
    """
    sources = _OperandSources()
    pending = [(operand, bands)]
    seen: set[SSAValue] = set()
    while pending:
        value, bands = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if incoming_values := flow.sources(value):
            pending += [(incoming, bands) for incoming in incoming_values]
        elif isinstance(value, OpResult):
            op = value.op
            if memdesc := _loaded_memdesc(op, kernel):
                stored_bands = bands.rescale(_shape_of(value), memdesc_of(memdesc).shape)
                sources.loads[op] = memdesc, stored_bands
            elif input_bands := _bands_in_input(op, bands):
                sources.passed_through[op] = None
                pending.append((op.operands[0], input_bands))
            else:
                sources.other_producers[op] = None
    return sources


def _loaded_memdesc(op: Operation, kernel: LdsKernel) -> SSAValue | None:
    """Return the memdesc from which `op` loads a tensor, or None if it is not such a load."""
    if effects_of(type(op)):
        for event in kernel.events_of(op):
            if event.mechanism in _LOAD_MECHANISMS and event.memdesc:
                return event.memdesc
    return None


def _bands_in_input(op: Operation, bands: _Bands) -> _Bands | None:
    """Translate `bands`, a set of elements of an op's result, to its input's coordinates.

    Return None if the op does more than rearrange or cast its input.
    """
    is_unary = len(op.operands) == len(op.results) == 1 and not op.regions
    if not is_unary or not isinstance(op.operands[0].type, TensorType):
        return None
    input_shape = _shape_of(op.operands[0])
    result_shape = _shape_of(op.results[0])

    def undo_reshape(point: _Point) -> _Point:
        flat_index = np.ravel_multi_index(point, result_shape)
        return tuple(map(int, np.unravel_index(flat_index, input_shape)))

    match op:
        case tt.TransOp():
            order = op.order.get_values()
            inverse = [order.index(dim) for dim in range(len(order))]
            return bands.transform(lambda point: tuple(point[dim] for dim in inverse))
        case tt.ReshapeOp():
            return bands.transform(undo_reshape)
        case amdg.ExtractSliceOp():
            offsets = op.static_offsets.get_values()
            start = tuple(index + offset for index, offset in zip(bands.start, offsets))
            return replace(bands, start=start)
        case ttg.Fp4ToFpOp():
            return bands.rescale(result_shape, input_shape)
        case ttg.ConvertLayoutOp() | tt.FpToFpOp() | tt.BitcastOp():
            return bands
        case _:
            return bands if op.dialect_name() == "arith" else None


def _basis(rank: int, dim: int, step: int) -> _Point:
    """Return the point that is `step` along `dim`, and 0 along the other dimensions."""
    return tuple(step if other == dim else 0 for other in range(rank))


def _shape_of(value: SSAValue) -> _Point:
    return cast(TensorType, value.type).get_shape()
