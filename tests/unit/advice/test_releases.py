"""The tuner and the findings offer only what the release of Triton has."""

import pytest

import gfxlds
from gfxlds.advice.tuning.gluon import gluon_of
from gfxlds.allocation import Buffer, Problem
from gfxlds.allocation.two_stage import never_ends
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.registers import Wmma
from gfxlds.target.releases import TRITON_3_6
from tests.support import dump
from tools.generators.registers import Launch


def tuned(name, version):
    return gfxlds.tune(dump(name), fewest_cycles=True, build=False, triton=version)


@pytest.mark.parametrize("version", ["3.6", "3.7"])
def test_an_older_release_gets_no_partitions_and_no_swizzled_warps(version):
    tuning = tuned("naive_gemm_no_padding", version)
    assert tuning.after.weighted_cycles < tuning.before.weighted_cycles
    assert "Partitioned" not in tuning.gluon
    assert ("warp_bases" in tuning.gluon) == (version == "3.7")
    assert "swizzle-refused" in {obstacle.code for obstacle in tuning.obstacles}


def test_a_partition_conflict_gets_no_advice_to_partition():
    findings = gfxlds.analyze(dump("blog_gemm_standard_padded"), triton="3.7").diagnostics
    fixes = [finding.fix for finding in findings if finding.code == "partition-conflict"]
    assert fixes and all("Triton 3.7.1 has no partitioned layouts" in fix for fix in fixes)


def test_the_allocator_of_3_8_loops_when_a_piece_covers_its_siblings_place():
    def problem(size_bytes):
        return Problem((Buffer(size_bytes, 0, 1, siblings=2),) * 2, 65536, False)

    assert never_ends(problem(34816))
    assert not never_ends(problem(32768))


def test_the_tuner_avoids_layouts_on_which_that_allocator_loops():
    def partitioned(version):
        changes = tuned("gemm_subslice_nt", version).changes
        return sum("partitioned_shared" in change.after for change in changes)

    assert (partitioned("3.9"), partitioned("3.8")) == (2, 1)


def test_the_oldest_release_writes_a_wmma_layout_with_counts():
    def wmma(*warp):
        return Wmma(3, True, (), warp, (16, 16, 32), (), 2)

    assert "warps_per_cta=[2, 2]" in gluon_of(wmma((0, 1), (1, 0)), TRITON_3_6)
    with pytest.raises(LayoutError, match="no WMMA layout with this ctaLayout"):
        gluon_of(wmma((1, 0), (0, 1)), TRITON_3_6)


def test_a_swizzle_that_an_older_release_misaddresses_is_reported_and_replaced():
    offsets = "[[1], [2], [5], [8], [16], [42]]"
    shared = f"#ttg.shared_linear<{{offset = {offsets}}}, alignment = 16>"
    buffer = f"!ttg.memdesc<64xf16, {shared}, #ttg.shared_memory, mutable>"
    lanes = "[[1], [2], [16], [0], [0]]"
    linear = f"#ttg.linear<{{register = [[8], [32]], lane = {lanes}, warp = [[4]], block = []}}>"
    text = Launch(2).module(
        f"tt.func public @f(%x: tensor<64xf16, {linear}>) {{\n"
        f"%m = ttg.local_alloc : () -> {buffer}\n"
        f"ttg.local_store %x, %m : tensor<64xf16, {linear}> -> {buffer}\ntt.return\n}}"
    )

    def is_reported(report):
        return "misaddressed-access" in {finding.code for finding in report.diagnostics}

    assert not is_reported(gfxlds.analyze(text, triton="3.9"))
    tuning = gfxlds.tune(text, build=False, triton="3.8")
    assert is_reported(tuning.before) and not is_reported(tuning.after)
    assert gfxlds.verify(text, triton="3.8").status == "unknown" and gfxlds.verify(text).ok
