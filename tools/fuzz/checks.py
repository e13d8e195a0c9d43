"""What must hold for any text at all. A check raises Broken, or whatever escaped from gfxlds."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from random import Random

import numpy as np
from xdsl.dialects.builtin import ModuleOp

import gfxlds
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.api import apply_passes
from gfxlds.dialects import context, tt
from gfxlds.execution.assembly import listing
from gfxlds.execution.proof import verify_kernel
from gfxlds.execution.proof.verdict import Failure
from gfxlds.execution.simulator.dtypes import numpy_dtype
from gfxlds.passes.pipeline import all_passes, deciding_passes
from gfxlds.report import html
from gfxlds.report.build import build_report
from gfxlds.support.codes import CODES
from gfxlds.support.diagnostics import Diagnostic, GfxldsError, collecting

OF_THE_BUFFER = {
    "verify-out-of-buffer": {"buffer-too-small", "slot-out-of-range"},
    "lds-out-of-range": {"lds-overflow"},
}
"""Failures of verify that a finding on another line accounts for."""
OF_THE_OP = {"tdm-subslice", "misaligned-transposed-load"}
"""Warnings that an op moves the wrong data. Any error on its line says so too."""


class Broken(Exception):
    """gfxlds gave an answer that it must never give."""


def check(text: str, optimize: bool) -> bool:
    """Analyse, verify, print and read back, all in one compilation. True if the text is read."""
    is_read = False
    with _refusable(text), collecting() as found:
        module, is_read = gfxlds.parse(text), True
        is_lowered = any(op.name.startswith("gfx1250.") for op in module.walk())
        for each in deciding_passes(optimize):
            each.apply(context(), module)
        if is_lowered:
            raise Broken("lowered code is analysed as though it used no LDS")
        report = build_report(LdsKernel(module), found, optimize)
        json.dumps(report.to_dict(), allow_nan=False)
        str(report)
        for diagnostic in report.diagnostics:
            _require_located(diagnostic, text)
        verdict = verify_kernel(LdsKernel(module))
        for failure in verdict.failures:
            _require_foretold(failure, report.diagnostics)
        _require_readable(gfxlds.print_module(module), "the lowered module")
    return is_read


def check_the_rest(text: str, rng: Random) -> None:
    """The public functions that `check` leaves out, and the passes in other orders."""
    optimize = rng.random() < 0.5
    with _refusable(text):
        report = gfxlds.analyze(text, optimize, transposed_loads=rng.random() < 0.5)
        html.render(report)
        str(gfxlds.diff(text, text))
        if report.accesses:
            str(gfxlds.explain(text, rng.choice(report.accesses).line, optimize))
    with _refusable(text):
        str(listing(apply_passes(text, deciding_passes(optimize))[0].module))
    with _refusable(text):
        module = gfxlds.compile(text, optimize).module
        with collecting():
            str(gfxlds.run(text, 1, list(_arguments(module, rng)), optimize, step_limit=300))


def check_passes(text: str, rng: Random) -> None:
    """Any passes in any order, which meet whatever attributes the text has."""
    with _refusable(text):
        passes = rng.choice((all_passes()[1:], all_passes()[2:], rng.choices(all_passes(), k=3)))
        module = apply_passes(text, passes)[0].module
        _require_readable(gfxlds.print_module(module), "the output of some passes")


def check_tuning(text: str) -> None:
    with _refusable(text):
        tuning = gfxlds.tune(text, build=False)
        json.dumps(tuning.to_dict(), allow_nan=False)
        str(tuning)
        _require_readable(tuning.ttgir, "the tuned kernel")


@contextmanager
def _refusable(text: str) -> Iterator[None]:
    try:
        yield
    except GfxldsError as error:
        _require_located(error.diagnostic, text)


def _require_located(diagnostic: Diagnostic, text: str) -> None:
    if diagnostic.code not in CODES or not 1 <= diagnostic.line <= text.count("\n") + 1:
        raise Broken(f"{diagnostic.code} is unlisted, or has no place in the file", diagnostic)


def _require_readable(printed: str, what: str) -> None:
    try:
        gfxlds.parse(printed)
    except GfxldsError as error:
        raise Broken(f"{what} cannot be read back: {error.diagnostic.code}", str(error)) from None


def _require_foretold(failure: Failure, diagnostics: Iterable[Diagnostic]) -> None:
    for each in diagnostics:
        is_serious = each.severity == "error" or each.code in (*OF_THE_OP, failure.code)
        if each.code in OF_THE_BUFFER.get(failure.code, ()) or (
            each.code == failure.code == "lds-overflow"
            or (is_serious and each.line == failure.line)
        ):
            return
    raise Broken(f"{failure.code} in {failure.op} comes with no warning", str(failure))


def _arguments(module: ModuleOp, rng: Random) -> Iterator[object]:
    kernels = [op for op in module.ops if isinstance(op, tt.FuncOp) and op.is_public]
    for kind in kernels[0].function_type.inputs if kernels else ():
        argument = rng.choice((0, 1, 1, 64))
        with suppress(TypeError):  # numpy has no such type
            if isinstance(kind, tt.PointerType):
                argument = np.zeros(1 << 16, numpy_dtype(kind.pointee_type))
            elif isinstance(kind, tt.TensorDescType):
                argument = np.zeros(kind.get_shape(), numpy_dtype(kind.element_type))
        yield argument
