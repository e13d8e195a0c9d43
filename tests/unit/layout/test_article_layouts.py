"""The worked examples of AMD's "A Deep Dive into LDS Optimizations on AMD Instinct MI450 GPUs"."""

import pytest

from gfxlds.layout import tiling
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import Blocked, Linear, Wmma, register_layout
from gfxlds.layout.shared import Partitioned, Swizzled, shared_layout
from gfxlds.selection.access import Access
from gfxlds.selection.triton import select
from gfxlds.target import GFX1250

ROW_MAJOR, COLUMN_MAJOR = Swizzled(1, 1, 1, (1, 0)), Swizzled(1, 1, 1, (0, 1))
TOY = Linear(((0, 1), (0, 2), (0, 4)), ((1, 0), (2, 0), (4, 0), (8, 0), (16, 0)), ())


def test_the_32x8_cvt():
    cvt = register_layout(TOY, (32, 8)).invert_and_compose(shared_layout(COLUMN_MAJOR, (32, 8)))
    assert cvt.columns("register") == (32, 64, 128)
    assert cvt.columns("lane") == (1, 2, 4, 8, 16)


@pytest.mark.parametrize(
    ("bits", "mnemonic", "lanes"),
    [(16, "ds_load_tr16_b128", (32, 64, 128, 8, 16)), (8, "ds_load_tr8_b64", (32, 64, 8, 128, 16))],
)
def test_the_32x8_load_is_one_transposed_load(bits, mnemonic, lanes):
    memdesc = MemDesc((32, 8), bits, COLUMN_MAJOR)
    plan = select(Access.between("load", register_layout(TOY, (32, 8)), memdesc), GFX1250)
    assert (plan.instruction.mnemonic, plan.count) == (mnemonic, 1)
    assert plan.derivation.quotient.columns("register") == (4, 8, 16)
    assert plan.derivation.reps.columns("lane") == (0, 0, 0, 8, 16)
    assert plan.addr_layout.columns("lane") == lanes


def tile_of(register, warp, **at):
    """The 16x16 tile of the result that a warp computes; the first 8 registers are inside it."""
    wmma = Wmma(3, True, register, warp, (16, 16, 32))
    shape = [16 * tiles for tiles in tiling.extents(register + warp, 2)]
    image = register_layout(wmma, shape).apply(warp=at["w"], register=8 * at.get("rep", 0))
    return image["dim0"] // 16, image["dim1"] // 16


def test_the_standard_cta_layout_puts_both_pairs_on_each_row():
    tiles = [tile_of((), ((0, 1), (1, 0)), w=w) for w in range(4)]
    assert tiles == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_the_swizzled_cta_layout_gives_the_pairs_different_rows():
    swizzled = ((2, 0),), ((2, 1), (1, 0))
    assert [tile_of(*swizzled, w=w) for w in range(4)] == [(0, 0), (2, 1), (1, 0), (3, 1)]
    assert tile_of(*swizzled, w=1, rep=1) == (0, 1)


def test_the_swizzled_warps_need_their_register_basis():
    with pytest.raises(LayoutError, match=r"ctaLayout is not surjective.*\[2, 0\]"):
        Wmma(3, True, (), ((2, 1), (1, 0)), (16, 16, 32))


def test_the_4x256_bases():
    row = tuple((0, 1 << bit) for bit in range(8))
    registers = register_layout(Blocked((1, 8), (1, 32), (4, 1), (1, 0)), (4, 256))
    assert registers.bases("register") + registers.bases("lane") == row
    assert registers.bases("warp") == ((1, 0), (2, 0))
    assert shared_layout(ROW_MAJOR, (4, 256)).bases("offset") == (*row, (1, 0), (2, 0))
    partitioned = shared_layout(Partitioned(2, 2, 0, ROW_MAJOR), (4, 256))
    assert partitioned.bases("offset") == (*row, (2, 0))
    assert partitioned.bases("partition") == ((1, 0),)
