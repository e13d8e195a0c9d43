"""Counts each line's LDS instructions, modelled cycles and global bytes in `gfxlds.run`."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation

from gfxlds.cost.model import Traffic, price
from gfxlds.dialects.common import position_of, source_of
from gfxlds.dialects.gfx1250 import direct, lanes, tdm
from gfxlds.execution.simulator.dtypes import Array
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.instructions import DS_OPS
from gfxlds.support.escapes import one_line
from gfxlds.support.phrases import issued
from gfxlds.support.plain import plain
from gfxlds.target import Instruction, Target
from gfxlds.target.prediction import Prediction

_COUNTED = DS_OPS | tdm.TensorOp | lanes.AsyncOp | direct.DirectLoadOp
_MAX_PRICES = 1 << 14
_FIGURES = ("bank_cycles", "cycles", "global_bytes_read", "global_bytes_written")


@dataclass(frozen=True)
class LineTotals:
    """The LDS instructions, cycles and global memory bytes of one line of the TTGIR.

    Each is summed over all executions of the line, in all workgroups.
    """

    line: int
    source: str | None
    """The `file:line` of the kernel's own source, where the dump records it."""
    instructions: dict[str, int] = field(default_factory=dict[str, int])
    """The number of LDS instructions issued, by mnemonic, counting one warp per workgroup."""
    bank_cycles: int = 0
    cycles: int = 0
    """The LDS cycles, modelled as in a report, but at the addresses that the run used."""
    global_bytes_read: int = 0
    global_bytes_written: int = 0


@dataclass(frozen=True)
class Totals:
    """The result of `gfxlds.run`: LDS instructions, cycles and global bytes, for each line.

    Instructions and bytes are counted in the simulation. Cycles come from the cost model.
    """

    programs: int
    lines: tuple[LineTotals, ...]
    triton: Prediction = field(default=Prediction(), compare=False)
    """The release of Triton whose offsets, instructions and barriers were executed."""

    @property
    def instructions(self) -> dict[str, int]:
        return _summed(self.lines).instructions

    @property
    def bank_cycles(self) -> int:
        return _summed(self.lines).bank_cycles

    @property
    def cycles(self) -> int:
        return _summed(self.lines).cycles

    @property
    def global_bytes_read(self) -> int:
        return _summed(self.lines).global_bytes_read

    @property
    def global_bytes_written(self) -> int:
        return _summed(self.lines).global_bytes_written

    def by_source(self) -> dict[str | None, LineTotals]:
        """Return the counts summed for each `file:line` of the kernel's Python source.

        The `line` of each sum is the first TTGIR line that contributes to it.
        """
        groups: defaultdict[str | None, list[LineTotals]] = defaultdict(list)
        for line in self.lines:
            groups[line.source].append(line)
        return {source: _summed(lines) for source, lines in groups.items()}

    def to_dict(self) -> dict[str, Any]:
        overall = {name: getattr(self, name) for name in ("programs", "instructions", *_FIGURES)}
        return self.triton.to_dict() | overall | {"lines": plain(self.lines)}

    def __str__(self) -> str:
        def cells(line: LineTotals) -> list[str]:
            figures = line.cycles, line.global_bytes_read, line.global_bytes_written
            return [*(f"{figure:,}" for figure in figures), issued(line.instructions)]

        rows = [["line", "source", "LDS cycles", "bytes read", "bytes written", "instructions"]]
        rows += [[str(line.line), line.source or "", *cells(line)] for line in self.lines]
        rows.append(["all", "", *cells(_summed(self.lines))])
        widths = [max(map(len, column)) for column in zip(*rows)]
        text = [
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "><>>><", widths))
            for row in rows
        ]
        footer = "Cycles come from a lockstep model, not from hardware. Bytes are global memory's."
        return "\n".join([*map(str.rstrip, text), footer])


def _summed(lines: Sequence[LineTotals]) -> LineTotals:
    first = lines[0] if lines else LineTotals(0, None)
    instructions = sum((Counter(line.instructions) for line in lines), Counter[str]())
    figures = [sum(getattr(line, name) for line in lines) for name in _FIGURES]
    return LineTotals(first.line, first.source, dict(instructions), *figures)


def source_line(op: Operation) -> str | None:
    """Return the op's `file:line` in the kernel's source, if the dump records it."""
    source = source_of(op)
    return f"{one_line(source.file)}:{source.line}" if source.file else None


def _issues(op: Operation) -> int:
    """Return how many memory instructions one execution of `op` issues."""
    if not _is_counted(type(op)):
        return 0
    return op.data.type.data if isinstance(op, direct.PermuteOp) else 1


@cache
def _is_counted(kind: type[Operation]) -> bool:
    return issubclass(kind, _COUNTED)


class Meter:
    """Counts each op's LDS instructions, cycles and global memory bytes while a kernel runs."""

    def __init__(self, memory: GlobalMemory, workgroups: int, target: Target) -> None:
        self._target = target
        self.entered = Counter[Block]()
        self._memory = memory
        self._workgroups = workgroups
        self._figures: defaultdict[Operation, list[int]] = defaultdict(lambda: [0] * len(_FIGURES))
        self._charged = (0, 0)
        self._prices: dict[tuple[str, bytes], tuple[int, int]] = {}

    def charge_global_bytes(self, op: Operation) -> None:
        """Charge `op` for the global bytes that have moved since the last call."""
        moved = self._memory.bytes_read, self._memory.bytes_written
        if moved != self._charged:
            figures = self._figures[op]
            figures[2] += moved[0] - self._charged[0]
            figures[3] += moved[1] - self._charged[1]
            self._charged = moved

    def observe(self, op: Any, addresses: Sequence[Array]) -> None:
        """Add the modelled cycles of one execution of an LDS instruction to the counts of `op`.

        `addresses` has a [workgroup, warp, lane] array for each address that the instruction
        accesses.
        """
        for starts in addresses:
            self.charge_cycles(op, *self.price(op.INSTRUCTION, starts))

    def charge_cycles(self, op: Operation, bank_cycles: int, cycles: int) -> None:
        if bank_cycles:
            figures = self._figures[op]
            figures[0] += bank_cycles
            figures[1] += cycles

    def price(self, instruction: Instruction, addresses: Array) -> tuple[int, int]:
        """Return the cycles for which an instruction keeps the banks busy, and its elapsed cycles.

        The result is cached by mnemonic and addresses.
        """
        key = instruction.mnemonic, addresses.astype(np.int32).tobytes()
        if key not in self._prices:
            if len(self._prices) == _MAX_PRICES:
                self._prices.clear()
            # Chips share an op, but not its lane groups.
            on_target = self._target.by_mnemonic.get(instruction.mnemonic, instruction)
            cost = price(Traffic.at(on_target, addresses), self._target)
            self._prices[key] = cost.bank_cycles, cost.cycles
        return self._prices[key]

    def totals(self, programs: int) -> Totals:
        by_line: defaultdict[int, list[LineTotals]] = defaultdict(list)
        for block, count in self.entered.items():
            for op in block.ops:
                issues = _issues(op)
                if issues or op in self._figures:
                    line, place = position_of(op).line, source_line(op)
                    counts = {op.name.partition(".")[2]: issues * count * self._workgroups}
                    by_line[line].append(LineTotals(line, place, counts, *self._figures[op]))
        return Totals(programs, tuple(_summed(by_line[line]) for line in sorted(by_line)))
