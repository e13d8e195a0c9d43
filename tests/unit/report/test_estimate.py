"""The estimate of a launch: measurements that it must agree with, and what the report says."""

import json
import pickle
import re
from math import inf

import numpy as np
import pytest

import gfxlds
from tests.commands import gfxlds as command
from tests.support import ROOT, dump
from tools.generators.rings import ring_kernel

LAUNCHES = ROOT / "tests" / "launches"
GEMM = dump("naive_gemm_no_padding").read_text()


def problem(m, n, k):
    return {"a": (m, k), "b": (k, n), "c": (m, n), "M": m, "N": n, "K": k}


def prose(report):
    return " ".join(str(report).split())


def mi300x_gemm(warps, per_phase, steps=65):
    """Return the loop of a 256x256x64 GEMM that fetches its next tiles into registers."""
    blocked = "#ttg.blocked<{{sizePerThread = {}, threadsPerWarp = [8, 8], warpsPerCTA = {}, "
    blocked += "order = {}}}>"
    mfma = f"#ttg.amd_mfma<{{version = 3, warpsPerCTA = [2, {warps // 2}], "
    mfma += "instrShape = [16, 16, 16], isTransposed = true}>"
    before, fetch, read, write = [], [], [], []
    operands = []
    for index, (shape, step) in enumerate((("256x64", 1), ("64x256", -1))):
        order = [1, 0][::step]
        layout = blocked.format([1, 8][::step], [warps, 1][::step], order)
        shared = f"{{vec = 8, perPhase = {per_phase}, maxPhase = 8, order = {order}}}"
        tile = f"!ttg.memdesc<{shape}xf16, #ttg.swizzled_shared<{shared}>, #smem, mutable>"
        pointers, values = (f"tensor<{shape}x{kind}, {layout}>" for kind in ("!tt.ptr<f16>", "f16"))
        operands.append(
            f"tensor<{shape}xf16, #ttg.dot_op<{{opIdx = {index}, parent = #mma, kWidth = 8}}>>"
        )
        before.append(f"%m{index} = ttg.local_alloc : () -> {tile}")
        before.append(f"%p{index} = tt.splat %in{index} : !tt.ptr<f16> -> {pointers}")
        fetch.append(f"%next{index} = tt.load %p{index} : {pointers}")
        read.append(f"%x{index} = ttg.local_load %m{index} : {tile} -> {operands[-1]}")
        write.append(f"ttg.local_store %next{index}, %m{index} : {values} -> {tile}")
    total, out = "tensor<256x256xf32, #mma>", "tensor<256x256x!tt.ptr<f32>, #mma>"
    lines = [
        f"#mma = {mfma}\n#smem = #ttg.shared_memory",
        f'module attributes {{"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = {warps} : i32, '
        'ttg.target = "hip:gfx942", "ttg.threads-per-warp" = 64 : i32} {',
        "tt.func public @gemm(%in0: !tt.ptr<f16>, %in1: !tt.ptr<f16>, %out: !tt.ptr<f32>) {",
        *(f"%c{number} = arith.constant {number} : i32" for number in (0, 1, steps)),
        f"%zero = arith.constant dense<0.0> : {total}",
        *before,
        f"%sum = scf.for %i = %c0 to %c{steps} step %c1",
        f"iter_args(%acc = %zero) -> ({total}) : i32 {{",
        *fetch,
        *read,
        f"%more = tt.dot %x0, %x1, %acc : {operands[0]} * {operands[1]} -> {total}",
        *write,
        f"scf.yield %more : {total}\n}}",
        f"%to = tt.splat %out : !tt.ptr<f32> -> {out}",
        f"tt.store %to, %sum : {out}\ntt.return\n}}\n}}",
    ]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("warps", "lds_cycles", "measured_saving"),
    [(4, [2560, 1536], 1 - 4507.2 / 5375.3), (8, [3584, 2048], 1 - 4107.6 / 4603.6)],
)
def test_a_conflict_below_the_matrix_cycles_still_costs_time(warps, lds_cycles, measured_saving):
    """The traces of ROCm/gfx950-gluon-tutorials, on MI300X, before and after a new swizzle."""
    sizes = [(4096, 4160), (4160, 4864), (4096, 4864)]
    before, after = (gfxlds.analyze(mi300x_gemm(warps, n), grid=304, args=sizes) for n in (2, 1))
    assert [before.hot_loop.cycles, after.hot_loop.cycles] == lds_cycles
    assert before.launch.limited_by == "matrix" and before.best_change.kind == "lds"
    assert before.launch.cycles_with_ideal_lds == pytest.approx(after.launch.cycles, rel=0.01)
    saving = 1 - after.hot_loop.score / before.hot_loop.score
    assert measured_saving / 2.5 < saving < measured_saving


def test_the_padding_sweep_on_mi455x_is_ordered_as_measured():
    measured = {16: 1.069, 32: 1, 48: 1.067, 64: 1.066, 80: 1.072, 96: 1.005, 112: 1.069}
    measured |= {128: 1.194, 144: 1.068, 160: 1.007}
    padded = "#ttg.padded_shared<[{}:+{}] {{order = [1, 0], shape = [{}, {}]}}>".format

    def cycles(pad_bytes):
        text = re.sub(r"\b128(?=x)|(?<=x)128|(?<=end = )128", "256", GEMM)
        text = text.replace("256x64xf16, #shared", f"256x64xf16, {padded(64, 8, 256, 64)}")
        rows = padded(256, pad_bytes // 2, 64, 256)
        text = text.replace("64x256xf16, #shared", f"64x256xf16, {rows}")
        return gfxlds.estimate(text, (32, 32), problem(8192, 8192, 8192)).cycles

    estimated = {pad: cycles(pad) for pad in measured if pad & (pad - 1) == 0}
    assert estimated[32] < min(estimated[16], estimated[64])
    assert max(estimated[16], estimated[64]) < estimated[128]


def test_a_report_serves_many_launches_and_survives_pickle():
    report = gfxlds.analyze(GEMM)
    assert report.launch is None and report.to_dict()["launch"] is None
    small, large = (problem(4096, 4096, k) for k in (1024, 8192))
    short, long = (gfxlds.estimate(report, (32, 32), args) for args in (small, large))
    assert 6 < long.cycles / short.cycles < 8
    assert long == gfxlds.estimate(GEMM, (32, 32), large)
    assert long == gfxlds.estimate(pickle.loads(pickle.dumps(report)), (32, 32), large)
    assert long == gfxlds.analyze(GEMM, grid=(32, 32), args=large).launch
    assert long.limited_by == "lds" and long.cycles_with_ideal_lds < long.cycles / 2


def test_arrays_stand_for_their_sizes():
    a, b, c = (np.empty((512, 512), kind) for kind in (np.float16, np.float16, np.float32))
    by_shape = gfxlds.estimate(GEMM, (4, 4), problem(512, 512, 512))
    assert gfxlds.estimate(GEMM, (4, 4), [a, b, c, 512, 512, 512]) == by_shape


def test_an_estimate_needs_a_grid():
    with pytest.raises(gfxlds.InputError, match="has no grid"):
        gfxlds.estimate(GEMM)


def test_a_last_round_of_workgroups_takes_as_long_as_a_full_one():
    report = gfxlds.analyze(dump("blog_attention_fwd_d256"))
    assert report.lds_map.occupancy.workgroups_per_wgp == 1
    one, full, over = (gfxlds.estimate(report, grid, {}).cycles for grid in (1, 256, 257))
    assert one == pytest.approx(full, rel=0.05) and over == pytest.approx(2 * full, rel=0.001)


def test_no_launch_is_faster_than_its_arrays_can_be_read():
    tuned = dump("blog_gemm_standard_padded")
    skinny = gfxlds.estimate(tuned, (1, 512), problem(16, 65536, 8192))
    bytes_per_cycle = 23.3e12 / 2400e6
    assert skinny.limited_by == "hbm" and skinny.cycles > 2 * 65536 * 8192 / bytes_per_cycle


def test_a_kernel_that_does_not_fit_is_never_the_fastest():
    report = gfxlds.analyze(LAUNCHES / "three_stages_overflow.ttgir", grid=1)
    assert report.launch.cycles == inf
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["launch"]["cycles"] is None
    assert re.search(r"it cannot be launched.* Change .*num_stages=2", prose(report))


def test_the_first_lines_give_the_limit_the_loss_and_the_change():
    outcome = command("report", ROOT / "examples/naive_gemm.ttgir", "--grid=32,32", "--arg=K=4096")
    expected = r"LDS limits this launch.* conflicts cost \d+% .* fix the load lhs .* grid 32x32"
    assert re.search(expected, outcome.prose) and "assumes" not in outcome.prose.split("Races")[0]


def test_a_guess_is_stated():
    assert "assumes a grid that fills the chip; 32 trips for" in prose(gfxlds.analyze(GEMM))


def test_an_iteration_takes_one_arm():
    assert gfxlds.analyze(LAUNCHES / "either_arm.ttgir").hot_loop.cycles == 1408


def test_the_hot_loop_is_the_one_with_the_most_cycles():
    assert gfxlds.analyze(LAUNCHES / "small_inner_loop.ttgir").hot_loop.cycles == 4160
    text = ring_kernel("write 0; for a; read 0; end; for b; read 0; read 0; end")
    for args, trips in (({"a": 100, "b": 2}, 100), ({"a": 2, "b": 9}, 9)):
        assert gfxlds.analyze(text, grid=1, args=args).hot_loop.trips == trips


def test_lds_is_not_ruled_out_where_its_cycles_depend_on_the_data():
    report = gfxlds.analyze(LAUNCHES / "histogram_loop.ttgir")
    assert report.hot_loop.other_lds_cycles > 100
    assert report.hot_loop.limited_by == report.estimate.limited_by == "unknown"
    assert "does not matter" not in prose(report)


def test_a_loop_with_an_unknown_op_has_no_known_limit():
    unknown = '%z = "tt.novel"(%lhs_16) : ({0}) -> {0}\n%acc_18 = tt.dot'
    operand = re.search(r"%lhs_16 = .* -> (tensor<.*>>)", GEMM)[1]
    report = gfxlds.analyze(GEMM.replace("%acc_18 = tt.dot", unknown.format(operand)), grid=1)
    assert report.hot_loop.limited_by == report.launch.limited_by == "unknown"


def test_a_wait_that_drains_the_ring_is_the_limit_and_the_change():
    report = gfxlds.analyze(LAUNCHES / "wait_drains_ring.ttgir")
    assert report.hot_loop.limited_by == "latency"
    assert "raise the count of the wait at gemm3_wait0.py:26 to 4" in prose(report)


def rises(before, after, **launch):
    return "score-rises" in [
        found.code for found in gfxlds.diff(before, after, **launch).introduced
    ]


@pytest.mark.parametrize("launch", [{}, {"grid": (32, 32), "args": problem(4096, 4096, 4096)}])
def test_diff_compares_equal_amounts_of_work(launch):
    # A tile of twice the rows takes longer for an iteration, but less for each multiply-add.
    small = dump("blog_gemm_standard_padded").read_text()
    large = mi300x_gemm(8, 1)
    half = re.sub(r"\b256x(?=64|256)", "128x", large)
    assert gfxlds.analyze(large).hot_loop.score > gfxlds.analyze(half).hot_loop.score
    grid = {"grid": 304} if launch else {}
    assert not rises(half, large, **grid) and rises(large, half, **grid)
    assert rises(small, GEMM, **launch) and not rises(GEMM, small, **launch)
