"""Copies, mbarriers and indexed accesses: their plans, rows, proofs and faults."""

import numpy as np
import pytest

import gfxlds
from gfxlds.dialects.attributes import i32_array
from gfxlds.dialects.gfx1250 import lanes, tdm
from gfxlds.execution.proof import prove_module
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Swizzled
from gfxlds.passes.lowering import lower_module
from gfxlds.transfer.multicast import Multicast
from gfxlds.transfer.tdm import TdmCopy, plan_tdm
from tests.proving import decided, verify_in_range
from tests.support import dump, sweep
from tools.generators.lanes import random_async_kernel, random_repack_kernel
from tools.generators.small import module_of
from tools.generators.tdm import random_tdm_kernel
from tools.references import check

EXCUSED = {"buffer-too-small", "misaligned-transposed-load"}


def copy_rows(name):
    return [copy for row in gfxlds.analyze(dump(name)).accesses for copy in row.copies]


def loads(name):
    found = [copy for copy in copy_rows(name) if copy.kind == "tdm_load"]
    return [(c.instructions["tensor_load_to_lds"], c.row_bytes, c.cache_line_use) for c in found]


def test_the_articles_gemm_with_fine_and_coarse_pieces():
    (a_count, *_), b = loads("blog_gemm_swizzled_partitioned")[:2]
    assert (a_count, b) == (1, (2, 32, 0.25))
    (a_count, *_), b = loads("blog_gemm_coarse_partitioned")[:2]
    assert (a_count, b) == (1, (1, 128, 1.0))


def test_a_hint_gives_fewer_warps_larger_tiles():
    memdesc = MemDesc((32, 64), 16, Swizzled(1, 1, 1, (1, 0)))
    plan = plan_tdm(TdmCopy("load", memdesc, warps=8, warp_hint=0b1010_0000))
    assert (plan.active_warps, plan.tile_shape, plan.moved_bytes) == ((5, 7), (16, 64), 4096)


def test_a_group_of_eight_is_split_into_two_multicasts():
    multicast = Multicast.of([0, 64, 0, 0])
    assert multicast.masks[:4] == (0x33, 0x33, 0xCC, 0xCC)
    assert multicast.masks[8] == 0x3300
    assert multicast.saved_bytes(100) == 1200
    assert [problem.code for problem in multicast.problems()] == ["multicast-split"]


def test_a_run_reads_what_the_report_says_that_multicast_leaves():
    rows, totals = copy_rows("tdm_cluster_of_four"), check("tdm_cluster_of_four")
    assert any(row.multicast_saved_bytes for row in rows)
    read = sum(4 * row.bytes - row.multicast_saved_bytes for row in rows)
    assert totals.global_bytes_read == totals.programs * read


def test_an_async_copy_is_priced_and_a_tdm_copy_says_why_not():
    load, store = gfxlds.analyze(dump("async_copy_round_trip")).accesses
    assert load.instructions == {"ds_store_b128": 4}
    assert load.copies[0].instructions == {"global_load_async_to_lds_b128": 4}
    assert store.instructions == {"global_store_async_from_lds_b128": 4}
    assert (store.ideal_cycles, store.copies[0].bytes) == (16, 8192)
    row = next(row for row in gfxlds.analyze(dump("tdm_every_rank")).accesses if row.copies)
    assert row.cycles is None
    assert "TDM" in row.not_analysed


@pytest.mark.parametrize(
    "generate",
    [lambda seed: random_tdm_kernel(seed).text, random_async_kernel, random_repack_kernel],
    ids=["tdm", "async", "repack"],
)
def test_every_legal_random_copy_is_proved(generate):
    proved = 0
    for seed in range(count := sweep(50, 1500)):
        try:
            report = gfxlds.analyze(text := generate(seed))
        except gfxlds.InputError:  # a subslice that cuts through a swizzle
            continue
        if not (
            report.has_errors or EXCUSED & {diagnostic.code for diagnostic in report.diagnostics}
        ):
            verdict = verify_in_range(text)
            assert verdict.ok, (seed, str(verdict))
            assert verdict.complete, (seed, str(verdict))
            proved += 1
    assert proved > count / 3


def codes_after(name, kind, mutate, index=0):
    def lower(module):
        lowered = lower_module(module)
        mutate([op for op in module.walk() if isinstance(op, kind)][index])
        return lowered

    return [failure.code for failure in prove_module(decided(dump(name)), lower).failures]


def copying(source, target):
    def mutate(op):
        op.operands[target] = op.operands[source]

    return mutate


def with_previous(position):
    def mutate(op):
        earlier = op.prev_op
        while type(earlier) is not type(op):
            earlier = earlier.prev_op
        op.operands[position] = earlier.operands[position]

    return mutate


@pytest.mark.parametrize(
    ("name", "kind", "mutate", "index", "code"),
    [
        (
            "tdm_lower_half",
            tdm.DescribeTileOp,
            lambda op: op.properties.pop("pad"),
            0,
            "verify-padding",
        ),
        ("tdm_lower_half", tdm.DescribeTileOp, copying(2, 1), 0, "verify-wrong-element"),
        (
            "tdm_lower_half",
            tdm.DescribeTileOp,
            lambda op: op.properties.update(shape=i32_array((4, 64))),
            0,
            "verify-missing-store",
        ),
        (
            "tdm_every_rank",
            tdm.DescribeTileOp,
            lambda op: op.properties.update(shape=i32_array((32,))),
            1,
            "verify-missing-store",
        ),
        (
            "tdm_gather_scatter_i32",
            tdm.DescribeTileOp,
            with_previous(-1),
            1,
            "verify-wrong-element",
        ),
        ("tdm_mbarrier", tdm.DescribeTileOp, copying(3, -1), 0, "verify-wrong-element"),
        ("tdm_cluster_of_four", tdm.DescribeTileOp, copying(3, -1), 1, "multicast-mismatch"),
        ("async_copy_mbarrier", lanes.AsyncOp, with_previous(1), 1, "verify-wrong-element"),
        ("async_copy_round_trip", lanes.AsyncOp, with_previous(1), 5, "verify-out-of-buffer"),
    ],
)
def test_a_planted_bug_is_caught(name, kind, mutate, index, code):
    assert codes_after(name, kind, mutate, index) == [code]


def fault_of(name, old, new):
    text = dump(name).read_text()
    assert old in text
    with pytest.raises(gfxlds.KernelFault) as raised:
        check(name, text.replace(old, new, 1))
    return raised.value.diagnostic.code


def test_a_barrier_wait_on_the_wrong_phase_covers_no_copy():
    wait = "wait_barrier %arrived, %c"
    assert fault_of("async_copy_mbarrier", f"{wait}0_i32", f"{wait}1_i32") == "lds-copy-not-awaited"


def test_a_barrier_must_be_initialised():
    assert fault_of("tdm_mbarrier", "amdg.init_barrier", "// ") == "lds-never-written"


def indexed_kernel(op, layout, element, index="i32"):
    """Fills a buffer from %data, applies `op`, and writes the buffer back."""
    whole = f"!ttg.memdesc<32x64x{element}, {layout}, #smem, mutable>"
    kinds = ("i32", index, element, f"!tt.ptr<{element}>", f"!tt.ptr<{index}>")
    numbers, indices, values, pointers, index_pointers = (
        f"tensor<32x64x{k}, #rows>" for k in kinds
    )
    line = "tensor<2048xi32, #ttg.blocked<{sizePerThread = [8], threadsPerWarp = [32], "
    line += "warpsPerCTA = [4], order = [0]}>>"
    body = op.format(m=whole, i=indices, v=values, p=pointers)
    return module_of(f"""
tt.func public @f(%data: !tt.ptr<{element}>, %given: !tt.ptr<{element}>, %at: !tt.ptr<{index}>) {{
  %flat = tt.make_range {{start = 0 : i32, end = 2048 : i32}} : {line}
  %n = tt.reshape %flat : {line} -> {numbers}
  %data0 = tt.splat %data : !tt.ptr<{element}> -> {pointers}
  %given0 = tt.splat %given : !tt.ptr<{element}> -> {pointers}
  %at0 = tt.splat %at : !tt.ptr<{index}> -> {index_pointers}
  %dp = tt.addptr %data0, %n : {pointers}, {numbers}
  %vp = tt.addptr %given0, %n : {pointers}, {numbers}
  %ip = tt.addptr %at0, %n : {index_pointers}, {numbers}
  %d = tt.load %dp : {pointers}
  %v = tt.load %vp : {pointers}
  %i = tt.load %ip : {index_pointers}
  %m = ttg.local_alloc %d : ({values}) -> {whole}
  {body}
  %after = ttg.local_load %m : {whole} -> {values}
  tt.store %dp, %after : {pointers}
  tt.return
}}""")


def gather(axis):
    return (
        f"%r = ttg.local_gather %m[%i] {{{{axis = {axis} : i32}}}} "
        ": {m}, {i} -> {v}\ntt.store %vp, %r : {p}"
    )


def atomic(operation):
    return (
        f"%r = ttg.local_atomic_scatter_rmw {operation}, %m[%i], %v {{{{axis = 0 : i32}}}} "
        ": ({m}, {v}, {i}) -> {v}\ntt.store %vp, %r : {p}"
    )


def arrays(dtype, bound, index=np.int32):
    rng = np.random.default_rng(0)
    data, given = rng.integers(-20, 20, (2, 32, 64)).astype(dtype)
    return data, given, rng.integers(0, bound, (32, 64)).astype(index)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("layout", ["#padded", "#swizzled"])
def test_a_gather_follows_the_layout(layout, axis):
    data, given, at = arrays(np.float16, (32, 64)[axis], np.int64)
    gfxlds.run(indexed_kernel(gather(axis), layout, "f16", "i64"), 1, [data, given, at])
    np.testing.assert_array_equal(given, np.take_along_axis(data, at, axis))


def test_an_index_outside_the_buffer_faults():
    with pytest.raises(gfxlds.KernelFault, match="index 32 is outside"):
        gfxlds.run(indexed_kernel(gather(0), "#padded", "f16"), 1, arrays(np.float16, 33))


@pytest.mark.parametrize(
    ("operation", "element", "dtype", "ufunc", "mnemonic"),
    [
        ("add", "i64", np.int64, np.add, "ds_add_rtn_u64"),
        ("min", "i32", np.int32, np.minimum, "ds_min_rtn_i32"),
        ("umin", "i32", np.uint32, np.minimum, "ds_min_rtn_u32"),
        ("xor", "i8", np.int8, np.bitwise_xor, "ds_cmpstore_rtn_b32"),
        ("fadd", "f16", np.float16, np.add, "ds_cmpstore_rtn_b32"),
        ("fadd", "f64", np.float64, np.add, "ds_add_rtn_f64"),
    ],
)
def test_atomics_that_collide_all_count(operation, element, dtype, ufunc, mnemonic):
    data, given, at = arrays(dtype, 4)
    expected = data.copy()
    ufunc.at(expected, (at, np.arange(64)), given)
    text = indexed_kernel(atomic(operation), "#swizzled", element)
    assert gfxlds.run(text, 1, [data, given, at]).instructions[mnemonic] == 16
    np.testing.assert_array_equal(data, expected)


def test_an_exchange_loses_no_value():
    data, given, at = arrays(np.int32, 4)
    before = np.sort(np.concatenate([data, given]), axis=0)
    gfxlds.run(indexed_kernel(atomic("exch"), "#padded", "i32"), 1, [data, given, at])
    np.testing.assert_array_equal(np.sort(np.concatenate([data, given]), axis=0), before)
