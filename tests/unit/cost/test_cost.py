"""The cost model, on addresses written out by hand and against a plain restatement of it."""

import random

import numpy as np
import pytest

from gfxlds.cost.model import Traffic, price
from gfxlds.target import GFX1250
from tests.cost_reference import reference_cycles

LANES = np.arange(32)
KIB = 1024


def cost_of(mnemonic, *warps):
    return price(Traffic.at(GFX1250.by_mnemonic[mnemonic], [warps]), GFX1250)


def test_contiguous_lanes_have_no_bank_conflict():
    cost = cost_of("ds_load_b128", 16 * LANES)
    assert (cost.bank_cycles, cost.cycles, cost.ideal_cycles) == (2, 2, 2), (
        "a lone warp has one port"
    )
    assert cost.bank_conflict is None
    assert cost.assumptions == []


def test_a_bank_conflict_names_its_lanes_and_bank():
    cost = cost_of("ds_load_b128", 128 * LANES + 32)
    conflict = cost.bank_conflict
    assert (cost.bank_cycles, conflict.degree, conflict.bank) == (16, 8, 8)
    assert conflict.lanes == (0, 2, 4, 6, 8, 10, 12, 14)


def test_lanes_that_share_a_dword_merge_and_the_figure_says_that_is_assumed():
    cost = cost_of("ds_load_u8", LANES)
    assert cost.bank_cycles == 1
    assert cost.assumptions == [
        "ds_load_u8 serves 32 lanes at a time",
        "lanes that want the same dword are served at once",
    ]


def test_tr8_splits_into_halves_when_it_is_only_dword_aligned():
    assert cost_of("ds_load_tr8_b64", 8 * LANES).bank_cycles == 1
    assert cost_of("ds_load_tr8_b64", 8 * LANES + 4).bank_cycles == 2


@pytest.mark.parametrize(
    ("starts", "cycles", "cause"),
    [
        ((0, 0), 4, "ctaLayout"),
        ((0, 512), 4, "placement"),
        ((0, 64 * KIB), 2, None),
        ((64 * KIB - 256, 64 * KIB + 512), 4, "placement"),  # the first warp straddles
        ((0, 64 * KIB, 512, 65 * KIB), 4, None),  # warps of one pair may share
        ((0, 64 * KIB, 65 * KIB, 512), 8, "placement"),
    ],
)
def test_simd_pairs_take_turns_in_a_common_partition(starts, cycles, cause):
    cost = cost_of("ds_load_b128", *(start + 16 * LANES for start in starts))
    conflict = cost.partition_conflict
    assert (cost.cycles, conflict.cause if conflict else None) == (cycles, cause)


def test_a_partition_conflict_names_the_warps_and_the_partition():
    starts = (0, 64 * KIB, 192 * KIB, 193 * KIB)
    conflict = cost_of("ds_load_b128", *(start + 16 * LANES for start in starts)).partition_conflict
    assert (conflict.warps, conflict.partition) == ((2, 3), 3)


@pytest.mark.parametrize("seed", range(60))
def test_random_traffic_costs_what_the_definition_says(seed):
    rng = random.Random(seed)
    instruction = rng.choice(GFX1250.instructions)
    step, span = rng.choice((1, 2, 4, 16, 256)), rng.choice((1, 70, 300)) * KIB
    warps = rng.choice((1, 2, 4))
    held = np.array([rng.randrange(0, span, step) for _ in range(2 * warps * 32)])
    held = held.reshape(2, warps, 32) + rng.choice((0, 128 * KIB)) * np.arange(warps)[:, None]
    immediates = np.array([rng.randrange(0, 64 * KIB, step) for _ in range(6)])
    traffic = Traffic(instruction, held, np.arange(6) % 2, immediates)
    cost = price(traffic, GFX1250)
    issued = [(instruction.mnemonic, issue) for issue in traffic.addresses.tolist()]
    assert (cost.bank_cycles, cost.cycles) == reference_cycles(issued)


@pytest.mark.parametrize(("other", "partitions"), [(0, (0, 1)), (200_000, (0, 1, 3))])
def test_an_access_that_ends_in_the_next_partition_touches_both(other, partitions):
    """A warp that spans several partitions is priced another way."""
    traffic = Traffic.at(GFX1250.by_mnemonic["ds_load_b128"], [[[65528] + [other] * 31]])
    assert price(traffic, GFX1250).partitions == partitions
