"""`gfxlds.layout_of`."""

import re
from types import SimpleNamespace

import pytest

import gfxlds
from tests.support import ROOT

ROW_MAJOR = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
PADDED = "#ttg.padded_shared<[8:+4] {order = [1, 0], shape = [4, 8]}>"
BLOCKED = (
    "#ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], "
    "order = [1, 0]}>"
)


def test_text_a_line_of_a_dump_and_a_gluon_object_give_one_layout():
    gluon = SimpleNamespace(vec=1, per_phase=1, max_phase=1, order=[1, 0])
    forms = ROW_MAJOR, f"#shared = {ROW_MAJOR}", gluon
    expected = gfxlds.LinearLayout.from_bases(
        {"offset": [[0, 1], [1, 0], [2, 0]], "block": []}, {"dim0": 4, "dim1": 2}
    )
    assert {gfxlds.layout_of(form, [4, 2]) for form in forms} == {expected}


def test_an_attribute_of_a_parsed_module_is_an_encoding():
    module = gfxlds.parse(ROOT / "examples" / "article" / "toy.ttgir")
    (load,) = [op for op in module.walk() if op.name == "ttg.local_load"]
    dst = gfxlds.layout_of(load.results[0].type.encoding, (32, 8))
    shared = gfxlds.layout_of(load.operands[0].type.encoding, (32, 8))
    assert dst.invert_and_compose(shared).apply(register=4) == {"offset": 128, "block": 0}


def test_the_text_may_use_aliases():
    text = "#ttg.slice<{dim = 0, parent = #rows}>"
    layout = gfxlds.layout_of(text, (256,), aliases={"#rows": BLOCKED})
    assert layout.apply(lane=3, register=1) == {"dim0": 25}


def test_offsets_are_counted_before_padding():
    assert gfxlds.layout_of(PADDED, (4, 8)) == gfxlds.layout_of(ROW_MAJOR, (4, 8))


@pytest.mark.parametrize(
    ("encoding", "shape", "message"),
    [
        (BLOCKED, (4, 24), "such as (32, 32)"),
        (BLOCKED, (4, 0), "must be a power of two"),
        (BLOCKED, (-4, -4), "must be a power of two"),
        (BLOCKED, (), "has rank 2, but the shape has rank 0"),
        (BLOCKED, 32, "a sequence of whole numbers"),
        (BLOCKED, "32x8", "a sequence of whole numbers"),
        (ROW_MAJOR, (3, 4, 8), "give the shape of one slot"),
        (PADDED, (8, 8), "lays out a [4, 8] tile"),
        ((4, 8), ROW_MAJOR, "give a register or shared encoding"),
        (None, (4, 8), "give a register or shared encoding"),
        ("#ttg.shared_memory", (4, 8), "is not an encoding"),
        ("#ttg.slice<{dim = 0, parent = #rows}>", (4,), 'aliases={"#name"'),
        (ROW_MAJOR[:-9], (4, 8), "<encoding>:1:"),
        ("", (4, 8), "<encoding>:1:"),
    ],
)
def test_bad_input_is_an_error_with_its_cause(encoding, shape, message):
    with pytest.raises(gfxlds.InputError, match=re.escape(message)):
        gfxlds.layout_of(encoding, shape)
