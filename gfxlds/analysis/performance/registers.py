"""A kernel's VGPR count, read from its assembly or estimated from its live tensors."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from operator import add
from typing import Literal, NamedTuple

from xdsl.dialects.builtin import IntegerType, TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.control_flow import ops_in_order, without_unreachable
from gfxlds.analysis.performance.assembly import AssemblySummary, summarise
from gfxlds.analysis.performance.occupancy import vgpr_budget, waves_by_registers
from gfxlds.dialects import amdg, scf, tt, ttg
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.traits import SharesRegisters, is_a
from gfxlds.dialects.types import PointerType, element_bits, element_of
from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.support.plain import NOT_IN_JSON
from gfxlds.target import Target

LOW_MARGIN, HIGH_MARGIN = 0.9, 4 / 3
"""A build's VGPRs are taken to lie between these multiples of their estimate."""
_VGPR_METADATA = re.compile(r"\.(vgpr_count|vgpr_spill_count): +(\d{1,9})\b")
_ALLOCATED = re.compile(r"\.amdhsa_next_free_vgpr +(\d{1,9})\b")
_LONGEST_VECTOR = 8
_Load = (
    tt.LoadOp
    | tt.AtomicLoadOp
    | tt.DescriptorLoadOp
    | amdg.BufferLoadOp
    | ttg.LocalLoadOp
    | amdg.LocalLoadPackedTransposedOp
)
"""The ops whose results the VGPR estimate counts as data loaded from memory."""


@dataclass(frozen=True, slots=True)
class Registers:
    """The vector registers that each lane of a kernel uses."""

    vgprs: int
    spills: int | None
    """The number of VGPRs that are spilled to memory, or None for an estimate."""
    lds_bytes: int | None = field(default=None, kw_only=True, metadata=NOT_IN_JSON, compare=False)
    """Triton's own total of LDS, if gfxlds had the predicted release build the kernel."""
    source: Literal["build", "estimate"]
    waves_per_eu: int | None = None
    """The cap on waves per SIMD that Triton's `waves_per_eu` option sets, or None.

    LLVM enforces the cap by padding the VGPR allocation. The value is None if LLVM ignores the
    option or pads nothing.
    """
    why_estimated: str | None = None
    """Why the count is an estimate, although a build by Triton was available or requested."""
    ds_instructions: Mapping[str, int] | None = field(
        default=None, repr=False, compare=False, metadata=NOT_IN_JSON
    )
    """The number of times that each DS mnemonic appears in the build's assembly."""
    spills_in_loops: int | None = None
    """The number of scratch loads and stores inside the assembly's loops, or None for an estimate.

    It is 0 if all the spills lie outside loops, where they cost little.
    """
    assembly: AssemblySummary | None = field(
        default=None, repr=False, compare=False, metadata=NOT_IN_JSON
    )
    """The work in each loop of the build's assembly."""
    demand: int | None = field(default=None, repr=False, compare=False, metadata=NOT_IN_JSON)
    """For an estimate, the VGPRs that the kernel needs in order not to spill."""

    @staticmethod
    def in_assembly(text: str, target: Target) -> Registers | None:
        """Return the register counts that AMDGCN assembly states for its kernel.

        Return None unless the text has exactly one kernel.
        """
        fields = _VGPR_METADATA.findall(text)
        if sorted(name for name, _ in fields) != ["vgpr_count", "vgpr_spill_count"]:
            return None
        vgprs, spills = (int(count) for _, count in sorted(fields))
        allocated = _ALLOCATED.search(text)
        waves = waves_by_registers(int(allocated[1]) if allocated else vgprs, target)
        is_padded = waves < waves_by_registers(vgprs, target)
        summary = summarise(text, target)
        return Registers(
            vgprs,
            spills,
            "build",
            waves_per_eu=waves if is_padded else None,
            ds_instructions=summary.ds_instructions,
            spills_in_loops=sum(int(loop.counts.spill_instructions) for loop in summary.loops),
            assembly=summary,
        )

    def has_transposed_loads(self, target: Target) -> bool:
        """Return whether the build's assembly holds a transposed load."""
        transposed = {load.mnemonic for load in target.instructions if load.exchange}
        return not transposed.isdisjoint(self.ds_instructions or ())


class _LiveRange(NamedTuple):
    tensor: SSAValue
    kind: str
    start: int
    end: int


class RegisterPressure:
    """A VGPR estimator in which each tensor is live from its definition to its last use."""

    def __init__(self, module: Operation, target: Target) -> None:
        ops = without_unreachable(ops_in_order(module))
        self._weights = dict(target.vgpr_weights)
        self._points = len(ops) + 1
        self._live_ranges = list(_live_ranges(ops))

    def demand(self, layout_of: Callable[[SSAValue], LinearLayout] | None = None) -> int:
        """Estimate how many VGPRs the kernel needs in order not to spill.

        If `layout_of` is given, it supplies each tensor's layout in place of the one in the IR.
        """
        weights = self._weights
        # The change in live dwords at each op, for dot operands and for all other tensors.
        operands = [0.0] * (self._points + 1)
        others = [0.0] * (self._points + 1)
        for kind, start, end, dwords in self.loads(layout_of):
            changes = operands if kind == "operand" else others
            change = dwords if kind == "operand" else dwords * weights[kind]
            changes[start] += change
            changes[end] -= change
        # LLVM loads operands ahead of their matrix instructions, but only so many.
        limit = weights["most operands"]
        preloaded = (weights["operand"] * min(live, limit) for live in accumulate(operands))
        return round(weights["base"] + max(map(add, accumulate(others), preloaded)))

    def loads(
        self, layout_of: Callable[[SSAValue], LinearLayout] | None = None
    ) -> Iterator[tuple[str, int, int, float]]:
        """Yield each tensor's contribution to register pressure.

        Each item holds the tensor's category (such as "accumulator"), the start and end of its live
        range, and its dwords per lane.
        """
        for tensor, kind, start, end in self._live_ranges:
            layout = layout_of(tensor) if layout_of else tensor_layout(tensor.type)
            yield kind, start, end, _dwords(layout, max(element_bits(tensor.type), 8), kind)


def estimate_registers(
    demand: int, warps: int, target: Target, waves_per_eu: int | None = None
) -> Registers:
    """Return a kernel's estimated VGPR use: `demand`, capped at what one wave may have.

    `demand` is the number of VGPRs that the kernel needs in order not to spill.
    """
    vgprs = min(demand, vgpr_budget(warps, target, waves_per_eu))
    return Registers(vgprs, None, "estimate", waves_per_eu, demand=demand)


def _live_ranges(ops: list[Operation]) -> Iterator[_LiveRange]:
    order = {op: index for index, op in enumerate(ops)}
    ends = {op: order[_last_inside(op)] + 1 for op in ops if op.regions}
    last: dict[SSAValue, int] = {}
    for op in reversed(ops):
        values: list[SSAValue] = [*op.results]
        for region in op.regions:
            values += (argument for block in region.blocks for argument in block.args)
        for value in values:
            if not is_in_registers(value):
                continue
            start = ends.get(op, order[op]) if value.owner is op else order[op]
            users = (use.operation for use in value.uses if use.operation in order)
            end = last[value] = max(
                (_needed_until(value, user, order, ends, last) for user in users),
                default=start,
            )
            if not is_a(op, SharesRegisters) and end > start:
                yield _LiveRange(value, _weight_kind(value), start, end)


def _needed_until(
    value: SSAValue,
    user: Operation,
    order: Mapping[Operation, int],
    ends: Mapping[Operation, int],
    last: Mapping[SSAValue, int],
) -> int:
    """Return the position in op order up to which the op `user` keeps `value` live.

    If a loop contains the use but not the definition, the value lives to the end of that loop.
    """
    end = order[user]
    if is_a(user, SharesRegisters):
        end = max([end, *(last.get(result, 0) for result in user.results)])
    defining_block = value.owner.parent if isinstance(value.owner, Operation) else value.owner
    while user.parent is not defining_block and (outer := user.parent_op()) is not None:
        user = outer
        if isinstance(user, scf.ForOp | scf.WhileOp):
            end = max(end, ends[user])
    return end


def _last_inside(op: Operation) -> Operation:
    while blocks := [region.last_block for region in op.regions if region.last_block]:
        if (inner := blocks[-1].last_op) is None:
            break
        op = inner
    return op


def is_in_registers(value: SSAValue) -> bool:
    kind = value.type
    return isinstance(kind, TensorType) and isinstance(kind.encoding, RegisterEncodingAttr)


@lru_cache(maxsize=1024)
def _dwords(layout: LinearLayout, bits: int, kind: str) -> float:
    """Return how many dwords a tensor occupies in each lane.

    Addresses, indices and masks count once for each vector of consecutive elements. A loaded vector
    takes at least one whole VGPR.
    """
    registers = layout.columns("register")
    held = 1 << gf2.rank(registers)
    starts = accumulate((size for _, size in layout.outs), initial=0)
    vector = 1 << max(gf2.consecutive_bits(registers, 1 << start) for start in starts)
    if kind in ("index", "address", "mask"):
        return held / min(vector, _LONGEST_VECTOR) * bits / 32
    vector_bits = max(vector * bits, 32) if kind == "loaded" else vector * bits
    return held / vector * vector_bits / 32


def _weight_kind(tensor: SSAValue) -> str:
    """Return the category, such as "address", that sets a tensor's weight in the estimate.

    The weights are fitted to real VGPR counts. They differ because LLVM keeps some kinds of tensor
    in registers and recomputes others.
    """
    element, owner = element_of(tensor.type), tensor.owner
    if isinstance(element, PointerType) or element_bits(element) == 1:
        return "address" if isinstance(element, PointerType) else "mask"
    producers = [origin.owner for origin in _origins(tensor) if isinstance(origin.owner, Operation)]
    if any(isinstance(op, tt.DotOp | tt.DotScaledOp) for op in producers):
        return "accumulator"
    users = [use.operation.parent for use in tensor.uses]
    if isinstance(owner, ttg.LocalLoadOp) and users == [owner.parent]:
        return "operand"
    if isinstance(owner, ttg.ConvertLayoutOp):
        return "converted"
    if any(isinstance(op, _Load) for op in producers):
        return "loaded"
    return "index" if isinstance(element, IntegerType) else "computed"


def _origins(value: SSAValue) -> Iterator[SSAValue]:
    """Yield `value` and every value that control flow may pass to it."""
    seen, pending = {value}, [value]
    while pending:
        origin = pending.pop()
        yield origin
        unseen = set(flow.sources(origin)) - seen
        pending += unseen
        seen |= unseen
