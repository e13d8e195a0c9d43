"""From sample values and names of types to a kernel's source, by Triton's own binder."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from gfxlds.interop.refusals import position_of_function
from gfxlds.support.diagnostics import Diagnostic, InputError

_TYPE = re.compile(r"(?P<type>.+?)(?P<small><2G)?(?P<unaligned>\?)?")
_ALIGNMENT, _FAR_BYTES = 16, 1 << 31


@dataclass(frozen=True)
class Binding:
    source: Any
    options: dict[str, Any]
    assumed: list[str]
    """The parameters whose type nothing states."""


@dataclass(frozen=True)
class _Pointer:
    """What Triton asks of a tensor."""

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
    """As if each argument and option were a keyword of a launch. `kernel` wraps `function`."""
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
        (kind if param.is_constexpr else _as_spelt(kind, given.get(name)), hints)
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
    with suppress(KeyError, TypeError, ValueError, IndexError, AssertionError):
        parts = _TYPE.fullmatch(text)
        return bool(parts and import_module("triton.language").str_to_ty(parts["type"], None))
    return False


def _heuristic_values(kernel: Any, function: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that follow from real values. A type's name says too little to decide one."""
    known = {p.name: p.default for p in function.params if p.has_default} | dict(given)
    constant = {param.name for param in function.params if param.is_constexpr}
    known = {n: v for n, v in known.items() if n in constant or not isinstance(v, str)}
    found: dict[str, Any] = {}
    while kernel is not function:
        for name, heuristic in getattr(kernel, "values", {}).items():
            if name not in given and name in function.arg_names:
                with suppress(KeyError, AttributeError):
                    found[name] = heuristic(known | found)
        kernel = kernel.fn
    return found


def _in_order(function: Any, samples: Mapping[str, Any]) -> list[Any]:
    """The parameters up to a `*args`, which cannot be passed by name."""
    found: list[Any] = []
    for name, param in function.signature.parameters.items():
        if param.kind is param.VAR_POSITIONAL:
            rest = samples[name]
            return [*found, *(rest if isinstance(rest, tuple) else [rest])]
        if param.kind is not param.KEYWORD_ONLY:
            found.append(samples.get(name, param.default))
    return found


def _by_keyword(function: Any, samples: Mapping[str, Any]) -> dict[str, Any]:
    params = function.signature.parameters
    return {n: v for n, v in samples.items() if params[n].kind is params[n].KEYWORD_ONLY}


def _sample(value: Any) -> Any:
    """A value that a launch could pass."""
    if isinstance(value, tuple):
        return _tuple_like(value, [_sample(each) for each in value])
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


def _as_spelt(kind: Any, value: Any) -> Any:
    """No sample has a type such as `i8`, so the binder's answer gives way to the name."""
    if isinstance(value, tuple) and isinstance(kind, tuple):
        return _tuple_like(kind, [_as_spelt(*pair) for pair in zip(kind, value)])
    return parts["type"] if isinstance(value, str) and (parts := _TYPE.fullmatch(value)) else kind


def _tuple_like(model: Any, members: list[Any]) -> Any:
    return model._make(members) if hasattr(model, "_fields") else tuple(members)


def _error(function: Any, message: str, fix: str | None = None) -> InputError:
    message, position = f"{function.__name__} {message}", position_of_function(function)
    return InputError(Diagnostic("error", "kernel-not-compiled", message, position, fix))
