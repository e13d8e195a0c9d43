"""Finds which release of Triton a text is meant for, and in whose syntax it is."""

from __future__ import annotations

import re
from collections.abc import Set

from gfxlds.dialects.common import VERSION_ATTRIBUTE, Origin
from gfxlds.dialects.syntax.upgrade import upgrade
from gfxlds.support.diagnostics import Diagnostic, Position, emit
from gfxlds.target.old_syntax import OldSyntax
from gfxlds.target.prediction import Prediction
from gfxlds.target.releases import NEWEST, OLDEST, RELEASES, Release, nearest_release, series_of

_WEAK = {OldSyntax.COLUMNS_FROM_ZERO}
"""Locations survive a reprint in another syntax, so they only break ties."""
_STATED = re.compile(rf'{re.escape(VERSION_ATTRIBUTE)}"?\s*=\s*"([^"\n]*)"')


def find_origin(text: str, old_syntax: Set[OldSyntax], version: str | None) -> Origin:
    """Return the release to predict for a text, and the release whose syntax it has.

    `old_syntax` is what `upgrade` found in it. `version` overrules what the text states.
    """
    if version := version or _stated_version(text):
        triton = Prediction.of_version(version)
        return Origin(triton, _syntax_of(text, old_syntax, triton.release))
    syntax = _syntax_of(text, old_syntax, NEWEST)
    return Origin(Prediction(syntax), syntax)


def could_be_from(text: str, version: str) -> bool:
    """Return whether a text states no version of Triton, and has the syntax of this one."""
    origin = find_origin(text, upgrade(text)[1], version)
    return not _stated_version(text) and origin.syntax == origin.triton.release


def warn_if_too_old(text: str, origin: Origin, filename: str) -> None:
    version = origin.triton.version
    if (version and not nearest_release(version)) or " amdgpu." in text:
        message = (
            f"this dump is from Triton {version or '3.5 or older'}, whose rules gfxlds lacks; "
            f"the results predict {origin.triton.release}"
        )
        fix = f"dump the kernel with {OLDEST} or later"
        emit(Diagnostic("warning", "older-triton", message, Position(filename), fix))


def _stated_version(text: str) -> str | None:
    stated = _STATED.search(text)
    return stated[1] if stated and series_of(stated[1]) else None


def _syntax_of(text: str, old_syntax: Set[OldSyntax], preferred: Release) -> Release:
    """Return the release whose syntax the text contradicts least.

    A tie goes to `preferred`, or else to the newest.
    """
    if not old_syntax and not preferred.old_syntax:
        return preferred
    from gfxlds.dialects.syntax.downgrade import replaced_in

    replaced = replaced_in(text) - (old_syntax & _WEAK)  # a tab puts a statement in column 1

    def contradictions(release: Release) -> tuple[int, int]:
        wrong = (old_syntax - release.old_syntax) | (replaced & release.old_syntax)
        return len(wrong - _WEAK), len(wrong)

    return min((preferred, *reversed(RELEASES)), key=contradictions)
