"""A function as Triton's allocator sees it.

By then Triton has lowered `scf` to branches, inlined calls, dropped dead code and tidied the
branches, and each of these can change a lifetime. The same is done here to a light copy of the
function, so that the user's IR stays as it came.
"""

from gfxlds.analysis.triton.cfg.flatten import flatten
from gfxlds.analysis.triton.cfg.graph import Block, Node, Region, Value
from gfxlds.analysis.triton.cfg.simplify import simplify

__all__ = ["Block", "Node", "Region", "Value", "flatten", "simplify"]
