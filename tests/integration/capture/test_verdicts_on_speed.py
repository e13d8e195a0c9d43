"""What the captured launch leads gfxlds to say of the scripts in tests/launches/scripts."""

import pytest

import gfxlds
from tests.commands import gfxlds as command
from tests.integration.capture.programs import needs_torch
from tests.support import ROOT, needs_triton

pytestmark = [needs_triton, needs_torch]


def capture(name, folder):
    script = ROOT / "tests" / "launches" / "scripts" / f"{name}.py"
    outcome = command("capture", "--no-run", "--json", "--target=gfx942", "-o", folder, script)
    assert outcome.code == 0, outcome.err
    return outcome.json


def test_lds_is_not_blamed_for_hbm_or_for_vector_work(tmp_path):
    capture("not_lds_bound", tmp_path)
    norm, decay = (gfxlds.analyze(tmp_path / f"{name}.ttgir") for name in ("norm", "decay"))
    assert norm.launch.limited_by == "hbm"
    assert decay.launch.limited_by == decay.hot_loop.limited_by == "vector"
    assert all("LDS does not matter here" in str(report) for report in (norm, decay))


def test_a_loop_that_never_runs_is_not_hot(tmp_path):
    capture("dead_loop", tmp_path)
    dump = tmp_path / "dead.ttgir"
    for report in gfxlds.analyze(dump), gfxlds.analyze(dump.read_text()):
        assert report.hot_loop.line is None and report.loops[-1].trips == 0


@pytest.mark.parametrize(
    ("script", "first", "last"),
    [
        ("skinny_configs", "BM=16 BN=64", "BM=128 BN=128 waves_per_eu=8"),
        ("wide_head_configs", "BM=128 BN=16", "BM=128 BN=64"),
    ],
)
def test_the_best_config_ranks_first_and_the_one_that_spills_last(tmp_path, script, first, last):
    (ranking,) = capture(script, tmp_path)["autotuned"]
    configs = [row["config"] for row in ranking["configs"]]
    assert configs[0].startswith(first) and configs[-1].startswith(last)
