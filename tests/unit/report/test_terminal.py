"""The text of a report."""

import re

import pytest
from rich.cells import cell_len

import gfxlds
from gfxlds.analysis.ir.control_flow import ASSUMED_TRIPS
from gfxlds.report.findings import ranked_findings
from gfxlds.report.terminal.page import Page, Span
from gfxlds.report.terminal.report import report_page
from gfxlds.report.terminal.wording import format_ratio
from gfxlds.support.structs import replace
from tests.proving import COLUMNS, ROWS, TILE, kernel
from tests.support import ROOT, dump, dumps

NAIVE = dump("naive_gemm_no_padding")


def prose(page):
    return " ".join(str(page).split())


@pytest.mark.parametrize(
    "path", [*dumps(), dump("async_copy_round_trip")], ids=lambda path: path.stem
)
def test_every_report_fits_in_80_ascii_columns_and_says_what_its_figures_are(path):
    report = gfxlds.analyze(path.read_text())
    for page in (report_page(report), report_page(report, show_all=True)):
        assert str(page).isascii()
        assert max(map(len, str(page).splitlines())) <= 80
        assert "Cycles are modelled" in prose(page) and "predict Triton 3.9.0" in prose(page)
        assert ("* Assumes" in str(page)) == any(row.assumptions for row in report.accesses)


def test_the_verdict_comes_first_and_the_findings_before_the_tables():
    text = prose(gfxlds.analyze(NAIVE))
    phrases = [
        "LDS fits: 65,536 of 327,680 B",
        "Hot loop 16.0x ideal: 2,048 modelled cycles where 128 would do",
        "1. lhs at gluon_gemm.py:30 (dump line 52): loses 960 cycles an iteration",
        "fix: pad or swizzle",
        "28 a_ring 0 32,768",
        "52 30 load lhs 16 ds_load_b128 1,024 64 8-way bank,",
        "gluon_gemm.py:25 (hot)",
        "32 21 tdm_load 1 16,384 32x64 128 100%",
    ]
    places = [text.index(phrase) for phrase in phrases]
    assert places == sorted(places)


def test_findings_rank_by_loop_weighted_cycles():
    groups = ranked_findings(gfxlds.analyze(dump("blog_attention_fwd_d256")), with_remarks=True)
    assert [(group.lines, group.weighted_cycles) for group in groups[:3]] == [
        ((58,), (4096 - 1024) * ASSUMED_TRIPS),
        ((86,), (2048 - 1024) * ASSUMED_TRIPS),
        ((51,), 256 - 128),
    ]


def test_an_outer_loop_with_no_access_of_its_own_counts_by_its_trips():
    text = kernel(f"""
        %tile = ttg.local_alloc : () -> {TILE}
        %one = arith.constant 1 : i32
        %four = arith.constant 4 : i32
        scf.for %j = %one to %four step %one : i32 {{
          scf.for %k = %one to %i step %one : i32 {{
            %z = ttg.convert_layout %x : {ROWS} -> {COLUMNS}
            ttg.local_store %z, %tile : {COLUMNS} -> {TILE}
          }}
        }}
        %y = ttg.local_load %tile : {TILE} -> {ROWS}""")
    report = gfxlds.analyze(text)
    group = ranked_findings(report)[0]
    (store,) = group.accesses
    assert group.weighted_cycles == (store.cycles - store.ideal_cycles) * 3 * ASSUMED_TRIPS


def test_wrong_data_ranks_above_slowness():
    report = gfxlds.analyze(NAIVE)
    unsafe = replace(report.diagnostics[-1], code="misaligned-transposed-load")
    groups = ranked_findings(replace(report, diagnostics=(*report.diagnostics, unsafe)))
    assert [group.names for group in groups] == [("rhs",), ("lhs",)]
    assert groups[0].diagnostics[0] == unsafe


def test_a_warning_that_has_no_price_does_not_outrank_lost_cycles():
    groups = ranked_findings(gfxlds.analyze(dump("attention_bwd_d64")), with_remarks=True)
    losses = [group.weighted_cycles for group in groups]
    assert losses == sorted(losses, reverse=True)
    assert any(found.code == "repeated-matrix-work" for found in groups[-1].diagnostics)


def test_findings_that_read_alike_and_lose_nothing_are_merged():
    path = ROOT / "tests" / "corpus" / "cdna" / "gfx950" / "gluon_direct_swizzled.ttgir"
    text = prose(report_page(gfxlds.analyze(path), show_all=True))
    assert text.count("[direct-load-overhead]") == 1 and text.count("also: ") == 3


def test_repeats_of_a_source_line_are_grouped():
    report = gfxlds.analyze(dump("gemm_subslice_nt"))
    assert (50, 57, 63, 69) in [group.lines for group in ranked_findings(report, with_remarks=True)]
    assert "50 x4 104 load lhs" in prose(report)
    assert prose(report_page(report, show_all=True)).count("104 load lhs") == 4


def test_a_dump_without_locations_names_its_own_lines():
    text = gfxlds.print_module(gfxlds.parse(NAIVE), locations=False)
    assert re.search(r"1\. line \d+: loses 960 cycles", prose(gfxlds.analyze(text)))


def test_clusters_and_unmodelled_ops_have_tables():
    assert "tdm_load 16x64 0011 1100 4,096" in prose(gfxlds.analyze(dump("tdm_cluster_of_four")))
    text = prose(gfxlds.analyze(dump("histogram_256_bins")))
    assert "Not modelled" in text and "its traffic through its own scratch" in text


@pytest.mark.parametrize(
    ("line", "is_shown"), [("lhs = '[red]x\x1b[2J'", True), ("other = 1", False)]
)
def test_the_source_line_is_quoted_unless_it_has_been_edited(tmp_path, line, is_shown):
    (tmp_path / "gluon_gemm.py").write_text("\n" * 27 + f"@gluon.jit\ndef gemm():\n    {line}\n")
    (tmp_path / "k.ttgir").write_text(NAIVE.read_text())
    text = str(gfxlds.analyze(tmp_path / "k.ttgir"))
    assert ("30 | " in text) == is_shown
    assert (r"30 | lhs = '[red]x\x1b[2J'" in text) == is_shown


@pytest.mark.parametrize(
    ("header", "is_shown"),
    [
        ("import triton\n@triton.jit(debug=True)\ndef gemm():", True),
        ("from triton.experimental.gluon import jit as kernel\n@kernel\ndef gemm():", True),
        ("# coding: latin-1\n@gluon.jit  # caf\xe9\ndef gemm():", True),
        ("import numba\n@numba.jit\ndef gemm():", False),
        ("import triton\n\ndef settings():", False),
        ("@triton.jit\ndef gemm(): pass\nif True:", False),
        ("@triton.jit\ndef gemm(:\n", False),
    ],
)
def test_only_lines_of_a_kernel_are_quoted(tmp_path, header, is_shown):
    source = header.replace("\n", "\n" * 27, 1) + "\n    lhs = 'hunter2'\n"
    (tmp_path / "gluon_gemm.py").write_text(source, encoding="latin-1")
    (dump := tmp_path / "k.ttgir").write_text(NAIVE.read_text())
    report = gfxlds.analyze(dump)
    for shown in (str(report), report._repr_html_(), str(gfxlds.explain(dump, 52))):
        assert ("hunter2" in shown) == is_shown


def test_names_cannot_steer_the_terminal_or_become_markup():
    from rich.console import Console

    name = r"[bold]a\1B]0;x\07\0Ab\E2\80\AE"
    report = gfxlds.analyze(NAIVE.read_text().replace('"lhs"', f'"{name}"'))
    console = Console(force_terminal=True, color_system="standard")
    with console.capture() as captured:
        console.print(report_page(report), soft_wrap=True)
    unstyled = re.sub(r"\x1b\[[0-9;]*m", "", captured.get())
    assert unstyled == f"{report}\n" != captured.get()
    assert r"[bold]a\x1b]0;x\x07\nb\u202e at" in unstyled


def test_a_narrow_table_folds_and_loses_nothing():
    page = Page(56)
    page.table(
        ("name", ">n", "empty", "why"),
        [("変数" * 20, "1,024", "", "a b " * 12), ("x", "1", "", "")],
    )
    lines = str(page).splitlines()
    assert max(map(cell_len, lines)) <= 56
    assert [str(page).count(part) for part in ("変", "b", "1,024", "empty")] == [20, 12, 1, 0]


def test_a_paragraph_hangs_from_its_label_and_keeps_units_with_numbers():
    page = Page(20)
    page.paragraph("it takes ", Span("1,024 B", "bold"), ", or so [0, 1] of it", label="fix: ")
    assert str(page) == "fix: it takes\n     1,024 B, or so\n     [0, 1] of it"


def test_a_small_loss_is_not_rounded_to_ideal():
    assert [format_ratio(n, 1000).text for n in (1000, 1001, 1500)] == ["1.0x", "1.01x", "1.5x"]
