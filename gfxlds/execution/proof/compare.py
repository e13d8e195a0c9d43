"""Compares tags with those expected, and words the first difference."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gfxlds.execution.proof.places import ELSEWHERE, Places
from gfxlds.execution.proof.tags import Origin, TaggedLds, Write, element_tags
from gfxlds.execution.proof.verdict import Coordinates, Refuted
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.spread import Spread

Describe = Callable[[int, int], tuple[str, str]]
"""(workgroup, address) -> the code for touching that byte by mistake, and what the byte is."""


@dataclass(frozen=True, slots=True)
class Tagged:
    """The tensor whose elements the tags number."""

    shape: Sequence[int]
    element_bytes: int
    describe: Describe

    @staticmethod
    def at(places: Places) -> Tagged:
        return Tagged(places.shape, places.element_bytes, places.describe)

    def element(self, origin: Origin) -> Coordinates | None:
        if origin.byte is None:
            return None
        return tuple(map(int, np.unravel_index(origin.byte // self.element_bytes, self.shape)))

    def explain(self, workgroup: int, origin: Origin, detail: str = "") -> tuple[str, str]:
        """The code for finding this tag by mistake, and what it is: a "byte" or a "nibble" too."""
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


def fill(lds: TaggedLds, places: Places, wanted: Array | bool = True) -> None:
    """Tag each `wanted` element of a view where it lies."""
    tags = element_tags(np.arange(places.flat.shape[1]), places.element_bytes)
    held = (places.flat != ELSEWHERE) & wanted
    lds.write(places.flat, tags[None], None if held.all() else held)
    lds.writes.clear()


def require_registers(found: Array, expected: Array, tagged: Tagged) -> None:
    """Both are [workgroup, warp, lane, register, byte]."""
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


def require_writes(writes: Sequence[Write], image: Array, spread: Spread, tagged: Tagged) -> None:
    """Every byte written must be the one that `image`, [workgroup, address], has there."""
    for write, addresses in written_bytes(writes):
        expected = np.take_along_axis(image, addresses.reshape(len(image), -1), axis=1)
        wrong = (write.cells != expected.reshape(addresses.shape)) & write.mask[..., None]
        if not wrong.any():
            continue
        at = _earliest(wrong)
        thread, address = at[:3], int(addresses[*at])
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
    """Each workgroup must have written every byte of every element in its registers."""
    written = np.zeros((len(places.flat), size_bytes), np.bool_)
    for write, addresses in written_bytes(writes):
        for workgroup, own in enumerate(written):
            own[addresses[workgroup][write.mask[workgroup]]] = True
    for workgroup, starts in enumerate(places.flat):
        is_whole = written[workgroup][starts[:, None] + np.arange(places.element_bytes)].all(axis=1)
        missing = ~(is_whole & (starts != ELSEWHERE))[spread.numbers[workgroup]]
        if missing.any():
            warp, lane, register = np.argwhere(missing)[0].tolist()
            thread = workgroup, warp, lane
            element = tuple(
                map(int, np.unravel_index(spread.numbers[*thread, register], places.shape))
            )
            raise Refuted(
                "verify-missing-store",
                f"{_thread(thread)}, register {register}: no lane stores element {list(element)}",
                thread=thread,
                register=register,
                expected=element,
            )


def written_bytes(writes: Sequence[Write]) -> Iterator[tuple[Write, Array]]:
    """Writes of one shape joined along a new axis before the bytes, and each byte's address."""
    by_shape: dict[tuple[int, ...], list[Write]] = {}
    for write in writes:
        by_shape.setdefault(write.cells.shape, []).append(write)
    for shape, alike in by_shape.items():
        joined = Write(
            np.stack([write.addresses for write in alike], axis=-1),
            np.stack([write.cells for write in alike], axis=-2),
            np.stack([write.mask for write in alike], axis=-1),
        )
        yield joined, (joined.addresses * joined.mask)[..., None] + np.arange(shape[-1])


def _earliest(wrong: Array) -> list[int]:
    """The index of a wrong byte in the first register, or instruction, that has one."""
    step, *rest, byte = np.argwhere(np.moveaxis(wrong, -2, 0))[0].tolist()
    return [*rest, step, byte]


def _difference(found: int, expected: int, tagged: Tagged) -> tuple[Origin, Origin, str]:
    """What two tags say, and how closely they must be told apart."""
    high_half = Origin.of(found) == Origin.of(expected)
    has, wanted = Origin.of(found, high_half), Origin.of(expected, high_half)
    if high_half or has.is_high_nibble or wanted.is_high_nibble:
        return has, wanted, "nibble"
    return has, wanted, "byte" if tagged.element(has) == tagged.element(wanted) else ""


def _register_of(origin: Origin, numbers: Array, tagged: Tagged) -> int | None:
    if origin.byte is None:
        return None
    registers = np.flatnonzero(numbers == origin.byte // tagged.element_bytes)
    return int(registers[0]) if len(registers) else None


def _thread(thread: Sequence[int]) -> str:
    workgroup, warp, lane = thread
    return f"workgroup {workgroup}, " * bool(workgroup) + f"warp {warp}, lane {lane}"
