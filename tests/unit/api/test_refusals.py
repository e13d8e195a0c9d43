"""The diagnostic for a kernel that Triton refuses."""

from gfxlds.interop.refusals import refusal
from gfxlds.support.diagnostics import Position
from gfxlds.target import GFX1250


def fix_for(stderr):
    return refusal("k", Position("k.py"), GFX1250, RuntimeError("failed"), stderr).fix


def test_a_layout_for_another_chip_names_the_target():
    fix = fix_for("k.py:3:1: error: Result has an invalid layout: #ttg.blocked<...>")
    assert "gfx1250, whose warps have 32 lanes" in fix and "--target" in fix
    assert fix_for("k.py:3:1: error: use of an undeclared name") is None
