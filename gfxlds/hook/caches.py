"""Keeps what was compiled or timed with tuning apart from the rest, in each of Triton's caches.

The key that Triton's hook returns is not enough. The autotuner ignores it, and Triton 3.6 never
asks for it. These patches stay after `disable`, and then change nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from typing import Any

_KEY = "_gfxlds_key"


@cache
def set_up(mode: Callable[[], str | None], tuning_key: Callable[[], str]) -> None:
    """Patch Triton's caches. `tuning_key` returns an empty string while tuning is off."""
    _key_the_disk(import_module("triton.backends.amd.compiler").HIPBackend, tuning_key)
    _key_the_kernels(import_module("triton.runtime.jit"), mode)
    _key_the_winners(import_module("triton.runtime.autotuner").Autotuner, tuning_key)


def is_keyed_for_tuning(backend: object) -> bool:
    """Return whether the compile that uses this backend will be cached as a tuned kernel."""
    return bool(getattr(backend, _KEY, ""))


def _key_the_disk(backend_class: Any, tuning_key: Callable[[], str]) -> None:
    """Extend the backend's hash.

    It is part of the key of each kernel and of each autotuner's result on disk. Inductor also
    writes it into the source of each kernel, by which it caches that kernel and its timings.
    """
    plain_hash = backend_class.hash

    @wraps(plain_hash)
    def keyed_hash(backend: Any) -> str:
        key = vars(backend)[_KEY] = tuning_key()
        return plain_hash(backend) + key

    backend_class.hash = keyed_hash


def _key_the_kernels(jit: Any, mode: Callable[[], str | None]) -> None:
    """Extend the key by which a `triton.jit` function keeps its kernels in memory."""
    if plain_key := getattr(jit, "compute_cache_key", None):

        @wraps(plain_key)
        def compute_cache_key(*args: Any, **keywords: Any) -> Any:
            key = plain_key(*args, **keywords)
            return f"{key}gfxlds-{now}" if (now := mode()) else key

        jit.compute_cache_key = compute_cache_key


def _key_the_winners(autotuner_class: Any, tuning_key: Callable[[], str]) -> None:
    """Give each autotuner a second table of the best configs, for use while tuning is on."""

    def get_winners(autotuner: Any) -> Any:
        return vars(autotuner).setdefault(f"cache{tuning_key()}", {})

    def set_winners(autotuner: Any, winners: Any) -> None:
        vars(autotuner)[f"cache{tuning_key()}"] = winners

    autotuner_class.cache = property(get_winners, set_winners)
