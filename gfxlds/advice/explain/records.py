"""The records that `explain` returns. Their field names are also the keys of its JSON."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from gfxlds.layout.linear import Bases, DivisionFailure, LinearLayout
from gfxlds.report.records import MODEL, SCHEMA, AccessRow, BarrierRow
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.plain import NOT_IN_JSON, plain
from gfxlds.target.prediction import Prediction
from gfxlds.target.record import Direction

Side = Literal["shared", "register"]


@dataclass(frozen=True, slots=True)
class LayoutBases:
    """A linear layout as plain data: for each input dimension, the images of 1, 2, 4, ..."""

    bases: Mapping[str, Bases]
    outputs: tuple[str, ...]

    @staticmethod
    def of(layout: LinearLayout) -> LayoutBases:
        return LayoutBases({name: layout.bases(name) for name in layout.in_dims}, layout.out_dims)


@dataclass(frozen=True, slots=True)
class ExplainedRejection:
    """An instruction that selection rejected, and the reason."""

    instruction: str
    reason: str
    tile: LayoutBases | None
    """The layout of consecutive offsets that the instruction needs.

    Left division of the register-to-LDS layout `cvt` by this tile failed. None if the instruction
    was rejected for another reason.
    """
    basis: DivisionFailure | None
    """The first basis at which left division by `tile` failed, and the value it needed."""


@dataclass(frozen=True, slots=True)
class WarpFootprint:
    """The bytes and LDS partitions that one warp touches in one instruction."""

    warp: int
    port: int
    """The LDS port that the warp's SIMD pair uses."""
    first_byte: int
    last_byte: int
    partitions: tuple[int, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ExplainedTransfer:
    """One load or store, with each step from its two layouts to the address of each lane.

    `cvt`, `tile`, `quotient`, `reps`, `full_tile` and `addr_layout` are named as in Triton.
    """

    direction: Direction
    register_encoding: str
    register_layout: LayoutBases
    shared_encoding: str | None
    """The buffer's encoding. None for a conversion's scratch, which Triton lays out itself."""
    shared_layout: LayoutBases
    padding: tuple[tuple[int, int], ...]
    cvt: LayoutBases
    rejected: tuple[ExplainedRejection, ...]
    instruction: str
    count: int
    """The number of instructions that one warp issues in each round.

    A layout conversion may pass its tensor through scratch in several rounds. Any other access has
    one.
    """
    rounds: int
    registers: tuple[int, ...]
    """The order in which the register bases of `cvt` are taken for left division by `tile`.

    Each basis is named by its register index: 1, 2, 4, ...
    """
    tile: LayoutBases
    quotient: LayoutBases
    reps: LayoutBases
    full_tile: LayoutBases | None
    """How a transposed load exchanges elements between lanes. None for other instructions."""
    addr_layout: LayoutBases
    first_addresses: tuple[int, ...]
    """The byte address that each lane of warp 0 gives its first instruction."""
    meeting: tuple[WarpFootprint, ...]
    """The bytes and partitions that each warp touches in the first partition conflict.

    They are those of one instruction. The tuple is empty if there is no such conflict.
    """


@dataclass(frozen=True, slots=True, kw_only=True)
class SideEffect:
    """The effect of a new shared layout on another access."""

    line: int
    op: str
    instructions_before: Mapping[str, int]
    instructions: Mapping[str, int]
    cycles_before: int | None
    cycles: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Fix:
    """A new shared or register layout for an access, with the instructions and cycles it gives."""

    side: Side
    goal: Literal["wider", "transposed", "same"]
    """What the fix gains: a wider instruction, a transposed one that is no wider, or the same
    instruction with a smaller bank conflict or with aligned addresses.
    """
    ttgir: str
    gluon: str
    buffer_line: int | None = None
    """The dump line of the allocation to give the new shared layout to.

    The allocation's views derive their layouts from it. None if the fix is a register layout.
    """
    buffer_name: str | None = None
    instructions: Mapping[str, int]
    bank_cycles: int
    cycles: int
    bank_conflict_degree: int
    """The degree of the bank conflict that remains, or 1 if there is none."""
    side_effects: tuple[SideEffect, ...] = ()
    caveats: tuple[str, ...] = ()
    """Sentences on what else the fix changes or requires."""
    assumptions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class NoFix:
    """The reason why the search found no layout under which an access uses `instruction`.

    `side` says whether shared layouts or register layouts were searched.
    """

    side: Side
    instruction: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class ExplanationData:
    """The fields of an `Explanation`."""

    file: str
    target: str
    optimize: bool
    access: AccessRow
    """The report's row for the access."""
    is_source_line: bool
    """Whether the requested line was taken as a line of the Python source, not of the dump."""
    other_lines: tuple[int, ...]
    """The dump lines of the other accesses that come from the same source line."""
    shape: tuple[int, ...]
    element_type: str | None
    transfers: tuple[ExplainedTransfer, ...]
    """The op's loads and stores: one for a load, store or async copy, and two for a conversion.

    An op whose lanes give no addresses, such as a TDM copy, has none.
    """
    fixes: tuple[Fix, ...]
    no_fixes: tuple[NoFix, ...]
    diagnostics: tuple[Diagnostic, ...]
    """The diagnostics on the access's line."""
    barriers: tuple[BarrierRow, ...] = ()
    """The barriers that the op causes, then those that later ops need because of it."""
    triton: Prediction = field(default=Prediction(), metadata=NOT_IN_JSON)

    def to_dict(self) -> dict[str, Any]:
        """Return the explanation as JSON data."""
        head = {"schema": SCHEMA, **self.triton.to_dict(), "model": MODEL, "line": self.access.line}
        return head | plain(self)
