"""Matrix instructions and occupancy, against the answers that are kept beside each dump."""

import json
from collections import Counter

import pytest

import gfxlds
from gfxlds.analysis.performance.occupancy import workgroups_by_registers
from tests.support import cdna_dumps, dumps


@pytest.mark.parametrize(
    "path", dumps() + dumps("extra") + cdna_dumps(), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_dots_and_waves_are_tritons(path):
    answer, report = json.loads(path.with_suffix(".triton.json").read_text()), gfxlds.analyze(path)
    tritons = Counter()
    for row in answer["dots"]:
        tritons[row["line"]] += sum(row["instructions"].values())
    assert {row.line: row.instructions for row in report.dots} == +tritons
    assert all(row.matrix_cycles for row in report.dots)
    # A workgroup with a warp on each SIMD fits as often as a wave does.
    target = report.analysed.kernel.target
    assert (
        workgroups_by_registers(answer["vgprs"], target.simds, target) == answer["waves_per_simd"]
    )
