"""A progress bar on standard error."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import contextmanager

from gfxlds.support.escapes import one_line


@contextmanager
def progress_bar(
    title: str, is_shown: bool, *, transient: bool = False
) -> Generator[Callable[[int, int], None]]:
    """Show a progress bar during the block, and yield a function of (done, total) that moves it.

    A transient bar is erased at the end.
    """
    if not is_shown:
        yield lambda done, total: None
        return
    from rich import progress as bars
    from rich.console import Console

    label = bars.TextColumn("{task.description}", markup=False)
    columns = label, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn()
    console = Console(stderr=True)
    with bars.Progress(
        *columns, console=console, transient=transient, redirect_stdout=False
    ) as bar:
        task = bar.add_task(one_line(title), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
