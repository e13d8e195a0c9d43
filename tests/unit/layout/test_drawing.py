"""How a layout prints, and how it draws itself in a notebook."""

from xml.etree import ElementTree

import pytest

from gfxlds import LinearLayout

identity = LinearLayout.identity


def picture(layout):
    return ElementTree.fromstring(layout._repr_html_())


def cells(layout):
    return [[cell.text for cell in row.iter("td")] for row in picture(layout).iter("tr")][1:]


def caption(layout):
    return picture(layout).findtext(".//p")


def test_a_layout_prints_one_aligned_line_for_each_basis():
    bases = {"register": [[0, 1]], "lane": [[1, 0], [16, 0]], "warp": []}
    assert str(LinearLayout.from_bases(bases, {"M": 32, "K": 2})).splitlines() == [
        "(register, lane, warp) -> [M: 32, K: 2]",
        "register=1 -> [ 0, 1]",
        "lane=1     -> [ 1, 0]",
        "lane=2     -> [16, 0]",
    ]


def test_each_cell_shows_the_position_that_holds_it():
    layout = LinearLayout.from_bases(
        {"register": [[2, 0]], "warp": [[2, 1], [1, 0]]}, {"m": 4, "n": 2}
    )
    assert cells(layout) == [["0:0", "1:1"], ["0:2", "1:3"], ["1:0", "0:1"], ["1:2", "0:3"]]
    assert "Rows are m and columns are n. Each cell shows the register:warp" in caption(layout)


def test_copies_and_gaps_are_explained():
    layout = LinearLayout.from_bases({"lane": [[2], [2]], "warp": [[0]]}, {"offset": 4})
    assert cells(layout) == [["0", None, "1", None]]
    assert "4 positions map to each" in caption(layout)
    assert "blank" in caption(layout)


@pytest.mark.parametrize(
    "layout", [LinearLayout(), identity(1, "lane", "x"), LinearLayout.from_bases({"a": [[]]}, {})]
)
def test_a_layout_of_one_element_has_one_cell(layout):
    assert cells(layout) == [["0"]]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_a_large_layout_is_cropped_and_says_so(rank):
    layout = LinearLayout()
    for dim in range(rank):
        layout *= identity(2**40, "offset", f"dim{dim}")
    assert len(layout._repr_html_()) < 200_000
    assert "Only the first corner" in caption(layout)


def test_names_stay_text():
    name = '<img src="x">&\x1b[2J'
    layout = identity(2, name, name + "1") * identity(2, name, name + "2")
    assert not list(picture(layout).iter("img"))
    assert '<img src="x">&' in caption(layout)
    assert "\x1b" not in str(layout)
