"""How a command writes its output without doing harm, and how it ends."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from gfxlds.support.diagnostics import Diagnostic, GfxldsError, InputError, Position
from gfxlds.support.escapes import printable

FINE, FINDING, BAD_INPUT = 0, 1, 2
_INTERRUPTED, _PIPE_CLOSED = 130, 141
"""What a shell reports for a process that SIGINT or SIGPIPE ended."""


def write_stdout(text: str) -> None:
    _write_stream(text, "stdout")


def complain(message: object) -> None:
    """Print a diagnostic or a message to standard error."""
    _write_stream(f"{message}\n", "stderr")


def refuse_overwrite(name: str, inputs: Iterable[str]) -> None:
    """Raise if an output would replace one of the inputs, under any of its names."""
    for source in inputs:
        with suppress(OSError, ValueError):
            is_stdin = source == "-"
            same = os.path.samestat(os.stat(name), os.fstat(0) if is_stdin else os.stat(source))
            if same and name != "-" and Path(name).is_file():
                fix = "choose another name, or pass --overwrite-input"
                raise _cannot_write(name, "it is the input", fix)


def write_output(name: str, text: str) -> None:
    """Write to standard output for `-`, and otherwise to a file, whole or not at all."""
    if name == "-":
        write_stdout(text)
        return
    content = text.encode(errors="backslashreplace")
    try:
        if Path(name).exists() and not Path(name).is_file():  # A device or a pipe is not replaced.
            Path(name).write_bytes(content)
        else:
            _replace(Path(os.path.realpath(name)), content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _cannot_write(name, (error.strerror or str(error)).lower()) from None


def run_quietly(command: Callable[[], int]) -> int:
    """The command's exit code. Bad input, a closed pipe and Ctrl-C end it with no traceback."""
    try:
        try:
            return command()
        except GfxldsError as error:
            complain(error.diagnostic)
            return BAD_INPUT if isinstance(error, InputError) else FINDING
        finally:
            write_stdout("")
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        complain(f"error: {error}")
        return BAD_INPUT


def _write_stream(text: str, name: str) -> None:
    if (stream := getattr(sys, name)) is not None:
        codec = stream.encoding or "utf-8"
        stream.write(printable(text).encode(codec, "backslashreplace").decode(codec))
        stream.flush()


def _replace(path: Path, content: bytes) -> None:
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError("it is read-only")
    draft = path.with_name(f".gfxlds-{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as file:
            file.write(content)
        if path.exists():
            draft.chmod(stat.S_IMODE(path.stat().st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _cannot_write(name: str, reason: str, fix: str | None = None) -> InputError:
    message = f"cannot write the file: {reason}"
    return InputError(Diagnostic("error", "unwritable", message, Position(name), fix))
