"""The names by which Triton and ROCm know a chip."""

import pytest

import gfxlds
from gfxlds import target
from tests.support import dump


def strict(name):
    return dump(name).read_text().replace("hip:gfx1250", "hip:gfx1250-strict")


@pytest.mark.parametrize(
    ("given", "name", "arch"),
    [
        ("gfx950", "gfx950", "gfx950"),
        ("gfx942:sramecc+:xnack-", "gfx942", "gfx942"),
        ("gfx1250-strict", "gfx1250", "gfx1250-strict"),
        ("hip:gfx1250-strict:xnack-", "gfx1250", "gfx1250-strict"),
    ],
)
def test_a_name_is_resolved(given, name, arch):
    found = target.target_named(given)
    assert (found.name, found.arch) == (name, arch)
    assert target.find_target(given) is found


@pytest.mark.parametrize("given", ["gfx90a", "gfx942-strict", "cuda:90", "", 90, None])
def test_another_name_is_not(given):
    assert target.find_target(given) is None
    with pytest.raises(gfxlds.InputError, match="there is no target"):
        target.target_named(given)


def test_strict_is_read_as_gfx1250_and_keeps_its_name():
    text = strict("transpose_fp32")
    report, usual = gfxlds.analyze(text), gfxlds.analyze(dump("transpose_fp32"))
    assert report.target == "gfx1250"
    assert report.to_dict()["accesses"] == usual.to_dict()["accesses"]
    assert gfxlds.verify(text).ok
    assert '"hip:gfx1250-strict"' in str(gfxlds.compile(text))


def test_strict_has_no_multicast():
    text = strict("tdm_cluster_of_four")
    copies = [copy for row in gfxlds.analyze(text).accesses for copy in row.copies]
    assert copies and not any(copy.multicast_masks for copy in copies)
    assert gfxlds.verify(text).ok


def test_strict_has_only_the_f32_matrix_instruction():
    errors = [
        each
        for each in gfxlds.analyze(strict("matmul_nn_fp16")).diagnostics
        if each.severity == "error"
    ]
    assert {each.code for each in errors} == {"unsupported-op"}
    assert "gfx1250-strict has no 16x16x32 WMMA" in errors[0].message
