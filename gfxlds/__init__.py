"""A compiler for the LDS path of Triton and Gluon kernels for AMD's gfx1250, gfx950 and gfx942.

The names in `__all__` are the public interface. They load on first use, so importing is cheap.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gfxlds.support.diagnostics import Diagnostic, InputError, KernelFault
from gfxlds.support.diagnostics import collecting as collect_diagnostics

if TYPE_CHECKING:
    from gfxlds.advice.explain import Explanation
    from gfxlds.advice.tuning.tuner import Tuning
    from gfxlds.advice.what_if import Price, price_access
    from gfxlds.analysis.performance.launch_model import Estimate
    from gfxlds.api import (
        Program,
        analyze,
        analyze_kernel,
        compile,
        diff,
        estimate,
        explain,
        parse,
        run,
        tune,
        verify,
    )
    from gfxlds.api.layouts import layout_of
    from gfxlds.api.pass_writing import (
        Buffer,
        emit_diagnostic,
        find_buffers,
        set_encoding,
        verify_each,
    )
    from gfxlds.api.tune_lds import TuneLds
    from gfxlds.dialects import context
    from gfxlds.dialects.syntax import print_module
    from gfxlds.execution.proof import Verdict
    from gfxlds.execution.runtime import Totals
    from gfxlds.hook.switch import disable, enable
    from gfxlds.interop.kernels import compile_kernel
    from gfxlds.layout.linear import DivisionFailure, LayoutError, LinearLayout
    from gfxlds.passes.allocate_lds import AllocateLds
    from gfxlds.passes.check_lds import CheckLds
    from gfxlds.passes.insert_barriers import InsertLdsBarriers
    from gfxlds.passes.lower_to_isa import LowerToIsa
    from gfxlds.passes.select_lds_instructions import SelectLdsInstructions
    from gfxlds.report.build import Report
    from gfxlds.report.compare import Diff

__version__ = "0.2.0"

__all__ = [
    "AllocateLds",
    "Buffer",
    "CheckLds",
    "Diagnostic",
    "Diff",
    "DivisionFailure",
    "Estimate",
    "Explanation",
    "InputError",
    "InsertLdsBarriers",
    "KernelFault",
    "LayoutError",
    "LinearLayout",
    "LowerToIsa",
    "Price",
    "Program",
    "Report",
    "SelectLdsInstructions",
    "Totals",
    "TuneLds",
    "Tuning",
    "Verdict",
    "analyze",
    "analyze_kernel",
    "collect_diagnostics",
    "compile",
    "compile_kernel",
    "context",
    "diff",
    "disable",
    "emit_diagnostic",
    "enable",
    "estimate",
    "explain",
    "find_buffers",
    "layout_of",
    "parse",
    "price_access",
    "print_module",
    "run",
    "set_encoding",
    "tune",
    "verify",
    "verify_each",
]

_HOMES = {
    "AllocateLds": "passes.allocate_lds",
    "Buffer": "api.pass_writing",
    "CheckLds": "passes.check_lds",
    "Diff": "report.compare",
    "DivisionFailure": "layout.linear",
    "Estimate": "analysis.performance.launch_model",
    "Explanation": "advice.explain",
    "InsertLdsBarriers": "passes.insert_barriers",
    "LayoutError": "layout.linear",
    "LinearLayout": "layout.linear",
    "LowerToIsa": "passes.lower_to_isa",
    "Price": "advice.what_if",
    "Report": "report.build",
    "SelectLdsInstructions": "passes.select_lds_instructions",
    "Totals": "execution.runtime",
    "TuneLds": "api.tune_lds",
    "Tuning": "advice.tuning.tuner",
    "Verdict": "execution.proof",
    "compile_kernel": "interop.kernels",
    "context": "dialects",
    "disable": "hook.switch",
    "emit_diagnostic": "api.pass_writing",
    "enable": "hook.switch",
    "layout_of": "api.layouts",
    "find_buffers": "api.pass_writing",
    "price_access": "advice.what_if",
    "print_module": "dialects.syntax",
    "set_encoding": "api.pass_writing",
    "verify_each": "api.pass_writing",
}
"""The module of each public name that is not in `api`."""


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'gfxlds' has no attribute {name!r}")
    return getattr(import_module(f"gfxlds.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
