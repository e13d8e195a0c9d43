"""Places every frame of a module, callees first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import lcm

from xdsl.ir import Operation

from gfxlds.allocation import (
    InvalidPlacement,
    Placement,
    Problem,
    lower_bound_bytes,
    place,
    tighten,
    validate,
)
from gfxlds.analysis.ir.offsets import offsets_of, recorded_size_bytes
from gfxlds.analysis.triton.frames.buffers import Frame
from gfxlds.dialects.common import error_at


@dataclass(frozen=True, slots=True)
class PlacedFrame:
    frame: Frame
    problem: Problem
    placement: Placement

    @property
    def size_bytes(self) -> int:
        return self.problem.height_bytes(self.placement)


def place_frames(frames: Sequence[Frame]) -> list[PlacedFrame]:
    """As Triton places them."""
    placed: list[PlacedFrame] = []
    sizes: dict[Operation, int] = {}
    for frame in frames:
        problem = frame.problem(sizes)
        placed.append(_checked(frame, problem, place(problem)))
        sizes[frame.function] = placed[-1].size_bytes
    return placed


def tighten_frames(triton: Sequence[PlacedFrame]) -> list[PlacedFrame]:
    """A frame's old placement stays valid when its callees shrink, so it is never worse.

    The exception is a frame with a buffer that Triton makes too small for its last element.
    """
    placed: list[PlacedFrame] = []
    sizes: dict[Operation, int] = {}
    alignments: dict[Operation, int] = {}
    for old in triton:
        frame = old.frame.grown(lambda alloc: alloc.result.type.memdesc.needed_bytes)
        problem = frame.problem(sizes)
        # A callee's alignments and partitions hold only if its frame is aligned to them.
        buffers = tuple(
            replace(buffer, alignment_bytes=lcm(buffer.alignment_bytes, alignments[each.callee]))
            if each.callee
            else buffer
            for each, buffer in zip(frame.buffers, problem.buffers)
        )
        start = old.placement if _is_valid(problem, old.placement) else place(problem)
        placement = tighten(replace(problem, buffers=buffers), start)
        placed.append(_checked(frame, problem, placement))
        sizes[frame.function] = placed[-1].size_bytes
        alignments[frame.function] = lcm(
            *(buffer.alignment_bytes for buffer in buffers),
            *(problem.partition_bytes for buffer in buffers if buffer.siblings > 1),
        )
    return placed


def recorded_frames(frames: Sequence[Frame]) -> list[PlacedFrame]:
    """As the IR's attributes say that they were placed."""
    placed: list[PlacedFrame] = []
    sizes: dict[Operation, int] = {}
    for frame in (each.grown(recorded_size_bytes) for each in frames):
        problem, placement = frame.problem(sizes), tuple(offsets_of(b.op) for b in frame.buffers)
        try:
            placed.append(_checked(frame, problem, placement))
        except InvalidPlacement as error:
            message = f"the offsets in the IR are out of date: {error}"
            fix = "run allocate-lds again"
            raise error_at(frame.function, message, code="missing-pass", fix=fix) from None
        sizes[frame.function] = placed[-1].size_bytes
    return placed


def total_bytes(placed: Sequence[PlacedFrame]) -> int:
    """The module's LDS. A callee is never larger than its caller."""
    return max((each.size_bytes for each in placed), default=0)


def total_lower_bound_bytes(frames: Sequence[Frame]) -> int:
    bounds: dict[Operation, int] = {}
    for frame in frames:
        bounds[frame.function] = lower_bound_bytes(frame.problem(bounds))
    return max(bounds.values(), default=0)


def _is_valid(problem: Problem, placement: Placement) -> bool:
    try:
        validate(problem, placement)
    except InvalidPlacement:
        return False
    return True


def _checked(frame: Frame, problem: Problem, placement: Placement) -> PlacedFrame:
    validate(problem, placement)
    return PlacedFrame(frame, problem, placement)
