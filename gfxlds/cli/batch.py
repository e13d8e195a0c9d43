"""Runs a command over many files, on every core, so that a bad one does not stop the rest."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr
from io import StringIO
from typing import Any, NamedTuple, TypeVar

from gfxlds.cli import output
from gfxlds.cli.streams import show_progress
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.support.plain import plain

_T = TypeVar("_T")

_BYTES_PER_WORKER = 128 << 10
"""The TTGIR that repays a worker's start. It is about eight dumps."""


class _Done(NamedTuple):
    """A file's result or error, its exit code, and what is to be printed to standard error."""

    result: Any
    code: int
    printed: str


def for_each_file(
    files: Sequence[str],
    title: str,
    work: Callable[[str], tuple[_T, int]],
    jobs: int | None,
    runs_triton: bool = False,
) -> tuple[dict[str, _T | Diagnostic], int]:
    """Call `work` on each file, in up to `jobs` processes, under a progress bar with this title.

    Return each file's result or error, and the worst exit code. What `work` prints to standard
    error comes in the order of the files. `runs_triton` says that even a short file takes long.
    """
    from gfxlds.support.pool import mapped, usable_cores

    def attempt(file: str) -> _Done:
        with redirect_stderr(StringIO()) as printed:
            result, code = _result_of(work, file)
        return _Done(result, code, printed.getvalue())

    results: dict[str, _T | Diagnostic] = {}
    worst = output.FINE
    workers = min(jobs or usable_cores(), _useful_workers(files, runs_triton))
    with mapped(attempt, files, workers, _died) as attempts, show_progress(title) as progress:
        progress(0, len(files))
        for file, done in zip(files, attempts):
            output.write_stderr(done.printed)
            results[file], worst = done.result, max(worst, done.code)
            progress(len(results), len(files))
    return results, worst


def _useful_workers(files: Sequence[str], runs_triton: bool) -> int:
    if "-" in files:  # a worker has no standard input
        return 1
    if runs_triton:
        return len(files)
    return sum(map(os.path.getsize, filter(os.path.isfile, files))) // _BYTES_PER_WORKER


def _result_of(work: Callable[[str], tuple[_T, int]], file: str) -> tuple[_T | Diagnostic, int]:
    try:
        return work(file)
    except InputError as error:
        diagnostic, code = error.diagnostic, output.BAD_INPUT
    except OSError:  # such as a full disk, which the other files need too
        raise
    except Exception as error:
        diagnostic, code = output.internal_error(error, file), output.INTERNAL_ERROR
    output.complain(diagnostic)
    return diagnostic, code


def _died(file: str) -> _Done:
    message = "the process that worked on this file crashed or was killed, twice"
    fix = "it may have run out of memory; pass this file alone to see how it ends"
    diagnostic = Diagnostic("error", "internal-error", message, Position(file), fix)
    return _Done(diagnostic, output.INTERNAL_ERROR, f"{diagnostic}\n")


def results_as_json(results: Mapping[str, Any]) -> list[Any]:
    """Return each file's JSON, or an object with its `file` and `error` if it has none."""
    return [
        {"file": file, "error": plain(result)} if isinstance(result, Diagnostic) else result
        for file, result in results.items()
    ]
