"""What copies and mbarrier ops must do. Global memory is tagged as LDS is."""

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
from gfxlds.execution.proof import compare
from gfxlds.execution.proof.accesses import Checks, Test
from gfxlds.execution.proof.compare import Tagged
from gfxlds.execution.proof.places import Places
from gfxlds.execution.proof.tags import Held, Origin, element_tags
from gfxlds.execution.proof.trial import Trial
from gfxlds.execution.proof.verdict import Refuted, Unprovable
from gfxlds.execution.simulator.descriptor import Descriptor
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.warps import word

_BASE = 1 << 40
_MASK_RUN_BYTES = 16
_UNWANTED = -1


class _TaggedMemory(GlobalMemory):
    """One tensor at `_BASE`. Position p holds the view's element `numbers[p]`, if it is wanted."""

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
    tagged, has, wanted = Tagged.at(places), Origin.of(int(found)), Origin.of(int(expected))
    code, what = tagged.explain(workgroup, has)
    message = f"in {where}, expected {tagged.explain(workgroup, wanted)[1]}, found {what}"
    return Refuted(code, message, expected=tagged.element(wanted), found=tagged.element(has))


def _require_loaded(
    trial: Trial, views: Sequence[Places], filled: Array | bool = True, zeroes_rest: bool = False
) -> None:
    """Run. The elements of the views that are `filled` must then be in place, and nothing else."""
    lds = trial.machine.tagged
    lds.start()
    for places in views:
        if zeroes_rest:
            lds.write(places.flat, np.zeros((*places.flat.shape, places.element_bytes)))
        compare.fill(lds, places, filled)
    image, tagged = lds.cells.copy(), Tagged.at(views[0])
    lds.start()
    trial.run()
    for write in lds.writes:
        addresses = (write.addresses * write.mask)[..., None] + np.arange(write.cells.shape[-1])
        expected = np.take_along_axis(image, addresses.reshape(len(image), -1), axis=1)
        wrong = (write.cells != expected.reshape(addresses.shape)) & write.mask[..., None]
        if wrong.any():
            at = np.argwhere(wrong)[0].tolist()
            address, has = int(addresses[*at]), Origin.of(int(write.cells[*at]))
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


def _require_stored(trial: Trial, memory: _TaggedMemory) -> None:
    """Run. Every wanted element must then have reached global memory."""
    places = memory.places
    compare.fill(trial.machine.tagged, places)
    trial.run()
    if len(missing := np.flatnonzero(memory.wanted & ~memory.stored)):
        number = memory.numbers[missing[0] // places.element_bytes]
        element = tuple(map(int, np.unravel_index(number, places.shape)))
        message = f"element {list(element)} never reaches global memory"
        raise Refuted("verify-missing-store", message, expected=element)


def _tdm(op: copies.TdmOp) -> Test:
    """One descriptor at a time, with the predicates of the others off."""
    members, barrier = copies.tdm_members(op), copies.signalled_barrier(op)
    memdescs = [each for each in op.operands if isinstance(each.type, MemDescType)]

    def test(trial: Trial) -> None:
        for turn in dict.fromkeys(member.descriptor for member in members):
            ours = [member for member in members if member.descriptor is turn]
            views = [_moved(each, trial.places[memdescs.index(each.memdesc)]) for each in ours]
            for member in members:
                trial.pin(member.descriptor, _descriptor(member, member.descriptor is turn))
            numbers = np.arange(views[0].flat.shape[1])
            if rows := ours[0].rows:  # last row first, so that an index is never its own position
                trial.pin(rows, np.arange(views[0].shape[0])[::-1])
                numbers = numbers.reshape(views[0].shape)[::-1].ravel()
            trial.machine.memory = memory = _TaggedMemory(numbers, views[0])
            if ours[0].copy.is_load:
                _require_loaded(trial, views)
            else:
                _require_stored(trial, memory)
            trial.warps.counters["tensorcnt"].wait(0)  # the next turn starts LDS afresh
        if barrier is not None:
            signals = [each.barrier for each in trial.ops if isinstance(each, tdm.DescribeTileOp)]
            if any(signals[:-1]) or signals[-1] is None:
                message = "its last instruction, and no other, must signal the mbarrier"
                raise Refuted("verify-missing-barrier", message)
            _require_barrier(trial, signals[-1], trial.places[memdescs.index(barrier)])

    return test


def _moved(member: copies.TdmMember, places: Places) -> Places:
    """A block that is smaller than the memdesc takes its first rows."""
    rows = prod(member.copy.block_shape) // prod(places.shape[1:])
    return places.sliced([0] * len(places.shape), (rows, *places.shape[1:]))


def _descriptor(member: copies.TdmMember, is_on: bool) -> Descriptor:
    """A tensor that is exactly the block, so that a tile which strays is clipped."""
    shape = member.copy.block_shape
    strides = tuple(prod(shape[dim + 1 :]) for dim in range(len(shape)))
    return Descriptor(_BASE, shape, strides, member.copy.memdesc.element_bytes, is_on)


def _async(op: copies.AsyncOp) -> Test:
    """The tensor is contiguous along a lane's first registers, as selection found or was told."""
    (pointers, _), mask, other = sides_of(op), op.mask, copies.fill_value(op)
    is_load = copies.async_copy(op).is_load
    base = op.ptr if isinstance(op, amdg.BufferLoadToLocalOp) else None
    steps = tensor_layout(pointers.type).bases("register")
    inner = list(dict.fromkeys(dim for each in steps for dim, step in enumerate(each) if step))

    def test(trial: Trial) -> None:
        (places,) = trial.places
        size, count = places.element_bytes, places.flat.shape[1]
        numbers = np.arange(count).reshape(places.shape)
        numbers = np.moveaxis(numbers, inner, range(-1, -1 - len(inner), -1)).ravel()
        positions = np.argsort(numbers)
        if base is None:
            trial.pin(pointers, (_BASE + positions * size).reshape(places.shape))
        else:
            trial.pin(base, _BASE)
            trial.pin(pointers, positions.reshape(places.shape))
        on = np.ones(count, np.bool_)
        if mask is not None:  # two runs in three, which no power of two of the layout can follow
            on = positions * size // _MASK_RUN_BYTES % 3 != 1
            trial.pin(mask, on.reshape(places.shape))
        if other is not None:
            held = trial.machine.spread(other).numbers
            trial.pin(other, Held(element_tags(held, size) * ~on[held][..., None]))
        memory = _TaggedMemory(np.where(on[numbers], numbers, _UNWANTED), places)
        trial.machine.memory = memory
        if is_load:
            _require_loaded(trial, [places], on if other is None else True, base is not None)
        else:
            _require_stored(trial, memory)

    return test


def _barrier(op: copies.BarrierOp) -> Test:
    def test(trial: Trial) -> None:
        for each in trial.ops:
            if isinstance(each, ds.DsOp | lanes.ArriveOp | lanes.AsyncArriveOp | lanes.PollOp):
                _require_barrier(trial, each.address, trial.places[0])

    return test


def _require_barrier(trial: Trial, address: SSAValue, places: Places) -> None:
    addresses = trial.machine.per_lane(word(trial.result(address)), trial.warps)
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
