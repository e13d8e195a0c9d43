"""Applies the rules, and turns the memdescs that cross control flow into SGPR tuples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeGuard

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from gfxlds.analysis.ir.calls import callee_name, function_name
from gfxlds.analysis.ir.flow import only_carries
from gfxlds.analysis.ir.offsets import is_unreachable
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.analysis.ir.traversal import dominators_first, ops_in_order
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects import tt, ub
from gfxlds.dialects.common import position_of, set_position
from gfxlds.dialects.gfx1250.bridge import CastOp, PackOp
from gfxlds.dialects.gfx1250.registers import SgprType
from gfxlds.dialects.ttg import MemDescType
from gfxlds.passes.lowering.alu import Order
from gfxlds.passes.lowering.context import Lowered, Lowering
from gfxlds.passes.lowering.reference import tuple_size
from gfxlds.passes.lowering.rules import RULES

_ISOLATED = ("tt.func", "ttg.warp_specialize.partitions")


def lower_module(module: ModuleOp) -> Lowered:
    """Lower in place, by what the attributes of allocation and selection say."""
    return lower_kernel(LdsKernel(module))


def lower_kernel(kernel: LdsKernel) -> Lowered:
    _erase_unreachable(kernel.module)
    module, driver = kernel.module, _Driver(kernel)
    functions = [op for op in module.ops if isinstance(op, tt.FuncOp)]
    called = {callee_name(op) for op in driver.order if _is_call(op)}
    for function in functions:
        driver.lower_isolated(function, function_name(function) in called)
    driver.finish(functions)
    return driver.record


def _erase_unreachable(module: ModuleOp) -> None:
    """What is left of a dead block, its terminator, gets poison for the values that it used."""
    for op in reversed([op for op in ops_in_order(module) if is_unreachable(op)]):
        used = [result for result in op.results if result.first_use]
        for result in used:
            poison = ub.PoisonOp.create(result_types=[result.type])
            poison.location = op.location
            set_position(poison, position_of(op))
            Rewriter.insert_op(poison, InsertPoint.before(op))
            result.replace_all_uses_with(poison.result)
        Rewriter.erase_op(op)


def _is_call(node: Operation | Block) -> TypeGuard[Operation]:
    return isinstance(node, tt.CallOp)


def _packed(kind: Attribute) -> Attribute:
    if not isinstance(kind, MemDescType):
        return kind
    return SgprType(tuple_size(kind.memdesc))


class _Driver:
    """Rules see the source's memdesc types throughout; retyping comes last."""

    def __init__(self, kernel: LdsKernel) -> None:
        self.kernel, self.record = kernel, Lowered()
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
                if op.name in _ISOLATED:
                    self.lower_isolated(op, lowering.is_callee)
                else:
                    for inner in op.regions:
                        self._lower_region(inner, lowering)

    def _keep(self, op: Operation, lowering: Lowering) -> None:
        """Give an op that stays its memdescs: as tuples if it only carries them, else cast back."""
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
                    cast = CastOp.of(result, _packed(result.type))
                    lowering.alu.place(cast)
                    lowering.unpack(cast.result, result)

    def _pack(self, memdesc: SSAValue, lowering: Lowering) -> SSAValue:
        alu, reference = lowering.alu, lowering.reference(memdesc)
        parts = [alu.add(base, reference.advance_bytes) for base in reference.bases]
        parts += [reference.origin] * memdesc_of(memdesc).is_subslice
        pack = PackOp.of([alu.in_sgpr(part) for part in parts])
        alu.place(pack)
        return pack.result

    def finish(self, functions: Sequence[Operation]) -> None:
        for op in reversed(self.replaced):
            Rewriter.erase_op(op)
        for value in self.crossing:
            retyped = Rewriter.replace_value_with_new_type(value, _packed(value.type))
            self.record.renamed[value] = retyped
        for function in functions:
            signature = function.properties["function_type"]
            assert isinstance(signature, FunctionType)
            inputs, outputs = ([*map(_packed, s)] for s in (signature.inputs, signature.outputs))
            function.properties["function_type"] = FunctionType.from_lists(inputs, outputs)
