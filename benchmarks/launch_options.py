"""What layouts and launch options gain on captured kernels that have a dot.

    python -m benchmarks.launch_options PATH ... [--jobs N]

A path is a dump from `gfxlds capture`, or a folder of them. Each cell has three figures: for the
kernel as it is, with tuned layouts, and with tuned launch options and layouts. LDS cycles are
modelled and the launch's cycles are estimated; nothing is measured on a chip. Needs Triton.
"""

from __future__ import annotations

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

import gfxlds
from gfxlds.advice.launch_options.costs import model_of, work_ratio
from gfxlds.advice.tuning.configs import options_text

MOST_GAIN = 10
"""The most that one kernel's gain counts for in a mean, since some options leave LDS unused."""
TITLES = {
    "lds": "LDS cycles of a workgroup",
    "all_lds": "with shuffles and copies",
    "hot_lds": "hot loop, per million multiply-adds",
    "estimate": "estimate",
}


class Figures(NamedTuple):
    """The cycles of one version of a kernel, for the work that the original does."""

    lds: float
    all_lds: float
    hot_lds: float
    """0 if the hot loop has no dot on the matrix unit."""
    estimate: float

    @staticmethod
    def of(report: gfxlds.Report, original: gfxlds.Report) -> Figures:
        model, first = model_of(report), model_of(original)
        scale, programs = work_ratio(first, model), first.launch.programs if first.launch else 1
        work, hot = model.total_work, model.iterations[model.hot_loop].work
        return Figures(
            scale * work.lds_cycles / programs,
            scale * (work.lds_cycles + work.other_lds_cycles) / programs,
            1e6 * hot.lds_cycles / hot.multiply_adds if hot.multiply_adds else 0,
            scale * report.estimate.cycles,
        )


class Row(NamedTuple):
    path: Path
    versions: list[Figures]
    options: dict[str, int]
    has_risen: bool
    seconds: float

    def __str__(self) -> str:
        cells = (" → ".join(f"{n:,.0f}" for n in figures) for figures in zip(*self.versions))
        last = f"{options_text(self.options)} | {self.seconds:.1f}"
        return f"| `{self.path}` | {' | '.join(cells)} | {last} |"


def cpu_seconds() -> float:
    """Return the CPU time of this process and its children, which other jobs do not inflate."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def measure(path: Path) -> Row | str:
    """Return a kernel's figures, or the reason why it has none."""
    start = cpu_seconds()
    try:
        both = gfxlds.tune(path, launch_options=True)
    except gfxlds.InputError as error:
        return str(error.diagnostic)
    seconds = cpu_seconds() - start
    before = both.before
    if not before.fits:
        return f"{path} does not fit as it is; it gets {options_text(both.launch_options) or None}"
    reports = before, gfxlds.tune(path).after, both.after
    versions = [Figures.of(report, before) for report in reports]
    has_risen = versions[2].estimate > versions[0].estimate or bool(
        before.launch and both.after.estimate.cycles > before.estimate.cycles
    )
    return Row(path, versions, both.launch_options, has_risen, seconds)


def gains(rows: list[Row], field: str, version: int) -> list[float]:
    pairs = ([getattr(row.versions[index], field) for index in (0, version)] for row in rows)
    if field == "hot_lds":  # a 0 may mean that another loop has become the hot one
        pairs = filter(all, pairs)
    return [old / max(new, old / MOST_GAIN) if old else 1 for old, new in pairs]


def summary(rows: list[Row]) -> str:
    lines = [f"{len(rows)} kernels. Geometric mean gains, from layouts and then with options too:"]
    for field, title in TITLES.items():
        alone, both = (gains(rows, field, version) or [1] for version in (1, 2))
        means = f"{geometric_mean(alone):.2f}x, {geometric_mean(both):.2f}x"
        lines.append(f"  {title}: {means} (median {median(both):.2f}x)")
    seconds = [row.seconds for row in rows]
    lines.append(f"options change: {sum(bool(row.options) for row in rows)}")
    lines.append(f"estimate rose: {sum(row.has_risen for row in rows)}")
    lines.append(f"CPU time: median {median(seconds):.1f} s, at most {max(seconds):.1f} s")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    parser.add_argument("--jobs", type=int, default=1, help="how many kernels to tune at once")
    options = parser.parse_args()
    found = (sorted(path.rglob("*.ttgir")) if path.is_dir() else [path] for path in options.paths)
    dumps = [dump for files in found for dump in files if "tt.dot" in dump.read_text()]
    print(f"| kernel | {' | '.join(TITLES.values())} | options | CPU seconds |")
    print("|---|--:|--:|--:|--:|---|--:|")
    rows: list[Row] = []
    with ProcessPoolExecutor(options.jobs) as pool:
        for result in pool.map(measure, dumps):
            print(result, flush=True)
            if isinstance(result, Row):
                rows.append(result)
    if not rows:
        raise SystemExit("no kernel with a dot was tuned")
    print(f"\n{summary(rows)}\nleft out: {len(dumps) - len(rows)}")
    raise SystemExit(any(row.has_risen for row in rows))


if __name__ == "__main__":
    main()
