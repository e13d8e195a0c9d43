"""The tensors that serve only to address memory, of which LLVM computes few elements.

A load of 8 consecutive elements needs the address and the mask of the first alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.triton.copies import AsyncOp
from gfxlds.dialects import tt
from gfxlds.dialects.traits import ControlFlow, GlobalAccess, global_data, is_a
from gfxlds.dialects.types import is_float
from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout

_LONGEST_VECTOR = 8


def address_values(ops: Sequence[Operation]) -> set[SSAValue]:
    """Return the tensors that are used only as pointers, offsets or masks of global accesses.

    `ops` must be in the order of the text.
    """
    addresses: set[SSAValue] = set()
    for op in reversed(ops):
        if len(op.results) != 1:
            continue
        value = op.results[0]
        if not isinstance(value.type, TensorType) or is_float(value.type.element_type):
            continue
        if isinstance(op, tt.AddPtrOp) or all(
            _uses_as_address(use.operation, value, addresses) for use in value.uses
        ):
            addresses.add(value)
    return addresses


def _uses_as_address(user: Operation, value: SSAValue, addresses: set[SSAValue]) -> bool:
    if is_a(user, GlobalAccess) or isinstance(user, AsyncOp):
        return global_data(user) is not value
    if user.results and not user.regions:
        return user.results[0] in addresses
    return is_a(user, ControlFlow) and _is_stepped(value)


def _is_stepped(value: SSAValue) -> bool:
    """Return whether a value is a tensor plus one number, as when a loop advances its offsets."""
    op = value.owner
    if not isinstance(op, Operation) or op.name != "arith.addi":
        return False
    steps = (operand.owner for operand in op.operands)
    return any(
        isinstance(step, Operation) and step.name in ("tt.splat", "arith.constant")
        for step in steps
    )


@lru_cache(maxsize=1024)
def elements_per_access(layout: LinearLayout, index_bits: int) -> int:
    """Return how many consecutive elements a lane is likely to load or store at once.

    Only the dimensions that have a bit in `index_bits`, a mask of the packed index, count.
    """
    registers = layout.columns("register")
    starts = accumulate((size for _, size in layout.outs), initial=0)
    runs = (gf2.consecutive_bits(registers, 1 << n) for n in starts if index_bits >> n & 1)
    return min(1 << max(runs, default=0), _LONGEST_VECTOR)
