"""How a simulated op says that it cannot go on."""


class Fault(Exception):
    """Undefined behaviour. Whoever drives the simulation knows the op, and adds its position."""

    def __init__(self, code: str, message: str, fix: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.fix = fix


class Blocked(Exception):
    """A wait that cannot complete yet. It has had no effect, so it can be tried again."""
