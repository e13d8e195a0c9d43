"""The HTML report as a file: it stands alone, and it says what the text says."""

import json
import re
from html.parser import HTMLParser
from urllib.parse import parse_qs

import pytest

import gfxlds
from gfxlds.report.html import outline, render
from gfxlds.report.html.pictures import buffers, timelines
from gfxlds.report.terminal.page import Page
from gfxlds.report.terminal.report import add_report
from gfxlds.support.codes import RACES
from tests.browser import report_of
from tests.support import ROOT, dump, dumps

RACING = sorted((ROOT / "tests" / "races").glob("*.ttgir"))
OTHER_CHIPS = sorted((ROOT / "tests" / "corpus").glob("**/gfx9*/*.ttgir"))


class Reader(HTMLParser):
    """The words that the page takes from the text, its other words, and its links."""

    def __init__(self, page):
        super().__init__()
        self.said, self.other, self.links, self._open = "", "", [], []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self.links += [found["href"]] if tag == "a" else []
        if tag not in ("meta", "input"):
            self._open.append((tag, found.get("class", "").split(), found.get("id")))
        self.said += " " * (tag not in ("span", "code", "a", "b"))

    def handle_endtag(self, tag):
        assert self._open.pop()[0] == tag

    def handle_data(self, text):
        if any(_is_the_pages_own(*element) for element in self._open):
            return
        if any("said" in classes for _, classes, _ in self._open):
            self.said += text
        else:
            self.other += text


def _is_the_pages_own(tag, classes, name):
    is_picture = name in ("bars", "terms") or {"picture", "leads", "advice"} & {*classes}
    return is_picture or tag in ("head", "script", "nav")


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])["pictures"]


def assert_same_words(report, page):
    add_report(terminal := Page(outline.WIDTH), report, show_all=True)
    text, reader = re.sub(r"[#.]{16}", "", str(terminal)), Reader(page)
    assert reader.said.replace("`", "").split() == text.replace("`", "").split()
    assert not reader.other.strip()


@pytest.mark.parametrize("path", [*dumps(), *RACING, *OTHER_CHIPS[::3]], ids=lambda path: path.stem)
def test_the_page_stands_alone_and_has_the_words_of_the_text_and_no_others(path):
    report = gfxlds.analyze(path)
    page = render(report)
    assert_same_words(report, page)
    assert len(page.encode()) < 500_000
    assert not re.search(r"""https?:|\bsrc=|href="[^#]|url\(|@import""", page)

    pictures = data_of(page)
    for link in Reader(page).links:
        (at,) = parse_qs(link[1:])["at"]
        assert f'<section id="{at}"' in page
    runs = (pictures["timeline"] or {"runs": []})["runs"]
    marked = [(race["line"], race["message"]) for run in runs for race in run["races"]]
    assert sorted(marked) == sorted(
        (d.line, d.message) for d in report.diagnostics if d.code in RACES
    )


@pytest.mark.parametrize("options", [{"optimize": True}, {"streaming": True}], ids=str)
def test_the_words_are_the_same_in_every_mode(options):
    report = gfxlds.analyze(dump("decode_cluster_multicast"), **options)
    assert_same_words(report, render(report))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("transpose_fp32", "remark:"),
        ("naive_gemm_no_padding", "cycles an iteration"),
        ("decode_gqa_triple_buffered", "* Assumes what AMD does not document"),
        ("decode_gqa_triple_buffered", "2 workgroups would fit on a WGP"),
        ("decode_cluster_multicast", "multicast masks"),
        ("gemm_warp_specialized_mbarrier", "Caution"),
    ],
)
def test_the_page_has_remarks_losses_assumptions_masks_and_cautions(name, words):
    assert words in " ".join(Reader(render(report_of(name))).said.split())


def test_a_kernel_without_lds_has_a_page():
    report = gfxlds.analyze(dump("softmax_rows").read_text().partition("module")[0] + EMPTY)
    assert_same_words(report, page := render(report))
    assert not any(data_of(page).values())


EMPTY = """module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32,
  ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func public @nothing() { tt.return }
}"""


def bars_of(page):
    found = re.findall(
        r'class="bar (\w*)">\s*<span>(\w+)<.*?width: ([\d.]+)%.*?<span>([^<]*)', page, re.S
    )
    return [(name, float(width), text, style) for style, name, width, text in found]


def test_the_bars_show_each_unit_the_limit_and_the_registers():
    report = report_of("blog_gemm_swizzled_partitioned")
    vgprs, (*units, lds, registers) = report.registers.vgprs, bars_of(render(report))
    assert [name for name, *_ in units] == ["LDS", "matrix", "vector", "HBM", "waiting"]
    assert units[1][2] == "512"
    assert [(name, width) for name, width, _, style in units if style] == [("HBM", 100)]
    assert lds == ("LDS", 30.93, "101,352 of 327,680 B", "")
    assert registers == ("VGPRs", round(vgprs / 10.24, 2), f"about {vgprs} of 1,024, estimated", "")


def test_the_bar_of_hbm_is_the_estimates():
    report = gfxlds.analyze(dump("decode_gqa_triple_buffered"), streaming=True)
    cycles = report.hot_loop.unit_cycles["hbm"]
    assert ("HBM", 100, f"{cycles:,}, the limit", "limit") in bars_of(render(report))


def test_a_long_run_keeps_its_race_and_counts_what_it_leaves_out(monkeypatch):
    report = report_of("ring_wait_too_lax")
    (whole,) = data_of(render(report))["timeline"]["runs"][:1]
    monkeypatch.setattr(timelines, "MAX_EVENTS", 1)
    monkeypatch.setattr(timelines, "_CONTEXT", 0)
    (cut,) = data_of(render(report))["timeline"]["runs"][:1]
    assert cut["left_out"] == len(whole["events"]) - len(cut["events"]) > 0
    assert [cut["events"][n]["rows"] != [] for n in cut["races"][0]["events"]] == [True, True]


def test_too_many_buffers_lose_their_steps_and_not_their_map(monkeypatch):
    monkeypatch.setattr(buffers, "MAX_STEPPED_BUFFERS", 3)
    (frame,) = data_of(render(report_of("attention_bwd_d64")))["map"]["frames"]
    assert (frame["steps"], len(frame["buffers"])) == (None, 19)
