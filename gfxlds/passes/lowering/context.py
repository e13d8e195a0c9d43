"""What lowering rules share: their state, memdescs held in registers, and lane masks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec import Struct, field
from xdsl.ir import Block, Operation, SSAValue

from gfxlds.analysis.ir.decisions import NOT_ANALYSED, TOTAL, recorded_choice
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects.common import error_at, position_of, set_position
from gfxlds.dialects.gfx1250.attributes import vgpr
from gfxlds.dialects.gfx1250.bridge import FromTensorOp, ToTensorOp, UnpackOp
from gfxlds.dialects.gfx1250.ds import WAITS
from gfxlds.dialects.gfx1250.lanes import MASKED_OFF, REDUNDANT
from gfxlds.layout import gf2
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import Padding
from gfxlds.passes.lowering.alu import Alu, Order, Word
from gfxlds.support.structs import replace

_Op = TypeVar("_Op", bound=Operation)


class Reference(Struct, frozen=True):
    """A memdesc as run-time values: the counterpart of the static `layout.memdesc.View`."""

    bases: tuple[Word, ...]
    """The byte address of each logical partition."""
    advance_bytes: Word = 0
    """The byte offset of the selected ring slot, which is added to every base address.

    It is kept separate so that arithmetic on the bases can be hoisted out of loops.
    """
    origin: Word = 0
    """A subslice's first element: its offset in the low bits, and its partition above them."""

    def advanced(self, alu: Alu, ring: MemDesc, slots: Word) -> Reference:
        elements = ring.slot_elements
        if all(interval <= elements for interval, _ in ring.padding):
            step = alu.mul(slots, ring.byte_offset(elements))
        else:  # a pad falls between only some of the slots
            step = byte_offset(alu, alu.mul(slots, elements), ring.padding, ring.element_bytes)
        return replace(self, advance_bytes=alu.add(self.advance_bytes, step))

    def sliced(self, alu: Alu, place: int) -> Reference:
        return replace(self, origin=alu.xor(self.origin, place))

    def rebased(self, alu: Alu, source: MemDesc) -> Reference:
        """Return this memdesc with its subslice offset turned into a plain byte displacement.

        The result points at the same first byte, and can be used with a different layout.
        """
        step = byte_offset(alu, self.origin, source.padding, source.element_bytes)
        return Reference(self.bases, alu.add(self.advance_bytes, step))

    def split_origin(self, alu: Alu, offset_bits: int) -> tuple[Word, Word]:
        """Return the element offset and the logical partition of a subslice's first element."""
        if len(self.bases) == 1:
            return self.origin, 0
        return alu.mask(self.origin, (1 << offset_bits) - 1), alu.shift(self.origin, -offset_bits)

    def address(self, alu: Alu, partition: Word, *offsets_bytes: Word) -> Word:
        return alu.add(alu.choose(self.bases, partition), self.advance_bytes, *offsets_bytes)


def byte_offset(
    alu: Alu, offset_elements: Word, padding: Padding, element_bytes: int, may_set: int = -1
) -> Word:
    """Emit the conversion of an unpadded element offset to a byte offset, including padding.

    `may_set` is a mask of the bits that can be set in the offset. Padding intervals that it cannot
    reach need no code.
    """
    pads = [
        alu.mul(alu.shift(offset_elements, -gf2.log2(interval)), pad * element_bytes)
        for interval, pad in padding
        if may_set // interval
    ]
    return alu.add(alu.mul(offset_elements, element_bytes), *pads)


def tuple_size(memdesc: MemDesc) -> int:
    """Return the number of SGPRs needed to pass a memdesc through control flow.

    There is one for each partition's base address, and one more for a subslice's offset.
    """
    return memdesc.partitions + (1 if memdesc.is_subslice else 0)


class Lowered(Struct):
    """A record of the ops and values that lowering replaced, and of what replaced them.

    Ops that it does not list are unchanged.
    """

    ops_of: dict[Operation, list[Operation]] = field(default_factory=dict)
    """The instructions that replace each TTGIR op, without their address arithmetic."""
    renamed: dict[SSAValue, SSAValue] = field(default_factory=dict)
    """The SGPR tuple that replaced each memdesc which is passed through control flow."""


class Lowering:
    """The state that lowering rules share within one region that is isolated from above.

    The region's ops are lowered in dominance order.
    """

    def __init__(
        self,
        kernel: LdsKernel,
        entry: Block,
        order: dict[Operation | Block, Order],
        is_callee: bool,
        record: Lowered,
    ) -> None:
        self.kernel, self.target = kernel, kernel.target
        self.record, self.is_callee = record, is_callee
        self.alu = Alu(self.target.isa, entry, order.__getitem__, self._copy_location)
        self._order = order
        self.op: Operation = kernel.module
        """The TTGIR op that is being lowered."""
        self.references: dict[SSAValue, Reference] = {}

    def emit(self, op: _Op) -> _Op:
        """Insert `op` before the TTGIR op being lowered, and record it as replacing that op."""
        self.record.ops_of.setdefault(self.op, []).append(op)
        return self.place_before(op)

    def place_before(self, op: _Op) -> _Op:
        assert self.op.parent is not None
        self.op.parent.insert_op_before(op, self.op)
        self._order[op] = (self._order[self.op][0] - 1, len(self._order))
        self._copy_location(op)
        return op

    def replace_tensor(
        self, tensor: SSAValue, vgprs: list[SSAValue], elements: int, sources: Sequence[int]
    ) -> None:
        """Replace the uses of `tensor` by a tensor assembled from the VGPR tuples `vgprs`.

        Each tuple holds `elements` elements. `sources` has the bases of the map from a register
        index of the tensor to an element's position in the tuples.
        """
        joined = self.emit(ToTensorOp.of(vgprs, elements, sources, tensor.type))
        tensor.replace_all_uses_with(joined.result)

    def wait_for_ds(self) -> None:
        self.emit(WAITS[self.target.isa.ds_counter].of(0))

    def require_allocation(self) -> None:
        if TOTAL not in self.kernel.module.attributes:
            message = f"this {self.op.name} has no place in LDS yet"
            raise error_at(self.op, message, code="missing-pass", fix="run allocate-lds first")

    def word(self, value: SSAValue) -> Word:
        """Return an i32 value of the kernel as an int if it is constant, or else unchanged."""
        constant = constant_of(value)
        return value if constant is None else constant

    def in_frame(self, offset_bytes: int) -> Word:
        """Return the LDS address of an offset within the current function's frame."""
        return self.alu.add(self.alu.frame_base(), offset_bytes) if self.is_callee else offset_bytes

    def reference(self, memdesc: SSAValue) -> Reference:
        if memdesc not in self.references:  # it came through control flow, so it will be a tuple
            self.unpack(memdesc, memdesc)
        return self.references[memdesc]

    def unpack(self, packed: SSAValue, memdesc: SSAValue) -> None:
        kind = memdesc_of(memdesc)
        unpack = UnpackOp.of(packed, tuple_size(kind))
        self.alu.place(unpack)
        origin = unpack.results[-1] if kind.is_subslice else 0
        self.references[memdesc] = Reference(tuple(unpack.results)[: kind.partitions], 0, origin)

    def _copy_location(self, op: Operation) -> None:
        op.location = self.op.location
        set_position(op, position_of(self.op))


Rule = Callable[[Lowering, Operation], bool | None]
"""A function that emits an op's replacement, or returns False to leave the op as it is."""


def is_selected(op: Operation) -> bool:
    """Return whether an instruction was selected for `op`.

    Raise an error if the instruction selection pass has not run.
    """
    return NOT_ANALYSED not in op.attributes and bool(recorded_choice(op))


def tensor_registers(
    lowering: Lowering, tensor: SSAValue, registers: Sequence[int], dwords: int = 1
) -> Sequence[SSAValue]:
    """Extract some of each thread's elements of `tensor`, and return one VGPR value for each.

    `registers` are basis vectors: the elements are those whose register indices are XORs of any
    subset of them.
    """
    return lowering.emit(FromTensorOp.of(tensor, 1, registers, vgpr(dwords))).results


def mask_bits(
    lowering: Lowering, mask: SSAValue | None, registers: Sequence[int]
) -> Sequence[Word]:
    """Return some of each thread's elements of `mask` as 0 or 1, or all 1 if it is None.

    `registers` selects the elements, as in `tensor_registers`.
    """
    return (
        [1] * (1 << len(registers)) if mask is None else tensor_registers(lowering, mask, registers)
    )


def exec_mask(alu: Alu, on: Word, *idle_bits: int) -> SSAValue | None:
    """Return a VGPR that is 1 in the lanes that should execute, or None if all should.

    A lane executes if `on` is 1 and it does not merely duplicate another thread's elements.
    `idle_bits` are masks for the lane, warp and workgroup ids: a thread with any of those bits set
    is a duplicate.
    """
    if any(idle_bits):
        is_first = alu.shift(alu.add(_replica_bits(alu, *idle_bits), -1), -31)
        on = is_first if on == 1 else alu.bit_and(on, is_first)
    return None if on == 1 else alu.in_vgpr(on)


def masked_address(alu: Alu, address: SSAValue, on: Word, idle_bits: Sequence[int]) -> SSAValue:
    """Return `address`, moved out of LDS range in the lanes that the hardware should skip.

    These are the lanes where `on` is 0, and those that only duplicate another thread's elements, as
    given by `idle_bits`.
    """
    terms = [address, alu.mask(alu.add(_replica_bits(alu, *idle_bits), REDUNDANT - 1), REDUNDANT)]
    if on != 1:  # the two wrap round to 0 where the mask is on
        terms += [MASKED_OFF, alu.shift(on, gf2.log2(MASKED_OFF))]
    return alu.in_vgpr(alu.add(*terms))


def _replica_bits(
    alu: Alu, lane_bits: int = 0, warp_bits: int = 0, workgroup_bits: int = 0
) -> Word:
    """Return a value that is nonzero in threads that only duplicate another thread's elements.

    It is the sum of the lane, warp and workgroup ids, each ANDed with its mask, and so is small.
    """
    ids = (alu.lane_id, lane_bits), (alu.warp_id, warp_bits), (alu.workgroup_id, workgroup_bits)
    return alu.add(*(alu.mask(source(), bits) for source, bits in ids if bits))
