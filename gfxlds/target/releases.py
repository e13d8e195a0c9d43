"""The supported releases of Triton, each described by a `Release` record."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from gfxlds.support.structs import replace
from gfxlds.target.old_syntax import OldSyntax


@dataclass(frozen=True, kw_only=True, repr=False)
class Release:
    """A release of Triton, with the rules in which the releases differ.

    The defaults are the rules of the newest. Code tests a rule, and never the version.
    """

    version: str
    """The version that the rules were compared with, such as `3.7.1`."""
    old_syntax: frozenset[OldSyntax] = frozenset()
    approximate: tuple[str, ...] = ()
    """The figures that gfxlds does not predict exactly for this release, as outputs name them."""

    # Scratch.
    reduces_by_conversion: bool = True
    """Whether a reduction moves partial results between warps by layout conversions.

    If not, the warps combine them in a table in LDS, one element per instruction.
    """
    swizzles_for_chip: bool = True
    """Whether a conversion's swizzle is chosen for the chip's banks and lanes.

    If not, it is chosen as if there were 32 banks and they served a whole warp's dwords at once.
    """
    assumed_load_groups: tuple[tuple[int, tuple[int, ...]], ...] = ()
    """For each number of banks, the lanes that the swizzle takes a 128-bit load to serve together.

    The lanes are given by a basis of their ids. Where none is listed, they are the chip's own.
    """
    widens_on_any_banks: bool = False
    """Whether a conversion's scratch is reordered for wider accesses even with over 32 banks."""
    shuffles_from_copies: bool = True
    """Whether shuffles do a conversion that spreads data over warps which all hold a copy of it."""
    converts_swizzled_warps: bool = True
    """Whether a conversion can go through LDS if an encoding has swizzled warp bases."""
    splits_scratch_in_cluster: bool = True
    """Whether a conversion's scratch is sized for one workgroup's share, not the whole tensor."""
    shuffles_atomic_results: bool = True
    """Whether an atomic's result reaches its copies within a warp without LDS."""
    spreads_buffer_atomic_results: bool = True
    """Whether a buffer atomic has scratch, through which its result reaches its copies."""
    counts_few_bins_by_ballot: bool = True
    """Whether a histogram of very few bins does without atomic counters in LDS."""
    drops_duplicate_registers: bool = True
    """Whether a gather, a histogram or an atomic ignores registers that repeat an element."""
    scans_duplicate_registers: bool = True
    """Whether a scan compiles if some registers of its operand repeat an element."""

    # Layouts and Gluon.
    transposes_padded_subslices: bool = True
    """Whether a transposed load can read a subslice of a padded buffer."""
    adds_only_disjoint_offsets: bool = True
    """Whether a register's offset becomes an immediate only if no XORed offset shares its bits.

    If not, some swizzles get wrong addresses.
    """
    has_partitioned_layouts: bool = True
    has_swizzled_warps: bool = True
    """Whether ordinary ops accept a WMMA layout that has swizzled warp bases."""
    ops_without_swizzled_warps: tuple[str, ...] = ()
    """The ops that may refuse swizzled warp bases, although the newest release's accept them."""
    gluon_takes_linear_pointers: bool = True
    """Whether Gluon's direct-to-LDS loads accept pointers in a layout that is not blocked."""
    marks_gluon: bool = True
    """Whether a Gluon kernel's module has `ttg.total-num-warps`, which no other kernel's has."""
    gluon_barrier: str = "barrier"
    """The name of Gluon's function for a workgroup barrier."""
    missing_chip_tests: tuple[str, ...] = ()
    """The functions that `triton.language.target_info` does not have yet."""

    @property
    def has_cta_layouts(self) -> bool:
        """Whether a WMMA layout has a `ctaLayout`, and not only counts of warps and tiles."""
        return OldSyntax.WMMA_WARP_COUNTS not in self.old_syntax

    # Barriers.
    compares_accessed_bytes: bool = True
    """Whether the barrier analysis tells ring slots apart, and compares the bytes of views.

    If not, an access stands for all of every buffer that its memdesc may belong to.
    """
    compares_subslices: bool = True
    """Whether two subslices that have no element in common need no barrier between them."""
    copy_exemption: Literal["after_copy", "same_buffer", "any_buffer"] = "after_copy"
    """The hazards of async copies that get no barrier, because a wait is taken to order them.

    `after_copy` exempts a later copy, and a later awaited load of the same buffer. The others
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
    sees_tdm_signals: bool = True
    """Whether the barrier analysis takes a TDM copy to write the mbarrier that it signals."""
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
    pipelines_async_waits: bool = True
    """Whether a warp pipeline may have a wait for per-lane copies between its stages.

    If not, that or a `ttg.barrier` makes Triton give up silently, once it has set up the skew.
    """

    # Waits and placement.
    marks_commits: bool = True
    """Whether Triton leaves wait counts to LLVM, on the chips for which LLVM can compute them."""
    counts_issued_copies: bool = True
    """Whether a wait's count follows from the instructions that the copies really issue.

    If not, Triton estimates them from the layouts alone, and the estimate can be too high.
    """
    issues_masked_copies: bool = True
    """Whether a wait can count on a per-lane copy's instructions when its mask is off.

    If not, Triton branches round them, unless the copy is a buffer load that fills in zeros.
    """
    stores_other_of_buffer_loads: bool = True
    """Whether a buffer load to LDS writes its `other`. If not, masked lanes keep their old data."""
    descriptors_need_layouts: bool = True
    """Whether a TDM load's descriptor must name a layout. If not, it takes the buffer's."""
    divides_tdm_rows: bool = True
    """Whether only one warp moves each row of a TDM gather or scatter. If not, every warp does."""
    counts_tdm_instructions: bool = True
    """Whether a TDM wait's count is converted from ops to instructions, or else used as it is."""
    separates_whole_pieces: bool = True
    """Whether the allocator keeps every byte of a partitioned buffer's pieces apart.

    If not, it only makes them start in different partitions, and only in its second stage.
    """

    def __repr__(self) -> str:
        return f"Triton {self.version}"

    def __hash__(self) -> int:
        return hash(self.version)


TRITON_3_9 = Release(version="3.9.0")

TRITON_3_8 = replace(
    TRITON_3_9,
    version="3.8.0",
    compares_accessed_bytes=False,
    copy_exemption="same_buffer",
    knows_inner_barriers=False,
    barriers_round_atomics=False,
    places_loop_barriers=False,
    separates_whole_pieces=False,
    assumed_load_groups=((32, (1, 2, 16)), (64, (1, 2, 8, 16))),
    widens_on_any_banks=True,
    shuffles_from_copies=False,
    converts_swizzled_warps=False,
    shuffles_atomic_results=False,
    counts_few_bins_by_ballot=False,
    drops_duplicate_registers=False,
    adds_only_disjoint_offsets=False,
    ops_without_swizzled_warps=("ttg.convert_layout", "tt.dot_scaled", "tt.assert"),
    old_syntax=frozenset(
        {
            OldSyntax.UNTYPED_BUFFER_OPS,
            OldSyntax.CACHE_KEYWORDS,
            OldSyntax.NUMBERED_ADDRESS_SPACES,
            OldSyntax.NUMBERED_SCHEDULING_MASKS,
            OldSyntax.MISSPELT_TRANSPOSED,
            OldSyntax.TOKENLESS_TDM_STORES,
        }
    ),
)

TRITON_3_7 = replace(
    TRITON_3_8,
    version="3.7.1",
    shifts_callee_accesses=False,
    defers_wait_barriers=False,
    sees_tdm_signals=False,
    joins_pipelines=False,
    pipelines_async_waits=False,
    checks_all_stage_hazards=False,
    marks_commits=False,
    counts_issued_copies=False,
    issues_masked_copies=False,
    stores_other_of_buffer_loads=False,
    descriptors_need_layouts=False,
    divides_tdm_rows=False,
    gluon_takes_linear_pointers=False,
    reduces_by_conversion=False,
    swizzles_for_chip=False,
    splits_scratch_in_cluster=False,
    spreads_buffer_atomic_results=False,
    transposes_padded_subslices=False,
    has_partitioned_layouts=False,
    has_swizzled_warps=False,
    missing_chip_tests=("is_hip_gfx1250",),
    old_syntax=TRITON_3_8.old_syntax
    | {
        OldSyntax.POSITIONED_TDM_COPIES,
        OldSyntax.NESTED_DESCRIPTOR_TYPES,
        OldSyntax.COLUMNS_FROM_ZERO,
    },
)

TRITON_3_6 = replace(
    TRITON_3_7,
    version="3.6.0",
    compares_subslices=False,
    copy_exemption="any_buffer",
    barrier_after_tdm_wait=False,
    counts_tdm_instructions=False,
    approximate=("the scratch of conversions, if the kernel overflows LDS",),
    scans_duplicate_registers=False,
    marks_gluon=False,
    gluon_barrier="thread_barrier",
    old_syntax=TRITON_3_7.old_syntax
    | {
        OldSyntax.BOOLEAN_TDM_PREDICATES,
        OldSyntax.WMMA_WARP_COUNTS,
        OldSyntax.SEPARATE_BARRIER_OPS,
    },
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
