"""A kernel's VGPRs: from its assembly, or estimated from the tensors that are live at once."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from operator import add
from typing import Literal, NamedTuple

from xdsl.dialects.builtin import IntegerType, TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.traversal import ops_in_order, without_unreachable
from gfxlds.analysis.performance.occupancy import vgpr_budget, waves_by_registers
from gfxlds.dialects import scf, tt, ttg
from gfxlds.dialects.common import tensor_layout
from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.types import PointerType, element_bits, element_of
from gfxlds.layout import gf2
from gfxlds.layout.linear import LinearLayout
from gfxlds.support.plain import NOT_IN_JSON
from gfxlds.target import Target

_FIELD = re.compile(r"\.(vgpr_count|vgpr_spill_count): +(\d{1,9})\b")
_ALLOCATED = re.compile(r"\.amdhsa_next_free_vgpr +(\d{1,9})\b")
_DS = re.compile(r"(?m)^[ \t]+(ds_\w{1,60})")
_LONGEST_VECTOR = 8
_FREE = frozenset(
    """
    tt.splat tt.broadcast tt.expand_dims tt.reshape tt.trans tt.bitcast arith.bitcast
    arith.constant ub.poison amdg.extract_slice
    """.split()  # noqa: SIM905
)
"""Ops whose results take no registers of their own."""


@dataclass(frozen=True, slots=True)
class Registers:
    """The vector registers that each lane of a kernel uses."""

    vgprs: int
    spills: int | None
    """None for an estimate."""
    source: Literal["build", "estimate"]
    waves_per_eu: int | None = None
    """Triton's option, where LLVM heeds it. LLVM pads the VGPRs so that no more waves fit."""
    why_estimated: str | None = None
    """Why a build that was at hand, or was asked for, does not apply."""
    ds_instructions: Mapping[str, int] | None = field(
        default=None, repr=False, compare=False, metadata=NOT_IN_JSON
    )
    """How often each DS instruction stands in the build's assembly."""

    @staticmethod
    def in_assembly(text: str, target: Target) -> Registers | None:
        """Return the registers of an assembly file's kernel, or None unless it has just one."""
        found = _FIELD.findall(text)
        if sorted(name for name, _ in found) != ["vgpr_count", "vgpr_spill_count"]:
            return None
        vgprs, spills = (int(count) for _, count in sorted(found))
        allocated = _ALLOCATED.search(text)
        waves = waves_by_registers(int(allocated[1]) if allocated else vgprs, target)
        is_padded = waves < waves_by_registers(vgprs, target)
        instructions = dict(Counter(_DS.findall(text)))
        return Registers(vgprs, spills, "build", waves if is_padded else None, None, instructions)

    def has_transposed_loads(self, target: Target) -> bool:
        """Return whether the build's assembly holds a transposed load."""
        transposed = {load.mnemonic for load in target.instructions if load.exchange}
        return not transposed.isdisjoint(self.ds_instructions or ())


class _Life(NamedTuple):
    tensor: SSAValue
    kind: str
    start: int
    end: int


class Pressure:
    """Each tensor is live from its definition to its last use, in the order of the text."""

    def __init__(self, module: Operation, target: Target) -> None:
        self._weights, ops = dict(target.vgpr_weights), without_unreachable(ops_in_order(module))
        self._points = len(ops) + 1
        self._lives = list(_lives(ops))

    def demand(self, layout_of: Callable[[SSAValue], LinearLayout] | None = None) -> int:
        """The VGPRs that it would take to spill nothing."""
        weights = self._weights
        held, operands = ([0.0] * (self._points + 1) for _ in range(2))
        for kind, start, end, dwords in self.loads(layout_of):
            steps, share = (
                (operands, dwords) if kind == "operand" else (held, dwords * weights[kind])
            )
            steps[start] += share
            steps[end] -= share
        # LLVM loads operands ahead of their matrix instructions, but only so many.
        ahead = (
            weights["operand"] * min(n, weights["most operands"]) for n in accumulate(operands)
        )
        return round(weights["base"] + max(map(add, accumulate(held), ahead)))

    def loads(
        self, layout_of: Callable[[SSAValue], LinearLayout] | None = None
    ) -> Iterator[tuple[str, int, int, float]]:
        """Each tensor's kind, the points between which it is live, and its dwords in a lane."""
        for tensor, kind, start, end in self._lives:
            layout = layout_of(tensor) if layout_of else tensor_layout(tensor.type)
            yield kind, start, end, _dwords(layout, max(element_bits(tensor.type), 8), kind)


def estimate(demand: int, warps: int, target: Target, waves_per_eu: int | None = None) -> Registers:
    """Return the registers of a kernel that would need `demand` VGPRs to spill nothing."""
    vgprs = min(demand, vgpr_budget(warps, target, waves_per_eu))
    return Registers(vgprs, None, "estimate", waves_per_eu)


def _lives(ops: list[Operation]) -> Iterator[_Life]:
    order = {op: index for index, op in enumerate(ops)}
    ends = {op: order[_last_inside(op)] + 1 for op in ops if op.regions}
    last: dict[SSAValue, int] = {}
    for op in reversed(ops):
        arguments = (
            [each for region in op.regions for block in region.blocks for each in block.args]
            if op.regions
            else ()
        )
        for value in (*op.results, *arguments):
            if not _is_held(value):
                continue
            start = ends.get(op, order[op]) if value.owner is op else order[op]
            users = (use.operation for use in value.uses if use.operation in order)
            end = last[value] = max(
                (_needed_until(value, user, order, ends, last) for user in users),
                default=start,
            )
            if op.name not in _FREE and end > start:
                yield _Life(value, _kind(value), start, end)


def _needed_until(
    value: SSAValue,
    user: Operation,
    order: Mapping[Operation, int],
    ends: Mapping[Operation, int],
    last: Mapping[SSAValue, int],
) -> int:
    """To the end of each loop that the use is in and the definition is not."""
    end = order[user]
    if user.name in _FREE:
        end = max([end, *(last.get(each, 0) for each in user.results)])
    home = value.owner.parent if isinstance(value.owner, Operation) else value.owner
    while user.parent is not home and (outer := user.parent_op()) is not None:
        if isinstance(user := outer, scf.ForOp | scf.WhileOp):
            end = max(end, ends[user])
    return end


def _last_inside(op: Operation) -> Operation:
    while blocks := [region.last_block for region in op.regions if region.last_block]:
        if (inner := blocks[-1].last_op) is None:
            break
        op = inner
    return op


def _is_held(value: SSAValue) -> bool:
    kind = value.type
    return isinstance(kind, TensorType) and isinstance(kind.encoding, RegisterEncodingAttr)


@lru_cache(maxsize=1024)
def _dwords(layout: LinearLayout, bits: int, kind: str) -> float:
    """A vector in memory needs one address, and a register even if it is smaller."""
    registers = layout.columns("register")
    held = 1 << gf2.rank(registers)
    starts = accumulate((size for _, size in layout.outs), initial=0)
    vector = 1 << max(gf2.consecutive_bits(registers, 1 << start) for start in starts)
    if kind in ("index", "address", "mask"):
        return held / min(vector, _LONGEST_VECTOR) * bits / 32
    return held / vector * max(vector * bits, 32 * (kind == "loaded")) / 32


def _kind(tensor: SSAValue) -> str:
    """LLVM keeps some kinds whole, and recomputes or streams others."""
    element, owner = element_of(tensor.type), tensor.owner
    if isinstance(element, PointerType) or element_bits(element) == 1:
        return "address" if isinstance(element, PointerType) else "mask"
    makers = [each.owner for each in _origins(tensor) if isinstance(each.owner, Operation)]
    if any(isinstance(op, tt.DotOp | tt.DotScaledOp) for op in makers):
        return "accumulator"
    users = [use.operation.parent for use in tensor.uses]
    if isinstance(owner, ttg.LocalLoadOp) and users == [owner.parent]:
        return "operand"
    if isinstance(owner, ttg.ConvertLayoutOp):
        return "converted"
    if any("load" in op.name for op in makers):
        return "loaded"
    return "index" if isinstance(element, IntegerType) else "computed"


def _origins(value: SSAValue) -> Iterator[SSAValue]:
    """Itself, and what control flow passes to it."""
    seen, pending = {value}, [value]
    while pending:
        yield (each := pending.pop())
        pending += (fresh := set(flow.sources(each)) - seen)
        seen |= fresh
