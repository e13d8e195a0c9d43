"""One cluster of workgroups, executing the pseudo-ISA an op at a time.

The caller owns SSA values and control flow. Every op runs on all workgroups, warps and lanes at
once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from xdsl.ir import Operation, SSAValue

from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.lds import Lds
from gfxlds.execution.simulator.spread import Spread
from gfxlds.execution.simulator.warps import Counter, Vgprs, Warps, word
from gfxlds.target import Target

Handler = Callable[["Machine", Any, Sequence[Any], Warps], Sequence[Any]]
"""(machine, op, operand values, warps) -> result values."""
Handlers = dict[type[Operation], Handler]
"""By op class, or by a base class of several."""
Observer = Callable[[Any, Sequence[Array]], None]
"""Told of each DS op, with [workgroup, warp, lane] for each of its addresses."""

_Part = TypeVar("_Part")


class Machine:
    """Moves real bytes, and meets the kernel in whole numpy tensors.

    With wider cells, and `deal` and `collect` overridden, the same machine moves tags.
    """

    def __init__(
        self,
        target: Target,
        workgroups: int = 1,
        memory: GlobalMemory | None = None,
        observer: Observer | None = None,
        lds: Lds | None = None,
    ) -> None:
        self.target, self.workgroups = target, workgroups
        self.memory = memory or GlobalMemory()
        self.observer = observer
        self.lds = lds or Lds(target.lds_bytes, workgroups)
        self._parts: dict[type, Any] = {}
        self._spreads: dict[SSAValue, Spread] = {}

    def reset(self) -> None:
        """Make ready for the next program of the grid."""
        self.lds.reset()
        self._parts.clear()

    def warps(self, count: int, frame_base_bytes: int = 0) -> Warps:
        """A new group, with nothing outstanding."""
        counters = defaultdict[str, Counter](lambda: Counter(self.target.max_wait_count))
        return Warps(count, frame_base_bytes, counters)

    def misaligned(self, fault: Fault) -> None:
        """Meet a misaligned transposed load. To return is to go on as the hardware would."""
        raise fault

    def part(self, kind: type[_Part]) -> _Part:
        """State that a family of ops shares: one `kind()` for each program."""
        if kind not in self._parts:
            self._parts[kind] = kind()
        return self._parts[kind]

    def spread(self, tensor: SSAValue) -> Spread:
        if tensor not in self._spreads:
            self._spreads[tensor] = Spread.of(tensor.type, self.workgroups)
        return self._spreads[tensor]

    def deal(self, tensor: Any, spread: Spread) -> Array:
        """A tensor's value as cells: [workgroup, warp, lane, register, byte]."""
        return spread.deal(tensor)

    def collect(self, held: Array, spread: Spread) -> Any:
        """The inverse of `deal`."""
        return spread.collect(held)

    def per_lane(self, number: Any, warps: Warps) -> Array:
        """A register's number written out as [workgroup, warp, lane]."""
        shape = (self.workgroups, warps.count, self.target.lanes)
        if isinstance(number, np.ndarray) and number.shape == shape:
            return number
        return np.broadcast_to(number, shape)

    def cells_of(self, vgprs: Any, size_bytes: int, warps: Warps) -> Array:
        """The lowest bytes of VGPRs, whether a load or arithmetic filled them."""
        if not isinstance(vgprs, Vgprs):
            vgprs = Vgprs(self.per_lane(word(vgprs), warps).astype("<u4")[..., None].view(np.uint8))
        return vgprs.read(size_bytes)
