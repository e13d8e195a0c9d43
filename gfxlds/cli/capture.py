"""`gfxlds capture`: runs the program, saves its kernels, and says what became of each."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from threading import current_thread, main_thread

from gfxlds import api
from gfxlds.api.interop.capture.journal import Autotuned, Event, Failure, Kernel, Ran, Settings
from gfxlds.api.interop.capture.saving import save
from gfxlds.api.interop.driver import triton_missing
from gfxlds.cli import output
from gfxlds.cli.capture_page import Row, capture_page, row_of
from gfxlds.cli.streams import show, show_progress, tell
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.support.phrases import counted
from gfxlds.target import DEFAULT_TARGET

_HINTS = {
    ("global-out-of-bounds", "load from element"): (
        "if the kernel discards what it reads past a tensor, pass --allow-overreads"
    ),
    ("step-limit", "past the step limit"): "if the loop does end, pass a higher --step-limit",
    ("cannot-run", "inline assembly"): "--inline-asm takes Python functions for assembly",
}
"""By a fault's code, and some of its words."""


def capture(options: Namespace) -> int:
    folder = Path(options.output).absolute()
    _check_program(options.program)
    _check_folder(folder, options.output)
    with tempfile.TemporaryDirectory(prefix="gfxlds-", ignore_cleanup_errors=True) as private:
        target = options.target or DEFAULT_TARGET.name
        for_run = options.allow_overreads, options.step_limit, options.inline_asm
        settings = Settings(private, target, options.run, *for_run)
        status = _run(options.program, settings)
        events = settings.events()
    if kernels := [each for each in events if isinstance(each, Kernel)]:
        folder.mkdir(parents=True, exist_ok=True)
    saved = save(kernels, Path(options.output), output.write_output)

    failures = [each for each in events if isinstance(each, Failure)]
    for found in dict.fromkeys(_in_saved_file(each, saved) for each in failures):
        output.complain(found)
    if saved:
        tuned = dict.fromkeys(each for each in events if isinstance(each, Autotuned))
        rows = _rows(saved, options)
        show(partial(capture_page, {str(p): rows[k] for k, p in saved.items()}, rows, list(tuned)))
    for sentence in _endings(options, status, events, len(saved)):
        output.complain(f"gfxlds capture: {sentence}")
    if status == -signal.SIGINT:
        raise KeyboardInterrupt
    has_failed = status or any(each.is_fatal for each in failures) if options.run else not saved
    return output.FINDING if has_failed else output.FINE


def _check_program(program: Sequence[str]) -> None:
    name = program[program[0] == "-m"]
    if program[0] == "-m":
        top = name.partition(".")[0]
        if not (top and (PathFinder.find_spec(top, [os.getcwd()]) or _is_installed(top))):
            raise _error(name, "unreadable", "there is no such module")
    elif not (os.path.isfile(name) or os.path.isfile(os.path.join(name, "__main__.py"))):
        fix = f"to run the tests in it: gfxlds capture -m pytest {name}"
        is_folder = os.path.isdir(name)
        raise _error(name, "unreadable", "there is no such script", fix if is_folder else None)
    elif name.endswith((".ttgir", ".mlir")):
        raise _error(name, "wrong-file", "capture runs a Python program", "use `gfxlds report`")
    if not _is_installed("triton"):
        raise triton_missing(name)


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ValueError:
        return False


def _check_folder(folder: Path, name: str) -> None:
    """Now, and not after a long run."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if name == "-" or not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise _error(name, "unwritable", "cannot write a folder of kernels here")


def _run(program: Sequence[str], settings: Settings) -> int:
    """The exit status. Ctrl-C ends the program, and what it has compiled is kept."""
    command = [sys.executable, *["--"] * (program[0] != "-m"), *program]
    with subprocess.Popen(command, env=settings.environment()) as child, _passing_on(child):
        try:
            return child.wait()
        except KeyboardInterrupt:
            try:
                child.wait(timeout=3)
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                child.kill()
            return -signal.SIGINT


@contextmanager
def _passing_on(child: subprocess.Popen[bytes]) -> Generator[None]:
    """A time limit's SIGTERM ends the program, so that its kernels are still saved."""
    with ExitStack() as stack:
        if current_thread() is main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: child.terminate())
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield


def _in_saved_file(failure: Failure, saved: Mapping[str, Path]) -> Diagnostic:
    found, path = failure.diagnostic, saved.get(failure.key or "")
    return replace(found, position=replace(found.position, file=str(path))) if path else found


def _rows(saved: Mapping[str, Path], options: Namespace) -> dict[str, Row | Diagnostic]:
    rows: dict[str, Row | Diagnostic] = {}
    with show_progress("report") as progress:
        for done, (key, path) in enumerate(saved.items()):
            progress(done, len(saved))
            try:
                report = api.analyze(path)
                rows[key] = row_of(report)
                tell(report.diagnostics, options, is_one_of_many=True)
            except InputError as error:
                rows[key] = error.diagnostic
            except OSError:
                raise
            except Exception as error:
                rows[key] = output.internal_error(error, str(path))
            if isinstance(rows[key], Diagnostic):
                output.complain(rows[key])
    return rows


def _endings(options: Namespace, status: int, events: Sequence[Event], saved: int) -> list[str]:
    found = [f"saved {counted(saved, 'kernel')} in {options.output}"]
    if not saved:
        found = ["the program compiled no kernel, so nothing was saved"]
    elif options.run:
        ran = {each.key for each in events if isinstance(each, Ran)}
        found[0] += f"; {len(ran)} ran to the end on the CPU"
    else:
        found[0] += "; none was executed (--run does that)"
    if status:
        how = f"exited with {status}" if status > 0 else f"ended ({signal.strsignal(-status)})"
        found.append(f"the program {how}")
        if saved and not options.run:
            found[-1] += ". Its own checks may fail, since without --run kernels write no results"
    said = [each.diagnostic for each in events if isinstance(each, Failure)]
    return found + [
        hint
        for (code, words), hint in _HINTS.items()
        if any(each.code == code and words in each.message for each in said)
    ]


def _error(file: str, code: str, message: str, fix: str | None = None) -> InputError:
    return InputError(Diagnostic("error", code, message, Position(file), fix))
