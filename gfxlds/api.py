"""The functions that `import gfxlds` offers. Each imports only what it needs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from gfxlds.diagnostics import Diagnostic, InputError, Position, collecting
from gfxlds.dialects import context
from gfxlds.passes.pipeline import all_passes, deciding_passes
from gfxlds.syntax import parse_module, print_module, read_source

if TYPE_CHECKING:
    from gfxlds.proof import Verdict
    from gfxlds.report.records import Report
    from gfxlds.runtime import Totals


class CompiledKernel(Protocol):
    """What `triton.compile` and a kernel launch return."""

    @property
    def asm(self) -> Mapping[str, Any]: ...


Source = str | bytes | os.PathLike[str] | CompiledKernel
"""TTGIR text, the bytes of a file of it, its path, or a kernel that Triton has compiled."""


@dataclass(frozen=True)
class Program:
    """A lowered module. `str` gives its IR."""

    module: ModuleOp
    diagnostics: tuple[Diagnostic, ...]
    """Warnings and remarks."""

    def __str__(self) -> str:
        return print_module(self.module)


def parse(source: Source) -> ModuleOp:
    """The kernel as an xDSL module, ready for a pass pipeline of your own."""
    with collecting():
        return parse_module(*read(source))


def compile(source: Source, optimize: bool = False, *, transposed_loads: bool = True) -> Program:
    """Allocate, select and lower. An error, such as too much LDS, raises `InputError`."""
    module, diagnostics = _through(source, all_passes(optimize, transposed_loads))
    for diagnostic in diagnostics:
        if diagnostic.severity == "error":
            raise InputError(diagnostic)
    return Program(module, tuple(diagnostics))


def analyze(source: Source, optimize: bool = False, *, transposed_loads: bool = True) -> Report:
    """Who owns the LDS, what each access becomes, and what it costs."""
    from gfxlds.report.build import build_report

    return build_report(*_through(source, deciding_passes(optimize, transposed_loads)), optimize)


def verify(source: Source, optimize: bool = False, *, transposed_loads: bool = True) -> Verdict:
    """Prove that each lowered access moves the elements that its layouts promise."""
    from gfxlds.proof import verify_module

    module, _ = _through(source, deciding_passes(optimize, transposed_loads))
    return verify_module(module)


def run(
    source: Source,
    grid: int | Sequence[int],
    args: Sequence[Any] | Mapping[str, Any],
    optimize: bool = False,
    *,
    step_limit: int | None = None,
    progress: bool | Callable[[int, int], None] | None = None,
) -> Totals:
    """Run the lowered kernel on the CPU. Arrays are written in place, unless it faults."""
    from gfxlds.runtime import STEP_LIMIT, run_module

    module = compile(source, optimize).module
    limit = STEP_LIMIT if step_limit is None else step_limit
    return run_module(module, grid, args, step_limit=limit, progress=progress)


def read(source: Source) -> tuple[str, str]:
    """The TTGIR of any kind of source, and the name by which diagnostics refer to it."""
    if isinstance(source, str):
        if "\n" not in source and source.endswith((".ttgir", ".mlir")):
            raise _not_a_source("a str is read as TTGIR text", f"pass pathlib.Path({source!r})")
        return source, "<input>"
    if isinstance(source, bytes):
        return read_source(source), "<input>"
    if isinstance(source, os.PathLike):
        return read_source(Path(source)), os.fspath(source)
    stages = getattr(source, "asm", None)
    if isinstance(stages, Mapping) and isinstance(text := stages.get("ttgir"), str):
        return text, f"<{getattr(source, 'name', 'kernel')}.ttgir>"
    raise _not_a_source(
        f"cannot read a kernel from this {type(source).__name__}",
        "pass TTGIR text, a pathlib.Path, or what triton.compile returns",
    )


def _through(source: Source, passes: Iterable[ModulePass]) -> tuple[ModuleOp, list[Diagnostic]]:
    with collecting() as found:
        module, ctx = parse_module(*read(source)), context()
        for each in passes:
            each.apply(ctx, module)
    return module, found


def _not_a_source(message: str, fix: str) -> InputError:
    return InputError(Diagnostic("error", "wrong-file", message, Position(), fix))
