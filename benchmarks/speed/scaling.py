"""Kernels that grow in one respect, and what each costs to compile and to analyse."""

from __future__ import annotations

import gc
import time
import tracemalloc
from collections.abc import Callable, Iterable


def _kernel(rows: int, body: Iterable[str]) -> str:
    return f"""
#regs = #ttg.blocked<{{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1],
                      order = [1, 0]}}>
#lds = #ttg.padded_shared<[64:+8] {{order = [1, 0], shape = [{rows}, 64]}}>
!tile = !ttg.memdesc<{rows}x64xi8, #lds, #ttg.shared_memory, mutable>
!data = tensor<{rows}x64xi8, #regs>
tt.func public @f(%v0: !data, %out: tensor<{rows}x64x!tt.ptr<i8>, #regs>) {{
{chr(10).join(body)}
  tt.return
}}
"""


def _round_trip(buffer: str, index: int) -> str:
    return f"""
  ttg.local_store %v{index}, {buffer} : !data -> !tile
  %r{index} = ttg.local_load {buffer} : !tile -> !data
  %v{index + 1} = arith.addi %r{index}, %v{index} : !data"""


def _finish(rows: int, count: int) -> str:
    return f"  tt.store %out, %v{count} : tensor<{rows}x64x!tt.ptr<i8>, #regs>"


def ops(count: int, rows: int = 16) -> str:
    trips = (_round_trip("%b", index) for index in range(count))
    return _kernel(rows, ["  %b = ttg.local_alloc : () -> !tile", *trips, _finish(rows, count)])


def buffers_in_turn(count: int) -> str:
    body = (
        f"  %b{i} = ttg.local_alloc : () -> !tile{_round_trip(f'%b{i}', i)}" for i in range(count)
    )
    return _kernel(4, [*body, _finish(4, count)])


def buffers_at_once(count: int) -> str:
    allocs = (f"  %b{index} = ttg.local_alloc : () -> !tile" for index in range(count))
    trips = (_round_trip(f"%b{index}", index) for index in range(count))
    return _kernel(4, [*allocs, *trips, _finish(4, count)])


CASES: dict[str, tuple[str, str]] = {
    "300 to 3,000 ops": (ops(100), ops(1000)),
    "100 to 1,000 buffers, live in turn": (buffers_in_turn(100), buffers_in_turn(1000)),
    "100 to 1,000 buffers, live at once": (buffers_at_once(100), buffers_at_once(1000)),
    "16 times the tile's elements": (ops(4, rows=256), ops(4, rows=4096)),
}


def cost(work: Callable[[str], object], text: str, rounds: int) -> tuple[float, int]:
    """The best time, and the peak of Python's allocations."""
    times: list[float] = []
    for _ in range(rounds):
        gc.collect()
        start = time.perf_counter()
        work(text)
        times.append(time.perf_counter() - start)
    tracemalloc.start()
    work(text)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak_bytes
