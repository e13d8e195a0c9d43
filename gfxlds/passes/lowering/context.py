"""What a lowering rule works with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from xdsl.ir import Block, Operation, SSAValue

from gfxlds.analysis.ir import offsets
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects.common import error_at, position_of, set_position
from gfxlds.dialects.gfx1250.bridge import UnpackOp
from gfxlds.dialects.gfx1250.ds import WAITS
from gfxlds.passes.lowering.alu import Alu, Order, Word
from gfxlds.passes.lowering.reference import Reference, tuple_size

_Op = TypeVar("_Op", bound=Operation)


@dataclass
class Lowered:
    """How the lowered module corresponds to its source. All else keeps its identity."""

    ops_of: dict[Operation, list[Operation]] = field(default_factory=dict)
    """The ops that stand where a source op stood. Their operands lead to the address arithmetic."""
    renamed: dict[SSAValue, SSAValue] = field(default_factory=dict)
    """Each memdesc that crosses control flow, and the SGPR tuple that took its place."""


class Lowering:
    """The state of one isolated region while its ops are lowered, dominators first."""

    def __init__(
        self,
        kernel: LdsKernel,
        entry: Block,
        order: dict[Operation | Block, Order],
        is_callee: bool,
        record: Lowered,
    ) -> None:
        self.kernel, self.target = kernel, kernel.target
        self.record, self.is_callee = record, is_callee
        self.alu = Alu(self.target.isa, entry, order.__getitem__, self._locate)
        self._order = order
        self.op: Operation = kernel.module
        """The source op in hand."""
        self.references: dict[SSAValue, Reference] = {}

    def emit(self, op: _Op) -> _Op:
        """Insert part of the source op's replacement."""
        self.record.ops_of.setdefault(self.op, []).append(op)
        return self.place_before(op)

    def place_before(self, op: _Op) -> _Op:
        assert self.op.parent is not None
        self.op.parent.insert_op_before(op, self.op)
        self._order[op] = (self._order[self.op][0] - 1, len(self._order))
        self._locate(op)
        return op

    def wait_for_ds(self) -> None:
        self.emit(WAITS[self.target.isa.ds_counter].of(0))

    def require_allocation(self) -> None:
        if offsets.TOTAL not in self.kernel.module.attributes:
            message = f"this {self.op.name} has no place in LDS yet"
            raise error_at(self.op, message, code="missing-pass", fix="run allocate-lds first")

    def word(self, value: SSAValue) -> Word:
        """One of the kernel's i32 values, as a constant where it is one."""
        constant = constant_of(value)
        return value if constant is None else constant

    def in_frame(self, offset_bytes: int) -> Word:
        """The address of one of this function's buffers."""
        return self.alu.add(self.alu.frame_base(), offset_bytes) if self.is_callee else offset_bytes

    def reference(self, memdesc: SSAValue) -> Reference:
        if memdesc not in self.references:  # it came through control flow, so it will be a tuple
            self.unpack(memdesc, memdesc)
        return self.references[memdesc]

    def unpack(self, packed: SSAValue, memdesc: SSAValue) -> None:
        kind = memdesc_of(memdesc)
        unpack = UnpackOp.of(packed, tuple_size(kind))
        self.alu.place(unpack)
        bases, origin = tuple(unpack.results)[: kind.partitions], unpack.results[-1]
        self.references[memdesc] = Reference(bases, 0, origin if kind.is_subslice else 0)

    def _locate(self, op: Operation) -> None:
        op.location = self.op.location
        set_position(op, position_of(self.op))


Rule = Callable[[Lowering, Operation], bool | None]
"""Emits an op's replacement and redirects its results; or returns False to leave the op alone."""
