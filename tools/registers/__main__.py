"""See the package."""

import argparse
import json
import random
import statistics
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gfxlds
from gfxlds.analysis.occupancy import occupancy
from gfxlds.analysis.registers import Pressure, Registers
from gfxlds.target import TARGETS, Target
from tools import registers
from tools.corpus import CORPUS
from tools.registers.variants import variants

KINDS = ("accumulator", "from lds", "from memory", "computed", "index", "address", "mask")


class Sample(NamedTuple):
    function: str
    live: np.ndarray
    """[point, kind] -> dwords."""
    vgprs: int
    lds_bytes: int
    warps: int

    @property
    def is_held_out(self) -> bool:
        """By function, so that no variant of a kernel that was fitted to counts."""
        return zlib.crc32(self.function.encode()) % 3 == 0

    def estimate(self, weights: np.ndarray, target: Target) -> int:
        demand = round(weights[-1] + (self.live @ weights[:-1]).max())
        return min(demand, target.most_vgprs(self.warps))

    def is_right(self, weights: np.ndarray, target: Target) -> bool:
        both = (self.vgprs, self.estimate(weights, target))
        fits = {occupancy(self.lds_bytes, self.warps, target, n).workgroups_per_wgp for n in both}
        return len(fits) == 1


def sample(text: str, built: Registers) -> Sample:
    report = gfxlds.analyze(text)
    kernel = report.analysed.kernel
    steps = np.zeros((len(kernel.ops) + 2, len(KINDS)))
    for kind, start, end, dwords in Pressure(kernel.module, kernel.target).loads():
        steps[[start, end], KINDS.index(kind)] += dwords, -dwords
    live = np.unique(steps.cumsum(axis=0), axis=0)
    return Sample(report.kernel, live, built.vgprs, report.lds_bytes, kernel.warps)


def fitted(samples: list[Sample], target: Target) -> np.ndarray:
    """A random descent on the relative error, in which a wild miss has little weight."""

    def loss(weights: np.ndarray) -> float:
        errors = [np.log(max(each.estimate(weights, target), 1) / each.vgprs) for each in samples]
        return float(np.log1p(np.abs(errors) / 0.1).mean())

    rng, best = random.Random(0), np.array([0.5] * len(KINDS) + [16.0])
    least = loss(best)
    for _ in range(3000):
        trial = (best * [np.exp(rng.gauss(0, 0.2) * (rng.random() < 0.3)) for _ in best]).round(2)
        if (now := loss(trial := np.maximum(trial, 0.01))) < least:
            best, least = trial, now
    return best


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tools.registers", description=registers.__doc__
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=330)
    parser.add_argument("--target", default="gfx1250", choices=TARGETS)
    parser.add_argument("--fit", action="store_true", help="print new weights, and try those")
    options = parser.parse_args()
    target = TARGETS[options.target]
    built = {
        text: Registers.in_assembly(assembly)
        for _, text, assembly in variants(options.folder, options.count, target.name)
    }
    samples = [sample(*each) for each in built.items()]
    for path in sorted(CORPUS.glob("*/*.ttgir")):
        if f"hip:{target.name}" in (text := path.read_text()):
            samples.append(sample(text, recorded(path)))
    samples = [each for each in samples if each.lds_bytes <= target.lds_bytes]
    weights = np.array([dict(target.vgpr_weights).get(kind, 1) for kind in (*KINDS, "base")])
    if options.fit:
        weights = fitted([each for each in samples if not each.is_held_out], target)
        print(tuple(zip((*KINDS, "base"), weights.tolist())))
    for title, is_held_out in (("fitted to", False), ("held out", True)):
        chosen = [each for each in samples if each.is_held_out == is_held_out]
        right = statistics.mean(each.is_right(weights, target) for each in chosen)
        ratios = [each.vgprs / each.estimate(weights, target) for each in chosen]
        low, *_, high = statistics.quantiles(ratios, n=20)
        print(
            f"{title}: {len(chosen)} kernels of {len({each.function for each in chosen})} "
            f"functions; occupancy right in {right:.0%}; nine in ten builds take "
            f"{low:.2f} to {high:.2f} times the estimate"
        )


def recorded(dump: Path) -> Registers:
    answer = json.loads(dump.with_suffix(".triton.json").read_text())
    return Registers(answer["vgprs"], answer["spills"], "build")


if __name__ == "__main__":
    main()
