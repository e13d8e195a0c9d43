"""gfxlds beside Triton 3.9.0, in one run. Needs the `oracle` extra, and a machine at rest.

python -m benchmarks.speed [--rounds N] [warm] [cold] [what-if] [explain] [growth] [memory]
"""

from __future__ import annotations

import argparse
from statistics import geometric_mean

from benchmarks.speed import cold, warm


def warm_table(rounds: int) -> None:
    best = {tool: warm.best_seconds(tool, rounds) for tool in warm.TOOLS}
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
    (our_seconds, our_bytes), (their_seconds, their_bytes) = cold.best_of(3 * rounds)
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


def growth_table(rounds: int) -> None:
    from benchmarks.speed import growth

    print("Time, for ten times the kernel", *growth.table(growth.seconds), sep="\n")


def memory_table(rounds: int) -> None:
    from benchmarks.speed import growth

    print("Peak memory, for ten times the kernel", *growth.table(growth.peak_bytes), sep="\n")


# A child process starts with its parent's peak memory, so `cold` runs before anything is imported.
TABLES = {
    "cold": cold_table,
    "warm": warm_table,
    "what-if": what_if_table,
    "explain": explain_table,
    "growth": growth_table,
    "memory": memory_table,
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
