"""The formula that turns one iteration's work into cycles. docs/estimate.md explains it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import sqrt
from typing import Literal, NamedTuple

from gfxlds.analysis.performance.work import Work
from gfxlds.target import Target

Limit = Literal["matrix", "vector", "hbm", "latency", "lds", "unknown"]

LATENCY_CYCLES = 1000
"""The latency of global memory, by AMD's rule of thumb for gfx1250."""
BARRIER_CYCLES = 32
"""A barrier's latency in LLVM's model of gfx1250."""


class Constants(NamedTuple):
    """The model's constants, fitted to GEMMs on MI300X and MI355X by `benchmarks.measured`."""

    unhidden_share: float = 0.5
    """The share of the other units' work that one wave on a SIMD fails to hide."""
    cache_speedup: float = 2.4
    """The rate at which a CU fetches reused bytes, as a multiple of its share of HBM's."""
    miss_speedup: float = 1.5
    """The most that one CU can take from HBM while others are idle, in the same unit."""
    partition_share: float = 0.125
    """The share of partition conflicts that happen while LDS is not saturated, as warps drift."""
    large_mfma_cost: float = 1.1
    """How much longer 32x32 MFMAs take than the same work in 16x16 ones, which draw less power."""
    cached_spill_share: float = 0.125
    """The cost of a byte of spills that stays in the caches, relative to any other cached byte."""
    cached_spill_bytes: int = 1 << 17
    """The spill traffic of one iteration on a CU that its caches hold. The rest goes to HBM."""


FITTED = Constants()


class Crowd(NamedTuple):
    """What a workgroup shares the chip with."""

    target: Target
    warps: int
    """The warps of each workgroup."""
    resident: int
    """The workgroups that run at once on its WGP or CU, including itself."""
    busy_units: int
    """The WGPs or CUs that compete for HBM."""


class Time(NamedTuple):
    """The cycles of a WGP or CU that some work of one workgroup takes."""

    cycles: float
    by_unit: Mapping[Limit, float]
    """How long each unit is busy, and under "latency" how long the workgroup only waits."""

    @property
    def busiest(self) -> Limit:
        return max(self.by_unit, key=self.by_unit.__getitem__)  # LDS is last, and loses a tie


def time_of(
    work: Work, stalls: Sequence[tuple[float, float]], crowd: Crowd, constants: Constants = FITTED
) -> Time:
    """Estimate one iteration. Each of `stalls` is how often it occurs, and its `Stall.lead`."""
    target, resident = crowd.target, crowd.resident
    waves = crowd.warps * resident
    # Workgroups of one or two warps run side by side, on different SIMDs.
    simd_share = target.warps_per_simd(waves) / (target.warps_per_simd(crowd.warps) * resident)
    matrix = work.matrix_cycles + (constants.large_mfma_cost - 1) * work.large_mfma_cycles
    busy: dict[Limit, float] = {
        "matrix": matrix * simd_share,
        "vector": work.vector_cycles * simd_share,
        "hbm": _memory_cycles(work, crowd, constants),
    }
    lds = work.lds_cycles + work.other_lds_cycles

    in_banks = min(work.lds_cycles, work.bank_cycles / min(target.ports, crowd.warps))
    avoided = (1 - constants.partition_share) * (work.lds_cycles - in_banks)
    overlapping = [*busy.values(), lds - avoided]
    unhidden = constants.unhidden_share / sqrt(max(waves / target.simds, 1))
    working = max(*busy.values(), lds) + unhidden * (sum(overlapping) - max(overlapping))

    waits = sum(count * _exposed_cycles(lead, working * resident) for count, lead in stalls)
    waiting = (waits + work.barriers * BARRIER_CYCLES) / resident
    return Time(working + waiting, {**busy, "latency": waiting, "lds": lds})


def _memory_cycles(work: Work, crowd: Crowd, constants: Constants) -> float:
    """Return the time of the fetches, which either HBM or the caches limit, and of the spills."""
    share = crowd.target.hbm_bytes_per_cycle
    hbm_rate = share * min(crowd.target.units / crowd.busy_units, constants.miss_speedup)
    cache_rate = share * constants.cache_speedup
    fetches = max(work.hbm_bytes / hbm_rate, work.fetched_bytes / cache_rate)
    cached_spills = min(work.spill_bytes, constants.cached_spill_bytes / crowd.resident)
    spills = cached_spills * constants.cached_spill_share / cache_rate
    return fetches + spills + (work.spill_bytes - cached_spills) / share


def _exposed_cycles(lead: float, iteration_cycles: float) -> float:
    """Return how long a warp waits for a load that it issued `lead` iterations earlier.

    Latencies vary, so work hides them gradually, and never entirely.
    """
    unhidden = LATENCY_CYCLES / (LATENCY_CYCLES + lead * iteration_cycles)
    return LATENCY_CYCLES * unhidden / max(lead, 1)
