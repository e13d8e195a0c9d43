"""An edited copy of a kernel, with the barriers and the wait counts that Triton would give it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import cast

from msgspec import Struct, field
from xdsl.ir import Operation

from gfxlds.analysis.ir.call_graph import forget_calls
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.membar.membar import place_barriers
from gfxlds.analysis.races.fixes.editor import Editor
from gfxlds.analysis.races.fixes.edits import Edit, ops_of_call
from gfxlds.analysis.races.happens_before.faults import Moment, OrderingFault
from gfxlds.analysis.races.happens_before.witness import moments_of
from gfxlds.analysis.races.op_steps import OpSteps
from gfxlds.analysis.races.prover import Prover
from gfxlds.analysis.symbolic.inputs import Inputs
from gfxlds.analysis.triton.frames.placement import place_frames, record_frames, total_bytes
from gfxlds.analysis.triton.wait_counts import record_wait_counts
from gfxlds.dialects import tt


class Trial(Struct, frozen=True):
    """The user's kernel `source`, or an edited copy of it, with a prover."""

    source: LdsKernel
    kernel: LdsKernel
    prover: Prover
    edits: Sequence[Edit] = ()
    originals: Mapping[Operation, Operation] = field(default_factory=dict[Operation, Operation])
    added_by: Mapping[Operation, object] = field(default_factory=dict[Operation, object])

    def original(self, op: Operation) -> Operation:
        """Return the op of `source` that an op is a copy of, or that it was added beside."""
        return self.originals.get(op, op)

    def call_of(self, op: Operation) -> tuple[Operation, ...]:
        """Return the ops of `source` that come from the same call in the Python as one of them."""
        return ops_of_call(op, self.source.ops)

    def op_at(self, moment: Moment) -> Operation:
        return self.original(moment.step.op)

    def identity(self, fault: OrderingFault) -> Hashable:
        """Return a key that is equal for faults of one kind between the same ops, in any trial."""
        return type(fault), frozenset(map(self.op_at, moments_of(fault)))

    def edited(self, edits: Sequence[Edit]) -> Trial | None:
        """Return `source` with some edits, or None if it no longer fits in LDS."""
        editor = Editor(self.source.module)
        function = editor.copy_of(cast(tt.FuncOp, self.original(self.prover.inputs.function)))
        for edit in edits:
            edit.apply(editor)
        forget_calls(editor.module)
        kernel = LdsKernel(editor.module)
        if editor.moves_buffers:
            placed = place_frames(kernel.buffers.frames)
            if total_bytes(placed) > kernel.target.lds_bytes:
                return None
            record_frames(kernel.module, placed)
        record_wait_counts(kernel.all_lds_ops, kernel.target)
        steps = OpSteps(kernel, place_barriers(kernel))
        prover = Prover(kernel, Inputs(function, kernel.ops), steps)
        return Trial(self.source, kernel, prover, edits, editor.originals, editor.added_by)
