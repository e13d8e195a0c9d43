"""The barriers of a kernel, as places beside its ops."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from xdsl.ir import Operation

Cause = Literal["hazard", "wait", "pipeline", "written", "inside", "ping-pong", "ordering", "trap"]
"""Triton's barrier analysis adds the first two. The last four are part of an op's own code;
a `trap` is met only once an assertion has failed."""


@dataclass(frozen=True, slots=True)
class Hazard:
    """Two accesses that Triton takes to overlap, of which one writes."""

    earlier: Operation
    later: Operation
    earlier_writes: bool
    later_writes: bool
    start: int
    end: int
    """The span of the bytes that both may touch."""
    is_carried: bool
    """Whether the earlier one is from an earlier iteration."""


@dataclass(frozen=True, eq=False, slots=True)
class Barrier:
    op: Operation
    """The op on whose line it counts."""
    cause: Cause
    site: Operation
    """The op that it stands beside, or in."""
    drains: bool = True
    """Whether each warp first waits for its DS instructions."""
    half: Literal["early", "late"] | None = None
    """The half of a warp pipeline that meets it, if not every warp does."""
    hazard: Hazard | None = None


def _by_op() -> defaultdict[Operation, list[Barrier]]:
    return defaultdict(list)


@dataclass(frozen=True)
class Barriers:
    before: defaultdict[Operation, list[Barrier]] = field(default_factory=_by_op)
    after: defaultdict[Operation, list[Barrier]] = field(default_factory=_by_op)
    """These two are what `insert-lds-barriers` adds, each list in order."""
    removed: set[Operation] = field(default_factory=set[Operation])
    """The kernel's own barriers that Triton deletes when it joins two warp pipelines."""
    every: list[Barrier] = field(default_factory=list[Barrier])
    """With those that are written out or inside ops, once for each copy in Triton's code.

    It is empty for a workgroup of one warp, whose barriers order its accesses but cost nothing.
    """
