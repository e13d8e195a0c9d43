"""Buffers that share one choice of layout: those that a select, a loop or a descriptor ties."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod

from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning.encoding_classes import EncodingClass, EncodingClassBuilder, Link
from gfxlds.advice.tuning.names import mention
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg, arith, tt, ttg, ub
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.dialects.encodings import SharedEncodingAttr
from gfxlds.dialects.types import MemDescType, TensorDescType
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import RegisterEncoding
from gfxlds.layout.shared import (
    Padded,
    SharedEncoding,
    SharedLinear,
    Swizzled,
    reshaped_encoding,
    transposed_encoding,
)
from gfxlds.layout.tiling import Shape

_SERVE_ANY_LAYOUT = (
    *(ttg.LocalDeallocOp, ttg.MemDescIndexOp, ttg.MemDescSubsliceOp, ttg.MemDescTransOp),
    *(tt.MakeTensorDescOp, amdg.UpdateTensorDescriptorOp, amdg.TDMPrefetchOp),
    *(arith.SelectOp, ub.PoisonOp),
)


def _serves_any_layout(op: Operation) -> bool:
    is_tdm_load = isinstance(
        op, amdg.AsyncTDMCopyGlobalToLocalOp | amdg.AsyncTDMFusedCopyGlobalToLocalOp
    )
    return is_tdm_load or mechanism_of(op) is Mechanism.DS or isinstance(op, _SERVE_ANY_LAYOUT)


def _refuses_partitions(op: Operation) -> bool:
    if isinstance(op, ttg.MemDescReshapeOp | ttg.MemDescReinterpretOp):
        return True
    return mechanism_of(op) not in (None, Mechanism.MBARRIER) and not _serves_any_layout(op)


def _fixes_order(op: Operation) -> bool:
    return isinstance(op, ttg.MemDescReinterpretOp) or mechanism_of(op) is Mechanism.PACKED


@dataclass(frozen=True, eq=False)
class BufferClass:
    """A choice is the encoding of the first buffer. Those of the rest follow from it."""

    tied: EncodingClass[SharedEncoding]
    allocs: Sequence[ttg.LocalAllocOp]

    @property
    def memdesc(self) -> MemDesc:
        return memdesc_of(self.allocs[0].result)

    @cached_property
    def tdm(self) -> list[tuple[copies.TdmOp, copies.TdmMember]]:
        ops = [op for op in self.tied.ops if isinstance(op, copies.TdmOp)]
        members = [(op, member) for op in ops for member in copies.tdm_members(op)]
        return [(op, member) for op, member in members if member.memdesc in self.tied.leaders]

    @cached_property
    def refuses_partitions(self) -> Operation | None:
        return self.tied.first(_refuses_partitions) or self.reshaping_copy

    @cached_property
    def reshaping_copy(self) -> Operation | None:
        """A TDM copy whose descriptor has another shape than the buffer, as with a batch of 1."""
        return next((op for op, m in self.tdm if m.copy.block_shape != m.copy.memdesc.shape), None)

    @cached_property
    def fixes_order(self) -> Operation | None:
        """An op whose result depends on the order of the bytes, which leaves only padding."""
        return self.tied.first(_fixes_order)

    @cached_property
    def has_host_descriptor(self) -> bool:
        """The launcher, not the kernel, encodes the padding of a descriptor that it passes."""
        argument = self.tied.outside_argument()
        return argument is not None and isinstance(argument.type, TensorDescType)

    @cached_property
    def why_fixed(self) -> str | None:
        """Why the layout must stay as it is, if it must."""
        for op in self.tied.ops:
            if not (_serves_any_layout(op) or _refuses_partitions(op)):
                return f"{mention(op)} may depend on it"
        if any(member.copy.memdesc.is_subslice for _, member in self.tdm):
            return "TDM copies a subslice of it, which Triton 3.9.0 compiles wrongly"
        if self.tied.outside_argument() and not self.has_host_descriptor:
            return "it is tied to an argument of the kernel"
        if not any(map(any, self.memdesc.layout.bases("offset"))):
            return "a workgroup holds only one element of its tile"
        return None

    def laid_out(self, encoding: SharedEncoding) -> Retyping:
        """Raises LayoutError if some view cannot follow."""
        return Retyping(
            self, self.tied.spread({self.tied.leaders[self.allocs[0].result]: encoding})
        )


class Retyping:
    """The encodings of a class's values under one choice. With none, they are as they were."""

    def __init__(self, buffers: BufferClass, by_leader: Mapping[SSAValue, SharedEncoding]) -> None:
        self.buffers, self._by_leader = buffers, by_leader
        self.pointers: Mapping[SSAValue, RegisterEncoding] = {}
        """The tensors that must change with it, for its direct-to-LDS loads."""
        self._memdescs: dict[tuple[SSAValue, Shape, Shape], MemDesc] = {}

    @property
    def is_original(self) -> bool:
        return not self._by_leader

    @cached_property
    def root(self) -> MemDesc:
        return self.memdesc(self.buffers.allocs[0].result)

    def encoding(self, value: SSAValue) -> SharedEncoding:
        return self._by_leader[self.buffers.tied.leaders[value]]

    def memdesc(self, value: SSAValue) -> MemDesc:
        old = memdesc_of(value)
        if self.is_original:
            return old
        key = (self.buffers.tied.leaders[value], old.shape, old.alloc_shape)
        if key not in self._memdescs:
            self._memdescs[key] = replace(old, encoding=self.encoding(value))
        return self._memdescs[key]


def find_buffer_classes(ops: Sequence[Operation]) -> Iterator[BufferClass]:
    builder = EncodingClassBuilder[SharedEncoding](
        ops, lambda v: isinstance(v.type, MemDescType | TensorDescType)
    )
    for op, touched in builder.touching:
        _tie(builder, op, touched)
    for tied in builder.classes():
        if allocs := [op for op in tied.ops if isinstance(op, ttg.LocalAllocOp)]:
            yield BufferClass(tied, allocs)


def _tie(
    builder: EncodingClassBuilder[SharedEncoding], op: Operation, touched: Sequence[SSAValue]
) -> None:
    if isinstance(op, ttg.MemDescTransOp):
        order = op.order.get_values()
        inverse = [order.index(dim) for dim in range(len(order))]
        forward, backward = (partial(transposed_encoding, order=each) for each in (order, inverse))
        builder.link(Link(op.src, op.result, forward, backward))
    elif isinstance(op, ttg.MemDescReshapeOp):
        old, new = op.src.type.get_shape(), op.result.type.get_shape()
        forward = partial(reshaped_encoding, shape=old, to=new)
        builder.link(
            Link(op.src, op.result, forward, partial(reshaped_encoding, shape=new, to=old))
        )
    elif isinstance(op, ttg.MemDescReinterpretOp):
        source, result = op.src.type.memdesc, op.result.type.memdesc
        forward = partial(_reinterpreted, source=source, result=result)
        backward = partial(_reinterpreted, source=result, result=source)
        builder.link(Link(op.src, op.result, forward, backward))
    elif isinstance(op, copies.TdmOp):
        for member in copies.tdm_members(op):
            _tie_descriptor(builder, member)
    elif _serves_any_layout(op):
        builder.same(touched)
    else:
        builder.related(touched)


def _reinterpreted(encoding: SharedEncoding, source: MemDesc, result: MemDesc) -> SharedEncoding:
    """Both sides still name the same bytes if both keep their order and skip the same pads."""
    new = replace(source, encoding=encoding)
    if new.layout != source.layout or (new.padding and source.is_subslice):
        raise LayoutError("a reinterpreted buffer keeps its order, and is padded only if whole")
    offset, block = result.layout.bases("offset"), result.layout.bases("block")
    padding = tuple(
        (
            interval * source.element_bits // result.element_bits,
            pad * source.element_bits // result.element_bits,
        )
        for interval, pad in new.padding
    )
    if padding:
        return Padded(padding, offset, block, result.encoding.rank)
    return SharedLinear(offset, block)


def _tie_descriptor(
    builder: EncodingClassBuilder[SharedEncoding], member: copies.TdmMember
) -> None:
    """A descriptor's type carries the buffer's encoding, perhaps with more leading dimensions."""
    descriptor, memdesc = member.descriptor, memdesc_of(member.memdesc)
    described, block = descriptor.type.encoding, descriptor.type.get_shape()
    is_alike = isinstance(described, SharedEncodingAttr) and described.data == memdesc.encoding
    if is_alike or block == memdesc.shape:
        builder.same([member.memdesc, descriptor])
    else:
        forward = partial(_as_block, shape=memdesc.shape, to=block)
        backward = partial(_as_block, shape=block, to=memdesc.shape)
        builder.link(Link(member.memdesc, descriptor, forward, backward))


def _as_block(encoding: SharedEncoding, shape: Shape, to: Shape) -> SharedEncoding:
    """The same rows, which TDM lays end to end, under another shape."""
    match encoding:
        case Padded() if prod(shape) == prod(to):
            return reshaped_encoding(encoding, shape, to)
        case Swizzled(max_phase=1, cga=()):
            return replace(encoding, order=tuple(reversed(range(len(to)))))
        case _:
            raise LayoutError(f"no descriptor of rank {len(to)} describes this layout")
