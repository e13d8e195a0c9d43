"""What the search finds and leaves alone, ranked by cycles. test_no_harm.py has the rules."""

import ast
import functools
import json
import re

import pytest

import gfxlds
from gfxlds.advice.tuning import search
from gfxlds.advice.tuning.dot_classes import CtaLayout, cta_layouts
from gfxlds.advice.tuning.legality import is_legal_tiling
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.advice.tuning.versions import Version
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects.common import num_warps
from gfxlds.dialects.syntax import parse_attribute
from gfxlds.layout.registers import Wmma
from gfxlds.layout.shared import Partitioned, padding_of
from gfxlds.support.structs import replace
from gfxlds.target import GFX1250
from tests.proving import decided, verify_in_range
from tests.support import ROOT, dump, dumps, sweep
from tools import references
from tools.generators import tuning as small
from tools.generators.accesses import random_access_kernel
from tools.generators.tuning import KERNELS

NAIVE = [path.stem for path in dumps() if path.stem.startswith("naive_")]
VARIED = ["gemm_mxfp4", "gemm_subslice_nt", "memdesc_views", "decode_gqa_triple_buffered"]
VARIED += ["gemm_warp_specialized_mbarrier", "dot_scaled_bf16_fp4", "matmul_int4_weights"]


@functools.cache
def tuned(name, **options):
    return fastest(KERNELS.get(name) or dump(name), **options)


def fastest(source, **options):
    return gfxlds.tune(source, fewest_cycles=True, build=False, **options)


def encodings(tuning):
    return {change.name: parse_attribute(change.after, {}).data for change in tuning.changes}


def codes(tuning):
    return {obstacle.code for obstacle in tuning.obstacles}


def is_swizzled(wmma):
    return CtaLayout(wmma.register, wmma.warp).is_swizzled


def tdm_counts(report):
    return [sum(row.instructions.values()) for row in report.accesses if "tdm_copy" in row.op]


def test_the_articles_gemm_reaches_the_articles_result():
    tuning = tuned("blog_gemm_standard_padded")
    assert (tuning.before.hot_loop.cycles, tuning.after.hot_loop.cycles) == (512, 256)
    assert tdm_counts(tuning.after) == [1, 1]
    assert [copy.cache_line_use for row in tuning.after.accesses for copy in row.copies] == [1, 1]
    assert not tuning.obstacles and not tuning.unmet and not tuning.budget_exhausted


def test_of_two_equally_fast_layouts_that_with_fewer_tdm_instructions_wins():
    tuning = tuned("blog_gemm_swizzled_partitioned")
    assert (tdm_counts(tuning.before), tdm_counts(tuning.after)) == ([1, 2], [1, 1])


def test_the_bandwidth_kernel_gets_both_ports():
    tuning = tuned("blog_lds_bandwidth_plain")
    assert (tuning.after.hot_loop.cycles, tuning.after.lds_bytes) == (256, 96 * 1024)


@pytest.mark.parametrize("name", [*NAIVE, "blog_attention_fwd_d256", "memdesc_views"])
def test_no_bank_conflict_remains_in_a_buffer(name):
    def conflicts(report):
        return [row.line for row in report.accesses if row.bank_conflict and row.buffer_lines]

    assert conflicts(tuned(name).before) and not conflicts(tuned(name).after)


@pytest.mark.parametrize(
    "name", sweep(VARIED, [path.stem for path in dumps() + dumps("extra") + dumps("cases")])
)
def test_a_tuned_kernel_is_no_worse_and_computes_the_same(name):
    tuning = tuned(name)
    assert tuning.speedup > 1 if name in VARIED else tuning.speedup >= 1
    assert gfxlds.verify(tuning.ttgir).ok
    if name in references.LAUNCHES:
        references.check(name, tuning.ttgir)


@pytest.mark.parametrize("seed", range(sweep(25, 500)))
def test_a_random_access_is_tuned_safely(seed):
    tuning = fastest(random_access_kernel(seed))
    found = {each.code for each in tuning.after.diagnostics}
    if tuning.changed:
        assert not found & {"misaligned-transposed-load", "misaligned-access", "buffer-too-small"}
        assert verify_in_range(tuning.ttgir).ok
    else:
        assert tuning.obstacles


def test_tuning_again_changes_nothing():
    assert not fastest(tuned("naive_gemm_no_padding").ttgir).changed


def test_buffers_share_a_choice_by_their_values_and_not_by_their_alias():
    chosen = encodings(tuned("selected"))
    assert chosen["a"] == chosen["b"] != chosen["apart"]


def test_buffers_that_one_descriptor_fills_share_a_choice():
    apart, tied = encodings(tuned("gemm")), encodings(tuned("one_descriptor"))
    assert apart["a"] != apart["b"] and tied["a"] == tied["b"]


def test_layouts_follow_through_a_call():
    assert tuned("called").figures_after.weighted_cycles == 256


def test_a_free_conversion_stays_free():
    tuning = tuned("free_conversion")
    assert is_swizzled(encodings(tuning)["acc"])
    assert not [row for row in tuning.after.accesses if row.op == "ttg.convert_layout"]


def test_a_conversion_that_becomes_expensive_is_priced_and_listed():
    tuning = tuned("blog_attention_fwd_d256")
    (fresh,) = [a for a in tuning.accesses if a.before is None and a.op == "ttg.convert_layout"]
    assert fresh.after.cycles and fresh.in_hot_loop
    assert any(f"ttg.convert_layout on line {fresh.line}" in cost for cost in tuning.costs)


def test_a_reduction_keeps_the_warps_unswizzled_and_is_named_as_the_cause():
    tuning = tuned("reduced")
    assert not any(is_swizzled(e) for e in encodings(tuning).values() if isinstance(e, Wmma))
    assert any("tt.reduce on line" in obstacle.reason for obstacle in tuning.obstacles)


def test_an_allocation_with_a_source_is_split_for_swizzled_warps():
    tuning = tuned("staged_result")
    assert is_swizzled(encodings(tuning)["acc"])
    assert "%staged = ttg.local_alloc :" in tuning.ttgir
    assert "ttg.local_store %half, %staged" in tuning.ttgir
    assert "staged.store(value)" in tuning.gluon
    module = gfxlds.parse(KERNELS.get("staged_result") or dump("staged_result"))
    gfxlds.TuneLds(fewest_cycles=True).apply(gfxlds.context(), module)
    assert gfxlds.print_module(module) == tuning.ttgir


def test_under_jit_a_host_descriptor_keeps_its_padding():
    tuning = tuned("host_descriptor", max_lds=40_000)
    assert not tuning.changed
    assert "host-padding" in codes(tuning)


def test_in_gluon_a_host_descriptor_is_padded_with_a_warning():
    tuning = tuned("host_descriptor_in_gluon", max_lds=40_000)
    assert padding_of(encodings(tuning)["a"])
    assert any("override alone gives wrong results" in cost for cost in tuning.costs)


def test_a_wait_in_instructions_keeps_the_tdm_instruction_counts():
    lines = [small.allocate("a"), small.describe("d"), small.copy("d", "a")]
    lines += [small.load("x", "a", "#rows"), small.output("x", "#rows")]
    wait = "%w = amdg.async_tdm_intrinsic_wait {count = 1 : i32}"
    free, counted = fastest(small.kernel(*lines)), fastest(small.kernel(*lines, wait))
    assert tdm_counts(free.after) == [8] and tdm_counts(counted.after) == [1]
    assert "tdm-split-fixed" in codes(counted)


def test_a_copy_that_signals_a_barrier_keeps_its_arrivals():
    def arrivals(report):
        return [(c.instructions, c.warps) for row in report.accesses for c in row.copies]

    tuning = tuned("tdm_mbarrier")
    assert tuning.changed and arrivals(tuning.before) == arrivals(tuning.after)


def test_an_async_copy_is_not_partitioned():
    tuning = tuned("matmul_split_k_atomic")
    assert not any(isinstance(each, Partitioned) for each in encodings(tuning).values())
    assert "partitions-refused" in codes(tuning)


def test_a_buffer_that_the_kernel_is_given_is_left_alone():
    lines = small.load("x", "given", "#lhs"), small.output("x", "#lhs")
    tuning = fastest(small.kernel(*lines, arguments=f", %given: {small.BUFFER}"))
    assert not tuning.changed and codes(tuning) == {"layout-fixed"}


def test_a_buffer_that_an_unknown_op_uses_is_left_alone():
    tuning = fastest(small.gemm(middle=f'"future.op"(%a) : ({small.BUFFER}) -> ()'))
    assert "a" not in encodings(tuning) and "b" in encodings(tuning)
    assert any("future.op on line" in obstacle.reason for obstacle in tuning.obstacles)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("blog_lds_bandwidth_partitioned", "at-the-limit"),
        ("softmax_rows", "scratch"),
        ("transpose_fp32", "scratch"),
        ("tdm_lower_half", "layout-fixed"),
    ],
)
def test_where_nothing_helps_it_says_why(name, code):
    tuning = tuned(name)
    assert not tuning.changed and codes(tuning) == {code}
    assert tuning.after.to_dict()["accesses"] == gfxlds.analyze(tuning.ttgir).to_dict()["accesses"]


def test_a_cost_of_one_is_in_the_singular():
    assert "from 2 to 1 workgroup on a WGP" in " ".join(tuned("gemm_subslice_nt").costs)


def test_max_lds_is_kept_and_the_banks_are_still_freed():
    tuning = tuned("naive_gemm_no_padding", max_lds=72 * 1024)
    assert tuning.after.lds_bytes <= 72 * 1024 and tuning.after.hot_loop.cycles <= 256
    assert not tuning.unmet


def test_a_limit_that_nothing_meets_changes_nothing():
    tuning = tuned("blog_gemm_standard_padded", max_lds=1000)
    assert not tuning.changed
    assert "1,000 bytes" in tuning.unmet[0] and "least found is 65,536" in tuning.unmet[0]


@pytest.mark.parametrize("limit", [-1, "64K", 1.5, True])
def test_a_limit_that_is_no_size_is_refused(limit):
    with pytest.raises(gfxlds.InputError, match="max_lds must be a number of bytes"):
        fastest(KERNELS["gemm"], max_lds=limit)


@pytest.mark.parametrize(
    ("encoding", "code"),
    [
        ("padded_shared<[8:+64] {order = [1, 0], shape = [128, 128]}>", "lds-overflow"),
        ("swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}>", "tdm-swizzle"),
        (
            "padded_shared<[32:+4] {order = [1, 0], shape = [128, 128]}>",
            "misaligned-transposed-load",
        ),
    ],
)
def test_a_faulty_layout_is_fixed(encoding, code):
    tuning = fastest(re.sub("swizzled_shared<.*", encoding, KERNELS["gemm"]))
    assert code in {each.code for each in tuning.before.diagnostics}
    assert not [d for d in tuning.after.diagnostics if d.severity != "remark"] and not tuning.unmet


def test_a_result_that_fails_its_proof_is_not_shown(monkeypatch):
    def failed_proofs(result):
        return {"an op"} if result.report.file == "<tuned>" else set()

    monkeypatch.setattr(Version, "failed_proofs", property(failed_proofs))
    assert not fastest(KERNELS["gemm"]).changed


def test_a_search_that_is_cut_short_says_so_and_keeps_what_it_has(monkeypatch):
    monkeypatch.setattr(search, "BUDGET", 0)
    tuning = fastest(KERNELS["gemm"])
    assert tuning.budget_exhausted and 1 < tuning.speedup < tuned("gemm").speedup


def test_progress_rises_to_its_total():
    heard = []
    fastest(KERNELS["gemm"], progress=lambda done, total: heard.append(done / total))
    assert heard == sorted(heard) and (heard[0], heard[-1]) == (0, 1) and len(set(heard)) > 2


def test_the_text_keeps_names_and_locations_and_has_none_of_our_attributes():
    tuning = fastest(gfxlds.print_module(gfxlds.analyze(dump("naive_gemm_no_padding")).module))
    assert not re.search(r"gfx1250\.|allocation\.|ttg\.shared\b", tuning.ttgir)
    assert "%a_ring = ttg.local_alloc" in tuning.ttgir
    before, after = (
        [(row.name, row.source_file, row.source_line) for row in report.accesses]
        for report in (tuning.before, tuning.after)
    )
    assert before == after and before[-1][:2] == ("rhs", "gluon_gemm.py")


def test_the_result_is_json():
    data = json.loads(json.dumps(tuned("blog_gemm_standard_padded").to_dict()))
    assert (data["speedup"], data["after"]["hot_loop"]["cycles"]) == (2, 256)
    assert [change["name"] for change in data["changes"]] == ["acc", "a_ring", "b_ring"]


def defined(gluon):
    return [node.targets[0].id for node in ast.parse(gluon).body if isinstance(node, ast.Assign)]


def test_the_gluon_is_named_after_the_users_variables():
    names = defined(tuned("blog_gemm_standard_padded").gluon)
    assert names == ["acc_layout", "a_ring_layout", "b_ring_layout"]


def test_the_users_text_stays_text_in_the_gluon():
    text = dump("naive_gemm_no_padding").read_text()
    text = text.replace('"a_ring"', r'"1\0Aimport os"').replace('"b_ring"', '"1 import-os"')
    gluon = fastest(text.replace("gluon_gemm.py", r"x\0Aimport sys\0D.py")).gluon
    assert defined(gluon)[1:] == ["buffer_1_import_os_layout", "buffer_1_import_os_layout_2"]
    assert len(ast.parse(gluon).body) == 4


@pytest.mark.parametrize(
    ("edit", "advice", "aliases"),
    [
        (str, "launch the kernel with MMA=acc_layout, SA=a_ring_layout, SB=b_ring_layout.", []),
        (
            lambda source: source.replace(
                "MMA: gl.constexpr, SA: gl.constexpr, SB: gl.constexpr,", ""
            ),
            "in place of the definitions of MMA, SA, SB.",
            ["MMA", "SA", "SB"],
        ),
        (lambda source: source.replace("SB)", "SA)"), "with MMA=acc_layout.", []),
        (lambda source: "(" + source, "use all of them, or none", []),
    ],
    ids=["parameters", "globals", "one variable for two layouts", "no Python"],
)
def test_the_gluon_says_how_to_reach_the_layouts_of_the_source(tmp_path, edit, advice, aliases):
    source = (ROOT / "tools/corpus/core/gluon_gemm.py").read_text()
    (tmp_path / "gluon_gemm.py").write_text(edit(source))
    (path := tmp_path / "gemm.ttgir").write_text(dump("naive_gemm_no_padding").read_text())
    gluon = fastest(path).gluon
    assert advice in gluon.replace("\n# ", " ") and defined(gluon)[3:] == aliases


def test_eight_warps_may_not_grow_past_half_the_registers():
    (dots,) = SearchSpace(LdsKernel(decided(dump("gemm_warp_pipelined")))).dot_classes
    grown = max(map(dots.tiled, cta_layouts(dots)), key=lambda tiling: tiling.dot_vgprs)
    assert num_warps(dots.dot_ops[0]) == 8 and grown.dot_vgprs > dots.original.dot_vgprs
    assert is_legal_tiling(grown, replace(GFX1250, vgprs=2 * grown.dot_vgprs))
    assert not is_legal_tiling(grown, replace(GFX1250, vgprs=2 * grown.dot_vgprs - 2))
