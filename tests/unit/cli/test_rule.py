"""`gfxlds rule`, and the completeness of its texts."""

import ast

import pytest

from gfxlds.rules import all_rules
from gfxlds.support.codes import CODES, FAULTS, FINDINGS
from tests.commands import gfxlds
from tests.support import ROOT

WITHOUT_EXAMPLE = {
    # About the dump, the command or gfxlds's own lowering, rather than a line of a kernel.
    "score-rises", "lds-headroom", "early-stage", "older-triton", "triton-disagrees", "unknown-op",
    "missing-locations", "ds-result-not-ready", "argument-divisibility", "read-only-array",
    "allocation-step",
    # The tests show these only with hand-written IR.
    "async-copy-wide", "call-not-inlined", "dead-code", "lds-buffers-overlap", "lds-out-of-range",
    "multicast-mismatch",
}  # fmt: skip


def test_every_code_has_a_rule_and_no_other_has():
    assert all_rules().keys() == CODES.keys()


def test_a_problem_in_a_kernel_has_a_reason_and_an_example():
    rules = [all_rules()[code] for code in FINDINGS | FAULTS]
    assert all(rule.why for rule in rules)
    assert {rule.code for rule in rules if not rule.example} == WITHOUT_EXAMPLE


def test_each_rule_prints_its_texts():
    for code, rule in all_rules().items():
        if rule.example:
            assert ast.dump(ast.parse(rule.program())) != ast.dump(ast.parse(rule.program(True)))
        shown = gfxlds("rule", code)
        assert shown.code == 0 and shown.out.startswith(f"{code}: ")
        assert all(text in shown.prose for text in (rule.meaning, rule.why, rule.fix))


def test_an_example_comes_with_its_definitions_and_its_fix():
    shown = gfxlds("rule", "lds-copy-not-awaited").out
    assert "import tdm\n" in shown and "def offsets(" in shown and "mbarrier" not in shown
    assert "-        tdm.async_wait(2)\n   +        tdm.async_wait(1)\n" in shown
    assert shown.endswith("TDM: Tensor Data Mover.\n")


def test_with_no_code_all_are_listed():
    first_words = {line.split()[0] for line in gfxlds("rule").out.splitlines() if line}
    assert first_words >= CODES.keys()


@pytest.mark.parametrize(
    ("given", "hint"),
    [
        ("bank-conflit", "did you mean bank-conflict"),
        ("race", "did you mean lds-race or global-race?"),
        ("zzz\x1b", "`gfxlds rule` lists the codes"),
    ],
)
def test_an_unknown_code_gets_a_suggestion(given, hint):
    refused = gfxlds("rule", given)
    assert refused.code == 2 and hint in refused.err and "\x1b" not in refused.err


def test_a_code_may_be_pasted_with_its_brackets():
    assert gfxlds("rule", "[deadlock]") == gfxlds("rule", "deadlock")


def test_a_report_mentions_the_command_once():
    report = gfxlds("report", ROOT / "tests/races/ring_wait_too_lax.ttgir")
    assert (report.out + report.err).count("gfxlds rule") == 1
    assert "`gfxlds rule lds-copy-not-awaited`" in report.out
