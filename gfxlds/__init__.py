"""A compiler for the LDS path of AMD MI450 (gfx1250) kernels.

The names in `__all__` are the public interface. They load on first use, so importing is cheap.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gfxlds.diagnostics import Diagnostic, InputError, KernelFault

if TYPE_CHECKING:
    from gfxlds.api import (
        Program,
        analyze,
        analyze_kernel,
        compile,
        diff,
        explain,
        parse,
        run,
        tune,
        verify,
    )
    from gfxlds.dialects import context
    from gfxlds.explanation import Explanation
    from gfxlds.interop.kernels import compile_kernel
    from gfxlds.passes.allocate_lds import AllocateLds
    from gfxlds.passes.lower_to_gfx1250 import LowerToGfx1250
    from gfxlds.passes.select_lds_instructions import SelectLdsInstructions
    from gfxlds.proof import Verdict
    from gfxlds.report.diff import Diff
    from gfxlds.report.records import Report
    from gfxlds.runtime import Totals
    from gfxlds.syntax import print_module
    from gfxlds.tuning.records import Tuning
    from gfxlds.what_if import Price, price_access

__version__ = "0.1.0"

__all__ = [
    "AllocateLds",
    "Diagnostic",
    "Diff",
    "Explanation",
    "InputError",
    "KernelFault",
    "LowerToGfx1250",
    "Price",
    "Program",
    "Report",
    "SelectLdsInstructions",
    "Totals",
    "Tuning",
    "Verdict",
    "analyze",
    "analyze_kernel",
    "compile",
    "compile_kernel",
    "context",
    "diff",
    "explain",
    "parse",
    "price_access",
    "print_module",
    "run",
    "tune",
    "verify",
]

_HOMES = {
    "AllocateLds": "passes.allocate_lds",
    "Diff": "report.diff",
    "Explanation": "explanation",
    "LowerToGfx1250": "passes.lower_to_gfx1250",
    "Price": "what_if",
    "Report": "report.records",
    "SelectLdsInstructions": "passes.select_lds_instructions",
    "Totals": "runtime",
    "Tuning": "tuning.records",
    "Verdict": "proof",
    "compile_kernel": "interop.kernels",
    "context": "dialects",
    "price_access": "what_if",
    "print_module": "syntax",
}
"""Where each name lives, if not in `api`."""


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'gfxlds' has no attribute {name!r}")
    return getattr(import_module(f"gfxlds.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
