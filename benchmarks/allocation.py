"""How good and how fast the allocator is.

    python -m benchmarks.allocation quality   # against the optimum that CP-SAT proves
    python -m benchmarks.allocation scaling   # time and memory for ten times the buffers
    python -m benchmarks.allocation corpus    # the pass against Triton's, and its headroom

`quality` needs OR-Tools and `corpus` needs Triton: both are in the `bench` extra.
"""

from __future__ import annotations

import argparse
import gc
import itertools
import random
import statistics
import time
import tracemalloc
from collections.abc import Callable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from gfxlds.allocation import (
    Buffer,
    Problem,
    lower_bound_bytes,
    place,
    tighten,
    trace,
    validate,
)
from gfxlds.analysis.ir.decisions import lds_bytes_of
from gfxlds.analysis.triton.frames.buffers import find_buffers
from gfxlds.dialects.syntax import parse_module
from gfxlds.passes.allocate_lds import AllocateLds
from gfxlds.support.diagnostics import collecting
from gfxlds.target import GFX1250
from tools import oracle
from tools.corpus import CORPUS

KIB = 1024


def random_problem(seed: int) -> Problem:
    """Up to 12 tensors with random lifetimes: some padded, about half of them partitioned."""
    rng = random.Random(seed)
    count = rng.randint(4, 12)
    times = rng.sample(range(2 * count), 2 * count)
    buffers = []
    for start, end in map(sorted, zip(times[::2], times[1::2])):
        size_bytes = rng.choice([2, 4, 8, 16, 32]) * KIB * rng.choice([1, 1, 2, 3])
        if rng.random() < 0.5:
            size_bytes += size_bytes // rng.choice([8, 16, 32]) - 16
        siblings = rng.choice([1, 1, 1, 1, 2, 2, 2, 4])
        buffers.append(Buffer(size_bytes // siblings, start, end + 1, siblings=siblings))
    return Problem(tuple(buffers), GFX1250.partition_bytes)


def proven_optimum_bytes(problem: Problem, upper_bytes: int, seconds: float) -> int | None:
    """The least height, if CP-SAT proves one in time. The model shares no code with the search."""
    from ortools.sat.python import cp_model

    model = cp_model.CpModel()
    height = model.new_int_var(0, upper_bytes, "height")
    extents = []
    for buffer in problem.buffers:
        size, alignment = buffer.size_bytes, buffer.alignment_bytes
        units = [model.new_int_var(0, upper_bytes // alignment, "") for _ in range(buffer.siblings)]
        offsets = [unit * alignment for unit in units]
        model.add(offsets[-1] + size <= height)
        for lower, upper in itertools.pairwise(offsets):
            boundary = model.new_int_var(1, upper_bytes // problem.partition_bytes, "")
            model.add(lower + size <= boundary * problem.partition_bytes)
            model.add(boundary * problem.partition_bytes <= upper)
        rounded = size + -size % alignment  # all alignments here are equal
        extents += [(buffer, model.new_fixed_size_interval_var(o, rounded, "")) for o in offsets]
    for moment in {buffer.start for buffer in problem.buffers}:
        model.add_no_overlap(extent for b, extent in extents if b.start <= moment < b.end)
    model.minimize(height)
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = seconds
    solver.parameters.num_workers = 1
    return solver.value(height) if solver.solve(model) == cp_model.OPTIMAL else None


def timed(work: Callable[..., object], *arguments: object) -> float:
    gc.collect()
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def summary(ratios: list[float]) -> str:
    return f"{statistics.geometric_mean(ratios):.4f} (geometric mean), {max(ratios):.3f} at worst"


def quality() -> None:
    """A problem whose optimum is not proven in time is held against its lower bound."""
    rows, seconds, proven = [], [], 0
    for seed in range(100):
        problem = random_problem(seed)
        triton = place(problem)
        start = time.process_time()
        tight = tighten(problem, triton)
        seconds.append(time.process_time() - start)
        validate(problem, tight)
        heights = problem.height_bytes(triton), problem.height_bytes(tight)
        optimum = proven_optimum_bytes(problem, heights[1], seconds=120)
        proven += optimum is not None
        rows.append((*heights, optimum or lower_bound_bytes(problem), lower_bound_bytes(problem)))
    print(f"{len(rows)} problems, {proven} with a proven optimum")
    print("two-stage / optimum:  ", summary([triton / best for triton, _, best, _ in rows]))
    print("optimize / optimum:   ", summary([tight / best for _, tight, best, _ in rows]))
    print("optimum / lower bound:", summary([best / bound for _, _, best, bound in rows]))
    print(f"optimize: {statistics.median(seconds):.3f} s (median), {max(seconds):.3f} s at worst")
    over = [tight for triton, tight, _, _ in rows if triton > GFX1250.lds_bytes]
    print(f"{len(over)} overflow LDS; {sum(t <= GFX1250.lds_bytes for t in over)} of them then fit")


def many_buffers(count: int, live: int, in_loops: bool) -> str:
    """A kernel that uses each buffer until about `live` later ones are allocated."""
    rng = random.Random(0)
    shared = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
    lines = ["tt.func @kernel(%n: i32) {"]
    uses: dict[int, list[str]] = {}
    for i in range(count):
        type = f"!ttg.memdesc<{16 << rng.randrange(4)}xi8, #shared, #ttg.shared_memory, mutable>"
        use = f"ttg.local_dealloc %b{i} : {type}"
        use = f"scf.for %i = %n to %n step %n : i32 {{ {use} }}" if in_loops else use
        uses.setdefault(min(i + rng.randrange(live), count - 1), []).append(use)
        lines += [f"%b{i} = ttg.local_alloc : () -> {type}", *uses.pop(i, [])]
    return "\n".join([f"#shared = {shared}", *lines, "tt.return", "}"])


def allocate(module: ModuleOp, optimize: bool = False) -> int:
    with collecting():
        AllocateLds(optimize).apply(Context(), module)
    return lds_bytes_of(module)


def seconds_and_bytes(text: str) -> tuple[float, int]:
    module = parse_module(text)
    seconds = min(timed(allocate, module) for _ in range(5))
    tracemalloc.start()
    allocate(module)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak_bytes


def lifts(text: str) -> int:
    (frame,) = find_buffers(parse_module(text)).frames
    return sum(step.stage == 2 for step in trace(frame.problem({})))


def scaling() -> None:
    shapes: dict[str, Callable[[int], str]] = {
        "one after another": lambda count: many_buffers(count, 1, False),
        "a few live, in loops": lambda count: many_buffers(count, 8, True),
        "nearly all live": lambda count: many_buffers(count, 10**9, False),
        "random lifetimes": lambda count: many_buffers(count, count // 2, False),
    }
    for name, kernel in shapes.items():
        small, large = seconds_and_bytes(kernel(100)), seconds_and_bytes(kernel(1000))
        time_ratio, memory_ratio = large[0] / small[0], large[1] / small[1]
        print(
            f"{name:22} 100 -> 1000 buffers: time {time_ratio:.1f}x, memory {memory_ratio:.1f}x, "
            f"stage 2 moves {lifts(kernel(100))} -> {lifts(kernel(1000))}"
        )


def corpus() -> None:
    ours, ratios = [], []
    for path in sorted(CORPUS.glob("core/*.ttgir")):
        text = path.read_text(encoding="utf-8")
        module = parse_module(text)
        ours.append(timed(allocate, module))
        ratios.append(oracle.call("tools.oracle.questions:allocation_seconds", text) / ours[-1])
        triton_bytes, tight_bytes = lds_bytes_of(module), allocate(module, optimize=True)
        if tight_bytes < triton_bytes:
            print(f"{path.stem}: {triton_bytes} B, and {tight_bytes} B with optimize")
    print(f"allocate-lds: {statistics.median(ours) * 1000:.2f} ms (median)")
    print(f"Triton's passes up to allocation take {statistics.geometric_mean(ratios):.2f}x as long")


def main() -> None:
    benchmarks = {each.__name__: each for each in (quality, scaling, corpus)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=benchmarks)
    benchmarks[parser.parse_args().benchmark]()


if __name__ == "__main__":
    main()
