"""An outside check of the bank model: other chips' published measurements, through our cost code.

The gfx942 counters and the gfx950 stride sweep are from nod-ai/amd-shark-ai (docs/empirical-lds).
The gfx950 conflict degrees are from ROCm/gfx950-gluon-tutorials (lds_throughput_validation).
"""

from dataclasses import replace

import numpy as np
import pytest

from gfxlds.layout.shared import padded_offset
from gfxlds.planning.cost.model import price
from gfxlds.planning.cost.traffic import Traffic
from gfxlds.target import GFX1250, Banking, Instruction

LANES = np.arange(64)
READS = 64


def quads(banks, *groups):
    """Groups given by the first lane of each run of four; they repeat at lane 32."""
    lanes = [[first + lane for first in group for lane in range(4)] for group in groups]
    both = [tuple(lane + half for lane in group) for half in (0, 32) for group in lanes]
    return Banking(tuple(both), banks, "documented")


def chip(name, banks, **bankings):
    reads = [Instruction(n, "load", int(n[1:]) // 8, banking) for n, banking in bankings.items()]
    return replace(GFX1250, name=name, lanes=64, banks=banks, ports=1, instructions=tuple(reads))


GFX942 = chip(
    "gfx942",
    32,
    b32=Banking.consecutive(32, 64, 32, "documented"),
    b64=Banking.consecutive(16, 64, 32, "documented"),
    b128=quads(32, (0, 20), (4, 16), (8, 28), (12, 24)),
)
GFX950 = chip(
    "gfx950",
    64,
    b64=Banking.consecutive(32, 64, 64, "documented"),
    b128=quads(64, (0, 12, 20, 24), (4, 8, 16, 28)),
)


def read(target, mnemonic, addresses):
    return price(Traffic.at(target.by_mnemonic[mnemonic], [[addresses]] * READS), target)


@pytest.mark.parametrize(
    ("mnemonic", "counters"),
    [
        ("b32", {4: 0, 8: 128, 16: 384, 32: 896, 64: 1920, 128: 3968, 256: 3968}),
        ("b64", {8: 0, 16: 256, 32: 768, 64: 1792, 128: 3840, 256: 3840}),
        ("b128", {16: 0, 32: 512, 64: 1536, 128: 3584, 256: 3584}),
    ],
)
def test_gfx942_conflict_counters(mnemonic, counters):
    costs = {stride: read(GFX942, mnemonic, stride * LANES) for stride in counters}
    assert {s: c.bank_cycles - c.conflict_free_bank_cycles for s, c in costs.items()} == counters


@pytest.mark.parametrize(
    ("padding", "degree"),
    [
        *((((1024, pad),), 2) for pad in (16, 32, 64)),
        (((1024, 128),), 4),
        (((1024, 256),), 8),
        (((1024, 16), (2048, 32)), 1),
    ],
)
def test_gfx950_conflict_degrees(padding, degree):
    addresses = [padded_offset(1024 * (lane % 16) + 32 * (lane // 16), padding) for lane in LANES]
    conflict = read(GFX950, "b128", addresses).bank_conflict
    assert (conflict.degree if conflict else 1) == degree


def test_gfx950_measured_cycles_are_a_line_in_ours():
    measured = {8: 583, 16: 819, 32: 1490, 64: 2759, 128: 5090, 256: 10025}
    modelled = [read(GFX950, "b64", stride * LANES).bank_cycles for stride in measured]
    assert np.corrcoef(modelled, list(measured.values()))[0, 1] > 0.999
