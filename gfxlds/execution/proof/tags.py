"""Tags that name each byte of each element, a machine that moves them, and their comparison.

A tag is 64 bits, and each half names one nibble, so that a 4-bit exchange can be followed too.
A byte that belongs to no element of the access is poisoned with a tag that holds its address.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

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
"""The serial number of the first poison tag. It is above any real byte that a cell may hold."""
_FIRST_ELEMENT = 1 << 20


def _tags(serials: Array) -> Array:
    """Return the tag of each serial number s, whose halves hold 2s and 2s + 1."""
    return (serials.astype(np.int64) * (2 + (2 << _HALF_BITS)) + (1 << _HALF_BITS)).view(np.uint64)


def element_tags(numbers: Array, element_bytes: int) -> Array:
    """Return the tags of the elements with these numbers, with a new axis for their bytes."""
    return _tags(numbers[..., None] * element_bytes + (_FIRST_ELEMENT + np.arange(element_bytes)))


@dataclass(frozen=True, slots=True)
class DecodedTag:
    """The meaning of one half of a tag. For a plain number, it has no byte and no address."""

    byte: int | None
    """The index of the byte among the tagged elements, laid end to end."""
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


@dataclass(frozen=True, eq=False, slots=True)
class RegisterTags:
    """A tensor's tags as the lanes hold them, so that each copy of an element can be checked."""

    cells: Array
    """The tags, as [workgroup, warp, lane, register, byte]."""


@dataclass(frozen=True, eq=False)
class Write:
    """The arguments of one `Lds.write`, broadcast together."""

    addresses: Array
    cells: Array
    mask: Array

    @cached_property
    def byte_addresses(self) -> Array:
        return (self.addresses * self.mask)[..., None] + np.arange(self.cells.shape[-1])

    def differs_from(self, image: Array) -> Array:
        """Return which written cells differ from `image`, which is [workgroup, address]."""
        expected = np.take_along_axis(image, self.byte_addresses.reshape(len(image), -1), axis=1)
        return (self.cells != expected.reshape(self.cells.shape)) & self.mask[..., None]


class TaggedLds(Lds):
    """An LDS of tags that logs every write, so that a later write cannot hide a wrong one."""

    def __init__(self, target: Target, workgroups: int) -> None:
        super().__init__(target.lds_bytes, workgroups, np.uint64)
        self.writes: list[Write] = []
        self._poison = _tags(_FIRST_POISON + np.arange(self.size_bytes))

    def start(self) -> None:
        """Poison every byte. Reading one is allowed, so that a failure can say where it went."""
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
    """A machine that moves tags. A plain numpy tensor, such as indices, still moves as bytes."""

    def __init__(self, target: Target, workgroups: int) -> None:
        self.tagged = TaggedLds(target, workgroups)
        super().__init__(target, workgroups, lds=self.tagged)
        self.misalignment: Fault | None = None
        """The first misaligned load since `reset`. It goes on, so a failure can show its effect."""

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
"""A function (workgroup, address) -> the error code for touching that byte, and its description."""


@dataclass(frozen=True, slots=True)
class TaggedTensor:
    """The tensor whose elements the tags number."""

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
        """Return the error code for finding a tag by mistake, and a description of the tag.

        `detail` is "byte" or "nibble" to describe that part of the element too.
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
    """Write the tag of each `wanted` element of a view at the element's address."""
    tags = element_tags(np.arange(places.flat.shape[1]), places.element_bytes)
    held = (places.flat != ELSEWHERE) & wanted
    lds.write(places.flat, tags[None], None if held.all() else held)
    lds.writes.clear()


def require_registers(found: Array, expected: Array, tagged: TaggedTensor) -> None:
    """Refute the code unless two [workgroup, warp, lane, register, byte] arrays are equal."""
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
    """Refute the code unless each byte written matches `image`, which is [workgroup, address]."""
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
    """Refute the code unless each workgroup wrote every byte of every element that it holds."""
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
    """Yield the writes of each shape as one write, with a new axis before the bytes."""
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
    """Return the index of a wrong byte in the first register, or instruction, that has one."""
    step, *rest, byte = np.argwhere(np.moveaxis(wrong, -2, 0))[0].tolist()
    return [*rest, step, byte]


def _difference(
    found: int, expected: int, tagged: TaggedTensor
) -> tuple[DecodedTag, DecodedTag, str]:
    """Decode two tags, and return the detail needed to tell them apart: byte, nibble or none."""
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
