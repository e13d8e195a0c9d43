"""Disables Python's cyclic garbage collector while IR is built, and then restores it.

A compilation creates many objects and almost no garbage. The collector would scan them again and
again, which makes compile time grow faster than the size of the kernel.
"""

from __future__ import annotations

import gc
from collections.abc import Generator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Generator[None]:
    """Disable Python's cyclic garbage collector during the `with` block.

    The call that disabled it re-enables it on exit, even if other threads are still in their
    blocks. Overlapping calls therefore cannot keep it disabled indefinitely.
    """
    was_enabled = gc.isenabled()
    try:
        if was_enabled:
            gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()
