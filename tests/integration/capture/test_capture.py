"""`gfxlds capture`, on programs that do without torch."""

import json
import re

import pytest

import gfxlds
from gfxlds.cli.arguments import parse_arguments
from gfxlds.target import TARGETS
from tests.commands import gfxlds as command
from tests.support import needs_triton


@pytest.mark.parametrize(
    ("words", "program", "runs"),
    [
        ("a.py --run -o x", "a.py --run -o x", True),
        ("--run -m pytest -m slow -- -x", "-m pytest -m slow -- -x", True),
        ("a.py --no-run", "a.py --no-run", True),
        ("--no-run a.py -m b -- c", "a.py -m b -- c", False),
        ("--run -- a.py -h", "a.py -h", True),
    ],
)
def test_what_follows_the_program_is_its_own(words, program, runs):
    options = parse_arguments(["capture", *words.split()])
    assert (options.program, options.run, options.output) == (program.split(), runs, "captured")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "name a script"),
        (["-m"], "name a script"),
        (["nowhere.py"], "no such script"),
        (["-m", "no_such_module.x"], "no such module"),
        (["--no-run", "--step-limit", "9", __file__], "do nothing under --no-run"),
        (["--target", "gfx90a", __file__], "gfx1250"),
        pytest.param(["-o", __file__, __file__], "cannot write", marks=needs_triton),
    ],
)
def test_bad_usage(arguments, complaint):
    outcome = command("capture", *arguments)
    assert outcome.code == 2 and complaint in outcome.err


def test_every_chip_can_be_named():
    for name in TARGETS:
        assert parse_arguments(["capture", "--target", name, "a.py"]).target == name


@needs_triton
def test_each_distinct_kernel_is_saved_though_the_checks_fail(folder):
    outcome = folder.capture(
        """
        for _ in range(2):
            flip[(1,)](x, y, 32, num_warps=2)
        compiled = flip.warmup(x, y, 16, grid=(1,))
        compiled._init_handles()
        print("registers", compiled.n_regs)
        fetch[(1,)](x, y, True)
        assert (y.array == x.array).all()
    """,
        "--no-run",
    )
    assert outcome.code == 0 and folder.saved == ["fetch", "flip", "flip-2"]
    assert "garbage" in outcome.err.splitlines()[0]
    assert "AssertionError" in outcome.err and "expected under --no-run" in outcome.err
    assert "tt.trans" in (folder.path / "captured/flip.ttir").read_text()
    about = json.loads((folder.path / "captured/flip.json").read_text())
    assert (about["constants"], about["options"]["num_warps"]) == ({"B": 32}, 2)
    registers = gfxlds.analyze(folder.path / "captured/flip-2.ttgir").registers
    assert registers.source == "build" and f"registers {registers.vgprs}\n" in outcome.out
    assert not (folder.path / ".triton").exists()


@needs_triton
def test_a_program_with_no_kernel_fails(folder):
    outcome = folder.capture("")
    assert outcome.code == 1 and "no kernel" in outcome.err
    assert not (folder.path / "captured").exists()


BROKEN = """
    @triton.jit
    def wrong(dst):
        tl.store(dst + tl.arange(0, 3), 1)


    @triton.constexpr_function
    def crash():
        __import__("os").abort()


    @triton.jit
    def fatal(dst):
        tl.store(dst, crash())

"""


@needs_triton
def test_a_kernel_that_fails_or_aborts_loses_no_other(folder):
    outcome = folder.capture(
        f"""{BROKEN}
    flip[(1,)](x, y, 8)
    wrong[(1,)](y)
    fatal[(1,)](y)
    try:
        wrong[(1,)](y, num_warps=1)
    except triton.CompilationError:
        flip[(1,)](x, y, 16)
    __import__("os").kill(__import__("os").getpid(), 9)
    """,
        "--no-run",
    )
    assert outcome.code == 1 and folder.saved == ["flip", "flip-2"]
    place = f"main.py:{folder.line_of('arange(0, 3)')}:1: error: Triton cannot compile wrong: "
    assert re.search(f"{place}.*power of 2", outcome.err)
    assert "fatal: RuntimeError: the compiler crashed (Aborted)" in outcome.err
    assert "Traceback" not in outcome.err and "ended (Killed)" in outcome.err


@needs_triton
def test_every_config_is_ranked_and_the_best_one_runs(folder):
    outcome = folder.capture(
        """
        sizes = [(16, 32), (3, 32), (128, 512), (64, 32)]
        configs = [triton.Config({"BM": m, "BK": k}, num_stages=3) for m, k in sizes]
        tuned = triton.autotune(configs, key=["K"])(matmul)
        tuned[lambda meta: (64 // meta["BM"],)](a, b, c, 256)
        print("chose", tuned.best_config.kwargs, (c.array == product).all())
        print("took", triton.testing.do_bench(lambda: None, quantiles=[0.2, 0.8]))
        """,
        "--run",
    )
    assert "chose {'BM': 64, 'BK': 32} True" in outcome.out and "took [nan, nan]" in outcome.out
    rows = outcome.out.partition("Configs of matmul")[2].splitlines()[2:6]
    assert [re.search(r"BM=(\d+)", row)[1] for row in rows] == ["64", "16", "128", "3"]
    assert "overflows LDS" in rows[2] and "not compiled" in rows[3]
    assert outcome.code == 1  # on the chip, the config that does not compile ends the program


@needs_triton
@pytest.mark.parametrize("target", TARGETS)
def test_run_gives_the_chips_results(folder, target):
    outcome = folder.capture(
        f"""
        from triton.tools.tensor_descriptor import TensorDescriptor

        @triton.heuristics({{"B": lambda args: args["pair"][1][0]}})
        @triton.jit
        def scaled(tiles, pair, table, one, B: tl.constexpr):
            places = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
            other = tl.load(table).to(tl.pointer_type(tl.float32))
            tl.store(pair[0] + places * one, tiles.load([0, 0]) * pair[1][1] + tl.load(other + 5))

        assert triton.runtime.driver.active.get_current_target().arch == "{target}"
        tiles = TensorDescriptor(x, [16, 32], [32, 1], [32, 32])
        far = np.full(8, 7, np.float32)
        scaled[(1,)](tiles, (y, (32, 2.0)), Tensor(np.array([far.ctypes.data])), 1)
        assert (y.array[:16] == 2 * x.array[:16] + 7).all() and (y.array[16:] == 7).all()
        matmul[(2,)](a, b, c, 256, 32, 32)
        assert (c.array == product).all()
        """,
        *("--run", "--target", target),
    )
    assert outcome.code == 0, outcome.err
    assert gfxlds.analyze(folder.path / "captured/matmul.ttgir").target == target


@needs_triton
@pytest.mark.parametrize("guard", ["ZeroDivisionError", "Exception"])
def test_a_race_fails_the_run_even_if_the_program_catches_it(folder, guard):
    body = f"try:\n    fetch[(1,)](x, y, False)\nexcept {guard}:\n    pass\n"
    outcome = folder.capture(body, "--run")
    assert outcome.code == 1 and "Traceback" not in outcome.err
    assert re.search(r"\.py:\d+:\d+: error: .*\[lds-copy-not-aw", outcome.err)
    assert "note: in the TTGIR at captured/fetch.ttgir:" in outcome.err
    assert f"main.py:{folder.line_of('tile.load(held)')}" in outcome.err


@needs_triton
def test_a_librarys_tests_and_their_subprocesses(folder):
    folder.write("", "library/kernels.py")
    folder.write("from .kernels import flip, x, y", "library/__init__.py", "")
    tests = """
        import subprocess, sys
        from library import flip, x, y

        def test_right():
            flip[(1,)](x, y, 32)
            assert (y.array == x.array.T).all()

        def test_wrong():
            subprocess.run([sys.executable, "-c", "from library import *; flip[1,](x, y, 8)"])
            assert (y.array == x.array).all()
    """
    folder.write(tests, "test_library.py", "")
    outcome = folder.gfxlds("capture", "--run", "-m", "pytest", "-q")
    assert outcome.code == 1 and "1 failed, 1 passed" in outcome.out
    assert folder.saved == ["flip", "flip-2"]


@needs_triton
def test_a_load_past_a_tensor_faults_unless_it_is_allowed(folder):
    body = """
        flip[(1,)](Tensor(x.array[:30].copy()), y, 32)
        assert (y.array[:, :30] == x.array.T[:, :30]).all() and np.isnan(y.array[:, 30:]).all()
    """
    strict = folder.capture(body, "--run")
    assert strict.code == 1 and "pass --allow-overreads" in strict.err
    assert folder.capture(body, "--run", "--allow-overreads").code == 0
    store = folder.capture(
        "flip[1,](x, Tensor(y.array[:30].copy()), 32)", "--run", "--allow-overreads"
    )
    assert store.code == 1 and "store to element" in store.err


@needs_triton
def test_assembly_and_long_loops_run_on_request(folder):
    folder.write("INLINE_ASM = {'v_rcp_f32': lambda x: 1 / x}", "assembly.py", "")
    body = """
        @triton.jit
        def inverse(src, dst, n):
            for i in range(n):
                x = tl.load(src + i + 1)
                tl.store(dst + i, tl.inline_asm_elementwise("v_rcp_f32 $0, $1", "=v,v", [x], tl.float32, True, 1))

        inverse[(1,)](x, y, 4)
        print("got", y.array[0, 3])
        inverse[(1,)](x, y, 1000)
    """  # noqa: E501
    outcome = folder.capture(body, "--run", "--inline-asm", "assembly.py", "--step-limit", "500")
    assert "got 0.25" in outcome.out and "a higher --step-limit" in outcome.err
    unassisted = folder.capture(body)
    assert "[cannot-run]" in unassisted.err and "pass --no-run" in unassisted.err


@needs_triton
def test_json_has_standard_output_to_itself(folder):
    body = """
        print("not JSON")
        configs = [triton.Config({"B": 16}), triton.Config({"B": 32})]
        triton.autotune(configs, key=[])(flip)[(1,)](x, y)
        fetch[(1,)](x, y, False)
    """
    outcome = folder.capture(body, "--json")
    assert outcome.code == outcome.json["program_status"] == 1 and "not JSON" in outcome.err
    files = [kernel["file"] for kernel in outcome.json["kernels"]]
    assert files == [f"captured/{stem}.ttgir" for stem in ("flip", "flip-2", "fetch")]
    (ranking,) = outcome.json["autotuned"]
    assert sorted(config["file"] for config in ranking["configs"]) == sorted(files[:2])
    (failure,) = outcome.json["failures"]
    assert (failure["file"], failure["code"]) == (files[2], "lds-copy-not-awaited")


@needs_triton
def test_the_ttgir_of_a_kernel_that_triton_cannot_lower_is_saved_and_explained(folder):
    body = """
        from triton.experimental.gluon.language.amd.cdna4 import async_copy

        @gluon.jit
        def ragged(src, dst, n):
            held: gl.constexpr = gl.BlockedLayout([8], [64], [4], [0])
            tile = gl.allocate_shared_memory(gl.float16, [2048], gl.SwizzledSharedLayout(1, 1, 1, [0]))
            places = gl.arange(0, 2048, held)
            async_copy.global_load_to_shared(tile, src + places, places < n, 0.0)
            async_copy.commit_group()
            async_copy.wait_group(0)
            gl.store(dst + places, tile.load(held))

        ragged[(1,)](a, b, 100)
    """  # noqa: E501
    outcome = folder.capture(body, "--target", "gfx950")
    assert outcome.code == 1 and "Traceback" not in outcome.err
    assert sorted(folder.files()) == ["ragged.json", "ragged.ttgir"]
    assert "Triton cannot compile ragged" in outcome.err
    assert "the mask limits this copy to 2 bytes a lane" in outcome.err


@needs_triton
def test_a_strict_chip_is_captured_under_its_own_name(folder):
    outcome = folder.capture("flip[(1,)](x, y, 32)", "--target", "gfx1250-strict")
    report = gfxlds.analyze(captured := folder.path / "captured/flip.ttgir")
    assert outcome.code == 0 and "hip:gfx1250-strict" in captured.read_text()
    assert (report.target, report.registers.source) == ("gfx1250", "build")
