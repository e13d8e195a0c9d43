"""Compiles a kernel in a Python file to TTGIR, for `dump` and `--kernel`.

The file is imported in a child process: Triton aborts on some kernels, and what the file prints
must not end up in the dump. There the chip seems present, as under `gfxlds capture`.
"""

from __future__ import annotations

import ast
import os
import re
import runpy
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import takewhile
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from gfxlds.api.sources import Dump
from gfxlds.capture.journal import Settings
from gfxlds.capture.rocm import with_commands
from gfxlds.interop.building import installed_version
from gfxlds.interop.driver import import_triton, refuse_old_triton
from gfxlds.interop.earlier_builds import EarlierBuild
from gfxlds.interop.kernels import compile_kernel, is_type, jit_function
from gfxlds.interop.worker import call_in_new_python
from gfxlds.interop.workspace import workspace
from gfxlds.support.diagnostics import Diagnostic, GfxldsError, InputError, Position
from gfxlds.support.structs import replace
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
) -> tuple[Dump, str]:
    """Compile a kernel in a Python file, and return its dump, and what the file and Triton printed.

    `arguments` gives each parameter a type, such as `*fp16`, or a Python expression.

    If importing the file launches kernels and `run` is true, they are executed, since the file may
    go on to save their results.
    """
    refuse_old_triton(installed_version(), file)
    target = target or DEFAULT_TARGET.name
    with workspace() as space:
        settings = Settings(str(space.folder), target, run)
        work = partial(_compile, file, kernel, dict(arguments), target)
        with settings.watching_for_slowness(when_slow):
            environment = space.marked(with_commands(settings))
            outcome = call_in_new_python(work, space.folder, environment, most_seconds=0)
    printed = (outcome.stdout + outcome.stderr).strip()
    if outcome.error:
        error = outcome.error
        diagnostic = (
            error if isinstance(error, InputError) else _error(file, str(error))
        ).diagnostic
        last_lines = (line[:_LONGEST_NOTE] for line in printed.splitlines()[-_MOST_NOTES:])
        raise InputError(replace(diagnostic, notes=(*diagnostic.notes, *last_lines)))
    return outcome.result, printed


def _compile(file: str, name: str | None, texts: Mapping[str, str], target: str) -> Dump:
    """Import a file and compile one of its kernels. This runs in the child process."""
    tempfile.tempdir = None  # the file's own temporary files may be meant to last
    import_triton(file)
    namespace = _run(file, name)
    kernel = _choose(namespace, name, file)
    params = {param.name: param for param in jit_function(kernel).params}
    known = fields(import_module("triton.backends.amd.compiler").HIPOptions)
    is_option = {option.name for option in known} - params.keys()
    values = {
        key: _evaluate(key, text, namespace, file)
        if key in is_option or (key in params and params[key].is_constexpr)
        else _sample(key, text, namespace, file)
        for key, text in texts.items()
    }
    options = {key: values.pop(key) for key in is_option & values.keys()}
    compiled = compile_kernel(kernel, values, target=target, **options)
    defaults = {key: param.default for key, param in params.items() if param.has_default}
    samples = dict(_numbers((defaults | values).items()))
    # Lines in messages are those of the TTGIR, so they must not pass for the Python file's.
    filename, build = f"<TTGIR of {file}>", EarlierBuild.of_compiled(compiled)
    return Dump(compiled.asm["ttgir"], filename, build=build, samples=samples)


def _numbers(values: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, int | float]]:
    """Yield the numbers among named values. A tuple's members are named as in TTGIR."""
    for name, value in values:
        if isinstance(value, tuple):
            labels = getattr(value, "_fields", range(len(value)))
            yield from _numbers((f"{name}.{label}", item) for label, item in zip(labels, value))
        elif isinstance(value, Real):
            yield name, int(value) if isinstance(value, Integral) else float(value)


def _run(file: str, kernel: str | None) -> dict[str, Any]:
    """Import the file without running its `__main__` block, and return its globals."""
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
        if _is_failed_launch(error) and (namespace := _globals_so_far(error, path, kernel)):
            # That failure may be the very thing that the user wants a report on.
            print(f"{file}: importing stopped at a launch that failed", file=sys.stderr)
            return namespace
        raise _import_error(error, file, path) from None


def _is_failed_launch(error: BaseException) -> bool:
    return isinstance(error, GfxldsError) or hasattr(error, "gfxlds_diagnostic")


def _import_error(error: BaseException, file: str, path: Path) -> InputError:
    """Return the diagnostic for a failed import, at the last line of the file that was running."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    message = f"importing the file raised {type(error).__name__}: {error}"
    fix = "pass --no-run, to import it without executing kernels"
    diagnostic = _error(
        file, message, fix if _is_failed_launch(error) else None, line or 1
    ).diagnostic
    innermost = frames[-1]
    if lines and innermost.filename != str(path) and innermost.line:
        note = f"raised at {innermost.filename}:{innermost.lineno}"
        diagnostic = replace(diagnostic, notes=(note,))
    return InputError(diagnostic)


def _globals_so_far(error: BaseException, path: Path, kernel: str | None) -> dict[str, Any] | None:
    """Return the globals of a file whose import failed, if they already hold the kernel."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename == str(path) and (not kernel or kernel in frame.f_globals):
            return frame.f_globals
    return None


def _import_root(path: Path) -> Path:
    """Return the folder that holds a file's package. A package need not have an `__init__.py`."""
    folders = list(takewhile(lambda folder: folder.name.isidentifier(), path.parents))
    if path.suffix != ".py" or "." in path.stem:
        return path.parent
    depth = len(list(takewhile(lambda folder: (folder / "__init__.py").is_file(), folders)))
    names = [folder.name for folder in folders]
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
    """Return the kernel called `name` from a file's globals.

    Without a name, return the only kernel that no other kernel in the file calls.
    """
    kernels = {
        key: function for key, value in namespace.items() if (function := jit_function(value))
    }
    own = {
        key: function
        for key, function in kernels.items()
        if function.fn.__module__ == namespace["__name__"]
    }
    called = {used for function in own.values() for used in function.fn.__code__.co_names}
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
    """Return the value of an `--arg` option, whose text is a Python expression or a type.

    A type such as `*fp16` needs no quotes, even inside a tuple.
    """
    if is_type(text) or text.startswith("*"):
        return text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    quoted = _MEMBER.sub(lambda word: repr(word[0]) if is_type(word[0]) else word[0], text)
    return _evaluate(name, quoted if text.startswith("(") else text, namespace, file)


def _error(file: str, message: str, fix: str | None = None, line: int = 1) -> InputError:
    position = Position(file, line)
    return InputError(Diagnostic("error", "kernel-not-compiled", message, position, fix))
