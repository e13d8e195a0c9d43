"""Finds and reads the TTGIR that the files and folders on the command line stand for."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from pathlib import Path

from gfxlds.api.sources import Dump
from gfxlds.cli import output
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.syntax import read_source
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.support.structs import replace


def input_files(options: Namespace) -> list[str]:
    """Return the files to read. Raises `InputError` if an output would replace one of them."""
    files = list(dict.fromkeys(file for name in options.files for file in _files_in(name)))
    for name in (options.output, options.html):
        if name is not None and not options.overwrite_input:
            output.refuse_overwrite(name, files)
    return files


def is_batch(options: Namespace) -> bool:
    """Return whether the command line names several files, or a folder.

    The output is then a summary, even if the folder holds only one dump.
    """
    return len(options.files) > 1 or _is_folder(options.files[0])


def only_file(name: str) -> str:
    """Return `name` if it is a file, or the only .ttgir file under it if it is a folder."""
    first, *others = _files_in(name)
    if others:
        message = f"this folder holds {len(others) + 1} dumps, but the command takes one"
        raise _error(name, message, f"pass one of them, such as {first}")
    return first


def load_one(options: Namespace) -> Dump:
    input_files(options)  # refuses an output that is the input
    return load(only_file(options.files[0]), options)


def load(file: str, options: Namespace) -> Dump:
    """Return the TTGIR for one input file.

    For `gfxlds dump` and with `--kernel`, the file is Python source, and is compiled first.
    """
    is_python = options.kernel or options.command == "dump"
    dump = _compile_script(file, options) if is_python else Dump(*read_input(file))
    overrides = dict(options.set)
    return replace(dump, overrides=overrides, allows_unknown_constants=False, triton=options.triton)


def _compile_script(file: str, options: Namespace) -> Dump:
    from gfxlds.capture.scripts import dump_script

    if not options.run:
        warn_of_no_run()
    dump, printed = dump_script(
        file, options.kernel, dict(options.arg), options.target, options.run, warn_of_slow_run
    )
    if printed:
        output.complain(printed)
    return dump


def warn_of_no_run() -> None:
    output.complain(
        "gfxlds: warning: under --no-run no kernel executes, so the program's results will be "
        "garbage, and so will any file that it saves them to"
    )


def warn_of_slow_run() -> None:
    output.complain(
        "gfxlds: the program's kernels are executing on the CPU, which is slow; "
        "--no-run only compiles them"
    )


def read_input(name: str) -> tuple[str, str]:
    """Return the text of a file, or of standard input for `-`, and its name for diagnostics."""
    if name != "-":
        return read_source(name), name
    content = sys.stdin.buffer.read(Limit.FILE_BYTES.maximum + 1) if sys.stdin else b""
    return read_source(content, "<stdin>"), "<stdin>"


def _is_folder(name: str) -> bool:
    return name != "-" and os.path.isdir(name)


def _files_in(name: str) -> list[str]:
    if not _is_folder(name):
        return [name]
    found = sorted(
        (path for path in Path(name).rglob("*.ttgir") if os.path.isfile(path)),
        key=lambda path: (path.name, path),
    )
    if not found:
        fix = "pass Triton's cache (~/.triton/cache), or the folder that TRITON_DUMP_DIR names"
        raise _error(name, "there is no .ttgir file in this folder or below it", fix)
    return list(map(str, found))


def _error(name: str, message: str, fix: str) -> InputError:
    return InputError(Diagnostic("error", "wrong-file", message, Position(name), fix))
