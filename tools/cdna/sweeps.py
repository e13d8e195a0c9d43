"""The random modules of each kind, and how a comparison of one comes out."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any, NamedTuple

import gfxlds
from gfxlds.target import Target
from tools.cdna.comparison import ours, tritons
from tools.generators import accesses, lanes, scratch
from tools.oracle import TritonRefused, ask, call

MISCOMPILED = {"direct-load-swizzle-vec", "direct-load-swizzle-warps", "direct-load-subslice"}
"""Triton compiles these, to code that cannot be right."""


class Sweep(NamedTuple):
    generate: Callable[[int, Target], str]
    seeds: int
    has_addresses: bool = True


def _seeded(generate: Callable[[random.Random, Target], str]) -> Callable[[int, Target], str]:
    """Triton cannot combine fp8 values, whatever the chip."""
    return lambda seed, chip: generate(random.Random(seed), chip).replace("f8E4M3FN", "i8")


def _compiled(seed: int, chip: Target) -> str:
    return call("tools.cdna.kernels:random_ttgir", seed, chip.name)


SWEEPS = {
    "accesses": Sweep(accesses.random_access_kernel, 500),
    "conversions": Sweep(_seeded(scratch.random_conversion), 300),
    "direct": Sweep(lanes.random_direct_kernel, 300),
    "reductions": Sweep(_seeded(scratch.random_reduction), 50),
    "scans": Sweep(_seeded(scratch.random_scan), 50, has_addresses=False),
    "gathers": Sweep(_seeded(scratch.random_gather), 50, has_addresses=False),
    # Triton takes minutes over the next one.
    "histograms": Sweep(_seeded(scratch.random_histogram), 14, has_addresses=False),
    "atomics": Sweep(_seeded(scratch.random_atomic), 50, has_addresses=False),
    "kernels": Sweep(_compiled, 33, has_addresses=False),
}


def _ask(text: str, addresses: bool, keep: Callable[[Any], Any]) -> Any:
    return keep(ask(text, addresses))


def outcome(text: str, addresses: bool, ask: Callable[..., Any] = _ask) -> str:
    """It starts with "differs" unless the two agree. `ask` may be a recording's."""
    report = gfxlds.analyze(text)
    errors = {each.code for each in report.diagnostics if each.severity == "error"}
    errors.discard("lds-overflow")  # which Triton notices only at a launch
    try:
        theirs = ask(text, addresses, keep=tritons)
    except TritonRefused:
        return "both refuse" if errors - MISCOMPILED else "differs: Triton refuses"
    if errors:
        return "Triton miscompiles" if errors <= MISCOMPILED else f"differs: {min(errors)}"
    if report.warps == 1:  # the oracle counts before LLVM, which removes a lone warp's barriers
        theirs = theirs | {"barriers": []}
    differing = [key for key, value in ours(report, addresses).items() if value != theirs[key]]
    return f"differs: {', '.join(differing)}" if differing else "equal"
