"""The ops and encodings that only some chips have."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute

from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.types import MemDescType
from gfxlds.layout.registers import Mfma, RegisterEncoding, Wmma, root_of
from gfxlds.layout.shared import Partitioned, SharedEncoding
from gfxlds.target import TARGETS, Target


class Feature(NamedTuple):
    name: str
    is_on: Callable[[Target], object]
    instead: str

    def refusal(self, user: str, target: Target) -> tuple[str, str]:
        """The message and the fix."""
        others = " or ".join(name for name, each in TARGETS.items() if self.is_on(each))
        message = f"{target.name} has no {self.name}, which {user} needs"
        return message, f"{self.instead}, or compile for {others}"


CLUSTERS = Feature("clusters", lambda chip: chip.has_clusters, "set num_ctas=1")
_TDM = Feature("Tensor Data Mover", lambda chip: chip.tdm, "use buffer_load_to_shared")
_MBARRIERS = Feature(
    "mbarriers", lambda chip: chip.mbarrier_mnemonics, "use commit_group and wait_group"
)
_ASYNC_STORES = Feature(
    "asynchronous store", lambda chip: not chip.direct_load_bytes, "store from registers"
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
"""By a part of the op's name."""


def lacking_for_op(name: str, target: Target) -> Feature | None:
    needed = (feature for part, feature in _BY_NAME.items() if part in name)
    return next((feature for feature in needed if not feature.is_on(target)), None)


def lacking_for_encoding(
    encoding: RegisterEncoding | SharedEncoding, target: Target
) -> tuple[str, str] | None:
    """The message and the fix."""
    match encoding if isinstance(encoding, SharedEncoding) else root_of(encoding):
        case Partitioned():
            feature, user = _PARTITIONS, "partitioned_shared"
        case Wmma():
            feature, user = _WMMA, "amd_wmma"
        case Mfma():
            feature, user = _MFMA, "amd_mfma"
        case _:
            return None
    return None if feature.is_on(target) else feature.refusal(user, target)


def lacking_for_type(type: Attribute, target: Target) -> tuple[str, str] | None:
    if isinstance(type, MemDescType):
        return lacking_for_encoding(type.memdesc.encoding, target)
    if isinstance(type, TensorType) and isinstance(type.encoding, RegisterEncodingAttr):
        return lacking_for_encoding(type.encoding.data, target)
    return None
