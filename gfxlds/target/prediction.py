"""The release of Triton that a result predicts, and how it was chosen."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.target.releases import NEWEST, OLDEST, Release, nearest_release, series_of


@dataclass(frozen=True)
class Prediction:
    """A release whose rules were used. `str` names it, and says if it is a guess."""

    release: Release = NEWEST
    version: str | None = None
    """The version of the user's Triton, or None if `release` is a guess from the syntax."""

    @staticmethod
    def of_version(version: str) -> Prediction:
        return Prediction(nearest_release(version) or OLDEST, version)

    @staticmethod
    def chosen(version: str) -> Prediction:
        """Return the prediction for a caller's `triton` argument, or raise `InputError`."""
        if not nearest_release(version):
            message = f'triton must be a version such as "3.7", from {OLDEST} on, not {version!r}'
            raise InputError(Diagnostic("error", "bad-argument", message, Position()))
        return Prediction.of_version(version)

    @property
    def is_guess(self) -> bool:
        return self.version is None

    @property
    def is_nearest(self) -> bool:
        """Whether the user's Triton is not the release itself, but a fork or another version."""
        series = ".".join(map(str, series_of(self.release.version) or ()))
        return self.version not in (None, self.release.version, series)

    def __str__(self) -> str:
        if self.is_nearest:
            return f"{self.release}, the nearest to {self.version}"
        return f"{self.release}, a guess" if self.is_guess else str(self.release)

    def caveats(self) -> Iterator[str]:
        """Yield a sentence for each reason why the user's Triton may do otherwise."""
        if self.is_guess:
            yield "The version is a guess from the dump's syntax; --triton sets it."
        if self.is_nearest:
            yield f"Those are the nearest known rules to {self.version}."
        if approximate := "; ".join(self.release.approximate):
            yield f"For {self.release}, these are approximate: {approximate}."

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that every JSON output has."""
        return {
            "predicts": str(self.release),
            "predicts_is_guess": self.is_guess,
            "triton_version": self.version,
            "approximate": list(self.release.approximate),
        }
