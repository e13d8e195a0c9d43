"""Dots that share one WMMA ctaLayout, with every tensor whose layout follows from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, cast

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning import following
from gfxlds.advice.tuning.encoding_classes import EncodingClass, EncodingClassBuilder, Link
from gfxlds.advice.tuning.names import mention
from gfxlds.analysis.triton.scratch import conversion_of
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.types import element_bits
from gfxlds.layout import tiling
from gfxlds.layout.linear import Bases, LayoutError, LinearLayout
from gfxlds.layout.registers import DotOperand, RegisterEncoding, Slice, Wmma, register_layout
from gfxlds.layout.tiling import Shape

Dot = tt.DotOp | tt.DotScaledOp

_TAKE_ANY_WARPS = frozenset(
    {
        *("tt.splat", "tt.make_range", "tt.broadcast", "tt.expand_dims", "tt.trans", "tt.reshape"),
        *("tt.addptr", "tt.bitcast", "tt.int_to_ptr", "tt.ptr_to_int", "tt.fp_to_fp", "tt.clampf"),
        *("tt.precise_sqrt", "tt.precise_divf", "tt.mulhiui", "tt.extern_elementwise"),
        *("tt.elementwise_inline_asm", "tt.assert", "tt.dot", "tt.dot_scaled", "ub.poison"),
        *("tt.load", "tt.store", "amdg.buffer_load", "amdg.buffer_store", "amdg.buffer_atomic_rmw"),
        *("tt.join", "tt.split", "ttg.convert_layout"),
    }
)
_REFUSE_SWIZZLED_WARPS = frozenset(
    {
        *("tt.reduce", "tt.atomic_rmw", "tt.print", "tt.map_elementwise", "ttg.fp4_to_fp"),
        *("amdg.scaled_upcast_fp4", "amdg.scaled_upcast_fp8", "amdg.local_load_packed_transposed"),
    }
)
_ELEMENTWISE = ("arith.", "math.")


class CtaLayout(NamedTuple):
    register: Bases
    warp: Bases

    @property
    def is_swizzled(self) -> bool:
        return any(sum(step.bit_count() for step in basis) > 1 for basis in self.warp)


@dataclass(frozen=True, eq=False)
class DotClass:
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
        """For each dot, the instruction tiles along each dimension of one workclass's result."""
        found: list[Shape] = []
        for dot in self.dot_ops:
            wmma = cast(Wmma, encoding_of(dot.d))
            share = tiling.shape_per_cta(dot.d.type.get_shape(), wmma.cga)
            tile = (1,) * (wmma.rank - 2) + wmma.tile_shape
            found.append(tuple(max(size // edge, 1) for size, edge in zip(share, tile)))
        return found

    @cached_property
    def refuses_swizzle(self) -> Operation | None:
        return self.tied.first(lambda op: op.name in _REFUSE_SWIZZLED_WARPS)

    @cached_property
    def why_fixed(self) -> str | None:
        """Why the ctaLayout must stay as it is, if it must."""
        for op in self.tied.ops:
            if not _can_follow(op):
                return f"{mention(op)} depends on it"
        if self.tied.outside_argument():
            return "it is tied to an argument of the kernel"
        return None if self._is_understood() else "a layout that is written out depends on it"

    def tiled(self, cta: CtaLayout) -> Tiling:
        """Raises LayoutError if some tensor cannot follow."""
        seeds = {v: _retiled(e, cta) for v, e in self.original.encodings.items() if wmma_in(e)}
        return Tiling(self, cta, self.tied.spread(seeds, _hold_alike))

    @cached_property
    def _leaders(self) -> list[SSAValue]:
        return list(dict.fromkeys(self.tied.leaders.values()))

    def _is_understood(self) -> bool:
        """Whether the rules that derive the layouts give back those that the kernel has."""
        try:
            derived = self.tiled(self.original.cta).encodings
        except LayoutError:
            return False
        return len(derived) == len(self._leaders) and all(
            _hold_alike(value, encoding_of(value), derived[leader])
            for value, leader in self.tied.leaders.items()
            if derived[leader] != encoding_of(value)
        )


class Tiling:
    """The encodings of a class's tensors under one ctaLayout."""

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
        """What the largest dot's operands and result take, if all are live at once."""
        return max(sum(map(self.vgprs, (dot.a, dot.b, dot.d))) for dot in self.dots.dot_ops)


def find_tensor_classes(ops: Sequence[Operation]) -> list[EncodingClass[RegisterEncoding]]:
    builder = EncodingClassBuilder[RegisterEncoding](ops, _has_encoding)
    for op, touched in builder.touching:
        _tie(builder, op, touched)
    for link in list(_free_conversions(list(builder.classes()))):
        builder.link(link)
    return list(builder.classes())


def find_dot_classes(classes: Sequence[EncodingClass[RegisterEncoding]]) -> Iterator[DotClass]:
    """Those of WMMA dots. An MFMA layout stays as it is."""
    for tied in classes:
        dot_ops = [op for op in tied.ops if isinstance(op, Dot) and op.d in tied.leaders]
        if dot_ops and all(isinstance(encoding_of(dot.d), Wmma) for dot in dot_ops):
            yield DotClass(tied, dot_ops)


def encoding_of(tensor: SSAValue) -> RegisterEncoding:
    return cast(RegisterEncodingAttr, cast(TensorType, tensor.type).encoding).data


def shape_of(tensor: SSAValue) -> Shape:
    return cast(TensorType, tensor.type).get_shape()


def wmma_in(encoding: RegisterEncoding) -> Wmma | None:
    """The WMMA encoding that this one is, or is made from."""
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
    """A layout that a WMMA layout becomes without LDS moves along with it, where it can."""
    for tied in classes:
        conversions = [op for op in tied.ops if isinstance(op, ttg.ConvertLayoutOp)]
        free = [op for op in conversions if conversion_of(op).path != "lds"]
        is_plain = not any(wmma_in(encoding_of(value)) for value in tied.leaders)
        if len(free) == 1 and is_plain and all(map(_can_follow, tied.ops)):
            ends = (free[0].src, free[0].result)
            own, other = ends if ends[0] in tied.leaders else ends[::-1]
            if isinstance(encoding_of(other), Wmma) and not tied.outside_argument():
                old = (encoding_of(other), encoding_of(own))
                yield Link(other, own, partial(following.carried, old=old, shape=shape_of(own)))


def _links(op: Operation) -> Iterator[Link[RegisterEncoding]]:
    match op:
        case tt.TransOp():
            order = op.order.get_values()
            inverse = [order.index(dim) for dim in range(len(order))]
            forward = partial(following.transposed, shape=shape_of(op.src), order=order)
            backward = partial(following.transposed, shape=shape_of(op.result), order=inverse)
            yield Link(op.src, op.result, forward, backward)
        case tt.ReshapeOp():
            old, new = shape_of(op.src), shape_of(op.result)
            forward = partial(following.reshaped, shape=old, to=new)
            yield Link(op.src, op.result, forward, partial(following.reshaped, shape=new, to=old))
        case tt.JoinOp() | tt.SplitOp():
            pair, half = (op.result, op.lhs) if isinstance(op, tt.JoinOp) else (op.src, op.outLHS)
            forward = partial(following.split, shape=shape_of(pair))
            yield Link(pair, half, forward, partial(following.joined, shape=shape_of(half)))
        case tt.ExpandDimsOp():
            yield Link(op.result, op.src, partial(Slice, op.axis.value.data), following.parent)
        case tt.ReduceOp():
            sliced = partial(Slice, op.axis.value.data)
            yield Link(op.srcs[0], op.outputs[0], sliced, following.parent)
        case tt.DotScaledOp():
            for operand, scale in enumerate((op.a_scale, op.b_scale)):
                if scale is not None:
                    scales = partial(following.scales, operand=operand, shape=shape_of(scale))
                    yield Link(op.d, scale, scales)
        case _:
            pass


def _can_follow(op: Operation) -> bool:
    if mechanism_of(op) is Mechanism.DS:
        return True  # a local_alloc too, once it is split into an allocation and a store
    if "atomic" in op.name and op.results and op.results[0].uses:
        return False  # its scratch would change
    if op.name.startswith("amdg.scaled_upcast") or op.name == "ttg.fp4_to_fp":
        return all(wmma_in(encoding_of(value)) for value in (*op.operands, *op.results))
    return op.name.startswith(_ELEMENTWISE) or op.name in _TAKE_ANY_WARPS | _REFUSE_SWIZZLED_WARPS


def _has_encoding(value: SSAValue) -> bool:
    type = value.type
    return isinstance(type, TensorType) and isinstance(type.encoding, RegisterEncodingAttr)


def _cta_layout(wmma: Wmma) -> CtaLayout:
    return CtaLayout(wmma.register, wmma.warp)


def _retiled(encoding: RegisterEncoding, cta: CtaLayout) -> RegisterEncoding:
    if isinstance(encoding, Slice | DotOperand):
        return replace(encoding, parent=_retiled(encoding.parent, cta))
    return replace(cast(Wmma, encoding), register=cta.register, warp=cta.warp)


def _hold_alike(value: SSAValue, first: RegisterEncoding, second: RegisterEncoding) -> bool:
    shape = shape_of(value)
    return first == second or register_layout(first, shape) == register_layout(second, shape)
