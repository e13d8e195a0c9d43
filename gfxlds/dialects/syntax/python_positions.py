"""Adds to each op's position the place in the user's Python code that the op came from."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from gfxlds.dialects.common import own_frames, position_of, set_position
from gfxlds.support.diagnostics import Position

_IR_SUFFIXES = (".mlir", ".ttir", ".ttgir", ".glir", ".source")
"""MLIR's tools give an op that has no location its place in the IR file that they read."""


def attach_python_positions(module: ModuleOp) -> None:
    """Set `Position.source` for each op whose location names the user's Python code.

    This is done once the module is verified, so that errors in the dump itself point at the dump.
    """
    # Triton 3.7 and older count columns from 0, which shows in a function's own location.
    frames = (next(own_frames(function), None) for function in module.ops)
    shift = 1 if any(frame and frame.column == 0 for frame in frames) else 0
    sources: dict[int, Position | None] = {}  # many ops share a location
    for op in module.walk():
        if (key := id(op.location)) not in sources:
            sources[key] = _python_position(op, shift)
        if source := sources[key]:
            position = position_of(op)
            set_position(op, Position(position.file, position.line, position.column, source))


def _python_position(op: Operation, column_shift: int) -> Position | None:
    frame = next(own_frames(op), None)
    if not frame or not frame.file or not frame.line or frame.file.endswith(_IR_SUFFIXES):
        return None
    return Position(frame.file, frame.line, max((frame.column or 0) + column_shift, 1))
