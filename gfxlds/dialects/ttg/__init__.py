"""Triton's GPU dialect: encodings, LDS and warps."""

from xdsl.ir import Dialect

from gfxlds.dialects.definition import defined_in
from gfxlds.dialects.encodings import ENCODINGS
from gfxlds.dialects.ttg.memory import (
    AsyncCommitGroupOp,
    AsyncCopyGlobalToLocalOp,
    AsyncWaitOp,
    LocalAllocOp,
    LocalAtomicScatterRMWOp,
    LocalDeallocOp,
    LocalGatherOp,
    LocalLoadOp,
    LocalScatterOp,
    LocalStoreOp,
    WaitOp,
)
from gfxlds.dialects.ttg.registers import (
    BarrierOp,
    ConvertLayoutOp,
    Fp4ToFpOp,
    GlobalScratchAllocOp,
    InlineAsmOp,
    MaskOp,
    MaskReturnOp,
    PredicateStageOp,
    WarpIdOp,
)
from gfxlds.dialects.ttg.specialization import (
    WarpReturnOp,
    WarpSpecializeOp,
    WarpSpecializePartitionsOp,
    WarpYieldOp,
)
from gfxlds.dialects.ttg.views import (
    MemDescIndexOp,
    MemDescReinterpretOp,
    MemDescReshapeOp,
    MemDescSubsliceOp,
    MemDescTransOp,
    ViewOp,
)
from gfxlds.dialects.types import AsyncTokenType, MemDescType, SharedMemoryAttr

__all__ = [
    "TTG",
    "AsyncCommitGroupOp",
    "AsyncCopyGlobalToLocalOp",
    "AsyncTokenType",
    "AsyncWaitOp",
    "BarrierOp",
    "ConvertLayoutOp",
    "Fp4ToFpOp",
    "GlobalScratchAllocOp",
    "InlineAsmOp",
    "LocalAllocOp",
    "LocalAtomicScatterRMWOp",
    "LocalDeallocOp",
    "LocalGatherOp",
    "LocalLoadOp",
    "LocalScatterOp",
    "LocalStoreOp",
    "MaskOp",
    "MaskReturnOp",
    "MemDescIndexOp",
    "MemDescReinterpretOp",
    "MemDescReshapeOp",
    "MemDescSubsliceOp",
    "MemDescTransOp",
    "MemDescType",
    "PredicateStageOp",
    "SharedMemoryAttr",
    "ViewOp",
    "WaitOp",
    "WarpIdOp",
    "WarpReturnOp",
    "WarpSpecializeOp",
    "WarpSpecializePartitionsOp",
    "WarpYieldOp",
]

TTG = Dialect(
    "ttg", defined_in(globals(), "ttg"), [*ENCODINGS, AsyncTokenType, MemDescType, SharedMemoryAttr]
)
