"""`enable` and `GFXLDS=` with the autotuner, with child processes, and with `torch.compile`."""

import subprocess
import sys
from site import getsitepackages

import pytest

from tests.integration.capture.programs import needs_torch
from tests.support import ROOT, needs_triton

pytestmark = needs_triton

# The tuner is replaced by one that leaves a mark in the metadata, since real tuning takes seconds.
QUICK_TUNER = """
from gfxlds.hook import stages
stages._tuned = lambda module, dump, options: (module, "a mark")
"""

AUTOTUNER = """
    import sys, warnings
    import gfxlds
    from gfxlds.interop.driver import answering_for
    from gfxlds.target import TARGETS
    import quick_tuner

    def bench(call, quantiles):
        print("timed", end=" ")
        call()
        tuned = hasattr(launched[-1].metadata, "gfxlds_tuned")
        return [1 if (launched[-1].metadata.num_warps == 2) == tuned else 2] * 3

    def run(*args, **keywords):
        launched.append(real_run(*args, **keywords | {"warmup": True}))

    warnings.simplefilter("ignore")
    launched, real_run, flip.run = [], flip.run, run
    configs = [triton.Config({}, num_warps=warps) for warps in (1, 2)]
    tuner = triton.autotune(configs, ["B"], do_bench=bench, cache_results=True)(flip)
    with answering_for(TARGETS["gfx942"]):
        for mode in sys.argv[1:]:
            gfxlds.disable() if mode == "off" else gfxlds.enable(tune=mode == "tune")
            tuner[(1,)](x, y, B=16)
            print(mode, tuner.best_config.num_warps)
"""


def test_an_autotuner_keeps_its_winners_with_and_without_tuning_apart(folder):
    folder.write(QUICK_TUNER, "quick_tuner.py", prelude="")
    folder.write(AUTOTUNER)
    first = folder.python("main.py", "off", "tune", "off", "report", "tune")
    expected = ["timed timed off 1", "timed timed tune 2", "off 1", "report 1", "tune 2"]
    assert first.out.splitlines() == expected, first.err
    assert folder.python("main.py", "tune", "off").out.splitlines() == ["tune 2", "off 1"]


@pytest.fixture
def installed(folder):
    """Return a function that runs a Python in whose environment `gfxlds.pth` is installed."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder.path / "env"], check=True)
    (site,) = folder.path.glob("env/lib/*/site-packages")
    (site / "dependencies.pth").write_text("\n".join(getsitepackages()))
    (site / "gfxlds.pth").write_bytes((ROOT / "gfxlds.pth").read_bytes())

    def python(value, *arguments):
        return subprocess.run(
            [folder.path / "env/bin/python", *arguments],
            cwd=folder.path,
            env=folder.environment | {"GFXLDS": value},
            capture_output=True,
            text=True,
        )

    return python


UNMODIFIED = """
    import subprocess, sys
    from triton.backends.compiler import GPUTarget

    if sys.argv[1:] == ["parent"]:
        subprocess.run([sys.executable, __file__])
    else:
        source = triton.compiler.ASTSource(flip, {"src": "*fp32", "dst": "*fp32"}, {"B": 16})
        kernel = triton.compile(source, GPUTarget("hip", "gfx942", 64))
        print(kernel.hash, bool(triton.knobs.compilation.listener))
"""


def test_the_variable_reaches_an_unmodified_program_and_its_children(folder, installed):
    folder.write(UNMODIFIED)
    runs = [installed(value, "main.py", "parent") for value in ("", "report", "tune")]
    (plain, is_off), (reported, is_reporting), (tuned, is_tuning) = (r.stdout.split() for r in runs)
    assert (is_off, is_reporting, is_tuning) == ("False", "True", "True")
    assert plain == reported != tuned


def test_enable_reaches_the_children_until_disable(installed):
    child = "import triton; print(bool(triton.knobs.compilation.listener))"
    script = (
        "import gfxlds, subprocess, sys\n"
        "for switch in gfxlds.enable, gfxlds.disable:\n"
        f"    switch(); subprocess.run([sys.executable, '-c', {child!r}])"
    )
    assert installed("", "-c", script).stdout.split() == ["True", "False"]


@pytest.mark.parametrize(("value", "loaded"), [("", []), ("tune", ["gfxlds"])])
def test_the_variable_imports_nothing_heavy_before_triton(installed, value, loaded):
    names = "gfxlds", "triton", "torch", "numpy", "xdsl"
    script = f"import sys; print(*(name for name in {names} if name in sys.modules))"
    assert installed(value, "-c", script).stdout.split() == loaded


def test_a_bad_value_gets_one_message(installed):
    script = "import subprocess, sys; subprocess.run([sys.executable, '-c', 'print(1)'])"
    done = installed("tnue", "-c", script)
    assert (done.returncode, done.stdout) == (0, "1\n")
    assert done.stderr == "gfxlds: GFXLDS=tnue is ignored: its value must be report, tune or off\n"


def test_an_old_triton_gets_one_message_from_each_command(folder, installed):
    folder.write("__version__ = '3.5.1'", "old/triton/__init__.py", prelude="")
    folder.write("import triton; print('ran')", prelude="")
    folder.environment["PYTHONPATH"] = f"{folder.path / 'old'}:{ROOT}"
    done = installed("tune", "main.py")
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "3.5.1" in done.stderr and len(done.stderr.splitlines()) == 1
    for command in ("capture main.py", "dump main.py", "report main.py --kernel k"):
        outcome = folder.gfxlds(*command.split())
        assert outcome.code and outcome.err.count("error:") == 1, outcome.err
        assert "[triton-too-old]" in outcome.err and "Traceback" not in outcome.err


INDUCTOR_KERNEL = """
import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.hints import DeviceProperties
import quick_tuner

triton_helpers.set_driver_to_gpu = lambda: None


@triton_heuristics.template(
    num_stages=1,
    num_warps=1,
    triton_meta={
        "signature": {"x": "*fp32"},
        "device": DeviceProperties("hip", 0, 304, "gfx942", 9, 65536, 2048, 1024, 64),
        "constants": {},
        "configs": [{}],
    },
    inductor_meta={"kernel_name": "fill", "backend_hash": "BACKEND_HASH"},
)
@triton.jit
def fill(x):
    tl.store(x + tl.arange(0, 64), 0)
"""

INDUCTOR = """
    from contextlib import suppress
    from pathlib import Path

    if __name__ == "__main__":
        import gfxlds, torch
        from gfxlds.interop.driver import answering_for
        from gfxlds.target import TARGETS
        from torch._inductor.async_compile import AsyncCompile, shutdown_compile_workers
        from torch._inductor.codecache import compiled_fx_graph_hash
        from torch.utils._triton import triton_hash_with_backend
        from triton.runtime.cache import get_cache_manager

        graph = torch.fx.symbolic_trace(lambda x: x + 1)
        AsyncCompile.wait_pool_ready()
        for mode in "off", "tune", "off":
            gfxlds.disable() if mode == "off" else gfxlds.enable(tune=True)
            with answering_for(TARGETS["gfx942"]):
                source = open("fill.txt").read().replace("BACKEND_HASH", triton_hash_with_backend())
            future = AsyncCompile().triton("fill", source)
            kernel = future.future.result()[0].compile_results[0].kernel
            with suppress(Exception):  # it goes on to load the kernel, which needs a GPU
                future.result()
            graph_key, _ = compiled_fx_graph_hash(graph, [], {}, [])
            metadata = Path(get_cache_manager(kernel.hash).get_file("fill.json")).read_text()
            print("gfxlds_tuned" in metadata, kernel.hash, graph_key)
        shutdown_compile_workers()
"""


@needs_torch
@pytest.mark.parametrize("pool", ["subprocess", "spawn", "fork"])
def test_inductors_running_workers_follow_enable_and_disable(folder, pool):
    folder.write(QUICK_TUNER, "quick_tuner.py", prelude="")
    folder.write(INDUCTOR_KERNEL, "fill.txt", prelude="")
    folder.write(INDUCTOR, prelude="")
    folder.environment |= {
        "TORCHINDUCTOR_CACHE_DIR": str(folder.path / "inductor"),
        "TRITON_CACHE_DIR": str(folder.path / "triton-cache"),
        "TORCHINDUCTOR_COMPILE_THREADS": "2",
        "TORCHINDUCTOR_WORKER_START": pool,
    }
    outcome = folder.python("main.py")
    assert outcome.code == 0, outcome.err
    before, tuned, after = map(str.split, outcome.out.splitlines())
    assert before == after and (before[0], tuned[0]) == ("False", "True")
    assert not set(before) & set(tuned)
    assert outcome.err.count("gfxlds: tuned fill: a mark") == 1
