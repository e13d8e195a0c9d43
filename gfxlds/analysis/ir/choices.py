"""The attributes in which `select-lds-instructions` leaves its results."""

from __future__ import annotations

from dataclasses import replace

from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.ir import Operation

from gfxlds.dialects.common import error_at
from gfxlds.dialects.gfx1250.plan import Choice, PlanAttr
from gfxlds.selection.plan import Plan, Rejection
from gfxlds.support.diagnostics import InputError
from gfxlds.target.record import Direction

ISSUES = "gfx1250.issues"
"""The choice for any op but a plain load or store, which names its own by its direction."""
OUTSTANDING = "gfx1250.outstanding"
"""A wait's count, in instructions."""
NOT_ANALYSED = "gfx1250.not_analysed"
"""The reason why selection gave up on an op."""

INSERTED = "gfx1250.cause"
"""On a barrier that `insert-lds-barriers` added: `hazard`, `wait` or `pipeline`."""


def attribute_for(direction: Direction) -> str:
    return f"gfx1250.{direction}"


def record(
    op: Operation, count: int, mnemonic: str, plan: Plan | None = None, name: str = ISSUES
) -> None:
    rejected = tuple((each.mnemonic, each.reason) for each in plan.rejections) if plan else ()
    registers = plan.registers if plan else ()
    op.attributes[name] = PlanAttr(Choice(count, mnemonic, registers, rejected))


def recorded(op: Operation, name: str = ISSUES) -> Choice:
    if not isinstance(attribute := op.attributes.get(name), PlanAttr):
        raise _unselected(op)
    return attribute.data


def restored(op: Operation, choice: Choice, derived: Plan | Rejection) -> Plan:
    """The recorded plan, from the one derived afresh for the choice: a stale choice cannot pass."""
    if isinstance(derived, Rejection):
        raise stale(op, f"the recorded plan cannot use {derived.mnemonic}: {derived.reason}")
    return replace(derived, rejections=tuple(Rejection(*each) for each in choice.rejected))


def outstanding(wait: Operation) -> int:
    if not isinstance(attribute := wait.attributes.get(OUTSTANDING), IntegerAttr):
        raise _unselected(wait)
    return attribute.value.data


def why_not_analysed(op: Operation) -> str | None:
    reason = op.attributes.get(NOT_ANALYSED)
    return reason.data if isinstance(reason, StringAttr) else None


def stale(op: Operation, message: str) -> InputError:
    return error_at(op, message, code="stale-plan", fix="run select-lds-instructions again")


def _unselected(op: Operation) -> InputError:
    message = f"no instruction is selected for this {op.name}"
    return error_at(op, message, code="missing-pass", fix="run select-lds-instructions first")
