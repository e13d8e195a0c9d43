"""`tune --launch-options`, with Triton compiling each config."""

import json
import pickle
import runpy
import shutil

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gfxlds
from gfxlds.advice.launch_options.costs import work_ratio
from gfxlds.advice.launch_options.space import OptionSpace
from gfxlds.interop.building import ttgir_of_configs
from gfxlds.target import target_named
from tests.commands import gfxlds as run
from tests.support import ROOT, needs_triton

pytestmark = needs_triton

EXAMPLE = ROOT / "examples/skinny_gemm.py"
TYPES = dict.fromkeys("xwy", "*bf16")
LAUNCH = {"grid": 1024, "args": {"N": 131072, "K": 4096}}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
    return tmp_path / "cache"


def compiled(file=EXAMPLE, **options):
    kernel = runpy.run_path(str(file))["gemm"]
    return gfxlds.compile_kernel(kernel, TYPES, target="gfx942", **options)


def require_right_product(ttgir):
    random = np.random.default_rng(0)
    x, w = (random.integers(-1, 2, (rows, 256)).astype(bfloat16) for rows in (16, 128))
    y = np.zeros((16, 128), bfloat16)
    gfxlds.run(ttgir, 1, [x, w, y, 128, 256])
    assert (y == x.astype(float) @ w.astype(float).T).all()


def test_a_kernel_that_overflows_gets_a_config_that_fits():
    arguments = ["--kernel=gemm", "--target=gfx942", "--arg=x,w,y=*bf16", "--arg=num_stages=3"]
    launch = ["--grid=64", "--arg=N=8192", "--arg=K=4096"]
    outcome = run("tune", EXAMPLE, *arguments, *launch, "--launch-options", "--json")
    tuning = outcome.json
    assert outcome.code == 0
    assert (tuning["before"]["lds_bytes"], tuning["after"]["lds_bytes"]) == (73728, 36864)
    assert tuning["launch_options"].items() >= {"num_stages": 2, "kpack": 2}.items()
    assert "bank-conflict" not in [found["code"] for found in tuning["after"]["diagnostics"]]

    # The printed line gives, from the Python source, the kernel that was priced.
    import triton

    best = tuning["configs"][0]
    pasted = gfxlds.analyze(compiled(**eval(best["text"], {"triton": triton}).all_kwargs()))
    assert (pasted.lds_bytes, pasted.registers.vgprs) == (best["lds_bytes"], best["vgprs"])


def test_a_dump_in_tritons_cache_gains_and_the_cache_is_untouched(cache):
    compiled(num_warps=8, num_stages=1)
    files = sorted(cache.rglob("*"))
    tuning = gfxlds.tune(next(cache.rglob("*.ttgir")), launch_options=True, **LAUNCH)
    assert sorted(cache.rglob("*")) == files
    assert tuning.changed and tuning.launch_options["kpack"] == 2
    assert tuning.before.warps == 8 and tuning.after.launch.grid == (1024, 1, 1)
    gain = tuning.before.launch.cycles / tuning.after.launch.cycles
    assert gain >= 1 and tuning.configs[0].tuned_speedup == pytest.approx(gain, rel=1e-4)
    assert tuning.figures_after.hot_loop_cycles < tuning.figures_before.hot_loop_cycles
    assert all(config.speedup >= 1 for config in tuning.configs)
    assert f"  {tuning.configs[0].text},\n" in str(pickle.loads(pickle.dumps(tuning)))

    require_right_product(tuning.ttgir)

    again = gfxlds.tune(compiled(**tuning.configs[0].options), launch_options=True, **LAUNCH)
    assert again.launch_options == {} and "No clearly better launch options" in str(again)


@pytest.fixture
def dump(cache, tmp_path):
    compiled(num_stages=1, kpack=2)
    shutil.copytree(next(cache.rglob("*.ttgir")).parent, tmp_path / "dump")
    return tmp_path / "dump" / "gemm.ttgir"


def test_options_that_do_not_give_the_dump_again_are_refused(dump):
    description = dump.with_suffix(".json")
    description.write_text(json.dumps(json.loads(description.read_text()) | {"kpack": 1}))
    with pytest.raises(gfxlds.InputError, match="makes another kernel from the TTIR"):
        gfxlds.tune(dump, launch_options=True)


def test_a_broken_ttir_is_refused(dump):
    dump.with_suffix(".ttir").write_text("module {")
    with pytest.raises(gfxlds.InputError, match="cannot compile this kernel's TTIR"):
        gfxlds.tune(dump, launch_options=True)


def test_a_refused_config_costs_only_itself():
    configs = [{"num_warps": 3}, {"num_warps": 2}]
    refused, made = ttgir_of_configs(compiled().asm["ttir"], target_named("gfx942"), configs)
    assert "power of 2" in refused[1]
    assert '"ttg.num-warps" = 2' in made[0] and made[1] is None


def test_a_peeled_iteration_counts_as_work_where_trips_are_guessed():
    def ratio(**launch):
        reports = [gfxlds.analyze(compiled(num_stages=stages), **launch) for stages in (1, 2)]
        return work_ratio(*(report.analysed.model(report) for report in reports))

    assert ratio(**LAUNCH) == 1
    assert 32 / 33 <= ratio(grid=1024) < 0.99


@pytest.mark.parametrize(("size", "fixed"), [("BN", []), ("32 * num_warps", ["num_warps"])])
def test_an_option_that_the_source_reads_is_left_alone(tmp_path, size, fixed):
    text = EXAMPLE.read_text().replace("= 128):", "= 128, num_warps: tl.constexpr = 4):")
    (file := tmp_path / "reads.py").write_text(text.replace("(0) * BN", f"(0) * {size}"))
    report = gfxlds.analyze(compiled(file))
    space = OptionSpace(report.analysed.model(report), {}, {"num_warps": 4})
    assert list(space.fixed) == fixed
