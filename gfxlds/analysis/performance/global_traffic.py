"""The bytes that an op moves between a workgroup and global memory, with nothing masked."""

from __future__ import annotations

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation

from gfxlds.analysis.ir import choices
from gfxlds.analysis.triton import copies
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.effects import Mechanism, mechanism_of, values_in_field
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.types import element_bits
from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.transfer.tdm import plan_tdm

_DATA = {
    **dict.fromkeys(("tt.store", "tt.atomic_store", "amdg.buffer_store"), "value"),
    **dict.fromkeys(
        ("tt.descriptor_store", "tt.descriptor_scatter", "tt.descriptor_reduce"), "src"
    ),
    **dict.fromkeys(
        """
        tt.load tt.atomic_load tt.atomic_rmw tt.atomic_cas tt.descriptor_load tt.descriptor_gather
        amdg.buffer_load amdg.buffer_atomic_rmw amdg.buffer_atomic_cas
        """.split(),  # noqa: SIM905
        "result",
    ),
}
"""The field of each op that holds what it moves."""


def global_bytes(op: Operation) -> int:
    """Of a multicast, the workgroup's share."""
    if field := _DATA.get(op.name):
        (data,) = values_in_field(op, field)
        is_tensor = isinstance(data.type, TensorType) and isinstance(
            data.type.encoding, RegisterEncodingAttr
        )
        return max(element_bits(data.type) // 8, 1) * (
            _held(tensor_layout(data.type)) if is_tensor else 1
        )
    mechanism = mechanism_of(op)
    if mechanism not in (Mechanism.TDM, Mechanism.ASYNC) or choices.why_not_analysed(op):
        return 0
    if isinstance(op, copies.TdmOp):
        plans = (plan_tdm(member.copy) for member in copies.tdm_members(op))
        return sum(plan.moved_bytes // plan.multicast.recipients for plan in plans)
    copy = copies.async_copy(op)
    return copy.memdesc.element_bytes * _held(copy.pointers) // copy.multicast.recipients


def _held(layout: LinearLayout) -> int:
    """The distinct elements of one workgroup."""
    return 1 << gf2.rank([c for name in ("register", "lane", "warp") for c in layout.columns(name)])
