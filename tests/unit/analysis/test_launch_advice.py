"""The values that findings name: stages, slots, block sizes, `waves_per_eu` and `kpack`.

The bytes and VGPRs expected here are those of Triton 3.9.0's builds.
"""

import pytest

import gfxlds
from gfxlds.analysis.performance.registers import Registers
from gfxlds.report.build import with_registers
from tests.support import ROOT, dump


def case(name):
    return ROOT / "tests" / "launches" / f"{name}.ttgir"


def fixes(report, code):
    return {found.fix for found in report.diagnostics if found.code == code}


OVERFLOWS = {
    "three_stages_overflow": "num_stages=2 fits, in 36,864 B",
    "async_copy_extra_slot": (
        "num_stages=2 fits, in 133,088 B. Async copies take one more slot for each tile: "
        "with TRITON_HIP_USE_ASYNC_COPY=0, num_stages=3 fits, in 131,072 B"
    ),
    "query_tile_overflow": (
        "fewer stages will not help: the 128x512 tile of 'query' must shrink. "
        "Use BM=64 with num_stages=2, which fits in about 65,536 B"
    ),
}


@pytest.mark.parametrize("name", OVERFLOWS)
def test_every_command_names_what_fits(name):
    assert fixes(gfxlds.analyze(case(name)), "lds-overflow") == {OVERFLOWS[name]}
    assert [failure.fix for failure in gfxlds.verify(case(name)).failures] == [OVERFLOWS[name]]
    with pytest.raises(gfxlds.InputError) as raised:
        gfxlds.compile(case(name))
    assert raised.value.diagnostic.fix == OVERFLOWS[name]


@pytest.mark.parametrize("name", ["three_stages_overflow", "async_copy_extra_slot"])
def test_the_rings_imply_the_stages(name):
    assert fixes(gfxlds.analyze(case(name).read_text()), "lds-overflow") == {OVERFLOWS[name]}


def test_a_tile_with_no_known_constexpr_goes_by_its_variable():
    (fix,) = fixes(gfxlds.analyze(case("query_tile_overflow").read_text()), "lds-overflow")
    assert "Use 64 rows in place of 128 for 'query'" in fix


def test_a_loop_with_stages_of_its_own(tmp_path):
    (path := tmp_path / "k.ttgir").write_text(case("three_stages_overflow").read_text())
    path.with_suffix(".json").write_text('{"num_stages": 2}')
    expected = "tl.range(..., num_stages=2) fits, in 36,864 B"
    assert fixes(gfxlds.analyze(path), "lds-overflow") == {expected}


def test_a_gluon_kernel_is_told_its_slots():
    text = (ROOT / "examples/decode/triple.ttgir").read_text()
    nine, twelve = (gfxlds.analyze(text.replace("<3x64x", f"<{n}x64x")) for n in (9, 12))
    expected = f"a ring of 9 slots in place of 12 fits, in {nine.lds_bytes:,} B"
    assert nine.fits and fixes(twelve, "lds-overflow") == {expected}


def spill(report, vgprs, spills):
    built = with_registers(report, Registers(vgprs, spills, "build"))
    return next(found for found in built.diagnostics if found.code == "register-spill")


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_spill_is_blamed_on_waves_per_eu(is_recorded):
    path = case("waves_per_eu_spill")
    found = spill(gfxlds.analyze(path if is_recorded else path.read_text()), 64, 36)
    assert "waves_per_eu=8" in found.message
    assert found.fix == (
        "lower waves_per_eu to 4, which gives a wave 128 VGPRs: LDS allows 1 wave on a SIMD anyway"
    )


def test_a_spill_with_every_vgpr_in_use_is_not():
    found = spill(gfxlds.analyze(case("waves_per_eu_spill").read_text()), 512, 36)
    assert "waves_per_eu" not in str(found).partition("warning")[2]


def test_kpack_is_named_only_where_it_removes_the_conflict():
    def advises_kpack(source):
        return any("kpack" in (fix or "") for fix in fixes(gfxlds.analyze(source), "bank-conflict"))

    assert advises_kpack(case("three_stages_overflow"))
    assert not advises_kpack(ROOT / "tests/corpus/cdna/gfx942/matmul_nt_bf16_kpack2.ttgir")
    assert not advises_kpack(ROOT / "tests/corpus/cdna/gfx942/gluon_gemm_no_padding.ttgir")
    assert not advises_kpack(dump("naive_gemm_no_padding"))
