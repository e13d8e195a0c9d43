"""Calls a function once a module has been imported, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any


def after_import(name: str, action: Callable[[Any], None]) -> None:
    """Call `action` with the module `name`: now if it is loaded, and otherwise when it has been."""
    if module := sys.modules.get(name):
        action(module)
        return
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    _FINDER.actions[name] = action


class _Finder:
    """An import finder that lets the others find a module, and adds an action to its loading."""

    def __init__(self) -> None:
        self.actions: dict[str, Callable[[Any], None]] = {}
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.actions or name in self._asking:
            return None
        self._asking.add(name)  # another finder of this kind asks this one in turn
        try:
            later = sys.meta_path[sys.meta_path.index(self) + 1 :]
            finders = (finder for finder in later if hasattr(finder, "find_spec"))
            specs = (finder.find_spec(name, path, target) for finder in finders)
            spec: Any = next(filter(None, specs), None)
        finally:
            self._asking.discard(name)
        if spec and spec.origin:
            load = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                load(module)
                if action := self.actions.pop(module.__name__, None):
                    action(module)

            spec.loader.exec_module = exec_module
        return spec


_FINDER = _Finder()
