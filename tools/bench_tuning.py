"""What the tuner gains, priced on Triton's own addresses, and how long it takes.

    python -m tools.bench_tuning [core | extra | cases]

Each tuned dump goes through a whole `triton.compile`, and is run against its numpy reference.
The cycles are modelled. They count the DS instructions in the innermost LDS loop, by a statement
of the cost model that shares no code with gfxlds. Needs Triton: it is in the `oracle` extra.
"""

from __future__ import annotations

import argparse
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gfxlds
from tests import references
from tests.cost_reference import reference_cycles
from tests.support import dumps
from tools import oracle


@dataclass(frozen=True)
class Row:
    name: str
    tuning: gfxlds.Tuning
    cycles: tuple[int, int]
    seconds: float

    def __str__(self) -> str:
        before, after = self.tuning.figures_before, self.tuning.figures_after
        pairs = (
            self.cycles,
            (before.lds_bytes, after.lds_bytes),
            (before.workgroups_per_wgp, after.workgroups_per_wgp),
            (before.tdm_instructions, after.tdm_instructions),
        )
        cycles, *others = (" → ".join(f"{n:,}" for n in dict.fromkeys(pair)) for pair in pairs)
        return f"| `{self.name}` | {cycles} | {self.gain:.2f} | {' | '.join(others)} |"

    @property
    def gain(self) -> float:
        return self.cycles[0] / self.cycles[1]


def hot_loop_cycles(answer: dict[str, Any], report: gfxlds.Report) -> int:
    """The price of the addresses in the oracle's answer. The report says only which lines count."""
    lines = report.hot_loop.access_lines if report.hot_loop else ()
    rows = (row for row in answer["accesses"] if row["line"] in lines and "addresses" in row)
    return sum(reference_cycles(row["addresses"])[1] for row in rows)


def measure(path: Path) -> Row:
    text, start = path.read_text(), time.process_time()
    tuning = gfxlds.tune(text)
    seconds = time.process_time() - start
    if oracle.call("tools.oracle.compiling:lds_bytes", tuning.ttgir) != tuning.after.lds_bytes:
        raise SystemExit(f"{path.stem}: Triton's LDS size is not the predicted one")
    if path.stem in references.LAUNCHES:
        references.check(path.stem, tuning.ttgir)
    before = hot_loop_cycles(oracle.ask(text, addresses=True), tuning.before)
    after = hot_loop_cycles(oracle.ask(tuning.ttgir, addresses=True), tuning.after)
    return Row(path.stem, tuning, (before, after), seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("group", nargs="?", default="core", choices=("core", "extra", "cases"))
    paths = [p for p in dumps(parser.parse_args().group) if "ttg.local_load" in p.read_text()]
    print("| kernel | cycles | gain | LDS, B | workgroups | TDM |\n|---|--:|--:|--:|--:|--:|")
    rows = []
    for path in paths:
        rows.append(measure(path))
        print(rows[-1], flush=True)
    slowest = max(rows, key=lambda row: row.seconds)
    print(
        f"\ngain over {len(rows)} kernels: {statistics.geometric_mean(r.gain for r in rows):.2f}x "
        f"(geometric mean), at least {min(row.gain for row in rows):.2f}x\n"
        f"processor time: median {statistics.median(row.seconds for row in rows):.2f} s, "
        f"at most {slowest.seconds:.2f} s ({slowest.name})"
    )


if __name__ == "__main__":
    main()
