"""What `explain` hands back. The field names are the JSON's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from gfxlds.layout.linear import Bases, DivisionFailure, LinearLayout
from gfxlds.report.records import MODEL, PREDICTS, SCHEMA, AccessRow, BarrierRow
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.plain import plain
from gfxlds.target.record import Direction

Side = Literal["shared", "register"]


@dataclass(frozen=True, slots=True)
class Layout:
    """A linear layout, written out: for each input, the images of 1, 2, 4, ..."""

    bases: Mapping[str, Bases]
    outputs: tuple[str, ...]

    @staticmethod
    def of(layout: LinearLayout) -> Layout:
        return Layout({name: layout.bases(name) for name in layout.in_dims}, layout.out_dims)


@dataclass(frozen=True, slots=True)
class Refusal:
    """Why an instruction was not used."""

    instruction: str
    reason: str
    tile: Layout | None
    """What `cvt` would have to be divisible by, if it is not."""
    basis: DivisionFailure | None
    """The first basis of `cvt` that forbids the division, and what it should be."""


@dataclass(frozen=True, slots=True)
class WarpReach:
    """What one warp touches in one instruction."""

    warp: int
    port: int
    """That of its SIMD pair."""
    first_byte: int
    last_byte: int
    partitions: tuple[int, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Transfer:
    """One movement between registers and LDS, from the two layouts to each lane's address."""

    direction: Direction
    register_encoding: str
    register_layout: Layout
    shared_encoding: str | None
    """None for the scratch of a conversion, which Triton lays out itself."""
    shared_layout: Layout
    padding: tuple[tuple[int, int], ...]
    cvt: Layout
    rejected: tuple[Refusal, ...]
    instruction: str
    count: int
    """The instructions that one warp issues in each round."""
    rounds: int
    registers: tuple[int, ...]
    """The register bases, in the order in which the division takes them."""
    tile: Layout
    quotient: Layout
    reps: Layout
    full_tile: Layout | None
    """The exchange between lanes; None for an instruction that has none."""
    addr_layout: Layout
    first_addresses: tuple[int, ...]
    """The byte address that each lane of warp 0 gives its first instruction."""
    meeting: tuple[WarpReach, ...]
    """Each warp, in the first instruction that has a partition conflict; empty if none has."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SideEffect:
    """What a new shared layout does to another access."""

    line: int
    op: str
    instructions_before: Mapping[str, int]
    instructions: Mapping[str, int]
    cycles_before: int | None
    cycles: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Fix:
    """A new layout for one side. Its figures come from selecting and pricing with it."""

    side: Side
    goal: Literal["wider", "transposed", "same"]
    """"transposed" is no wider than what is used now; "same" mends a conflict or misalignment."""
    ttgir: str
    gluon: str
    buffer_line: int | None = None
    """On the shared side: the allocation that takes the layout. Its views follow."""
    buffer_name: str | None = None
    instructions: Mapping[str, int]
    bank_cycles: int
    cycles: int
    bank_conflict_degree: int
    """1 where there is none."""
    side_effects: tuple[SideEffect, ...] = ()
    caveats: tuple[str, ...] = ()
    """What else changes, or has to."""
    assumptions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class NoFix:
    """Why no layout on this side was found that gives the instruction at its best."""

    side: Side
    instruction: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class ExplanationData:
    """What an `Explanation` holds."""

    file: str
    target: str
    optimize: bool
    access: AccessRow
    """As in the report."""
    is_source_line: bool
    """Whether the line that was asked for is one of the kernel's source, and not of the dump."""
    other_lines: tuple[int, ...]
    """The other accesses that come from the same source line."""
    shape: tuple[int, ...]
    element_type: str | None
    transfers: tuple[Transfer, ...]
    """One for a load, store or async copy; two for a conversion; none if there are no lanes."""
    fixes: tuple[Fix, ...]
    no_fixes: tuple[NoFix, ...]
    diagnostics: tuple[Diagnostic, ...]
    """Those on the access's line."""
    barriers: tuple[BarrierRow, ...] = ()
    """Those that the op causes, then those that later ops need because of it."""

    def to_dict(self) -> dict[str, Any]:
        """The explanation as JSON data."""
        head = {"schema": SCHEMA, "predicts": PREDICTS, "model": MODEL, "line": self.access.line}
        return head | plain(self)
