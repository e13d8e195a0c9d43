"""Calls a function in a child process, because Triton aborts its process on some kernels.

The child is a fork if the function needs this process's objects. Otherwise it is a new Python
interpreter, which runs this file as a script. Either way, it writes its result, stdout and stderr
to files in a folder.
"""

from __future__ import annotations

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from threading import Event
from typing import Any, NoReturn

COMPILE_SECONDS = 1200
"""How long Triton may take for one kernel."""
_POLL_SECONDS = 0.01


class Stopped(Exception):
    """A call in a child process was abandoned, because its result is no longer wanted."""


@dataclass(frozen=True)
class Outcome:
    """How a call in a child process ended, and what the child printed."""

    result: Any
    error: BaseException | None
    """What the function raised, or a `RuntimeError` if the process died."""
    stdout: str
    stderr: str


def call_in_fork(function: Callable[[], Any], folder: Path) -> Outcome:
    """Call a function in a fork of this process, and return its result, error and output.

    `folder` must be empty, and the function's result must be picklable.
    """
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():  # Python warns of threads, such as torch's, that a fork lacks
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if not child:
        _serve(function, folder, COMPILE_SECONDS)
    try:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except BaseException:
        with suppress(OSError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
        raise
    return _collect(folder, status)


def call_in_new_python(
    function: Callable[[], Any],
    folder: Path,
    environment: Mapping[str, str],
    most_seconds: int = COMPILE_SECONDS,
    stop: Event | None = None,
) -> Outcome:
    """Call a function in a new Python process, and return its result, error and output.

    The function and its result must be picklable. If `most_seconds` is 0, there is no time limit.
    If another thread sets `stop`, the process is killed and `Stopped` is raised.
    """
    (folder / "function").write_bytes(pickle.dumps(function))
    # -P: a file in the current folder must not stand in for a module of ours.
    command = [sys.executable, "-P", __file__, folder, str(most_seconds)]
    with (
        (folder / "stderr").open("wb") as stderr,  # Ctrl-C as it starts would print a traceback
        subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stderr=stderr
        ) as child,
    ):
        try:
            while stop and child.poll() is None:
                if stop.wait(_POLL_SECONDS):
                    raise Stopped
            child.wait()
        finally:
            child.kill()
    return _collect(folder, child.returncode)


def _serve(function: Callable[[], Any], folder: Path, most_seconds: int) -> NoReturn:
    try:
        faulthandler.disable()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(most_seconds)
        tempfile.tempdir = str(folder)  # an abort would leave Triton's temporary files behind
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w", 1, "utf-8", closefd=False))
        try:
            answer = function(), []
        except Exception as error:
            # Pickling drops `__cause__`, so the chain travels as a list.
            answer = None, [_picklable(link) for link in with_causes(error)]
        (folder / "draft").write_bytes(pickle.dumps(answer))
        (folder / "draft").rename(folder / "answer")
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(0)  # at a normal exit, Triton's bindings print warnings about their own leaks


def _collect(folder: Path, status: int) -> Outcome:
    stdout, stderr = (
        file.read_text("utf-8", "replace") if file.exists() else ""
        for file in (folder / "stdout", folder / "stderr")
    )
    if status or not (folder / "answer").exists():
        return Outcome(None, RuntimeError(_describe_ending(status)), stdout, stderr)
    result, errors = pickle.loads((folder / "answer").read_bytes())
    for error, cause in pairwise(errors):
        error.__cause__ = cause
    return Outcome(result, errors[0] if errors else None, stdout, stderr)


def with_causes(error: BaseException) -> list[BaseException]:
    """Return an error and its chain of causes, the innermost last."""
    errors = [error]
    while (cause := errors[-1].__cause__) and cause not in errors:
        errors.append(cause)
    return errors


def _picklable(error: BaseException) -> BaseException:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


def _describe_ending(status: int) -> str:
    if status == -signal.SIGALRM:
        return f"the compiler took more than {COMPILE_SECONDS} s"
    if status < 0:
        return f"the compiler crashed ({signal.strsignal(-status)})"
    return f"the process that compiled the kernel ended with status {status}"


def _main(folder: Path, most_seconds: int) -> NoReturn:
    sys.path.append(str(Path(__file__).parents[2]))  # gfxlds may not be installed
    _serve(lambda: pickle.loads((folder / "function").read_bytes())(), folder, most_seconds)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
