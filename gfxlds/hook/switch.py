"""`enable` and `disable`. This module imports little, since `startup` needs it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from functools import cache, partial
from threading import RLock
from typing import TYPE_CHECKING, Any

from gfxlds.hook import caches, inductor
from gfxlds.support.diagnostics import InputError

if TYPE_CHECKING:
    from gfxlds.hook.stages import Hooks

VARIABLE = "GFXLDS"
MODES = ("report", "tune")

_lock = RLock()
_hooks: Hooks | None = None


def enable(tune: bool = False) -> None:
    """Analyse each kernel that Triton compiles, and issue the findings as Python warnings.

    With `tune`, each kernel is also compiled with better layouts. If gfxlds fails on a kernel,
    Triton compiles it unchanged. This also holds in the workers of `torch.compile`, and in the
    Python processes that the program starts from now on.
    """
    try:
        set_mode("tune" if tune else "report")
    except InputError as error:
        if error.diagnostic.code != "triton-too-old":
            raise
        _warn_once(f"{error.diagnostic.message}; kernels are compiled without gfxlds")


def disable() -> None:
    """Give Triton back the hooks that it had before `enable`."""
    set_mode(None)


def set_mode(mode: str | None) -> None:
    """Replace gfxlds's hooks in Triton by those for one of `MODES`, or by none."""
    global _hooks
    install = _prepare() if mode else None
    with _lock:
        key_before = _tuning_key()
        if _hooks:
            _hooks.remove()
        _hooks = install(mode == "tune") if install else None
        if mode:
            os.environ[VARIABLE] = mode
        else:
            os.environ.pop(VARIABLE, None)
        if _tuning_key() != key_before:
            inductor.forget_keys()


@cache
def watch_inductor() -> None:
    inductor.set_up(_tuning_key, _for_worker, _hear_of)


def _prepare() -> Callable[[bool], Hooks]:
    """Import Triton and patch its caches, and return the function that installs the hooks."""
    from gfxlds.interop.driver import import_triton

    triton = import_triton()
    from gfxlds.hook.stages import Hooks

    with _lock:
        caches.set_up(_mode, _tuning_key)
        watch_inductor()
    return partial(Hooks, triton)


def _mode() -> str | None:
    hooks = _hooks
    return hooks and ("tune" if hooks.tunes else "report")


def _tuning_key() -> str:
    hooks = _hooks
    return hooks.tuning_key() if hooks else ""


def _hear_of(kernel_hash: str, name: str) -> None:
    if hooks := _hooks:
        hooks.hear_of(kernel_hash, name)


def _for_worker(job: Callable[..., Any]) -> Callable[..., Any]:
    """Return a job that takes this process's present mode along to a worker process."""
    return partial(_work, _mode(), job)


def _work(mode: str | None, job: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    if mode != _mode() or mode != os.environ.get(VARIABLE):
        set_mode(mode)
    if _hooks:
        _hooks.is_quiet = True  # a worker's output is often discarded, so its parent reports
    return job(*args, **keywords)


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=3)
