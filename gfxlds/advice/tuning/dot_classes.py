"""Classes of dots that must share a WMMA ctaLayout, and the candidate ctaLayouts of each.

A class includes every tensor whose encoding Triton derives from that ctaLayout.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple, cast

from msgspec import Struct
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning.encoding_classes import EncodingClass, EncodingClassBuilder, Link
from gfxlds.advice.tuning.names import mention
from gfxlds.analysis.triton.scratch import conversion_of, scratch_rule
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import target_of
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.syntax.rewrites import wmma_counts
from gfxlds.dialects.traits import AnyWarpLayout, UnswizzledWarpLayout, is_a
from gfxlds.dialects.types import element_bits
from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import Bases, Basis, LayoutError, LinearLayout
from gfxlds.layout.registers import (
    DotOperand,
    Linear,
    RegisterEncoding,
    Slice,
    Wmma,
    register_layout,
)
from gfxlds.layout.tiling import Shape
from gfxlds.support.structs import replace
from gfxlds.target.releases import Release

Dot = tt.DotOp | tt.DotScaledOp

_UPCASTS = (amdg.ScaledUpcastFp4Op, amdg.ScaledUpcastFp8Op, ttg.Fp4ToFpOp)
_WIDEST_RUN = 16


class CtaLayout(NamedTuple):
    """The `ctaLayout` of a WMMA encoding: which warp computes which tile of a dot.

    It has register bases and warp bases, whose coordinates count tiles of one WMMA instruction.
    """

    register: Bases
    warp: Bases

    @property
    def is_swizzled(self) -> bool:
        return any(sum(step.bit_count() for step in basis) > 1 for basis in self.warp)


class DotClass(Struct, frozen=True, eq=False, dict=True):
    """Dots that change ctaLayout together, with the tensors whose encodings follow from it."""

    tied: EncodingClass[RegisterEncoding]
    dot_ops: Sequence[Dot]

    @property
    def wmma(self) -> Wmma:
        return cast(Wmma, encoding_of(self.dot_ops[0].d))

    @cached_property
    def original(self) -> Tiling:
        return Tiling(self, _cta_layout(self.wmma), {v: encoding_of(v) for v in self._leaders})

    @cached_property
    def grids(self) -> list[Shape]:
        """For each dot, the number of instruction tiles along each dimension in one workgroup."""
        grids: list[Shape] = []
        for dot in self.dot_ops:
            wmma = cast(Wmma, encoding_of(dot.d))
            share = tiling.shape_per_cta(dot.d.type.get_shape(), wmma.cga)
            tile = (1,) * (wmma.rank - 2) + wmma.tile_shape
            grids.append(tuple(max(size // edge, 1) for size, edge in zip(share, tile)))
        return grids

    @property
    def release(self) -> Release:
        return target_of(self.dot_ops[0]).triton

    @cached_property
    def refuses_swizzle(self) -> str | None:
        """The words for an op, or the release, that does not accept swizzled warp bases here."""
        if not self.release.has_swizzled_warps:
            return str(self.release)
        names = self.release.ops_without_swizzled_warps
        blocker = self.tied.first(lambda op: is_a(op, UnswizzledWarpLayout) or op.name in names)
        return mention(blocker) if blocker else None

    @cached_property
    def why_fixed(self) -> str | None:
        for op in self.tied.ops:
            if not _can_follow(op):
                return f"{mention(op)} depends on it"
        if self.tied.outside_argument():
            return "it is tied to an argument of the kernel"
        return None if self._can_derive_layouts() else "a layout that is written out depends on it"

    def tiled(self, cta: CtaLayout) -> Tiling:
        """Return the encodings of the dots and their related tensors under the ctaLayout `cta`.

        Raises LayoutError if no encoding can be derived for some tensor.
        """
        seeds = {v: _retiled(e, cta) for v, e in self.original.encodings.items() if wmma_in(e)}
        return Tiling(self, cta, self.tied.spread(seeds, _is_same_layout))

    @cached_property
    def _leaders(self) -> list[SSAValue]:
        return list(dict.fromkeys(self.tied.leaders.values()))

    def _can_derive_layouts(self) -> bool:
        try:
            derived = self.tiled(self.original.cta).encodings
        except LayoutError:
            return False
        return len(derived) == len(self._leaders) and all(
            _is_same_layout(value, encoding_of(value), derived[leader])
            for value, leader in self.tied.leaders.items()
            if derived[leader] != encoding_of(value)
        )


class Tiling:
    """The encodings that one ctaLayout gives to a group of dots and related tensors."""

    def __init__(
        self, dots: DotClass, cta: CtaLayout, by_leader: Mapping[SSAValue, RegisterEncoding]
    ) -> None:
        self.dots, self.cta, self.encodings = dots, cta, by_leader
        self._layouts: dict[tuple[RegisterEncoding, Shape], LinearLayout] = {}

    @property
    def is_original(self) -> bool:
        return self is self.dots.original

    def encoding(self, value: SSAValue) -> RegisterEncoding:
        return self.encodings[self.dots.tied.leaders[value]]

    def layout(self, value: SSAValue) -> LinearLayout:
        if (key := (self.encoding(value), shape_of(value))) not in self._layouts:
            self._layouts[key] = register_layout(*key)
        return self._layouts[key]

    def vgprs(self, value: SSAValue) -> int:
        return -(-self.layout(value).in_size("register") * element_bits(value.type) // 32)

    @property
    def dot_vgprs(self) -> int:
        """The VGPRs that the largest dot's operands and result take, if all are live at once."""
        return max(sum(map(self.vgprs, (dot.a, dot.b, dot.d))) for dot in self.dots.dot_ops)


def find_tensor_classes(ops: Sequence[Operation]) -> list[EncodingClass[RegisterEncoding]]:
    builder = EncodingClassBuilder[RegisterEncoding](ops, _has_encoding)
    for op, touched in builder.touching:
        _tie(builder, op, touched)
    for link in list(_free_conversions(list(builder.classes()))):
        builder.link(link)
    return list(builder.classes())


def find_dot_classes(classes: Sequence[EncodingClass[RegisterEncoding]]) -> Iterator[DotClass]:
    """Yield a `DotClass` for each group of layout-linked tensors that contains WMMA dots.

    Groups with an MFMA dot are skipped, because MFMA layouts are not tuned.
    """
    for tied in classes:
        dot_ops = [op for op in tied.ops if isinstance(op, Dot) and op.d in tied.leaders]
        if dot_ops and all(isinstance(encoding_of(dot.d), Wmma) for dot in dot_ops):
            yield DotClass(tied, dot_ops)


def encoding_of(tensor: SSAValue) -> RegisterEncoding:
    return cast(RegisterEncodingAttr, cast(TensorType, tensor.type).encoding).data


def shape_of(tensor: SSAValue) -> Shape:
    return cast(TensorType, tensor.type).get_shape()


def wmma_in(encoding: RegisterEncoding) -> Wmma | None:
    """Return the WMMA encoding that `encoding` is or has as an ancestor, if any."""
    while isinstance(encoding, Slice | DotOperand):
        encoding = encoding.parent
    return encoding if isinstance(encoding, Wmma) else None


def _tie(
    builder: EncodingClassBuilder[RegisterEncoding], op: Operation, touched: Sequence[SSAValue]
) -> None:
    if isinstance(op, ttg.ConvertLayoutOp):
        # Between two uses of one ctaLayout, a conversion stays cheap if both change alike.
        ends = [wmma_in(encoding_of(value)) for value in touched]
        if all(ends) and len({_cta_layout(wmma) for wmma in ends if wmma}) == 1:
            builder.related(touched)
        return
    for link in _links(op):
        if link.source in touched and link.target in touched:
            builder.link(link)
    builder.related(touched)
    if not isinstance(op, tt.TransOp | tt.ReshapeOp):
        for encoding in set(map(encoding_of, touched)):
            builder.same([value for value in touched if encoding_of(value) == encoding])


def _free_conversions(
    classes: Sequence[EncodingClass[RegisterEncoding]],
) -> Iterator[Link[RegisterEncoding]]:
    """Yield rules that stop a `convert_layout` from needing LDS once a dot is retiled.

    They cover conversions to or from a WMMA layout that need no LDS now. Each rule derives the
    encoding of the conversion's other side from the new WMMA encoding.
    """
    for tied in classes:
        conversions = [op for op in tied.ops if isinstance(op, ttg.ConvertLayoutOp)]
        free = [op for op in conversions if conversion_of(op).path != "lds"]
        is_plain = not any(wmma_in(encoding_of(value)) for value in tied.leaders)
        if len(free) == 1 and is_plain and all(map(_can_follow, tied.ops)):
            ends = (free[0].src, free[0].result)
            plain, wmma = ends if ends[0] in tied.leaders else ends[::-1]
            if isinstance(encoding_of(wmma), Wmma) and not tied.outside_argument():
                old = (encoding_of(wmma), encoding_of(plain))
                yield Link(wmma, plain, partial(_converted_alike, old=old, shape=shape_of(plain)))


def _links(op: Operation) -> Iterator[Link[RegisterEncoding]]:
    match op:
        case tt.TransOp():
            order = op.order.get_values()
            inverse = [order.index(dim) for dim in range(len(order))]
            forward = partial(_transposed, shape=shape_of(op.src), order=order)
            backward = partial(_transposed, shape=shape_of(op.result), order=inverse)
            yield Link(op.src, op.result, forward, backward)
        case tt.ReshapeOp():
            old, new = shape_of(op.src), shape_of(op.result)
            forward = partial(_reshaped, shape=old, to=new)
            yield Link(op.src, op.result, forward, partial(_reshaped, shape=new, to=old))
        case tt.JoinOp() | tt.SplitOp():
            pair, half = (op.result, op.lhs) if isinstance(op, tt.JoinOp) else (op.src, op.outLHS)
            forward = partial(_split, shape=shape_of(pair))
            yield Link(pair, half, forward, partial(_joined, shape=shape_of(half)))
        case tt.ExpandDimsOp():
            yield Link(op.result, op.src, partial(Slice, op.axis.value.data), _parent_of)
        case tt.ReduceOp():
            sliced = partial(Slice, op.axis.value.data)
            yield Link(op.srcs[0], op.outputs[0], sliced, _parent_of)
        case tt.DotScaledOp():
            for operand, scale in enumerate((op.a_scale, op.b_scale)):
                if scale is not None:
                    derive = partial(scale_encoding, operand=operand, shape=shape_of(scale))
                    yield Link(op.d, scale, derive)
        case _:
            pass


def _can_follow(op: Operation) -> bool:
    """Return whether an op still works, with the same scratch, under another ctaLayout."""
    if mechanism_of(op) is Mechanism.DS:
        return True  # a local_alloc too, once it is split into an allocation and a store
    if scratch_rule(type(op)) == "atomic" and op.results[0].uses:
        return False  # its scratch would change
    if isinstance(op, _UPCASTS):
        return all(wmma_in(encoding_of(value)) for value in (*op.operands, *op.results))
    return is_a(op, AnyWarpLayout) or is_a(op, UnswizzledWarpLayout)


def _has_encoding(value: SSAValue) -> bool:
    type = value.type
    return isinstance(type, TensorType) and isinstance(type.encoding, RegisterEncodingAttr)


def _cta_layout(wmma: Wmma) -> CtaLayout:
    return CtaLayout(wmma.register, wmma.warp)


def _retiled(encoding: RegisterEncoding, cta: CtaLayout) -> RegisterEncoding:
    if isinstance(encoding, Slice | DotOperand):
        return replace(encoding, parent=_retiled(encoding.parent, cta))
    return replace(cast(Wmma, encoding), register=cta.register, warp=cta.warp)


def _is_same_layout(value: SSAValue, first: RegisterEncoding, second: RegisterEncoding) -> bool:
    shape = shape_of(value)
    return first == second or register_layout(first, shape) == register_layout(second, shape)


def _transposed(encoding: RegisterEncoding, shape: Shape, order: Sequence[int]) -> Linear:
    layout = register_layout(encoding, shape)
    return Linear.of(layout.with_outs([layout.outs[dim] for dim in order]))


def _reshaped(encoding: RegisterEncoding, shape: Shape, to: Shape) -> Linear:
    layout, outs = register_layout(encoding, shape), tiling.tensor_dims(to)
    row_major = layout.with_outs(layout.outs[::-1])
    return Linear.of(LinearLayout(row_major.ins, outs[::-1]).with_outs(outs))


def _joined(encoding: RegisterEncoding, shape: Shape) -> Linear:
    halves = LinearLayout.identity(2, "register", f"dim{len(shape)}")
    pair = halves * register_layout(encoding, shape)
    return Linear.of(pair.with_outs(tiling.tensor_dims((*shape, 2))))


def _split(encoding: RegisterEncoding, shape: Shape) -> Linear:
    layout = register_layout(encoding, shape)
    last = 1 << layout.out_bits - 1
    ins = {name: [c for c in cs if (name, c) != ("register", last)] for name, cs in layout.ins}
    if any(column & last for columns in ins.values() for column in columns):
        raise LayoutError("the halves of a split must lie in one lane")
    return Linear.of(LinearLayout(tuple((n, tuple(cs)) for n, cs in ins.items()), layout.outs[:-1]))


def _converted_alike(
    wmma: RegisterEncoding, old: tuple[RegisterEncoding, RegisterEncoding], shape: Shape
) -> Linear:
    """Return a new non-WMMA encoding for a `convert_layout` whose WMMA encoding changed.

    `wmma` is the new WMMA encoding, and `old` holds the conversion's original WMMA and non-WMMA
    encodings. With the result, the conversion moves data between the same registers and lanes as
    before. Raises LayoutError if that is not possible.
    """
    new, source, result = (register_layout(encoding, shape) for encoding in (wmma, *old))
    moved = result.invert_and_compose(source).compose(new)
    # A load or store in this layout may carry a promise that a lane's first elements are adjacent.
    first = result.bases("register")[: gf2.log2(_WIDEST_RUN)]
    kept = zip(first, moved.bases("register"), gf2.units(len(first)))
    if not moved.is_surjective() or any(a != b for a, b, step in kept if max(a) == step):
        raise LayoutError("the conversion cannot stay as it is")
    return Linear.of(moved)


def _parent_of(encoding: RegisterEncoding) -> RegisterEncoding:
    if not isinstance(encoding, Slice):
        raise LayoutError(f"{encoding} is not a slice")
    return encoding.parent


def scale_encoding(wmma: RegisterEncoding, operand: int, shape: Shape) -> Linear:
    """Return the encoding that a scaled dot needs for one operand's scales.

    The scales' shape ends in [M or N, K / 32], and one lane holds all the scales of a row. In the
    operand, the upper sixteen lanes repeat the rows of the lower sixteen at another K. In the
    scales, they instead hold the rows of the warp's next WMMA instruction.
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


def cta_layouts(dots: DotClass) -> Iterator[CtaLayout]:
    """Yield the candidate ctaLayouts for a group of dots, the unswizzled ones first.

    Bit 0 of a warp's id selects its SIMD pair. The two pairs can read an operand from different LDS
    partitions only if that bit's basis moves along the operand's M or N dimension, by a distance
    that no other warp bit does. So candidates differ in how many warps lie along each dimension,
    and in the basis of bit 0. A basis along one dimension separates the pairs for one operand. A
    swizzled basis, along both M and N, separates them for both.
    """
    warp_bits = len(dots.wmma.warp)
    bits = [gf2.log2(min(sizes)) for sizes in zip(*dots.grids)]
    may_swizzle = not dots.refuses_swizzle
    if sum(bits) < warp_bits:  # the smallest dot has too few tiles for the warps, come what may
        bits, may_swizzle = [gf2.log2(max(sizes)) for sizes in zip(*dots.grids)], False
    splits = [
        (shares, dim, bit)
        for shares in product(*(range(count + 1) for count in bits))
        if sum(shares) == warp_bits
        for dim in range(len(bits))
        for bit in range(bits[dim] if shares[dim] else 0)
    ]
    for shares, dim, bit in splits:
        cta = _cta_layout_with(shares, dim, {dim: bit})
        # Without a ctaLayout, a release can only take counts of warps, which go in a fixed order.
        if dots.release.has_cta_layouts or (not cta.register and wmma_counts(*cta, len(bits))):
            yield cta
    across = {len(bits) - 1: len(bits) - 2, len(bits) - 2: len(bits) - 1} if may_swizzle else {}
    for shares, dim, bit in splits:
        if (other := across.get(dim)) is not None and shares[other] < bits[other]:
            for skew in range(bits[other]):
                yield _cta_layout_with(shares, dim, {dim: bit, other: skew})


def _cta_layout_with(shares: Sequence[int], split: int, steps: Mapping[int, int]) -> CtaLayout:
    """Return a WMMA ctaLayout that spreads `2**shares[dim]` warps along each dimension.

    Bit 0 of the warp id is one of the bits of dimension `split`. Its basis moves by `1 <<
    steps[dim]` tiles along each `dim` in `steps`.
    """

    def basis(moves: Mapping[int, int]) -> Basis:
        return tuple(1 << moves[dim] if dim in moves else 0 for dim in range(len(shares)))

    warp, register = [basis(steps)], list[Basis]()
    for dim in reversed(range(len(shares))):
        free = (bit for bit in range(shares[dim] + 1) if bit != steps.get(dim))
        taken = [next(free) for _ in range(shares[dim] - (dim == split))]
        warp += [basis({dim: bit}) for bit in taken]
        extent = max([steps.get(dim, -1), *taken]) + 1
        taken += [steps[dim]] if dim == split else []
        register += [basis({dim: bit}) for bit in range(extent) if bit not in taken]
    return CtaLayout(tuple(register), tuple(warp))
