"""The address, the mask and the warp of each element that a global load or store touches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from math import inf
from typing import Any, NamedTuple, cast

from msgspec import Struct
from xdsl.dialects.builtin import TensorType
from xdsl.ir import BlockArgument, Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.global_accesses import (
    IdleBits,
    Replicas,
)
from gfxlds.analysis.symbolic import semantics, terms
from gfxlds.analysis.symbolic.inputs import Inputs, element_bytes
from gfxlds.analysis.symbolic.program import Execute
from gfxlds.analysis.symbolic.ranges import BOOLEAN, Range
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant
from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg, scf, tt, ttg
from gfxlds.dialects.common import num_ctas, num_warps, tensor_layout
from gfxlds.dialects.effects import sides_of
from gfxlds.dialects.traits import global_data
from gfxlds.dialects.types import element_of
from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.support.structs import replace

_HOST_STRIDE = 1 << 24
"""Stands for the strides of a descriptor that is an argument. Its rows do not overlap."""


class Access(Struct, frozen=True, dict=True):
    """Any one element of a load or store. The symbols of `position` choose it, and its warp."""

    op: Operation
    address: Term
    width_bytes: int
    mask: Term
    warp: Term
    workgroup: Term
    position: tuple[Symbol, ...]

    @cached_property
    def extent(self) -> tuple[Term, range]:
        """A base address, and the range of the bytes from there that hold the elements."""
        parts, offset = terms.summands(self.address)
        bounded = (pair for pair in parts if pair[0].range.high - pair[0].range.low != inf)
        within = terms.linear(bounded, offset)
        low, high = int(within.range.low), int(within.range.high)
        return self.address - within, range(low, high + self.width_bytes)

    def with_values(self, values: Mapping[Symbol, Term]) -> Access:
        parts = self.address, self.mask, self.warp, self.workgroup
        address, mask, warp, workgroup = (terms.substitute(part, values) for part in parts)
        return replace(self, address=address, mask=mask, warp=warp, workgroup=workgroup)


def address_operands(op: Operation) -> list[SSAValue]:
    """Return the values whose terms `accesses_of` needs."""
    if not (descriptors := _descriptors_of(op)):
        return list(filter(None, _pointer_operands(op)))
    values = [*descriptors, *_indices_of(op)]
    for descriptor in descriptors:
        origin, updates = _origin_and_updates(descriptor)
        if isinstance(origin.owner, tt.MakeTensorDescOp):
            values += origin.owner.operands
        for update, _ in updates:
            values += (*update.add_offsets, *update.set_bounds)
    return values


def accesses_of(
    statement: Execute, iterations: Mapping[Operation, Term], inputs: Inputs, replicas: Replicas
) -> list[Access]:
    """Return the accesses of a load or store. Only a fused TDM load has more than one.

    `iterations` has the number of the current iteration of each loop around the op.
    """
    op, values = statement.op, statement.values
    if descriptors := _descriptors_of(op):
        elements = [_tile(op, descriptor, values, iterations, inputs) for descriptor in descriptors]
    else:
        elements = [_pointers(op, values)]
    warp, workgroup = _holders(op, replicas)
    own_id = semantics.warp_id(num_warps(op))
    accesses: list[Access] = []
    for address, width_bytes, mask in elements:
        mask = terms.conjunction(mask, statement.active)
        access = Access(op, address, width_bytes, mask, warp, workgroup, ())
        if isinstance(own_id, Symbol):
            access = access.with_values({own_id: warp})
        accesses.append(_with_own_position(access))
    return accesses


def _with_own_position(access: Access) -> Access:
    """Replace the coordinates, which all tensors share, by symbols of this access alone."""
    parts = access.address, access.mask, access.warp, access.workgroup
    symbols = {symbol for part in parts for symbol in part.symbols if symbol.has(Role.COORDINATE)}
    own = {
        symbol: Symbol(Role.VARIABLE, symbol.name, symbol.range)
        for symbol in sorted(symbols, key=terms.serial_of)
    }
    return replace(access.with_values(own), position=tuple(own.values()))


class _Element(NamedTuple):
    address: Term
    width_bytes: int
    mask: Term


def _pointer_operands(op: Any) -> tuple[SSAValue, SSAValue | None, SSAValue | None]:
    """Return an op's pointers, the offsets that it adds to them, and its mask."""
    if isinstance(op, ttg.AsyncCopyGlobalToLocalOp):
        return op.src, None, op.mask
    if isinstance(op, amdg.AsyncCopyLocalToGlobalOp):
        return op.dst, None, op.mask
    return op.ptr, getattr(op, "offsets", None), op.mask


def _pointers(op: Operation, values: Mapping[SSAValue, Term]) -> _Element:
    pointers, offsets, mask = _pointer_operands(op)
    width_bytes = element_bytes(cast(tt.PointerType, element_of(pointers.type)).pointee_type)
    address = values[pointers] + (values[offsets] * width_bytes if offsets else 0)
    return _Element(address, width_bytes, values[mask] if mask else constant(1))


def _descriptors_of(op: Operation) -> list[SSAValue]:
    return [operand for operand in op.operands if isinstance(operand.type, tt.TensorDescType)]


def _indices_of(op: Operation) -> Sequence[SSAValue]:
    """Return the position of an op's tile in its descriptor. A gather's rows are a tensor."""
    if isinstance(op, tt.DescriptorLoadOp | tt.DescriptorStoreOp):
        return op.indices
    if isinstance(op, tt.DescriptorGatherOp | tt.DescriptorScatterOp):
        return op.x_offsets, op.y_offset
    rows = copies.tdm_members(cast(copies.TdmOp, op))[0].rows
    return [rows] if rows else []


class _Update(NamedTuple):
    """An update of a descriptor. If `loop` is given, each of its earlier iterations made it."""

    op: amdg.UpdateTensorDescriptorOp
    loop: Operation | None = None


def _origin_and_updates(descriptor: SSAValue) -> tuple[SSAValue, list[_Update]]:
    """Return the value that a descriptor is made from, and its updates since, oldest first."""
    updates: list[_Update] = []
    while True:
        sources = flow.sources(descriptor)
        if isinstance(update := descriptor.owner, amdg.UpdateTensorDescriptorOp):
            updates.insert(0, _Update(update))
            descriptor = update.desc
        elif len(sources) == 1:
            descriptor = sources[0]
        elif step := _step_of(descriptor):
            updates.insert(0, step)
            descriptor = sources[0]
        else:
            return descriptor, updates


def _step_of(carried: SSAValue) -> _Update | None:
    """Return the update by which a `scf.for` moves a descriptor, if it is always the same."""
    loop = carried.block.parent_op() if isinstance(carried, BlockArgument) else None
    update = flow.sources(carried)[-1].owner if isinstance(loop, scf.ForOp) else None
    if loop is None or not isinstance(update, amdg.UpdateTensorDescriptorOp):
        return None
    is_fixed = not any(loop.is_ancestor(offset.owner) for offset in update.add_offsets)
    is_step = is_fixed and update.desc is carried and not update.set_bounds
    return _Update(update, loop) if is_step else None


def _tile(
    op: Operation,
    descriptor: SSAValue,
    values: Mapping[SSAValue, Term],
    iterations: Mapping[Operation, Term],
    inputs: Inputs,
) -> _Element:
    kind = cast(tt.TensorDescType, descriptor.type)
    block, width_bytes = kind.get_shape(), element_bytes(kind.element_type)
    origin, updates = _origin_and_updates(descriptor)
    if isinstance(made := origin.owner, tt.MakeTensorDescOp):
        base = values[made.base]
        bounds = [values[size] for size in made.shape]
        strides = [values[stride] for stride in made.strides]
    elif flow.is_function_argument(origin) and not flow.sources(origin):
        base = inputs.argument(origin)
        bounds = [constant(_HOST_STRIDE)] * len(block)
        strides = [constant(_HOST_STRIDE**axis) for axis in reversed(range(len(block)))]
    else:
        return _Element(Symbol(Role.UNKNOWN, "address"), width_bytes, constant(1))
    conditions = [terms.negation(terms.equal(values[descriptor], 0))]
    for update, loop in updates:
        times = iterations[loop] if loop else 1
        offsets = [values[offset] * times for offset in update.add_offsets]
        base += _dot(offsets, strides) * width_bytes
        bounds = [values[bound] for bound in update.set_bounds] or bounds
        if update.clamp_bounds is not None:
            bounds = [bound - offset for bound, offset in zip(bounds, offsets)]
            conditions += (terms.at_least(offset, 0) for offset in offsets)
    indices = _tile_coordinates(op, block)
    for axis, start in enumerate(_indices_of(op)):
        indices[axis] = values[start] + (0 if semantics.shape_of(start) else indices[axis])
    conditions += (terms.at_least(index, 0) for index in indices)
    conditions += map(terms.less, indices, bounds)
    address = base + _dot(indices, strides) * width_bytes
    return _Element(address, width_bytes, terms.conjunction(*conditions))


def _tile_coordinates(op: Operation, block: Sequence[int]) -> list[Term]:
    """Return an element's position in a descriptor's block."""
    data = global_data(op)
    if data is None or len(semantics.shape_of(data)) == len(block):
        return [terms.coordinate(axis, size) for axis, size in enumerate(block)]
    varying = (at for at in semantics.coordinates(data) if at.value is None)
    return [next(varying) if size > 1 else constant(0) for size in block]


def _dot(indices: Sequence[Term], strides: Sequence[Term]) -> Term:
    return terms.linear((index * stride, 1) for index, stride in zip(indices, strides))


def _holders(op: Operation, replicas: Replicas) -> tuple[Term, Term]:
    """Return the warp and the workgroup that access an element. In a TDM copy, any may."""
    counts = num_warps(op), num_ctas(op)
    data = global_data(op)
    idle = IdleBits(0, 0)
    if data is not None:
        idle = replicas.idle_in(op)
    elif isinstance(op, copies.AsyncOp):
        data, _ = sides_of(op)
        idle = IdleBits(copies.async_copy(op).idle_bits("warp"), 0)
    if data is not None and isinstance(data.type, TensorType):
        return _holders_in(tensor_layout(data.type), idle)
    warp, workgroup = (
        Symbol(Role.COORDINATE, "holder", Range(0, count - 1))
        if count > 1 and not is_idle
        else constant(0)
        for count, is_idle in zip(counts, idle)
    )
    return warp, workgroup


@cache
def _holders_in(layout: LinearLayout, idle: IdleBits) -> tuple[Term, Term]:
    """Invert a layout: return the warp and the workgroup that hold the element at the coordinates.

    Where several hold it, a symbol chooses each bit of their ids that is not `idle`.
    """
    within_warp = (*layout.columns("register"), *layout.columns("lane"))
    holders = (*layout.columns("warp"), *layout.columns("block"))
    warp_bits = len(layout.columns("warp"))
    span = gf2.Span([*within_warp, *holders])

    def id_of(element: int) -> int:
        return (span.solve(element) or 0) >> len(within_warp)

    # Each of these bits, if it is set, flips some bits of the id.
    flips: list[tuple[Term, int]] = []
    sizes = [1 << bits for _, bits in layout.outs]
    for axis, size in enumerate(sizes):
        for step in gf2.units(gf2.log2(size)):
            element = layout.pack([step if other == axis else 0 for other in range(len(sizes))])
            bit = terms.modulo(terms.divide(terms.coordinate(axis, size), step), 2)
            flips.append((bit, id_of(element)))
    idle_bits = idle.warp % (1 << warp_bits) | idle.workgroup << warp_bits
    free_bits = gf2.redundant_bits(holders, within_warp) & ~idle_bits
    for number, column in enumerate(holders):
        if free_bits >> number & 1:
            flips.append((Symbol(Role.COORDINATE, "replica", BOOLEAN), 1 << number ^ id_of(column)))
    bits = [
        terms.modulo(terms.linear((bit, flipped >> number & 1) for bit, flipped in flips), 2)
        for number in range(len(holders))
    ]
    warp, workgroup = (
        terms.linear((bit, 1 << number) for number, bit in enumerate(part))
        for part in (bits[:warp_bits], bits[warp_bits:])
    )
    return warp, workgroup
