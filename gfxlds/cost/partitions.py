"""Partition conflicts: two ports that want one partition in the same instruction take turns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gfxlds.cost.traffic import Integers, Traffic
from gfxlds.target import Target


@dataclass(frozen=True, slots=True)
class PartitionConflict:
    """One case: `warps`, on different SIMD pairs, meet in physical `partition`."""

    partition: int
    warps: tuple[int, int]
    cause: Literal["ctaLayout", "placement"]
    """"ctaLayout" where both pairs address the same bytes, so that no placement can help."""
    issues: int
    """How many of the access's issues conflict."""


def partitions_touched(traffic: Traffic, target: Target) -> Integers:
    """[issue, warp] -> the physical partitions that the warp touches, as a mask."""
    size = target.partition_bytes
    immediates = traffic.immediates[:, None]
    first = (traffic.held.min(axis=-1)[traffic.registers] + immediates) // size
    last_byte = traffic.instruction.bytes - 1
    last = (traffic.held.max(axis=-1)[traffic.registers] + immediates + last_byte) // size
    if (last - first).max() <= 1:
        return _bit(first) | _bit(last)
    addresses = traffic.addresses
    masks = _bit(addresses // size) | _bit((addresses + last_byte) // size)
    return np.bitwise_or.reduce(masks, axis=-1)


def _bit(partition: Integers) -> Integers:
    # An address outside LDS, negative or huge, still needs a bit.
    return 1 << partition % 63


def contended(touched: Integers, target: Target) -> NDArray[np.bool_]:
    """[issue] -> whether two ports share a partition."""
    seen = shared = np.zeros(len(touched), np.int64)
    for port in range(target.ports):
        mask = np.bitwise_or.reduce(touched[:, port :: target.ports], axis=1)
        shared = shared | seen & mask
        seen = seen | mask
    return shared != 0


def first_conflict(
    traffic: Traffic, touched: Integers, clashes: NDArray[np.bool_], target: Target
) -> PartitionConflict | None:
    if not clashes.any():
        return None
    issue = int(clashes.argmax())
    masks: list[int] = touched[issue].tolist()
    addresses = [set(lanes) for lanes in traffic.issue(issue).tolist()]
    rivals = [
        (first, second)
        for second in range(len(masks))
        for first in range(second)
        if (second - first) % target.ports and masks[first] & masks[second]
    ]
    twins = next(((a, b) for a, b in rivals if not addresses[a].isdisjoint(addresses[b])), None)
    first, second = twins or rivals[0]
    common = masks[first] & masks[second]
    partition = (common & -common).bit_length() - 1
    cause = "ctaLayout" if twins else "placement"
    return PartitionConflict(partition, (first, second), cause, int(clashes.sum()))
