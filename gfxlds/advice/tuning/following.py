"""The register encodings that Triton derives from others, written out as bases."""

from __future__ import annotations

from collections.abc import Sequence

from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import LayoutError, LinearLayout
from gfxlds.layout.registers import (
    DotOperand,
    Linear,
    RegisterEncoding,
    Slice,
    Wmma,
    register_layout,
)
from gfxlds.layout.tiling import Shape

_WIDEST_RUN = 16


def transposed(encoding: RegisterEncoding, shape: Shape, order: Sequence[int]) -> Linear:
    layout = register_layout(encoding, shape)
    return Linear.of(layout.with_outs([layout.outs[dim] for dim in order]))


def reshaped(encoding: RegisterEncoding, shape: Shape, to: Shape) -> Linear:
    """Elements keep their row-major order."""
    layout, outs = register_layout(encoding, shape), tiling.tensor_dims(to)
    row_major = layout.with_outs(layout.outs[::-1])
    return Linear.of(LinearLayout(row_major.ins, outs[::-1]).with_outs(outs))


def joined(encoding: RegisterEncoding, shape: Shape) -> Linear:
    halves = LinearLayout.identity(2, "register", f"dim{len(shape)}")
    pair = halves * register_layout(encoding, shape)
    return Linear.of(pair.with_outs(tiling.tensor_dims((*shape, 2))))


def split(encoding: RegisterEncoding, shape: Shape) -> Linear:
    layout = register_layout(encoding, shape)
    last = 1 << layout.out_bits - 1
    ins = {name: [c for c in cs if (name, c) != ("register", last)] for name, cs in layout.ins}
    if any(column & last for columns in ins.values() for column in columns):
        raise LayoutError("the halves of a split must lie in one lane")
    return Linear.of(LinearLayout(tuple((n, tuple(cs)) for n, cs in ins.items()), layout.outs[:-1]))


def carried(
    wmma: RegisterEncoding, old: tuple[RegisterEncoding, RegisterEncoding], shape: Shape
) -> Linear:
    """What is to `wmma` as `old[1]` was to `old[0]`: the same moves among registers and lanes."""
    new, source, result = (register_layout(each, shape) for each in (wmma, *old))
    moved = result.invert_and_compose(source).compose(new)
    # A load or store in this layout may carry a promise that a lane's first elements are adjacent.
    first = result.bases("register")[: gf2.log2(_WIDEST_RUN)]
    kept = zip(first, moved.bases("register"), gf2.units(len(first)))
    if not moved.is_surjective() or any(a != b for a, b, step in kept if max(a) == step):
        raise LayoutError("the conversion cannot stay as it is")
    return Linear.of(moved)


def parent(encoding: RegisterEncoding) -> RegisterEncoding:
    if not isinstance(encoding, Slice):
        raise LayoutError(f"{encoding} is not a slice")
    return encoding.parent


def scales(wmma: RegisterEncoding, operand: int, shape: Shape) -> Linear:
    """Where a scaled dot wants an operand's scales, whose shape ends in [M or N, K / 32].

    A lane holds all the scales of its row. The operand's upper sixteen lanes go along K, so here
    they are free to take the rows of the warp's next instruction.
    """
    if not isinstance(wmma, Wmma) or wmma.rank != len(shape):
        raise LayoutError("scales belong to a WMMA result of their own rank")
    *batch, rows, columns = shape
    data, depth = DotOperand(operand, wmma, 1), wmma.instr_shape[2]
    layout = register_layout(data, (*batch, *((depth, rows) if operand else (rows, depth))))
    across = wmma.rank - 2 + operand
    register, lane, warp, block = (
        [(*basis[:-2], basis[across], 0) for basis in layout.bases(level)]
        for level in ("register", "lane", "warp", "block")
    )
    repeats = [basis for basis in register if any(basis)]
    is_widest = wmma.tile_shape[operand] == max(wmma.tile_shape)
    if is_widest and (paired := next((basis for basis in repeats if basis[-2]), None)):
        lane[-1] = paired
        repeats.remove(paired)
    along_k = [(*(0,) * (wmma.rank - 1), step) for step in gf2.units(gf2.log2(columns))]
    bases = {"register": along_k + repeats, "lane": lane, "warp": warp, "block": block}
    return Linear.of(tiling.onto_shape(bases, shape))
