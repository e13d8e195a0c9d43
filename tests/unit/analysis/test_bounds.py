"""Each loop's lower bound, occupancy and the model of prefetching."""

import json

import pytest

import gfxlds
from gfxlds.analysis.performance.occupancy import occupancy
from gfxlds.target import GFX1250
from tests.commands import gfxlds as command
from tests.support import ROOT, dump
from tools.generators import tuning as small


def hot(name, **options):
    return gfxlds.analyze(dump(name), **options).hot_loop


@pytest.mark.parametrize(
    ("name", "cycles", "matrix_cycles"),
    [("naive_gemm_no_padding", 2048, 256), ("blog_gemm_standard_padded", 512, 512)],
)
def test_the_floor_is_the_larger_total_and_the_estimate_is_above_it(name, cycles, matrix_cycles):
    loop = hot(name)
    assert (loop.cycles, loop.matrix_cycles, loop.barriers) == (cycles, matrix_cycles, 2)
    assert loop.bound_cycles == cycles < loop.score


def test_hbm_sets_a_floor_only_when_streaming():
    plain, streamed = (hot("decode_gqa_triple_buffered", streaming=s) for s in (False, True))
    assert (plain.global_bytes, plain.hbm_cycles, plain.bound_cycles) == (65536, 1729, 368)
    assert (streamed.bound_cycles, streamed.limited_by) == (1729, "hbm")
    assert plain.score < 1729 < streamed.score


@pytest.mark.parametrize(("form", "depth", "exposed"), [("double", 2, 680), ("triple", 3, 360)])
def test_the_decode_guides_exposed_waits(form, depth, exposed):
    path = ROOT / "examples" / "decode" / f"{form}.ttgir"
    prefetch = gfxlds.analyze(path, compute_cycles=320).hot_loop.prefetch
    assert (prefetch.depth, prefetch.exposed_cycles, prefetch.hiding_depth) == (depth, exposed, 5)


@pytest.mark.parametrize(
    ("lds_bytes", "warps", "vgprs", "workgroups", "limit"),
    [(70_000, 4, 324, 3, "registers"), (70_000, 4, 100, 4, "lds"), (0, 8, 32, 8, "warps")],
)
def test_occupancy_names_its_limit(lds_bytes, warps, vgprs, workgroups, limit):
    result = occupancy(lds_bytes, warps, GFX1250, vgprs)
    assert (result.workgroups_per_wgp, result.limited_by) == (workgroups, limit)


def test_a_partition_conflict_is_a_warning_only_where_lds_sets_the_floor():
    def severities(name):
        diagnostics = gfxlds.analyze(dump(name)).diagnostics
        return {
            diagnostic.severity
            for diagnostic in diagnostics
            if diagnostic.code == "partition-conflict"
        }

    assert severities("blog_lds_bandwidth_plain") == {"warning"}
    assert severities("blog_gemm_standard_padded") == {"remark"}
    gemm = dump("blog_gemm_standard_padded")
    assert command("report", gemm, "--fail-on", "partition-conflict").code == 1


def test_the_registers_beside_a_dump_are_taken_for_free(tmp_path):
    (path := tmp_path / "k.ttgir").write_text(dump("naive_gemm_no_padding").read_text())
    assert gfxlds.analyze(path).to_dict()["registers"]["spills"] is None
    assembly = "gfx1250\n.amdhsa_kernel gemm_tdm\n.vgpr_count: 600\n.vgpr_spill_count: 7\n"
    path.with_suffix(".amdgcn").write_text(assembly)
    report = gfxlds.analyze(path)
    registers = report.registers
    assert (registers.vgprs, registers.spills, registers.source) == (600, 7, "build")
    assert report.lds_map.occupancy.workgroups_per_wgp == 1
    assert "register-spill" in {diagnostic.code for diagnostic in report.diagnostics}


def test_warps_that_repeat_each_others_matrix_work_are_found():
    text = dump("naive_gemm_no_padding").read_text()
    report = gfxlds.analyze(text.replace("warp = [[0, 1], [1, 0]]", "warp = [[0, 0], [1, 0]]"))
    assert "repeated-matrix-work" in {diagnostic.code for diagnostic in report.diagnostics}
    assert report.hot_loop.matrix_cycles == 512


def test_diff_can_fail_when_the_score_rises():
    good, bad = dump("blog_gemm_standard_padded"), dump("naive_gemm_no_padding")
    outcome = command("diff", good, bad, "--json", "--fail-on", "score-rises")
    assert outcome.code == 1 and "hot_loop_score" in json.dumps(outcome.json)
    assert command("diff", bad, good, "--fail-on", "score-rises").code == 0


def test_a_loop_has_the_cycles_of_the_function_that_it_calls():
    read = "\n".join([small.load("x", "m", "#lhs"), small.output("x", "#lhs"), "tt.return"])
    signature = f"(%m: {small.BUFFER}, %p: !tt.ptr<f16>) attributes {{noinline = true}}"
    lines = [small.allocate("a"), "%lo = arith.constant 0 : i32", "%by = arith.constant 1 : i32"]
    lines += ["scf.for %i = %lo to %n step %by : i32 {"]
    lines += [f"tt.call @read(%a, %p) : ({small.BUFFER}, !tt.ptr<f16>) -> ()", "}"]
    text = small.kernel(*lines, functions=f"tt.func private @read{signature} {{\n{read}\n}}")
    report = gfxlds.analyze(text)
    assert (report.hot_loop.trips, report.hot_loop.bound_cycles) == (128, 4096)
    assert report.weighted_cycles == 128 * 4096
