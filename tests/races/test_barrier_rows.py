"""What the report, `explain` and the lowered code say of barriers."""

import itertools
import random

import pytest

import gfxlds
from gfxlds.analysis.ir.decisions import INSERTED
from gfxlds.api import apply_passes
from gfxlds.dialects.common import position_of
from gfxlds.execution.runtime import Executable
from gfxlds.passes.pipeline import all_passes
from tests.commands import gfxlds as command
from tests.kernels import line_of
from tests.support import ROOT, dump, sweep
from tools.generators.rings import ring_arguments, ring_kernel

NEEDLESS = ROOT / "tests" / "cases" / "needless_barrier.ttgir"
LAX = ROOT / "tests" / "races" / "ring_wait_too_lax.ttgir"


def test_two_counters_cost_a_barrier_that_guards_nothing():
    report, text = gfxlds.analyze(NEEDLESS), NEEDLESS.read_text()
    rows = {row.line: row for row in report.barriers if row.loop_line}
    wait, copy, load = (line_of(text, name) for name in ("%w =", "%c =", "%x ="))
    assert report.hot_loop.barriers == 2
    assert {line: row.needed for line, row in rows.items()} == {wait: True, load: False}
    assert (rows[load].earlier_line, rows[load].bytes) == (copy, (0, report.lds_bytes))
    assert f"1 here, needless: it reads bytes 0 to {report.lds_bytes - 1}" in str(
        gfxlds.explain(NEEDLESS, load)
    )
    assert "1 here, needed: after a wait" in str(gfxlds.explain(NEEDLESS, wait))


def test_a_loop_counts_its_stage_boundaries_and_not_its_skew():
    report = gfxlds.analyze(dump("gemm_warp_pipelined"))
    assert report.hot_loop.barriers == 2
    assert [row.count for row in report.barriers if row.op == "scf.for"] == [4]


@pytest.mark.parametrize(
    ("program", "needed"),
    [
        ("write 0; read 0 columns", True),
        ("write 0; read 0", False),
        ("if a>5000; write 0; end; if b==3; read 0 columns; end", True),
        ("write a%2; read (b+1)%2 columns", True),
        ("write 0; read loaded", None),
    ],
)
def test_whether_a_barrier_is_needed(program, needed):
    assert [row.needed for row in gfxlds.analyze(ring_kernel(program)).barriers] == [needed]


@pytest.mark.parametrize("seed", range(sweep(12, 400)))
def test_a_kernel_runs_without_all_its_needless_barriers(seed):
    rng = random.Random(seed)

    def access():
        slot = rng.choice(["0", "1", "i%3", "(i+1)%3", "(i+a%2)%3", "(i*2)%3"])
        text = rng.choice(
            [f"write {slot}", f"read {slot}", f"read {slot} columns", f"fill {slot}; wait 0"]
        )
        return rng.choice(
            [text, text, f"if {rng.choice(['a>0', 'b>0', 'i%4==3', 'i>4'])}; {text}; end"]
        )

    text = ring_kernel(
        f"write 0; write 1; write 2; for; {'; '.join(access() for _ in range(4))}; end", 3
    )
    needless = {row.line for row in gfxlds.analyze(text).barriers if row.needed is False}
    for a, b in itertools.product((0, 1), repeat=2):
        kernel, _ = apply_passes(text, all_passes()[:-1])
        for op in [op for op in kernel.ops if INSERTED in op.attributes]:
            if position_of(op).line in needless:
                op.detach()
        kernel.forget_ops()
        assert Executable(kernel).launch(1, ring_arguments(26, a, b)).programs == 1


def test_the_report_puts_a_race_first_and_can_fail_on_it():
    shown = command("report", LAX, "--fail-on", "lds-copy-not-awaited")
    assert shown.code == 1
    assert shown.out.index("lds-copy-not-awaited") < shown.out.index("LDS map")
    assert command("report", LAX).code == 0
    assert command("verify", LAX).code == 1
