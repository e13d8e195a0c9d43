"""Scratch, loads, stores and the tuner's layouts, against the Triton that Python imports."""

import random
import re
import runpy
import subprocess

import pytest
from xdsl.dialects.builtin import TensorType

import gfxlds
from gfxlds.advice.tuning.gluon import gluon_of
from gfxlds.advice.what_if import encoding_from_gluon
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.syntax import parse_module, print_module
from gfxlds.interop.building import installed_version
from gfxlds.layout.registers import DotOperand, Wmma
from gfxlds.target import TARGETS
from gfxlds.target.releases import nearest_release
from tests.support import needs_triton, sweep
from tools.cdna.comparison import ours, tritons
from tools.generators import accesses, scratch
from tools.oracle import TritonRefused, ask

pytestmark = needs_triton

CHIPS = ("gfx942", "gfx950", "gfx1250")
GENERATORS = {
    "conversions": (scratch.random_conversion, 9),
    "reductions": (scratch.random_reduction, 4),
    "scans": (scratch.random_scan, 2),
    "gathers": (scratch.random_gather, 2),
    "histograms": (scratch.random_histogram, 1),
    "atomics": (scratch.random_atomic, 3),
    "accesses": (lambda rng, chip: accesses.random_access_kernel(rng.random(), chip), 4),
}
"""Each kind of random module, and how many are compared for each chip in a quick run."""
MAX_REGISTERS = 16
"""Triton takes minutes over some modules with more registers in a tensor."""


@pytest.fixture(scope="module")
def release():
    return nearest_release(installed_version())


def without_results(text):
    """Use the function's results in place of returning them, which Triton 3.6 cannot lower."""
    if not (returned := re.search(r"\) -> \(.*\) \{\n", text)):
        return text
    uses = (
        f'%kept{result.index} = tt.elementwise_inline_asm "" '
        '{constraints = "=v,v", packed_element = 1 : i32, pure = false} '
        f"%y#{result.index} : {result.type} -> {result.type}\n"
        for result in scratch.subject(text).results
    )
    return re.sub("tt.return %.*", "".join(uses) + "tt.return", text.replace(returned[0], ") {\n"))


def is_small(text):
    function = parse_module(text).body.ops.first
    values = (value for op in function.walk() for value in (*op.operands, *op.results))
    tensors = (value.type for value in values if isinstance(value.type, TensorType))
    return all(tensor_layout(tensor).in_size("register") <= MAX_REGISTERS for tensor in tensors)


def is_interleaved(text):
    """Whether the lane or warp bases of an op's operand return to a dimension that they left."""
    layout = tensor_layout(scratch.subject(text).operands[0].type)
    for level in ("lane", "warp"):
        dims = [basis.index(max(basis)) for basis in layout.bases(level) if any(basis)]
        if dims != sorted(dims, key=dims.index):
            return True
    return False


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("kind", GENERATORS)
def test_random_ops_have_tritons_bytes_instructions_barriers_and_addresses(release, kind, chip):
    generate, quick = GENERATORS[kind]
    wanted, compared = sweep(quick, 15 * quick), 0
    for seed in range(100 * wanted):
        text = generate(random.Random(seed), TARGETS[chip]).replace("f8E4M3FN", "i8")
        if not is_small(text):
            continue
        # Triton 3.7 shares a WMMA operand out differently in a cluster.
        if "dot_op" in text and "CGALayout" in text and not release.splits_scratch_in_cluster:
            continue
        # The older reduction takes the wrong lanes in such a layout.
        if kind == "reductions" and not release.reduces_by_conversion and is_interleaved(text):
            continue
        text = print_module(parse_module(without_results(text)), syntax=release, locations=False)
        try:
            theirs = tritons(ask(text, addresses=True))
        except TritonRefused:  # the generators use all of the newest release's layouts and ops
            continue
        report = gfxlds.analyze(text, triton=release.version)
        if any(finding.code == "misaddressed-access" for finding in report.diagnostics):
            assert ours(report, addresses=True)["addresses"] != theirs["addresses"], text
            continue
        if report.warps == 1:  # the oracle counts before LLVM, which removes a lone warp's barriers
            theirs["barriers"] = []
        assert ours(report, addresses=True) == theirs, text
        if (compared := compared + 1) == wanted:
            break
    assert compared == wanted


SOURCE = """\
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.gfx1250 import wmma


@gluon.jit
def product(a, b, c, N: gl.constexpr):
    ROWS: gl.constexpr = gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])
    SHARED: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    MMA: gl.constexpr = {mma}
    offsets = gl.arange(0, N, gl.SliceLayout(1, ROWS))[:, None] * N
    offsets += gl.arange(0, N, gl.SliceLayout(0, ROWS))[None, :]
    a_tile = gl.allocate_shared_memory(gl.float16, [N, N], SHARED)
    b_tile = gl.allocate_shared_memory(gl.float16, [N, N], SHARED)
    a_tile.store(gl.load(a + offsets))
    b_tile.store(gl.load(b + offsets))
    lhs = a_tile.load(gl.DotOperandLayout(0, MMA, 8))
    rhs = b_tile.load(gl.DotOperandLayout(1, MMA, 8))
    acc = wmma(lhs, rhs, gl.zeros([N, N], gl.float32, MMA))
    gl.store(c + offsets, gl.convert_layout(acc, ROWS))


@gluon.jit
def transpose(a, b, c, N: gl.constexpr):
    ROWS: gl.constexpr = gl.BlockedLayout([1, 8], [4, {lanes} // 4], [4, 1], [1, 0])
    SHARED: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    offsets = gl.arange(0, N, gl.SliceLayout(1, ROWS))[:, None] * N
    offsets += gl.arange(0, N, gl.SliceLayout(0, ROWS))[None, :]
    tile = gl.allocate_shared_memory(gl.float16, [N, N], SHARED)
    tile.store(gl.load(a + offsets))
    gl.store(b + offsets, tile.permute([1, 0]).load(ROWS))
"""
ALONG_ROWS = Wmma(3, True, (), ((1, 0), (2, 0)), (16, 16, 32), (), 2)


@pytest.mark.parametrize(
    ("name", "chip"), [("product", "gfx1250"), ("transpose", "gfx1250"), ("transpose", "gfx950")]
)
def test_a_patched_kernel_compiles_to_what_the_tuner_promised(
    release, name, chip, tmp_path, monkeypatch
):
    def compiled():
        kernel = runpy.run_path(str(tmp_path / "kernels.py"))[name]
        arguments = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "N": 64}
        return gfxlds.compile_kernel(kernel, arguments, target=chip)

    monkeypatch.chdir(tmp_path)
    source = SOURCE.format(mma=gluon_of(ALONG_ROWS, release), lanes=TARGETS[chip].lanes)
    (tmp_path / "kernels.py").write_text(source)
    tuning = gfxlds.tune(compiled(), fewest_cycles=True, build=False)
    assert tuning.patch, tuning.not_patched
    subprocess.run(["git", "apply", "-"], input=tuning.patch.encode(), check=True)
    patched = compiled()
    report = gfxlds.analyze(patched)
    assert report.lds_bytes == tuning.after.lds_bytes == patched.metadata.shared
    assert report.weighted_cycles == tuning.after.weighted_cycles < tuning.before.weighted_cycles
    assert ours(report, addresses=True) == tritons(ask(patched.asm["ttgir"], addresses=True))


def test_gluons_wmma_layout_is_written_and_read_back(release):
    from triton.experimental.gluon import language as gl

    tiled = Wmma(3, True, ((0, 1),), ((0, 2), (1, 0)), (16, 16, 32), (), 2)
    for encoding in (ALONG_ROWS, DotOperand(1, tiled, 8)):
        assert encoding_from_gluon(eval(gluon_of(encoding, release), {"gl": gl})) == encoding
