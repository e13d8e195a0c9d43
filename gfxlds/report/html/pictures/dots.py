"""Each dot, for the picture of the warps over its result and of its operands' partitions."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.offsets import recorded_size_bytes
from gfxlds.analysis.ir.points_to import locations_of, memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.matrix import Dot, matrix_work
from gfxlds.dialects.common import name_of, position_of, tensor_layout
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.layout import gf2
from gfxlds.layout.shared import Partitioned
from gfxlds.report.html.links import Links
from gfxlds.report.html.pictures.common import BufferNames, Data, LineIds, Pool, memory, variable_of
from gfxlds.report.html.pictures.operands import Origins, Region, origins_of, shape_of, step
from gfxlds.report.records import ReportData
from gfxlds.support.escapes import one_line

_VECTOR_TILE = (16, 16)
"""For a dot that has no matrix instruction."""
_MOST_TILES = 4096
_MOST_PLACE_BITS = 20


def of_report(report: ReportData, links: Links) -> Data | None:
    kernel, ids, pool = report.analysed.kernel, LineIds(), Pool()
    names, entries = BufferNames(kernel), list[Data]()
    for dot in sorted((op for op in kernel.ops if isinstance(op, Dot)), key=_line):
        title = ", ".join(filter(None, (f"line {_line(dot)}", variable_of(dot))))
        entries.append(
            {"id": ids.next(_line(dot)), "title": title} | _picture(dot, kernel, names, pool)
        )
        links.add(_line(dot), "dot", "dot", {"dot": entries[-1]["id"]})
    return {"each": entries, "pool": pool.records} if entries else None


def _line(op: Operation) -> int:
    return position_of(op).line


def _picture(dot: Dot, kernel: LdsKernel, names: BufferNames, pool: Pool) -> Data:
    if not isinstance(dot.d.type.encoding, RegisterEncodingAttr):
        return {"why_not": "its result has no layout that gfxlds knows"}
    layout, work = tensor_layout(dot.d.type), matrix_work(dot, kernel.target)
    sides = shape_of(dot.d)[-2:]
    tile = list(map(min, work.shape[:2] if work else _VECTOR_TILE, sides))
    rows, columns = (side // size for side, size in zip(sides, tile))
    if rows * columns > _MOST_TILES:
        return {"why_not": f"its result has {rows * columns:,} tiles, too many to tell apart"}

    def tile_of(image: int) -> int:
        *_, row, column = layout.unpack(image)
        return row // tile[0] * columns + column // tile[1]

    own = map(tile_of, layout.columns("register") + layout.columns("lane"))
    return {
        "tile": tile,
        "rows": rows,
        "columns": columns,
        "is_batched": len(layout.out_dims) > 2,
        "own": gf2.reduced_echelon(own),
        "warps": list(map(tile_of, layout.columns("warp"))),
        "operands": [
            _operand(dot.operands[0], -2, rows, kernel, names, pool),
            _operand(dot.operands[1], -1, columns, kernel, names, pool),
        ],
    }


def _operand(
    operand: SSAValue, along: int, bands: int, kernel: LdsKernel, names: BufferNames, pool: Pool
) -> Data:
    shape = shape_of(operand)
    rank, along = len(shape), along % len(shape)
    steps = [[step(rank, d, s) for s in gf2.units(gf2.log2(size))] for d, size in enumerate(shape)]
    inside = max(len(steps[along]) - gf2.log2(bands), 0)
    between, steps[along] = steps[along][inside:], steps[along][:inside]
    whole = Region((0,) * rank, between, [each for dim in steps for each in dim])
    origins = origins_of(operand, whole, kernel)
    loads = (_load(op, *read, kernel, names) for op, read in origins.loads.items())
    return {"story": _story(origins), "loads": [pool.number(each) for each in loads if each]}


def _story(origins: Origins) -> str:
    def listed(ops: Iterable[Operation], word: str) -> str:
        found = (f"the {one_line(name_of(op))} of line {_line(op)}" for op in ops)
        return f" {word} ".join(found)

    starts = sorted([*origins.loads, *origins.makers], key=_line)
    story = f"comes from {listed(starts, 'or')}" if starts else "is an argument"
    if origins.passed:
        story += f", through {listed(reversed(origins.passed), 'and')}"
    if staged := [op for op in origins.passed if recorded_size_bytes(op)]:
        story += f"; on the way it crosses LDS in the scratch of line {_line(staged[0])}"
    return story


def _load(
    op: Operation, source: SSAValue, region: Region, kernel: LdsKernel, names: BufferNames
) -> Data | None:
    """A place is None where another workgroup holds the element."""
    memdesc = memdesc_of(source)
    within = gf2.reduced_echelon(memdesc.place_of(each) or 0 for each in region.within)
    if (
        len(within) + len(region.bands) > _MOST_PLACE_BITS
        or memdesc.slot_elements >> _MOST_PLACE_BITS
    ):
        return None
    encoding = memdesc.encoding
    return {
        "memory": memory(gf2.log2(memdesc.slot_elements), memdesc.element_bytes, memdesc.padding),
        "views": names.views(locations_of(source, kernel.first, op)),
        "start": memdesc.place_of(region.start) or 0,
        "bands": list(map(memdesc.place_of, region.bands)),
        "within": within,
        "groups": encoding.groups if isinstance(encoding, Partitioned) else None,
    }
