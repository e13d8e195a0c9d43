"""How a simulated op says that it cannot go on."""

from __future__ import annotations

from collections.abc import Sequence


class Fault(Exception):
    """Undefined behaviour. Whoever drives the simulation knows the op, and adds its position."""

    def __init__(self, code: str, message: str, fix: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.fix = fix


class LaneFault(Fault):
    """A fault that one lane is to blame for."""

    def __init__(self, thread: Sequence[int], code: str, cause: str, fix: str | None) -> None:
        self.workgroup, self.warp, self.lane = thread
        where = f" of workgroup {self.workgroup}" if self.workgroup else ""
        super().__init__(code, f"lane {self.lane} of warp {self.warp}{where} {cause}", fix)

    @staticmethod
    def at(index: Sequence[int], code: str, cause: str, fix: str | None = None) -> Fault:
        """Blame a lane where `index` is [workgroup, warp, lane, ...], and otherwise the op."""
        if len(index) < 3:
            return Fault(code, f"this op {cause}", fix)
        return LaneFault(index[:3], code, cause, fix)


class Blocked(Exception):
    """A wait that cannot complete yet. It has had no effect, so it can be tried again."""
