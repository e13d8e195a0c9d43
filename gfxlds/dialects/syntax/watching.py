"""Meets the limits while a large file is read, since reading all of it would take many seconds.

The verifier and the passes stay the judges: a watcher sees ops that are not yet verified, and
counts only what is sure to count later.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Operation

from gfxlds.dialects.common import error_at
from gfxlds.dialects.launch import COUNTS
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.syntax.scanner import Scanner

Watcher = Callable[[Operation], None]
"""Is given each op once it is read, inner ones first."""

LARGE_CHARACTERS = 1 << 20
"""A shorter text is read in about a second at most."""


def require_small_launch(scanner: Scanner) -> None:
    """A module states its counts before its body, but is made only after it."""
    for name, limit in COUNTS.items():
        stated = re.search(rf'{name}" = ([0-9]{{1,18}})', scanner.text)
        if stated and int(stated[1]) > limit.most:
            scanner.fail(limit.refusal, stated.start())


class CallDepth:
    """Follows chains of calls, whether callers or callees come first."""

    def __init__(self) -> None:
        self._callees: list[str] = []
        self._above: Counter[str] = Counter()
        self._below: Counter[str] = Counter()

    def __call__(self, op: Operation) -> None:
        if op.name == "tt.call" and isinstance(
            callee := op.properties.get("callee"), SymbolRefAttr
        ):
            self._callees.append(callee.root_reference.data)
        elif op.name == "tt.func" and isinstance(name := op.properties.get("sym_name"), StringAttr):
            above = self._above[name.data]
            below = max((self._below[each] + 1 for each in self._callees), default=0)
            if above + below > Limit.CALL_DEPTH.most:
                raise error_at(op, Limit.CALL_DEPTH.refusal, "input-limit")
            self._below[name.data] = below
            for each in self._callees:
                self._above[each] = max(self._above[each], above + 1)
            self._callees = []
