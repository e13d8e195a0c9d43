"""The rule that lowers each op."""

from xdsl.ir import Operation

from gfxlds.analysis.triton.copies import AsyncOp, BarrierOp, IndexedOp, TdmOp, WaitOp
from gfxlds.dialects import amdg, ttg
from gfxlds.passes.lowering import accesses, barriers, copies, indexed, tdm, views
from gfxlds.passes.lowering.context import Rule

RULES: dict[type[Operation], Rule] = {
    ttg.LocalAllocOp: accesses.lower_alloc,
    ttg.LocalLoadOp: accesses.lower_access,
    ttg.LocalStoreOp: accesses.lower_access,
    ttg.ConvertLayoutOp: accesses.lower_conversion,
    ttg.LocalDeallocOp: views.lower_dealloc,
    ttg.MemDescIndexOp: views.lower_index,
    ttg.MemDescSubsliceOp: views.lower_subslice,
    ttg.MemDescTransOp: views.lower_renaming,
    ttg.MemDescReshapeOp: views.lower_renaming,
    ttg.MemDescReinterpretOp: views.lower_reinterpret,
    ttg.BarrierOp: barriers.lower_inserted,
    ttg.AsyncCommitGroupOp: copies.lower_commit,
    amdg.LocalLoadPackedTransposedOp: copies.lower_repack,
    **dict.fromkeys(TdmOp.__args__, tdm.lower_tdm),
    **dict.fromkeys(AsyncOp.__args__, copies.lower_async),
    **dict.fromkeys(WaitOp.__args__, copies.lower_wait),
    **dict.fromkeys(BarrierOp.__args__, barriers.lower_barrier),
    **dict.fromkeys(IndexedOp.__args__, indexed.lower_indexed),
}
