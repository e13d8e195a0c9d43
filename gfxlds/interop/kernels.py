"""Compiling a `triton.jit` or Gluon function for a chip. This needs Triton, but no GPU."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from threading import Lock
from typing import Any

from gfxlds.interop.binding import bind
from gfxlds.interop.driver import answering_for, import_triton
from gfxlds.interop.refusals import position_of_function, refusal
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.target import DEFAULT_TARGET, target_named

_KNOBS = Lock()
"""Triton's settings are global, so one thread at a time may change and restore them."""


def compile_kernel(
    kernel: Any,
    arguments: Mapping[str, Any] | None = None,
    *,
    target: str = DEFAULT_TARGET.name,
    **options: Any,
) -> Any:
    """Triton's compiled kernel, which every function of gfxlds takes as a source.

    `arguments` gives each parameter what a launch would, and is specialised as there. A numpy
    array may stand for a tensor, and a type (`"*fp16"`, `"i32"`) for any value. A parameter that is
    left out takes its default, its annotation, or else `i32`. A type counts as a multiple of 16
    unless it ends in `?`. `"*fp16<2G"` points into less than 2 GiB, which lets Triton use buffer
    ops. `options` are Triton's, such as `num_warps`.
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
        found = refusal(function.__name__, position_of_function(function), error)
        notes = [f"taken for i32, as no type was given: {', '.join(assumed)}"] * bool(assumed)
        raise InputError(replace(found, notes=(*found.notes, *notes))) from error


def jit_function(kernel: Any) -> Any:
    """The function under any `autotune` and `heuristics`; None if there is none."""
    runtime = import_triton().runtime
    while isinstance(kernel, runtime.KernelInterface) and not isinstance(
        kernel, runtime.JITFunction
    ):
        kernel = getattr(kernel, "fn", None)
    return kernel if isinstance(kernel, runtime.JITFunction) else None
