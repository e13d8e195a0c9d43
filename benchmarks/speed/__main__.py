"""gfxlds beside Triton 3.9.0, in one run. Needs the `oracle` extra, and a machine at rest.

python -m benchmarks.speed [--rounds N] [warm] [cold] [what-if] [explain] [scaling]
"""

from __future__ import annotations

import argparse
import compileall
import json
import subprocess
import sys
from statistics import geometric_mean

from benchmarks.speed import cold, warm
from tools.corpus import CORPUS


def warm_table(rounds: int) -> None:
    """Each round is a fresh process for each tool; a kernel's time is its best over the rounds."""
    best: dict[str, dict[str, float]] = {tool: {} for tool in warm.TOOLS}
    for _ in range(rounds):
        for tool, times in best.items():
            command = [sys.executable, "-m", "benchmarks.speed.warm", tool]
            output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            for kernel, seconds in json.loads(output).items():
                times[kernel] = min(seconds, times.get(kernel, seconds))
    for tool, times in best.items():
        print(f"{tool}: {1000 * geometric_mean(times.values()):.1f} ms (geometric mean)")
    for ours in ("gfxlds_compile", "gfxlds_analyze"):
        for theirs in ("triton_compile", "triton_lower"):
            ratios = {kernel: best[theirs][kernel] / best[ours][kernel] for kernel in best[ours]}
            least = min(ratios, key=ratios.__getitem__)
            print(
                f"{ours} against {theirs}: {geometric_mean(ratios.values()):.1f}x; "
                f"least {ratios[least]:.1f}x, on {least}"
            )


def cold_table(rounds: int) -> None:
    compileall.compile_dir(CORPUS.parents[1] / "gfxlds", quiet=1)  # as installing it does
    dump = CORPUS / "core" / "blog_gemm_standard_padded.ttgir"
    runs = [(cold.gfxlds_report(dump), cold.triton_compile(dump)) for _ in range(3 * rounds)]
    (our_seconds, our_bytes), (their_seconds, their_bytes) = map(min, zip(*runs))
    print(
        f"cold: {our_seconds:.2f} s against {their_seconds:.2f} s, "
        f"{their_seconds / our_seconds:.1f}x; "
        f"{our_bytes >> 20} MiB against {their_bytes >> 20} MiB, {our_bytes / their_bytes:.0%}"
    )


def what_if_table(rounds: int) -> None:
    from benchmarks.speed.what_if import prices_per_second

    print(f"what-if: {prices_per_second():,.0f} prices a second")


def explain_table(rounds: int) -> None:
    from benchmarks.speed.explain import explain_and_report_seconds

    explain, report = explain_and_report_seconds(512, rounds)
    print(f"512 steps: explain {explain:.2f} s, report {report:.2f} s, {explain / report:.1f}x")


def scaling_table(rounds: int) -> None:
    import gfxlds
    from benchmarks.speed import scaling

    for name, texts in scaling.CASES.items():
        for work in (gfxlds.compile, gfxlds.analyze):
            small, large = (scaling.cost(work, text, rounds + 1) for text in texts)
            print(
                f"{name}, {work.__name__}: {large[0] / small[0]:.1f}x the time, "
                f"{large[1] / small[1]:.1f}x the memory"
            )


# A child process starts with its parent's peak memory, so `cold` runs before anything is imported.
TABLES = {
    "cold": cold_table,
    "warm": warm_table,
    "what-if": what_if_table,
    "explain": explain_table,
    "scaling": scaling_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := [name for name in options.tables if name not in TABLES]:
        parser.error(f"there is no table {unknown[0]}")
    for name, table in TABLES.items():
        if name in options.tables or not options.tables:
            table(options.rounds)
