"""The findings on the page: their order, and the fixes that `explain` gives them."""

import re
import shlex
import subprocess
import sys

import pytest

import gfxlds
from gfxlds.report.html import advice, render
from gfxlds.support.structs import replace
from tests.browser import report_of
from tests.support import dump

TRANSPOSE = "naive_transpose_no_padding"


def command_line(*arguments, **options):
    command = [sys.executable, "-m", "gfxlds", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_a_slow_access_has_the_reason_and_the_fixes_of_explain(tab):
    explanation = gfxlds.explain(dump(TRANSPOSE), 36)
    tab.open(TRANSPOSE, "at=access&access=36").click("#access-advice")
    said = tab.text("#advice-36")
    assert tab.is_in_sight("#advice-36") and "lanes 0 and 1 lie 512 apart" in said
    assert len(explanation.fixes) == 2
    assert all(fix.ttgir in said and fix.gluon in said for fix in explanation.fixes)


def test_a_notebook_has_the_fixes_too(tab):
    tab.open_framed(gfxlds.analyze(dump(TRANSPOSE).read_text())._repr_html_())
    assert "gl.SharedLinearLayout(" in tab.text("#advice-36")
    assert tab.text("#advice-36 .command") == "print(gfxlds.explain(source, 36))"


def test_beyond_the_limit_an_access_has_a_command_that_works(one_tab, tmp_path, monkeypatch):
    monkeypatch.setattr(advice, "MAX_EXPLAINED", 1)
    (path := tmp_path / "it's a <b>.ttgir").write_text(dump("naive_gemm_no_padding").read_text())
    one_tab.open(gfxlds.analyze(path, transposed_loads=False))
    explained, left_out = one_tab.each(".advice")[:2]
    assert "Gluon" in explained and "only for its costliest accesses" in left_out
    program, *arguments = shlex.split(one_tab.each(".command")[1])
    assert program == "gfxlds" and "--no-transposed-loads" in arguments
    assert "Gluon" in command_line(*arguments)


def test_the_command_repeats_the_input_and_the_overrides():
    layout = "#shared=#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
    text = dump(TRANSPOSE).read_text()
    page = command_line("report", "-", "--html", "-", "--set", layout, input=text)
    command = re.search(r'class="command">([^<]*)', page)[1]
    assert command.startswith("gfxlds explain - --line 36 --set &#39;#shared=")


@pytest.mark.parametrize(("most_ops", "explained"), [(1, 1), (10**6, advice.MAX_EXPLAINED)])
def test_a_larger_kernel_has_fewer_accesses_explained(monkeypatch, most_ops, explained):
    monkeypatch.setattr(advice, "_MAX_OPS", most_ops)
    report, lines = report_of("naive_gemm_small_pad_interval"), []
    explainer = report.explainer._replace(add_advice=lambda page, _, line, __: lines.append(line))
    render(replace(report, explainer=explainer))
    assert lines == [56, 57, 40, 55][:explained]


def test_the_costliest_finding_is_first_and_those_that_read_alike_are_one_card_at_the_end(tab):
    report = report_of("naive_gemm_no_padding")
    (cheap, *_) = report.diagnostics
    cheap = replace(cheap, code="repeated-matrix-work", message="alike", notes=())
    places = (replace(cheap.position, line=line) for line in (1, 2, 3, 4))
    four = [replace(cheap, position=place) for place in places]
    tab.open(replace(report, diagnostics=(*four, *report.diagnostics)))
    *costly, last = tab.each(".finding summary")
    assert all("loses" in headline for headline in costly) and last.endswith("and 3 more places")
    assert tab.text(".finding").count("alike") == 1


def test_findings_in_a_loop_come_before_those_outside_it(one_tab):
    headlines = one_tab.open("attention_bwd_d64").each(".finding summary")
    is_once = [headline.endswith("once") for headline in headlines]
    assert is_once == sorted(is_once) and len(set(is_once)) == 2
