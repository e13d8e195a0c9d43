"""The TTGIR of a kernel in a Python file.

The file runs in a child process, which is this module: Triton aborts on some kernels, and what the
file prints must not end up in the dump.
"""

from __future__ import annotations

import json
import os
import runpy
import subprocess
import sys
import traceback
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from gfxlds.api.interop.kernels import compile_kernel, import_triton, jit_function
from gfxlds.support.diagnostics import Diagnostic, InputError, Position

_OPTIONS = ("num_warps", "num_stages", "num_ctas", "waves_per_eu", "matrix_instr_nonkdim", "kpack")
_MOST_NOTES, _LONGEST_NOTE = 12, 300


def dump_script(file: str, kernel: str | None, arguments: Mapping[str, str]) -> tuple[str, str]:
    """The TTGIR, and what the file and Triton printed. Each argument is a type or an expression."""
    request = json.dumps([file, kernel, arguments])
    # -P: a file in the current folder must not stand in for a module of ours.
    command = [sys.executable, "-P", "-m", __name__, request]
    # Triton's default, which it warns about unless it is stated.
    environment = {"TRITON_DEFAULT_FP_FUSION": "1", **os.environ}
    child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment)
    printed = child.stderr.decode(errors="replace").strip()
    last_words = tuple(line[:_LONGEST_NOTE] for line in printed.splitlines()[-_MOST_NOTES:])
    if child.returncode or not child.stdout:
        message = f"the process that compiled the kernel ended with status {child.returncode}"
        raise InputError(replace(_error(file, message).diagnostic, notes=last_words))
    answer = json.loads(child.stdout)
    if isinstance(answer, str):
        return answer, printed
    found = {"position": Position(**answer["position"]), "notes": (*answer["notes"], *last_words)}
    raise InputError(Diagnostic(**answer | found))


def _compile(file: str, name: str | None, texts: Mapping[str, str]) -> str:
    try:
        import_triton()
    except InputError as error:
        raise InputError(replace(error.diagnostic, position=Position(file))) from None
    namespace = _run(file)
    kernel = _choose(namespace, name, file)
    is_constexpr = {param.name: param.is_constexpr for param in kernel.params}
    arguments: dict[str, Any] = {}
    options: dict[str, Any] = {}
    for key, text in texts.items():
        is_option = key in _OPTIONS
        if is_option or is_constexpr.get(key):
            value = _evaluate(key, text, namespace, file)
        else:
            value = _type_or_number(text)
        if is_option:
            options[key] = value
        if key in is_constexpr or not is_option:
            arguments[key] = value
    return compile_kernel(kernel, arguments, **options).asm["ttgir"]


def _run(file: str) -> dict[str, Any]:
    """As if it were imported, so that its `__main__` block stays idle."""
    path = Path(file).absolute()
    if not path.is_file():
        raise _error(file, "there is no such Python file")
    sys.path.insert(0, str(path.parent))
    sys.argv = [file]
    try:
        return runpy.run_path(str(path), run_name=path.stem)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        message = f"importing the file raised {type(error).__name__}: {error}"
        fix = 'keep code that needs a GPU under `if __name__ == "__main__":`' if lines else None
        raise _error(file, message, fix, line or 1) from None


def _choose(namespace: Mapping[str, Any], name: str | None, file: str) -> Any:
    """Without a name: the one kernel of the file that no other calls."""
    kernels = {key: found for key, value in namespace.items() if (found := jit_function(value))}
    own = {
        key: each for key, each in kernels.items() if each.fn.__module__ == namespace["__name__"]
    }
    called = {used for each in own.values() for used in each.fn.__code__.co_names}
    candidates = [name] if name else [key for key in own if key not in called]
    if len(candidates) == 1 and candidates[0] in kernels:
        return kernels[candidates[0]]
    if not kernels:
        raise _error(file, "the file defines no @triton.jit or @gluon.jit function")
    message = f"the file has no kernel {name}" if name else "the file has several kernels"
    raise _error(file, message, f"pass --kernel with one of {', '.join(own or kernels)}")


def _evaluate(name: str, text: str, namespace: dict[str, Any], file: str) -> Any:
    try:
        return eval(text, namespace)
    except Exception as error:
        message = f"the value of {name}, {text}, raised {type(error).__name__}: {error}"
        raise _error(file, message, "it is read as Python, so a string needs quotes") from None


def _type_or_number(text: str) -> Any:
    try:
        return None if text == "None" else json.loads(text.lower())
    except ValueError:
        return text


def _error(file: str, message: str, fix: str | None = None, line: int = 1) -> InputError:
    position = Position(file, line)
    return InputError(Diagnostic("error", "kernel-not-compiled", message, position, fix))


def _serve(request: str) -> None:
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        try:
            json.dump(_compile(*json.loads(request)), answers)
        except InputError as error:
            json.dump(asdict(error.diagnostic), answers)
    sys.stdout.flush()
    os._exit(0)  # Triton's bindings print warnings about leaks at a normal exit


if __name__ == "__main__":
    _serve(sys.argv[1])
