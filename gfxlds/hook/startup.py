"""Obeys the environment variable `GFXLDS`.

If it is set, `gfxlds.pth` has Python call `start` as it starts. Triton is not imported here, since
the program may not use it, or may first set variables that it reads.
"""

from __future__ import annotations

import os
import sys
from functools import cache

from gfxlds.hook import switch
from gfxlds.hook.imports import after_import
from gfxlds.support.escapes import one_line

_OFF = ("", "0", "off")


@cache  # in a virtual environment, Python reads each .pth file twice
def start() -> None:
    """Arrange for gfxlds to be enabled as soon as the program has imported Triton."""
    if _value() in switch.MODES:
        # This cannot wait for Triton, which is often imported halfway through Inductor's modules.
        switch.watch_inductor()
        after_import("triton", _enable)
    elif _value() not in _OFF:
        _give_up("its value must be report, tune or off")


def _value() -> str:
    return os.environ.get(switch.VARIABLE, "").strip().lower()


def _enable(triton: object) -> None:
    if _value() not in switch.MODES:  # the program has called `disable`
        return
    try:
        switch.set_mode(_value())
    except Exception as error:  # the program's `import triton` must not fail
        found = getattr(error, "diagnostic", None)
        _give_up(found.message if found else f"{type(error).__name__}: {error}")


def _give_up(cause: str) -> None:
    value = os.environ.pop(switch.VARIABLE, "")  # so that no child process says it again
    print(one_line(f"gfxlds: {switch.VARIABLE}={value} is ignored: {cause}"), file=sys.stderr)
