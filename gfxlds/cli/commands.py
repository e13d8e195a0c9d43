"""The sub-commands of `gfxlds`. Each takes its options and returns its exit code."""

from __future__ import annotations

import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from gfxlds import api
from gfxlds.analysis.findings.disagreement import TRITON_DISAGREES
from gfxlds.analysis.triton.early_dumps import EARLY_STAGE
from gfxlds.api.launches import sharing_launch
from gfxlds.api.sources import Dump, Source, options_for_version, triton_for_edit
from gfxlds.cli import output
from gfxlds.cli.batch import for_each_file, results_as_json
from gfxlds.cli.inputs import input_files, is_batch, load, load_one, only_file
from gfxlds.cli.streams import show, show_json, show_progress, tell
from gfxlds.dialects.common import position_on_line
from gfxlds.passes.pipeline import deciding_passes
from gfxlds.support.codes import RACES
from gfxlds.support.diagnostics import Diagnostic, InputError, Position, texts_of
from gfxlds.support.escapes import one_line
from gfxlds.support.structs import replace

if TYPE_CHECKING:
    from gfxlds.advice.tuning.tuner import Tuning
    from gfxlds.report.build import Report

_T = TypeVar("_T")
_UNRELIABLE = (EARLY_STAGE, TRITON_DISAGREES, "older-triton")


def report(options: Namespace) -> int:
    if is_batch(options):
        return _report_many(options)
    from gfxlds.report.terminal.report import report_page

    analysis = _analyze(load_one(options), options)
    if options.html is not None:
        from gfxlds.report.html import render

        output.write_output(options.html, render(_with_inputs(analysis, options)))
    has_page = not options.json and (options.html, options.output) != ("-", "-")
    if options.json:
        show_json(analysis.to_dict(), options.output)
    elif has_page:
        show(partial(report_page, analysis, show_all=options.all), options.output)
    return tell([*analysis.diagnostics, *_unproved(analysis, options)], options, has_page)


def explain(options: Namespace) -> int:
    from gfxlds.advice.explain.text import explanation_page

    explanation = api.explain(load_one(options), options.line, **_modes(options))
    if options.json:
        show_json(explanation.to_dict(), options.output)
    else:
        show(partial(explanation_page, explanation), options.output)
    return tell(explanation.diagnostics, options, not options.json)


def tune(options: Namespace) -> int:
    from gfxlds.advice.tuning.records import tuning_page

    if options.json and options.output == "-":
        raise _misuse("-", "--json and the TTGIR cannot share standard output", "give -o a file")
    dump = load_one(options)
    if options.kernel:
        dump = replace(dump, arguments=dict(options.arg))
    names = (
        "launch_options",
        "max_lds",
        "keep_occupancy",
        "keep_waits",
        "fewest_cycles",
        "streaming",
        "only",
        "build",
        "grid",
        "args",
        "jobs",
    )
    with show_progress("tuning") as progress:
        tuning = api.tune(
            dump, **{name: getattr(options, name) for name in names}, progress=progress
        )
    if options.output is not None:
        output.write_output(options.output, tuning.ttgir)
    if options.json:
        show_json(tuning.to_dict())
    elif options.patch:
        _show_patch(tuning, dump.filename)
    elif options.output != "-":
        show(partial(tuning_page, tuning))
    _warn_if_unreliable(tuning.before)
    if options.json or options.patch or options.output == "-":  # otherwise the page names them
        for text in texts_of(tuning.races):
            output.complain(text)
    for sentence in tuning.unmet:
        output.complain(Diagnostic("error", "limit-unmet", sentence, Position(dump.filename)))
    return output.FINDING if tuning.unmet or (options.patch and tuning.not_patched) else output.FINE


def _show_patch(tuning: Tuning, file: str) -> None:
    if tuning.not_patched:
        message, fix = f"cannot patch the source: {tuning.not_patched}", tuning.not_patched_fix
        output.complain(Diagnostic("error", "no-patch", message, Position(file), fix))
    elif not tuning.changed:
        output.complain(Diagnostic("remark", "no-patch", "no layout changes", Position(file)))
    elif tuning.patch_folder:
        message = "the source is outside the current folder"
        fix = f"apply the patch with `patch -p1 -d {shlex.quote(tuning.patch_folder)}`"
        output.complain(Diagnostic("remark", "patch-elsewhere", message, Position(file), fix))
    for wait in tuning.waits:
        if wait.not_patched and tuning.patch:
            message = f"the patch leaves this wait as it is: {wait.not_patched}"
            position = position_on_line(tuning.before.module, wait.lines[0])
            output.complain(Diagnostic("remark", "no-patch", message, position, wait.edit))
    if hasattr(sys.stdout, "buffer") and not sys.stdout.isatty():
        sys.stdout.buffer.write(tuning.patch_bytes)  # `patch` needs the file's very bytes
    else:
        lines = (tuning.patch or "").splitlines()
        output.write_stdout("".join(f"{one_line(line.expandtabs())}\n" for line in lines))


def diff(options: Namespace) -> int:
    from gfxlds.report.compare import diff_reports
    from gfxlds.report.terminal.diff import diff_page

    input_files(options)  # refuses an output that is one of them
    dumps = [load(only_file(name), options) for name in options.files]
    before = _analyze(replace(dumps[0], overrides={}), options)
    second = sharing_launch(dumps[-1], dumps[0])
    if inherited := triton_for_edit(second, before.triton):
        second = replace(second, triton=inherited)
    after = _analyze(second, options, options_for_version(dumps[-1], dumps[0]))
    if options.set:
        after = replace(after, file=f"{after.file} with {', '.join(dict(options.set))} replaced")
    changes = diff_reports(before, after)
    if options.json:
        show_json(changes.to_dict(), options.output)
    else:
        show(partial(diff_page, changes), options.output)
    errors = (diagnostic for diagnostic in after.diagnostics if diagnostic.severity == "error")
    counted = sorted(
        dict.fromkeys((*errors, *changes.introduced)), key=lambda diagnostic: diagnostic.line
    )
    _warn_if_unreliable(before, after, told=counted)
    if (after.synchronisation, after.conditions) != (before.synchronisation, before.conditions):
        counted += _unproved(after, options)
    return tell(counted, options, not options.json)


def verify(options: Namespace) -> int:
    def prove(dump: Dump) -> tuple[Any, int]:
        """Return a kernel's verdict as JSON or as text, and its exit code."""
        verdict = api.verify(dump, **_modes(options), assume=options.assume)
        tell(verdict.failures + verdict.warnings, options)
        passes = verdict.ok or (options.allow_unknown and verdict.status == "unknown")
        code = output.FINE if passes else output.FINDING
        if options.json:
            return {"file": dump.filename, **verdict.to_dict()}, code
        if is_batch(options) and not options.all:
            return verdict.summary.partition("\n")[0], code  # the other lines name unchecked ops
        return verdict.summary, code

    if is_batch(options):
        results, code = _for_each_dump(options, prove)
        data = results_as_json(results)
        text = "".join(
            f"{file}: {'not read' if isinstance(result, Diagnostic) else result}\n"
            for file, result in results.items()
        )
    else:
        data, code = prove(load_one(options))
        text = f"{data}\n"
    if options.json:
        show_json(data, options.output)
    else:
        output.write_output(options.output, text)
    return code


def asm(options: Namespace) -> int:
    from gfxlds.execution.assembly import listing

    kernel, diagnostics = api.apply_passes(load_one(options), deciding_passes(**_modes(options)))
    listed = listing(kernel.module)
    if options.json:
        show_json(listed.to_dict(), options.output)
    else:
        output.write_output(options.output, str(listed))
    return tell(diagnostics, options)


def dump(options: Namespace) -> int:
    output.write_output(options.output, load_one(options).text)
    return output.FINE


def capture(options: Namespace) -> int:
    from gfxlds.cli.capture import capture

    return capture(options)


COMMANDS = {f.__name__: f for f in (report, explain, tune, diff, verify, asm, dump, capture)}


def _report_many(options: Namespace) -> int:
    from gfxlds.report.terminal.summary import summary_page, summary_row

    if options.html is not None:
        raise _misuse(options.html, "--html shows one kernel", "pass one .ttgir file")
    if (options.grid or options.args) and len(input_files(options)) > 1:
        fix = "pass one file, or leave them out: a captured kernel has its own launch"
        raise _misuse(options.files[0], "--grid and --arg give the launch of one kernel", fix)

    def summarise(dump: Dump) -> tuple[Any, int]:
        analysis = _analyze(dump, options)
        row = analysis.to_dict() if options.json else summary_row(analysis)
        diagnostics = [*analysis.diagnostics, *_unproved(analysis, options)]
        return row, tell(diagnostics, options, is_one_of_many=True)

    results, code = _for_each_dump(options, summarise)
    if options.json:
        show_json(results_as_json(results), options.output)
    else:
        show(partial(summary_page, results, options.optimize), options.output)
    return code


def _for_each_dump(
    options: Namespace, work: Callable[[Dump], tuple[_T, int]]
) -> tuple[dict[str, _T | Diagnostic], int]:
    def load_and_work(file: str) -> tuple[_T, int]:
        return work(load(file, options))

    files = input_files(options)
    runs_triton = bool(options.kernel) or getattr(options, "build", False)
    return for_each_file(files, options.command, load_and_work, options.jobs, runs_triton)


def _warn_if_unreliable(*reports: Report, told: Sequence[Diagnostic] = ()) -> None:
    """Print the reports' warnings that a dump is not what gfxlds can predict.

    This is for commands that do not print all of a report's warnings. Any in `told` are skipped,
    since the caller prints them.
    """
    for diagnostic in dict.fromkeys(d for report in reports for d in report.diagnostics):
        if diagnostic.code in _UNRELIABLE and diagnostic not in told:
            output.complain(diagnostic)


def _modes(options: Namespace) -> dict[str, Any]:
    return {"optimize": options.optimize, "transposed_loads": options.transposed_loads}


def _analyze(
    dump: Source, options: Namespace, compiler_options: Mapping[str, Any] | None = None
) -> Report:
    names = ("build", "streaming", "compute_cycles", "assume", "grid", "args")
    given = {name: getattr(options, name) for name in names}
    return api.analyze(dump, **_modes(options), **given, options=compiler_options)


def _with_inputs(analysis: Report, options: Namespace) -> Report:
    """Return a report whose page repeats this command line's input in its `explain` commands."""
    if not analysis.explainer or not (options.kernel or options.files == ["-"]):
        return analysis
    inputs = [*options.files]
    if options.kernel:
        inputs += ["--kernel", options.kernel]
        inputs += [f"--arg={name}={value}" for name, value in options.arg]
        inputs += ["--target", analysis.target, *([] if options.run else ["--no-run"])]
    return replace(analysis, explainer=analysis.explainer._replace(inputs=tuple(inputs)))


def _unproved(analysis: Report, options: Namespace) -> list[Diagnostic]:
    """Return an error if `--fail-on` asks about races, and they are neither found nor ruled out."""
    is_asked = not {*RACES, "warning"}.isdisjoint(options.fail_on)
    if not is_asked or analysis.synchronisation in ("proved", "failed"):
        return []
    if analysis.unchecked:
        line, why = analysis.unchecked[0].line, analysis.unchecked[0].reason
    else:
        line, why = 1, f"it is safe only if {' and '.join(analysis.conditions)}"
    message = f"the kernel is not proved free of races: {why}"
    fix = "`gfxlds verify` gives the details; use --assume to state what is true of the arguments"
    return [
        Diagnostic("error", "not-proved", message, position_on_line(analysis.module, line), fix)
    ]


def _misuse(file: str, message: str, fix: str) -> InputError:
    return InputError(Diagnostic("error", "usage", message, Position(file), fix))
