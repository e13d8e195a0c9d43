"""What the search needs to know of a kernel, read once from the analysed module."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis import copies, offsets
from gfxlds.analysis.calls import calls_to, enclosing_function
from gfxlds.analysis.contiguity import Contiguity
from gfxlds.analysis.first_iteration import FirstIteration
from gfxlds.analysis.frames.buffers import Frame, find_buffers
from gfxlds.analysis.loops import Loop, Loops
from gfxlds.analysis.routes import memdesc_of, pointees_of
from gfxlds.analysis.traversal import ops_in
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.layout import gf2
from gfxlds.layout.linear import Basis
from gfxlds.tuning.families import Family, find_families
from gfxlds.tuning.groups import Group, find_groups


class Spot(NamedTuple):
    """Where a memdesc may point, in terms that no layout changes."""

    alloc: Operation | None
    slot: int
    origin: Basis


@dataclass(frozen=True, eq=False)
class Site:
    """An op that moves a tensor, or the data that it points to, to or from a buffer."""

    op: Operation
    tensor: SSAValue
    memdesc: SSAValue
    spots: Sequence[Spot]
    """The first iteration's comes first."""
    contiguity: int
    """For an async copy, what the global side allows."""

    @property
    def element_bytes(self) -> int:
        return memdesc_of(self.memdesc).element_bytes


class Kernel:
    def __init__(self, module: ModuleOp) -> None:
        self.module, self.ops = module, ops_in(module)
        self.groups: list[Group] = list(find_groups(self.ops))
        self.families: list[Family] = list(find_families(self.ops))
        self._family_of = {value: each for each in self.families for value in each.web.leaders}
        self._loops, self._first, self._contiguity = Loops(), FirstIteration(), Contiguity()
        self._executions: dict[Operation, int] = {}
        self.sites: Mapping[Group, Sequence[Site]] = {g: list(self._sites(g)) for g in self.groups}

    @property
    def is_gluon(self) -> bool:
        """Only Gluon's pipeline has counted all the warps by the time of the dump."""
        return "ttg.total-num-warps" in self.module.attributes

    @cached_property
    def borrowers(self) -> list[ttg.ConvertLayoutOp | tt.ReduceOp]:
        """The ops whose scratch can come, go or change size with a ctaLayout."""
        ops = (op for op in self.ops if isinstance(op, ttg.ConvertLayoutOp | tt.ReduceOp))
        return [op for op in ops if not offsets.is_dropped(op)]

    @cached_property
    def frames(self) -> Sequence[Frame]:
        """With a buffer for every borrower, even one that now needs none."""
        borrowers = set[Operation](self.borrowers)

        def size_of(op: Operation) -> int:
            may_grow = op in borrowers and any(map(self.family_of, (*op.operands, *op.results)))
            return offsets.recorded_size_bytes(op) or int(may_grow)

        return find_buffers(self.module, size_of).frames

    @cached_property
    def counts_tdm_instructions(self) -> bool:
        """Triton recounts a wait that is given in ops, but not one given in instructions."""
        return any(isinstance(op, amdg.AsyncTDMIntrinsicWaitOp) for op in self.ops)

    @cached_property
    def counts_async_instructions(self) -> bool:
        return any(isinstance(op, amdg.AsyncWaitOp) for op in self.ops)

    @cached_property
    def has_tdm_barriers(self) -> bool:
        return any(copies.signalled_barrier(op) for op in self.ops if isinstance(op, copies.TdmOp))

    def family_of(self, tensor: SSAValue) -> Family | None:
        return self._family_of.get(tensor)

    def loop_of(self, op: Operation) -> Loop | None:
        return self._loops.around(op)

    def executions(self, op: Operation) -> int:
        """How often the op runs in one program, with a guess for each unknown trip count."""
        if op not in self._executions:
            self._executions[op] = self._count(op)
        return self._executions[op]

    def _count(self, op: Operation) -> int:
        if (function := enclosing_function(op)) is None:
            return sum(map(self.executions, calls_to(op))) or 1
        loop = self.loop_of(op)
        return self.executions(function) * (loop.weight if loop else 1)

    def _sites(self, group: Group) -> Iterator[Site]:
        for op in group.web.ops:
            contiguity = 0
            if isinstance(op, ttg.LocalLoadOp | amdg.LocalLoadPackedTransposedOp):
                tensor, memdesc = op.result, op.src
            elif isinstance(op, ttg.LocalStoreOp):
                tensor, memdesc = op.src, op.dst
            elif isinstance(op, ttg.LocalAllocOp) and op.src is not None:
                tensor, memdesc = op.src, op.result
            elif isinstance(op, copies.AsyncOp):
                tensor, memdesc = copies.async_sides(op)
                contiguity = copies.contiguity_of(op, self._contiguity)
            else:
                continue
            yield Site(op, tensor, memdesc, list(self._spots(memdesc)), contiguity)

    def _spots(self, memdesc: SSAValue) -> Iterator[Spot]:
        layout = memdesc_of(memdesc).layout
        places = layout.columns("offset") + layout.columns("partition")
        for pointee in pointees_of(memdesc, self._first):
            origin = layout.unpack(gf2.apply(places, pointee.view.origin))
            yield Spot(pointee.allocation, pointee.slot or 0, origin)
