"""Rewrites a kernel's LDS ops as pseudo-ISA, and leaves the other ops as they are.

driver     walks the ops, and calls the function that lowers each, known as its rule
context    the state and the helpers that rules use
alu        address arithmetic
accesses   the rules for views, loads, stores, layout conversions, gathers, scatters and atomics
copies     the rules for async and TDM copies and their waits; `direct` adds CDNA's direct loads
barriers   the rules for barriers and mbarriers
"""

from gfxlds.passes.lowering.context import Lowered
from gfxlds.passes.lowering.driver import lower_kernel, lower_module

__all__ = ["Lowered", "lower_kernel", "lower_module"]
