"""Compiles a `triton.jit` or Gluon function for a chip. This needs Triton, but no GPU."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np
from msgspec import Struct

from gfxlds.interop.driver import answering_for, import_triton
from gfxlds.interop.refusals import position_of_function, refusal
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.support.structs import replace
from gfxlds.target import DEFAULT_TARGET, target_named

_KNOBS = Lock()
"""A lock on Triton's global settings, which one thread at a time may change and restore."""


def compile_kernel(
    kernel: Any,
    arguments: Mapping[str, Any] | None = None,
    *,
    target: str = DEFAULT_TARGET.name,
    **options: Any,
) -> Any:
    """Compile a `triton.jit` or Gluon function with Triton, without a GPU.

    The result can be passed to any gfxlds function in place of TTGIR.

    `arguments` maps parameter names to the values that a launch would pass, and Triton specialises
    on them as it does in a launch. A numpy array may stand for a tensor, and a type name
    (`"*fp16"`, `"i32"`) for any value. A parameter that is left out takes its default, its
    annotation, or else `i32`. A value given by a type name is assumed to be a multiple of 16,
    unless the name ends in `?`. `"*fp16<2G"` points into less than 2 GiB, which lets Triton use
    buffer ops. `options` are Triton's, such as `num_warps`.
    """
    triton, chip, function = import_triton(), target_named(target), jit_function(kernel)
    if function is None:
        message = f"this {type(kernel).__name__} is not a Triton kernel"
        fix = "pass the function that @triton.jit or @gluon.jit returns"
        raise InputError(Diagnostic("error", "kernel-not-compiled", message, Position(), fix))
    assumed: list[str] = []
    try:
        with _KNOBS, answering_for(chip) as named, triton.knobs.compilation.scope():
            # Triton's cache overlooks a change to a layout that the kernel reads from a global.
            triton.knobs.compilation.always_compile = True
            binding = bind(kernel, function, arguments or {}, options, named)
            assumed = binding.assumed
            return triton.compile(binding.source, target=named, options=binding.options)
    except InputError:
        raise
    except Exception as error:  # Triton raises every kind, and also passes on the kernel's own
        stderr = getattr(error, "stderr", "")  # known only under `capture`
        diagnostic = refusal(function.__name__, position_of_function(function), chip, error, stderr)
        if assumed:
            note = f"taken for i32, as no type was given: {', '.join(assumed)}"
            diagnostic = replace(diagnostic, notes=(*diagnostic.notes, note))
        raise InputError(diagnostic) from error


def jit_function(kernel: Any) -> Any:
    """Return the `triton.jit` function inside any autotune and heuristics wrappers, or None."""
    runtime = import_triton().runtime
    while not isinstance(kernel, runtime.JITFunction):
        if not isinstance(kernel, runtime.KernelInterface):
            return None
        kernel = getattr(kernel, "fn", None)
    return kernel


_TYPE = re.compile(r"(?P<type>.+?)(?P<small><2G)?(?P<unaligned>\?)?")
_ALIGNMENT, _FAR_BYTES = 16, 1 << 31


class Binding(Struct, frozen=True):
    """A kernel specialised for some arguments, ready for `triton.compile`."""

    source: Any
    options: dict[str, Any]
    assumed: list[str]
    """The parameters that were taken for `i32`, since nothing states their type."""


class _Pointer(Struct, frozen=True):
    """A stand-in for a tensor argument, with only what Triton reads to specialise a kernel."""

    dtype: Any = "int8"
    address: int = 0
    reach_bytes: int = _FAR_BYTES

    def data_ptr(self) -> int:
        return self.address

    def ptr_range(self) -> int:
        return self.reach_bytes


def bind(
    kernel: Any, function: Any, arguments: Mapping[str, Any], options: Mapping[str, Any], chip: Any
) -> Binding:
    """Specialise a kernel as a launch with these arguments and options would.

    `function` is the `triton.jit` function under `kernel`'s autotuner and heuristics.
    """
    params = {param.name: param for param in function.params}
    if unknown := [name for name in arguments if name not in params]:
        message = f"has no parameter {', '.join(map(str, unknown))}"
        raise _error(function, message, f"it has {', '.join(params)}")
    given = {name: value for name, value in options.items() if name in params} | dict(arguments)
    given |= _heuristic_values(kernel, function, given)
    absent = [p for name, p in params.items() if name not in given and not p.has_default]
    if missing := [param.name for param in absent if param.is_constexpr]:
        fix = f"give each as an argument, such as {missing[0]}=64"
        raise _error(function, f"needs a value for {', '.join(missing)}", fix)
    given |= {param.name: param.annotation_type or "i32" for param in absent}
    samples = {
        name: value if params[name].is_constexpr else _sample(value)
        for name, value in given.items()
    }

    triton, jit = import_module("triton"), import_module("triton.runtime.jit")
    backend = triton.compiler.make_backend(chip)
    keywords = {"debug": function.debug or triton.knobs.runtime.debug, **samples, **options}
    known = {*backend.parse_options(dict(keywords)).__dict__, *params}
    if unknown := [name for name in options if name not in known]:
        message = f"has no parameter {', '.join(unknown)}, and Triton has no such option"
        raise _error(function, message)
    binder = jit.create_function_from_signature(function.signature, function.params, backend)
    bound, kinds, _ = binder(*_in_order(function, samples), **_by_keyword(function, samples))
    kinds = [
        (kind if param.is_constexpr else _named_type(kind, given.get(name)), hints)
        for (name, param), (kind, hints) in zip(params.items(), kinds)
    ]
    parsed, *specialised = function._pack_args(backend, keywords, bound, kinds, {})
    if function.is_gluon():
        source = import_module("triton.experimental.gluon._runtime").GluonASTSource
    else:
        source = triton.compiler.ASTSource
    assumed = [param.name for param in absent if not param.annotation_type]
    return Binding(source(function, *specialised), parsed.__dict__, assumed)


def is_type(text: str) -> bool:
    """Return whether a text names a parameter's type, such as `*fp16`, `i32?` or `*fp16<2G`."""
    with suppress(KeyError, TypeError, ValueError, IndexError, AssertionError):
        parts = _TYPE.fullmatch(text)
        return bool(parts and import_module("triton.language").str_to_ty(parts["type"], None))
    return False


def _heuristic_values(kernel: Any, function: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that a kernel's `triton.heuristics` compute from those `given`.

    A heuristic is skipped if it needs an argument of which only the type is known.
    """
    known = {p.name: p.default for p in function.params if p.has_default} | dict(given)
    constant = {param.name for param in function.params if param.is_constexpr}
    known = {n: v for n, v in known.items() if n in constant or not isinstance(v, str)}
    derived: dict[str, Any] = {}
    while kernel is not function:
        for name, heuristic in getattr(kernel, "values", {}).items():
            if name not in given and name in function.arg_names:
                with suppress(KeyError, AttributeError):
                    derived[name] = heuristic(known | derived)
        kernel = kernel.fn
    return derived


def _in_order(function: Any, samples: Mapping[str, Any]) -> list[Any]:
    """Return the arguments that are passed by position, which includes any `*args`."""
    positional: list[Any] = []
    for name, param in function.signature.parameters.items():
        if param.kind is param.VAR_POSITIONAL:
            rest = samples[name]
            return [*positional, *(rest if isinstance(rest, tuple) else [rest])]
        if param.kind is not param.KEYWORD_ONLY:
            positional.append(samples.get(name, param.default))
    return positional


def _by_keyword(function: Any, samples: Mapping[str, Any]) -> dict[str, Any]:
    params = function.signature.parameters
    return {n: v for n, v in samples.items() if params[n].kind is params[n].KEYWORD_ONLY}


def _sample(value: Any) -> Any:
    """Return a value that a launch could pass for this array, number or type name."""
    if isinstance(value, tuple):
        return _tuple_like(value, [_sample(member) for member in value])
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        return value.item()
    if isinstance(value, np.ndarray):
        whole = value.base if isinstance(value.base, np.ndarray) else value
        return _Pointer(value.dtype, value.ctypes.data, whole.nbytes)
    if not isinstance(value, str):
        return import_module("triton.runtime.jit").MockTensor.wrap_dtype(value)
    if not (is_type(value) and (parts := _TYPE.fullmatch(value))):
        raise ValueError(f"{value!r} is not one of Triton's types, such as *fp16, fp32 or i32")
    offset = int(bool(parts["unaligned"]))
    if value.startswith("*"):
        return _Pointer(address=offset, reach_bytes=0 if parts["small"] else _FAR_BYTES)
    return _ALIGNMENT + offset if re.fullmatch(r"[iu](?!1$)\d+", parts["type"]) else 0.0


def _named_type(kind: Any, value: Any) -> Any:
    """Return an argument's type: `value` if it is a type name, or else `kind`.

    `kind` is what Triton inferred from a made-up value of that type, which cannot express types
    such as `i8`.
    """
    if isinstance(value, tuple) and isinstance(kind, tuple):
        return _tuple_like(kind, [_named_type(*pair) for pair in zip(kind, value)])
    return parts["type"] if isinstance(value, str) and (parts := _TYPE.fullmatch(value)) else kind


def _tuple_like(model: Any, members: list[Any]) -> Any:
    return model._make(members) if hasattr(model, "_fields") else tuple(members)


def _error(function: Any, message: str, fix: str | None = None) -> InputError:
    message, position = f"{function.__name__} {message}", position_of_function(function)
    return InputError(Diagnostic("error", "kernel-not-compiled", message, position, fix))
