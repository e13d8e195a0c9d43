"""Makes `enable` hold under `torch.compile`, whose compiler is Inductor. It imports no torch.

Inductor compiles in pools of worker processes, and keeps whole graphs with their binaries in caches
of its own. Each patch here is skipped if the installed torch lacks what it patches.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from gfxlds.hook.imports import after_import

_Function = Callable[..., Any]
_Wrapper = Callable[[_Function], _Function]


def set_up(
    tuning_key: Callable[[], str], for_worker: _Wrapper, hear_of: Callable[[str, str], None]
) -> None:
    """Patch Inductor's modules, now or when they are imported.

    `for_worker` wraps each job that is sent to another process. `hear_of` is called with the hash
    and the name of each kernel that is about to be loaded, wherever it was compiled.
    """
    sending = partial(_sending, for_worker)
    patches: dict[str, dict[str, _Wrapper]] = {
        "compile_worker.subproc_pool": {"SubprocPool.submit": sending},
        "compile_worker.tracked_process_pool": {"TrackedProcessPoolExecutor.submit": sending},
        "autotune_process": {"TuningProcess.put": sending, "AutotuneProcessPool.submit": sending},
        "codecache": {"CacheBase.get_system": partial(_keyed, tuning_key)},
        "runtime.triton_heuristics": {
            "CachingAutotuner._make_launchers": partial(_announcing, hear_of)
        },
    }
    for module, wrappers in patches.items():
        after_import(f"torch._inductor.{module}", partial(_patch, wrappers))


def forget_keys() -> None:
    """Make Inductor forget the backend's hash, and the code that it has generated with it."""
    torch_triton = sys.modules.get("torch.utils._triton")
    backend_hash: Any = getattr(torch_triton, "triton_hash_with_backend", None)
    if not (hasattr(backend_hash, "cache_info") and backend_hash.cache_info().currsize):
        return  # no Triton code has been generated
    backend_hash.cache_clear()
    if clear_caches := getattr(sys.modules.get("torch._inductor.utils"), "clear_caches", None):
        clear_caches()


def _patch(wrappers: dict[str, _Wrapper], module: Any) -> None:
    for path, wrap in wrappers.items():
        class_name, name = path.split(".")
        owner = getattr(module, class_name, None)
        if method := getattr(owner, name, None):
            setattr(owner, name, wrap(method))


def _sending(for_worker: _Wrapper, submit: _Function) -> _Function:
    @wraps(submit)
    def send(pool: Any, job: Any, /, *args: Any, **keywords: Any) -> Any:
        # None is no job: it asks a worker to end.
        return submit(pool, for_worker(job) if callable(job) else job, *args, **keywords)

    return send


def _keyed(tuning_key: Callable[[], str], get_system: _Function) -> _Function:
    """Extend Inductor's description of the system, which is in the key of each cached graph."""

    @wraps(get_system)
    def get_keyed_system() -> Any:
        system = get_system()  # this imports Triton, which may turn tuning on
        return {**system, "gfxlds": key} if (key := tuning_key()) else system

    return staticmethod(get_keyed_system)


def _announcing(hear_of: Callable[[str, str], None], make_launchers: _Function) -> _Function:
    @wraps(make_launchers)
    def announce(autotuner: Any, *args: Any, **keywords: Any) -> Any:
        for result in getattr(autotuner, "compile_results", ()):
            kernel: Any = getattr(result, "kernel", None)
            if hasattr(kernel, "hash") and hasattr(kernel, "name"):
                hear_of(kernel.hash, kernel.name)
        return make_launchers(autotuner, *args, **keywords)

    return announce
