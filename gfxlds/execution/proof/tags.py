"""Checks lowered code by simulating it on tags, which are unique labels in place of data.

A tag identifies one byte of one element, so the final position of each tag can be compared with the
layouts. It has 64 bits, and each half identifies one nibble, so that 4-bit transposes can be
followed too. An LDS byte that belongs to no element of the access holds a poison tag, which encodes
the byte's address.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from gfxlds.execution.proof.places import ELSEWHERE, Places
from gfxlds.execution.proof.verdict import Coordinates, Refuted
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.lds import Lds
from gfxlds.execution.simulator.machine import Machine
from gfxlds.execution.simulator.spread import Spread
from gfxlds.target import Target

_HALF_BITS = 32
_FIRST_POISON = 1 << 10
"""The serial number of the first poison tag, which marks LDS that holds no element.

It is large enough that no tag can be mistaken for a plain byte value.
"""
_FIRST_ELEMENT = 1 << 20


def _tags(serials: Array) -> Array:
    """Return the 64-bit tag that stands in for each byte, given the byte's serial number.

    For the number s, the low half of the tag is 2s and the high half is 2s + 1. The halves identify
    the byte's two nibbles.
    """
    return (serials.astype(np.int64) * (2 + (2 << _HALF_BITS)) + (1 << _HALF_BITS)).view(np.uint64)


def element_tags(numbers: Array, element_bytes: int) -> Array:
    """Return the tag of each byte of the elements with these row-major indices.

    The result has one more axis than `numbers`, for the bytes of an element.
    """
    return _tags(numbers[..., None] * element_bytes + (_FIRST_ELEMENT + np.arange(element_bytes)))


class DecodedTag(Struct, frozen=True):
    """The nibble that half of a tag identifies: part of an element, or of an unused LDS byte.

    `byte` is set in the first case, and `poisoned_address` in the second. Both are None if the
    value is plain data and not a tag.
    """

    byte: int | None
    """The byte of the tensor that the tag stands for, as an index into its flat data.

    It is None if the tag stands for no element.
    """
    poisoned_address: int | None
    is_high_nibble: bool

    @staticmethod
    def of(tag: int, high_half: bool = False) -> DecodedTag:
        serial, high = divmod(tag >> _HALF_BITS if high_half else tag % (1 << _HALF_BITS), 2)
        if serial >= _FIRST_ELEMENT:
            return DecodedTag(serial - _FIRST_ELEMENT, None, bool(high))
        return DecodedTag(
            None, serial - _FIRST_POISON if serial >= _FIRST_POISON else None, bool(high)
        )


class RegisterTags(Struct, frozen=True, eq=False):
    """A tensor's tags as the lanes hold them, so that each copy of an element can be checked."""

    cells: Array
    """The tags, as [workgroup, warp, lane, register, byte]."""


class Write(Struct, frozen=True, eq=False, dict=True):
    """One logged write to the simulated LDS: its addresses, data and lane mask.

    The three arrays are broadcast to the same leading shape.
    """

    addresses: Array
    cells: Array
    mask: Array

    @cached_property
    def byte_addresses(self) -> Array:
        return (self.addresses * self.mask)[..., None] + np.arange(self.cells.shape[-1])

    def differs_from(self, image: Array) -> Array:
        """Return a mask of the written bytes whose tags differ from the expected LDS contents.

        `image` holds the expected tags, as [workgroup, address].
        """
        expected = np.take_along_axis(image, self.byte_addresses.reshape(len(image), -1), axis=1)
        return (self.cells != expected.reshape(self.cells.shape)) & self.mask[..., None]


class TaggedLds(Lds):
    """A simulated LDS that holds a tag (a label of the data's origin) in place of each byte.

    It logs every write, so that a later write cannot hide a wrong one.
    """

    def __init__(self, target: Target, workgroups: int) -> None:
        super().__init__(target.lds_bytes, workgroups, np.uint64)
        self.writes: list[Write] = []
        self._poison = _tags(_FIRST_POISON + np.arange(self.size_bytes))

    def start(self) -> None:
        """Clear the write log, and fill each byte with a poison tag that encodes its address.

        Reading such a byte does not fault, so the proof can report which register it ended up in.
        """
        self.reset(written=True)
        self.cells[:] = self._poison
        self.writes.clear()

    def write(self, addresses: Array, cells: Array, mask: Array | None = None) -> None:
        super().write(addresses, cells, mask)
        shape = (self.workgroups, *addresses.shape[1:])
        on = np.ones(shape, np.bool_) if mask is None else np.broadcast_to(mask, shape)
        if addresses.shape != shape or cells.shape[:-1] != shape:
            addresses = np.broadcast_to(addresses, shape)
            cells = np.broadcast_to(cells, (*shape, cells.shape[-1]))
        self.writes.append(Write(addresses, cells, on))


class TagMachine(Machine):
    """A simulator that moves tags, which label each byte's origin, in place of tensor data.

    A tensor given as a plain numpy array, such as a gather's indices, keeps its real bytes.
    """

    def __init__(self, target: Target, workgroups: int) -> None:
        self.tagged = TaggedLds(target, workgroups)
        super().__init__(target, workgroups, lds=self.tagged)
        self.misalignment: Fault | None = None
        """The fault of the first misaligned transposed load since `reset`, if any.

        The load still executes, so that the proof can also report the wrong register that results.
        """

    def reset(self) -> None:
        super().reset()
        self.tagged.start()
        self.misalignment = None

    def misaligned(self, fault: Fault) -> None:
        self.misalignment = self.misalignment or fault

    def distribute(self, tensor: Any, spread: Spread) -> Array:
        return (
            tensor.cells if isinstance(tensor, RegisterTags) else super().distribute(tensor, spread)
        )

    def collect(self, held: Array, spread: Spread) -> RegisterTags:
        return RegisterTags(held)


Describe = Callable[[int, int], tuple[str, str]]
"""A function (workgroup, address) -> (diagnostic code, text) for a wrongly accessed byte."""


class TaggedTensor(Struct, frozen=True):
    """The shape and element size of the tensor under test, used to decode tags for messages."""

    shape: Sequence[int]
    element_bytes: int
    describe: Describe

    @staticmethod
    def at(places: Places) -> TaggedTensor:
        return TaggedTensor(places.shape, places.element_bytes, places.describe)

    def element(self, origin: DecodedTag) -> Coordinates | None:
        if origin.byte is None:
            return None
        return coordinates_of(origin.byte // self.element_bytes, self.shape)

    def explain(self, workgroup: int, origin: DecodedTag, detail: str = "") -> tuple[str, str]:
        """Return a diagnostic code, and words for the data that the tag `origin` stands for.

        The proof found that tag where it expected another. If `detail` is "byte" or "nibble", the
        words also say which byte or nibble of the element it is.
        """
        if origin.poisoned_address is not None:
            code, byte = self.describe(workgroup, origin.poisoned_address)
            return code, f"the contents of {byte}"
        if origin.byte is None:
            return "verify-wrong-element", "no element at all"
        part = {
            "": "",
            "byte": f"byte {origin.byte % self.element_bytes} of ",
            "nibble": f"the {'high' if origin.is_high_nibble else 'low'} nibble of ",
        }[detail]
        return "verify-wrong-element", f"{part}element {list(self.element(origin) or ())}"


def coordinates_of(number: Any, shape: Sequence[int]) -> Coordinates:
    return tuple(map(int, np.unravel_index(number, shape)))


def fill(lds: TaggedLds, places: Places, wanted: Array | bool = True) -> None:
    """Write each element's tag to LDS, at the address that `places` gives the element.

    Elements for which the mask `wanted` is false are skipped. The log of LDS writes is then
    cleared.
    """
    tags = element_tags(np.arange(places.flat.shape[1]), places.element_bytes)
    held = (places.flat != ELSEWHERE) & wanted
    lds.write(places.flat, tags[None], None if held.all() else held)
    lds.writes.clear()


def require_registers(found: Array, expected: Array, tagged: TaggedTensor) -> None:
    """Raise `Refuted` unless every register holds the expected tags.

    Both arrays are [workgroup, warp, lane, register, byte].
    """
    wrong = found != expected
    if not wrong.any():
        return
    *thread, register, _ = at = _earliest(wrong)
    has, wanted, detail = _difference(int(found[*at]), int(expected[*at]), tagged)
    code, what = tagged.explain(thread[0], has, detail)
    raise Refuted(
        code,
        f"{_thread(thread)}, register {register}: expected "
        f"{tagged.explain(thread[0], wanted, detail)[1]}, found {what} "
        f"({np.count_nonzero(wrong.any(axis=-1))} of {wrong[..., 0].size} registers are wrong)",
        thread=thread,
        register=register,
        expected=tagged.element(wanted),
        found=tagged.element(has),
    )


def require_writes(
    writes: Sequence[Write], image: Array, spread: Spread, tagged: TaggedTensor
) -> None:
    """Raise `Refuted` unless each simulated LDS write stored the expected tags.

    `image` holds the expected LDS contents, as [workgroup, address]. `spread` (which register holds
    which element) and `tagged` (the tensor's shape) serve only to word the error.
    """
    for write in stacked(writes):
        wrong = write.differs_from(image)
        if not wrong.any():
            continue
        at = _earliest(wrong)
        thread, address = at[:3], int(write.byte_addresses[*at])
        has, wanted, detail = _difference(int(write.cells[*at]), int(image[at[0], address]), tagged)
        code, where = tagged.describe(thread[0], address)
        register = _register_of(has, spread.numbers[*thread], tagged)
        raise Refuted(
            code,
            f"{_thread(thread)}{'' if register is None else f', register {register}'}: "
            f"stores {tagged.explain(thread[0], has, detail)[1]} to {where}",
            thread=thread,
            register=register,
            expected=tagged.element(wanted),
            found=tagged.element(has),
        )


def require_stored(
    writes: Sequence[Write], places: Places, spread: Spread, size_bytes: int
) -> None:
    """Raise `Refuted` unless each workgroup stored all of the elements in its registers."""
    written = np.zeros((len(places.flat), size_bytes), np.bool_)
    for write in stacked(writes):
        for workgroup, flags in enumerate(written):
            flags[write.byte_addresses[workgroup][write.mask[workgroup]]] = True
    for workgroup, starts in enumerate(places.flat):
        is_whole = written[workgroup][starts[:, None] + np.arange(places.element_bytes)].all(axis=1)
        missing = ~(is_whole & (starts != ELSEWHERE))[spread.numbers[workgroup]]
        if missing.any():
            warp, lane, register = np.argwhere(missing)[0].tolist()
            thread = workgroup, warp, lane
            element = coordinates_of(spread.numbers[*thread, register], places.shape)
            raise Refuted(
                "verify-missing-store",
                f"{_thread(thread)}, register {register}: no lane stores element {list(element)}",
                thread=thread,
                register=register,
                expected=element,
            )


def stacked(writes: Sequence[Write]) -> Iterator[Write]:
    """Yield one combined `Write` for each group of writes whose arrays have the same shape.

    The writes are stacked along a new axis, just before the byte axis.
    """
    by_shape: dict[tuple[int, ...], list[Write]] = {}
    for write in writes:
        by_shape.setdefault(write.cells.shape, []).append(write)
    for alike in by_shape.values():
        yield Write(
            np.stack([write.addresses for write in alike], axis=-1),
            np.stack([write.cells for write in alike], axis=-2),
            np.stack([write.mask for write in alike], axis=-1),
        )


def _earliest(wrong: Array) -> list[int]:
    """Return the index of the mismatch to report, given a mask of the wrong bytes.

    It is one with the lowest index on the second-last axis, which counts registers or instructions.
    """
    step, *rest, byte = np.argwhere(np.moveaxis(wrong, -2, 0))[0].tolist()
    return [*rest, step, byte]


def _difference(
    found: int, expected: int, tagged: TaggedTensor
) -> tuple[DecodedTag, DecodedTag, str]:
    """Decode two unequal tags, and say how precisely a message must describe them.

    The third result is "nibble", "byte", or "" if naming their elements tells them apart.
    """
    high_half = DecodedTag.of(found) == DecodedTag.of(expected)
    has, wanted = DecodedTag.of(found, high_half), DecodedTag.of(expected, high_half)
    if high_half or has.is_high_nibble or wanted.is_high_nibble:
        return has, wanted, "nibble"
    return has, wanted, "byte" if tagged.element(has) == tagged.element(wanted) else ""


def _register_of(origin: DecodedTag, numbers: Array, tagged: TaggedTensor) -> int | None:
    if origin.byte is None:
        return None
    registers = np.flatnonzero(numbers == origin.byte // tagged.element_bytes)
    return int(registers[0]) if len(registers) else None


def _thread(thread: Sequence[int]) -> str:
    workgroup, warp, lane = thread
    prefix = f"workgroup {workgroup}, " if workgroup else ""
    return f"{prefix}warp {warp}, lane {lane}"
