"""Compiling a `triton.jit` or Gluon function for gfx1250. This needs Triton, but no GPU."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from importlib import import_module
from threading import Lock
from typing import Any

from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.target import DEFAULT_TARGET

_TYPE = re.compile(r"(?P<type>.+?)(?P<small><2G)?(?P<unaligned>\?)?")
_ALIGNMENT = 16
_KNOBS = Lock()
"""Triton's settings are global, so one thread at a time may change and restore them."""


def compile_kernel(kernel: Any, arguments: Mapping[str, Any] | None = None, **options: Any) -> Any:
    """Triton's compiled kernel, which every function of gfxlds takes as a source.

    `arguments` gives each constexpr its value, and each other parameter its type (`"*fp16"`,
    `"i32"`) or a sample value, such as an array. One that is left out takes its default, its
    annotation, or else `i32`. As in most launches, pointers and integers count as multiples of 16:
    end the type in `?` if they are not. `"*fp16<2G"` points into less than 2 GiB, which lets Triton
    use buffer ops. `options` are Triton's, such as `num_warps`.
    """
    triton = import_triton()
    function = jit_function(kernel)
    if function is None:
        fix = "pass the function that @triton.jit or @gluon.jit returns"
        raise _error(Position(), f"this {type(kernel).__name__} is not a Triton kernel", fix)
    code = function.fn.__code__
    position = Position(code.co_filename, code.co_firstlineno)
    try:
        source = _source(function, dict(arguments or {}), position)
        target = triton.backends.compiler.GPUTarget(
            "hip", DEFAULT_TARGET.name, DEFAULT_TARGET.lanes
        )
        # Triton's cache does not notice a change to a layout that the kernel reads from a global.
        with _KNOBS, triton.knobs.compilation.scope():
            triton.knobs.compilation.always_compile = True
            return triton.compile(source, target=target, options=options)
    except InputError:
        raise
    except Exception as error:  # Triton raises every kind, and also passes on the kernel's own
        raise _refusal(error, function.__name__, position) from error


def without_constants(compiled: Any, args: Any) -> Any:
    """The arguments of a launch, less those whose values Triton compiled into this kernel.

    One that differs from its compiled value stays, and so is refused as one too many. Triton
    makes a parameter of each member of a tuple.
    """
    source = getattr(compiled, "src", None)
    signature: Mapping[str, Any] = getattr(source, "signature", {})
    constants: Mapping[tuple[int, ...], Any] = getattr(source, "constants", {})
    paths = {name: (number,) for number, name in enumerate(signature)}

    def is_fixed(path: Any, arg: Any) -> bool:
        return path in constants and not getattr(arg, "ndim", 0) and bool(constants[path] == arg)

    def flattened(path: tuple[int, ...], kind: Any, arg: Any) -> list[Any]:
        if is_fixed(path, arg):
            return []
        if not (isinstance(kind, tuple) and isinstance(arg, tuple) and len(kind) == len(arg)):
            return [arg]
        return [
            leaf for i, pair in enumerate(zip(kind, arg)) for leaf in flattened((*path, i), *pair)
        ]

    if isinstance(args, Mapping):
        return {name: arg for name, arg in args.items() if not is_fixed(paths.get(name), arg)}
    if not isinstance(args, list | tuple) or len(args) > len(signature):
        return args
    variables = sum(path not in constants for path in paths.values())
    if len(args) <= variables and not any(isinstance(arg, tuple) for arg in args):
        return args
    given = zip(paths.values(), signature.values(), args)
    return [leaf for each in given for leaf in flattened(*each)]


def import_triton() -> Any:
    try:
        return import_module("triton")
    except ImportError:
        message = "compiling a kernel needs Triton, which is not installed"
        fix = "install triton==3.9.0 (no GPU is needed), or pass a .ttgir file made elsewhere"
        raise InputError(Diagnostic("error", "triton-missing", message, Position(), fix)) from None


def jit_function(kernel: Any) -> Any:
    """The function under any `autotune` and `heuristics`; None if there is none."""
    runtime = import_triton().runtime
    while isinstance(kernel, runtime.Autotuner | runtime.Heuristics):
        kernel = kernel.fn
    return kernel if isinstance(kernel, runtime.JITFunction) else None


def _source(function: Any, arguments: dict[str, Any], position: Position) -> Any:
    names = [param.name for param in function.params]
    if unknown := [name for name in arguments if name not in names]:
        message = f"{function.__name__} has no parameter {', '.join(unknown)}"
        raise _error(position, message, f"it has {', '.join(names)}")
    for param in function.params:
        if param.default is not inspect.Parameter.empty:
            arguments.setdefault(param.name, param.default)
    if missing := [p.name for p in function.params if p.is_constexpr and p.name not in arguments]:
        message = f"{function.__name__} needs a value for {', '.join(missing)}"
        raise _error(position, message, f"give each as an argument, such as {missing[0]}=64")

    signature: dict[str, str] = {}
    constants: dict[str, Any] = {}
    hints: dict[tuple[int], list[list[Any]]] = {}
    for number, param in enumerate(function.params):
        value = arguments.get(param.name, param.annotation_type or "i32")
        if param.is_constexpr or value is None:
            signature[param.name], constants[param.name] = "constexpr", value
        else:
            signature[param.name], hints[number,] = _type_and_hints(_spelt(value))
    if function.is_gluon():
        kind = import_module("triton.experimental.gluon._runtime").GluonASTSource
    else:
        kind = import_module("triton.compiler").ASTSource
    return kind(function, signature, constants, hints)


def _spelt(value: Any) -> str:
    """The type of a sample value."""
    if isinstance(value, str):
        return value
    if hasattr(value, "dtype") and getattr(value, "shape", None) != ():
        utils = import_module("triton._utils")
        return f"*{utils.canonicalize_dtype(value.dtype)}"
    number = value.item() if hasattr(value, "item") else value
    spelling: str = import_module("triton.runtime.jit").mangle_type(number)
    return f"{spelling}?" if isinstance(number, int) and number % _ALIGNMENT else spelling


def _type_and_hints(spelling: str) -> tuple[str, list[list[Any]]]:
    parts = _TYPE.fullmatch(spelling)
    try:
        import_module("triton.language").str_to_ty(parts and parts["type"], None)
    except (KeyError, TypeError):
        parts = None
    if parts is None:
        raise ValueError(f"{spelling!r} is not one of Triton's types, such as *fp16, fp32 or i32")
    hints: list[list[Any]] = []
    if spelling[0] in "*iu" and parts["type"] not in ("i1", "u1") and not parts["unaligned"]:
        hints.append(["tt.divisibility", _ALIGNMENT])
    if parts["small"]:
        hints.append(["tt.pointer_range", 32])
    return parts["type"], hints


def _refusal(error: Exception, name: str, position: Position) -> InputError:
    """Triton wraps the cause once for each call, and the innermost message says the most."""
    excerpt = str(error).strip().splitlines()
    cause: BaseException = error
    while cause.__cause__:
        cause = cause.__cause__
    reason = getattr(cause, "error_message", None) or f"{type(cause).__name__}: {cause}"
    headline, *rest = str(reason).strip().splitlines() or [""]
    marked = [excerpt[i - 1].strip() for i, line in enumerate(excerpt) if i and line.strip() == "^"]
    notes = (*(f"in `{line}`" for line in marked[:1]), *rest[:8])
    fix = "check the arguments: a parameter with no type is an i32, and num_warps is 4 by default"
    return _error(position, f"Triton cannot compile {name}: {headline}", fix, notes)


def _error(position: Position, message: str, fix: str, notes: tuple[str, ...] = ()) -> InputError:
    return InputError(Diagnostic("error", "kernel-not-compiled", message, position, fix, notes))
