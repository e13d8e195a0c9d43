"""Buffers that share one choice of layout: those that a select, a loop or a descriptor ties."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod

from xdsl.ir import Operation, SSAValue

from gfxlds.analysis import copies
from gfxlds.analysis.routes import memdesc_of
from gfxlds.dialects import ttg
from gfxlds.dialects.encodings import SharedEncodingAttr
from gfxlds.dialects.types import MemDescType, TensorDescType
from gfxlds.layout import derived
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Padded, SharedEncoding, SharedLinear, Swizzled
from gfxlds.layout.tiling import Shape
from gfxlds.tuning.names import mention
from gfxlds.tuning.webs import Link, Loom, Web

_SERVE_ANY_LAYOUT = frozenset(
    {
        *("ttg.local_alloc", "ttg.local_dealloc", "ttg.local_load", "ttg.local_store"),
        *("ttg.memdesc_index", "ttg.memdesc_subslice", "ttg.memdesc_trans"),
        *("tt.make_tensor_descriptor", "amdg.update_tensor_descriptor", "amdg.tdm_prefetch"),
        *("amdg.async_tdm_copy_global_to_local", "amdg.async_tdm_fused_copy_global_to_local"),
        *("arith.select", "ub.poison"),
    }
)
_REFUSE_PARTITIONS = frozenset(
    {
        *("ttg.async_copy_global_to_local", "amdg.async_copy_local_to_global"),
        *("amdg.async_tdm_copy_local_to_global", "amdg.async_tdm_gather", "amdg.async_tdm_scatter"),
        *("ttg.local_gather", "ttg.local_scatter", "ttg.local_atomic_scatter_rmw"),
        *("ttg.memdesc_reshape", "ttg.memdesc_reinterpret", "amdg.local_load_packed_transposed"),
    }
)


@dataclass(frozen=True, eq=False)
class Group:
    """A choice is the encoding of the first buffer. Those of the rest follow from it."""

    web: Web[SharedEncoding]
    allocs: Sequence[ttg.LocalAllocOp]

    @property
    def memdesc(self) -> MemDesc:
        return memdesc_of(self.allocs[0].result)

    @cached_property
    def tdm(self) -> list[tuple[copies.TdmOp, copies.TdmMember]]:
        ops = [op for op in self.web.ops if isinstance(op, copies.TdmOp)]
        members = [(op, member) for op in ops for member in copies.tdm_members(op)]
        return [(op, member) for op, member in members if member.memdesc in self.web.leaders]

    @cached_property
    def refuses_partitions(self) -> Operation | None:
        return self.web.first(_REFUSE_PARTITIONS) or self.reshaping_copy

    @cached_property
    def reshaping_copy(self) -> Operation | None:
        """A TDM copy whose descriptor has another shape than the buffer, as with a batch of 1."""
        return next((op for op, m in self.tdm if m.copy.block_shape != m.copy.memdesc.shape), None)

    @cached_property
    def fixes_order(self) -> Operation | None:
        """An op whose result depends on the order of the bytes, which leaves only padding."""
        return self.web.first({"ttg.memdesc_reinterpret", "amdg.local_load_packed_transposed"})

    @cached_property
    def has_host_descriptor(self) -> bool:
        """The launcher, not the kernel, encodes the padding of a descriptor that it passes."""
        argument = self.web.outside_argument()
        return argument is not None and isinstance(argument.type, TensorDescType)

    @cached_property
    def why_fixed(self) -> str | None:
        """Why the layout must stay as it is, if it must."""
        for op in self.web.ops:
            if op.name not in _SERVE_ANY_LAYOUT | _REFUSE_PARTITIONS:
                return f"{mention(op)} may depend on it"
        if any(member.copy.memdesc.is_subslice for _, member in self.tdm):
            return "TDM copies a subslice of it, which Triton 3.9.0 compiles wrongly"
        if self.web.outside_argument() and not self.has_host_descriptor:
            return "it is tied to an argument of the kernel"
        if not any(map(any, self.memdesc.layout.bases("offset"))):
            return "a workgroup holds only one element of its tile"
        return None

    def laid_out(self, encoding: SharedEncoding) -> Retyping:
        """Raises LayoutError if some view cannot follow."""
        return Retyping(self, self.web.spread({self.web.leaders[self.allocs[0].result]: encoding}))


class Retyping:
    """The encodings of a group's values under one choice. With none, they are as they were."""

    def __init__(self, group: Group, by_leader: Mapping[SSAValue, SharedEncoding]) -> None:
        self.group, self._by_leader = group, by_leader
        self._memdescs: dict[tuple[SSAValue, Shape, Shape], MemDesc] = {}

    @property
    def is_original(self) -> bool:
        return not self._by_leader

    @property
    def root(self) -> MemDesc:
        return self.memdesc(self.group.allocs[0].result)

    def encoding(self, value: SSAValue) -> SharedEncoding:
        return self._by_leader[self.group.web.leaders[value]]

    def memdesc(self, value: SSAValue) -> MemDesc:
        old = memdesc_of(value)
        if self.is_original:
            return old
        key = (self.group.web.leaders[value], old.shape, old.alloc_shape)
        if key not in self._memdescs:
            self._memdescs[key] = replace(old, encoding=self.encoding(value))
        return self._memdescs[key]


def find_groups(ops: Sequence[Operation]) -> Iterator[Group]:
    loom = Loom[SharedEncoding](ops, lambda v: isinstance(v.type, MemDescType | TensorDescType))
    for op, touched in loom.touching:
        _tie(loom, op, touched)
    for web in loom.webs():
        if allocs := [op for op in web.ops if isinstance(op, ttg.LocalAllocOp)]:
            yield Group(web, allocs)


def _tie(loom: Loom[SharedEncoding], op: Operation, touched: Sequence[SSAValue]) -> None:
    if isinstance(op, ttg.MemDescTransOp):
        order = op.order.get_values()
        inverse = [order.index(dim) for dim in range(len(order))]
        forward, backward = (partial(derived.transposed, order=each) for each in (order, inverse))
        loom.link(Link(op.src, op.result, forward, backward))
    elif isinstance(op, ttg.MemDescReshapeOp):
        old, new = op.src.type.get_shape(), op.result.type.get_shape()
        forward = partial(derived.reshaped, shape=old, to=new)
        loom.link(Link(op.src, op.result, forward, partial(derived.reshaped, shape=new, to=old)))
    elif isinstance(op, ttg.MemDescReinterpretOp):
        source, result = op.src.type.memdesc, op.result.type.memdesc
        forward = partial(_reinterpreted, source=source, result=result)
        backward = partial(_reinterpreted, source=result, result=source)
        loom.link(Link(op.src, op.result, forward, backward))
    elif isinstance(op, copies.TdmOp):
        for member in copies.tdm_members(op):
            _tie_descriptor(loom, member)
    elif op.name in _SERVE_ANY_LAYOUT:
        loom.same(touched)
    else:
        loom.related(touched)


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


def _tie_descriptor(loom: Loom[SharedEncoding], member: copies.TdmMember) -> None:
    """A descriptor's type carries the buffer's encoding, perhaps with more leading dimensions."""
    descriptor, memdesc = member.descriptor, memdesc_of(member.memdesc)
    described, block = descriptor.type.encoding, descriptor.type.get_shape()
    is_alike = isinstance(described, SharedEncodingAttr) and described.data == memdesc.encoding
    if is_alike or block == memdesc.shape:
        loom.same([member.memdesc, descriptor])
    else:
        forward = partial(_as_block, shape=memdesc.shape, to=block)
        backward = partial(_as_block, shape=block, to=memdesc.shape)
        loom.link(Link(member.memdesc, descriptor, forward, backward))


def _as_block(encoding: SharedEncoding, shape: Shape, to: Shape) -> SharedEncoding:
    """The same rows, which TDM lays end to end, under another shape."""
    match encoding:
        case Padded() if prod(shape) == prod(to):
            return derived.reshaped(encoding, shape, to)
        case Swizzled(max_phase=1, cga=()):
            return replace(encoding, order=tuple(reversed(range(len(to)))))
        case _:
            raise LayoutError(f"no descriptor of rank {len(to)} describes this layout")
