"""The hardware, as data."""

from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.target.cdna import GFX942, GFX950
from gfxlds.target.gfx1250 import GFX1250
from gfxlds.target.record import Banking, Evidence, Instruction, Target

TARGETS = {each.name: each for each in (GFX1250, GFX950, GFX942)}
DEFAULT_TARGET = GFX1250
"""For a module that names none."""


def target_named(name: object) -> Target:
    """For a user's argument."""
    if not isinstance(name, str) or name not in TARGETS:
        message = f"there is no target {str(name)[:40]!r}; there are {', '.join(TARGETS)}"
        raise InputError(Diagnostic("error", "bad-argument", message, Position()))
    return TARGETS[name]


def target_in(attribute: str) -> Target | None:
    """The chip in a module's `ttg.target`, such as "hip:gfx942:sramecc+"."""
    return next((TARGETS[part] for part in attribute.split(":") if part in TARGETS), None)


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
]
