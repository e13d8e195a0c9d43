"""`gfxlds.enable` and `disable`."""

import re
import runpy
import warnings
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import gfxlds
from gfxlds.interop.driver import answering_for
from gfxlds.target import TARGETS
from tests.apart import imports_triton
from tests.integration.capture.programs import Folder
from tests.support import ROOT, needs_triton
from tools.references import check


def naive_gemm():
    return runpy.run_path(str(ROOT / "examples/naive_gemm.py"))["gemm"]


def warned(action):
    with warnings.catch_warnings(record=True) as found:
        warnings.simplefilter("always")
        result = action()
    return result, [each for each in found if "gfxlds" in str(each.message)]


@imports_triton
def test_a_tuned_kernel_is_as_predicted_and_computes_the_same():
    from tools.corpus.kernels import cases

    kernel, arguments, options = cases("core")["attention_bwd_d64"]
    before = gfxlds.analyze_kernel(kernel, arguments, **options)
    gfxlds.enable(tune=True)
    compiled, _ = warned(lambda: gfxlds.compile_kernel(kernel, arguments, **options))
    after = gfxlds.analyze(compiled)
    assert after.hot_loop.cycles < before.hot_loop.cycles
    assert compiled.metadata.shared == after.lds_bytes
    predicted = sum((Counter(row.instructions) for row in after.accesses), Counter())
    emitted = Counter(re.findall(r"(?m)^\s*(ds_\w+)", compiled.asm["amdgcn"]))
    for wide in ("ds_load_b128", "ds_load_tr16_b128"):  # LLVM pairs and merges narrower ones
        assert emitted[wide] == predicted[wide]
    check("attention_bwd_d64", compiled.asm["ttgir"])


@imports_triton
def test_findings_name_the_kernels_line_and_earlier_hooks_stay():
    from triton import knobs

    heard = []

    def earlier(*args):
        heard.append(len(args))
        return None if args else ("key", "hash")

    def listener(**told):
        heard.append("listener")

    knobs.runtime.add_stages_inspection_hook, knobs.compilation.listener = earlier, listener
    gfxlds.enable(tune=True)
    gfxlds.enable()
    assert knobs.runtime.add_stages_inspection_hook() == ("key", "hash")
    _, found = warned(lambda: gfxlds.compile_kernel(naive_gemm()))
    conflict = next(each for each in found if "[bank-conflict]" in str(each.message))
    assert ".load(" in open(conflict.filename).readlines()[conflict.lineno - 1]  # noqa: SIM115
    assert {0, 5, "listener"} == set(heard)
    gfxlds.disable()
    gfxlds.disable()
    assert knobs.runtime.add_stages_inspection_hook is earlier
    assert knobs.compilation.listener is listener


@imports_triton
def test_a_failure_of_gfxlds_warns_once_and_leaves_the_kernel():
    plain = gfxlds.compile_kernel(naive_gemm()).asm["ttgir"]
    gfxlds.enable(tune=True)
    gfxlds.api.tune = lambda *args, **options: 1 / 0
    built, found = warned(lambda: [gfxlds.compile_kernel(naive_gemm()) for _ in "ab"])
    assert [each.asm["ttgir"] for each in built] == [plain] * 2
    assert ["ZeroDivisionError" in str(each.message) for each in found] == [True]


@imports_triton
def test_an_old_triton_is_left_alone():
    import triton

    triton.__version__ = "3.5.1"
    _, found = warned(lambda: [gfxlds.enable(tune=True) for _ in "ab"])
    assert len(found) == 1 and "3.5.1" in str(found[0].message)
    assert triton.knobs.runtime.add_stages_inspection_hook is None
    with pytest.raises(gfxlds.InputError, match=r"3\.5\.1.*\[triton-too-old\]"):
        gfxlds.compile_kernel(naive_gemm())


@pytest.mark.parametrize("version", ["3.10.0", "3.9.0+rocm7.2.git1a2b"])
@imports_triton
def test_a_newer_triton_or_a_fork_is_accepted(version):
    import triton

    triton.__version__ = version
    gfxlds.enable()
    _, found = warned(lambda: gfxlds.compile_kernel(naive_gemm()))
    assert any("[bank-conflict]" in str(warning.message) for warning in found)


@imports_triton
def test_a_hook_that_replaces_ours_shares_no_cache_entry_with_it():
    from triton import knobs

    def compiled_hash():
        return gfxlds.compile_kernel(naive_gemm()).hash

    plain = compiled_hash()
    gfxlds.enable(tune=True)
    gfxlds.api.tune = lambda *args, **options: SimpleNamespace(changed=False)
    tuned = compiled_hash()
    knobs.runtime.add_stages_inspection_hook = lambda *args: ("", "")
    assert len({plain, tuned, compiled_hash()}) == 3
    knobs.runtime.add_stages_inspection_hook = None
    assert compiled_hash() == plain


HOST_DESCRIPTOR = """
    from triton.experimental.gluon.amd.gfx1250 import TensorDescriptor
    import gfxlds

    PLAIN = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))

    @gluon.jit
    def columns(src, dst, n):
        down: gl.constexpr = gl.BlockedLayout([1, 1], [32, 1], [1, 4], [0, 1])
        across: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])
        given = gl.allocate_shared_memory(gl.float32, [32, 32], PLAIN)
        own = gl.allocate_shared_memory(gl.float32, [32, 32], PLAIN)
        total = gl.zeros([32, 32], gl.float32, across)
        for _ in range(n):
            tdm.async_load(src, [0, 0], given)
            tdm.async_wait(0)
            own.store(given.load(down))
            total += own.load(across)
        rows = gl.arange(0, 32, gl.SliceLayout(1, across))[:, None]
        gl.store(dst + rows * 32 + gl.arange(0, 32, gl.SliceLayout(0, across))[None, :], total)

    tiles = TensorDescriptor(x, [32, 32], [32, 1], [32, 32], PLAIN.value)
    before = columns[(1,)](tiles, y, 2)
    gfxlds.enable(tune=True)
    after = columns[(1,)](tiles, y, 3)
    assert (y.array == 3 * x.array).all()
    assert after.metadata.tensordesc_meta == before.metadata.tensordesc_meta
    assert gfxlds.analyze(after).hot_loop.cycles < gfxlds.analyze(before).hot_loop.cycles
    gfxlds.disable()
    assert columns[(1,)](tiles, y, 2) is before
"""


@needs_triton
def test_a_host_descriptor_keeps_its_layout_and_the_rest_is_tuned(folder):
    outcome = folder.capture(HOST_DESCRIPTOR, "--run")
    assert outcome.code == 0 and "gfxlds: tuned columns" in outcome.err, outcome.err


@pytest.mark.parametrize("target", TARGETS)
@imports_triton
def test_each_chip_is_tuned(target, tmp_path):
    names = runpy.run_path(str(Folder(tmp_path).write("")))
    a, b, c = (names[name].array for name in "abc")
    arguments = {"a": a, "b": b, "c": c, "K": 256, "BM": 64, "BK": 64}
    gfxlds.enable(tune=True)
    compiled, found = warned(
        lambda: gfxlds.compile_kernel(names["matmul"], arguments, target=target)
    )
    assert not [each for each in found if "as it was" in str(each.message)]
    report = gfxlds.analyze(compiled)
    assert (report.target, report.lds_bytes) == (target, compiled.metadata.shared)
    gfxlds.run(compiled, 1, arguments)
    np.testing.assert_array_equal(c, names["product"])


@imports_triton
def test_a_kernel_from_tritons_cache_is_reported_too():
    from triton import knobs
    from triton.runtime.jit import MockTensor

    hits, half = [], MockTensor("float16")
    knobs.compilation.listener = lambda cache_hit, **rest: hits.append(cache_hit)
    for _ in "ab":
        gfxlds.enable()
        with answering_for(TARGETS["gfx1250"]):
            _, found = warned(lambda: naive_gemm().warmup(*[half] * 3, 256, 256, 256, grid=(1,)))
        assert any("[bank-conflict]" in str(each.message) for each in found)
    assert hits == [False, True]
