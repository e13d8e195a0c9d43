"""Which values and buffers may hold the old data of some masked copies, and which ops use them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.call_graph import callee_of, calls_to
from gfxlds.analysis.ir.memdesc import origins
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.op_steps import step_operands
from gfxlds.analysis.symbolic.relevance import Slice
from gfxlds.analysis.symbolic.semantics import shape_of
from gfxlds.analysis.triton import copies
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.effects import Effect, effects_of, values_in_field
from gfxlds.dialects.intrinsics import AssumeOp
from gfxlds.dialects.regions import RegionOp
from gfxlds.dialects.traits import (
    ControlFlow,
    GlobalAccess,
    control_operands,
    is_a,
    must_be_kept,
)
from gfxlds.dialects.types import element_of, is_float


class Flows:
    """The flow of data through a kernel. A buffer is named by its `local_alloc`'s result."""

    def __init__(self, kernel: LdsKernel, masked: Sequence[Operation]) -> None:
        self._ops = kernel.ops
        self._inputs: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        self.passed: dict[Operation, dict[SSAValue, SSAValue]] = {}
        """For each op that passes values on, such as a yield, the operand that each value gets."""
        for op in self._ops:
            self._add(op, op in masked)
        outputs: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        for value, inputs in self._inputs.items():
            for source in inputs:
                outputs[source].append(value)
        buffers = (buffer for copy in masked for buffer in origins(copy.operands[1]))
        self.tainted = set(flow.backward_slice(buffers, outputs.__getitem__))
        """The values and the buffers that may hold old data."""
        self.watched = dict(self._ops_on_old_data())
        """The ops that the search must see, each with the values whose terms it needs there."""
        needed = set(filter(_is_integer_tensor, Slice(self.watched).values))
        self.carried: set[SSAValue] = set()
        """The tensors that control flow passes on, and from which masks are computed."""
        for op, passed in self.passed.items():
            for value in filter(needed.__contains__, passed):
                self.carried.add(value)
                self.watched.setdefault(op, []).append(passed[value])

    def _add(self, op: Operation, is_masked_copy: bool) -> None:
        self.passed[op] = dict(_passed_by(op))
        for value, operand in self.passed[op].items():
            if _is_data(value):
                self._inputs[value].append(operand)
        if is_a(op, ControlFlow) or is_masked_copy:
            return
        inputs = list(filter(_is_data, op.operands))
        for effect, memdesc in lds_accesses_of(op):
            if effect.kind != "read":
                for buffer in origins(memdesc):
                    self._inputs[buffer] += inputs
            if effect.kind != "write":
                inputs += origins(memdesc)
        for result in filter(_is_data, op.results):
            self._inputs[result] += inputs

    def sources_of(self, value: SSAValue) -> list[SSAValue]:
        """Return a value and all that it is computed from, except through the masked copies."""
        return flow.backward_slice([value], self._inputs.__getitem__)

    def used_by(self, op: Operation) -> list[SSAValue]:
        """Return the tainted operands of an op that decide what the kernel does."""
        if isinstance(op, ttg.WarpSpecializeOp):
            operands = op.partitions.operands
        elif is_a(op, ControlFlow) or op.next_op is None:
            operands = control_operands(op)
        elif isinstance(op, AssumeOp | ttg.LocalAllocOp | ttg.LocalStoreOp):
            operands = ()
        else:
            operands = op.operands if is_a(op, GlobalAccess) or must_be_kept(op) else ()
        return [value for value in operands if value in self.tainted and _is_data(value)]

    def _ops_on_old_data(self) -> Iterator[tuple[Operation, list[SSAValue]]]:
        """Yield the ops that may handle old data, each with its memdescs and its mask."""
        for op in self._ops:
            buffers = [buffer for _, memdesc in lds_accesses_of(op) for buffer in origins(memdesc)]
            touched = [*op.results, *self.passed[op], *buffers]
            if self.used_by(op) or not self.tainted.isdisjoint(touched):
                mask = op.cond if isinstance(op, arith.SelectOp) else copies.mask_of(op)
                yield op, [*(step_operands(op) if buffers else ()), *filter(None, [mask])]


def lds_accesses_of(op: Operation) -> list[tuple[Effect, SSAValue]]:
    """Return each read, write and update of a buffer that an op makes, with its memdesc."""
    if isinstance(op, ttg.LocalAllocOp) and op.src is None:
        return []
    effects = (e for e in effects_of(type(op)) if e.kind in ("read", "write", "update"))
    return [(effect, value) for effect in effects for value in values_in_field(op, effect.memdesc)]


def _is_data(value: SSAValue) -> bool:
    return not isinstance(value.type, ttg.MemDescType | ttg.AsyncTokenType)


def _is_integer_tensor(value: SSAValue) -> bool:
    return bool(shape_of(value)) and not is_float(element_of(value.type))


def _passed_by(op: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Yield each block argument or result that control flow may set at `op`, and its new value."""
    if op.successors:
        for block, operands in flow.edges(op):
            yield from zip(block.args, operands)
        return
    operands = op.operands[len(control_operands(op)) :]
    for receivers in _receivers(op):
        # A loop's counter comes first and has no operand, so the lists line up at their ends.
        yield from zip(reversed(receivers), reversed(operands))


def _receivers(op: Operation) -> list[Sequence[SSAValue]]:
    if isinstance(op, tt.CallOp):
        return [block.args for block in list(callee_of(op).regions[0].blocks)[:1]]
    owner, region = (op, None) if op.next_op else (op.parent_op(), op.parent_region())
    if isinstance(owner, tt.FuncOp) and owner is not op:
        return [call.results for call in calls_to(owner)]
    if not isinstance(owner, RegionOp):
        return []
    targets = owner.successors_of(region)
    blocks = (target.first_block for target in targets if target)
    return [
        *(block.args for block in blocks if block),
        *([owner.results] if None in targets else []),
    ]
