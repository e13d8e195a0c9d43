"""The supported releases of Triton, each described by a `Release` record."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Release:
    """A release of Triton, with the rules in which the releases differ.

    The defaults are the rules of the newest. Code tests a rule, and never the version.
    """

    version: str
    """The version that the rules were compared with, such as `3.7.1`."""

    # Barriers.
    compares_accessed_bytes: bool = True
    """Whether the barrier analysis tells ring slots apart, and compares the bytes of views.

    If not, an access stands for all of every buffer that its memdesc may belong to.
    """
    compares_subslices: bool = True
    """Whether two subslices that have no element in common need no barrier between them."""
    copy_exemption: Literal["after-copy", "same-buffer", "any-buffer"] = "after-copy"
    """The hazards of async copies that get no barrier, because a wait is taken to order them.

    `after-copy` exempts a later copy, and a later awaited load of the same buffer. The others
    exempt only a per-lane copy and an awaited load, but in either order.
    """
    knows_inner_barriers: bool = True
    """Whether the barrier analysis knows where each op, call and `warp_specialize` has barriers.

    If not, it assumes one in each op that has scratch, and sees only how a callee ends.
    """
    shifts_callee_accesses: bool = True
    """Whether the barrier analysis moves a callee's accesses to where its buffers really lie."""
    defers_wait_barriers: bool = True
    """Whether a wait gets no barrier if a wait or a barrier follows before any memory access.

    If not, it goes without one only if the very next op is a barrier.
    """
    barrier_after_tdm_wait: bool = True
    """Whether a TDM wait gets a barrier, as a wait for per-lane copies does."""
    barriers_round_atomics: bool = True
    """Whether a releasing atomic has a barrier before it, and an acquiring one after it."""

    # Warp pipelines.
    places_loop_barriers: bool = True
    """Whether a warp pipeline's barrier between iterations is placed with care.

    It may then move to the top of the loop, and a loop that has it there gets one more at its exit.
    """
    joins_pipelines: bool = True
    """Whether one warp pipeline may run straight into the next, and one may be unrolled."""
    checks_all_stage_hazards: bool = True
    """Whether a warp pipeline checks adjacent stages first, and sees the ops nested in one."""

    # Waits and placement.
    marks_commits: bool = True
    """Whether Triton leaves wait counts to LLVM, on the chips for which LLVM can compute them."""
    counts_issued_copies: bool = True
    """Whether a wait's count follows from the instructions that the copies really issue.

    If not, Triton estimates them from the layouts alone, and the estimate can be too high.
    """
    counts_tdm_instructions: bool = True
    """Whether a TDM wait's count is converted from ops to instructions, or else used as it is."""
    separates_whole_pieces: bool = True
    """Whether the allocator keeps every byte of a partitioned buffer's pieces apart.

    If not, it only makes them start in different partitions, and only in its second stage.
    """

    def __str__(self) -> str:
        return f"Triton {self.version}"

    def __hash__(self) -> int:
        return hash(self.version)


TRITON_3_9 = Release(version="3.9.0")

TRITON_3_8 = replace(
    TRITON_3_9,
    version="3.8.0",
    compares_accessed_bytes=False,
    copy_exemption="same-buffer",
    knows_inner_barriers=False,
    barriers_round_atomics=False,
    places_loop_barriers=False,
    separates_whole_pieces=False,
)

TRITON_3_7 = replace(
    TRITON_3_8,
    version="3.7.1",
    shifts_callee_accesses=False,
    defers_wait_barriers=False,
    joins_pipelines=False,
    checks_all_stage_hazards=False,
    marks_commits=False,
    counts_issued_copies=False,
)

TRITON_3_6 = replace(
    TRITON_3_7,
    version="3.6.0",
    compares_subslices=False,
    copy_exemption="any-buffer",
    barrier_after_tdm_wait=False,
    counts_tdm_instructions=False,
)

RELEASES = (TRITON_3_6, TRITON_3_7, TRITON_3_8, TRITON_3_9)
"""The releases, from the oldest to the newest."""
OLDEST, NEWEST = RELEASES[0], RELEASES[-1]

_VERSION = re.compile(r"(\d{1,3})\.(\d{1,3})(?!\d)[\w.+-]{0,80}", re.ASCII)


def series_of(version: object) -> tuple[int, int] | None:
    """Return the major and minor numbers of a version such as `3.8.0+git1a2b`, or None."""
    match = _VERSION.fullmatch(version) if isinstance(version, str) else None
    return (int(match[1]), int(match[2])) if match else None


def nearest_release(version: object) -> Release | None:
    """Return the release whose rules are nearest to those of a version.

    Return None if the version is older than every release, or is not a version.
    """
    if not (series := series_of(version)):
        return None
    earlier = [release for release in RELEASES if (series_of(release.version) or ()) <= series]
    return earlier[-1] if earlier else None
