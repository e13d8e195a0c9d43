"""`tune --patch` on Gluon as people write it: the result compiles to the predicted figures."""

import runpy
import subprocess

import pytest

import gfxlds
from tests.support import needs_triton

pytestmark = needs_triton

HEAD = """\
from triton.experimental import gluon
import triton.experimental.gluon.language as ttgl
from triton.experimental.gluon.language.amd.gfx1250 import tdm, wmma
from triton.language.core import _aggregate as aggregate
"""
BODY = """
    acc = ttgl.zeros([BM, BN], ttgl.float32, MMA)
    for k in range(0, K, BK):
        tdm.async_load(a_desc, [0, k], a_tile)
        tdm.async_load(b_desc, [k, 0], b_tile)
        tdm.async_wait(0)
        lhs = a_tile.load(ttgl.DotOperandLayout(0, MMA, 8))
        rhs = b_tile.load(ttgl.DotOperandLayout(1, MMA, 8))
        acc = wmma(lhs, rhs, acc)
    rows = ttgl.arange(0, BM, ttgl.SliceLayout(1, MMA))
    columns = ttgl.arange(0, BN, ttgl.SliceLayout(0, MMA))
    ttgl.store(c + rows[:, None] * BN + columns[None, :], acc)
"""
SIGNATURE = """
@gluon.jit
def kernel(a, b, c, K, BM: ttgl.constexpr, BN: ttgl.constexpr, BK: ttgl.constexpr):
"""
WMMA = "ttgl.amd.AMDWMMALayout(3, True, [[0, 1], [1, 0]], [], [16, 16, 32])"
PLAIN = "ttgl.SwizzledSharedLayout(1, 1, 1, [1, 0])"

SHARED_VARIABLE = f"""{HEAD}{SIGNATURE}\
    MMA: ttgl.constexpr = {WMMA}
    SMEM: ttgl.constexpr = {PLAIN}
    a_desc = tdm.make_tensor_descriptor(a, [BM, K], [K, 1], [BM, BK], SMEM)
    b_desc = tdm.make_tensor_descriptor(b, [K, BN], [BN, 1], [BK, BN], SMEM)
    a_tile = ttgl.allocate_shared_memory(ttgl.float16, [BM, BK], SMEM)
    b_tile = ttgl.allocate_shared_memory(ttgl.float16, [BK, BN], SMEM){BODY}"""
HELPER = f"""{HEAD}
@gluon.jit
def staged(pointer, shape, strides, ROWS: ttgl.constexpr, COLS: ttgl.constexpr, L: ttgl.constexpr):
    if ROWS > 1:
        desc = tdm.make_tensor_descriptor(pointer, shape, strides, [ROWS, COLS], layout=L)
    else:
        desc = tdm.make_tensor_descriptor(pointer, shape, strides, [2, COLS], layout=L)
    return desc

@gluon.constexpr_function
def plain():
    return {PLAIN}

MMA = ttgl.constexpr({WMMA})
{SIGNATURE}\
    A_LAYOUT: ttgl.constexpr = plain()
    a_desc = staged(a, (BM, K), (K, 1), BM, BK, A_LAYOUT)
    b_desc = staged(b, (K, BN), (BN, 1), BK, BN, L=plain())
    a_tile = ttgl.allocate_shared_memory(a_desc.dtype, a_desc.block_shape, a_desc.layout)
    b_tile = ttgl.allocate_shared_memory(b_desc.dtype, b_desc.block_shape, b_desc.layout){BODY}"""
CONFIG_CLASS = f"""{HEAD}
@aggregate
class Config:
    smem: ttgl.constexpr
    mma: ttgl.constexpr

    @gluon.constexpr_function
    def __init__(self):
        self.smem = ttgl.constexpr({PLAIN})
        self.mma = ttgl.constexpr(
            ttgl.amd.AMDWMMALayout(3, True, warp_bases=[[0, 1], [1, 0]], instr_shape=[16, 16, 32])
        )
{SIGNATURE}\
    cfg = Config()
    MMA: ttgl.constexpr = cfg.mma
    a_desc = tdm.make_tensor_descriptor(a, [BM, K], [K, 1], [BM, BK], cfg.smem)
    b_desc = tdm.make_tensor_descriptor(b, [K, BN], [BN, 1], [BK, BN], cfg.smem)
    a_tile = ttgl.allocate_shared_memory(ttgl.float16, [BM, BK], cfg.smem)
    b_tile = ttgl.allocate_shared_memory(ttgl.float16, [BK, BN], cfg.smem){BODY}"""
ARGUMENTS = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "K": 512, "BM": 128, "BN": 128, "BK": 64}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))


def compiled(path):
    return gfxlds.compile_kernel(runpy.run_path(str(path))["kernel"], ARGUMENTS, num_warps=4)


def tuned(folder, source, **options):
    (path := folder / "gemm.py").write_bytes(source.encode())
    return path, gfxlds.tune(compiled(path), build=False, **options)


@pytest.mark.parametrize(
    "source",
    [SHARED_VARIABLE, HELPER, CONFIG_CLASS, SHARED_VARIABLE.replace("\n", "\r\n").rstrip()],
    ids=["shared variable", "helper", "config class", "CRLF, and no last newline"],
)
def test_the_patched_kernel_is_the_tuned_one(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    path, tuning = tuned(tmp_path, source, fewest_cycles=True)
    assert [each.kind for each in tuning.changes] == ["wmma", "buffer", "buffer"]
    subprocess.run(["git", "apply", "-"], input=tuning.patch.encode(), check=True)
    after, wanted = gfxlds.analyze(compiled(path)), tuning.after
    assert (after.lds_bytes, after.hot_loop.cycles) == (wanted.lds_bytes, wanted.hot_loop.cycles)
    assert after.hot_loop.cycles < tuning.before.hot_loop.cycles


def test_a_change_names_its_line_its_layouts_and_the_variable_to_split(tmp_path):
    _, tuning = tuned(tmp_path, SHARED_VARIABLE, only=["b_tile"])
    (change,) = tuning.changes
    assert "b_tile = " in SHARED_VARIABLE.splitlines()[change.source_line - 1]
    assert (change.written, change.gluon_before) == ("SMEM", PLAIN.replace("ttgl", "gl"))
    assert "[BK, BN]" in change.gluon_after
    assert any(note.startswith("Split SMEM: it also serves a_tile") for note in change.notes)
    assert "a_tile" not in "".join(line for line in tuning.patch.splitlines() if line[0] in "+-")


def test_a_helpers_argument_is_changed_where_it_is_given_and_in_the_callers_names(tmp_path):
    _, tuning = tuned(tmp_path, HELPER, only=["a_tile"])
    removed = [line for line in tuning.patch.splitlines()[2:] if line.startswith("-")]
    assert removed == ["-    A_LAYOUT: ttgl.constexpr = plain()"] and "[BM, BK]" in tuning.patch


def test_a_source_that_has_moved_on_gets_no_patch(tmp_path):
    (path := tmp_path / "gemm.py").write_text(SHARED_VARIABLE)
    kernel = compiled(path)
    path.write_text("\n" * 40 + SHARED_VARIABLE)
    tuning = gfxlds.tune(kernel, build=False)
    assert tuning.patch is None and "not found in the kernel's source" in tuning.not_patched


def test_a_buffer_that_borrows_anothers_layout_gets_its_own(tmp_path, monkeypatch):
    source = SHARED_VARIABLE.replace("[BK, BN], SMEM", "[BK, BN], a_desc.layout")
    monkeypatch.chdir(tmp_path)
    path, tuning = tuned(tmp_path, source, only=["b_tile"])
    assert "borrows a layout" in tuned(tmp_path, source, only=["a_tile"])[1].not_patched
    subprocess.run(["git", "apply", "-"], input=tuning.patch.encode(), check=True)
    assert gfxlds.analyze(compiled(path)).hot_loop.cycles == tuning.after.hot_loop.cycles


def test_another_kernels_wmma_layout_is_not_patched(tmp_path):
    hidden = "import types\nmade = getattr(ttgl.amd, 'AMDWMMALayout')\n"
    hidden += "cfgs = types.ModuleType('cfgs')\n"
    hidden += f"cfgs.MMA = ttgl.constexpr(made{WMMA[WMMA.index('(') :]})\n"
    source = SHARED_VARIABLE.replace(WMMA, "cfgs.MMA").replace(SIGNATURE, hidden + SIGNATURE)
    _, tuning = tuned(tmp_path, f"{source}\ndef other():\n    return {WMMA}\n", fewest_cycles=True)
    assert tuning.patch is None and "where the WMMA layout" in tuning.not_patched
