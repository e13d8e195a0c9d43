"""See the package."""

import argparse
import json
import re
import statistics
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gfxlds import api
from gfxlds.analysis.ir.decisions import lds_bytes_of
from gfxlds.analysis.performance.occupancy import occupancy
from gfxlds.analysis.performance.registers import RegisterPressure, Registers
from gfxlds.passes.pipeline import deciding_passes
from gfxlds.target import TARGETS, Target
from tools import registers
from tools.corpus import CORPUS
from tools.registers.variants import variants

KINDS = ("accumulator", "operand", "converted", "loaded", "computed", "index", "address", "mask")
NAMES = (*KINDS, "most operands", "base")
PRIOR = np.array([1.0] * len(KINDS) + [192, 16])
"""A register for each live dword."""


class Sample(NamedTuple):
    function: str
    live: np.ndarray
    """[point, kind] -> dwords."""
    vgprs: int
    lds_bytes: int
    warps: int
    is_core: bool

    @property
    def is_held_out(self) -> bool:
        """By function, so that no variant of a kernel that was fitted to counts."""
        return zlib.crc32(self.function.encode()) % 3 == 0


def sample(text: str, built: Registers, is_core: bool = False) -> Sample:
    kernel, _ = api.apply_passes(text, deciding_passes())
    steps = np.zeros((len(kernel.ops) + 2, len(KINDS)))
    for kind, start, end, dwords in RegisterPressure(kernel.module, kernel.target).loads():
        steps[[start, end], KINDS.index(kind)] += dwords, -dwords
    live, name = np.unique(steps.cumsum(axis=0), axis=0), re.search(r"public @(\w+)", text)[1]
    return Sample(name, live, built.vgprs, lds_bytes_of(kernel.module), kernel.warps, is_core)


def estimator(samples: list[Sample], target: Target) -> Callable[[np.ndarray], np.ndarray]:
    """`Pressure.demand` for all at once, from the weights."""
    live = np.concatenate([each.live for each in samples])
    starts = np.cumsum([0, *(len(each.live) for each in samples[:-1])])
    most = [target.most_vgprs(each.warps) for each in samples]

    def estimates(weights: np.ndarray) -> np.ndarray:
        caps = [weights[-2] if kind == "operand" else np.inf for kind in KINDS]
        peaks = np.maximum.reduceat(np.minimum(live, caps) @ weights[:-2], starts)
        return np.minimum((peaks + weights[-1]).round(), most)

    return estimates


def fitted(samples: list[Sample], target: Target) -> np.ndarray:
    """A random descent on the relative error, in which a wild miss has little weight.

    Kernels with few VGPRs count less, since registers do not limit their occupancy.
    """
    estimates, built = estimator(samples, target), np.array([each.vgprs for each in samples])

    def loss(weights: np.ndarray) -> float:
        errors = np.log1p((np.log(estimates(weights) / built) / 0.1) ** 2)
        return errors @ np.minimum(built / 128, 1) + 16 * (np.log(weights / PRIOR) ** 2).sum()

    rng, best, least = np.random.default_rng(0), PRIOR, loss(PRIOR)
    for _ in range(4000):
        step = rng.normal(0, 0.1, len(best)) * (rng.random(len(best)) < 0.3)
        step[NAMES.index("most operands")] = 0  # too few kernels reach it; it is read off those
        if (now := loss(trial := (best * np.exp(step)).round(2))) < least:
            best, least = trial, now
    return best


def score(title: str, samples: list[Sample], weights: np.ndarray, target: Target) -> None:
    pairs = list(zip(samples, estimator(samples, target)(weights).astype(int).tolist()))
    right = statistics.mean(
        len({occupancy(s.lds_bytes, s.warps, target, n).workgroups_per_wgp for n in (s.vgprs, e)})
        == 1
        for s, e in pairs
    )
    ratios = [each.vgprs / estimate for each, estimate in pairs]
    low, *_, high = statistics.quantiles(ratios, n=10)
    print(
        f"{title}: {len(samples)} kernels of {len({each.function for each in samples})} "
        f"functions; occupancy right in {right:.0%}; four in five builds take "
        f"{low:.2f} to {high:.2f} times the estimate"
    )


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
        text: Registers.in_assembly(assembly, target)
        for _, text, assembly in variants(options.folder, options.count, target.name)
    }
    samples = [sample(*each) for each in built.items()]
    for path in sorted(CORPUS.rglob("*.ttgir")):
        if f"hip:{target.name}" in (text := path.read_text()):
            samples.append(sample(text, recorded(path), path.parent.name in ("core", target.name)))
    samples = [each for each in samples if each.lds_bytes <= target.lds_bytes]
    core, others = ([s for s in samples if s.is_core == is_core] for is_core in (True, False))
    weights = np.array([dict(target.vgpr_weights)[name] for name in NAMES])
    if options.fit:
        weights = fitted(others, target)
        print(tuple(zip(NAMES, weights.tolist())))
    score("fitted to", others, weights, target)
    score("the core corpus, held out", core, weights, target)
    apart = fitted([each for each in others if not each.is_held_out], target)
    score("functions held out of a fit", [s for s in samples if s.is_held_out], apart, target)


def recorded(dump: Path) -> Registers:
    answer = json.loads(dump.with_suffix(".triton.json").read_text())
    return Registers(answer["vgprs"], answer["spills"], "build")


if __name__ == "__main__":
    main()
