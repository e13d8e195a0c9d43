"""Runs a whole lowered kernel on the CPU: LDS work on the simulator, the rest in numpy."""

from gfxlds.execution.runtime.launch import STEP_LIMIT, Executable, run_kernel
from gfxlds.execution.runtime.totals import LineTotals, Totals

__all__ = ["STEP_LIMIT", "Executable", "LineTotals", "Totals", "run_kernel"]
