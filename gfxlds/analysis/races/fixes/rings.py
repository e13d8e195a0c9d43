"""Proposes other slot indices for the users of a ring, or more slots."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from xdsl.ir import Operation

from gfxlds.analysis.ir.call_graph import enclosing_function
from gfxlds.analysis.ir.memdesc import allocations, is_view, memdesc_of, ring_size
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.races.calls import call_site
from gfxlds.analysis.races.fixes.editor import is_defined_at
from gfxlds.analysis.races.fixes.edits import Proposal, Resize, SetSlot, slot_view_of
from gfxlds.analysis.races.fixes.formulas import (
    Binary,
    Formula,
    as_operand,
    divided,
    formula_of,
    is_worth_trying,
    iteration_numbers,
    values_in,
    wrapped,
)
from gfxlds.dialects import scf, ttg
from gfxlds.dialects.effects import effects_of

_MAX_SLOTS = 16


class _User(NamedTuple):
    """An op that reads or writes the slot that `view` picks."""

    op: Operation
    view: ttg.MemDescIndexOp
    writes: bool


_Group = tuple[_User, ...]
"""The users whose slot indices must change together."""


def proposals(
    kernel: LdsKernel, ring: Operation, suspects: Sequence[Operation], needed: int | None
) -> Iterator[Proposal]:
    """Propose edits for a ring that `suspects` seem to misuse. `needed` is a slot that it lacks."""
    everyone = _users(kernel)
    rings = _rings_indexed_alike(ring, everyone)
    users = [user for user in everyone if set(allocations(user.view.src)) & set(rings)]
    if not users or (slots := ring_size(users[0].view)) > _MAX_SLOTS:
        return
    if needed is not None and needed >= slots and not _is_passed_to_function(ring, users):
        yield Proposal(1.05, (Resize(rings, needed + 1, rewraps=False),))
    groups = _groups(users)
    suspected = [group for op in suspects for group in groups if any(u.op is op for u in group)]
    views = dict.fromkeys(group[0].view for group in suspected)
    likely = [*suspected, *(tuple(user for user in users if user.view is view) for view in views)]
    for rank, group in enumerate(dict.fromkeys([*likely, *groups])):
        penalty = rank / 100 if group in likely else 0.5
        for cost, slot in _other_slots(kernel, group[0], slots):
            yield from _proposal(cost + penalty, {group: slot})
    for group in suspected:
        index = _index_of(group)
        if needed is not None and needed < 0 and isinstance(index, Binary):
            # Triton's `%` keeps the sign of a negative number.
            yield from _proposal(1, {group: Binary(Binary(index.left, "+", slots), "%", slots)})
        yield from _rewrapped(group, groups, slots)
        yield from _carried_over(kernel, group, groups, slots)
    for loop in dict.fromkeys(_loop_of(kernel, group[0].op) for group in suspected):
        yield from _renumbered(kernel, loop, groups, slots)
    if not _is_passed_to_function(ring, users):
        yield Proposal(1.28, (Resize(rings, slots + 1, rewraps=True),))


def _users(kernel: LdsKernel) -> list[_User]:
    return [
        _User(event.op, view, event.kind == "write")
        for event in kernel.events
        if event.memdesc and (view := slot_view_of(event.memdesc))
    ]


def _rings_indexed_alike(ring: Operation, users: Sequence[_User]) -> tuple[Operation, ...]:
    """Return a ring, and those of its size that share a computed index with it, as A and B do."""
    ours = (user.view.index for user in users if ring in allocations(user.view.src))
    indices = {index for index in ours if not isinstance(formula_of(index), int)}
    shared = (user.view for user in users if user.view.index in indices)
    slots = memdesc_of(ring.results[0]).shape[0]
    alike = (op for view in shared if ring_size(view) == slots for op in allocations(view.src))
    return tuple(dict.fromkeys([ring, *alike]))


def _is_passed_to_function(ring: Operation, users: Sequence[_User]) -> bool:
    """Return whether a ring is passed to a function, whose signature then has its size too."""
    return any(enclosing_function(user.op) is not enclosing_function(ring) for user in users)


def _groups(users: Sequence[_User]) -> list[_Group]:
    """Group the users that must change together: those with one index, block and direction."""
    groups: dict[object, list[_User]] = {}
    for user in users:
        groups.setdefault((user.view.index, user.op.parent, user.writes), []).append(user)
    return list(map(tuple, groups.values()))


def _proposal(cost: float, slots: Mapping[_Group, Formula]) -> Iterator[Proposal]:
    """Yield a proposal with those of the new indices that differ from the old, if any do."""
    edits: list[SetSlot] = []
    for group, slot in slots.items():
        calls: dict[tuple[ttg.MemDescIndexOp, object], list[Operation]] = {}
        for user in group:
            calls.setdefault((user.view, call_site(user.op)), []).append(user.op)
        for (view, _), ops in calls.items():
            if is_worth_trying(view.index, slot):
                edits.append(SetSlot(tuple(ops), view, slot, _can_change(view, group, slot)))
    if edits:
        yield Proposal(cost, tuple(edits))


def _can_change(view: ttg.MemDescIndexOp, group: _Group, slot: Formula) -> bool:
    """Return whether only a group accesses a view, and a new index can be computed where it is."""
    accesses = {user.op for user in group}
    views: list[Operation] = [view]
    for inner in views:
        users = [use.operation for use in inner.results[0].uses]
        views += filter(is_view, users)
        if any(effects_of(type(op)) and op not in accesses for op in users):
            return False
    return all(is_defined_at(value, view) for value in values_in(slot))


def _index_of(group: _Group) -> Formula:
    return formula_of(group[0].view.index)


def _other_slots(kernel: LdsKernel, user: _User, slots: int) -> Iterator[tuple[float, Formula]]:
    """Yield the indices that one user might have been meant to have, each with its cost."""
    old = formula_of(user.view.index)
    offsets = list(dict.fromkeys([0, 1, slots - 1, *range(slots)]))
    yield from ((1.1, wrapped(old, offset, slots)) for offset in offsets)
    for counter in (*iteration_numbers(_loop_of(kernel, user.op)), *_neighbouring_bounds(user.op)):
        yield from ((1.3, wrapped(counter, offset, slots)) for offset in offsets)


def _rewrapped(suspect: _Group, groups: Sequence[_Group], slots: int) -> Iterator[Proposal]:
    """Propose `% slots` in place of another modulus or mask, for all the users that have it."""
    old = _index_of(suspect)
    if isinstance(old, Binary) and old.symbol in ("%", "&") and isinstance(old.right, int):
        indices = {group: _index_of(group) for group in groups}
        alike = {
            group: wrapped(index.left, 0, slots)
            for group, index in indices.items()
            if isinstance(index, Binary) and index[1:] == old[1:]
        }
        yield from _proposal(1.1, alike)


def _carried_over(
    kernel: LdsKernel, suspect: _Group, groups: Sequence[_Group], slots: int
) -> Iterator[Proposal]:
    """Propose that a prologue, an epilogue or a loop takes its slots from the loop beside it."""

    def bounds_of(group: _Group) -> list[Formula]:
        op = group[0].op
        return [*_neighbouring_bounds(op), *_neighbouring_bounds(_loop_of(kernel, op) or op)]

    bounds = bounds_of(suspect)
    together = [group for group in groups if bounds_of(group) == bounds]
    for bound in dict.fromkeys(bounds):
        shifted = {group: _shifted(_index_of(group), bound, slots) for group in together}
        yield from _proposal(1.2, shifted)


def _shifted(index: Formula, by: Formula, slots: int) -> Formula:
    if isinstance(by, int):
        return wrapped(index, by, slots)
    if isinstance(index, int):
        return wrapped(by, index, slots)
    is_wrapped = isinstance(index, Binary) and index[1:] == ("%", slots)
    return Binary(Binary(by, "+", cast(Binary, index).left if is_wrapped else index), "%", slots)


def _neighbouring_bounds(op: Operation) -> Iterator[Formula]:
    """Yield the bound of the loop before an op, and the first counter of the loop after it."""
    siblings = list(op.parent.ops) if op.parent else []
    before, after = siblings[: siblings.index(op)], siblings[siblings.index(op) + 1 :]
    loops = [[other for other in part if isinstance(other, scf.ForOp)] for part in (before, after)]
    bounds = [(loop.upper_bound, loop) for loop in loops[0][-1:]]
    bounds += [(loop.lower_bound, loop) for loop in loops[1][:1]]
    for bound, loop in bounds:
        formula, step = as_operand(bound), formula_of(loop.step)
        is_defined = all(is_defined_at(value, op) for value in values_in(formula))
        if iteration_numbers(loop) and isinstance(step, int) and is_defined:
            yield formula // step if isinstance(formula, int) else divided(formula, step)


def _renumbered(
    kernel: LdsKernel, loop: Operation | None, groups: Sequence[_Group], slots: int
) -> Iterator[Proposal]:
    """Propose that a loop reads the slots in turn, and writes a fixed number of slots ahead."""
    if loop is None or not (iterations := iteration_numbers(loop)):
        return
    inside = [group for group in groups if _loop_of(kernel, group[0].op) is loop]
    prologue = [
        group
        for group in groups
        if group[0].writes
        and group[0].op.parent is loop.parent
        and group[0].op.is_before_in_block(loop)
    ]

    def in_turn(iteration: Formula, ahead: int) -> dict[_Group, Formula]:
        return {
            group: wrapped(iteration, ahead if group[0].writes else 0, slots) for group in inside
        }

    for iteration in iterations:
        yield from _proposal(1.25, in_turn(iteration, len(prologue)))
    first_slots = {group: slot % slots for slot, group in enumerate(prologue)}
    yield from _proposal(1.25, {**first_slots, **in_turn(iterations[-1], len(prologue))})
    for ahead in range(slots):
        yield from _proposal(1.4, in_turn(iterations[-1], ahead))


def _loop_of(kernel: LdsKernel, op: Operation) -> Operation | None:
    loop = kernel.own_loop_of(op)
    return loop.head if loop else None
