"""Finds the bank conflicts of stores that Triton's option `kpack=2` would remove.

The option doubles the elements of K that a lane loads for a dot, and so the swizzle's vectors.
"""

from __future__ import annotations

from typing import cast

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.calls import is_from_jit
from gfxlds.analysis.triton.events import LdsEvent, triton_plan
from gfxlds.analysis.triton.pricing import PricedOp
from gfxlds.cost.model import price
from gfxlds.dialects import tt
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.effects import Mechanism
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.layout.registers import DotOperand, Mfma
from gfxlds.layout.shared import Swizzled
from gfxlds.selection.addressing import traffic_of
from gfxlds.support.structs import replace

_LAST_MFMA_VERSION = 3
"""Triton sets `kpack` to 1 on chips whose MFMA instructions are newer than this."""
_UNPACKED_BITS = 64
"""The bits of an operand that a lane gives one such instruction."""


def kpack_helps(kernel: LdsKernel, priced: PricedOp) -> bool:
    """Return whether an op is a store whose bank conflict would be gone with `kpack=2`."""
    store = priced.events[0]
    if store.mechanism is not Mechanism.DS or store.kind != "write" or not is_from_jit(store.op):
        return False
    assert store.memdesc is not None and store.tensor is not None
    memdesc, place = memdesc_of(store.memdesc), store.locations[0]
    swizzle = memdesc.encoding
    if not (priced.bank_conflict and isinstance(swizzle, Swizzled)):
        return False
    loads = [
        event
        for event in kernel.events
        if event.kind == "read" and any(at.allocation is place.allocation for at in event.locations)
    ]
    vectors_in_row = memdesc.tile_shape[swizzle.order[0]] // (2 * swizzle.vec)
    if not (loads and vectors_in_row and all(_is_packed(load, swizzle) for load in loads)):
        return False
    wider = replace(swizzle, vec=2 * swizzle.vec, max_phase=min(swizzle.max_phase, vectors_in_row))
    packed = replace(memdesc, encoding=wider)
    layout = tensor_layout(store.tensor.type)
    plan = triton_plan(Mechanism.DS, "store", layout, packed, kernel.target)
    return price(traffic_of(plan, place.view), kernel.target).bank_conflict is None


def _is_packed(load: LdsEvent, swizzle: Swizzled) -> bool:
    """Return whether `kpack` widens a load: one of a dot's operand, from rows that run along K."""
    if load.tensor is None or load.memdesc is None:
        return False
    encoding = cast(TensorType, load.tensor.type).encoding
    operand = encoding.data if isinstance(encoding, RegisterEncodingAttr) else None
    if not (isinstance(operand, DotOperand) and isinstance(operand.parent, Mfma)):
        return False
    memdesc = memdesc_of(load.memdesc)
    k_dim = swizzle.rank - 1 - operand.operand
    users = [use.operation for use in load.tensor.uses]
    return (
        operand.parent.version <= _LAST_MFMA_VERSION
        and operand.k_width == swizzle.vec == _UNPACKED_BITS // memdesc.element_bits
        and isinstance(memdesc.encoding, Swizzled)
        and memdesc.encoding.order[0] == k_dim
        and not any(map(_follows_dot, users))
    )


def _follows_dot(op: Operation) -> bool:
    """Return whether a dot's first operand comes from another dot. Triton does not pack those."""

    def inputs_of(value: SSAValue) -> tuple[SSAValue, ...]:
        return tuple(value.owner.operands) if isinstance(value.owner, Operation) else ()

    inputs = flow.backward_slice(op.operands[:1], inputs_of) if isinstance(op, tt.DotOp) else ()
    return any(isinstance(value.owner, tt.DotOp) for value in inputs)
