"""The tests that the lowered code of copies and mbarrier ops must pass."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.triton import copies
from gfxlds.dialects import amdg
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.effects import Mechanism, sides_of
from gfxlds.dialects.gfx1250 import ds, lanes, tdm
from gfxlds.dialects.types import MemDescType
from gfxlds.execution.proof.accesses import Checks, Test
from gfxlds.execution.proof.cases import CaseRun
from gfxlds.execution.proof.places import Places
from gfxlds.execution.proof.tags import (
    DecodedTag,
    RegisterTags,
    TaggedTensor,
    coordinates_of,
    element_tags,
    fill,
)
from gfxlds.execution.proof.verdict import Refuted, Unprovable
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.global_memory import Descriptor, GlobalMemory
from gfxlds.execution.simulator.machine import word

_BASE = 1 << 40
_MASK_RUN_BYTES = 16
_UNWANTED = -1


class _TaggedMemory(GlobalMemory):
    """A simulated global memory that holds one tensor, whose bytes are identifying tags.

    The tensor starts at address `_BASE`, and position p in it holds the element whose row-major
    index is `numbers[p]`.
    """

    def __init__(self, numbers: Array, places: Places) -> None:
        super().__init__()
        self.numbers, self.places = numbers, places
        self.tags = element_tags(numbers, places.element_bytes).ravel()
        self.wanted = np.repeat(numbers != _UNWANTED, places.element_bytes)
        self.stored = np.zeros_like(self.wanted)

    def load_bytes(self, addresses: Array, width_bytes: int, mask: Any = None) -> Array:
        offsets, on = self._offsets(addresses, width_bytes, mask)
        return self.tags[offsets] * on

    def store_bytes(self, addresses: Array, cells: Array, mask: Any = None) -> None:
        offsets, on = self._offsets(addresses, cells.shape[-1], mask)
        if (wrong := (cells != self.tags[offsets]) & on).any():
            at = np.argwhere(wrong)[0].tolist()
            raise _misplaced(
                self.places, at[0], cells[*at], self.tags[offsets[*at]], "global memory"
            )
        self.stored[offsets[on]] = True

    def _offsets(self, addresses: Array, width_bytes: int, mask: Any) -> tuple[Array, Array]:
        offsets = (addresses - _BASE)[..., None] + np.arange(width_bytes)
        on = np.broadcast_to(True if mask is None else np.asarray(mask)[..., None], offsets.shape)
        offsets = offsets * on
        inside = (offsets >= 0) & (offsets < len(self.tags))
        if not (inside.all() and self.wanted[offsets][on].all()):
            raise Refuted("verify-out-of-buffer", "it touches global memory that it was not given")
        return offsets, on


def _misplaced(places: Places, workgroup: int, found: Any, expected: Any, where: str) -> Refuted:
    tagged = TaggedTensor.at(places)
    has, wanted = DecodedTag.of(int(found)), DecodedTag.of(int(expected))
    code, what = tagged.explain(workgroup, has)
    message = f"in {where}, expected {tagged.explain(workgroup, wanted)[1]}, found {what}"
    return Refuted(code, message, expected=tagged.element(wanted), found=tagged.element(has))


def _require_loaded(
    case: CaseRun, views: Sequence[Places], filled: Array | bool = True, zeroes_rest: bool = False
) -> None:
    """Run a copy into LDS, and require that it writes the right elements and nothing else.

    `filled` is a mask of the elements of `views` to be copied. With `zeroes_rest`, the others must
    be set to zero.
    """
    lds = case.machine.tagged
    lds.start()
    for places in views:
        if zeroes_rest:
            lds.write(places.flat, np.zeros((*places.flat.shape, places.element_bytes)))
        fill(lds, places, filled)
    image, tagged = lds.cells.copy(), TaggedTensor.at(views[0])
    lds.start()
    case.run()
    for write in lds.writes:
        wrong = write.differs_from(image)
        if wrong.any():
            at = np.argwhere(wrong)[0].tolist()
            address, has = int(write.byte_addresses[*at]), DecodedTag.of(int(write.cells[*at]))
            code, where = tagged.describe(at[0], address)
            raise Refuted(
                code,
                f"it copies {tagged.explain(at[0], has)[1]} to {where}",
                expected=views[0].element_at(at[0], address),
                found=tagged.element(has),
            )
    if not np.array_equal(lds.cells, image):
        workgroup, address = np.argwhere(lds.cells != image)[0].tolist()
        message = f"nothing is copied to {tagged.describe(workgroup, address)[1]}"
        raise Refuted(
            "verify-missing-store", message, expected=views[0].element_at(workgroup, address)
        )


def _require_stored(case: CaseRun, memory: _TaggedMemory) -> None:
    """Run a copy out of LDS, and require that each unmasked element reaches global memory."""
    places = memory.places
    fill(case.machine.tagged, places)
    case.run()
    if len(missing := np.flatnonzero(memory.wanted & ~memory.stored)):
        number = memory.numbers[missing[0] // places.element_bytes]
        element = coordinates_of(number, places.shape)
        message = f"element {list(element)} never reaches global memory"
        raise Refuted("verify-missing-store", message, expected=element)


def _tdm(op: copies.TdmOp) -> Test:
    """Return a function that checks a TDM copy's lowered code by simulating it.

    A fused copy, which has several descriptors, is simulated once for each, with the others
    disabled.
    """
    members, barrier = copies.tdm_members(op), copies.signalled_barrier(op)
    memdescs = [value for value in op.operands if isinstance(value.type, MemDescType)]

    def test(case: CaseRun) -> None:
        for turn in dict.fromkeys(member.descriptor for member in members):
            ours = [member for member in members if member.descriptor is turn]
            views = [_moved(member, case.places[memdescs.index(member.memdesc)]) for member in ours]
            for member in members:
                case.pin(member.descriptor, _descriptor(member, member.descriptor is turn))
            numbers = np.arange(views[0].flat.shape[1])
            if rows := ours[0].rows:  # last row first, so that an index is never its own position
                case.pin(rows, np.arange(views[0].shape[0])[::-1])
                numbers = numbers.reshape(views[0].shape)[::-1].ravel()
            case.machine.memory = memory = _TaggedMemory(numbers, views[0])
            if ours[0].copy.is_load:
                _require_loaded(case, views)
            else:
                _require_stored(case, memory)
            case.warps.counters["tensorcnt"].wait(0)  # the next turn starts LDS afresh
        if barrier is not None:
            signals = [tile.barrier for tile in case.ops if isinstance(tile, tdm.DescribeTileOp)]
            if any(signals[:-1]) or signals[-1] is None:
                message = "its last instruction, and no other, must signal the mbarrier"
                raise Refuted("verify-missing-barrier", message)
            _require_barrier(case, signals[-1], case.places[memdescs.index(barrier)])

    return test


def _moved(member: copies.TdmMember, places: Places) -> Places:
    """Return the LDS addresses of the elements that a TDM copy moves.

    `places` holds the addresses of the whole memdesc. If the descriptor's block is smaller than the
    memdesc, only the first rows are moved.
    """
    rows = prod(member.copy.block_shape) // prod(places.shape[1:])
    return places.sliced([0] * len(places.shape), (rows, *places.shape[1:]))


def _descriptor(member: copies.TdmMember, is_on: bool) -> Descriptor:
    """Return a TDM descriptor for testing, whose global tensor is exactly one block.

    A tile at a wrong position then falls outside the tensor and is clipped, which the test detects.
    """
    shape = member.copy.block_shape
    strides = tuple(prod(shape[dim + 1 :]) for dim in range(len(shape)))
    return Descriptor(_BASE, shape, strides, member.copy.memdesc.element_bytes, is_on)


def _async(op: copies.AsyncOp) -> Test:
    """Return the test of an async copy between global memory and LDS.

    The test's global tensor is contiguous in the dimension along which a lane's first registers
    advance, so that the copy can be vectorised.
    """
    pointers, _ = sides_of(op)
    mask, other = op.mask, copies.fill_value(op)
    is_load = copies.async_copy(op).is_load
    base = op.ptr if isinstance(op, amdg.BufferLoadToLocalOp) else None
    bases = tensor_layout(pointers.type).bases("register")
    inner = list(dict.fromkeys(dim for basis in bases for dim, step in enumerate(basis) if step))

    def test(case: CaseRun) -> None:
        (places,) = case.places
        size, count = places.element_bytes, places.flat.shape[1]
        numbers = np.arange(count).reshape(places.shape)
        numbers = np.moveaxis(numbers, inner, range(-1, -1 - len(inner), -1)).ravel()
        positions = np.argsort(numbers)
        if base is None:
            case.pin(pointers, (_BASE + positions * size).reshape(places.shape))
        else:
            case.pin(base, _BASE)
            case.pin(pointers, positions.reshape(places.shape))
        on = np.ones(count, np.bool_)
        if mask is not None:  # two runs in three, which no power of two of the layout can follow
            on = positions * size // _MASK_RUN_BYTES % 3 != 1
            case.pin(mask, on.reshape(places.shape))
        if other is not None:
            held = case.machine.spread(other).numbers
            case.pin(other, RegisterTags(element_tags(held, size) * ~on[held][..., None]))
        memory = _TaggedMemory(np.where(on[numbers], numbers, _UNWANTED), places)
        case.machine.memory = memory
        if is_load:
            _require_loaded(case, [places], on if other is None else True, base is not None)
        else:
            _require_stored(case, memory)

    return test


def _barrier(op: copies.BarrierOp) -> Test:
    def test(case: CaseRun) -> None:
        for lowered in case.ops:
            if isinstance(lowered, ds.DsOp | lanes.ArriveOp | lanes.AsyncArriveOp | lanes.PollOp):
                _require_barrier(case, lowered.address, case.places[0])

    return test


def _require_barrier(case: CaseRun, address: SSAValue, places: Places) -> None:
    addresses = case.machine.per_lane(word(case.result(address)), case.warps)
    used, expected = np.unique(addresses).tolist(), int(places.flat[0, 0])
    if used != [expected]:
        message = f"it uses the mbarrier at bytes {used}, but that lies at byte {expected}"
        raise Refuted("verify-wrong-element", message)


def _indexed(op: Operation) -> Test:
    raise Unprovable("its addresses depend on indices that are known only at run time")


CHECKS: Checks = {
    Mechanism.TDM: _tdm,
    Mechanism.ASYNC: _async,
    Mechanism.MBARRIER: _barrier,
    Mechanism.INDEXED: _indexed,
}
