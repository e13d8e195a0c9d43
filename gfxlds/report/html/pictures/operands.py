"""Follows a dot's operand back to its loads, through the ops that only rearrange or cast it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import cast

import numpy as np
from xdsl.dialects.builtin import DenseArrayBase, IntegerType, TensorType
from xdsl.ir import Operation, OpResult, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects.effects import Mechanism, effects_of

Point = tuple[int, ...]
_LOADS = (Mechanism.DS, Mechanism.PACKED)


@dataclass(frozen=True)
class Region:
    """Part of a tensor: `start`, XORed with any sum of the steps."""

    start: Point
    bands: Sequence[Point]
    """The steps from one band of the operand to another."""
    within: Sequence[Point]

    def moved(self, move: Callable[[Point], Point]) -> Region:
        return Region(move(self.start), list(map(move, self.bands)), list(map(move, self.within)))

    def rescaled(self, shape: Point, wanted: Point) -> Region:
        """Where 4-bit numbers are packed or unpacked."""
        found = self.moved(lambda at: tuple(n * w // s for n, s, w in zip(at, shape, wanted)))
        halves = [step(len(shape), dim, 1) for dim, size in enumerate(shape) if wanted[dim] > size]
        return Region(found.start, found.bands, [*found.within, *halves])


@dataclass
class Origins:
    loads: dict[Operation, tuple[SSAValue, Region]] = field(default_factory=dict)
    """The memdesc that each reads, and the part of it."""
    passed: dict[Operation, None] = field(default_factory=dict[Operation, None])
    """The ops on the way."""
    makers: dict[Operation, None] = field(default_factory=dict[Operation, None])
    """Where the way ends at an op that is no load."""


def step(rank: int, dim: int, size: int) -> Point:
    return tuple(size * (other == dim) for other in range(rank))


def shape_of(value: SSAValue) -> Point:
    return cast(TensorType, value.type).get_shape()


def origins_of(operand: SSAValue, region: Region, kernel: LdsKernel) -> Origins:
    """A pipelined loop's own load comes before its prologue's."""
    found, pending, seen = Origins(), [(operand, region)], set[SSAValue]()
    while pending:
        value, region = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if sources := flow.sources(value):
            pending += [(each, region) for each in sources]
        elif isinstance(value, OpResult):
            op = value.op
            events = kernel.events_of(op) if effects_of(type(op)) else []
            if load := next((e for e in events if e.mechanism in _LOADS and e.memdesc), None):
                memdesc = cast(SSAValue, load.memdesc)
                shape = memdesc_of(memdesc).shape
                found.loads[op] = memdesc, region.rescaled(shape_of(value), shape)
            elif before := _before(op, region):
                found.passed[op] = None
                pending.append((op.operands[0], before))
            else:
                found.makers[op] = None
    return found


def _before(op: Operation, region: Region) -> Region | None:
    """The part of the op's operand that becomes this part of its result."""
    is_unary = len(op.operands) == len(op.results) == 1 and not op.regions
    if not is_unary or not isinstance(op.operands[0].type, TensorType):
        return None
    source, result = shape_of(op.operands[0]), shape_of(op.results[0])
    match op.name:
        case "tt.trans":
            order = _integers(op, "order")
            return region.moved(lambda at: tuple(at[order.index(d)] for d in range(len(at))))
        case "tt.reshape":
            return region.moved(
                lambda at: tuple(
                    map(int, np.unravel_index(np.ravel_multi_index(at, result), source))
                )
            )
        case "amdg.extract_slice":
            start = tuple(map(sum, zip(region.start, _integers(op, "static_offsets"))))
            return Region(start, region.bands, region.within)
        case "ttg.fp4_to_fp":
            return region.rescaled(result, source)
        case "ttg.convert_layout" | "tt.fp_to_fp" | "tt.bitcast":
            return region
        case name:
            return region if name.startswith("arith.") else None


def _integers(op: Operation, name: str) -> Point:
    return cast("DenseArrayBase[IntegerType]", op.properties[name]).get_values()
