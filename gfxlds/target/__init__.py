"""The supported chips, each described by a `Target` record."""

from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.target.cdna import GFX942, GFX950
from gfxlds.target.gfx1250 import GFX1250, GFX1250_STRICT
from gfxlds.target.record import Banking, Evidence, Instruction, Target

TARGETS = {target.name: target for target in (GFX1250, GFX950, GFX942)}
DEFAULT_TARGET = GFX1250
"""The target of a module that does not name one."""
_BY_ARCH = {target.arch: target for target in (*TARGETS.values(), GFX1250_STRICT)}


def find_target(name: object) -> Target | None:
    """Return the chip that Triton, ROCm or a user means by `name`, or None if it is unknown.

    A backend and features may surround the name, as in `hip:gfx942:sramecc+:xnack-`.
    """
    if not isinstance(name, str):
        return None
    return _BY_ARCH.get(name.removeprefix("hip:").partition(":")[0])


def target_named(name: object) -> Target:
    """Return the chip called `name`, or raise `InputError` if there is none."""
    if target := find_target(name):
        return target
    message = f"there is no target {str(name)[:40]!r}; there are {', '.join(TARGETS)}"
    raise InputError(Diagnostic("error", "bad-argument", message, Position()))


def every_instruction() -> list[Instruction]:
    """Return the DS instructions of all chips, each mnemonic once."""
    by_mnemonic: dict[str, Instruction] = {}
    for target in TARGETS.values():
        by_mnemonic |= target.by_mnemonic
    return list(by_mnemonic.values())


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
