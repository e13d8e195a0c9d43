"""`--jobs` changes no result, starts no pool for a small job, and leaves nothing behind."""

import os
import shutil
import signal

import pytest

import gfxlds
from gfxlds.interop import builder, building
from tests.commands import gfxlds as run
from tests.integration.capture.programs import (
    eventually,
    needs_torch,
    processes_using,
    require_nothing_left,
)
from tests.support import ROOT, dump, dumps, needs_triton

ENDINGS = pytest.mark.parametrize(
    ("kill", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGKILL)],
    ids=["ctrl-c", "terminated", "killed"],
)
AUTOTUNED = """
    import os

    @triton.jit
    def fussy(src, dst, B: tl.constexpr):
        tl.static_print("compiling", B)
        tl.static_assert(B != 4)
        flip(src, dst, B)

    forks, calls = [], []
    os.register_at_fork(after_in_parent=lambda: forks.append(1))

    def hook(arguments):
        calls.append(arguments["B"])
        print("hook", calls)

    configs = [triton.Config({"B": size}, pre_hook=hook) for size in (1, 2, 4, 8, 3, 16, 32)]
    triton.autotune(configs, [])(fussy)[(1,)](x, y)
    print(y.array.sum())
    open("forks", "w").write(str(len(forks)))
"""


def fill(path, copies=1):
    """Put racy, correct and unreadable dumps in a folder."""
    for copy in range(copies):
        for file in (*dumps("core"), *(ROOT / "tests/races").glob("ring_*.ttgir")):
            shutil.copy(file, path / f"{file.stem}_{copy}.ttgir")
    (path / "middle.ttgir").write_text("module {")


@pytest.mark.parametrize("command", ["report --all", "report --json", "verify"])
def test_a_folder_gives_the_same_for_any_number_of_workers(folder, command):
    fill(folder.path)
    one, three = (folder.gfxlds(*command.split(), ".", "-j", jobs) for jobs in "13")
    assert one == three
    assert one.code == 2 and "middle.ttgir:1" in one.err and "ring_wait_too_lax" in one.out


def test_only_a_large_folder_imports_a_pool(folder):
    def imports_pool(*files):
        imported = folder.python("-X", "importtime", "-m", "gfxlds", "report", "-j4", *files).err
        return "multiprocessing" in imported or "concurrent.futures" in imported

    assert not imports_pool(*dumps("core")[:3])
    assert imports_pool(*dumps("core"))


def test_a_file_that_kills_its_worker_gets_a_diagnostic(tmp_path, monkeypatch):
    fill(tmp_path)
    parent = os.getpid()

    def verify(source, **_):
        if source.filename.endswith("middle.ttgir") and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return verdict

    verdict = gfxlds.verify(dump("naive_gemm_no_padding"))
    monkeypatch.setattr("gfxlds.api.verify", verify)
    outcome = run("verify", tmp_path, "--jobs=2")
    assert outcome.code == 3 and outcome.out.count("not read") == 1
    assert outcome.err.startswith(f"{tmp_path}/middle.ttgir:1:1: error: the process that worked")


@ENDINGS
@pytest.mark.parametrize("flags", [[], pytest.param(["--build"], marks=needs_triton)])
def test_an_ended_report_leaves_nothing(folder, flags, kill, number):
    fill(folder.path, copies=10)
    (folder.path / "middle.ttgir").unlink()
    with folder.start("report", ".", "-j2", *flags) as report:
        assert eventually(lambda: len(processes_using(folder)) >= (5 if flags else 3))
        kill(report.pid, number)
        assert "Traceback" not in report.stdout.read()
    assert report.returncode == (130 if number == signal.SIGINT else -number)
    require_nothing_left(folder)


def test_a_closed_pipe_ends_the_workers(folder):
    fill(folder.path, copies=10)
    with folder.start("report", ".", "-j2", "--all") as report:
        report.stdout.readline()
        report.stdout.close()
    assert report.returncode == 141
    require_nothing_left(folder)


@needs_triton
def test_capture_gives_the_same_for_any_number_of_workers(folder):
    def capture(jobs):
        outcome, files = folder.capture(AUTOTUNED, "-j", jobs), folder.files()
        shutil.rmtree(folder.path / "captured")
        return outcome, files, int((folder.path / "forks").read_text())

    (one, files, forks), (three, same_files, fewer_forks) = capture("1"), capture("3")
    assert (one, files) == (three, same_files)
    assert one.out.count("compiling") == 7 and "hook [1, 2, 4, 8, 3, 16, 32]" in one.out
    # The program forks for the first config, for three workers, and for the two that fail.
    assert (forks, fewer_forks) == (7, 6)


@needs_triton
@needs_torch
def test_a_hook_may_use_torchs_threads(folder):
    program = """
        import torch

        src, dst = torch.ones(1 << 22, device="cuda"), torch.ones(1 << 22, device="cuda")
        configs = [triton.Config({"B": size}) for size in (2, 4, 8, 16, 32)]
        triton.autotune(configs, [], reset_to_zero=["dst"], restore_value=["src"])(flip)[(1,)](src, dst)
    """  # noqa: E501
    assert folder.capture(program, "-j2").code == 0 and len(folder.saved) == 5


@needs_triton
@ENDINGS
def test_an_ended_capture_leaves_no_worker(folder, kill, number):
    folder.write(
        """
        configs = [
            triton.Config({"BM": 64, "BK": depth}, num_warps=warps, num_stages=stages)
            for depth in (32, 64, 128) for warps in (1, 2, 4) for stages in (1, 2, 3)
        ]
        triton.autotune(configs, [])(matmul)[(1,)](a, b, c, 256)
        """
    )
    with folder.start("capture", "-j2", "main.py") as capture:
        assert eventually(lambda: len(processes_using(folder)) >= 7)
        kill(capture.pid, number)
        printed = capture.stdout.read()
    assert "Traceback" not in printed and capture.returncode != 0
    require_nothing_left(folder)


@needs_triton
@ENDINGS
def test_an_ended_tune_leaves_no_build(folder, kill, number):
    with folder.start("tune", dump("naive_gemm_no_padding"), "-j3") as tune:
        assert eventually(lambda: len(list(folder.path.glob("tmp/*/kernel.ttgir"))) > 1)
        kill(tune.pid, number)
        assert tune.stdout.read() == ""
    require_nothing_left(folder)


@needs_triton
def test_builds_on_spare_cores_do_not_change_the_tuners_choice(monkeypatch):
    """Every partitioned layout spills, so the tuner goes far down its lists."""
    text = dump("naive_gemm_no_padding").read_text()
    built = []

    def run_job(job):
        built.append(job.ttgir)
        return building.Registers(200, 3 if "partitioned_shared" in job.ttgir else 0, "build")

    monkeypatch.setattr(builder, "run_job", run_job)
    alone = gfxlds.tune(text, jobs=1).to_dict()
    needed = set(built)
    assert gfxlds.tune(text, jobs=8).to_dict() == alone and alone["passed_over"]
    assert set(built) > needed


@needs_triton
def test_launch_options_are_the_same_for_any_number_of_workers(folder):
    kernel = "--kernel=gemm", "--target=gfx942", "--arg=x,w,y=*bf16", "--arg=num_stages=3"
    command = "tune", ROOT / "examples/skinny_gemm.py", *kernel, "--launch-options", "--json"
    one, three = (folder.gfxlds(*command, "-j", jobs) for jobs in "13")
    assert one == three and one.json["launch_options"]["num_stages"] < 3


def test_jobs_must_be_positive():
    assert "expected a positive whole number" in run("report", ".", "-j0").err
    with pytest.raises(gfxlds.InputError, match="jobs must be positive"):
        gfxlds.tune(dump("naive_gemm_no_padding"), jobs=0)
