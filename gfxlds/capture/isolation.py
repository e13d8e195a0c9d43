"""Compiles in a forked process, because Triton aborts on some kernels."""

from __future__ import annotations

import faulthandler
import os
import pickle
import signal
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, NoReturn

_MOST_SECONDS = 1200


@dataclass(frozen=True)
class Outcome:
    result: Any
    error: BaseException | None
    printed: str
    """On standard error."""


def apart(work: Callable[[], Any]) -> Outcome:
    """The result, which must pickle, or the error. What it prints on standard output passes on."""
    sys.stdout.flush()
    sys.stderr.flush()
    with (
        tempfile.TemporaryFile() as answer,
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
    ):
        with warnings.catch_warnings():  # of threads, such as torch's, which the child never uses
            warnings.simplefilter("ignore", DeprecationWarning)
            if not (child := os.fork()):
                _serve(work, answer, out, err)
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        except BaseException:
            with suppress(OSError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
            raise
        sys.stdout.write(_content(out).decode(errors="replace"))
        printed = _content(err).decode(errors="replace")
        if status or not (content := _content(answer)):
            return Outcome(None, RuntimeError(_ending(status)), printed)
    result, chain = pickle.loads(content)
    for error, cause in zip(chain, chain[1:]):  # noqa: RUF007
        error.__cause__ = cause
    return Outcome(result, chain[0] if chain else None, printed)


def _serve(work: Callable[[], Any], answer: IO[bytes], out: IO[bytes], err: IO[bytes]) -> NoReturn:
    try:
        faulthandler.disable()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_MOST_SECONDS)
        os.dup2(out.fileno(), 1)
        os.dup2(err.fileno(), 2)
        sys.stdout, sys.stderr = (open(n, "w", 1, "utf-8", closefd=False) for n in (1, 2))  # noqa: SIM115
        try:
            found = work(), []
        except Exception as error:
            found = None, _chain(error)
        pickle.dump(found, answer)
        for stream in (answer, sys.stdout, sys.stderr):
            stream.flush()
    finally:
        os._exit(0)


def _chain(error: BaseException | None) -> list[BaseException]:
    """The error and its causes, which pickling would drop."""
    found: list[BaseException] = []
    while error is not None and error not in found:
        try:
            pickle.loads(pickle.dumps(error))
            found.append(error)
        except Exception:
            found.append(RuntimeError(f"{type(error).__name__}: {error}"))
        error = error.__cause__
    return found


def _content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()


def _ending(status: int) -> str:
    if status == -signal.SIGALRM:
        return f"the compiler took more than {_MOST_SECONDS} s"
    cause = signal.strsignal(-status) if status < 0 else f"status {status}"
    return f"the compiler crashed ({cause})"
