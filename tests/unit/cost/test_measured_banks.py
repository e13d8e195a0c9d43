"""An outside check of the bank model: published sweeps over the lanes' stride.

The gfx942 counters and the gfx950 stride sweep are from nod-ai/amd-shark-ai (docs/empirical-lds).
"""

import numpy as np
import pytest

from gfxlds.cost.model import Traffic, price
from gfxlds.target import GFX942, GFX950

LANES = np.arange(64)
READS = 64


def read(target, mnemonic, addresses):
    return price(
        Traffic.at(target.by_mnemonic[f"ds_read_{mnemonic}"], [[addresses]] * READS), target
    )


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


def test_gfx950_measured_cycles_are_a_line_in_ours():
    measured = {8: 583, 16: 819, 32: 1490, 64: 2759, 128: 5090, 256: 10025}
    modelled = [read(GFX950, "b64", stride * LANES).bank_cycles for stride in measured]
    assert np.corrcoef(modelled, list(measured.values()))[0, 1] > 0.999
