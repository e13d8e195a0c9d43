"""A race on the timeline: why it happens, and what to change."""

import shutil

import pytest

import gfxlds
from tests.browser import report_of
from tests.integration.page import racy
from tests.kernels import line_of
from tests.support import ROOT

CARD = ".race-card:not([hidden])"


def labels(tab, selector):
    """The words in the boxes of some steps, such as "wait 31"."""
    words = "[...node.querySelectorAll('text')].map((text) => text.textContent).join(' ')"
    return tab.each(f"#timeline .cell{selector}", words)


def boxes(tab, selector):
    return tab.each(selector, "node.getBoundingClientRect().toJSON()")


def test_a_click_on_a_race_gives_its_fix_the_wait_to_change_and_its_python_line(tab, tmp_path):
    dump = shutil.copy(ROOT / "tests" / "races" / "ring_wait_too_lax.ttgir", tmp_path)
    source = "@gluon.jit\ndef ring():" + "\n" * 41 + "    tdm.async_wait(2)  # <img src=x>\n"
    (tmp_path / "kernels.py").write_text(source)
    tab.open(gfxlds.analyze(tmp_path / dump)).click("#timeline text.race")
    fix = "kernels.py:43: change tdm.async_wait(2) to tdm.async_wait(1)"
    assert fix in tab.text("#timeline-readout") and fix in tab.text(CARD)
    assert tab.text(f"{CARD} pre") == "43 | tdm.async_wait(2) # <img src=x>"
    assert labels(tab, ".fixed") == ["wait 31"] and tab.each("img") == []
    (picture,), (card,) = boxes(tab, "#timeline-picture"), boxes(tab, CARD)
    assert card["left"] > picture["right"] and card["top"] == picture["top"]

    tab.click(f"{CARD} a")
    assert tab.is_in_sight(".finding")
    assert tab.text(".finding:first-child summary").endswith(": race")


@pytest.mark.parametrize(
    ("name", "step", "headline"),
    [
        ("copies_never_committed", "copy 43", "race"),
        ("copies_wrong_counter", "wait 51", "race"),
        ("ring_refills_current_slot", "copy 30", "race"),
        ("ring_index_past_end", "alloc 20", "index out of range"),
        ("skewed_bare_barrier", "barrier 4", "race"),
        ("specialized_opens_a_warp_early", "init 24", "race"),
        ("specialized_phase_never_flips", "wait 38", "deadlock"),
    ],
)
def test_each_kind_of_fix_marks_its_step(one_tab, name, step, headline):
    assert labels(one_tab.open(name), ".fixed")[0].startswith(step)
    assert one_tab.text(".finding:first-child summary").endswith(f": {headline}")


def test_the_warps_that_run_one_barrier_behind_have_their_own_row(tab):
    tab.open("pipeline_barriers")
    assert "warps 0-3 iteration warps 4-7 (one barrier behind)" in tab.text(".timeline svg text")
    steps = tab.each("#timeline .cell", "node.getAttribute('aria-label')")
    copy, read = tab.each("#timeline .cell.racing", "node.getAttribute('aria-label')")
    assert "in warps 4-7" in copy and "in warps 0-3" in read
    # The warps that made the copy wait for it only after the others have read its slot.
    (wait,) = (step for step in steps if "line 69 lets" in step and "in warps 4-7" in step)
    assert steps.index(copy) < steps.index(read) < steps.index(wait)
    assert "at most 1 commit group in flight" in wait
    lefts = [box["left"] for box in boxes(tab, "#timeline .cell.barrier")]
    assert lefts[::2] == lefts[1::2]


def test_an_arrive_before_the_wait_for_its_copy_is_marked(tab):
    text = racy.arrive_before_wait()
    line = line_of(text, "%16 = amdg.arrive_barrier")
    tab.open(gfxlds.analyze(text))
    assert labels(tab, ".early") == [f"arrive {line}"]
    assert f"line {line} comes too early, before line {line + 1} has waited" in tab.text(CARD)
    (bar,), (_, read) = boxes(tab, "#timeline g.unfinished"), boxes(tab, "#timeline g.racing")
    assert bar["right"] > read["left"]


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("specialized_releases_before_load", ["arrive 42"]),
        ("specialized_signals_before_store", ["arrive 72"]),
        ("specialized_opens_a_warp_early", ["wait 40"]),
        ("specialized_producer_never_waits", []),
        ("ring_wait_too_lax", []),
    ],
)
def test_only_a_step_that_is_too_early_is_marked_so(one_tab, name, steps):
    assert labels(one_tab.open(name), ".early") == steps


def test_a_phone_shows_six_races_one_at_a_time_and_nothing_covers_the_timeline(tab):
    tab.open(gfxlds.analyze(racy.six_races())).resize(390)
    entries = tab.each("#timeline-run option")
    assert len(set(entries)) == 6
    titles = set()
    for entry in entries:
        tab.pick("timeline-run", entry)
        tab.run("document.querySelector('#timeline g.racing').focus()")
        (picture,), (card,) = boxes(tab, "#timeline-picture"), boxes(tab, CARD)
        (readout,) = boxes(tab, "#timeline .readout")
        assert picture["bottom"] <= readout["top"] < card["top"] and card["right"] <= 390
        assert len(tab.each("#timeline path.race")) == 1
        titles.add(tab.text(f"{CARD} h3").partition(" (")[0])
    assert len(titles) == 6


def test_the_runs_of_several_safe_kernels_can_be_told_apart(one_tab):
    one_tab.open(gfxlds.analyze(racy.six_races().replace("{num = 2 ", "{num = 1 ")))
    assert len(set(one_tab.each("#timeline-run option"))) == 6 and not one_tab.each(CARD)


def test_a_fault_that_has_no_run_is_not_passed_over(one_tab):
    caption = one_tab.open(report_of("masked_copy_keeps_stale")).text("#timeline-caption")
    assert "cannot show the fault on line" in caption


@pytest.mark.parametrize(
    "name",
    [
        "pipeline_barriers",
        "ring_index_past_end",
        "specialized_opens_a_warp_early",
        "specialized_signals_before_store",
        "gemm_warp_specialized_mbarrier",
        "decode_gqa_triple_buffered",
    ],
)
def test_the_legend_has_a_key_for_every_mark_and_for_no_other(one_tab, name):
    classes = one_tab.open(name).each("#timeline svg :is(g, line)", "[...node.classList]")
    looks = {"cell", "lit", "flight", "join", "hot", *(f"c{number}" for number in range(6))}
    marks = {mark for node in classes for mark in node} - looks
    assert set(one_tab.each("#timeline [data-mark]:not([hidden])", "node.dataset.mark")) == marks
