"""The HTML report: as a file, and as a page in a browser."""

import re

import pytest

import gfxlds
from gfxlds.report.html import render
from tests.browser import evaluate, needs_chromium
from tests.support import dump, dumps

HOSTILE = "</script><img src=x onerror=hacked()>"


def page_of(name, **options):
    return render(gfxlds.analyze(dump(name), **options))


def hostile_report():
    text = dump("naive_gemm_no_padding").read_text()
    for name in ("a_ring", "lhs", "acc", "gluon_gemm.py"):
        text = text.replace(f'"{name}"', f'"{HOSTILE}"')
    return gfxlds.analyze(text)


@pytest.mark.parametrize("path", dumps(), ids=lambda path: path.stem)
def test_a_page_is_small_and_fetches_nothing(path):
    page = render(gfxlds.analyze(path))
    assert len(page.encode()) < 2_000_000
    assert not re.search(r"https?:|\b(src|href)=|url\(|@import", page)
    assert "modelled" in page


def test_the_users_names_are_escaped():
    report = hostile_report()
    assert HOSTILE in [buffer.name for buffer in report.buffers]
    assert "<img" not in render(report)


def test_a_notebook_gets_the_page_in_a_frame_of_its_own():
    shown = hostile_report()._repr_html_()
    assert shown.startswith('<iframe sandbox="allow-scripts"')
    assert shown.count("<") == 2
    assert "LDS map" in shown


@needs_chromium
def test_the_users_names_stay_text_in_the_pictures(tmp_path):
    script = """point(all("#map [data-offset]")[0]);
    return [all("img").length, text("map-caption"), text("access-which")];"""
    images, *shown = evaluate(render(hostile_report()), script, tmp_path)
    assert images == 0
    assert all(HOSTILE in text for text in shown)


@needs_chromium
def test_pointing_at_an_element_gives_its_lanes_register_and_address(tmp_path):
    script = """point(all('[data-element="9,3"]').at(-1));
    return [text("ownership-caption"), all("#ownership .lit text").map((t) => t.textContent)];"""
    caption, lit = evaluate(page_of("tr_misaligned"), script, tmp_path)
    # Row 9 of 64 f16 starts after 18 pads of 4: (9 * 64 + 18 * 4 + 3) * 2 bytes.
    assert caption == (
        "Element [9, 3] is at LDS address 1,302. "
        "Lane 17 addresses it, and lane 19 holds it in register 1."
    )
    assert lit == ["17", "19"]


@needs_chromium
def test_the_map_steps_through_the_allocator_to_the_reports_offsets(tmp_path):
    script = """const steps = [], slider = document.getElementById("map-step");
    for (let step = 0; step <= slider.max; step++) {
      steps.unshift([text("map-caption"), all("#map [data-offset]").map((g) => +g.dataset.offset)]);
      document.getElementById("map-back").click();
    }
    return steps;"""
    report = gfxlds.analyze(dump("blog_gemm_swizzled_partitioned"))
    steps = evaluate(render(report), script, tmp_path)
    offsets = sorted(offset for buffer in report.buffers for offset in buffer.offsets)
    assert steps[0][1] == []
    assert sorted(steps[-2][1]) == sorted(steps[-1][1]) == offsets
    assert any("raises the lowest slot to 65,536" in caption for caption, _ in steps)


@needs_chromium
@pytest.mark.parametrize(
    ("name", "together", "a_partitions"),
    [
        ("blog_gemm_standard_padded", [0, 1, 8, 9], 1),
        ("blog_gemm_swizzled_partitioned", [0, 8, 17, 25], 2),
    ],
)
def test_the_dot_shows_which_tiles_are_computed_together(name, together, a_partitions, tmp_path):
    script = """const tiles = all("#warps .tile");
    return [tiles.flatMap((tile, at) => tile.classList.contains("lit") ? [at] : []),
            tiles.slice(0, 2).map((tile) => tile.classList[1]),
            [0, 16].map((at) => (point(tiles[at]), text("warps-caption")))];"""
    lit, pairs, captions = evaluate(page_of(name), script, tmp_path)
    assert (lit, pairs) == (together, ["pair0", "pair1"])
    assert len({re.search(r"A is .*?partition (\d)", text)[1] for text in captions}) == a_partitions


@needs_chromium
@pytest.mark.parametrize("optimize", [False, True])
def test_every_picture_of_the_largest_kernel_draws_and_agrees_on_conflicts(optimize, tmp_path):
    script = """all("#warps-dot option").forEach((_, index) => choose("warps-dot", index));
    return all("#access-which option").map((option, index) => {
      choose("access-which", index);
      const degree = text("banks-caption").match(/(\\d+)-way/)?.[1] ?? 1;
      return [+option.text.match(/\\d+/)[0], +degree];
    });"""
    report = gfxlds.analyze(dump("attention_bwd_d64"), optimize)
    degrees = {}
    for line, degree in evaluate(render(report), script, tmp_path):
        degrees[line] = max(degree, degrees.get(line, 1))
    priced = [row for row in report.accesses if row.cycles]
    assert degrees == {r.line: r.bank_conflict.degree if r.bank_conflict else 1 for r in priced}


@needs_chromium
def test_the_page_follows_the_colour_scheme_and_a_narrow_window(tmp_path):
    script = """const root = document.documentElement, style = getComputedStyle(document.body);
    return [style.backgroundColor, root.scrollWidth <= root.clientWidth];"""
    page = page_of("naive_gemm_no_padding")
    light = evaluate(page, script, tmp_path, "--blink-settings=preferredColorScheme=1")
    narrow = "--window-size=500,900"
    dark = evaluate(page, script, tmp_path, "--blink-settings=preferredColorScheme=0", narrow)
    assert (light, dark) == (["rgb(255, 255, 255)", True], ["rgb(20, 23, 27)", True])


def test_copies_show_their_global_side():
    table = page_of("decode_cluster_multicast").partition('id="copies"')[2].partition("</table>")[0]
    first = re.findall(r"<td[^>]*>([^<]*)", table)[:8]
    assert first[1:] == [
        "tdm_load",
        "1 tensor_load_to_lds",
        "16,384",
        "16x128",
        "256",
        "100%",
        "16,384",
    ]
