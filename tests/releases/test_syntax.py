"""The Triton that Python imports is recognised, and reads what gfxlds prints for it."""

import pytest

import gfxlds
from gfxlds.interop.building import installed_version
from gfxlds.target.releases import nearest_release
from tests.commands import gfxlds as command
from tests.support import needs_triton
from tools import oracle

pytestmark = needs_triton

SOURCE = """
import triton
import triton.language as tl


@triton.jit
def kernel(a, b, c, n):
    rows, cols = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    acc = tl.zeros((64, 64), tl.float32)
    for k in range(n):
        lhs = tl.load(a + rows * 64 + cols + k * 4096, cache_modifier=".cg")
        rhs = tl.load(b + rows * 64 + cols + k * 4096, eviction_policy="evict_last")
        acc = tl.dot(lhs, rhs, acc)
    tl.store(c + rows * 64 + cols, acc, cache_modifier=".cs")
    tl.debug_barrier()
    tl.atomic_add(c + tl.arange(0, 64), tl.sum(acc, 0))
"""


@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1250"])
def test_triton_reads_what_gfxlds_prints(tmp_path, chip):
    (script := tmp_path / "kernel.py").write_text(SOURCE)
    types = ["--arg", "a=*fp16<2G", "--arg", "b=*fp16", "--arg", "c=*fp32<2G"]
    dumped = command("dump", script, "--target", chip, *types).out
    assert "cg" in dumped and "evict_last" in dumped
    module = gfxlds.parse(dumped, triton=installed_version())
    report = gfxlds.analyze(module)
    assert report.predicts == str(nearest_release(installed_version()))
    guessed = gfxlds.print_module(gfxlds.parse(dumped))
    for text in guessed, gfxlds.print_module(module):
        reprinted = oracle.call("tools.oracle.reading:reprint", text)
        assert "cg" in reprinted and "evict_last" in reprinted
    tuning = gfxlds.tune(module, build=False)
    assert oracle.ask(tuning.ttgir, allocate_only=True)["lds_bytes"] == tuning.after.lds_bytes
