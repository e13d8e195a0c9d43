"""Scratch without Triton: conversions deliver the right elements, and sizes follow their rules."""

import random

import numpy as np
import pytest

from gfxlds.analysis.triton.scratch import conversion_of, scratch_bytes, scratch_reason
from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.registers import Blocked, Linear, Wmma, register_layout
from gfxlds.scratch import (
    gather_bytes,
    histogram_bytes,
    plan_conversion,
    reduction_bytes,
    replicated_result_bytes,
    scan_bytes,
)
from gfxlds.support.diagnostics import InputError
from gfxlds.target import GFX1250
from tests.support import sweep
from tools.generators import registers
from tools.generators import scratch as generators
from tools.generators.registers import Launch, tensor_type
from tools.generators.scratch import function, subject

ROWS = Blocked((1, 8), (4, 8), (4, 1), (1, 0))
COLUMNS = Blocked((8, 1), (8, 4), (1, 4), (0, 1))


def line(register=(), lane=(1, 2, 4, 8, 16), warp=(), block=()):
    """A layout of a one-dimensional tensor."""
    levels = [tuple((basis,) for basis in level) for level in (register, lane, warp, block)]
    size = gf2.support([*register, *lane, *warp, *block]) + 1
    return register_layout(Linear(*levels, generic=True), (size,))


def plan(before, after, shape, element_bits=16):
    layouts = (register_layout(encoding, shape) for encoding in (before, after))
    return plan_conversion(*layouts, element_bits, GFX1250)


def table(layout):
    """Every image of a register-side layout, as [block, warp, lane, register]."""
    sizes = [layout.in_size(name) for name in reversed(layout.in_dims)]
    return np.array(gf2.images(layout.matrix)).reshape(sizes)


def random_stagings(seeds):
    for seed in range(seeds):
        rng = random.Random(seed)
        launch = registers.random_launch(rng, cluster_share=0.2)
        shape = registers.random_shape(rng, max_bits=12)
        source, result = (
            register_layout(registers.random_encoding(rng, shape, launch), shape) for _ in range(2)
        )
        conversion = plan_conversion(source, result, rng.choice((1, 8, 16, 32, 64)), GFX1250)
        if conversion.staging and len(source.matrix) < 19 and len(result.matrix) < 19:
            yield source, result, conversion.staging


def test_the_rounds_deliver_each_element_to_every_register_that_wants_it():
    rounds_seen = set()
    for source, result, staging in random_stagings(sweep(300, 3000)):
        held, stores, loads = table(source), table(staging.store), table(staging.load)
        offsets = staging.size_bytes * 8 // staging.element_bits
        workgroup = np.arange(len(held))[:, None, None, None]
        assert (stores // offsets == workgroup).all()
        assert staging.crosses_workgroups == (loads // offsets != workgroup).any()
        stored = np.array(gf2.images(staging.stored_from.matrix)).reshape(staging.rounds, -1)
        contents = np.array(gf2.images(staging.layout.matrix)).reshape(staging.rounds, -1)
        loaded = []
        for numbers, expected in zip(stored, contents):
            lds = np.full(len(held) * offsets, -1)
            lds[stores] = held[..., numbers]
            assert (lds == expected).all()
            loaded.append(lds[loads])
        delivered = np.concatenate(loaded, axis=-1)[..., gf2.images(staging.loaded_from.matrix)]
        assert (delivered == table(result)).all()
        rounds_seen.add(staging.rounds)
    assert {1, 2, 4} <= rounds_seen


def test_lanes_that_are_serviced_together_never_meet_in_a_bank():
    for _, _, staging in random_stagings(sweep(300, 3000)):
        element_bytes = staging.element_bits // 8
        for access in (staging.store, staging.load):
            is_widest = set(gf2.units(gf2.log2(16 // element_bytes))) <= {
                *access.columns("register")
            }
            group = gf2.images(access.columns("lane")[: 4 if is_widest else 5])
            dwords = {offset * element_bytes % staging.size_bytes // 4 for offset in group}
            assert len({dword % GFX1250.banks for dword in dwords}) == len(dwords)


@pytest.mark.parametrize(
    ("before", "after", "path"),
    [
        (line((32, 64)), line((64, 0, 32)), "registers"),
        (line(), line(lane=(16, 8, 4, 2, 1)), "shuffle"),
        (line((32,)), line((1,), (32, 2, 4, 8, 16)), "shuffle"),
        (line((32, 64)), line((1, 2), (32, 64, 4, 8, 16)), "lds"),
        (line(warp=(0,)), line(lane=(0, 2, 4, 8, 16), warp=(1,)), "shuffle"),
        (line((32,), warp=(0,)), line(warp=(32,)), "lds"),
        (line(warp=(32, 64)), line(warp=(64, 32)), "lds"),
        (line((32, 64), warp=(129,)), line((64, 32), warp=(129,)), "registers"),
        (line((32, 64), warp=(129, 0)), line((64, 32), warp=(129, 0)), "lds"),
    ],
    ids=[
        "registers reordered",
        "lanes reordered",
        "one exchange",
        "two exchanges",
        "a warp picks lanes",
        "a warp picks registers",
        "warps reordered",
        "swizzled warps",
        "swizzled warps with copies",
    ],
)
def test_the_path_is_the_cheapest_that_triton_finds(before, after, path):
    conversion = plan_conversion(before, after, 32, GFX1250)
    assert conversion.path == path
    assert (conversion.scratch_bytes > 0) == (path == "lds")


@pytest.mark.parametrize(("edge", "size_bytes", "rounds"), [(256, 65536, 2), (512, 65536, 8)])
def test_a_larger_tensor_takes_more_rounds_through_the_same_bytes(edge, size_bytes, rounds):
    staging = plan(ROWS, COLUMNS, (edge, edge)).staging
    assert (staging.size_bytes, staging.rounds) == (size_bytes, rounds)


def test_an_i1_is_staged_as_a_byte():
    assert plan(ROWS, COLUMNS, (64, 64), 1) == plan(ROWS, COLUMNS, (64, 64), 8)


def test_a_round_that_a_swizzled_warp_basis_crosses_is_given_up():
    swizzled = Wmma(3, True, ((2, 0),), ((2, 1), (1, 0)), (16, 16, 32))
    plain = Wmma(3, True, ((2, 0),), ((0, 1), (1, 0)), (16, 16, 32))
    kept, given_up = (plan(wmma, ROWS, (128, 128)) for wmma in (plain, swizzled))
    assert kept.triton_abort is None
    assert given_up.triton_abort == "a swizzled warp basis crosses its rounds"
    assert given_up.staging.rounds == kept.staging.rounds // 2


def test_a_conversion_between_workgroups_is_marked():
    after = line(lane=(32, 2, 4, 8, 16), block=(1,))
    conversion = plan_conversion(line(block=(32,)), after, 32, GFX1250)
    assert conversion.triton_abort == "it would read the LDS of another workgroup"
    assert conversion.scratch_bytes == 32 * 4


def test_layouts_with_different_warps_are_refused():
    with pytest.raises(LayoutError, match="same shape, lanes, warps and workgroups"):
        plan_conversion(line((32,)), line(warp=(32,)), 32, GFX1250)


def test_a_reduction_stages_one_partial_result_per_warp_and_operand():
    rows = register_layout(ROWS, (64, 64))
    assert reduction_bytes(rows, 1, [32], GFX1250) == 0
    assert reduction_bytes(rows, 0, [32], GFX1250) == 4 * 64 * 4 // 2, "in two rounds"
    assert reduction_bytes(line(warp=(32, 64)), 0, [32, 1, 64], GFX1250) == 4 * (4 + 1 + 8)


@pytest.mark.parametrize(("per_thread", "shape"), [((4, 2), (256, 512)), ((1, 8), (256, 4096))])
def test_a_reduction_over_more_warps_than_lanes_takes_two_steps(per_thread, shape):
    cluster = ((0, 1), (0, 2), (0, 4), (0, 8))
    layout = register_layout(Blocked(per_thread, (8, 4), (1, 4), (0, 1), cluster), shape)
    assert reduction_bytes(layout, 1, [32], GFX1250) == 1024


def test_a_scan_stages_one_total_per_run_of_a_warp():
    rows = register_layout(ROWS, (64, 64))
    assert scan_bytes(rows, 1, [32]) == 0
    assert scan_bytes(rows, 0, [32, 16]) == 64 // 4 * 64 * (4 + 2)


def test_a_gather_stages_its_source_unless_each_warp_holds_the_axis():
    rows, columns = register_layout(ROWS, (64, 64)), register_layout(COLUMNS, (64, 64))
    assert gather_bytes(rows, rows, 1, 16) == 0
    assert gather_bytes(rows, rows, 0, 16) == gather_bytes(rows, columns, 1, 16) == 64 * 64 * 2


def test_a_histogram_has_a_counter_per_bin_and_at_least_one_per_lane():
    assert [histogram_bytes(line(), bins, 32, GFX1250) for bins in (2, 4, 64)] == [0, 128, 256]
    assert histogram_bytes(line(warp=(32,)), 2, 32, GFX1250) == 128


def test_a_result_is_staged_only_where_the_named_levels_hold_copies():
    lane_copies, warp_copies = line(lane=(0, 1, 2, 4, 8)), line(warp=(0,), block=(32,))
    assert replicated_result_bytes(lane_copies, 32, ("warp", "block")) == 0
    assert replicated_result_bytes(lane_copies, 1, ("lane", "warp", "block")) == 16
    assert replicated_result_bytes(warp_copies, 32, ("warp", "block")) == 32 * 4


def conversion_op(before, after, shape, attributes=""):
    source, result = tensor_type(shape, "f16", before), tensor_type(shape, "f16", after)
    return subject(generators.conversion(Launch(), source, result, attributes))


def test_the_reason_says_how_much_of_the_tensor_the_bytes_hold():
    assert scratch_reason(conversion_op(ROWS, ROWS, (64, 64))) is None
    assert scratch_reason(conversion_op(ROWS, COLUMNS, (64, 64))).startswith("the whole tensor")
    assert scratch_reason(conversion_op(ROWS, COLUMNS, (256, 256))).startswith("1/2 of the tensor")


def test_a_forced_shuffle_takes_no_scratch():
    after = Blocked((1, 1), (4, 8), (4, 1), (1, 0))
    assert scratch_bytes(conversion_op(ROWS, after, (16, 64))) > 0
    assert scratch_bytes(conversion_op(ROWS, after, (16, 64), "{force_warp_shuffle}")) == 0


def test_a_shuffle_cannot_be_forced_across_warps():
    with pytest.raises(InputError, match="force_warp_shuffle") as raised:
        scratch_bytes(conversion_op(ROWS, COLUMNS, (64, 64), "{force_warp_shuffle}"))
    assert raised.value.line == 3


def test_a_conversion_is_planned_afresh_once_its_operand_changes():
    op, other = conversion_op(ROWS, COLUMNS, (64, 64)), conversion_op(COLUMNS, ROWS, (64, 64))
    assert conversion_of(op).path == "lds"
    op.operands[0] = other.operands[0]
    assert conversion_of(op).path == "registers"


@pytest.mark.parametrize(
    ("launch", "size_bytes"), [(Launch(1), 0), (Launch(2), 8), (Launch(1, 2), 8)]
)
def test_a_scalar_atomic_is_staged_when_other_warps_use_its_result(launch, size_bytes):
    arguments = ["!tt.ptr<i64>", "i64"]
    atomic = "tt.atomic_rmw add, relaxed, gpu, %a0, %a1 : (!tt.ptr<i64>, i64) -> i64"
    text = function(launch, arguments, atomic, ["i64"])
    assert scratch_bytes(subject(text)) == size_bytes
    assert scratch_bytes(subject(text.replace("return %y#0", "return %a1"))) == 0
