"""The parts of `tune --launch-options` that need no Triton."""

import json
import shutil

import pytest

import gfxlds
from gfxlds.advice.launch_options.costs import Cost, is_unsafe, ranked
from gfxlds.advice.launch_options.space import Options, OptionSpace
from gfxlds.advice.tuning.configs import config_text
from gfxlds.interop import building
from gfxlds.support.captures import digest
from tests.commands import gfxlds as run
from tests.support import CORPUS, ROOT

JIT = CORPUS / "cdna/gfx942/matmul_nn_fp16.ttgir"
GLUON = ROOT / "examples/naive_gemm.ttgir"
SKINNY = ROOT / "tests/launches/three_stages_overflow.ttgir"
NOW, ONE_CHANGE, TWO_CHANGES = Options(), Options(kpack=2), Options(num_warps=8, kpack=2)


@pytest.mark.parametrize(
    ("one", "two", "best"),
    [
        (Cost(90, 120), Cost(100, 50), ONE_CHANGE),  # the estimate comes first
        (Cost(90, 120), Cost(93, 50), TWO_CHANGES),  # a tie goes to the fewest LDS cycles
        (Cost(91, 50), Cost(90, 50), ONE_CHANGE),  # and then to the fewest changes
        (Cost(98, 100), Cost(100, 99), NOW),  # neither gain is worth a change
    ],
)
def test_the_best_config(one, two, best):
    costs = {TWO_CHANGES: two, ONE_CHANGE: one, NOW: Cost(100, 100)}
    assert next(ranked(costs, NOW)) == best


def values_tried(path, constants=()):
    report = gfxlds.analyze(path)
    space = OptionSpace(report.analysed.model(report), {}, dict(constants))
    changes = [other.changes_from(space.original) for other in space.neighbours(space.original)]
    names = {name for change in changes for name in change}
    return {name: {change[name] for change in changes if name in change} for name in names}


@pytest.mark.parametrize(
    ("dump", "names"),
    [
        ("cdna/gfx942/matmul_nn_fp16", "num_warps num_stages kpack matrix_instr_nonkdim"),
        ("cdna/gfx950/matmul_nn_fp16", "num_warps num_stages matrix_instr_nonkdim"),
        ("core/matmul_nn_fp16", "num_warps num_stages"),
        ("cdna/gfx950/transpose_fp32", "num_warps"),
    ],
)
def test_only_options_that_can_act_are_tried(dump, names):
    assert set(values_tried(CORPUS / f"{dump}.ttgir")) == set(names.split())


def test_no_more_warps_are_tried_than_the_dot_has_tiles():
    assert max(values_tried(SKINNY)["num_warps"]) == 8  # its result is 16x128


@pytest.mark.parametrize(
    ("constants", "is_tried"),
    [({"num_warps": 4}, False), ({"NUM_WARPS": 4}, False), ({"NUM_WARPS": 3}, True)],
)
def test_without_the_source_a_constexpr_named_for_an_option_fixes_it(constants, is_tried):
    text = SKINNY.read_text().replace(".py", "_lost.py")
    assert ("num_warps" in values_tried(text, constants)) == is_tried


def test_a_new_fault_is_unsafe_and_an_old_one_is_not():
    sound, faulty = gfxlds.analyze(JIT), gfxlds.analyze(CORPUS / "cases/tr_misaligned.ttgir")
    assert is_unsafe(sound, faulty)
    assert not is_unsafe(faulty, faulty)


def test_amds_options_go_in_the_configs_dict():
    text = config_text({"num_warps": 8, "kpack": 2, "num_stages": 1, "waves_per_eu": 3})
    assert text == 'triton.Config({"kpack": 2, "waves_per_eu": 3}, num_warps=8, num_stages=1)'


def test_plain_tune_points_only_a_jit_kernel_to_the_search():
    tuning = gfxlds.tune(JIT, build=False)
    assert str(tuning).count("--launch-options") == 1
    assert (tuning.launch_options, tuning.to_dict()["configs"]) == ({}, [])
    assert "--launch-options" not in str(gfxlds.tune(GLUON, build=False))


@pytest.mark.parametrize("other", ["--patch", "--fewest-cycles", "--only=a", "--no-build"])
def test_options_that_do_not_go_with_it(other):
    outcome = run("tune", JIT, "--launch-options", other)
    assert outcome.code == 2 and other.partition("=")[0] in outcome.err


def test_the_api_refuses_them_too():
    with pytest.raises(gfxlds.InputError, match="cannot go with"):
        gfxlds.tune(JIT, launch_options=True, build=False)


def require_refusal(dump, *phrases):
    outcome = run("tune", dump, "--launch-options")
    assert outcome.code == 2 and outcome.err.startswith(f"{dump}:")
    assert all(phrase in outcome.err for phrase in (": error: ", "fix: ", *phrases))


def test_a_gluon_kernel_is_refused():
    require_refusal(GLUON, "Gluon kernel", "[no-ttir]")


def test_a_dump_with_no_ttir_is_refused():
    require_refusal(JIT, "no .ttir file", "gfxlds capture")


@pytest.fixture
def captured(tmp_path):
    dump = tmp_path / "kernel.ttgir"
    shutil.copy(JIT, dump)
    dump.with_suffix(".ttir").write_text("module {}\n")
    digests = {"sha256": digest(dump.read_bytes()), "ttir_sha256": digest(b"module {}\n")}
    dump.with_suffix(".json").write_text(json.dumps(digests))
    return dump


@pytest.mark.parametrize("suffix", [".ttir", ".ttgir"])
def test_a_file_that_changed_since_capture_is_refused(captured, suffix):
    with captured.with_suffix(suffix).open("a") as file:
        file.write("// edited\n")
    require_refusal(captured, f"the {suffix} changed after capture")


def test_it_needs_triton(captured, monkeypatch):
    monkeypatch.setattr(building, "has_triton", lambda: False)
    require_refusal(captured, "[triton-missing]")
