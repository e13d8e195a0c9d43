"""Getting about the page: the mouse, the keyboard, the address, and windows of any width."""

import pytest

from tests.browser import report_of

GEMM = "naive_gemm_no_padding"


def shown(tab):
    """The menus, and what is drawn under them."""
    return (
        tab.text("#access option:checked"),
        tab.text("#access-caption"),
        tab.each(".elements text"),
    )


def test_a_click_pins_an_element_until_it_is_let_go(tab):
    first, second = '#access [data-key="0,0"]', '#access [data-key="1,1"]'
    tab.open(GEMM, "access=52&instruction=1&warp=0").click(first)
    tab.point(second)
    assert tab.text("#access-readout").startswith("Element [0, 0]")
    tab.browser.refresh()
    assert tab.text("#access-readout").startswith("Element [0, 0]")
    tab.click("#access-release")
    tab.point(second)
    assert tab.text("#access-readout").startswith("Element [1, 1]")


def test_back_forward_and_reload_keep_the_menus_and_the_pictures_together(tab):
    # From a full history, Chromium drops the entries that a driver made and no user did.
    tab.browser.switch_to.new_window("tab")
    seen = [shown(tab.open(GEMM))]
    for menu, option in (("which", "line 54"), ("instruction", "2 of"), ("warp", "3")):
        tab.pick(f"access-{menu}", option)
        seen.append(shown(tab))
    assert len(set(map(str, seen))) == 4
    for wanted in seen[-2::-1]:
        tab.browser.back()
        assert shown(tab) == wanted
    for wanted in seen[1:]:
        tab.browser.forward()
        assert shown(tab) == wanted
    tab.browser.refresh()
    assert shown(tab) == seen[-1]
    address = tab.browser.current_url
    tab.browser.get("about:blank")
    tab.browser.back()
    assert shown(tab) == seen[-1]
    assert shown(tab.open(GEMM, address.partition("#")[2])) == seen[-1]
    assert tab.is_in_sight("#access")


def test_an_address_that_makes_no_sense_gives_the_usual_pictures(tab):
    usual = shown(tab.open(GEMM))
    nonsense = "at=x&access=0&instruction=0&warp=-1&slot=9&dot=%&step=1e9&run=7&ring=x&tile=99999"
    assert shown(tab.open(GEMM, nonsense)) == usual


def test_findings_and_rows_lead_to_their_pictures(tab):
    tab.open(GEMM).click('#findings a[href$="access=52"]')
    assert tab.picked("access-which").startswith("line 52,") and tab.is_in_sight("#access")
    tab.click('td a[href*="access=54"]')
    assert tab.picked("access-which").startswith("line 54,") and tab.is_in_sight("#access")
    tab.click('td a[href*="buffer="]')
    assert "a_ring" in tab.text("#map-readout") and tab.is_in_sight("#map")
    tab.click('td a[href*="event="]')
    assert "makes the warps meet" in tab.text("#timeline-readout")


@pytest.mark.parametrize("picture", ["map", "dot", "access", "timeline"])
def test_each_picture_can_be_read_and_pinned_from_the_keyboard(tab, picture):
    readout, focus = f"#{picture}-readout", "return document.activeElement.dataset.key ?? 'warp'"
    idle = tab.open(GEMM).text(readout)
    tab.run("arguments[0].focus()", tab.one(f'nav a[href="#at={picture}"]'))
    tab.press("ENTER")
    for _ in range(8):
        if tab.run(focus).startswith("warp"):
            tab.press("TAB")
    first = tab.text(readout)
    tab.press("ARROW_RIGHT")
    assert len({idle, first, second := tab.text(readout)}) == 3
    tab.press("ENTER", "HOME")
    assert tab.text(readout) == first
    tab.press("TAB", "TAB", "TAB", "TAB")
    tab.browser.refresh()
    assert tab.text(readout) == second


def test_the_arrow_keys_go_up_and_down_and_enter_picks_a_warp(tab):
    tab.open(GEMM, "access=52&instruction=1&warp=0").click('#access [data-key="0,1"]')
    tab.press("ESCAPE", "ARROW_DOWN", "ARROW_DOWN", "ARROW_UP")
    assert tab.text("#access-readout").startswith("Element [1, 1]")
    tab.click('[data-key="warp.1"]')
    tab.press("ARROW_RIGHT", "ENTER")
    assert tab.picked("access-warp") == "2"


@pytest.mark.parametrize(
    "name", ["attention_bwd_d64", "decode_cluster_multicast", "gfx942/matmul_nn_fp16"]
)
def test_on_a_phone_all_text_is_legible_and_no_figure_is_off_screen(tab, name):
    tab.open(name).resize(390)
    width = tab.run("return document.documentElement.clientWidth")
    assert tab.run("return document.documentElement.scrollWidth") <= width <= 390
    rights = tab.each(
        "td, select, .bar, .banks svg, .elements svg", "node.getBoundingClientRect().right"
    )
    assert max(rights) <= width
    size = "parseFloat(getComputedStyle(node).fontSize) * node.ownerSVGElement.getScreenCTM().a"
    assert min(tab.each("svg text", size)) >= 10


def test_a_wide_window_is_used(tab):
    tab.open(GEMM).resize(2400)
    lefts, rights = (
        tab.each("section", f"node.getBoundingClientRect().{s}") for s in ("left", "right")
    )
    assert min(lefts) < 50 and max(lefts) > 1000 and max(rights) > 2300
    elements, banks = tab.each(".elements, .banks", "node.offsetTop")[-2:]
    assert elements == banks


def test_in_a_notebooks_frame_links_and_menus_work_without_an_address(tab):
    frame = report_of(GEMM)._repr_html_()
    assert frame.startswith('<iframe sandbox="allow-scripts"') and frame.count("<") == 2
    tab.open_framed(frame)
    tab.one('td a[href*="access=54"]').click()
    assert tab.picked("access-which").startswith("line 54,")
    tab.pick("access-warp", "3")
    assert tab.text("#access-caption").startswith("Warp 3")


@pytest.mark.parametrize(("scheme", "colour"), [("light", "255, 255, 255"), ("dark", "20, 23, 27")])
def test_the_page_follows_the_colour_scheme(one_tab, scheme, colour):
    feature = {"name": "prefers-color-scheme", "value": scheme}
    one_tab.open(GEMM).browser.execute_cdp_cmd(
        "Emulation.setEmulatedMedia", {"features": [feature]}
    )
    assert one_tab.each("body", "getComputedStyle(node).backgroundColor") == [f"rgb({colour})"]


def test_a_link_pasted_into_the_open_page_scrolls_there_each_time(tab):
    address = tab.open(GEMM).browser.current_url + "#at=access&access=54"
    # Firefox fires no event if the address is the one that it already has.
    for _ in range(1 if tab.browser.name == "firefox" else 2):
        tab.run("scrollTo(0, 0)")
        assert not tab.is_in_sight("#access")
        tab.browser.get(address)
        tab.run("return new Promise(requestAnimationFrame)")
        assert tab.picked("access-which").startswith("line 54,") and tab.is_in_sight("#access")


def test_the_numbers_of_every_table_are_right_aligned(one_tab):
    cells = one_tab.open(GEMM).each(
        "td", "[node.dataset.name, node.textContent.trim(), getComputedStyle(node).textAlign]"
    )
    names = {"trips", "worst", "ideal", "barriers", "global B"}
    assert {name for name, _, _ in cells} >= {"ideal", "barriers", "global B"}
    assert {align for name, _, align in cells if name in names} == {"right"}


@pytest.mark.parametrize(
    ("name", "has_blanks"), [("decode_cluster_multicast", True), (GEMM, False)]
)
def test_a_clusters_blank_tiles_are_said_to_be_other_workgroups(one_tab, name, has_blanks):
    one_tab.open(name)
    said = one_tab.text("#dot .legend span:not([hidden])"), one_tab.text("#dot-readout")
    assert ["blank tile" in text for text in said] == [has_blanks] * 2
