"""Classes of buffers that must share a layout, because a select, loop or descriptor ties them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from math import prod

from msgspec import Struct
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning.encoding_classes import EncodingClass, EncodingClassBuilder, Link
from gfxlds.advice.tuning.names import mention
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.effects import Mechanism, mechanism_of
from gfxlds.dialects.encodings import SharedEncodingAttr
from gfxlds.dialects.intrinsics import PoisonOp
from gfxlds.dialects.types import MemDescType, TensorDescType
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import RegisterEncoding
from gfxlds.layout.shared import (
    Padded,
    SharedEncoding,
    Swizzled,
    reshaped_encoding,
)
from gfxlds.layout.tiling import Shape
from gfxlds.support.structs import replace

_ACCEPT_ANY_LAYOUT = (
    *(ttg.LocalDeallocOp, ttg.MemDescIndexOp, ttg.MemDescSubsliceOp, ttg.MemDescTransOp),
    *(tt.MakeTensorDescOp, amdg.UpdateTensorDescriptorOp, amdg.TDMPrefetchOp),
    *(amdg.AsyncTDMCopyGlobalToLocalOp, amdg.AsyncTDMFusedCopyGlobalToLocalOp),
    *(arith.SelectOp, PoisonOp),
)


def _accepts_any_layout(op: Operation) -> bool:
    return mechanism_of(op) is Mechanism.DS or isinstance(op, _ACCEPT_ANY_LAYOUT)


def _refuses_partitions(op: Operation) -> bool:
    if isinstance(op, ttg.MemDescReshapeOp | ttg.MemDescReinterpretOp):
        return True
    return mechanism_of(op) not in (None, Mechanism.MBARRIER) and not _accepts_any_layout(op)


def _fixes_order(op: Operation) -> bool:
    return isinstance(op, ttg.MemDescReinterpretOp) or mechanism_of(op) is Mechanism.PACKED


class BufferClass(Struct, frozen=True, eq=False, dict=True):
    """Buffers that change layout together. The first one's encoding determines the others'."""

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
        """An op that Triton cannot compile if these buffers are partitioned, if there is one."""
        return self.tied.first(_refuses_partitions) or self.reshaping_copy

    @cached_property
    def reshaping_copy(self) -> Operation | None:
        """The first TDM copy, if any, whose descriptor's block shape is not the buffer's shape.

        For example, the descriptor may have an extra batch dimension of size 1.
        """
        return next((op for op, m in self.tdm if m.copy.block_shape != m.copy.memdesc.shape), None)

    @cached_property
    def fixes_order(self) -> Operation | None:
        """The first op, if any, that depends on the order of the buffers' bytes.

        A `memdesc_reinterpret` is an example. If there is one, the tuner may change only the
        padding.
        """
        return self.tied.first(_fixes_order)

    @cached_property
    def has_host_descriptor(self) -> bool:
        """Whether the buffers' tensor descriptor is a kernel argument, made on the host.

        The launcher then writes the padding into the descriptor, so a change to the kernel alone
        cannot alter the padding.
        """
        argument = self.tied.outside_argument()
        return argument is not None and isinstance(argument.type, TensorDescType)

    @cached_property
    def why_fixed(self) -> str | None:
        for op in self.tied.ops:
            if not (_accepts_any_layout(op) or _refuses_partitions(op)):
                return f"{mention(op)} may depend on it"
        if any(member.copy.memdesc.is_subslice for _, member in self.tdm):
            return "TDM copies a subslice of it, which Triton compiles wrongly"
        if self.tied.outside_argument() and not self.has_host_descriptor:
            return "it is tied to an argument of the kernel"
        if not any(map(any, self.memdesc.layout.bases("offset"))):
            return "a workgroup holds only one element of its tile"
        return None

    def with_encoding(self, encoding: SharedEncoding) -> Retyping:
        """Return the encodings of all these buffers and views if the first takes `encoding`.

        Raises LayoutError if they cannot be derived from it.
        """
        return Retyping(
            self, self.tied.spread({self.tied.leaders[self.allocs[0].result]: encoding})
        )


class Retyping:
    """New shared encodings for a group of buffers that change layout together.

    It also covers their views and descriptors. An instance with no encodings stands for the
    unchanged kernel.
    """

    def __init__(self, buffers: BufferClass, by_leader: Mapping[SSAValue, SharedEncoding]) -> None:
        self.buffers, self._by_leader = buffers, by_leader
        self.pointers: Mapping[SSAValue, RegisterEncoding] = {}
        """The new encoding of each pointer tensor of a direct-to-LDS load into these buffers."""
        self._memdescs: dict[tuple[SSAValue, Shape, Shape], MemDesc] = {}

    @property
    def is_original(self) -> bool:
        return not self._by_leader

    @cached_property
    def root(self) -> MemDesc:
        """The new memdesc type of the first of the buffers that change layout together."""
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
    if isinstance(op, ttg.MemDescTransOp | ttg.MemDescReshapeOp | ttg.MemDescReinterpretOp):
        backward = partial(op.infer_encoding, backwards=True)
        builder.link(Link(op.src, op.result, op.infer_encoding, backward))
    elif isinstance(op, copies.TdmOp):
        for member in copies.tdm_members(op):
            _tie_descriptor(builder, member)
    elif _accepts_any_layout(op):
        builder.same(touched)
    else:
        builder.related(touched)


def _tie_descriptor(
    builder: EncodingClassBuilder[SharedEncoding], member: copies.TdmMember
) -> None:
    """Tie a TDM descriptor to its buffer. The descriptor may have more leading dimensions."""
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
    """Convert an encoding for `shape` to one with the same memory layout for the shape `to`.

    This relates a buffer to a TDM descriptor of another rank. Raises LayoutError unless the
    encoding is padded or has no swizzle.
    """
    match encoding:
        case Padded() if prod(shape) == prod(to):
            return reshaped_encoding(encoding, shape, to)
        case Swizzled(max_phase=1, cga=()):
            return replace(encoding, order=tuple(reversed(range(len(to)))))
        case _:
            raise LayoutError(f"no descriptor of rank {len(to)} describes this layout")
