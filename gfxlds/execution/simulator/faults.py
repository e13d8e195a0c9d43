"""The exceptions with which a simulated op stops."""

from __future__ import annotations

from collections.abc import Sequence


class Fault(Exception):
    """Undefined behaviour in a simulated op. The simulator's caller adds the op's position."""

    def __init__(self, code: str, message: str, fix: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.fix = fix


class LaneFault(Fault):
    """A fault that one lane caused."""

    def __init__(self, thread: Sequence[int], code: str, cause: str, fix: str | None) -> None:
        self.workgroup, self.warp, self.lane = thread
        where = f" of workgroup {self.workgroup}" if self.workgroup else ""
        super().__init__(code, f"lane {self.lane} of warp {self.warp}{where} {cause}", fix)

    @staticmethod
    def at(index: Sequence[int], code: str, cause: str, fix: str | None = None) -> Fault:
        """Return a fault for the array position `index`, which is [workgroup, warp, lane, ...].

        If `index` is too short to identify a lane, the result is a plain `Fault`.
        """
        if len(index) < 3:
            return Fault(code, f"this op {cause}", fix)
        return LaneFault(index[:3], code, cause, fix)


class Blocked(Exception):
    """A wait that cannot complete yet. It has had no effect, so it can be tried again."""
