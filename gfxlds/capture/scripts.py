"""The TTGIR of a kernel in a Python file.

The file runs in a child process, which is this module: Triton aborts on some kernels, and what the
file prints must not end up in the dump. There the chip seems present, as under `gfxlds capture`.
"""

from __future__ import annotations

import ast
import json
import os
import pickle
import re
import runpy
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any

from gfxlds.capture.journal import Settings
from gfxlds.capture.program import run_program
from gfxlds.interop.binding import is_type
from gfxlds.interop.driver import import_triton, triton_missing
from gfxlds.interop.earlier_builds import EarlierBuild
from gfxlds.interop.kernels import compile_kernel, jit_function
from gfxlds.interop.workspace import workspace
from gfxlds.support.diagnostics import Diagnostic, GfxldsError, InputError, Position
from gfxlds.target import DEFAULT_TARGET

_MEMBER = re.compile(r"(?<=[(, ])\*?[a-z]\w*(?:<2G)?\??(?= *[,)])")
_MOST_NOTES, _LONGEST_NOTE = 12, 300


def dump_script(
    file: str,
    kernel: str | None,
    arguments: Mapping[str, str],
    target: str | None = None,
    run: bool = True,
    when_slow: Callable[[], None] = lambda: None,
) -> tuple[str, EarlierBuild, str]:
    """Return a kernel's TTGIR, its build, and what the file and Triton printed.

    Each argument is a type or an expression. Kernels that importing the file launches are executed
    if `run` is true, since the file may go on to save their results.
    """
    target = target or DEFAULT_TARGET.name
    with workspace() as space:
        answer_file, log_file = space.folder / "answer", space.folder / "log"
        request = json.dumps([file, kernel, arguments, target])
        # -P: a file in the current folder must not stand in for a module of ours.
        command = ["-P", "-m", __name__, request, str(answer_file)]
        settings = Settings(str(space.folder), target, run)
        with log_file.open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            status = run_program(command, settings, space, when_slow, **streams)
        printed = log_file.read_text(errors="replace").strip()
        answer = pickle.loads(answer_file.read_bytes()) if answer_file.exists() else None
    if status == -signal.SIGINT:
        raise KeyboardInterrupt
    if status or answer is None:
        message = f"the process that compiled the kernel ended with status {status}"
        answer = _error(file, message).diagnostic
    if isinstance(answer, Diagnostic):
        last_words = (line[:_LONGEST_NOTE] for line in printed.splitlines()[-_MOST_NOTES:])
        raise InputError(replace(answer, notes=(*answer.notes, *last_words)))
    ttgir, build = answer
    return ttgir, build, printed


def _compile(file: str, name: str | None, texts: Mapping[str, str], target: str) -> Any:
    try:
        import_triton()
    except InputError:
        raise triton_missing(file) from None
    namespace = _run(file, name)
    kernel = _choose(namespace, name, file)
    params = {param.name: param for param in jit_function(kernel).params}
    known = fields(import_module("triton.backends.amd.compiler").HIPOptions)
    is_option = {each.name for each in known} - params.keys()
    values = {
        key: _evaluate(key, text, namespace, file)
        if key in is_option or (key in params and params[key].is_constexpr)
        else _sample(key, text, namespace, file)
        for key, text in texts.items()
    }
    options = {key: values.pop(key) for key in is_option & values.keys()}
    return compile_kernel(kernel, values, target=target, **options)


def _run(file: str, kernel: str | None) -> dict[str, Any]:
    """Import the file, so that its `__main__` block stays idle, and return its globals."""
    path = Path(os.path.abspath(file))
    if not path.is_file():
        raise _error(file, "there is no such Python file")
    sys.argv = [file]
    try:
        root = _import_root(path)
        sys.path.insert(0, str(root))
        sys.path.append(str(path.parent))
        if root == path.parent:
            return runpy.run_path(str(path), run_name=path.stem)
        name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        return vars(import_module(name))
    except (Exception, SystemExit) as error:
        launch_failed = isinstance(error, GfxldsError) or hasattr(error, "gfxlds_diagnostic")
        if launch_failed and (namespace := _globals_so_far(error, path, kernel)):
            # That failure may be the very thing that the user wants a report on.
            print(f"{file}: importing stopped at a launch that failed", file=sys.stderr)
            return namespace
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        message = f"importing the file raised {type(error).__name__}: {error}"
        fix = "pass --no-run, to import it without executing kernels" if launch_failed else None
        found = _error(file, message, fix, line or 1).diagnostic
        deeper = [f for f in frames[-1:] if lines and f.filename != str(path) and f.line]
        notes = tuple(f"raised at {frame.filename}:{frame.lineno}" for frame in deeper)
        raise InputError(replace(found, notes=notes)) from None


def _globals_so_far(error: BaseException, path: Path, kernel: str | None) -> dict[str, Any] | None:
    """Return the globals of a file whose import failed, if they already hold the kernel."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename == str(path) and (not kernel or kernel in frame.f_globals):
            return frame.f_globals
    return None


def _import_root(path: Path) -> Path:
    """The folder that holds the file's package. A package need not have an `__init__.py`."""
    folders = list(takewhile(lambda each: each.name.isidentifier(), path.parents))
    if path.suffix != ".py" or "." in path.stem:
        return path.parent
    depth = len(list(takewhile(lambda each: (each / "__init__.py").is_file(), folders)))
    names = [each.name for each in folders]
    for node in ast.walk(ast.parse(path.read_bytes(), str(path))):
        if isinstance(node, ast.ImportFrom) and node.level:
            depth = max(depth, min(node.level, len(folders)))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None) or node.names[0].name
            top = module.partition(".")[0]
            is_beside = PathFinder.find_spec(top, [str(path.parent)])
            if top in names and not is_beside and not find_spec(top):
                depth = max(depth, names.index(top) + 1)
    return path.parents[depth]


def _choose(namespace: Mapping[str, Any], name: str | None, file: str) -> Any:
    """Without a name: the one kernel of the file that no other calls."""
    kernels = {key: found for key, value in namespace.items() if (found := jit_function(value))}
    own = {
        key: each for key, each in kernels.items() if each.fn.__module__ == namespace["__name__"]
    }
    called = {used for each in own.values() for used in each.fn.__code__.co_names}
    candidates = [name] if name else [key for key in own if key not in called]
    if len(candidates) == 1 and candidates[0] in kernels:
        return namespace[candidates[0]]
    if not kernels:
        raise _error(file, "the file defines no @triton.jit or @gluon.jit function")
    message = f"the file has no kernel {name}" if name else "the file has several kernels"
    raise _error(file, message, f"pass --kernel with one of {', '.join(own or kernels)}")


def _evaluate(name: str, text: str, namespace: dict[str, Any], file: str) -> Any:
    try:
        return eval(text, namespace)
    except Exception as error:
        message = f"the value of {name}, {text}, raised {type(error).__name__}: {error}"
        is_name = isinstance(error, NameError | SyntaxError)
        fix = "it is read as Python, so a string needs quotes; types are such as *fp16 and i32"
        raise _error(file, message, fix if is_name else None) from None


def _sample(name: str, text: str, namespace: dict[str, Any], file: str) -> Any:
    """Python, in which a type such as `*fp16` needs no quotes, whether alone or in a tuple."""
    if is_type(text) or text.startswith("*"):
        return text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    quoted = _MEMBER.sub(lambda word: repr(word[0]) if is_type(word[0]) else word[0], text)
    return _evaluate(name, quoted if text.startswith("(") else text, namespace, file)


def _error(file: str, message: str, fix: str | None = None, line: int = 1) -> InputError:
    position = Position(file, line)
    return InputError(Diagnostic("error", "kernel-not-compiled", message, position, fix))


def _serve(request: str, answer_file: str) -> None:
    try:
        compiled = _compile(*json.loads(request))
        answer = compiled.asm["ttgir"], EarlierBuild.of_compiled(compiled)
    except InputError as error:
        answer = error.diagnostic
    Path(answer_file).write_bytes(pickle.dumps(answer))
    sys.stdout.flush()
    os._exit(0)  # Triton's bindings print warnings about leaks at a normal exit


if __name__ == "__main__":
    _serve(*sys.argv[1:])
