"""Writes a command's output without damaging any file, and turns its errors into exit codes."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import TextIOWrapper
from pathlib import Path

from gfxlds import __version__
from gfxlds.support.diagnostics import Diagnostic, GfxldsError, InputError, Position
from gfxlds.support.escapes import printable

FINE, FINDING, BAD_INPUT, INTERNAL_ERROR = 0, 1, 2, 3
_INTERRUPTED, _PIPE_CLOSED = 130, 141
"""The exit codes that a shell reports for a process ended by SIGINT and by SIGPIPE."""
_STDIN, _STDOUT, _STDERR = 0, 1, 2
SHOW_TRACEBACK = "GFXLDS_TRACEBACK"
_MOST_LINKS = 40
_LONGEST_CAUSE = 200


def write_stdout(text: str) -> None:
    _write_stream(text, "stdout")


def complain(message: object) -> None:
    """Print a diagnostic or a message to standard error."""
    write_stderr(f"{message}\n")


def show_traceback_if_asked(error: BaseException) -> None:
    import traceback

    if os.environ.get(SHOW_TRACEBACK, "0") not in ("", "0"):
        complain("".join(traceback.format_exception(error)).rstrip())


def internal_error(error: Exception, file: str) -> Diagnostic:
    """Return the diagnostic for a bug in gfxlds.

    The traceback is printed if the user asked for it.
    """
    import traceback

    show_traceback_if_asked(error)
    cause = " ".join(traceback.format_exception_only(error)[0].split())[:_LONGEST_CAUSE]
    message = (
        f"this is a bug in gfxlds {__version__} ({cause}); please report it on the project's "
        f"issue tracker, with the input, the command and its output under {SHOW_TRACEBACK}=1"
    )
    return Diagnostic("error", "internal-error", message, Position(file))


def refuse_overwrite(name: str, inputs: Iterable[str]) -> None:
    """Raise `InputError` if an output would replace one of the inputs, under any of its names."""
    for source in inputs:
        same = _is_same_file(name, _STDIN if source == "-" else source)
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
        if (descriptor := _open_descriptor(name)) is not None:
            with open(descriptor, "wb", closefd=False) as file:
                file.write(content)
        elif Path(name).exists() and not Path(name).is_file():  # a device or a pipe
            Path(name).write_bytes(content)
        else:
            _replace(Path(os.path.realpath(name)), content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _cannot_write(name, (error.strerror or str(error)).lower()) from None


def run_quietly(command: Callable[[], int]) -> int:
    """Run a command and return its exit code. However it ends, no traceback is printed."""
    if isinstance(sys.stdout, TextIOWrapper):  # a user's names may not suit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return command()
        except GfxldsError as error:
            complain(error.diagnostic)
            return BAD_INPUT if isinstance(error, InputError) else FINDING
        finally:
            write_stderr("")  # argparse writes to both, and flushes neither
            write_stdout("")
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        _discard(_STDOUT)
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        complain(f"error: {error}")
        return BAD_INPUT
    except Exception as error:
        complain(f"internal error: {internal_error(error, '').message}")
        return INTERNAL_ERROR


def write_stderr(text: str) -> None:
    """Write to standard error. If that fails, the output and the exit code stay as they are."""
    try:
        _write_stream(text, "stderr")
    except OSError as error:
        is_shared = _is_same_file(_STDERR, _STDOUT)
        _discard(_STDERR)
        if is_shared and isinstance(error, BrokenPipeError):  # as under `2>&1 | head`
            raise


def _discard(descriptor: int) -> None:
    """Point a broken stream at the null device, so that Python's last flush cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _open_descriptor(name: str) -> int | None:
    """Return the open descriptor that a name such as /dev/stdout stands for, or None.

    A file that a standard stream is sent to counts too. Replacing or reopening it would erase what
    the shell, or this process, has put there.
    """
    path = Path(name)
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and _is_same_file(path.parent, "/dev/fd") and path.exists():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return next((stream for stream in (_STDOUT, _STDERR) if _is_same_file(name, stream)), None)


def _is_same_file(one: int | str | Path, other: int | str) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(os.stat(one), os.stat(other))
    return False


def _write_stream(text: str, name: str) -> None:
    if (stream := getattr(sys, name)) is not None:
        stream.write(printable(text))
        stream.flush()


def _replace(path: Path, content: bytes) -> None:
    """Replace a file's content in one step, and keep its permissions."""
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
