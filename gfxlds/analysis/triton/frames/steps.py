"""Remarks that describe each step of Triton's allocator in words."""

from __future__ import annotations

from collections.abc import Iterator

from gfxlds.allocation import PlacementStep, trace
from gfxlds.allocation.problem import Piece, partitions_touched
from gfxlds.analysis.triton.frames.placement import PlacedFrame
from gfxlds.dialects.common import position_of
from gfxlds.dialects.ttg import LocalAllocOp
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.phrases import numbered


def step_remarks(placed: PlacedFrame) -> Iterator[Diagnostic]:
    """Yield a remark for each step by which Triton places the buffers of a function.

    A step that moves a buffer is reported at the buffer's op, and any other at the function.
    Discarding a free slot that no buffer can use changes no offset, so it is not reported.
    """
    steps = [step for step in trace(placed.problem) if step.action != "close"]
    for number, step in enumerate(steps, 1):
        op = placed.frame.buffers[step.piece.buffer].op if step.piece else placed.frame.function
        message = f"step {number}: {_describe(step, placed)}"
        yield Diagnostic("remark", "allocation-step", message, position_of(op))


def _describe(step: PlacementStep, placed: PlacedFrame) -> str:
    if step.piece is None:
        assert step.slot is not None
        return (
            f"raise the free slot from offset {step.slot.offset_bytes} to {step.offset_bytes}, "
            "since each part that could take it would share a partition with its own buffer"
        )
    name, place = _name(step.piece, placed), _place(step.piece, step.offset_bytes, placed)
    if step.action == "place":
        return f"place {name} at {place}"
    clashes = ", ".join(_name(piece, placed) for piece in step.clashes)
    return f"lift {name} to {place}, clear of {clashes} (stage 2)"


def _name(piece: Piece, placed: PlacedFrame) -> str:
    owned = placed.frame.buffers[piece.buffer]
    hint = owned.op.result.name_hint if isinstance(owned.op, LocalAllocOp) else None
    name = f"%{hint}" if hint else owned.buffer.name
    return f"part {piece.sibling} of {name}" if owned.buffer.siblings > 1 else name


def _place(piece: Piece, offset_bytes: int, placed: PlacedFrame) -> str:
    problem = placed.problem
    size_bytes = problem.buffers[piece.buffer].size_bytes
    partitions = partitions_touched(offset_bytes, size_bytes, problem.partition_bytes)
    return f"offset {offset_bytes} ({size_bytes} B, in {numbered('partition', partitions)})"
