"""The conditions under which an op runs, or its copy moves anything."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from xdsl.ir import Block, Operation, OpResult, Region, SSAValue

from gfxlds.analysis.ir.calls import calls_to
from gfxlds.analysis.ir.integers import width
from gfxlds.dialects import amdg, cf, scf, tt, ttg
from gfxlds.dialects.dominance import Dominators, successors


class Guard(NamedTuple):
    values: Sequence[SSAValue]
    holds: Callable[..., object]
    """Given those values."""


class Guards:
    """Those of branches, switches, loops that may not be entered, predicates and masks."""

    def __init__(self) -> None:
        self._of_block = cache(self._entering)
        self._branches = cache(_branches)

    def of(self, op: Operation) -> list[Guard]:
        """Innermost first. A function counts as called by its first call."""
        found = list(_predicates(op))
        for each in surroundings(op):
            found += self._of_block(each.parent) if each.parent else ()
        return found

    def _entering(self, block: Block) -> list[Guard]:
        region, owner = block.parent, block.parent_op()
        if region is None or owner is None:
            return []
        found = list(_of_region(owner, region))
        if block.prev_block is not None:
            dominators, edges = self._branches(region)
            found += [guard for to, guard in edges if dominators.dominates(to, block)]
        return found


def surroundings(op: Operation) -> list[Operation]:
    """The op, and those that it is in, on through the first call of each function."""
    found: list[Operation] = []
    at: Operation | None = op
    while at is not None and at not in found:
        found.append(at)
        at = next(iter(calls_to(at)), None) if isinstance(at, tt.FuncOp) else at.parent_op()
    return found


def _of_region(owner: Operation, region: Region) -> Iterator[Guard]:
    index = [each is region for each in owner.regions].index(True)
    if isinstance(owner, scf.IfOp | ttg.MaskOp):
        yield from _conditions(owner.operands[0], index == 0)
    elif isinstance(owner, scf.IndexSwitchOp):
        yield Guard(owner.operands[:1], partial(_is_case, owner.cases.get_values(), index))
    elif isinstance(owner, scf.ForOp):
        yield Guard(owner.operands[:2], operator.ne if owner.unsigned else operator.lt)
    elif isinstance(owner, scf.WhileOp) and index and (last := owner.before.blocks[-1].last_op):
        yield from _conditions(last.operands[0], True)


def _branches(region: Region) -> tuple[Dominators, list[tuple[Block, Guard]]]:
    """With the guards of each block that only one edge enters."""
    targets = [to for block in region.blocks for to in successors(block)]
    found: list[tuple[Block, Guard]] = []
    for last in (block.last_op for block in region.blocks):
        if isinstance(last, cf.CondBranchOp | cf.SwitchOp):
            for index, to in enumerate(last.successors):
                if targets.count(to) > 1:
                    continue
                if isinstance(last, cf.SwitchOp):
                    found.append((to, Guard([last.flag], partial(_is_case, last.cases, index))))
                else:
                    found += [(to, each) for each in _conditions(last.condition, index == 0)]
    return Dominators(region), found


def _is_case(cases: Sequence[int], index: int, chooser: int) -> bool:
    """The default comes first."""
    return chooser == cases[index - 1] if index else chooser not in cases


def _predicates(op: Operation) -> Iterator[Guard]:
    if isinstance(mask := getattr(op, "mask", None), SSAValue):
        yield from _conditions(mask, True)
    for operand in op.operands:
        update = operand.owner
        while isinstance(update, amdg.UpdateTensorDescriptorOp) and update.pred is None:
            update = update.desc.owner
        if isinstance(update, amdg.UpdateTensorDescriptorOp) and update.pred is not None:
            yield from _conditions(update.pred, True)


def _conditions(condition: SSAValue, is_true: bool) -> Iterator[Guard]:
    """A conjunction falls into its terms, so that one which is not known spoils no other."""
    terms, joiner = [condition], "arith.andi" if is_true else "arith.ori"
    for term in terms:
        op = term.op if isinstance(term, OpResult) else None
        is_joined = op is not None and op.name == joiner and width(term.type) == 1
        if op is not None and (is_joined or op.name in ("tt.splat", "arith.extui")):
            terms += [each for each in op.operands if each not in terms]
        else:
            yield Guard([term], bool if is_true else operator.not_)
