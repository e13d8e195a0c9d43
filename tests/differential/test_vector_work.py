"""The estimate of a loop's vector work, against the assembly that Triton builds."""

import pytest

import gfxlds
from gfxlds.analysis.performance.assembly_fit import compare_loops
from tests.support import dump, needs_triton


@needs_triton
@pytest.mark.parametrize(
    "name", ["gfx942/attention_fwd_d128", "gfx950/attention_bwd_d64", "causal_attention"]
)
def test_each_loop_is_found_and_its_estimate_is_near(name):
    report = gfxlds.analyze(dump(name), build=True)
    matches = compare_loops(report.analysed.kernel, report.registers.assembly).values()
    assert matches
    for expected, built, _ in matches:
        assert expected.matrix_instructions == built.matrix_instructions > 0
        assert 0.5 < expected.vector_cycles / built.vector_cycles < 2
