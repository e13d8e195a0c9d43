"""Gives Inductor a temporary cache, whatever the program sets.

A later run on a real GPU would otherwise reuse code and choices that were made for the capture.
"""

from __future__ import annotations

import os
from typing import Any

from gfxlds.capture.journal import settings


def set_up(cache_dir_utils: Any) -> None:
    """Patch the module that names Inductor's cache, before other modules import from it."""

    def cache_dir() -> str:
        os.makedirs(settings().inductor_cache, exist_ok=True)
        return settings().inductor_cache

    cache_dir_utils.cache_dir = cache_dir_utils.default_cache_dir = cache_dir
