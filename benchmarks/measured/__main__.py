"""How well `gfxlds.estimate` ranks GEMM configs that others have timed.

    python -m benchmarks.measured TABLES BUILDS [--no-assembly] [--fit]

TABLES is a folder with the CSV files that docs/evidence.md credits. Triton's builds are kept in
the folder BUILDS. --fit tries a grid of constants, and scores each source with the constants that
suit the other sources best. Needs the `oracle` extra.
"""

from __future__ import annotations

import argparse
from copy import copy
from functools import cache, partial
from itertools import product
from pathlib import Path

import gfxlds
from benchmarks.measured.gemm import Config, Product, launch_of, report_of
from benchmarks.measured.scores import Cost, Score, score
from benchmarks.measured.tables import Contest, Sweep, read_tables
from gfxlds.analysis.performance.launch_model import LaunchModel
from gfxlds.analysis.performance.timing import FITTED, Constants
from gfxlds.api import launches

_GRID = {
    "unhidden_share": (0.25, 0.5, 1),
    "cache_speedup": (1.8, 2.4, 3.2),
    "miss_speedup": (1.5, 2.4),
    "large_mfma_cost": (1, 1.1),
}
Tables = dict[str, list[Contest] | Sweep]


def scores_of(tables: Tables, cost: Cost) -> dict[str, Score]:
    return {name: score(table, cache(cost)) for name, table in tables.items()}


def show(label: str, cells: list[str]) -> None:
    print(f"{label:24}", *(f"{cell:>14}" for cell in cells), flush=True)


def fit(tables: Tables, folder: Path, has_assembly: bool) -> None:
    """Print each table's score under the constants that do best on the other sources."""

    @cache
    def model_of(config: Config, sizes: Product) -> LaunchModel:
        report = report_of(config, folder, has_assembly)
        launch = launches.launch_of(report.signature, None, *launch_of(config, sizes))
        return LaunchModel(report.analysed.model(report).work, launch)

    def cycles(constants: Constants, config: Config, sizes: Product) -> float:
        model = copy(model_of(config, sizes))
        model.constants = constants
        return model.cycles() if model.occupancy else float("inf")

    grid = [FITTED._replace(**dict(zip(_GRID, values))) for values in product(*_GRID.values())]
    results = {constants: scores_of(tables, partial(cycles, constants)) for constants in grid}

    def best_on(names: list[str]) -> Constants:
        return max(grid, key=lambda constants: sum(results[constants][n].merit for n in names))

    # The timed sweeps have one source, so they are left out together.
    sources = {name: Sweep if isinstance(table, Sweep) else name for name, table in tables.items()}
    others = {name: [n for n in tables if sources[n] != sources[name]] for name in tables}
    show("left out of the fit", [results[best_on(others[name])][name].text for name in tables])
    for name in tables:
        print(f"without {name}: {best_on(others[name])}")
    print(f"on all: {best_on(list(tables))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path, metavar="TABLES")
    parser.add_argument("builds", type=Path, metavar="BUILDS")
    parser.add_argument("--no-assembly", dest="has_assembly", action="store_false")
    parser.add_argument("--fit", action="store_true")
    options = parser.parse_args()
    options.builds.mkdir(parents=True, exist_ok=True)
    tables = read_tables(options.tables)

    def estimated(config: Config, sizes: Product) -> float:
        report = report_of(config, options.builds, options.has_assembly)
        return gfxlds.estimate(report, *launch_of(config, sizes)).cycles

    sizes = {n: len(t.times_us if isinstance(t, Sweep) else t) for n, t in tables.items()}
    show("", [f"{name} ({size})" for name, size in sizes.items()])
    show("gfxlds.estimate", [result.text for result in scores_of(tables, estimated).values()])
    if options.fit:
        fit(tables, options.builds, options.has_assembly)


if __name__ == "__main__":
    main()
