"""The rules of direct-to-LDS loads, on a 64x64 tile of f16 unless a case says otherwise."""

import pytest

from gfxlds.dialects.syntax import parse_attribute
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import Blocked, register_layout
from gfxlds.layout.shared import Padded, SharedLinear, Swizzled
from gfxlds.support.structs import replace
from gfxlds.target import GFX942, GFX950
from gfxlds.transfer.async_copy import AsyncCopy, plan_async
from gfxlds.transfer.direct import DirectLoad

SHAPE, ROWS = (64, 64), (1, 0)
PLAIN = Swizzled(1, 1, 1, ROWS)
IN_ORDER = Padded.in_order(((512, 16),), ROWS, SHAPE)
COLUMNS, DOWN = IN_ORDER.offset[:6], IN_ORDER.offset[6:]
PERMUTED = replace(IN_ORDER, offset=COLUMNS + DOWN[3:] + DOWN[:3])
XORED = SharedLinear((*COLUMNS, *DOWN[:5], (32, 8)))


def runs(run, length=64):
    along = min(length // run, 64)
    return Blocked((1, run), (64 // along, along), (4, 1), ROWS)


def load(pointers, shared, chip=GFX950, shape=SHAPE, contiguity=64):
    return DirectLoad(
        register_layout(pointers, shape), MemDesc(shape, 16, shared), contiguity, chip
    )


def codes(direct):
    return [problem.code for problem in direct.problems()]


@pytest.mark.parametrize(
    ("direct", "code"),
    [
        (load(runs(8), PLAIN), None),
        (load(runs(2), PLAIN, GFX942), None),
        (load(runs(8), Swizzled(8, 2, 8, ROWS)), None),
        (load(runs(8), IN_ORDER), None),
        (load(runs(2), Padded.in_order(((128, 2),), ROWS, SHAPE)), None),
        (load(runs(8), PLAIN, GFX942), "direct-load-width"),
        *((load(runs(run), PLAIN), "direct-load-width") for run in (1, 4, 16)),
        (load(runs(8, 32), PLAIN), "direct-load-not-coalesced"),
        (load(runs(8), Swizzled(1, 1, 1, (0, 1))), "direct-load-not-coalesced"),
        (load(runs(8), PERMUTED), "direct-load-not-coalesced"),
        (load(runs(8), XORED), "direct-load-not-coalesced"),
        (load(runs(8), replace(IN_ORDER, padding=((256, 8),))), "direct-load-pad-interval"),
        (load(runs(8), replace(IN_ORDER, padding=((512, 1),))), "misaligned-access"),
        (load(runs(8), PLAIN, contiguity=4), "async-copy-narrow"),
        (load(runs(8), Swizzled(4, 1, 8, ROWS)), "direct-load-swizzle-vec"),
        (load(runs(2), Swizzled(4, 1, 8, ROWS)), None),
        (load(runs(2, 256), Swizzled(8, 1, 16, ROWS), shape=(32, 256)), None),
        (
            load(runs(2, 256), Swizzled(8, 1, 32, ROWS), shape=(32, 256)),
            "direct-load-swizzle-warps",
        ),
    ],
)
def test_each_rule(direct, code):
    assert codes(direct) == ([code] if code else [])


@pytest.mark.parametrize(
    ("direct", "kind"),
    [
        (load(runs(4), PLAIN), "blocked"),
        (load(runs(8), PLAIN, GFX942), "blocked"),
        (load(runs(8), Swizzled(8, 1, 8, (0, 1))), "blocked"),
        (load(runs(4), PLAIN, shape=(8, 64)), "blocked"),
        (load(runs(8), PERMUTED), "linear"),
    ],
)
def test_the_pointers_that_a_fix_names_repair_the_load(direct, kind):
    (problem,) = direct.problems()
    named = parse_attribute(problem.fix[problem.fix.index("#ttg") :], {}, "<fix>")
    assert named.name == f"ttg.{kind}"
    assert not codes(replace(direct, pointers=register_layout(named.data, direct.memdesc.shape)))


@pytest.mark.parametrize(
    ("shape", "shared", "is_offset", "is_right"),
    [
        ((32, 64), Swizzled(8, 1, 8, ROWS), False, True),
        ((32, 64), Swizzled(8, 1, 8, ROWS), True, False),
        ((32, 64), PLAIN, True, True),
    ],
)
def test_triton_misplaces_a_swizzled_subslice(shape, shared, is_offset, is_right):
    pointers, memdesc = register_layout(runs(8), shape), MemDesc(shape, 16, shared, SHAPE)
    direct = DirectLoad(pointers, memdesc, 8, GFX950, is_offset)
    assert codes(direct) == ([] if is_right else ["direct-load-subslice"])


@pytest.mark.parametrize(
    ("run", "is_buffer", "issued"),
    [(8, True, ("buffer_load_dwordx4_lds", 2)), (2, False, ("global_load_lds_dword", 8))],
)
def test_the_instructions_and_what_comes_with_them(run, is_buffer, issued):
    direct = load(runs(run), Swizzled(8, 1, 8, ROWS))
    chosen = plan_async(AsyncCopy(True, direct.pointers, direct.memdesc, 8, is_buffer), GFX950)
    assert (chosen.mnemonic, chosen.count) == issued
    trades, fills = (remark.message for remark in direct.overheads(is_buffer, has_other=True))
    assert f"{1 if is_buffer else 2} ds_bpermute_b32" in trades
    assert f"ds_write_b{16 * run}" in fills
    assert not list(load(runs(run), PLAIN).overheads(is_buffer, has_other=False))
