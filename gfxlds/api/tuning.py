"""`gfxlds.tune`, which gathers what the tuner needs from a source and from Triton."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from gfxlds.analysis.findings.disagreement import disagreement_warning
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.api.checks import bad_argument, whole_number
from gfxlds.api.launches import Arguments, Grid, find_launch, signature_of
from gfxlds.api.sources import Dump, Source, earlier_build, parse_source, read_once
from gfxlds.dialects.common import error_at, origin_of, position_of, set_triton_version, target_of
from gfxlds.support.captures import DIGEST_FIELDS, is_as_captured, read_beside, read_description
from gfxlds.support.diagnostics import collecting
from gfxlds.support.structs import replace

if TYPE_CHECKING:
    from gfxlds.advice.tuning.tuner import Request, Tuning
    from gfxlds.interop.builder import Builder


def tune(
    source: Source,
    fewest_cycles: bool = False,
    *,
    launch_options: bool = False,
    max_lds: int | None = None,
    keep_occupancy: bool = False,
    streaming: bool = False,
    only: Iterable[str] = (),
    keep_arguments: bool = False,
    keep_waits: bool = False,
    build: bool | None = None,
    options: Mapping[str, Any] | None = None,
    progress: Callable[[int, int], None] | None = None,
    grid: Grid | None = None,
    args: Arguments | None = None,
    triton: str | None = None,
    jobs: int | None = None,
) -> Tuning:
    """Find better layouts that cause no regression, and return them as TTGIR and as Gluon.

    `max_lds` is in bytes, and `only` names the buffers and dots that may change. With
    `keep_arguments`, a tensor descriptor that the host passes in keeps its layout. Waits get their
    highest safe counts, unless `keep_waits` or `only` is given. `build` says whether to check the
    best candidates by compiling them with Triton, using its compiler `options`. By default they are
    checked if Triton is installed. `grid` and `args` give the launch, and `triton` the version,
    as for `analyze`. Triton compiles up to `jobs` versions at once, by default one for each core.
    The result is the same for any number.

    With `launch_options`, Triton also compiles a `triton.jit` kernel with other values of
    `num_warps`, `num_stages`, `waves_per_eu`, `kpack` and `matrix_instr_nonkdim`.
    """
    from gfxlds.advice.tuning.editing.launch import recorded_launch
    from gfxlds.advice.tuning.tuner import Request, tune_module
    from gfxlds.analysis.findings.checks import KernelFacts
    from gfxlds.interop import building
    from gfxlds.interop.builder import Builder
    from gfxlds.support.pool import usable_cores

    jobs = usable_cores() if jobs is None else whole_number(jobs, "jobs must be positive", least=1)
    if max_lds is not None:
        max_lds = whole_number(max_lds, "max_lds must be a number of bytes", least=0)
    only = [only] if isinstance(only, str) else list(only)
    if launch_options and (fewest_cycles or only or build is False):
        raise bad_argument("launch_options cannot go with fewest_cycles, only or build=False")
    source = read_once(source)
    with collecting(), Builder(jobs) as builder:
        module = parse_source(source, triton)
        if build:
            building.require_triton(module)
        earlier = earlier_build(source).with_options(options)
        registers = earlier.registers(module, LdsKernel(module).warps)
        signature = signature_of(source, module)
        facts = KernelFacts(
            registers,
            bool(streaming),
            waves_per_eu=earlier.options.get("waves_per_eu"),
            launch=find_launch(source, signature, grid, args),
            signature=signature,
        )
        why_not = None if build else "builds are turned off"
        if build is None:
            why_not = building.why_not_buildable(module)
        request = Request(
            facts,
            why_not or partial(builder.build, options=earlier.options),
            max_lds,
            keep_occupancy,
            fewest_cycles,
            only,
            keep_arguments,
            recorded_launch(source, position_of(module).file),
            keep_waits,
            lambda likely: builder.expect(zip(likely, repeat(earlier.options))),
        )
        if launch_options:
            tuning = _tune_with_options(source, module, request, earlier.options, builder, progress)
        else:
            tuning = tune_module(module, request, progress)
    before = tuning.before
    if earlier.lds_bytes is None or earlier.lds_bytes == before.lds_bytes:
        return tuning
    diagnostics = (disagreement_warning(before.module, earlier.lds_bytes), *before.diagnostics)
    return replace(tuning, before=replace(before, diagnostics=diagnostics))


def _tune_with_options(
    source: Source,
    module: ModuleOp,
    request: Request,
    options: Mapping[str, Any],
    builder: Builder,
    progress: Callable[[int, int], None] | None,
) -> Tuning:
    from gfxlds.advice.launch_options.search import Compiler, tune_launch_options
    from gfxlds.interop import building

    ttir = _ttir_of(source, module)
    installed, predicted = building.require_triton(module), origin_of(module).triton
    if predicted.is_guess:  # the search checks that this Triton makes the same kernel again
        set_triton_version(module, building.installed_version() or installed.version)
    elif predicted.release != installed:
        message = f"the kernel is for {predicted}, so {installed} cannot try its launch options"
        fix = "use the Triton that made the dump, or capture the kernel again with this one"
        raise error_at(module, message, "no-ttir", fix)
    to_ttgir = partial(building.ttgir_of_configs, ttir, target_of(module), jobs=builder.jobs)
    compiler = Compiler(options, to_ttgir, builder.build, builder.expect)
    return tune_launch_options(module, request, compiler, progress)


def _ttir_of(source: Source, module: ModuleOp) -> str:
    """Return the TTIR from which Triton made a source, or raise `InputError`."""
    from gfxlds.analysis.races.calls import is_gluon

    if is_gluon(module):
        message = "this is a Gluon kernel, whose source fixes its warps, stages and layouts"
        raise error_at(module, message, "no-ttir", "tune it without --launch-options")
    if isinstance(source, Dump) and source.overrides:
        message = "Triton chooses new layouts for each config, so those of --set would be lost"
        raise error_at(module, message, "usage", "leave out --set or --launch-options")
    if ttir := earlier_build(source).ttir:
        return ttir
    dump = Path(position_of(module).file)
    if not (ttir := read_beside(dump, ".ttir")):
        message = "trying launch options needs the kernel's TTIR, and no .ttir file is beside it"
        fix = "pass a dump from `gfxlds capture` or Triton's cache, or a Python file with --kernel"
        raise error_at(module, message, "no-ttir", fix)
    description = read_description(dump)
    for suffix, text in (".ttir", ttir), (".ttgir", read_beside(dump, dump.suffix)):
        if DIGEST_FIELDS[suffix] in description and not is_as_captured(text, suffix, description):
            message = f"the .ttir file may not match the dump: the {suffix} changed after capture"
            raise error_at(module, message, "no-ttir", "capture the kernel again")
    return ttir
