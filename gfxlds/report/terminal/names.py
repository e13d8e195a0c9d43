"""Shortens kernels' names for tables.

aiter puts a kernel's whole config into its name, and Inductor lists every op that it fused.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby

_LONGEST_NAME, _LONGEST_START = 44, 28
_WORD = re.compile(r"_*[^_]+|_+")


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Return a short form of each name, which no other name has.

    A long name keeps its start, its last word, and the words at which it first differs from each
    name that starts alike: `_gemm_a16_w16_kernel_BLOCK_SIZE..._M_32..._1`.
    """
    words = {name: _WORD.findall(name) for name in names}
    short = {
        name: _shortened(own, words.values()) if len(name) > _LONGEST_NAME else name
        for name, own in words.items()
    }
    uses = Counter(short.values())
    return {
        name: min(name, form, key=len) if uses[form] == 1 else name for name, form in short.items()
    }


def _shortened(words: Sequence[str], others: Iterable[Sequence[str]]) -> str:
    start = max(1, sum(end <= _LONGEST_START for end in accumulate(map(len, words))))
    kept = {*range(start), len(words) - 1}
    for other in others:
        if other[:start] == words[:start]:
            differences = (i for i, pair in enumerate(zip(words, other)) if pair[0] != pair[1])
            first = next(differences, len(words) - 1)
            kept.add(first)
            if first < len(words) - 1:
                kept.add(first - 1)  # a value needs the word that names it
    runs = groupby(range(len(words)), key=kept.__contains__)
    return "".join("".join(words[i] for i in run) if is_kept else "..." for is_kept, run in runs)
