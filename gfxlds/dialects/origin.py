"""What the text of a module told of where it came from, and the IR does not."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp


class Origin(NamedTuple):
    is_older: bool = False
    """It has spellings from before Triton 3.9."""
    banner: tuple[str, str] | None = None
    """From MLIR's `IR Dump` comment: "Before" or "After", and the name of a pass."""


def origin_of(module: ModuleOp) -> Origin:
    return vars(module).get("origin", Origin())


def set_origin(module: ModuleOp, origin: Origin) -> None:
    vars(module)["origin"] = origin
