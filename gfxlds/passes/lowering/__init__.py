"""Rewrites a kernel's LDS work as pseudo-ISA, and leaves the rest as it came."""

from gfxlds.passes.lowering.context import Lowered
from gfxlds.passes.lowering.driver import lower_kernel, lower_module

__all__ = ["Lowered", "lower_kernel", "lower_module"]
