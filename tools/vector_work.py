"""Compares the estimate of each loop's vector cycles with the assembly that Triton built.

python -m tools.vector_work FOLDER [--list]

FOLDER is searched for captures: each NAME.ttgir that has a NAME.amdgcn beside it.
"""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from gfxlds import api
from gfxlds.analysis.performance.assembly import summarise
from gfxlds.analysis.performance.assembly_fit import compare_loops
from gfxlds.dialects.common import position_of
from gfxlds.passes.pipeline import deciding_passes

FEWEST_INSTRUCTIONS = 16
"""A loop with less vector work than this, both estimated and built, is left out of the ratios."""


class Sample(NamedTuple):
    """One loop's vector work, in ordinary instructions."""

    place: str
    estimated: float
    built: float


def samples_of(dump: Path) -> tuple[str, list[Sample | None]]:
    """Return a capture's chip, and a sample for each loop, or None if the assembly lacks it."""
    kernel, _ = api.apply_passes(dump.read_text(), deciding_passes())
    assembly = summarise(dump.with_suffix(".amdgcn").read_text(), kernel.target)
    cycles = kernel.target.vector_unit.cycles
    samples: list[Sample | None] = []
    for loop, match in compare_loops(kernel, assembly).items():
        if match is None:
            samples.append(None)
            continue
        estimated, built = match.expected.vector_cycles, match.built.vector_cycles
        place = f"{dump}:{position_of(loop.head).line}"
        samples.append(Sample(place, estimated / cycles, built / cycles))
    return kernel.target.name, samples


def accuracy(samples: list[Sample | None]) -> str:
    found = [sample for sample in samples if sample]
    text = f"{len(found)} of {len(samples)} loops found in the assembly"
    ratios = [
        estimated / max(built, 1)
        for _, estimated, built in found
        if max(estimated, built) >= FEWEST_INSTRUCTIONS
    ]
    if len(ratios) < 2:
        return text
    low, *_, high = statistics.quantiles(ratios, n=10, method="inclusive")
    return (
        f"{text}; estimate over assembly in {len(ratios)}: median {statistics.median(ratios):.2f}, "
        f"10th percentile {low:.2f}, 90th {high:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.vector_work", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--list", action="store_true", help="print the figures of every loop")
    options = parser.parse_args()
    by_chip = defaultdict[str, list[Sample | None]](list)
    for dump in sorted(options.folder.rglob("*.ttgir")):
        if dump.with_suffix(".amdgcn").exists():
            chip, samples = samples_of(dump)
            by_chip[chip] += samples
    for chip, samples in sorted(by_chip.items()):
        if options.list:
            for place, estimated, built in filter(None, samples):
                print(f"{place}: estimated {estimated:.0f}, built {built:.0f}")
        print(f"{chip}: {accuracy(samples)}")


if __name__ == "__main__":
    main()
