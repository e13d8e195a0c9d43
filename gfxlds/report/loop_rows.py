"""Builds the report's rows for loops: the work and the estimated cycles of one iteration."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import ceil
from typing import cast

from xdsl.ir import Operation

from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.performance.launch_model import LaunchModel
from gfxlds.analysis.performance.prefetch import Prefetch
from gfxlds.analysis.performance.work import block_of
from gfxlds.dialects.common import position_of, source_of
from gfxlds.report.records import AccessRow, LoopRow

PrefetchOf = Callable[[Loop, int], Prefetch | None]
"""A function of a loop, and of the larger of its LDS and matrix cycles."""


def loop_line(loop: Loop | None) -> int | None:
    return position_of(loop.head).line if loop else None


def loop_rows(
    model: LaunchModel, accesses: Sequence[AccessRow], prefetch_of: PrefetchOf
) -> list[LoopRow]:
    """Return a row for each loop that does any work, in line order.

    The accesses outside all loops get a row too, which comes first.
    """
    accesses_by_loop: dict[Loop | None, list[AccessRow]] = {
        loop: [] for loop in model.iterations if loop and model.limit_of(loop)
    }
    for access in accesses:
        loop = model.work.kernel.loop_of(cast(Operation, access.operation))
        accesses_by_loop.setdefault(loop, []).append(access)
    rows = [_loop_row(model, loop, body, prefetch_of) for loop, body in accesses_by_loop.items()]
    return sorted(rows, key=lambda row: row.line or 0)


def _loop_row(
    model: LaunchModel, loop: Loop | None, accesses: Sequence[AccessRow], prefetch_of: PrefetchOf
) -> LoopRow:
    blocks = (block_of(cast(Operation, row.operation)) for row in accesses)
    shares = [model.frequencies.share(block, loop) for block in blocks]

    def total(figures: Iterable[int | None]) -> int:
        return round(sum(share * (figure or 0) for share, figure in zip(shares, figures)))

    def total_counts(counts: Sequence[Mapping[str, int]]) -> dict[str, int]:
        names = dict.fromkeys(name for count in counts for name in count)
        return dict(+Counter({name: total(count.get(name) for count in counts) for name in names}))

    source = source_of(loop.head) if loop else None
    work = model.iterations[loop].work
    cycles, matrix_cycles = total(row.cycles for row in accesses), round(work.matrix_cycles)
    hbm_cycles = ceil(work.global_bytes / model.work.kernel.target.hbm_bytes_per_cycle)
    return LoopRow(
        line=loop_line(loop),
        depth=loop.depth if loop else 0,
        parent_line=loop_line(loop.parent) if loop else None,
        trips=_known_trips(model, loop),
        source_file=source.file if source else None,
        source_line=source.line if source else None,
        instructions=total_counts([row.instructions for row in accesses]),
        likely_instructions=total_counts([row.likely_instructions for row in accesses]),
        bank_cycles=total(row.bank_cycles for row in accesses),
        cycles=cycles,
        ideal_cycles=total(row.ideal_cycles for row in accesses),
        worst_cycles=total(row.worst_cycles for row in accesses),
        access_lines=tuple(row.line for row in accesses),
        unpriced_lines=tuple(row.line for row in accesses if row.cycles is None),
        other_lds_cycles=round(work.other_lds_cycles),
        barriers=round(work.barriers),
        matrix_cycles=matrix_cycles,
        vector_cycles=round(work.vector_cycles),
        global_bytes=round(work.global_bytes),
        hbm_cycles=hbm_cycles,
        bound_cycles=max(cycles, matrix_cycles, hbm_cycles if model.is_streaming else 0),
        limited_by=model.limit_of(loop),
        score=round(model.times[loop].cycles),
        unit_cycles={unit: round(busy) for unit, busy in model.times[loop].by_unit.items()},
        prefetch=loop and prefetch_of(loop, max(cycles, matrix_cycles)),
        is_hot=loop is model.hot_loop and (loop is not None or cycles > 0),
    )


def _known_trips(model: LaunchModel, loop: Loop | None) -> int | None:
    """Return a loop's mean trip count in the launch, or None if that rests on a guess."""
    if loop is None or loop.trips is not None:
        return loop.trips if loop else 1
    return None if loop.head in model.frequencies.guessed else round(model.frequencies.trips(loop))
