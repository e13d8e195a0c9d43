"""Writes reports, JSON, diagnostics and progress bars to files or the standard streams."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from typing import Any, TextIO

from gfxlds.cli import output
from gfxlds.report.terminal.page import DEFAULT_WIDTH, Page
from gfxlds.support.diagnostics import Diagnostic, without_repeats
from gfxlds.support.progress import progress_bar

_WIDTHS = range(60, 120 + 1)
"""The widths, in columns, at which a text report may be laid out.

Its tables do not fit in fewer, and longer lines are hard to read.
"""


def show(page_of: Callable[[int], Page], name: str = "-") -> None:
    """Write a text report to the file `name`, or to standard output for `-`.

    `page_of` lays the report out for a given width. A terminal gets colour and its own width, and
    anything else gets plain text.
    """
    if name != "-":
        output.write_output(name, f"{page_of(DEFAULT_WIDTH)}\n")
    elif _is_terminal(sys.stdout) or os.environ.get("FORCE_COLOR"):
        _show_styled(page_of)
    else:
        columns = os.environ.get("COLUMNS", "")
        width = int(columns) if columns.isdecimal() and len(columns) < 6 else DEFAULT_WIDTH
        output.write_stdout(f"{page_of(_clamped(width))}\n")


def show_json(data: Any, name: str = "-") -> None:
    import json

    output.write_output(name, json.dumps(data, indent=2) + "\n")


def tell(
    diagnostics: Iterable[Diagnostic],
    options: Namespace,
    is_on_page: bool = False,
    is_one_of_many: bool = False,
) -> int:
    """Print diagnostics to standard error, and return the exit code that they call for.

    `is_on_page` says that the text report includes them. If the user sees both streams together,
    only those that fail the command are then repeated, one line each.

    `is_one_of_many` says that the kernel is part of a batch. Only those that fail the command are
    then printed, unless `--all` is given.
    """
    is_brief = is_on_page and options.output == "-" and _is_read_with_stdout()
    tells_the_rest = not is_brief and (options.all or not is_one_of_many)
    code = output.FINE
    for diagnostic, repeat_lines in without_repeats(diagnostics):
        fails = diagnostic.severity == "error" or bool(
            {diagnostic.code, diagnostic.severity} & {*options.fail_on}
        )
        if fails or (tells_the_rest and (diagnostic.severity != "remark" or options.all)):
            output.complain(diagnostic.headline if is_brief else diagnostic.text(repeat_lines))
        if fails:
            code = output.FINDING
    return code


def show_progress(title: str) -> AbstractContextManager[Callable[[int, int], None]]:
    """Return a progress bar, which is drawn only if standard error is a terminal."""
    return progress_bar(title, _is_terminal(sys.stderr), transient=True)


def _show_styled(page_of: Callable[[int], Page]) -> None:
    from rich.console import Console

    console = Console(color_system=None if os.environ.get("NO_COLOR") else "auto")
    with console.capture() as captured:  # rich itself would exit on a closed pipe
        console.print(page_of(_clamped(console.width)), soft_wrap=True)
    sys.stdout.write(captured.get())


def _clamped(width: int) -> int:
    return min(max(width, _WIDTHS[0]), _WIDTHS[-1])


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def _is_read_with_stdout() -> bool:
    """Return whether the user sees standard error and standard output together.

    That is so under `2>&1`, and whenever standard error is a terminal, even if the output goes to a
    pager.
    """
    with suppress(AttributeError, OSError, ValueError):
        return sys.stderr.isatty() or os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    return False
