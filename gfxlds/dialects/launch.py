"""The lanes, warps and workgroups that a module states, and that its encodings must agree with."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, TensorType, i32
from xdsl.ir import Attribute, Operation

from gfxlds.dialects.attributes import integer_attr
from gfxlds.dialects.chips import CLUSTERS
from gfxlds.dialects.common import error_at, target_of
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.types import MemDescType
from gfxlds.layout import gf2
from gfxlds.layout.registers import (
    MFMA_LANES,
    WMMA_LANES,
    Blocked,
    DotOperand,
    Linear,
    Mfma,
    RegisterEncoding,
    Slice,
    Wmma,
)

COUNTS = {"ttg.num-warps": Limit.WARPS, "ttg.num-ctas": Limit.CTAS}


class Launch(NamedTuple):
    lanes: int
    warps: int
    ctas: int


def launch_of(encoding: RegisterEncoding) -> Launch:
    match encoding:
        case Blocked():
            lanes, warps = prod(encoding.threads_per_warp), prod(encoding.warps_per_cta)
            return Launch(lanes, warps, 1 << len(encoding.cga))
        case Linear():
            return Launch(
                1 << len(encoding.lane), 1 << len(encoding.warp), 1 << len(encoding.block)
            )
        case Wmma():
            return Launch(WMMA_LANES, 1 << len(encoding.warp), 1 << len(encoding.cga))
        case Mfma():
            return Launch(MFMA_LANES, prod(encoding.warps_per_cta), 1 << len(encoding.cga))
        case Slice() | DotOperand():
            return launch_of(encoding.parent)


def misfit(type: Attribute, launch: Launch) -> str | None:
    """Why a value of this type cannot exist in this launch."""
    if isinstance(type, TensorType) and isinstance(type.encoding, RegisterEncodingAttr):
        needed = launch_of(type.encoding.data)
    elif isinstance(type, MemDescType):
        needed = launch._replace(ctas=type.memdesc.layout.in_size("block"))
    else:
        return None
    for counted, asked, given in zip(("lanes", "warps", "workgroups"), needed, launch):
        if asked != given:
            return f"the encoding of {type} is for {asked} {counted}, but here there are {given}"
    return None


def verify_counts(op: Operation) -> None:
    """The counts that a module or a function states, if any, are ones that can be launched."""
    lanes, target = op.attributes.get("ttg.threads-per-warp"), target_of(op)
    if lanes is not None and not (
        isinstance(lanes, IntegerAttr) and lanes.value.data == target.lanes
    ):
        raise error_at(op, f"ttg.threads-per-warp must be {target.lanes}, not {lanes}")
    for name, limit in COUNTS.items():
        if (count := op.attributes.get(name)) is None:
            continue
        if not isinstance(count, IntegerAttr) or not gf2.is_power_of_two(count.value.data):
            raise error_at(op, f"{name} must be a power of two, not {count}")
        if count.value.data > limit.most:
            raise error_at(op, limit.refusal, "input-limit")
        if limit is Limit.CTAS and count.value.data > 1 and not target.has_clusters:
            message, fix = CLUSTERS.refusal(f"{name} = {count.value.data}", target)
            raise error_at(op, message, "unsupported-op", fix)
        if limit is Limit.WARPS and count.value.data > (most := target.max_workgroup_warps):
            raise error_at(op, f"a workgroup on {target.name} has at most {most} warps")


def infer_counts(module: ModuleOp) -> None:
    """Give a hand-written module the counts that it leaves out, from its first encodings."""
    if COUNTS.keys() <= module.attributes.keys():
        return
    for op in module.walk():
        arguments = [arg for region in op.regions for block in region.blocks for arg in block.args]
        for type in [value.type for value in (*arguments, *op.results)]:
            if isinstance(type, MemDescType):
                _suggest(module, "ttg.num-ctas", type.memdesc.layout.in_size("block"))
            elif isinstance(type, TensorType) and isinstance(type.encoding, RegisterEncodingAttr):
                launch = launch_of(type.encoding.data)
                _suggest(module, "ttg.num-ctas", launch.ctas)
                _suggest(module, "ttg.num-warps", launch.warps)
                return


def _suggest(module: ModuleOp, name: str, count: int) -> None:
    module.attributes.setdefault(name, integer_attr(min(count, 1 << 30), i32))
