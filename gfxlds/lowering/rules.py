"""The rule that lowers each op."""

from gfxlds.analysis.copies import AsyncOp, BarrierOp, IndexedOp, TdmOp, WaitOp
from gfxlds.lowering import accesses, barriers, copies, indexed, tdm, views
from gfxlds.lowering.context import Rule

RULES: dict[str, Rule] = {
    "ttg.local_alloc": accesses.lower_alloc,
    "ttg.local_load": accesses.lower_access,
    "ttg.local_store": accesses.lower_access,
    "ttg.convert_layout": accesses.lower_conversion,
    "ttg.local_dealloc": views.lower_dealloc,
    "ttg.memdesc_index": views.lower_index,
    "ttg.memdesc_subslice": views.lower_subslice,
    "ttg.memdesc_trans": views.lower_renaming,
    "ttg.memdesc_reshape": views.lower_renaming,
    "ttg.memdesc_reinterpret": views.lower_reinterpret,
    "ttg.async_commit_group": copies.lower_commit,
    "amdg.local_load_packed_transposed": copies.lower_repack,
    **{kind.name: tdm.lower_tdm for kind in TdmOp.__args__},
    **{kind.name: copies.lower_async for kind in AsyncOp.__args__},
    **{kind.name: copies.lower_wait for kind in WaitOp.__args__},
    **{kind.name: barriers.lower_barrier for kind in BarrierOp.__args__},
    **{kind.name: indexed.lower_indexed for kind in IndexedOp.__args__},
}
