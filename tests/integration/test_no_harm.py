"""The tuner's rules, on kernels that the fewest cycles would harm."""

import functools

import pytest

import gfxlds
from gfxlds.advice.tuning import choose
from tests.support import ROOT, cdna_dumps, dump, needs_triton, sweep
from tools import references

HARMED = ["blog_attention_fwd_d256", "decode_cluster_multicast", "gemm_subslice_nt"]
HARMED += ["tune_resident_operands", "tune_ping_pong"]


def path_of(name):
    return ROOT / f"tests/cases/{name}.ttgir" if name.startswith("tune_") else dump(name)


@functools.cache
def tuned(name, build=False, **options):
    return gfxlds.tune(path_of(name), build=build, **options)


@pytest.mark.parametrize("name", HARMED)
def test_nothing_gets_worse(name):
    tuning = tuned(name)
    before, after = tuning.figures_before, tuning.figures_after
    assert after.score <= before.score and after.barriers <= before.barriers
    assert after.workgroups_per_wgp >= before.workgroups_per_wgp
    assert gfxlds.verify(tuning.ttgir).ok


@needs_triton
@pytest.mark.parametrize(
    ("name", "build"), [("blog_attention_fwd_d256", False), ("tune_resident_operands", True)]
)
def test_a_kernel_near_the_limit_of_registers_gains_and_does_not_spill(name, build):
    tuning = tuned(name, build)
    assert tuning.speedup >= 1.5 and gfxlds.analyze(tuning.ttgir, build=True).registers.spills == 0


@pytest.mark.parametrize("build", [False, pytest.param(True, marks=needs_triton)])
def test_the_articles_gemm_reaches_256_cycles_for_free(build):
    tuning = tuned("blog_gemm_standard_padded", build)
    before, after = tuning.figures_before, tuning.figures_after
    assert (after.hot_loop_cycles, after.barriers, after.workgroups_per_wgp) == (256, 2, 3)
    assert before.workgroups_per_wgp == 3 and (after.spills, bool(tuning.not_built)) == (
        (0, False) if build else (None, True)
    )


def test_even_the_fewest_cycles_put_no_barrier_into_a_warp_pipeline():
    assert tuned("tune_ping_pong", fewest_cycles=True).figures_after.barriers == 2


def test_what_is_passed_over_has_its_price_and_is_what_fewest_cycles_gives():
    (offer,) = tuned("gemm_subslice_nt").passed_over
    taken = tuned("gemm_subslice_nt", fewest_cycles=True)
    assert "from 2 to 1 workgroup" in offer.price[0] and offer.price[0] in taken.costs
    assert offer.figures.hot_loop_cycles == taken.figures_after.hot_loop_cycles == 256


def test_a_workgroup_is_given_up_for_a_better_score_unless_that_is_forbidden(monkeypatch):
    monkeypatch.setattr(choose, "TRADE_OFF_GAIN", 1.1)
    bought, kept = (
        gfxlds.tune(dump("gemm_mxfp8"), build=False, grid=1, keep_occupancy=keep)
        for keep in (False, True)
    )
    assert bought.figures_after.workgroups_per_wgp < bought.figures_before.workgroups_per_wgp
    assert bought.figures_after.score < kept.figures_after.score
    assert kept.figures_after.workgroups_per_wgp == kept.figures_before.workgroups_per_wgp


def test_a_workgroup_is_kept_if_giving_it_up_scores_only_a_little_better():
    tuning = tuned("gemm_mxfp4")
    before, after = tuning.figures_before, tuning.figures_after
    (faster,) = tuning.passed_over
    assert after.workgroups_per_wgp == before.workgroups_per_wgp > faster.figures.workgroups_per_wgp
    assert faster.figures.score < after.score < choose.TRADE_OFF_GAIN * faster.figures.score


def test_a_gain_in_cycles_is_taken_even_if_the_score_stays():
    tuning = tuned("gemm_int8_triple_buffered")
    assert tuning.figures_after.weighted_cycles < tuning.figures_before.weighted_cycles


def test_rows_are_not_cut_below_a_cache_line_for_no_better_score():
    tuning = tuned("gemm_int8_triple_buffered")
    assert min(copy.row_bytes for row in tuning.after.accesses for copy in row.copies) >= 128
    assert any("less than a cache line" in " ".join(each.price) for each in tuning.passed_over)


def test_a_change_that_gains_nothing_is_not_made():
    assert not tuned("blog_gemm_swizzled_partitioned").changed


def test_each_independent_change_gives_alone_what_was_offered():
    offers = {each.changes[0].name: each for each in tuned("naive_gemm_no_padding").independent}
    assert {"a_ring", "b_ring"} <= offers.keys()
    alone = tuned("naive_gemm_no_padding", only=("a_ring",))
    assert (alone.changes, alone.figures_after) == (
        offers["a_ring"].changes,
        offers["a_ring"].figures,
    )
    assert alone.figures_after.hot_loop_cycles == 1152


CDNA = ["gfx942/attention_fwd_d128", "gfx942/gluon_transpose_padded", "gfx942/gluon_gemm_swizzled"]
CDNA += ["gfx950/gluon_direct_no_padding", "gfx950/gluon_mxfp4"]


@pytest.mark.parametrize("name", sweep(CDNA, [f"{p.parent.name}/{p.stem}" for p in cdna_dumps()]))
def test_a_cdna_kernel_loses_its_conflicts_and_computes_the_same(name):
    tuning = tuned(name)
    assert tuning.figures_after.score <= tuning.figures_before.score
    assert gfxlds.verify(tuning.ttgir).ok
    references.check(name, tuning.ttgir)
    if name in CDNA:
        hot = (row for row in tuning.after.accesses if row.loop_line == tuning.after.hot_loop.line)
        assert tuning.changed and not any(row.bank_conflict for row in hot)


def test_under_direct_loads_the_rows_are_permuted_and_the_pointers_follow():
    tuning = tuned("gfx950/gluon_direct_no_padding")
    assert all(change.summary.startswith("permuted offsets") for change in tuning.changes)
    assert tuning.gluon.count("DistributedLinearLayout") == 2
