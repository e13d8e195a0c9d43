"""The hardware, as data."""

from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.target.cdna import GFX942, GFX950
from gfxlds.target.gfx1250 import GFX1250, GFX1250_STRICT
from gfxlds.target.record import Banking, Evidence, Instruction, Target

TARGETS = {each.name: each for each in (GFX1250, GFX950, GFX942)}
DEFAULT_TARGET = GFX1250
"""For a module that names none."""
_BY_ARCH = {target.arch: target for target in (*TARGETS.values(), GFX1250_STRICT)}


def find_target(name: object) -> Target | None:
    """The chip that Triton, ROCm or a user means by this name; None if gfxlds has no such chip.

    A backend and features may surround the name, as in `hip:gfx942:sramecc+:xnack-`.
    """
    if not isinstance(name, str):
        return None
    return _BY_ARCH.get(name.removeprefix("hip:").partition(":")[0])


def target_named(name: object) -> Target:
    """As `find_target`, but an unknown name raises `InputError`."""
    if target := find_target(name):
        return target
    message = f"there is no target {str(name)[:40]!r}; there are {', '.join(TARGETS)}"
    raise InputError(Diagnostic("error", "bad-argument", message, Position()))


def every_instruction() -> list[Instruction]:
    """The DS instructions of all chips, each mnemonic once."""
    every = (each for target in TARGETS.values() for each in target.instructions)
    return list({each.mnemonic: each for each in every}.values())


__all__ = [
    "DEFAULT_TARGET",
    "GFX942",
    "GFX950",
    "GFX1250",
    "TARGETS",
    "Banking",
    "Evidence",
    "Instruction",
    "Target",
    "find_target",
    "target_named",
]
