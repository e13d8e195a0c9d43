"""An estimate of each op's vector instructions and lane shuffles, for a kernel with no build.

LLVM sees a tensor as the separate elements that one lane holds. So it computes equal elements
once, computes one address for each vector that is loaded, and hoists what a loop does not change.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Operation, SSAValue

from gfxlds.analysis.ir.control_flow import Loop, ops_in, ops_in_order, without_unreachable
from gfxlds.analysis.ir.decisions import is_dropped, why_not_analysed
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance import element_costs
from gfxlds.analysis.performance.addresses import address_values, elements_per_access
from gfxlds.analysis.performance.matrix import Dot, matrix_work
from gfxlds.analysis.performance.registers import is_in_registers
from gfxlds.analysis.triton.copies import AsyncOp, IndexedOp
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.analysis.triton.scratch import conversion_of, scratch_bytes
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.traits import Elementwise, GlobalAccess, MovesBits, global_data, is_a
from gfxlds.dialects.types import element_bits, element_of, is_float
from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout

_ROW_LANE_BITS = 4
"""DPP moves values within a row of 16 lanes."""
_LDS_ADDRESS_INSTRUCTIONS = 0.25
"""The vector instructions that compute addresses for each DS instruction. It is fitted."""


class VectorWork(NamedTuple):
    """The work of one warp in one execution of an op."""

    cycles: float
    shuffles: float = 0
    """The number of `ds_bpermute` and `ds_swizzle` instructions."""


def vector_work(kernel: LdsKernel) -> dict[Operation, VectorWork | None]:
    """Return the estimated work of each op that has any, or None where it is unknown."""
    return _Estimator(kernel).run()


def distinct_registers(tensor: SSAValue) -> int:
    """Return how many different elements of a tensor one lane holds. A scalar has one."""
    if not is_in_registers(tensor):
        return 1
    return _count(tensor_layout(tensor.type).columns("register"), -1)


class _Spread(NamedTuple):
    """Where a value may differ."""

    dims: int
    """A bit for each dimension along which a tensor's elements may differ."""
    loop: Loop | None
    """The innermost loop whose iterations may give different values."""


class _Estimator:
    def __init__(self, kernel: LdsKernel) -> None:
        self._kernel = kernel
        self._unit = kernel.target.vector_unit
        self._ops = without_unreachable(ops_in_order(kernel.module))
        self._addresses = address_values(self._ops)
        self._spreads: dict[SSAValue, _Spread] = {}
        self._in_combiners: set[Operation] = set()

    def run(self) -> dict[Operation, VectorWork | None]:
        works: dict[Operation, VectorWork | None] = {}
        for op in self._ops:
            rule = _rule_for(op)
            if op in self._in_combiners or rule is None:
                continue
            if (work := rule(self, op)) != _NOTHING:
                works[op] = work
        for op, priced in self._kernel.priced.items():
            if (work := works.get(op, _NOTHING)) is not None:
                cycles = sum(self._around_ds_instructions(event) for event in priced.events)
                works[op] = VectorWork(work.cycles + cycles, work.shuffles)
        return works

    def _spread(self, value: SSAValue) -> _Spread:
        if known := self._spreads.get(value):
            return known
        owner = value.owner
        place = owner if isinstance(owner, Operation) else owner.first_op
        loop = self._kernel.own_loop_of(place) if place else None
        return _Spread(-1 if isinstance(value.type, TensorType) else 0, loop)

    def _follow(self, op: Operation) -> _Spread:
        """Record where the result of an op with no effects may differ, given its operands."""
        dims, loop = 0, None
        for operand in op.operands:
            spread = self._spread(operand)
            dims |= spread.dims
            if spread.loop is not loop and _depth(spread.loop) > _depth(loop):
                loop = spread.loop
        self._spreads[op.results[0]] = spread = _Spread(dims, loop)
        return spread

    def _is_hoisted(self, loop: Loop | None, op: Operation) -> bool:
        own = self._kernel.own_loop_of(op)
        return loop is not own and _depth(loop) < _depth(own)

    def constant(self, op: Operation) -> VectorWork:
        self._spreads[op.results[0]] = _Spread(-1 if isinstance(op, tt.MakeRangeOp) else 0, None)
        return _NOTHING

    def view(self, op: Operation) -> VectorWork:
        """Follow an op that only renames or repeats registers."""
        dims, loop = self._follow(op)
        if isinstance(op, tt.ExpandDimsOp):
            below = (1 << op.axis.value.data) - 1
            dims = dims & below | (dims & ~below) << 1
        elif isinstance(op, tt.BroadcastOp):
            shape = op.src.type.get_shape()
            dims &= sum(1 << dim for dim, size in enumerate(shape) if size > 1)
        elif dims and not is_a(op, Elementwise):
            dims = -1
        self._spreads[op.results[0]] = _Spread(dims, loop)
        return _NOTHING

    def elementwise(self, op: Operation) -> VectorWork | None:
        if not op.results or not _has_elements(op.results[0].type):
            return _NOTHING
        result = op.results[0]
        dims, loop = self._follow(op)
        is_external = isinstance(op, tt.ExternElementwiseOp | tt.ElementwiseInlineAsmOp)
        if is_external and not op.pure.value.data:
            del self._spreads[result]
            dims = -1
        elif not dims and not is_float(element_of(result.type)):
            return _NOTHING  # the scalar unit computes it
        elif self._is_hoisted(loop, op) or not any(value.first_use for value in op.results):
            return _NOTHING
        if (cycles := element_costs.element_cycles(op, self._unit)) is None:
            return None
        if _is_fused(op):
            return _NOTHING
        if not is_in_registers(result):
            return VectorWork(cycles)
        layout = tensor_layout(result.type)
        varying = _index_bits(layout, dims)
        count = _count(layout.columns("register"), varying)
        if result in self._addresses:
            count /= elements_per_access(layout, varying)
        return VectorWork(cycles * count)

    def global_access(self, op: Operation) -> VectorWork:
        """Price the scaling of a memory access's offsets to bytes, and the applying of its mask."""
        data = global_data(op)
        tensors = [value for value in op.operands if value is not data and is_in_registers(value)]
        changing = [
            value for value in tensors if not self._is_hoisted(self._spread(value).loop, op)
        ]
        if not changing:
            return _NOTHING
        layout = tensor_layout(changing[0].type)
        accesses = distinct_registers(changing[0]) / elements_per_access(layout, -1)
        return VectorWork(accesses * len(changing) * self._unit.cycles)

    def _around_ds_instructions(self, event: LdsEvent) -> float:
        """Return the cycles that compute DS addresses, and pack narrow loads into dwords."""
        instruction = event.plan.instruction
        packing = max(1 - instruction.bytes / 4, 0) if event.direction == "load" else 0
        count = event.plan.count * event.rounds
        return count * (_LDS_ADDRESS_INSTRUCTIONS + packing) * self._unit.cycles

    def conversion(self, op: ttg.ConvertLayoutOp) -> VectorWork:
        if is_dropped(op) or why_not_analysed(op) or op in self._kernel.priced:
            return _NOTHING
        if conversion_of(op).path != "shuffle":
            return self.view(op)
        dwords = _dwords(op.results[0])
        before, after = (tensor_layout(v.type).columns("lane") for v in (op.src, op.results[0]))
        moved = [bit for bit, (old, new) in enumerate(zip(before, after)) if old != new]
        if self._unit.swaps_rows and len(moved) == 1 and moved[0] >= _ROW_LANE_BITS:
            return VectorWork(dwords * self._unit.cycles)
        return VectorWork(2 * dwords * self._unit.cycles, dwords)

    def repacking(self, op: Operation) -> VectorWork:
        """Price an op that interleaves or separates elements which share a dword."""
        if not op.results or element_bits(op.results[0].type) >= 32:
            return _NOTHING
        return VectorWork(sum(map(_dwords, op.results)) * self._unit.cycles)

    def dot(self, op: Dot) -> VectorWork | None:
        if op.d.first_use is None:
            return _NOTHING
        if work := matrix_work(op, self._kernel.target):
            return _NOTHING if work.cycles else None
        multiply_adds = distinct_registers(op.d) * op.a.type.get_shape()[-1]
        return VectorWork(multiply_adds * element_costs.multiply_add_cycles(op.a.type, self._unit))

    def scaled_cast(self, op: amdg.ScaledCastOp) -> VectorWork:
        wide = op.input if "downcast" in op.name else op.output
        narrow_bits = 4 if op.name.endswith("fp4") else 8
        cycles = element_costs.scaled_cast_cycles(narrow_bits, wide.type, self._unit)
        return VectorWork(cycles * distinct_registers(wide))

    def mxfp_upcast(self, op: amdg.UpcastMxfpOp) -> VectorWork:
        narrow_bits = 4 if op.keyword("fp_type") == "e2m1" else 8
        cycles = element_costs.scaled_cast_cycles(narrow_bits, op.result.type, self._unit)
        return VectorWork(cycles * distinct_registers(op.result))

    def fp4_cast(self, op: Operation) -> VectorWork:
        return VectorWork(element_costs.fp4_cycles(self._unit) * distinct_registers(op.results[0]))

    def inline_assembly(self, op: Operation) -> VectorWork:
        return VectorWork(element_costs.inline_assembly_cycles(op, self._unit))

    def _combiner_cycles(self, op: Operation) -> float:
        """Return the cycles of one run of an op's region, whose ops are then not priced again."""
        inner_ops = ops_in(op)
        self._in_combiners.update(inner_ops)
        priced = (inner for inner in inner_ops if _rule_for(inner) is _Estimator.elementwise)
        costs = (element_costs.element_cycles(inner, self._unit) for inner in priced)
        return sum(cycles or 0 for cycles in costs)

    def mapping(self, op: tt.MapElementwiseOp) -> VectorWork:
        runs = distinct_registers(op.operands[0]) / max(op.pack.value.data, 1)
        return VectorWork(runs * self._combiner_cycles(op))

    def reduction(self, op: tt.ReduceOp) -> VectorWork:
        """Price a reduction: each lane combines its own elements, and then halves of the lanes."""
        combine = self._combiner_cycles(op)
        axis = _Axis.of(op)
        dwords = sum(max(element_bits(value.type) // 32, 1) for value in op.operands)
        step = max(combine, self._unit.cycles) + dwords * self._unit.cycles
        steps = len(axis.lane_bits) + axis.warp_bits
        cycles = axis.rows * ((axis.elements - 1) * combine + steps * step)
        is_whole_warp = 1 << len(axis.lane_bits) == self._kernel.target.lanes
        if self._unit.swaps_rows or is_whole_warp:
            return VectorWork(cycles)
        across_rows = sum(bit >= _ROW_LANE_BITS for bit in axis.lane_bits)
        return VectorWork(cycles, axis.rows * dwords * across_rows)

    def scan(self, op: tt.ScanOp) -> VectorWork:
        """Price a scan: within each lane's runs, then across lanes, then adding the carries."""
        combine = max(self._combiner_cycles(op), self._unit.cycles)
        axis = _Axis.of(op)
        dwords = sum(max(element_bits(value.type) // 32, 1) for value in op.operands)
        step = combine + dwords * self._unit.cycles
        runs = axis.rows * axis.elements / axis.run_elements
        steps = len(axis.lane_bits) + (1 << axis.warp_bits) - 1
        cycles = axis.rows * axis.elements * (combine + step) + runs * steps * step
        shuffles = runs * dwords * (len(axis.lane_bits) + 1) if axis.lane_bits else 0
        return VectorWork(cycles, shuffles)

    def gather(self, op: tt.GatherOp) -> VectorWork:
        results = distinct_registers(op.indices)
        if scratch_bytes(op):
            return self.indexed(op)
        # Each result is chosen from a shuffle of every source register along the axis.
        shuffles = results * _Axis.of(op).elements
        return VectorWork((results + shuffles) * 2 * self._unit.cycles, shuffles)

    def indexed(self, op: Operation) -> VectorWork:
        """Price the LDS addresses that an op computes from indices."""
        return VectorWork(2 * max(map(distinct_registers, op.operands)) * self._unit.cycles)


_NOTHING = VectorWork(0)
_Rule = Callable[[_Estimator, Any], VectorWork | None]
_RULES: tuple[tuple[Any, _Rule], ...] = (
    (arith.ConstantOp | tt.MakeRangeOp, _Estimator.constant),
    (ttg.ConvertLayoutOp, _Estimator.conversion),
    (amdg.InThreadTransposeOp | tt.JoinOp | tt.SplitOp, _Estimator.repacking),
    (Dot, _Estimator.dot),
    (amdg.ScaledCastOp, _Estimator.scaled_cast),
    (amdg.UpcastMxfpOp, _Estimator.mxfp_upcast),
    (ttg.Fp4ToFpOp, _Estimator.fp4_cast),
    (ttg.InlineAsmOp, _Estimator.inline_assembly),
    (tt.MapElementwiseOp, _Estimator.mapping),
    (tt.ReduceOp, _Estimator.reduction),
    (tt.ScanOp, _Estimator.scan),
    (tt.GatherOp, _Estimator.gather),
    (tt.HistogramOp | IndexedOp, _Estimator.indexed),
    (AsyncOp, _Estimator.global_access),
    (tt.AddPtrOp, _Estimator.elementwise),
)
_RULES_BY_TRAIT: tuple[tuple[Any, _Rule], ...] = (
    (MovesBits, _Estimator.view),
    (Elementwise, _Estimator.elementwise),
    (GlobalAccess, _Estimator.global_access),
)
_RULE_BY_CLASS: dict[type[Operation], _Rule | None] = {}


def _rule_for(op: Operation) -> _Rule | None:
    if type(op) not in _RULE_BY_CLASS:
        by_class = (rule for classes, rule in _RULES if isinstance(op, classes))
        by_trait = (rule for trait, rule in _RULES_BY_TRAIT if is_a(op, trait))
        _RULE_BY_CLASS[type(op)] = next(by_class, None) or next(by_trait, None)
    return _RULE_BY_CLASS[type(op)]


class _Axis(NamedTuple):
    """How the axis of a reduction, scan or gather is spread over registers, lanes and warps."""

    rows: int
    """How many separate lines along the axis a lane takes part in."""
    elements: int
    """How many elements of each line a lane holds."""
    run_elements: int
    """How many of those are consecutive."""
    lane_bits: list[int]
    warp_bits: int

    @staticmethod
    def of(op: tt.ReduceOp | tt.ScanOp | tt.GatherOp) -> _Axis:
        layout = tensor_layout(op.operands[0].type)
        axis = _index_bits(layout, 1 << op.axis.value.data)
        registers = layout.columns("register")
        return _Axis(
            rows=_count(registers, ~axis),
            elements=_count(registers, axis),
            run_elements=1 << gf2.consecutive_bits(registers, gf2.lowest_bit(axis)) if axis else 1,
            lane_bits=[bit for bit, basis in enumerate(layout.columns("lane")) if basis & axis],
            warp_bits=sum(bool(basis & axis) for basis in layout.columns("warp")),
        )


def _depth(loop: Loop | None) -> int:
    return loop.depth if loop else 0


def _index_bits(layout: LinearLayout, dims: int) -> int:
    """Return the bits of a packed tensor index that belong to the dimensions set in `dims`."""
    bits = start = 0
    for dim, (_, size) in enumerate(layout.outs):
        if dims >> dim & 1:
            bits |= ((1 << size) - 1) << start
        start += size
    return bits


@lru_cache(maxsize=1024)
def _count(registers: tuple[int, ...], index_bits: int) -> int:
    """Return how many of a lane's registers differ in the given bits of their tensor index."""
    return 1 << gf2.rank(basis & index_bits for basis in registers)


def _dwords(tensor: SSAValue) -> float:
    return max(distinct_registers(tensor) * max(element_bits(tensor.type), 8) / 32, 1)


def _has_elements(type: Attribute) -> bool:
    """Return whether a type is a tensor or a float. A select may also pick a buffer or a token."""
    return isinstance(type, TensorType) or is_float(type)


def _is_fused(op: Operation) -> bool:
    """Return whether an op is a multiplication that becomes part of a multiply-add."""
    if op.name != "arith.mulf":
        return False
    return all(use.operation.name in ("arith.addf", "arith.subf") for use in op.results[0].uses)
