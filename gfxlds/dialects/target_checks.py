"""Checks that a module suits its chip, and that its encodings suit its warps and workgroups."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, TensorType, i32
from xdsl.ir import Attribute, Operation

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
    root_of,
)
from gfxlds.layout.shared import Partitioned, SharedEncoding
from gfxlds.target import TARGETS, Target


class Feature(NamedTuple):
    """A hardware feature that only some chips have, and what to use `instead` on the others."""

    name: str
    is_on: Callable[[Target], object]
    instead: str

    def error_for(self, user: str, target: Target) -> tuple[str, str]:
        """Return an error message and a fix, saying that `target` lacks this feature.

        `user` names the op, encoding or attribute that needs it.
        """
        others = " or ".join(name for name, chip in TARGETS.items() if self.is_on(chip))
        message = f"{target.name} has no {self.name}, which {user} needs"
        return message, f"{self.instead}, or compile for {others}"


CLUSTERS = Feature("clusters", lambda chip: chip.has_clusters, "set num_ctas=1")
_TDM = Feature("Tensor Data Mover", lambda chip: chip.tdm, "use buffer_load_to_shared")
_MBARRIERS = Feature(
    "mbarriers", lambda chip: chip.mbarrier_mnemonics, "use commit_group and wait_group"
)
_ASYNC_STORES = Feature(
    "asynchronous store", lambda chip: chip.async_copy == "per_lane", "store from registers"
)
_NAMED_BARRIERS = Feature(
    "named barriers", lambda chip: chip.has_named_barriers, "use a warp pipeline"
)
_PACKED_LOADS = Feature(
    "4-bit transposed load", lambda chip: chip.transposed(4), "pack the numbers along K"
)
_PARTITIONS = Feature("LDS partitions", lambda chip: chip.partitions > 1, "use its piece's layout")
_WMMA = Feature("WMMA units", lambda chip: not chip.mfma_version, "use an MFMA layout")
_MFMA = Feature("MFMA units", lambda chip: chip.mfma_version, "use a WMMA layout")

_BY_NAME = {
    "tdm": _TDM,
    "update_tensor_descriptor": _TDM,
    "cluster_barrier": CLUSTERS,
    **dict.fromkeys(("init_barrier", "wait_barrier", "arrive_barrier", "mbarrier"), _MBARRIERS),
    "async_copy_local_to_global": _ASYNC_STORES,
    "warp_specialize": _NAMED_BARRIERS,
    "local_load_packed_transposed": _PACKED_LOADS,
}
"""A map from a substring of an op's name to the hardware feature that the op needs."""


def missing_feature(name: str, target: Target) -> Feature | None:
    """Return a feature that the op called `name` needs and `target` lacks, if there is one."""
    needed = (feature for part, feature in _BY_NAME.items() if part in name)
    return next((feature for feature in needed if not feature.is_on(target)), None)


def unsupported_encoding(
    encoding: RegisterEncoding | SharedEncoding, target: Target
) -> tuple[str, str] | None:
    """Return an error message and a fix if `target` cannot use the encoding."""
    match encoding if isinstance(encoding, SharedEncoding) else root_of(encoding):
        case Partitioned():
            feature, user = _PARTITIONS, "partitioned_shared"
        case Wmma():
            feature, user = _WMMA, "amd_wmma"
        case Mfma():
            feature, user = _MFMA, "amd_mfma"
        case _:
            return None
    return None if feature.is_on(target) else feature.error_for(user, target)


def unsupported_type(type: Attribute, target: Target) -> tuple[str, str] | None:
    """Return an error message and a fix if `target` cannot use the type's encoding."""
    if isinstance(type, MemDescType):
        return unsupported_encoding(type.memdesc.encoding, target)
    if isinstance(type, TensorType) and isinstance(type.encoding, RegisterEncodingAttr):
        return unsupported_encoding(type.encoding.data, target)
    return None


COUNTS = {"ttg.num-warps": Limit.WARPS, "ttg.num-ctas": Limit.CTAS}


class Launch(NamedTuple):
    """The numbers of lanes per warp, warps per workgroup, and workgroups per cluster."""

    lanes: int
    warps: int
    ctas: int


def launch_of(encoding: RegisterEncoding) -> Launch:
    """Return the numbers of lanes, warps and workgroups that an encoding is written for."""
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


def launch_mismatch(type: Attribute, launch: Launch) -> str | None:
    """Return why `type` does not suit the lane, warp and workgroup counts in `launch`.

    Return None if its encoding matches them.
    """
    if isinstance(type, TensorType) and isinstance(type.encoding, RegisterEncodingAttr):
        needed = launch_of(type.encoding.data)
    elif isinstance(type, MemDescType):
        needed = launch._replace(ctas=type.memdesc.layout.in_size("block"))
    else:
        return None
    for counted, expected, actual in zip(("lanes", "warps", "workgroups"), needed, launch):
        if expected != actual:
            return (
                f"the encoding of {type} is for {expected} {counted}, but here there are {actual}"
            )
    return None


def verify_counts(op: Operation) -> None:
    """Raise InputError if a module or function states lanes, warps or workgroups that cannot be
    launched.
    """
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
        if count.value.data > limit.maximum:
            raise error_at(op, limit.message, "input-limit")
        if limit is Limit.CTAS and count.value.data > 1 and not target.has_clusters:
            message, fix = CLUSTERS.error_for(f"{name} = {count.value.data}", target)
            raise error_at(op, message, "unsupported-op", fix)
        if limit is Limit.WARPS and count.value.data > (most := target.max_workgroup_warps):
            raise error_at(op, f"a workgroup on {target.name} has at most {most} warps")


def infer_counts(module: ModuleOp) -> None:
    """Fill in the warp and workgroup counts that a hand-written module omits, from its first
    encodings.
    """
    if COUNTS.keys() <= module.attributes.keys():
        return
    for op in module.walk():
        arguments = [arg for region in op.regions for block in region.blocks for arg in block.args]
        for type in [value.type for value in (*arguments, *op.results)]:
            if isinstance(type, MemDescType):
                _set_default_count(module, "ttg.num-ctas", type.memdesc.layout.in_size("block"))
            elif isinstance(type, TensorType) and isinstance(type.encoding, RegisterEncodingAttr):
                launch = launch_of(type.encoding.data)
                _set_default_count(module, "ttg.num-ctas", launch.ctas)
                _set_default_count(module, "ttg.num-warps", launch.warps)
                return


def _set_default_count(module: ModuleOp, name: str, count: int) -> None:
    module.attributes.setdefault(name, IntegerAttr(min(count, 1 << 30), i32))
