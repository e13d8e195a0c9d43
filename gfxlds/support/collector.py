"""Holds Python's cycle collector off while IR is built, and then puts it back as it was.

A compilation makes many objects and next to no garbage. Left on, the collector walks them again
and again, which makes the time grow faster than the kernel.
"""

from __future__ import annotations

import gc
from collections.abc import Generator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Generator[None]:
    """Turn the cycle collector off during the block.

    Only the call that stopped the collector restarts it, so busy threads cannot keep it off.
    """
    was_enabled = gc.isenabled()
    try:
        if was_enabled:
            gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()
