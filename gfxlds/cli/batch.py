"""Runs a command over many files, so that a bad one does not stop the rest."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from gfxlds.cli import output
from gfxlds.cli.streams import show_progress
from gfxlds.support.diagnostics import Diagnostic, InputError
from gfxlds.support.plain import plain

_T = TypeVar("_T")


def for_each_file(
    files: Sequence[str], title: str, work: Callable[[str], tuple[_T, int]]
) -> tuple[dict[str, _T | Diagnostic], int]:
    """Call `work` on each file, under a progress bar with this title.

    Return each file's result or error, and the worst exit code.
    """
    results: dict[str, _T | Diagnostic] = {}
    worst = output.FINE
    with show_progress(title) as progress:
        for done, file in enumerate(files):
            progress(done, len(files))
            try:
                results[file], code = work(file)
            except InputError as error:
                output.complain(error.diagnostic)
                results[file], code = error.diagnostic, output.BAD_INPUT
            except OSError:  # of a stream, which the other files need too
                raise
            except Exception as error:
                results[file], code = output.internal_error(error, file), output.INTERNAL_ERROR
                output.complain(results[file])
            worst = max(worst, code)
    return results, worst


def results_as_json(results: Mapping[str, Any]) -> list[Any]:
    """Return each file's JSON, or an object with its `file` and `error` if it has none."""
    return [
        {"file": file, "error": plain(result)} if isinstance(result, Diagnostic) else result
        for file, result in results.items()
    ]
