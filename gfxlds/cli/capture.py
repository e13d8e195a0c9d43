"""`gfxlds capture`: runs the program, and says what became of each of its kernels."""

from __future__ import annotations

import os
import shlex
import signal
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from gfxlds import api
from gfxlds.capture.journal import (
    Autotuned,
    Event,
    Failure,
    Raised,
    Ran,
    Saved,
    Settings,
    Uncompiled,
)
from gfxlds.capture.launches import merged, recorded_launches
from gfxlds.capture.program import run_program
from gfxlds.capture.saving import save_launches
from gfxlds.cli import output
from gfxlds.cli.batch import for_each_file, results_as_json
from gfxlds.cli.inputs import warn_of_no_run, warn_of_slow_run
from gfxlds.cli.streams import show, show_json, tell
from gfxlds.interop.building import installed_version
from gfxlds.interop.driver import refuse_old_triton, triton_missing
from gfxlds.interop.workspace import workspace
from gfxlds.report.build import Report
from gfxlds.report.ranking import SMALL_LAUNCH
from gfxlds.report.records import SCHEMA
from gfxlds.report.terminal.names import short_names
from gfxlds.report.terminal.page import Page, Part, Span
from gfxlds.report.terminal.summary import SummaryRow, summary_page, summary_row
from gfxlds.report.terminal.wording import BAD, FAIR
from gfxlds.support.diagnostics import Diagnostic, InputError, Position
from gfxlds.support.phrases import counted
from gfxlds.support.plain import plain
from gfxlds.support.structs import replace
from gfxlds.target import DEFAULT_TARGET

_STDERR = 2
_SMALL_LAUNCH_NOTE = (
    " This launch leaves most of the chip idle, and may stand for larger ones, so each figure is "
    "the geometric mean of its cycles alone and on a full chip."
)
_HINTS = {
    ("global-out-of-bounds", "load from element"): (
        "if the kernel discards what it reads past a tensor, pass --allow-overreads"
    ),
    ("cannot-run", "has no definition of"): (
        "if torch.compile generated the kernel, TORCH_COMPILE_DISABLE=1 runs the function eagerly"
    ),
    ("step-limit", "past the step limit"): "if the loop does end, pass a higher --step-limit",
    ("cannot-run", "inline assembly"): "--inline-asm takes Python functions for assembly",
}
"""Advice for a failed launch, keyed by the diagnostic's code and a part of its message."""


def capture(options: Namespace) -> int:
    _check_program(options.program)
    _check_folder(options.output)
    if not options.run:
        warn_of_no_run()
    status, events = _run(options)

    folder = Path(options.output)
    files = {e.key: str(folder / f"{e.stem}.ttgir") for e in events if isinstance(e, Saved)}
    failures = [event for event in events if isinstance(event, Failure)]
    faults = list(dict.fromkeys(_in_saved_file(failure, files) for failure in failures))
    faults += dict.fromkeys(event.diagnostic for event in events if isinstance(event, Uncompiled))
    for fault in faults:
        output.complain(fault)
    results = _analyze(list(dict.fromkeys(files.values())), options)
    rankings = list(dict.fromkeys(event for event in events if isinstance(event, Autotuned)))
    if options.json:
        show_json(_as_json(results, files, rankings, faults, status))
    elif results:
        rows_by_key = {key: results[file] for key, file in files.items()}
        show(partial(capture_page, results, rows_by_key, rankings))

    is_excused = not options.run and _failed_only_assertions(status, events)
    ran = {files.get(event.key) for event in events if isinstance(event, Ran)}
    for sentence in (
        _what_was_saved(options, len(results), len(ran)),
        *_how_it_ended(status, is_excused),
        *_hints(failures),
    ):
        output.complain(f"gfxlds capture: {sentence}")
    if status == -signal.SIGINT:
        raise KeyboardInterrupt
    has_died = status != 0 and not is_excused
    if has_died or not results or any(failure.is_fatal for failure in failures):
        return output.FINDING
    return output.FINE


def _check_program(program: Sequence[str]) -> None:
    name = program[1] if program[0] == "-m" else program[0]
    if program[0] == "-m":
        top = name.partition(".")[0]
        if not (top and (PathFinder.find_spec(top, [os.getcwd()]) or _is_installed(top))):
            raise _error(name, "unreadable", "there is no such module")
    elif not (os.path.isfile(name) or os.path.isfile(os.path.join(name, "__main__.py"))):
        fix = f"to run the tests in it: gfxlds capture -m pytest {name}"
        is_folder = os.path.isdir(name)
        raise _error(name, "unreadable", "there is no such script", fix if is_folder else None)
    elif name.endswith((".ttgir", ".mlir")):
        raise _error(name, "wrong-file", "capture runs a Python program", "use `gfxlds report`")
    if not _is_installed("triton"):
        raise triton_missing(name)
    refuse_old_triton(installed_version(), name)


def _is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ValueError:
        return False


def _check_folder(name: str) -> None:
    """Refuse a folder that cannot be written, before the program starts."""
    folder = Path(name).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if name == "-" or not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise _error(name, "unwritable", "cannot write a folder of kernels here")


def _run(options: Namespace) -> tuple[int, list[Event]]:
    """Run the program, and return its exit status and the events that the capture recorded."""
    arguments = options.program if options.program[0] == "-m" else ["--", *options.program]
    with workspace(Path(options.output).absolute()) as space:
        settings = Settings(
            folder=str(space.folder),
            target=options.target or DEFAULT_TARGET.name,
            run=options.run,
            drafts=str(space.drafts),
            allows_overreads=options.allow_overreads,
            step_limit=options.step_limit,
            inline_asm=options.inline_asm,
            jobs=options.jobs,
        )
        stdout = _STDERR if options.json else None  # the JSON has standard output to itself
        status = run_program(arguments, settings, space, warn_of_slow_run, stdout=stdout)
        _save_launches(options.program, settings, space.drafts)
        return status, settings.events()


def _save_launches(program: Sequence[str], settings: Settings, drafts: Path) -> None:
    """Add the launches that the program made to the files of its kernels."""
    launches = recorded_launches(settings.folder)
    # Kernels that Triton tells apart share their files if they have the same TTGIR.
    keys: dict[tuple[str, str], set[str]] = {}
    for event in settings.events():
        if isinstance(event, Saved):
            keys.setdefault((event.stem, event.ttgir_digest), set()).add(event.key)
    place = os.getcwd() if program[0] == "-m" else os.path.realpath(program[0])
    command = shlex.join([place, *program[1:]])
    try:
        for (stem, ttgir_digest), kernels in keys.items():
            made = merged(launch for key in kernels for launch in launches.get(key, ()))
            save_launches(made, command, stem, ttgir_digest, drafts)
    except OSError as error:
        message = f"cannot save the launches: {(error.strerror or str(error)).lower()}"
        fix = "make room here, or choose another folder with -o"
        found = Diagnostic("error", "unwritable", message, Position(str(drafts.parent)), fix)
        settings.record(Failure(found, is_fatal=True))


def _in_saved_file(failure: Failure, files: Mapping[str, str]) -> Diagnostic:
    found, file = failure.diagnostic, files.get(failure.key or "")
    return replace(found, position=replace(found.position, file=file)) if file else found


def _analyze(files: Sequence[str], options: Namespace) -> dict[str, Any]:
    """Analyse each saved kernel, and return the results by file name.

    A result is a table row, the report as a dictionary under `--json`, or a diagnostic if the
    analysis failed.
    """

    def analyze(file: str) -> tuple[Row | dict[str, Any], int]:
        report = api.analyze(Path(file))
        result = report.to_dict() if options.json else row_of(report)
        return result, tell(report.diagnostics, options, is_one_of_many=True)

    # The program decides the exit code.
    results, _ = for_each_file(files, "report", analyze, options.jobs)
    return results


def _as_json(
    results: Mapping[str, Any],
    files: Mapping[str, str],
    rankings: Sequence[Autotuned],
    faults: Sequence[Diagnostic],
    status: int,
) -> dict[str, Any]:
    def configs(ranking: Autotuned) -> Iterator[dict[str, Any]]:
        for (text, key), score in zip(ranking.configs, ranking.scores):
            yield {"config": text, "file": files.get(key or ""), "score": score}

    return {
        "schema": SCHEMA,
        "program_status": status,
        "kernels": results_as_json(results),
        "autotuned": [
            {"name": ranking.name, "unit": ranking.unit, "configs": list(configs(ranking))}
            for ranking in rankings
        ],
        "failures": [{"file": fault.position.file, **plain(fault)} for fault in faults],
    }


def _failed_only_assertions(status: int, events: Sequence[Event]) -> bool:
    raised = [event for event in events if isinstance(event, Raised)]
    return status == 1 and bool(raised) and all(event.is_assertion for event in raised)


def _what_was_saved(options: Namespace, saved: int, ran: int) -> str:
    if not saved:
        return "no kernel was saved"
    executed = f"{ran} ran to the end on the CPU" if options.run else "none was executed"
    return f"saved {counted(saved, 'kernel')} in {options.output}; {executed}"


def _how_it_ended(status: int, is_excused: bool) -> Iterator[str]:
    if is_excused:
        yield "the program failed an assertion, which is to be expected under --no-run"
    elif status > 0:
        yield f"the program exited with {status}"
    elif status < 0:
        yield f"the program ended ({signal.strsignal(-status)})"


def _hints(failures: Sequence[Failure]) -> Iterator[str]:
    faults = [failure.diagnostic for failure in failures]
    for (code, words), hint in _HINTS.items():
        if any(fault.code == code and words in fault.message for fault in faults):
            yield hint
    if any(failure.is_unsupported for failure in failures):
        yield "to save the kernels without executing them, pass --no-run"


def _error(file: str, code: str, message: str, fix: str | None = None) -> InputError:
    return InputError(Diagnostic("error", code, message, Position(file), fix))


class Row(NamedTuple):
    """The figures that the summary tables show for one kernel.

    Keeping only these lets its full report be freed.
    """

    name: str
    summary: SummaryRow
    limited_by: str
    vgprs: int
    flaw: Span


def row_of(report: Report) -> Row:
    flaws: list[str] = []
    if not report.fits:
        flaws.append("overflows LDS")
    if report.registers.spills:
        flaws.append(f"spills {report.registers.spills}")
    return Row(
        name=PurePath(report.file).stem,
        summary=summary_row(report),
        limited_by=report.estimate.limited_by,
        vgprs=report.registers.vgprs,
        flaw=Span(", ".join(flaws), FAIR if report.fits else BAD),
    )


def capture_page(
    files: Mapping[str, Row | Diagnostic],
    by_key: Mapping[str, Row | Diagnostic],
    tuned: Sequence[Autotuned],
    width: int,
) -> Page:
    summaries = {f: row.summary if isinstance(row, Row) else row for f, row in files.items()}
    page = summary_page(summaries, False, width)
    names = short_names(PurePath(file).stem for file in files)
    for ranking in tuned:
        page.heading(f"Configs of {ranking.name}", "the first is launched")
        shared = _shared([text for text, _ in ranking.configs])
        rows: list[tuple[Part, ...]] = []
        for place, ((text, key), score) in enumerate(zip(ranking.configs, ranking.scores), 1):
            config = " ".join(word for word in text.split(" ") if word not in shared)
            if isinstance(row := by_key.get(key or ""), Row):
                scores = "-" if score is None else f"{score:,.0f}", row.limited_by
                name = names[row.name]
                rows.append((str(place), name, config, *scores, str(row.vgprs), row.flaw))
            else:
                flaw = Span("not read" if key else "not compiled", BAD)
                rows.append(("-", "", config, "-", "-", "-", flaw))
        page.table((">", "kernel", "config", ">cycles", "limit", ">VGPRs", ""), rows, indent=0)
        if shared:
            page.paragraph(f"All have {' '.join(shared)}.")
        note = _SMALL_LAUNCH_NOTE if ranking.unit == SMALL_LAUNCH else ""
        basis = f"Ranked by estimated cycles per {ranking.unit}, not by time.{note}"
        page.paragraph(Span(basis, "dim"))
    return page


def _shared(configs: Sequence[str]) -> list[str]:
    """Return the `NAME=VALUE` settings that all of several configs have."""
    first, *others = (text.split(" ") for text in configs)
    return [word for word in first if others and all(word in other for other in others)]
