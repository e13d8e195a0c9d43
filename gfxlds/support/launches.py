"""The record of one launch of a kernel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod


@dataclass(frozen=True)
class Launch:
    """A grid, with the arguments that the kernel gets. Both maps may lack some parameters."""

    grid: tuple[int, int, int]
    args: Mapping[str, int | float] = field(default_factory=dict[str, int | float])
    """The scalar arguments, by the names of the TTGIR's parameters."""
    array_bytes: Mapping[str, int] = field(default_factory=dict[str, int])
    """The size of the array behind each pointer or descriptor parameter."""
    count: int = 1
    """How often the program made this launch."""

    @property
    def programs(self) -> int:
        return prod(self.grid)
