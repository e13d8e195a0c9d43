"""All the ops as one dialect. It is apart from the package, since a report needs only `plan`."""

from xdsl.ir import Dialect

from gfxlds.dialects.gfx1250 import alu, bridge, direct, ds, lanes, plan, registers, tdm

PSEUDO_ISA = Dialect(
    "gfx1250",
    [
        *alu.ALU.values(),
        alu.LaneIdOp,
        alu.WarpIdOp,
        alu.WorkgroupIdOp,
        alu.FrameBaseOp,
        bridge.ReserveOp,
        bridge.PackOp,
        bridge.UnpackOp,
        bridge.CastOp,
        bridge.ToTensorOp,
        bridge.FromTensorOp,
        *ds.LOADS.values(),
        *ds.STORES.values(),
        *ds.WAITS.values(),
        ds.BarrierOp,
        *tdm.OPS,
        *lanes.OPS,
        *direct.OPS,
    ],
    [
        registers.VgprType,
        registers.SgprType,
        registers.NumberAttr,
        registers.NumbersAttr,
        plan.PlanAttr,
        tdm.TileType,
    ],
)
