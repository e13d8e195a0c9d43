"""The edits that a fix is made of.

An edit names ops of the user's kernel, but is applied to a copy of it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.integers import constant_of
from gfxlds.analysis.ir.memdesc import allocations, is_view, memdesc_of
from gfxlds.analysis.ir.warp_roles import is_stage
from gfxlds.analysis.races import calls
from gfxlds.analysis.races.calls import advice_at, call_text, place_of
from gfxlds.analysis.races.fixes import formulas
from gfxlds.analysis.races.fixes.editor import Editor
from gfxlds.analysis.races.fixes.formulas import Binary, Formula
from gfxlds.analysis.triton.wait_counts import count_property
from gfxlds.dialects import amdg, scf, ttg
from gfxlds.dialects.common import name_of, own_frames, position_of
from gfxlds.dialects.effects import effects_of
from gfxlds.dialects.types import AsyncTokenType, MemDescType

_ALL_FENCES = 31
"""The address spaces of the barrier that `gl.barrier()` makes."""


@dataclass(frozen=True)
class Edit(ABC):
    """One change to the source. It has several `ops` if their line was inlined or unrolled."""

    ops: tuple[Operation, ...]

    @property
    def key(self) -> Hashable:
        """A value that is equal for two edits if the later one replaces the earlier."""
        return type(self), self.ops

    @property
    def named_ops(self) -> tuple[Operation, ...]:
        """The ops whose source line the advice names."""
        return tuple(_first_access(op) if is_stage(op) else op for op in self.ops)

    @abstractmethod
    def apply(self, editor: Editor) -> None: ...

    @abstractmethod
    def advice(self) -> str: ...


class Proposal(NamedTuple):
    """Edits that may fix a fault together. The least costly proposal is tried first."""

    cost: float
    """About 1 for a likely cause with a small edit, and more if it is unlikely or costs speed."""
    edits: tuple[Edit, ...]


def latest_edits(edits: Iterable[Edit]) -> list[Edit]:
    """Return some edits without those that a later one replaces."""
    return list({edit.key: edit for edit in edits}.values())


def ops_of_call(op: Operation, ops: Iterable[Operation]) -> tuple[Operation, ...]:
    """Return the ops among `ops` that come from the same call in the source as `op`."""
    site = _site_of(op)
    return tuple(other for other in ops if type(other) is type(op) and _site_of(other) == site)


def _site_of(op: Operation) -> Hashable:
    return calls.call_site(_first_access(op) if is_stage(op) else op)


def _first_access(stage: Operation) -> Operation:
    """Return the op that names a stage of a warp pipeline, which has no location of its own."""
    inner = [op for op in stage.walk() if op is not stage]
    return next((op for op in inner if effects_of(type(op))), inner[0])


def _which_ops(ops: Sequence[Operation]) -> str:
    """Return the words that pick some ops, if their line also makes others that do not change."""
    module = cast(Operation, ops[0].get_toplevel_object())
    others = set(ops_of_call(ops[0], module.walk())).difference(ops)
    if not others:
        return ""
    callers = dict.fromkeys(map(calls.caller_of, ops))
    if None not in callers and callers.keys().isdisjoint(map(calls.caller_of, others)):
        return f", for the call from {' and '.join(map(str, callers))}"
    lines = ", ".join(str(position_of(op).line) for op in ops)
    return f", where it becomes line{'s' if ops[1:] else ''} {lines} of the dump"


def _wait(kind: type[Operation], count: int) -> Operation:
    return kind.create(result_types=[AsyncTokenType()], properties={"num": IntegerAttr(count, i32)})


def _barrier() -> Operation:
    return ttg.BarrierOp.create(properties={"addrSpace": IntegerAttr(_ALL_FENCES, i32)})


def _subject(op: Operation) -> str:
    if isinstance(op, scf.ForOp | scf.WhileOp):
        return "this loop"
    return f"this {call_text(op)}"


def _addition(op: Operation, call: str) -> str:
    """Return the advice to add a call before an op."""
    if is_stage(op):
        return advice_at(_first_access(op), f"add {call} before the stage that has this line")
    return advice_at(op, f"add {call} before {_subject(op)}")


@dataclass(frozen=True)
class SetCount(Edit):
    """Gives a wait or an `mbarrier.init` another count."""

    count: int

    def apply(self, editor: Editor) -> None:
        for op in map(editor.copy_of, self.ops):
            op.properties[count_property(op)] = IntegerAttr(self.count, i32)

    def advice(self) -> str:
        return calls.count_change(self.ops[0], self.count) + _which_ops(self.ops)


@dataclass(frozen=True)
class AddWait(Edit):
    """Adds a wait of class `kind` before some ops, or in place of waits on the other counter."""

    kind: type[Operation]
    count: int
    replaces: bool = False

    @property
    def key(self) -> Hashable:
        return AddWait, self.ops, self.kind

    def apply(self, editor: Editor) -> None:
        for op in self.ops:
            wait = editor.add(_wait(self.kind, self.count), op)
            editor.added_by[wait] = self
            if self.replaces:
                editor.copy_of(op).results[0].replace_all_uses_with(wait.results[0])
                editor.copy_of(op).detach()

    def advice(self) -> str:
        op = self.ops[0]
        wait = call_text(_wait(self.kind, self.count), kernel_op=op)
        if self.replaces:
            return advice_at(op, f"change {call_text(op)} to {wait}")
        return _addition(op, wait)


@dataclass(frozen=True)
class AddCommit(Edit):
    """Adds an `async_commit_group` after some copies."""

    def apply(self, editor: Editor) -> None:
        for op in self.ops:
            editor.add(self._commit(), op, is_after=True)

    def advice(self) -> str:
        commit = call_text(self._commit(), kernel_op=self.ops[0])
        return advice_at(self.ops[0], f"add {commit} after this copy")

    def _commit(self) -> Operation:
        return ttg.AsyncCommitGroupOp.create(result_types=[AsyncTokenType()])


@dataclass(frozen=True)
class AddBarrier(Edit):
    """Adds a barrier that waits for LDS accesses: before some ops, or in place of `s_barrier`s."""

    replaces: bool = False

    def apply(self, editor: Editor) -> None:
        for op in self.ops:
            editor.add(_barrier(), op)
            if self.replaces:
                editor.copy_of(op).detach()

    def advice(self) -> str:
        op = self.ops[0]
        if calls.is_from_jit(op) and not self.replaces:
            return f"{place_of(op)}: add `tl.debug_barrier()` before this line"
        barrier = calls.gluon_barrier(op) if calls.is_gluon(op) else "`ttg.barrier all`"
        if self.replaces:
            return advice_at(
                op, f"change `{name_of(op)}` to {barrier}, which waits for LDS accesses"
            )
        return _addition(op, barrier)


@dataclass(frozen=True)
class MoveAfter(Edit):
    """Moves each op to just after the op at its index in `anchors`."""

    anchors: tuple[Operation, ...]

    def apply(self, editor: Editor) -> None:
        for op, anchor in zip(self.ops, self.anchors):
            editor.move(editor.copy_of(op), InsertPoint.after(editor.copy_of(anchor)))

    def advice(self) -> str:
        op, anchor = self.ops[0], self.anchors[0]
        what = "`if`" if isinstance(anchor, scf.IfOp) else call_text(anchor)
        if is_stage(anchor):
            what, anchor = "stage", _first_access(anchor)
        return advice_at(op, f"move {call_text(op)} to just after the {what} of {place_of(anchor)}")


@dataclass(frozen=True)
class Predicate(Edit):
    """Replaces an `if` around TDM loads by a predicate on each, so that waits always count them."""

    def apply(self, editor: Editor) -> None:
        for branch in cast(Sequence[scf.IfOp], self.ops):
            copy = editor.copy_of(branch)
            is_on = editor.add(arith.ExtUIOp(copy.condition, i32), branch).result
            for op in list(copy.then_region.block.ops)[:-1]:
                if isinstance(op, amdg.AsyncTDMCopyGlobalToLocalOp):
                    guarded = amdg.UpdateTensorDescriptorOp.build(
                        operands=[op.desc, [], [], is_on], result_types=[op.desc.type]
                    )
                    op.operands[0] = editor.add(guarded, branch).results[0]
                editor.move(op, InsertPoint.before(copy))
            copy.detach()

    def advice(self) -> str:
        loads = (
            op for op in self.ops[0].walk() if isinstance(op, amdg.AsyncTDMCopyGlobalToLocalOp)
        )
        places = " and ".join(dict.fromkeys(map(place_of, loads)))
        return advice_at(
            self.ops[0],
            f"remove this `if`, and pass its condition as `pred=` to the `tdm.async_load` of "
            f"{places}: a wait counts a copy that is switched off, but not one that is skipped",
        )


@dataclass(frozen=True)
class SetPhase(Edit):
    """Gives each `mbarrier.wait` the phase at its index in `phases`."""

    phases: tuple[Formula, ...]

    def apply(self, editor: Editor) -> None:
        for op, phase in zip(self.ops, self.phases):
            editor.copy_of(op).operands[1] = editor.build(phase, op)

    def advice(self) -> str:
        op = self.ops[0]
        change = _from_to(op, op.operands[1], self.phases[0])
        return advice_at(op, f"change the phase of {_subject(op)} {change}{_which_ops(self.ops)}")


@dataclass(frozen=True)
class SetSlot(Edit):
    """Gives another slot to the users `ops` of the `memdesc_index` op `view`."""

    view: ttg.MemDescIndexOp
    slot: Formula
    changes_view: bool
    """Whether no other access uses `view`, which is then changed wherever it is passed to."""

    @property
    def key(self) -> Hashable:
        return SetSlot, self.ops, self.view

    def apply(self, editor: Editor) -> None:
        if self.changes_view:
            editor.copy_of(self.view).operands[1] = editor.build(self.slot, self.view)
            return
        for op in self.ops:
            user = editor.copy_of(op)
            for number, operand in enumerate(op.operands):
                if slot_view_of(operand) is self.view:
                    user.operands[number] = self._view_again(editor, operand, op)

    def _view_again(self, editor: Editor, memdesc: SSAValue, user: Operation) -> SSAValue:
        """Make the views from the ring to `memdesc` again, since other ops may share the old."""
        view = cast(Operation, memdesc.owner)
        again = editor.copy_of(view).clone()
        if view is self.view:
            again.operands[1] = editor.build(self.slot, user)
        else:
            again.operands[0] = self._view_again(editor, view.operands[0], user)
        return editor.add(again, user).results[0]

    def advice(self) -> str:
        op = self.ops[0]
        change = _from_to(op, self.view.index, self.slot)
        return advice_at(op, f"change the slot of {_subject(op)} {change}{_which_ops(self.ops)}")


def slot_view_of(memdesc: SSAValue) -> ttg.MemDescIndexOp | None:
    """Return the `memdesc_index` op that a value is a view of, if it is one."""
    op = memdesc.owner
    if not isinstance(op, Operation) or not is_view(op):
        return None
    return op if isinstance(op, ttg.MemDescIndexOp) else slot_view_of(op.operands[0])


def _from_to(op: Operation, old: SSAValue, new: Formula) -> str:
    """Return the words for a change to an integer that `op` uses."""
    text = cast(str, formulas.change_text(old, new))
    loops = filter(None, map(flow.loop_counted_by, formulas.values_in(new)))
    loop = next(loops, None)
    if loop and len(list(own_frames(op))) > len(list(own_frames(loop))):
        text += f", with the counter of the loop of {place_of(loop)}"
    return text


@dataclass(frozen=True)
class Resize(Edit):
    """Gives some rings more slots. If `rewraps`, indices taken modulo their size follow it."""

    slots: int
    rewraps: bool

    def apply(self, editor: Editor) -> None:
        editor.moves_buffers = True
        old = self._old_slots
        module = cast(Operation, self.ops[0].get_toplevel_object())
        for op in module.walk():
            arguments = (arg for region in op.regions for b in region.blocks for arg in b.args)
            for value in (*op.results, *arguments):
                if self._is_ring(value):
                    kind = cast(MemDescType, value.type)
                    shape = self.slots, *kind.get_shape()[1:]
                    longer = MemDescType.of(shape, kind.element_type, kind.encoding, kind.mutable)
                    editor.retype(value, longer)
            if self.rewraps and isinstance(op, ttg.MemDescIndexOp) and self._is_ring(op.src):
                index = op.index.owner
                if isinstance(index, arith.RemSIOp) and constant_of(index.rhs) == old:
                    slot = editor.build(Binary(index.lhs, "%", self.slots), op)
                    editor.copy_of(op).operands[1] = slot

    @property
    def _old_slots(self) -> int:
        return memdesc_of(self.ops[0].results[0]).shape[0]

    def _is_ring(self, value: SSAValue) -> bool:
        has_type = any(value.type == op.results[0].type for op in self.ops)
        return has_type and not set(self.ops).isdisjoint(allocations(value))

    def advice(self) -> str:
        old, rings = self._old_slots, " and ".join(map(calls.buffer_text, self.ops))
        change = f"allocate {self.slots} slots, not {old}, for {rings}"
        if self.rewraps:
            change += f", and change `% {old}` to `% {self.slots}` in the slot indices"
        return advice_at(self.ops[0], change)


@dataclass(frozen=True)
class AssumeSize(Edit):
    """Rules out the small values of the kernel's parameter number `parameter`. It changes no op."""

    parameter: int
    name: str
    least: int

    @property
    def key(self) -> Hashable:
        return AssumeSize, self.parameter

    @property
    def named_ops(self) -> tuple[Operation, ...]:
        return ()

    @property
    def condition(self) -> str:
        return f"{self.name} >= {self.least}"

    def apply(self, editor: Editor) -> None:
        pass

    def advice(self) -> str:
        return calls.assumption_advice(self.ops[0], [self.condition])
