"""Whether Triton takes a module."""

from __future__ import annotations

from tools.oracle.questions import allocate, run_lowering


def lowers(text: str) -> bool:
    """Read the module and lower it to the LLVM dialect. Where that fails, the process ends."""
    run_lowering(allocate(text))
    return True
