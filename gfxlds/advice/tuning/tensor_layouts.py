"""A ctaLayout for each class of dots, and what that does to scratch, barriers and registers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

from xdsl.ir import Operation, SSAValue

from gfxlds.advice.tuning.buffer_classes import BufferClass
from gfxlds.advice.tuning.candidates import Layouts
from gfxlds.advice.tuning.dot_classes import DotClass, Tiling
from gfxlds.advice.tuning.scratch_uses import ScratchUse, ScratchUser, ScratchUses
from gfxlds.advice.tuning.search_space import SearchSpace
from gfxlds.analysis.ir.loops import Loop
from gfxlds.analysis.performance.bounds import BARRIER_CYCLES
from gfxlds.analysis.performance.matrix import matrix_work
from gfxlds.dialects import tt
from gfxlds.dialects.common import tensor_layout
from gfxlds.layout.linear import LinearLayout

Tilings = Mapping[DotClass, Tiling]


class TensorLayouts:
    """Each part is worked out on first use."""

    def __init__(self, space: SearchSpace, tilings: Tilings, scratch_uses: ScratchUses) -> None:
        self._space, self.tilings, self._uses = space, tilings, scratch_uses
        self._layouts: dict[BufferClass, Layouts] = {}

    def layout(self, tensor: SSAValue) -> LinearLayout:
        dots = self._space.dot_class_of(tensor)
        return self.tilings[dots].layout(tensor) if dots else tensor_layout(tensor.type)

    def layouts(self, buffers: BufferClass) -> Layouts:
        if buffers not in self._layouts:
            transfers = self._space.transfers[buffers]
            self._layouts[buffers] = tuple(self.layout(each.tensor) for each in transfers)
        return self._layouts[buffers]

    @cached_property
    def changed(self) -> list[Tiling]:
        return [each for each in self.tilings.values() if not each.is_original]

    @cached_property
    def scratch_uses(self) -> dict[Operation, ScratchUse]:
        return {
            op: self._uses.of(op, [self.layout(value) for value in _ends(op)])
            for op in self._space.scratch_users
        }

    @cached_property
    def barriers(self) -> Counter[Loop | None]:
        """Those that scratch brings to one iteration of each loop."""
        found = Counter[Loop | None]()
        for op, use in self.scratch_uses.items():
            found[self._space.kernel.loop_of(op)] += use.barriers
        return found

    @cached_property
    def barrier_cycles(self) -> int:
        """What the score would charge for them, over one program."""
        times = self._space.kernel.executions
        return BARRIER_CYCLES * sum(times(op) * u.barriers for op, u in self.scratch_uses.items())

    @cached_property
    def best_case_cycles(self) -> int:
        """The share of conversions and reductions, if the allocator were kind."""
        return self.barrier_cycles + sum(
            self._space.kernel.executions(op) * each.rounds * each.priced.at_best().cycles
            for op, use in self.scratch_uses.items()
            for each in use.transfers
        )

    @cached_property
    def matrix_cycles(self) -> Counter[Loop | None]:
        found = Counter[Loop | None]()
        for dot in (dot for dots in self.tilings for dot in dots.dot_ops if dot.d.first_use):
            if work := matrix_work(dot, self._space.target, self.layout(dot.d)):
                found[self._space.kernel.loop_of(dot)] += work.cycles or 0
        return found

    @cached_property
    def vgprs(self) -> int:
        """Estimated."""
        return self._space.pressure.demand(self.layout)


def _ends(op: ScratchUser) -> Sequence[SSAValue]:
    return op.srcs[:1] if isinstance(op, tt.ReduceOp) else (op.src, op.result)
