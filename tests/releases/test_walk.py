"""The README's walk, `enable`, `--kernel` and builds, under whichever Triton Python imports."""

import json
import subprocess

import pytest

from tests.integration.capture.programs import Folder
from tests.integration.patch.kernels import DIRECT_LOADS
from tests.support import ROOT, needs_triton

pytestmark = needs_triton

# The example's own `__main__` block would import torch, which takes longer than all the rest.
LAUNCH = """
    a, b = (Tensor(np.random.randint(-2, 3, (128, 128)).astype(np.float16)) for _ in "ab")
    c = Tensor(np.zeros((128, 128), np.float16))
    gemm[(1, 1)](a, b, c, 128, 128, 128)
    assert (c.array == a.array.astype(np.float32) @ b.array).all()
    print(triton.__version__)
"""
TENSOR = """
import numpy as np
import triton


class Tensor:
    def __init__(self, array):
        self.array, self.dtype, self.shape = array, array.dtype, array.shape

    def data_ptr(self):
        return self.array.ctypes.data

    def ptr_range(self):  # which lets Triton use buffer ops
        return self.array.nbytes

"""


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def example(folder):
    """Return the README's example, in the words of the installed Gluon."""
    kernel = (ROOT / "examples/naive_gemm.py").read_text().partition("if __name__")[0]
    probe = "from triton.experimental.gluon.language import amd; print(dir(amd.AMDWMMALayout))"
    if "tiles_per_warp" in folder.python("-c", probe).out:  # Triton 3.6
        kernel = kernel.replace("[[0, 1], [1, 0]], []", "[2, 2]").replace(".to(gl.int32)", "")
    return kernel


def test_the_readmes_walk(folder):
    folder.write(LAUNCH, prelude=example(folder) + TENSOR)
    first = folder.gfxlds("capture", "main.py")
    assert first.code == 0, first.err
    before = folder.gfxlds("report", "captured/gemm.ttgir", "--json").json
    described = json.loads((folder.path / "captured/gemm.json").read_text())
    assert described["triton_version"] == first.out.split()[0]
    assert described["shared"] == before["lds_bytes"]

    patch = folder.gfxlds("tune", "captured/gemm.ttgir", "--patch")
    assert patch.code == 0, patch.err
    subprocess.run(["patch", "-p1"], cwd=folder.path, input=patch.out, text=True, check=True)
    second = folder.gfxlds("capture", "main.py")
    assert second.code == 0, second.err
    assert "bank-conflict" in first.out and "bank-conflict" not in second.out


def test_a_patch_of_direct_loads_compiles(folder):
    folder.write(DIRECT_LOADS, prelude="")
    kernel = "main.py", "--kernel", "kernel", "--target", "gfx950", "--arg", "a,b=*fp16"
    arguments = *kernel, "--arg", "c=*fp32", "--arg", "BM,BN=128", "--arg", "BK=64"
    patch = folder.gfxlds("tune", *arguments, "--patch", "--no-build")
    assert patch.code == 0 and patch.out, patch.err
    subprocess.run(["patch", "-p1"], cwd=folder.path, input=patch.out, text=True, check=True)
    patched = folder.gfxlds("dump", *arguments)
    assert patched.code == 0, patched.err


TUNED = """
    import gfxlds

    Tensor.ptr_range = lambda tensor: tensor.array.nbytes


    @gluon.jit
    def turn(src, dst, n):
        down: gl.constexpr = gl.BlockedLayout([1, 1], [32, 2], [1, 4], [0, 1])
        across: gl.constexpr = gl.BlockedLayout([1, 1], [2, 32], [4, 1], [1, 0])
        tile = gl.allocate_shared_memory(gl.float32, [32, 32], gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
        rows = gl.arange(0, 32, gl.SliceLayout(1, across))[:, None]
        places = rows * 32 + gl.arange(0, 32, gl.SliceLayout(0, across))[None, :]
        total = gl.zeros([32, 32], gl.float32, down)
        for _ in range(n):
            tile.store(gl.amd.cdna3.buffer_load(src, places))
            total += tile.load(down)
        gl.amd.cdna3.buffer_store(gl.convert_layout(total, across), dst, places)


    before = turn[(1,)](x, y, 2)
    gfxlds.enable(tune=True)
    after = turn[(1,)](x, y, 3)
    assert (y.array == 3 * x.array).all()
    assert "amdg.buffer_load" in after.asm["ttgir"] and after.hash != before.hash
    assert gfxlds.analyze(after).hot_loop.cycles < gfxlds.analyze(before).hot_loop.cycles
    gfxlds.disable()
    assert turn[(1,)](x, y, 2) is before
"""  # noqa: E501


def test_enable_tunes_a_kernel_with_buffer_ops(folder):
    outcome = folder.capture(TUNED, "--target", "gfx942")
    assert outcome.code == 0 and "gfxlds: tuned turn" in outcome.err, outcome.err


HOST_DESCRIPTORS = """
    from triton.tools.tensor_descriptor import TensorDescriptor
    import gfxlds


    @triton.jit
    def double(src, dst):
        dst.store([0, 0], 2 * src.load([0, 0]))


    tiles = [TensorDescriptor(tensor, [32, 32], [32, 1], [32, 32]) for tensor in (x, y)]
    compiled = double[(1,)](*tiles)
    assert (y.array == 2 * x.array).all()
    y.array[:] = 0
    gfxlds.run(compiled, 1, {"src": x.array, "dst": y.array})
    assert (y.array == 2 * x.array).all()
"""


def test_host_descriptors_run_and_are_recorded(folder):
    outcome = folder.capture(HOST_DESCRIPTORS, "--target", "gfx950")
    assert outcome.code == 0, outcome.err
    (launch,) = json.loads((folder.path / "captured/double.json").read_text())["launches"]
    assert launch["array_bytes"] == {"src": 4096, "dst": 4096}
    assert "bad-launch" not in outcome.err


def test_a_function_is_compiled_built_and_searched(folder):
    folder.write("")
    arguments = "--arg", "src,dst=*fp16<2G", "--arg", "B=32", "--target", "gfx942"
    dumped = folder.gfxlds("dump", "main.py", "--kernel", "flip", *arguments, "-o", "flip.ttgir")
    assert dumped.code == 0 and "amdg.buffer_load" in (folder.path / "flip.ttgir").read_text()
    built = folder.gfxlds("report", "flip.ttgir", "--build", "--json")
    assert built.code == 0 and built.json["registers"]["vgprs"] > 0, built.err
    search = "--kernel", "flip", *arguments, "--launch-options", "--json"
    searched = folder.gfxlds("tune", "main.py", *search)
    assert searched.code == 0, searched.err
    assert len(searched.json["configs"]) > 1
