# ruff: noqa
from gfxlds.dialects.intrinsics import SBarrierOp  # FORWARD
from gfxlds.dialects.intrinsics import SchedBarrierOp  # FORWARD
from gfxlds.dialects.intrinsics import SchedGroupBarrierOp  # FORWARD
from gfxlds.dialects.intrinsics import SetPrioOp  # FORWARD
from gfxlds.dialects.intrinsics import WorkitemIdOp  # FORWARD
