"""How a launch gets from the user, or from a capture, to the facts of an analysis."""

import json
import pickle
import subprocess
import sys
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import gfxlds
from gfxlds.api.launches import find_launch, launch_of, signature_of
from gfxlds.capture.saving import header_of
from gfxlds.report import build
from gfxlds.support.launches import Launch
from tests.commands import gfxlds as command
from tests.support import ROOT, needs_triton


def kernel(parameters="%a: !tt.ptr<f16>, %out: !tt.ptr<f32>, %K: i32, %scale: f32", name="k"):
    return f"""\
#shared = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}}>
module attributes {{"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, \
ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32}} {{
  tt.func public @{name}({parameters}) attributes {{noinline = false}} {{
    tt.return
  }}
}}
"""


def launch_in(source, module, grid, args):
    return find_launch(source, signature_of(source, module), grid, args)


def launch(args, grid=4, text=None):
    text = text or kernel()
    return launch_in(text, gfxlds.parse(text), grid, args)


SMALL = Launch((2, 1, 1), {"K": 64, "scale": 0.5}, {"a": 128, "out": 256}, count=9)
LARGE = Launch((8, 2, 1), {"K": 512, "scale": 0.5}, {"a": 1024, "out": 2048}, count=2)
OVERRIDE = "#ttg.swizzled_shared<{vec = 2, perPhase = 1, maxPhase = 1, order = [1, 0]}>"


def describe(dump, launches):
    description = {
        "name": "k",
        "parameters": ["a", "out", "K", "scale"],
        "constants": {"BLOCK": 64, "stride": 1, "bias": None},
        "launches": launches,
    }
    dump.with_suffix(".json").write_text(json.dumps(description))


@pytest.fixture
def dump(tmp_path):
    (file := tmp_path / "k.ttgir").write_text(kernel())
    describe(file, [SMALL.to_dict(), LARGE.to_dict()])
    return file


@pytest.fixture
def used(monkeypatch):
    """The launch of each report that is built."""
    launches, checks = [], build.KernelChecks

    def noting(kernel, facts=None):
        launches.append(facts and facts.launch)
        return checks(kernel, facts)

    monkeypatch.setattr(build, "KernelChecks", noting)
    return launches


@pytest.mark.parametrize(
    "array",
    [np.zeros((8, 4), np.float16), np.broadcast_to(np.float16(0), (8, 4)), (8, 4), 32, np.int8(32)],
)
def test_only_an_arrays_size_is_needed(array):
    expected = Launch((3, 2, 1), {"K": 7, "scale": 2.0}, {"a": 64, "out": 0})
    assert launch([array, None, np.int32(7), 2], (3, 2)) == expected
    assert launch({"a": array}).array_bytes == {"a": 64}


def test_a_torch_tensor_counts_the_memory_that_it_covers():
    torch = pytest.importorskip("torch")
    whole = torch.empty(64, 32, dtype=torch.float16, device="meta")
    views = whole, whole.T, whole[:, :8], whole[0].expand(64, 32), whole[0].unfold(0, 8, 1)
    sizes = [launch({"a": view}).array_bytes["a"] for view in (*views, whole[:0])]
    assert sizes == [4096, 4096, 1024, 64, 64, 0]


@pytest.mark.parametrize(
    ("grid", "args", "complaint"),
    [
        (0, {}, "the grid must be"),
        ((1, 1, 1, 1), {}, "the grid must be"),
        (2.0, {}, "the grid must be"),
        (True, {}, "the grid must be"),
        (None, {"K": 4}, "has no grid"),
        (1, "K", "a list or a dict"),
        (1, [1, 2], "takes 4 arguments"),
        (1, {"K": 4.0}, "must be an integer"),
        (1, {"K": (4, 4)}, "must be an integer"),
        (1, {"K": 1 << 32}, "32 bits"),
        (1, {"scale": "big"}, "must be a number"),
        (1, {"scale": -(10**5000)}, "must be a number"),
        (1, {"a": -1}, "must be an array"),
        (1, {"a": 2.5}, "must be an array"),
        (1, {"a": ()}, "must be an array"),
        (1, {"k": 1}, "did you mean K?"),
        (1, {"depth": 64}, "no parameter 'depth'"),
        (1, {"K": 4, "scale": 1, "outs": 64}, "did you mean out?"),
        (1, {"K": 4, "scale": 1, "b": np.zeros(4)}, "no parameter 'b'"),
    ],
)
def test_a_bad_launch_is_refused_with_a_fix(grid, args, complaint):
    with pytest.raises(gfxlds.InputError) as caught:
        launch(args, grid)
    assert complaint in str(caught.value) and caught.value.diagnostic.fix


def test_a_plain_dump_ignores_only_what_cannot_be_a_typo():
    assert launch({"K": 4, "stride": 1, "bias": None}).args == {"K": 4}
    assert launch({"K": 4, "scale": 1, "BLOCK": 64}).args == {"K": 4, "scale": 1}


def test_a_capture_knows_its_constants(dump):
    module = gfxlds.parse(dump)
    assert launch_in(dump, module, 1, {"BLOCK": 64, "stride": 1, "bias": None}) == Launch((1, 1, 1))
    for args, complaint in ({"BLOCK": 32}, "compiled for 64"), ({"strid": 1}, "mean stride"):
        with pytest.raises(gfxlds.InputError, match=complaint):
            launch_in(dump, module, 1, args)


def test_a_descriptor_fills_its_shape_and_strides():
    text = kernel("%d: !tt.tensordesc<8x8xf16, #shared>, %m: i32, %n: i32, %s: i64, %t: i64")
    array = np.zeros((16, 64), np.float16)
    descriptor = SimpleNamespace(base=array, shape=(16, 32), strides=(64, 1), block_shape=(8, 8))
    expected = Launch((4, 1, 1), {"m": 16, "n": 32, "s": 64, "t": 1}, {"d": 1024})
    assert launch([descriptor], text=text) == launch([array[:, :32]], text=text) == expected
    assert launch({"d": (16, 32)}, text=text).args == {"m": 16, "n": 32, "s": 32, "t": 1}
    with pytest.raises(gfxlds.InputError, match="rank 2"):
        launch([(16, 32, 2)], text=text)


Pair = namedtuple("Pair", "size step")


@needs_triton
def test_a_compiled_kernel_takes_the_arguments_of_its_launch():
    import triton
    import triton.language as tl

    @triton.jit
    def fill(out, bias, pair, n, B: tl.constexpr):
        tl.store(out + tl.arange(0, B) * pair.step, pair.size + n)

    array = np.zeros(64, np.int32)
    named = {"out": array, "bias": None, "pair": Pair(5, 1), "n": 7, "B": 64}
    compiled = gfxlds.compile_kernel(fill, named)
    module = gfxlds.parse(compiled)
    kept = pickle.loads(pickle.dumps(signature_of(compiled, module)))
    expected = Launch((2, 1, 1), {"pair.size": 5, "n": 7}, {"out": 256})
    values = list(named.values())
    for args in named, values, values[:-1], [array, Pair(5, 1), 7], [(8, 8), 5, 7]:
        assert launch_in(compiled, module, 2, args) == launch_of(kept, None, 2, args) == expected
    with pytest.raises(gfxlds.InputError, match=r"pair\[1\]' is 2"):
        launch_in(compiled, module, 2, {"pair": Pair(5, 2)})


def test_torch_is_not_imported():
    code = (
        "import sys, gfxlds\n"
        f"gfxlds.estimate({kernel()!r}, 1, [(4, 4), 8, 2, 0.5])\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_the_largest_captured_launch_is_the_default(dump, used):
    gfxlds.analyze(dump)
    gfxlds.analyze(dump, overrides={"#shared": OVERRIDE})
    gfxlds.analyze(gfxlds.parse(dump))
    dump.write_text(f"// edited\n{kernel()}")
    gfxlds.analyze(dump)
    gfxlds.tune(dump, build=False)
    assert used[:5] == [LARGE] * 5


def test_what_is_given_overrides_the_capture(dump, used):
    gfxlds.analyze(dump, grid=3)
    gfxlds.analyze(dump, args={"K": 16})
    gfxlds.analyze(dump, grid=3, args={"K": 16})
    assert used == [
        Launch((3, 1, 1), LARGE.args, LARGE.array_bytes),
        Launch(LARGE.grid, {"K": 16, "scale": 0.5}, LARGE.array_bytes),
        Launch((3, 1, 1), {"K": 16}),
    ]


@pytest.mark.parametrize("text", [kernel(name="other"), kernel("%a: !tt.ptr<f16>, %K: i32")])
def test_another_kernels_launch_does_not_apply(dump, used, text):
    dump.write_text(text)
    gfxlds.analyze(dump)
    assert used == [None]


@pytest.mark.parametrize(
    "launches",
    [None, {}, [3], [{}]]
    + [
        [LARGE.to_dict() | change]
        for change in (
            {"grid": [0, 1, 1]},
            {"grid": [1, 1]},
            {"grid": [1.5, 1, 1]},
            {"count": 0},
            {"args": []},
            {"arg": {}},
            {"args": {"k": 1}},
            {"args": {"K": 1.5}},
            {"args": {"K": "64"}},
            {"args": {"a": 64}},
            {"args": {"scale": float("nan")}},
            {"array_bytes": {"a": -1}},
            {"array_bytes": {"K": 1}},
        )
    ],
)
def test_malformed_launches_are_an_error_in_their_file(dump, launches):
    describe(dump, launches)
    outcome = command("report", dump)
    assert outcome.code == 2 and "k.json:1:1: error:" in outcome.err and "bad-launch" in outcome.err
    assert command("report", dump, "--grid", "1", "--arg", "K=1").code == 0


def test_json_that_an_edit_has_broken_is_an_error(dump):
    dump.with_suffix(".json").write_text('{"name": "k",\n"launches": [}')
    assert "k.json:2:14: error:" in command("report", dump).err


def test_a_second_version_takes_the_launch_only_if_it_has_the_same_tiles(dump, used, tmp_path):
    copy, edited = tmp_path / "copy.ttgir", tmp_path / "edited.ttgir"
    copy.write_text(kernel())
    tile = "%tile = arith.constant dense<0> : tensor<8xi32>\n"
    edited.write_text(kernel().replace("tt.return", f"{tile}tt.return"))
    command("diff", dump, "--set", f"#shared={OVERRIDE}")
    command("diff", dump, copy, "--set", f"#shared={OVERRIDE}")
    gfxlds.diff(dump, edited)
    assert used == [LARGE] * 5 + [None]
    gfxlds.diff(dump, edited, grid=5)
    assert [launch.grid for launch in used[-2:]] == [(5, 1, 1)] * 2


@pytest.mark.parametrize("words", ["report", "tune --no-build"])
def test_the_command_line_gives_a_launch(dump, used, words):
    flags = "--grid 4,2 --arg K=0x40 --arg scale=1e-3 --arg a,out=16x4 --arg out=10"
    assert command(*words.split(), dump, *flags.split()).code == 0
    assert used[0] == Launch((4, 2, 1), {"K": 64, "scale": 0.001}, {"a": 128, "out": 40})


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--grid 0", "positive sizes"),
        ("--grid 1,2,3,4", "positive sizes"),
        ("--arg K=64", "--grid"),
        ("--grid 1 --arg a=*fp16", "--kernel"),
        ("--grid 1 --arg K=1.5", "must be an integer"),
        ("--grid 1 --arg K,scale=4 --arg BLOCK=64", "no parameter 'BLOCK'"),
        (f"--grid 1 {ROOT / 'examples/naive_gemm.ttgir'}", "one kernel"),
    ],
)
def test_bad_usage(dump, flags, complaint):
    dump.with_suffix(".json").unlink()
    outcome = command("report", dump, *flags.split())
    assert outcome.code == 2 and complaint in outcome.err


def test_each_kernel_of_a_folder_has_its_own_launch(dump, used):
    (other := dump.with_name("other.ttgir")).write_text(kernel())
    describe(other, [SMALL.to_dict()])
    assert command("report", dump.parent).code == 0 and used == [LARGE, SMALL]


@needs_triton
def test_a_sample_for_triton_is_also_the_launchs_argument(used):
    flags = "--kernel gemm --arg a,b,c=*fp16 --arg BK=32 --arg K=2*128 --arg a=8x256 --arg b=64"
    command("report", ROOT / "examples/naive_gemm.py", *flags.split(), "--grid", "2")
    assert used == [Launch((2, 1, 1), {"K": 256}, {"a": 4096, "b": 128})]


def test_parameters_that_share_a_name_are_told_apart():
    text = kernel(", ".join(f'%t{number}: i32 loc("t"("f.py":1:0))' for number in range(3)))
    parsed = [parameter.name for parameter in signature_of(None, gfxlds.parse(text)).parameters]
    assert header_of(text) == ("k", parsed) and parsed == ["t", "t#1", "t#2"]


def test_capture_names_parameters_as_the_parser_does():
    parameters = (
        '%arg0: i32 loc("f.py":1:2), %a.0_1: !tt.ptr<f16> {tt.divisibility = 16 : i32} '
        'loc("a.0"("f.py":1:2)), %_C3: i32 loc("\\C3\\A9"), %n: i32'
    )
    text = kernel(parameters)
    parsed = [parameter.name for parameter in signature_of(None, gfxlds.parse(text)).parameters]
    assert header_of(text) == ("k", parsed) and parsed == ["arg0", "a.0", "é", "n"]
