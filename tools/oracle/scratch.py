"""The size of each op's scratch, which the oracle's usual answer leaves out."""

from __future__ import annotations

import re

from tools.oracle.questions import allocate, located


def sizes_by_line(text: str) -> list[tuple[int, int]]:
    """(input line, bytes) of each op on which Triton's allocator wrote a size."""
    found = (
        (line, re.search(r"allocation\.size = (\d+)", code))
        for line, code in located(str(allocate(text)))
    )
    return sorted((line, int(size[1])) for line, size in found if size)
