"""Reads Triton's figures for a module off its IR. Only the oracle's worker imports this."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

import triton

from tools.oracle.copies import ASYNC, COUNT, TDM, wait_counts
from tools.oracle.questions import allocate, located, lowered_rows, module_int, offsets_in, op_at


def version() -> str:
    return triton.__version__


def answer(text: str) -> dict[str, Any]:
    """Return the oracle's answer, with the `copies` of gfx1250 and the counts of `waits`."""
    module, source = allocate(text), text.split("\n")
    allocated = str(module)
    buffers = [
        {"line": line, "offsets": offsets_in(code)}
        for line, code in located(allocated)
        if "allocation.offset" in code and not code.startswith(("module", "tt.func"))
    ]
    result = {"lds_bytes": module_int(allocated, r"ttg\.shared"), "buffers": buffers}
    result |= lowered_rows(text, module, addresses=False)
    result["waits"] = wait_counts(text) if COUNT.search(allocated) else {}
    copies = defaultdict[int, Counter[str]](Counter)
    if "async_" in text:
        for line, code in located(str(module)):
            if match := ASYNC.search(code) or TDM.search(code):
                copies[line][match[0].replace(".", "_")] += 1
    result["copies"] = [op_at(source, line) | {"instructions": copies[line]} for line in copies]
    return result
