"""What the tuner hands back. The field names are the JSON's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from gfxlds.report.build import Report
from gfxlds.report.records import MODEL, PREDICTS, SCHEMA
from gfxlds.support.diagnostics import Diagnostic
from gfxlds.support.plain import NOT_IN_JSON, plain


@dataclass(frozen=True, slots=True, kw_only=True)
class Figures:
    """One column of the before and after table."""

    hot_loop_cycles: int | None
    """One iteration of that version's hot loop; None if no access has a price."""
    hot_loop_ideal_cycles: int | None
    weighted_cycles: int
    """What the tuner minimises: each access's mean over its ring slots, times its loops' trips."""
    tdm_instructions: int
    """What one warp issues if each TDM op runs once."""
    lds_bytes: int
    workgroups_per_wgp: int
    data_vgprs: int
    """What the hot loop's loads fill and its stores empty."""
    address_vgprs: int
    vgprs: int = 0
    """All of a lane's: Triton's count if `spills` is known, else an estimate."""
    spills: int | None = None
    barriers: int = 0
    score: int = 0
    """These two are the hot loop's."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessFigures:
    instructions: Mapping[str, int]
    cycles: int | None
    worst_cycles: int | None
    ideal_cycles: int | None
    bank_conflict_degree: int
    """1 where there is none."""
    has_partition_conflict: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessComparison:
    """One op that uses LDS, before and after. A conversion may use it on one side only."""

    line: int
    """In the input."""
    op: str
    name: str | None
    source_file: str | None
    source_line: int | None
    in_hot_loop: bool
    before: AccessFigures | None
    after: AccessFigures | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """A new encoding for some buffers, or for a WMMA result and all that follows from it."""

    kind: Literal["buffer", "wmma"]
    name: str
    """The user's variable, or a name made from the line."""
    line: int
    source_file: str | None
    source_line: int | None
    before: str
    """TTGIR."""
    after: str
    summary: str
    """The new layout in a phrase."""
    written: str | None = None
    """The expression that gives the layout in the kernel's source, if that is at hand."""
    gluon_before: str | None = None
    gluon_after: str = ""
    """In the kernel's own constexpr names, where they can be told."""
    notes: tuple[str, ...] = ()
    """What else the edit takes, such as splitting a variable."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Alternative:
    """Other changes than those advised, and what they would give."""

    changes: tuple[Change, ...]
    figures: Figures
    price: tuple[str, ...]
    """The harm that they would do, a sentence each."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Obstacle:
    """Why some accesses are still slower than ideal."""

    code: str
    lines: tuple[int, ...]
    name: str | None
    source_file: str | None
    source_line: int | None
    reason: str
    advice: str | None
    """What the kernel's author can change instead, in Gluon or under `triton.jit`."""


@dataclass(frozen=True, kw_only=True)
class TuningData:
    """What a `Tuning` holds. With no `changes`, `ttgir` is the same kernel as the input."""

    ttgir: str = field(repr=False)
    gluon: str = field(repr=False)
    """Python that defines the new layouts, with a comment on where each goes."""
    changes: tuple[Change, ...]
    figures_before: Figures
    figures_after: Figures
    accesses: tuple[AccessComparison, ...]
    costs: tuple[str, ...]
    """What the gain costs in LDS, occupancy, registers and TDM, a sentence each."""
    obstacles: tuple[Obstacle, ...]
    unmet: tuple[str, ...]
    """The limits that no layout meets and the errors that none mends: a finding, if any."""
    candidates: int
    """How many whole kernels were priced."""
    budget_exhausted: bool
    """Whether the search stopped early, so that a better result may exist."""
    independent: tuple[Alternative, ...] = ()
    """Changes that gain by themselves, one in each. These were not built."""
    passed_over: tuple[Alternative, ...] = ()
    """Results with fewer cycles, at a price that is too high."""
    not_built: str | None = None
    """Why Triton did not build the result, so that its VGPRs are an estimate."""
    patch: str | None = field(default=None, repr=False)
    """The changes as a unified diff of the kernel's source, unless `not_patched` says why not.

    Bytes that are not UTF-8 stand in it as surrogates: write `patch_bytes` to a file.
    """
    patch_folder: str | None = None
    """Where to apply the patch, if the source is not under the current folder."""
    not_patched: str | None = None
    not_patched_fix: str | None = None
    races: tuple[Diagnostic, ...] = ()
    """The input's races and deadlocks. They come before any tuning, since no layout fixes them."""
    fewest_cycles: bool = field(default=False, metadata=NOT_IN_JSON)
    """Whether the fewest cycles were asked for."""
    before: Report = field(repr=False, metadata=NOT_IN_JSON)
    after: Report = field(repr=False, metadata=NOT_IN_JSON)
    """Of `ttgir`, read afresh: its lines are that text's."""

    @property
    def changed(self) -> bool:
        return bool(self.changes)

    @property
    def patch_bytes(self) -> bytes:
        """The patch, in the encoding of the files that it edits. Empty if there is none."""
        return (self.patch or "").encode(errors="surrogateescape")

    @property
    def speedup(self) -> float:
        """The hot loop's modelled cycles before, over those after."""
        before, after = self.figures_before.hot_loop_cycles, self.figures_after.hot_loop_cycles
        return before / after if before and after else 1.0

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON data, with both reports."""
        return {
            "schema": SCHEMA,
            "predicts": PREDICTS,
            "model": MODEL,
            "speedup": self.speedup,
            **plain(self),
            "before": self.before.to_dict(),
            "after": self.after.to_dict(),
        }
