"""Applies each op's lowering rule, and turns memdescs that cross control flow into SGPR tuples."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsolatedFromAbove

from gfxlds.analysis.ir.call_graph import callee_name, function_name
from gfxlds.analysis.ir.control_flow import dominators_first, ops_in_order
from gfxlds.analysis.ir.decisions import is_unreachable
from gfxlds.analysis.ir.flow import only_carries
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.triton.copies import AsyncOp, BarrierOp, IndexedOp, TdmOp, WaitOp
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import position_of, set_position
from gfxlds.dialects.gfx1250.attributes import SgprType
from gfxlds.dialects.gfx1250.bridge import CastOp, PackOp
from gfxlds.dialects.intrinsics import PoisonOp
from gfxlds.dialects.traits import is_a
from gfxlds.dialects.ttg import MemDescType
from gfxlds.passes.lowering import accesses, barriers, copies
from gfxlds.passes.lowering.alu import Order
from gfxlds.passes.lowering.context import Lowered, Lowering, Rule, tuple_size

RULES: dict[type[Operation], Rule] = {
    ttg.LocalAllocOp: accesses.lower_alloc,
    ttg.LocalLoadOp: accesses.lower_access,
    ttg.LocalStoreOp: accesses.lower_access,
    ttg.ConvertLayoutOp: accesses.lower_conversion,
    ttg.LocalDeallocOp: accesses.lower_dealloc,
    ttg.MemDescIndexOp: accesses.lower_index,
    ttg.MemDescSubsliceOp: accesses.lower_subslice,
    ttg.MemDescTransOp: accesses.lower_trans_or_reshape,
    ttg.MemDescReshapeOp: accesses.lower_trans_or_reshape,
    ttg.MemDescReinterpretOp: accesses.lower_reinterpret,
    ttg.BarrierOp: barriers.lower_workgroup_barrier,
    ttg.AsyncCommitGroupOp: copies.lower_commit,
    amdg.LocalLoadPackedTransposedOp: accesses.lower_repack,
    **dict.fromkeys(TdmOp.__args__, copies.lower_tdm),
    **dict.fromkeys(AsyncOp.__args__, copies.lower_async),
    **dict.fromkeys(WaitOp.__args__, copies.lower_wait),
    **dict.fromkeys(BarrierOp.__args__, barriers.lower_mbarrier),
    **dict.fromkeys(IndexedOp.__args__, accesses.lower_indexed),
}


def lower_module(module: ModuleOp) -> Lowered:
    """Lower a module in place, following the attributes that allocation and selection wrote."""
    return lower_kernel(LdsKernel(module))


def lower_kernel(kernel: LdsKernel) -> Lowered:
    _erase_unreachable(kernel.module)
    driver = _Driver(kernel)
    functions = [op for op in kernel.module.ops if isinstance(op, tt.FuncOp)]
    called = {callee_name(op) for op in driver.order if isinstance(op, tt.CallOp)}
    for function in functions:
        driver.lower_isolated(function, function_name(function) in called)
    driver.finish(functions)
    return driver.record


def _erase_unreachable(module: ModuleOp) -> None:
    """Erase the unreachable ops, and replace any remaining uses of their results by poison."""
    for op in reversed([op for op in ops_in_order(module) if is_unreachable(op)]):
        used = [result for result in op.results if result.first_use]
        for result in used:
            poison = PoisonOp.create(result_types=[result.type])
            poison.location = op.location
            set_position(poison, position_of(op))
            Rewriter.insert_op(poison, InsertPoint.before(op))
            result.replace_all_uses_with(poison.result)
        Rewriter.erase_op(op)


def _lowered_type(kind: Attribute) -> Attribute:
    if not isinstance(kind, MemDescType):
        return kind
    return SgprType(tuple_size(kind.memdesc))


class _Driver:
    """Walks a module and applies each op's lowering rule.

    Memdescs that pass through control flow are retyped as SGPR tuples only at the end, in `finish`.
    """

    def __init__(self, kernel: LdsKernel) -> None:
        self.kernel = kernel
        self.record = Lowered()
        self.order: dict[Operation | Block, Order] = {}
        self.replaced: list[Operation] = []
        self.crossing: list[SSAValue] = []
        self._number(kernel.module.body)

    def _number(self, region: Region) -> None:
        for block in dominators_first(region):
            self.order[block] = (len(self.order), 0)
            for op in block.ops:
                self.order[op] = (len(self.order), 0)
                for inner in op.regions:
                    self._number(inner)

    def lower_isolated(self, op: Operation, is_callee: bool) -> None:
        for region in op.regions:
            if entry := region.first_block:
                lowering = Lowering(self.kernel, entry, self.order, is_callee, self.record)
                self._lower_region(region, lowering)

    def _lower_region(self, region: Region, lowering: Lowering) -> None:
        for block in dominators_first(region):
            self.crossing += [arg for arg in block.args if isinstance(arg.type, MemDescType)]
            for op in list(block.ops):
                lowering.op = op
                rule = RULES.get(type(op))
                if rule and rule(lowering, op) is not False:
                    self.replaced.append(op)
                    continue
                self._keep(op, lowering)
                if is_a(op, IsolatedFromAbove):
                    self.lower_isolated(op, lowering.is_callee)
                else:
                    for inner in op.regions:
                        self._lower_region(inner, lowering)

    def _keep(self, op: Operation, lowering: Lowering) -> None:
        """Adapt the memdesc operands and results of an op that is not itself lowered.

        A control-flow op passes them on as SGPR tuples. Any other op keeps its memdesc types, with
        casts from and to such tuples.
        """
        carries = only_carries(op)
        for index, operand in enumerate(op.operands):
            if isinstance(operand.type, MemDescType):
                packed = self._pack(operand, lowering)
                if not carries:
                    packed = lowering.place_before(CastOp.of(packed, operand.type)).result
                op.operands[index] = packed
        for result in op.results:
            if isinstance(result.type, MemDescType):
                if carries:
                    self.crossing.append(result)
                else:
                    cast = CastOp.of(result, _lowered_type(result.type))
                    lowering.alu.place(cast)
                    lowering.unpack(cast.result, result)

    def _pack(self, memdesc: SSAValue, lowering: Lowering) -> SSAValue:
        alu, reference = lowering.alu, lowering.reference(memdesc)
        parts = [alu.add(base, reference.advance_bytes) for base in reference.bases]
        if memdesc_of(memdesc).is_subslice:
            parts.append(reference.origin)
        pack = PackOp.of([alu.in_sgpr(part) for part in parts])
        alu.place(pack)
        return pack.result

    def finish(self, functions: Sequence[Operation]) -> None:
        for op in reversed(self.replaced):
            Rewriter.erase_op(op)
        for value in self.crossing:
            retyped = Rewriter.replace_value_with_new_type(value, _lowered_type(value.type))
            self.record.renamed[value] = retyped
        for function in functions:
            signature = function.properties["function_type"]
            assert isinstance(signature, FunctionType)
            inputs = [_lowered_type(kind) for kind in signature.inputs]
            outputs = [_lowered_type(kind) for kind in signature.outputs]
            function.properties["function_type"] = FunctionType.from_lists(inputs, outputs)
