"""The supported releases of Triton, each described by a `Release` record."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Release:
    """A release of Triton, with the rules in which the releases differ.

    The defaults are the rules of the newest. Code tests a rule, and never the version.
    """

    version: str
    """The version that the rules were compared with, such as `3.7.1`."""

    # Scratch.
    reduces_by_conversion: bool = True
    """Whether a reduction moves partial results between warps by layout conversions.

    If not, the warps combine them in a table in LDS, one element per instruction.
    """

    def __str__(self) -> str:
        return f"Triton {self.version}"

    def __hash__(self) -> int:
        return hash(self.version)


TRITON_3_9 = Release(version="3.9.0")

TRITON_3_8 = replace(
    TRITON_3_9,
    version="3.8.0",
)

TRITON_3_7 = replace(
    TRITON_3_8,
    version="3.7.1",
    reduces_by_conversion=False,
)

TRITON_3_6 = replace(
    TRITON_3_7,
    version="3.6.0",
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
