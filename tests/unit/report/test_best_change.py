"""The report's advice names only commands that accept the kernel."""

import json

import pytest

import gfxlds
from gfxlds.analysis.performance.best_change import BestChange
from gfxlds.support.structs import replace
from tests.support import dump


@pytest.mark.parametrize(("name", "is_offered"), [("matmul_nn_fp16", True), ("gluon_mxfp4", False)])
def test_launch_options_are_offered_only_for_triton_jit(tmp_path, name, is_offered):
    (path := tmp_path / "k.ttgir").write_text(dump(f"gfx950/{name}").read_text())
    path.with_suffix(".json").write_text(json.dumps({"num_stages": 2}))
    report = replace(gfxlds.analyze(path), best_change=BestChange("prefetch", 0.2))
    assert ("--launch-options" in str(report)) == is_offered
