"""`gfxlds capture` loses no file, hides no failure and leaves nothing behind."""

import json
import os
import signal

import numpy as np
import pytest

from tests.integration.capture.programs import eventually, require_nothing_left
from tests.support import dump, needs_triton

pytestmark = needs_triton

CHECKPOINT = """
    flip[(1,)](x, y, 32)
    np.save("checkpoint.npy", y.array)
"""
JOB = """
    import os, subprocess, sys, time

    for word in sys.argv[1:]:
        if word == "die":
            import no_such_module
        elif word == "sleep":
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
            print("sleeping", flush=True)
            time.sleep(120)
        else:
            flip[(1,)](x, y, int(word))
"""


@pytest.mark.parametrize(
    "command", ["capture main.py", "dump main.py --kernel flip --arg B=8 --arg src,dst=*fp32"]
)
def test_what_a_program_saves_is_right(folder, command):
    folder.write(CHECKPOINT)
    assert folder.gfxlds(*command.split()).code == 0
    assert (np.load(folder.path / "checkpoint.npy") == np.arange(1024).reshape(32, 32).T).all()


def test_a_launch_that_fails_on_import_saves_nothing_and_its_kernel_is_reported(folder):
    folder.write(CHECKPOINT.replace("flip[(1,)](x, y, 32)", "fetch[(1,)](x, y, False)"))
    flags = "--kernel", "fetch", "--arg", "WAITS=False", "--arg", "src,dst=*fp32"
    outcome = folder.gfxlds("report", "main.py", *flags, "--json")
    assert "lds-copy-not-awaited" in [found["code"] for found in outcome.json["diagnostics"]]
    assert "stopped at a launch" in outcome.err and not (folder.path / "checkpoint.npy").exists()


def test_a_long_run_mentions_no_run(folder):
    folder.write("import time\nINLINE_ASM = {'v_mov': lambda x: time.sleep(1) or x}", "slow.py", "")
    body = """
        import gfxlds.capture.session as session

        @triton.jit
        def slow(src):
            x = tl.load(src)
            tl.store(src, tl.inline_asm_elementwise("v_mov_b32 $0, $1", "=v,v", [x], tl.float32, True, 1))

        session._PATIENCE_SECONDS = 0.01
        slow[(1,)](x)
    """  # noqa: E501
    outcome = folder.capture(body, "--inline-asm", "slow.py")
    assert outcome.code == 0 and outcome.err.count("--no-run only compiles them") == 1


def test_runs_into_one_folder_keep_each_others_kernels(folder):
    folder.write(JOB)
    runs = [folder.start("capture", "main.py", *sizes) for sizes in ((4, 8), (16, 8))]
    assert [run.communicate() and run.returncode for run in runs] == [0, 0]
    before = folder.files()
    sizes = [json.loads(before[f"{stem}.json"])["constants"]["B"] for stem in folder.saved]
    assert sorted(sizes) == [4, 8, 16]

    assert folder.gfxlds("capture", "--no-run", "main.py", "8", "die").code == 1
    assert folder.files() == before


def test_a_capture_after_an_edit_replaces_the_same_launch(folder):
    script = folder.write(JOB)
    folder.gfxlds("capture", "main.py", "8", "16")
    before = folder.files()
    script.write_text(script.read_text().replace("places)))", "places)) + 1)"))
    folder.gfxlds("capture", "main.py", "16")
    after = folder.files()
    assert after.keys() == before.keys() and after["flip.ttgir"] == before["flip.ttgir"]
    assert b"arith.addf" in after["flip-2.ttgir"]


@pytest.mark.parametrize("setting", ["dir = 'mine'", "manager_class = Mine"])
def test_the_users_cache_gets_nothing_and_no_time_is_made_up(folder, setting):
    outcome = folder.capture(f"""
        class Mine(triton.runtime.cache.FileCacheManager):
            def __init__(self, *args):
                __import__("os").makedirs("mine")

        triton.knobs.cache.{setting}
        configs = [triton.Config({{"B": 16}}), triton.Config({{"B": 32}})]
        tuned = triton.autotune(configs, key=[], cache_results=True)(flip)
        tuned[(1,)](x, y)
        print("times", list(tuned.configs_timings.values()))
    """)
    assert outcome.code == 0 and not (folder.path / "mine").exists()
    assert "times [[nan, nan, nan], [nan, nan, nan]]" in outcome.out


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("assert False", 0),
        ("import no_such_module", 1),
        ("raise SystemExit(1)", 1),
        ("__import__('os').kill(__import__('os').getpid(), 11)", 1),
        ("open('/dev/full', 'wb', 0).write(b'x')", 1),
        ("matmul[(1,)](a, b, c, 256, 128, 512, num_stages=3)", 1),
        ("flip[(1,)](x, y, 3)", 1),
    ],
)
def test_no_run_excuses_only_a_failed_assertion(folder, ending, code):
    assert folder.capture(f"flip[(1,)](x, y, 8)\n{ending}", "--no-run").code == code


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
@pytest.mark.parametrize(("second", "code"), [("pass", 0), ("import no_such_module", 1)])
def test_no_run_excuses_only_tests_that_fail_an_assertion(folder, runner, second, code):
    body = f"""
        class Tests(__import__("unittest").TestCase):
            def test_result(self):
                flip[(1,)](x, y, 32)
                assert (y.array == x.array.T).all()

            def test_second(self):
                {second}
    """
    folder.write(body, "test_kernels.py")
    outcome = folder.gfxlds("capture", "--no-run", "-m", runner, "test_kernels.py")
    assert outcome.code == code and "AssertionError" in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("kill", "number"),
    [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGKILL), (os.kill, signal.SIGTERM)],
)
def test_a_killed_capture_keeps_its_kernels_and_leaves_nothing_else(folder, kill, number):
    folder.write(JOB)
    with folder.start("capture", "main.py", "8", "sleep") as capture:
        assert capture.stdout.readline() == "sleeping\n"
        kill(capture.pid, number)
        require_nothing_left(folder)
    assert capture.returncode != 0
    assert sorted(folder.files()) == ["flip.amdgcn", "flip.json", "flip.ttgir", "flip.ttir"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_tune_leaves_nothing(folder, number):
    with folder.start("tune", dump("naive_gemm_no_padding")) as tune:
        assert eventually(lambda: list(folder.path.glob("tmp/*/kernel.ttgir")))
        tune.send_signal(number)
    require_nothing_left(folder)
