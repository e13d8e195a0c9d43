"""Compiling Python kernels for gfx1250, from the API and from the command line."""

import re
import runpy
import sys

import numpy as np
import pytest

import gfxlds
from tests.apart import imports_triton
from tests.commands import gfxlds as command
from tests.integration.capture.programs import Folder
from tests.support import ROOT, needs_triton

KERNELS = """\
import triton
import triton.language as tl

EDGE = 32
print("importing")


@triton.jit
def places(B: tl.constexpr):
    return tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]


@triton.autotune([triton.Config({"B": 16})], key=[])
@triton.jit
def flip(src, dst, n, scale, B: tl.constexpr):
    tl.store(dst + n + places(B), tl.trans(tl.load(src + places(B))) * scale)


if __name__ == "__main__":
    raise SystemExit("this needs a GPU")
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
    (tmp_path / "kernels.py").write_text(KERNELS)
    return tmp_path / "kernels.py"


def test_without_triton_the_message_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(gfxlds.InputError, match=r"needs Triton.*\[triton-missing\]"):
        gfxlds.analyze_kernel(print)


@imports_triton
def test_sample_values_stand_for_their_types(script):
    flip, array = runpy.run_path(str(script))["flip"], np.zeros(4, np.float16)
    by_value = {"src": array, "dst": array, "n": 3, "scale": 0.5, "B": 64}
    by_type = {"src": "*fp16<2G", "dst": "*fp16<2G", "n": "i32?", "scale": "fp32", "B": 64}
    first, second = (gfxlds.compile_kernel(flip, each, num_warps=2) for each in (by_value, by_type))
    assert first.asm["ttgir"] == second.asm["ttgir"]
    report = gfxlds.analyze(first)
    assert (report.warps, report.lds_bytes) == (2, first.metadata.shared) and report.lds_bytes


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, "flip needs a value for B"),
        ({"B": 16, "m": 1}, "flip has no parameter m"),
        ({"B": 16, "src": "*fp17"}, r"'\*fp17' is not one of Triton's types"),
        ({"B": 16}, r"kernels.py:\d+:1: error: Triton cannot compile flip: "),
    ],
)
@imports_triton
def test_bad_arguments_are_input_errors(script, arguments, complaint):
    with pytest.raises(gfxlds.InputError, match=complaint):
        gfxlds.compile_kernel(runpy.run_path(str(script))["flip"], arguments)


@imports_triton
def test_a_changed_global_layout_is_not_served_from_tritons_cache(script):
    source = (ROOT / "examples/naive_gemm.py").read_text().replace(", SA)", ", a_ring_layout)")
    source = source.replace("    SA: gl.constexpr = a_ring_layout,\n", "")
    padded = "PaddedSharedLayout.with_identity_for([[128, 8]], [128, 64], [1, 0])"
    sizes = []
    for text in (source, source.replace("SwizzledSharedLayout(1, 1, 1, [1, 0])", padded, 1)):
        script.write_text(text)
        sizes.append(gfxlds.analyze_kernel(runpy.run_path(str(script))["gemm"]).lds_bytes)
    assert sizes == [65536, 67568]


@needs_triton
def test_dump_finds_the_kernel_and_keeps_its_prints_out_of_the_ttgir(script):
    arguments = ("src,dst=*fp32", "scale=1.5", "B=2 * EDGE", "num_warps=8")
    outcome = command("dump", script, *(f"--arg={each}" for each in arguments))
    assert (outcome.code, outcome.err) == (0, "importing\n")
    report = gfxlds.analyze(outcome.out)
    assert (report.kernel, report.warps) == ("flip", 8) and "tensor<64x64xf32" in outcome.out


@needs_triton
@pytest.mark.parametrize(
    ("ending", "flag", "complaint"),
    [
        ("", "--kernel=flop", "pass --kernel with one of places, flip"),
        ("", "--arg=B=edge", "the value of B, edge, raised NameError"),
        ("1 / 0", "--kernel=flip", "kernels.py:21:1: error: importing the file raised ZeroDiv"),
        ("import os; os._exit(7)", "--kernel=flip", "ended with status 7"),
    ],
)
def test_a_file_that_fails_gives_a_diagnostic(script, ending, flag, complaint):
    script.write_text(KERNELS + ending)
    outcome = command("dump", script, flag)
    assert (outcome.code, outcome.out) == (2, "") and complaint in outcome.err


AWKWARD = """\
import triton
import triton.language as tl

CHIP = triton.runtime.driver.active.get_current_target().arch


@triton.heuristics({"EVEN": lambda args: args["n"] % 2 == 0})
@triton.jit(do_not_specialize=["fixed"], do_not_specialize_on_alignment=["n"])
def awkward(pair, strides, n, fixed, num_warps: tl.constexpr, EVEN: tl.constexpr):
    places = tl.arange(0, 256 * num_warps) * strides[0] + strides[1] + n + fixed
    tl.store(pair[1] + places, tl.load(pair[0] + places) + EVEN + tl.target_info.is_hip())
"""


@needs_triton
@pytest.mark.parametrize("target", ["gfx1250", "gfx942"])
def test_a_kernel_is_bound_as_its_launch_is(tmp_path, target):
    folder = Folder(tmp_path)
    folder.write(AWKWARD, "library/ops/awkward.py", "from ..sizes import EDGE\n")
    folder.write("EDGE = 8", "library/sizes.py", "")
    launch = """
        from library.ops.awkward import awkward
        x.ptr_range = lambda: 4096
        awkward[(1,)]((x, y), (1, 48), 32, 1, num_warps=8)
    """
    assert folder.capture(launch, "--no-run", "--target", target).code == 0
    given = ("pair=(*fp32<2G, *fp32)", "strides=(1, 48)", "n=32", "fixed=1", "num_warps=EDGE")
    flags = (f"--arg={each}" for each in given)
    dumped = folder.gfxlds("dump", "library/ops/awkward.py", "--target", target, *flags)
    assert dumped.out == (tmp_path / "captured/awkward.ttgir").read_text(), dumped.err


@imports_triton
def test_a_misspelt_option_is_refused_and_no_driver_is_left_behind(script):
    from triton.runtime import driver

    flip = runpy.run_path(str(script))["flip"]
    with pytest.raises(gfxlds.InputError, match="no parameter num_wraps"):
        gfxlds.compile_kernel(flip, {"B": 16}, num_wraps=8)
    assert driver._active is None


@pytest.mark.parametrize(
    ("target", "warps", "waves_per_eu"),
    [("gfx942", 4, 2), ("gfx942", 8, 1), ("gfx950", 8, 6), ("gfx1250", 4, 3), ("gfx1250", 4, 11)],
)
@imports_triton
def test_waves_per_eu_gives_llvms_occupancy(script, target, warps, waves_per_eu):
    flip = runpy.run_path(str(script))["flip"]
    arguments = {"B": 16, "src": "*fp16", "dst": "*fp16"}
    options = {"num_warps": warps, "waves_per_eu": waves_per_eu}
    compiled = gfxlds.compile_kernel(flip, arguments, target=target, **options)
    waves = int(re.search(r"; Occupancy: (\d+)", compiled.asm["amdgcn"])[1])
    for report in (
        gfxlds.analyze(compiled),
        gfxlds.analyze(compiled.asm["ttgir"], options=options),
    ):
        assert report.lds_map.occupancy.workgroups_per_wgp == 4 * waves // warps
