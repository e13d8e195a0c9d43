"""Triton's dialect for AMD GPUs."""

from xdsl.ir import Dialect

from gfxlds.dialects.amdg.buffers import (
    AsyncCopyLocalToGlobalOp,
    BufferAtomicCASOp,
    BufferAtomicRMWOp,
    BufferLoadOp,
    BufferLoadToLocalOp,
    BufferStoreOp,
)
from gfxlds.dialects.amdg.registers import (
    ConcatOp,
    ExtractSliceOp,
    InThreadTransposeOp,
    LocalLoadPackedTransposedOp,
    ScaledCastOp,
    ScaledDowncastFp4Op,
    ScaledDowncastFp8Op,
    ScaledUpcastFp4Op,
    ScaledUpcastFp8Op,
)
from gfxlds.dialects.amdg.synchronization import (
    ArriveBarrierOp,
    AsyncCopyMbarrierArriveOp,
    AsyncWaitOp,
    ClusterBarrierArriveOp,
    ClusterBarrierWaitOp,
    CondBarrierOp,
    InitBarrierOp,
    MemoryCounterWaitOp,
    WaitBarrierOp,
)
from gfxlds.dialects.amdg.tdm import (
    AsyncTDMCopyGlobalToLocalOp,
    AsyncTDMCopyLocalToGlobalOp,
    AsyncTDMFusedCopyGlobalToLocalOp,
    AsyncTDMGatherOp,
    AsyncTDMIntrinsicWaitOp,
    AsyncTDMScatterOp,
    AsyncTDMWaitOp,
    TDMPrefetchOp,
    UpdateTensorDescriptorOp,
)
from gfxlds.dialects.definition import defined_in

__all__ = [
    "AMDG",
    "ArriveBarrierOp",
    "AsyncCopyLocalToGlobalOp",
    "AsyncCopyMbarrierArriveOp",
    "AsyncTDMCopyGlobalToLocalOp",
    "AsyncTDMCopyLocalToGlobalOp",
    "AsyncTDMFusedCopyGlobalToLocalOp",
    "AsyncTDMGatherOp",
    "AsyncTDMIntrinsicWaitOp",
    "AsyncTDMScatterOp",
    "AsyncTDMWaitOp",
    "AsyncWaitOp",
    "BufferAtomicCASOp",
    "BufferAtomicRMWOp",
    "BufferLoadOp",
    "BufferLoadToLocalOp",
    "BufferStoreOp",
    "ClusterBarrierArriveOp",
    "ClusterBarrierWaitOp",
    "ConcatOp",
    "CondBarrierOp",
    "ExtractSliceOp",
    "InThreadTransposeOp",
    "InitBarrierOp",
    "LocalLoadPackedTransposedOp",
    "MemoryCounterWaitOp",
    "ScaledCastOp",
    "ScaledDowncastFp4Op",
    "ScaledDowncastFp8Op",
    "ScaledUpcastFp4Op",
    "ScaledUpcastFp8Op",
    "TDMPrefetchOp",
    "UpdateTensorDescriptorOp",
    "WaitBarrierOp",
]

AMDG = Dialect("amdg", defined_in(globals(), "amdg"))
