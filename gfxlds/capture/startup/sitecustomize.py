"""Installs the import hook that patches Triton and torch in each captured process.

This file is on PYTHONPATH, so Python imports it at startup. It imports neither library itself,
since the program may first set environment variables that they read.
"""

from __future__ import annotations

import atexit
import importlib
import importlib.util
import json
import os
import sys
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.normpath(os.path.join(_HERE, *[os.pardir] * 2))
_SET_UP_BY = {
    "triton": "session",
    "torch": "torch_cuda",
    "torch._dynamo": "dynamo",
    "torch._inductor.compile_fx": "inductor",
    "torch._inductor.runtime.cache_dir_utils": "inductor_cache",
    "amdsmi": "rocm",
    "pytest": "runners",
    "unittest": "runners",
}


class _AfterImport:
    """An import finder that patches each module of `_SET_UP_BY` once it has loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _SET_UP_BY:
            return None
        if name == "amdsmi":  # it is replaced, since a real one would describe another GPU or none
            return importlib.util.spec_from_loader(name, self)  # pyright: ignore[reportArgumentType]
        others = (
            finder
            for finder in sys.meta_path
            if finder is not self and hasattr(finder, "find_spec")
        )
        spec: Any = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec and spec.origin:
            load = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                load(module)
                if module.__name__ == name:
                    self.exec_module(module)

            spec.loader.exec_module = exec_module
        return spec

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        _import_gfxlds()
        importlib.import_module(f"gfxlds.capture.{_SET_UP_BY[module.__name__]}").set_up(module)


def _import_gfxlds() -> None:
    """Import the gfxlds that started the program, even if it is not installed."""
    if "gfxlds" not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location("gfxlds", f"{_PACKAGE}/__init__.py")
        sys.modules["gfxlds"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["gfxlds"])


def _hide_leak_warnings() -> None:
    """Silence the warnings that Triton's bindings print about their own leaks as Python ends."""
    if "triton" in sys.modules and sys.stderr is sys.__stderr__ and not sys.stderr.closed:
        sys.stderr.flush()
        sys.stderr = os.fdopen(os.dup(2), "w", 1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _start() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    # Another installation of Python may lack what gfxlds needs.
    if json.loads(os.environ.get("GFXLDS_CAPTURE", "{}")).get("prefix") == sys.prefix:
        sys.meta_path.insert(0, _AfterImport())
        atexit.register(_hide_leak_warnings)  # the first to be registered is the last to run
    own = sys.modules.pop("sitecustomize")
    if importlib.util.find_spec("sitecustomize"):  # the one that this hides
        importlib.import_module("sitecustomize")
    else:
        sys.modules["sitecustomize"] = own


if __name__ == "sitecustomize":
    _start()
