"""The functions that `import gfxlds` offers. Each imports only what it needs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from xdsl.dialects.builtin import ModuleOp

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.api.checks import bad_argument, whole_number
from gfxlds.api.launches import (
    Arguments,
    Grid,
    find_launch,
    launch_of,
    sharing_launch,
    signature_of,
)
from gfxlds.api.sources import (
    Dump,
    Source,
    earlier_build,
    options_for_version,
    parse_source,
    read,
    read_once,
    settings_of,
    triton_for_edit,
)
from gfxlds.api.tuning import tune as tune
from gfxlds.dialects.syntax import print_module
from gfxlds.dialects.syntax.copying import PrintedModule
from gfxlds.interop.earlier_builds import EarlierBuild
from gfxlds.passes.base import LdsPass
from gfxlds.passes.pipeline import all_passes, deciding_passes, run_passes
from gfxlds.support.collector import collector_paused
from gfxlds.support.diagnostics import Diagnostic, InputError, collecting
from gfxlds.support.structs import replace

if TYPE_CHECKING:
    from gfxlds.advice.explain import Explanation
    from gfxlds.analysis.performance.launch_model import Estimate
    from gfxlds.analysis.performance.registers import Registers
    from gfxlds.execution.proof import Verdict
    from gfxlds.execution.runtime import Executable, Totals
    from gfxlds.report.build import Report
    from gfxlds.report.compare import Diff
    from gfxlds.report.records import Explainer
    from gfxlds.report.terminal.page import Page


@dataclass(frozen=True)
class Program:
    """A lowered module, with the warnings and remarks of its passes. `str` gives its IR."""

    module: ModuleOp
    diagnostics: tuple[Diagnostic, ...]

    def __str__(self) -> str:
        return print_module(self.module)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored_program, (PrintedModule.of(self.module), self.diagnostics)


def _restored_program(printed: PrintedModule, diagnostics: tuple[Diagnostic, ...]) -> Program:
    return Program(printed.parse(), diagnostics)


def parse(source: Source, *, triton: str | None = None) -> ModuleOp:
    """Return a kernel as an xDSL module, ready for a pass pipeline of your own."""
    with collecting():
        return parse_source(source, triton)


def compile(
    source: Source,
    optimize: bool = False,
    *,
    transposed_loads: bool = True,
    triton: str | None = None,
) -> Program:
    """Allocate LDS, select instructions and lower a kernel. An error raises `InputError`."""
    kernel, diagnostics = _without_errors(source, all_passes(optimize, transposed_loads), triton)
    return Program(kernel.module, tuple(diagnostics))


@collector_paused()
def analyze(
    source: Source,
    optimize: bool = False,
    *,
    transposed_loads: bool = True,
    overrides: Mapping[str, str] | None = None,
    build: bool = False,
    streaming: bool = False,
    compute_cycles: int | None = None,
    options: Mapping[str, Any] | None = None,
    assume: Iterable[str] = (),
    grid: Grid | None = None,
    args: Arguments | None = None,
    triton: str | None = None,
) -> Report:
    """Return a report of a kernel's LDS buffers, and each access's instructions and cost.

    `overrides` gives layout aliases new values, as in `{"#shared": "#ttg.padded_shared<...>"}`.
    `build` compiles the kernel with Triton to get its VGPR count. `streaming` says that no global
    byte is reused. `compute_cycles` is how long one loop iteration computes while its tiles are
    fetched. `options` gives Triton's compiler options, such as `waves_per_eu`, if the source does
    not record them. `assume` has conditions on the arguments, as for `verify`.

    `grid` and `args` give the launch, as for `run`, but a shape or a number of elements may stand
    for an array. By default it is the largest launch that `gfxlds capture` recorded for the dump.

    `triton` is the version of Triton to predict, such as "3.7". By default it is the one that was
    recorded with the source, or else a guess from its syntax.
    """
    from gfxlds.analysis.findings.checks import KernelFacts
    from gfxlds.report.build import build_report

    source = original = read_once(source)
    if overrides:
        if not all(isinstance(part, str) for pair in overrides.items() for part in pair):  # pyright: ignore
            raise bad_argument("overrides must give each alias's name its new TTGIR text")
        chosen = source.triton if isinstance(source, Dump) else None
        source = Dump(*read(source), overrides, earlier_build(source), triton=chosen)
    if compute_cycles is not None:
        compute_cycles = whole_number(compute_cycles, "compute_cycles must be positive", least=1)
    passes = deciding_passes(optimize, transposed_loads)
    kernel, diagnostics = apply_passes(source, passes, triton)
    signature = signature_of(original, kernel.module)
    launch = find_launch(original, signature, grid, args)
    earlier = earlier_build(source).with_options(options)
    if optimize:
        registers, why_estimated = None, "Triton cannot build the optimized kernel"
    else:
        registers, why_estimated = _built_registers(source, kernel, earlier, build)
    if registers and registers.lds_bytes not in (None, kernel.triton_lds_bytes):
        kernel, diagnostics = apply_passes(source, passes, triton, registers.lds_bytes)
    if registers and not transposed_loads and registers.has_transposed_loads(kernel.target):
        registers, why_estimated = None, "Triton's build has transposed loads"
    waves_per_eu = earlier.options.get("waves_per_eu")
    facts = KernelFacts(
        registers, bool(streaming), compute_cycles, waves_per_eu, why_estimated, _conditions(assume)
    )
    facts = replace(facts, launch=launch, signature=signature)
    report = build_report(kernel, diagnostics, optimize, facts)
    return replace(report, explainer=_explainer(source, report.file, transposed_loads, triton))


def _explainer(source: Source, file: str, transposed_loads: bool, triton: str | None) -> Explainer:
    from gfxlds.report.records import Explainer

    dump = source if isinstance(source, Dump) else Dump("", file)
    inputs = (file,) if os.path.isfile(file) and not isinstance(source, ModuleOp) else ()
    return Explainer(_add_advice, inputs, dump.overrides, transposed_loads, triton or dump.triton)


@collector_paused()
def _add_advice(page: Page, report: Report, line: int, transposed_loads: bool) -> None:
    from gfxlds.advice.explain import explain_line
    from gfxlds.advice.explain.text import add_advice

    add_advice(page, explain_line(report, line, transposed_loads))


def estimate(
    source: Source | Report,
    grid: Grid | None = None,
    args: Arguments | None = None,
    *,
    triton: str | None = None,
) -> Estimate:
    """Estimate the cycles of a whole launch, and say what limits it.

    `grid` and `args` are as for `analyze`. Pass a `Report` to ask about many launches of one
    kernel without analysing it again.
    """
    from gfxlds.analysis.performance.launch_model import LaunchModel
    from gfxlds.report.build import Report

    if not isinstance(source, Report):
        report = analyze(source, grid=grid, args=args, triton=triton)
    elif triton is None:
        report = source
    else:
        raise bad_argument("a Report is already for one version of Triton; pass triton to analyze")
    if report.launch and (report is not source or (grid is None and args is None)):
        return report.launch
    signature = report.signature or signature_of(None, report.module)
    launch = launch_of(signature, report.given_launch, grid, args)
    return LaunchModel(report.analysed.model(report).work, launch, report.streaming).estimate


@collector_paused()
def explain(
    source: Source,
    line: int,
    optimize: bool = False,
    *,
    transposed_loads: bool = True,
    triton: str | None = None,
) -> Explanation:
    """Explain how the LDS access on a line gets its instructions, and suggest fixes.

    `line` is looked up in the TTGIR first, and then in the kernel's Python source.
    """
    from gfxlds.advice.explain import explain_line

    line = whole_number(line, "line must be a line number")
    report = analyze(source, optimize, transposed_loads=transposed_loads, triton=triton)
    return explain_line(report, line, transposed_loads)


def diff(
    before: Source,
    after: Source,
    optimize: bool = False,
    *,
    build: bool = False,
    grid: Grid | None = None,
    args: Arguments | None = None,
    triton: str | None = None,
) -> Diff:
    """Compare two versions of a kernel.

    `grid` and `args`, as for `analyze`, apply to both. By default each has its own captured launch.
    """
    from gfxlds.report.compare import diff_reports

    before, after = read_once(before), read_once(after)
    analyze_version = partial(analyze, optimize=optimize, build=build, grid=grid, args=args)
    old = analyze_version(before, triton=triton)
    new = analyze_version(
        sharing_launch(after, before),
        options=options_for_version(after, before),
        triton=triton or triton_for_edit(after, old.triton),
    )
    return diff_reports(old, new)


def analyze_kernel(
    kernel: Any, arguments: Mapping[str, Any] | None = None, optimize: bool = False, **options: Any
) -> Report:
    """Compile a `triton.jit` or Gluon function as `compile_kernel` does, and analyse it."""
    from gfxlds.interop.kernels import compile_kernel

    return analyze(compile_kernel(kernel, arguments, **options), optimize)


@collector_paused()
def verify(
    source: Source,
    optimize: bool = False,
    *,
    transposed_loads: bool = True,
    assume: Iterable[str] = (),
    triton: str | None = None,
) -> Verdict:
    """Prove that each access moves what its layouts promise, and that nothing races or hangs.

    The proof is for every input that meets the conditions in `assume`, such as `"K >= 128"`.
    """
    from gfxlds.execution.proof import verify_kernel

    conditions = _conditions(assume)
    kernel, diagnostics = apply_passes(source, deciding_passes(optimize, transposed_loads), triton)
    return verify_kernel(kernel, diagnostics, conditions)


def run(
    source: Source,
    grid: int | Sequence[int],
    args: Sequence[Any] | Mapping[str, Any],
    optimize: bool = False,
    *,
    step_limit: int | None = None,
    progress: bool | Callable[[int, int], None] | None = None,
    inline_asm: Mapping[str, Callable[..., Any]] | None = None,
    program_id: int | Sequence[int] | None = None,
    triton: str | None = None,
) -> Totals:
    """Run the lowered kernel on the CPU.

    Arrays and tensors in `args` are written in place, unless the kernel faults. `inline_asm` maps a
    substring of each piece of inline assembly to a Python function that stands in for it. If
    `program_id` is given, only that program of the grid runs, as when a witness is replayed.
    """
    from gfxlds.execution.runtime import STEP_LIMIT
    from gfxlds.interop.launches import given_arguments

    lowered = executable(source, optimize, inline_asm, triton)
    limit = STEP_LIMIT if step_limit is None else step_limit
    return lowered.launch(
        grid, given_arguments(source, args), limit, progress, program_id=program_id
    )


def executable(
    source: Source,
    optimize: bool = False,
    inline_asm: Mapping[str, Callable[..., Any]] | None = None,
    triton: str | None = None,
) -> Executable:
    """Lower a kernel once, so that it can be launched many times."""
    from gfxlds.execution.runtime import Executable

    *before_lowering, _ = all_passes(optimize)
    kernel, _ = _without_errors(source, before_lowering, triton)
    return Executable(kernel, inline_asm)


@collector_paused()
def apply_passes(
    source: Source,
    passes: Iterable[LdsPass],
    triton: str | None = None,
    built_lds_bytes: int | None = None,
) -> tuple[LdsKernel, list[Diagnostic]]:
    """Parse a source and run passes on it. Return the kernel, and all the diagnostics.

    `built_lds_bytes` is the total of LDS in a new build, which outranks any that was recorded.
    """
    source = read_once(source)
    with collecting() as from_parsing:
        module = parse_source(source, triton)
    total = earlier_build(source).lds_bytes if built_lds_bytes is None else built_lds_bytes
    kernel, from_passes = run_passes(module, passes, partial(settings_of, source, module), total)
    return kernel, from_parsing + from_passes


def _built_registers(
    source: Source, kernel: LdsKernel, earlier: EarlierBuild, build: bool
) -> tuple[Registers | None, str | None]:
    """Return the register counts from Triton's compilation, and why they are missing.

    Either may be None. A reason is given only if the assembly beside the TTGIR file is out of date.
    With `build`, Triton compiles the kernel unless the `earlier` build's counts are certain to
    apply.
    """
    registers = earlier.registers(kernel.module, kernel.warps)
    if build and not (registers and earlier.is_certain):
        from gfxlds.interop import building

        return building.build(parse(source, triton=kernel.triton.version), earlier.options), None
    if earlier.is_stale:
        return None, "the .amdgcn beside the dump is out of date, and --build asks Triton"
    return registers, None


def _without_errors(
    source: Source, passes: Iterable[LdsPass], triton: str | None
) -> tuple[LdsKernel, list[Diagnostic]]:
    """Apply passes to a source, and raise `InputError` for the first error that they report."""
    kernel, diagnostics = apply_passes(source, passes, triton)
    for diagnostic in diagnostics:
        if diagnostic.severity == "error":
            raise InputError(diagnostic)
    return kernel, diagnostics


def _conditions(assume: object) -> list[str]:
    texts = (
        list(assume) if isinstance(assume, Iterable) and not isinstance(assume, str) else [assume]
    )
    if not all(isinstance(text, str) for text in texts):
        raise bad_argument(
            f"assume must be a list of conditions such as 'K >= 128', not {assume!r}"
        )
    return cast(list[str], texts)
