"""The pieces that `upgrade` and `downgrade` share: a rewrite of text, and some patterns."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gfxlds.layout.linear import Bases
from gfxlds.layout.tiling import TileBuilder
from gfxlds.target.old_syntax import OldSyntax

VALUE = r"%[\w$.#-]++"
LINE = r"[^\n]{0,400}?"
TYPES = r"[^\n]{0,2000}?"
BRACKETED = r"(?:[^<>]++|<(?:[^<>]++|<[^<>]*+>)*+>)*+"
"""The text between a type's angle brackets."""

ADDRESS_SPACES = {"0": ', "descriptor"', "1": "", "4": ', "constant"'}
SCHEDULED_KINDS = (
    *("non_mem_non_sideeffect", "valu", "salu", "mfma_wmma", "all_vmem", "vmem_read"),
    *("vmem_write", "all_ds", "ds_read", "ds_write", "transcendental", "ldsdma"),
)
"""The name of each bit of a scheduling barrier's mask, from the lowest."""


class Rewrite(NamedTuple):
    """A substitution between an old syntax and the newest, in one direction."""

    syntax: OldSyntax
    telltale: str
    """A literal string that is searched for first, which is far quicker than the pattern."""
    pattern: str
    replacement: str | Callable[[re.Match[str]], str] | None = None
    """None if a match only shows which syntax a text has."""

    def occurs_in(self, text: str) -> bool:
        return self.telltale in text and re.search(self.pattern, text) is not None

    def apply(self, text: str) -> str:
        """Return the text with each match replaced. Later lines keep their numbers."""
        if self.replacement is None or self.telltale not in text:
            return text
        replacement = self.replacement

        def on_same_lines(old: re.Match[str]) -> str:
            new = old.expand(replacement) if isinstance(replacement, str) else replacement(old)
            return new + "\n" * (old[0].count("\n") - new.count("\n"))

        return re.sub(self.pattern, on_same_lines, text)


def numbers_in(text: str | None) -> list[int]:
    return [int(number) for number in re.findall(r"[0-9]+", text or "")]


def wmma_bases(warps: Sequence[int], tiles: Sequence[int]) -> tuple[Bases, Bases]:
    """Return the register and warp bases of the `ctaLayout` for `warpsPerCTA` and `tilesPerWarp`.

    Dimensions are taken from last to first. In each, a warp's own tiles take the low bits of the
    tile index, and the warp's id takes the bits above.
    """
    tile = TileBuilder(len(warps), "register", "warp")
    for dim in reversed(range(len(warps))):
        tile.repeat("register", dim, tiles[dim])
        tile.repeat("warp", dim, warps[dim])
    return tuple(tile.bases["register"]), tuple(tile.bases["warp"])


def wmma_counts(register: Bases, warp: Bases, rank: int) -> tuple[list[int], list[int]] | None:
    """Return the `warpsPerCTA` and `tilesPerWarp` that give a `ctaLayout`, or None if none do."""
    warps, tiles = (
        [1 << sum(basis[dim] > 0 for basis in bases) for dim in range(rank)]
        for bases in (warp, register)
    )
    return (warps, tiles) if wmma_bases(warps, tiles) == (register, warp) else None
