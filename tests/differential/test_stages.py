"""Real IR from before Triton's last LDS pass is told from the TTGIR that follows it."""

import functools

import pytest

import gfxlds
from tests.support import needs_triton
from tools.oracle import call

pytestmark = needs_triton


@functools.cache
def stages(name):
    return call("tools.oracle.stages:stages_of", name)


def warning(text):
    report = gfxlds.analyze(text)
    found = [each.message for each in report.diagnostics if each.code == "early-stage"]
    assert report.complete == (not found)
    return found[0] if found else None


@pytest.mark.parametrize("name", ["naive_transpose_no_padding", "blog_lds_bandwidth_plain"])
def test_gluons_first_files_are_told_whatever_their_names(name):
    for stage in ("source", "glir"):
        assert ".source or .glir" in warning(stages(name)[stage])
    assert warning(stages(name)["ttgir"]) is None


@pytest.mark.parametrize("stage", ["source", "ttir"])
def test_ttir_with_a_barrier_is_refused(stage):
    with pytest.raises(gfxlds.InputError, match="this is TTIR"):
        gfxlds.analyze(stages("spin_lock_sum")[stage])


@pytest.mark.parametrize(
    ("name", "before", "evidence"),
    [
        ("matmul_descriptor", "TritonAMDGPUScheduleLoops", "tt.descriptor_load"),
        ("matmul_tn_fp8", "TritonAMDGPUAccelerateMatmul", "operand of a dot"),
        ("matmul_nn_fp16", "TritonAMDGPUPipeline", "not yet pipelined"),
        ("matmul_tn_fp8", "TritonGPUReduceDataDuplication", "operand of a dot"),
        ("dot_scaled_fp8_fp4", "TritonAMDGPUAccelerateMatmul", "no WMMA or MFMA layout"),
    ],
)
def test_a_dump_between_passes_is_told_without_its_banner(name, before, evidence):
    assert evidence in warning(stages(name)[before].partition("\n")[2])
    assert warning(stages(name)["ttgir"]) is None


def test_a_banner_tells_what_the_ops_do_not():
    assert "before the pass TritonGPUCoalesce" in warning(
        stages("spin_lock_sum")["TritonGPUCoalesce"]
    )
    assert warning(stages("spin_lock_sum")["TritonAMDFoldTrueCmpI"]) is None
