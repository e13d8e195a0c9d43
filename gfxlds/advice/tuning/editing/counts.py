"""Finds the call in the source that a looser wait comes from, and writes its new count."""

from __future__ import annotations

import ast

from msgspec import Struct

from gfxlds.advice.tuning.editing.patch import CannotPatch, Patch
from gfxlds.advice.tuning.editing.source import Body, KernelSource, argument, is_call_to
from gfxlds.analysis.races.relaxation.looser_waits import LooserWait
from gfxlds.analysis.triton.wait_counts import stated_count
from gfxlds.dialects.common import source_of

_WAITS = ("async_wait", "wait_group")
_BY_HAND = "run `gfxlds tune` without --patch, and change the count by hand"


class CountEdit(Struct, frozen=True):
    """A call of a wait, with each inlined function that makes it."""

    wait: LooserWait
    call: ast.Call
    bodies: list[Body]

    @property
    def old(self) -> ast.expr | None:
        """The expression for the count, or None if the call leaves it at its default of 0."""
        return argument(self.call, 0, "num_outstanding")

    def write(self, patch: Patch, flag: str) -> None:
        """Make the call use the new count if the constexpr `flag` is true, and else the old one."""
        file, old, count = self.bodies[0].file, self.old, self.wait.count
        if old is None:
            patch.insert(file, file.end(self.call) - 1, f"{count} if {flag} else 0")
        elif count is not None:
            # Brackets that stand around the old count stay around the whole.
            patch.insert(file, file.start(old), f"{count} if {flag} else ")
        else:
            is_term = isinstance(old, ast.Name | ast.Attribute | ast.Call | ast.Subscript)
            opening, closing = ("", "") if is_term else ("(", ")")
            patch.insert(file, file.start(old), opening)
            patch.insert(
                file, file.end(old), f"{closing} + ({self.wait.increase} if {flag} else 0)"
            )


def count_edit(wait: LooserWait, source: KernelSource) -> CountEdit:
    """Return the edit for a wait. Raises CannotPatch if its count cannot depend on `TUNED`."""
    if not all(op in source.body_of for op in wait.ops):
        raise CannotPatch("its call was not found in the kernel or an inlined helper", _BY_HAND)
    bodies = list(dict.fromkeys(source.body_of[op] for op in wait.ops))
    calls = bodies[0].calls.get(source.position(source_of(wait.ops[0])), [])
    call = next((call for call in calls if is_call_to(call, _WAITS)), None)
    if call is None:
        raise CannotPatch("its line has no call of `async_wait` or `wait_group`", _BY_HAND)
    for helper in (outer for body in bodies for outer in body.with_callers() if outer.caller):
        if not helper.can_take_flag:
            reason = f"{helper.function.name} cannot be told which configuration it is in"
            raise CannotPatch(reason, _BY_HAND)
    names = {path.partition(".")[0] for path in source.arguments}
    if tuples := sorted(names - source.arguments.keys()):
        reason = f"Gluon cannot test which members of the tuple {tuples[0]} are 1"
        raise CannotPatch(reason, _BY_HAND)
    edit = CountEdit(wait, call, bodies)
    if edit.old is None and (call.args or call.keywords):
        raise CannotPatch("its call does not show the count", _BY_HAND)
    if edit.old is None or isinstance(edit.old, ast.Constant):
        written = edit.old.value if edit.old else 0
        if any(stated_count(op) != written for op in wait.ops):
            fix = "capture or compile the kernel again, and tune the new dump"
            raise CannotPatch("its count has been edited since the dump was made", fix)
    return edit
