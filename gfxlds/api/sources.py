"""The kinds of source that the API takes, and how each is read."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from xdsl.dialects.builtin import ModuleOp

from gfxlds.dialects.common import position_of, set_triton_version
from gfxlds.dialects.syntax import parse_module, print_module, read_source
from gfxlds.dialects.syntax.copying import clone_module
from gfxlds.dialects.syntax.versions import could_be_from
from gfxlds.interop.earlier_builds import EarlierBuild
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.support.launches import Launch
from gfxlds.support.settings import Settings
from gfxlds.target.prediction import Prediction


class CompiledKernel(Protocol):
    """A kernel that `triton.compile` or a launch has returned."""

    @property
    def asm(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class Dump:
    """TTGIR text, with the file name for diagnostics and any overrides of its layout aliases."""

    text: str
    filename: str
    overrides: Mapping[str, str] = field(default_factory=dict[str, str])
    build: EarlierBuild | None = None
    """The results and options of an earlier compilation of this text by Triton.

    If None, they are looked for in the files beside `filename`.
    """
    arguments: Mapping[str, str] | None = None
    """The command line's `--arg` values, if gfxlds compiled the kernel from Python itself."""
    samples: Mapping[str, int | float] = field(default_factory=dict[str, int | float])
    """The numbers among those values, which are also the arguments of a launch."""
    launch: Launch | None = None
    """The launch that was captured. If None, it is looked for in the file beside `filename`."""
    captured_as: str | None = None
    """The dump whose captured launch applies, if that is another file than `filename`."""
    allows_unknown_constants: bool = True
    """Whether a launch's arguments may name a constexpr of which there is no record.

    On the command line they may not, since `--arg BLOCK=64` would seem to change the kernel.
    """
    triton: str | None = None
    """The version of Triton that the user chose, which overrules any that was recorded."""


Source = str | bytes | os.PathLike[str] | CompiledKernel | Dump | ModuleOp
"""TTGIR text, its bytes, its path, a kernel that Triton has compiled, or a module."""


def read_once(source: Source) -> Source:
    """Return a path as a `Dump` of its text, and any other source as it is.

    A caller that looks at a source several times must not read it again, since it may be a pipe.
    """
    return Dump(*read(source)) if isinstance(source, os.PathLike) else source


def parse_source(source: Source, triton: str | None = None) -> ModuleOp:
    """Return a source as a module that the caller may change.

    The module is for the version `triton`, or else for the one that was recorded with the source.
    """
    if triton is not None:
        triton = Prediction.chosen(triton).version
    if isinstance(source, ModuleOp):  # the caller's own stays as it is
        from gfxlds.dialects.edited import verify_edited

        verify_edited(source)
        module = clone_module(source)
        if triton:
            set_triton_version(module, triton)
        return module
    source = read_once(source)
    text, filename = read(source)
    triton = triton or _recorded_version(source)
    if isinstance(source, Dump) and source.overrides:
        from gfxlds.dialects.syntax.overrides import parse_with_overrides

        return parse_with_overrides(text, filename, source.overrides, triton)
    return parse_module(text, filename, triton=triton)


def _recorded_version(source: Source) -> str | None:
    if not isinstance(source, Dump):
        return earlier_build(source).version
    # Without the text, the assembly is neither read nor hashed.
    return (
        source.triton or (source.build or EarlierBuild.beside(Path(source.filename), None)).version
    )


def triton_for_edit(source: Source, original: Prediction) -> str | None:
    """Return the version of Triton that an edited copy takes from its original, or None.

    It takes none if it has a version of its own, or another release's syntax.
    """
    if not original.version or _recorded_version(source):
        return None
    return original.version if could_be_from(read(source)[0], original.version) else None


def read(source: Source) -> tuple[str, str]:
    """Return the TTGIR of any kind of source, and the name by which diagnostics refer to it."""
    if isinstance(source, Dump):
        return source.text, source.filename
    if isinstance(source, ModuleOp):
        return print_module(source), position_of(source).file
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
        "pass TTGIR text, a pathlib.Path, or what triton.compile or gfxlds.parse returns",
    )


def earlier_build(source: Source) -> EarlierBuild:
    """Return what is known of the build that Triton has already made of a source."""
    if isinstance(source, ModuleOp):  # it may have been changed since it was read
        return EarlierBuild.beside(Path(position_of(source).file), None)
    source = read_once(source)
    if isinstance(source, Dump):
        build = source.build or EarlierBuild.beside(Path(source.filename), source.text)
        return build.after_edit() if source.overrides else build
    return EarlierBuild() if isinstance(source, str | bytes) else EarlierBuild.of_compiled(source)


def settings_of(source: Source, module: ModuleOp) -> Settings:
    """Return the options and constexprs that were recorded for a source, parsed as `module`."""
    from gfxlds.advice.tuning.editing.launch import recorded_launch

    # A path may be a pipe, so it is not read again.
    options = earlier_build(module if isinstance(source, os.PathLike) else source).options
    return Settings(options, recorded_launch(source, position_of(module).file).constants)


def options_for_version(source: Source, original: Source) -> Mapping[str, Any]:
    """Return the Triton compiler options recorded for `source`, an edited copy of `original`.

    If it has none, return those of `original`.
    """
    return earlier_build(source).options or earlier_build(original).options


def _not_a_source(message: str, fix: str) -> InputError:
    return InputError(Diagnostic("error", "wrong-file", message, Position(), fix))
