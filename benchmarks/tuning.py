"""What the tuner gains, whether it causes regressions, and how long it takes.

    python -m benchmarks.tuning [GROUP ...] [--no-build]

Triton builds each kernel before and after, here and apart from the tuner, and each result is
verified and run against its numpy reference. With --no-build the tuner goes by its estimates, and
is judged by the same builds. Cycles are modelled. Needs the `oracle` extra.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import gfxlds
from gfxlds.advice.tuning.choose import TRADE_OFF_GAIN
from gfxlds.analysis.performance.occupancy import occupancy
from tools import oracle, references
from tools.corpus import ROOT, dumps

GROUPS = ("core", "extra", "cases", "cdna/gfx950", "cdna/gfx942", "regressions")


class Built(NamedTuple):
    cycles: int
    score: int
    vgprs: int
    spills: int
    barriers: int
    workgroups: int
    conflicts: float
    """The hot loop's bank cycles, over those that it would take with no conflict."""

    @staticmethod
    def of(text: str) -> Built:
        report, llvm = gfxlds.analyze(text), oracle.call("tools.oracle.compiling:registers", text)
        answer, kernel, hot = oracle.ask(text), report.analysed.kernel, report.hot_loop
        counts = (
            [row["count"] for row in answer["barriers"]],
            [row.count for row in report.barriers],
        )
        if answer["lds_bytes"] != report.lds_bytes or sum(counts[0]) != sum(counts[1]):
            raise SystemExit(f"{report.kernel}: Triton's LDS or barriers are not as predicted")
        fit = occupancy(report.lds_bytes, kernel.warps, kernel.target, llvm["vgprs"])
        rows = (row for row in report.accesses if row.loop_line == hot.line and row.cycles)
        events = (
            e
            for row in rows
            if row.operation in kernel.priced
            for e in kernel.priced[row.operation].events
        )
        free = sum(each.rounds * each.costs[0].conflict_free_bank_cycles for each in events)
        figures = llvm["vgprs"], llvm["spills"], hot.barriers, fit.workgroups_per_wgp
        return Built(hot.cycles, hot.score, *figures, hot.bank_cycles / free)


@dataclass(frozen=True)
class Row:
    name: str
    tuning: gfxlds.Tuning
    before: Built
    after: Built
    seconds: float

    def __str__(self) -> str:
        pairs = zip(self.before[:-1], self.after[:-1])
        cells = (" → ".join(f"{n:,}" for n in dict.fromkeys(pair)) for pair in pairs)
        return f"| `{self.name}` | {' | '.join(cells)} |"

    def regressions(self) -> Iterator[str]:
        """Yield what got worse. A trade-off counts unless the score is much better."""
        before, after = self.before, self.after
        rows = (
            [copy.row_bytes for row in each.accesses if "tdm" in row.op for copy in row.copies]
            for each in (self.tuning.before, self.tuning.after)
        )
        costs = {
            "a workgroup": after.workgroups < before.workgroups,
            "a barrier": after.barriers > before.barriers,
            "short rows": any(new < min(old, 128) for old, new in zip(*rows)),
        }
        if TRADE_OFF_GAIN * after.score > before.score:
            yield from (name for name, is_paid in costs.items() if is_paid)
        if after.spills > before.spills:
            yield "spills"
        if after.score > before.score:
            yield "the score"
        if not gfxlds.verify(self.tuning.ttgir).ok:
            yield "the proof"


def measure(path: Path, build: bool) -> Row:
    name = path.stem if "cdna" not in path.parts else f"{path.parent.name}/{path.stem}"
    text, start = path.read_text(), time.perf_counter()
    tuning = gfxlds.tune(text, build=build)
    seconds = time.perf_counter() - start
    if name in references.LAUNCHES and tuning.changed:
        references.check(name, tuning.ttgir)
    before = Built.of(text)
    return Row(name, tuning, before, Built.of(tuning.ttgir) if tuning.changed else before, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--no-build", dest="build", action="store_false")
    options = parser.parse_args()
    regressing = sorted((ROOT / "tests" / "cases").glob("tune_*.ttgir"))
    paths = [
        p
        for g in options.groups or ["core"]
        for p in (regressing if g == "regressions" else dumps(g))
    ]
    print("| kernel | cycles | score | VGPRs | spills | barriers | workgroups |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    rows = []
    for path in (each for each in paths if "ttg.local_load" in each.read_text()):
        rows.append(measure(path, options.build))
        print(rows[-1], flush=True)
    mean, slowest = statistics.geometric_mean, max(rows, key=lambda row: row.seconds)
    regressions = [f"{row.name}: {regression}" for row in rows for regression in row.regressions()]
    print(
        f"\n{len(rows)} kernels, geometric means: "
        f"cycles fall {mean(row.before.cycles / row.after.cycles for row in rows):.2f}x, "
        f"the score {mean(row.before.score / row.after.score for row in rows):.2f}x\n"
        f"bank cycles over conflict-free: {mean(row.before.conflicts for row in rows):.2f}x, "
        f"then {mean(row.after.conflicts for row in rows):.2f}x\n"
        f"time: median {statistics.median(row.seconds for row in rows):.2f} s, "
        f"at most {slowest.seconds:.1f} s ({slowest.name})\n"
        f"regressions: {'; '.join(regressions) or 'none'}"
    )
    raise SystemExit(bool(regressions))


if __name__ == "__main__":
    main()
