"""The reason why a tuning cannot be written as a patch."""

from __future__ import annotations

_EDIT_BY_HAND = "run `gfxlds tune` without --patch, and write its layouts into the kernel by hand"


class CannotPatch(Exception):
    def __init__(self, reason: str, fix: str = _EDIT_BY_HAND) -> None:
        super().__init__(reason)
        self.reason, self.fix = reason, fix
