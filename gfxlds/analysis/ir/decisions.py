"""The attributes in which the passes record their decisions, with functions to read them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, StringAttr, i32, i64
from xdsl.ir import Attribute, Operation

from gfxlds.dialects.common import error_at
from gfxlds.dialects.gfx1250.attributes import Choice, PlanAttr
from gfxlds.selection.plan import Plan, Rejection
from gfxlds.support.diagnostics import InputError
from gfxlds.support.structs import replace
from gfxlds.target.record import Direction

# Written by `allocate-lds`, under Triton's names where it has them.
OFFSET = "allocation.offset"
SIZE = "allocation.size"
DROPPED = "allocation.dropped"
UNREACHABLE = "allocation.unreachable"
TOTAL = "ttg.shared"

# Written by `select-lds-instructions`.
ISSUES = "gfx1250.issues"
"""The name of the attribute that holds the instruction selected for an op.

A plain load or store uses the name that `attribute_for` returns instead.
"""
OUTSTANDING = "gfx1250.outstanding"
"""The name of the attribute that holds how many instructions a wait leaves in flight."""
NOT_ANALYSED = "gfx1250.not_analysed"
"""The name of the attribute that says why no instruction could be selected for an op."""

INSERTED = "gfx1250.cause"
"""The name of the attribute that says why `insert-lds-barriers` added a barrier.

Its value is `hazard`, `wait` or `pipeline`.
"""


def offsets_of(op: Operation) -> tuple[int, ...]:
    """Return the byte offsets allocated to an op, relative to the start of its function's LDS.

    A partitioned buffer has several. A callee's LDS starts at the offset allocated to the call, or
    where its caller's does if the call has none.
    """
    attribute = op.attributes.get(OFFSET)
    entries = attribute.data if isinstance(attribute, ArrayAttr) else (attribute,)
    return tuple(entry.value.data for entry in entries if isinstance(entry, IntegerAttr))


def recorded_size_bytes(op: Operation) -> int:
    """Return the bytes of LDS in an op's `allocation.size` attribute, or 0 if it has none.

    That is the size of an op's scratch, of the LDS that a call's callee needs, or of an allocation
    that is larger than its type implies.
    """
    size = op.attributes.get(SIZE)
    return size.value.data if isinstance(size, IntegerAttr) else 0


def is_dropped(op: Operation) -> bool:
    """Return whether a user of LDS is dead code, which Triton removes before it allocates.

    Such an op keeps no buffer alive, so the bytes that it names may belong to another buffer.
    """
    return DROPPED in op.attributes


def is_unreachable(op: Operation) -> bool:
    """Return whether an op is marked as never running. The ops inside it are not marked."""
    return UNREACHABLE in op.attributes


def is_folded(alloc: Operation) -> bool:
    """Return whether Triton drops a `local_alloc` and reuses an earlier one's buffer.

    It does so when the earlier buffer holds the same data.
    """
    return is_dropped(alloc) and bool(offsets_of(alloc))


def lds_bytes_of(module: ModuleOp) -> int:
    """Return the bytes of LDS that a module uses. Raise an error if it is not allocated yet."""
    total = module.attributes.get(TOTAL)
    if not isinstance(total, IntegerAttr):
        raise error_at(
            module, "LDS is not allocated yet", code="missing-pass", fix="run allocate-lds first"
        )
    return total.value.data


@lru_cache(maxsize=4096)
def bytes_attribute(value: int) -> Attribute:
    return IntegerAttr(value, i32 if value < 1 << 31 else i64)


def offsets_attribute(offsets: Sequence[int]) -> Attribute:
    attributes = [bytes_attribute(offset) for offset in offsets]
    return attributes[0] if len(attributes) == 1 else ArrayAttr(attributes)


def attribute_for(direction: Direction) -> str:
    """Return the name of the attribute that holds the instruction selected for a load or store."""
    return f"gfx1250.{direction}"


def record_choice(
    op: Operation, count: int, mnemonic: str, plan: Plan | None = None, name: str = ISSUES
) -> None:
    """Record, in the attribute `name`, that `op` becomes `count` `mnemonic` instructions.

    If `plan` is given, its register order and the instructions that it rejected are recorded too.
    """
    rejections = plan.rejections if plan else ()
    rejected = tuple((rejection.mnemonic, rejection.reason) for rejection in rejections)
    registers = plan.registers if plan else ()
    op.attributes[name] = PlanAttr(Choice(count, mnemonic, registers, rejected))


def recorded_choice(op: Operation, name: str = ISSUES) -> Choice:
    if not isinstance(attribute := op.attributes.get(name), PlanAttr):
        raise _not_selected_error(op)
    return attribute.data


def restore_plan(op: Operation, choice: Choice, derived: Plan | Rejection) -> Plan:
    """Return the plan `derived`, with the rejected instructions that `choice` recorded.

    `choice` is the selection that is stored on `op`, and `derived` is the plan rebuilt from it.
    Raises InputError if `derived` is a rejection, which means that the stored instruction no longer
    fits the op.
    """
    if isinstance(derived, Rejection):
        message = f"the recorded plan cannot use {derived.mnemonic}: {derived.reason}"
        raise stale_plan_error(op, message)
    return replace(derived, rejections=tuple(Rejection(*fields) for fields in choice.rejected))


def outstanding(wait: Operation) -> int:
    """Return the number of instructions that a wait lets stay in flight."""
    if not isinstance(attribute := wait.attributes.get(OUTSTANDING), IntegerAttr):
        raise _not_selected_error(wait)
    return attribute.value.data


def why_not_analysed(op: Operation) -> str | None:
    reason = op.attributes.get(NOT_ANALYSED)
    return reason.data if isinstance(reason, StringAttr) else None


def stale_plan_error(op: Operation, message: str) -> InputError:
    return error_at(op, message, code="stale-plan", fix="run select-lds-instructions again")


def _not_selected_error(op: Operation) -> InputError:
    message = f"no instruction is selected for this {op.name}"
    return error_at(op, message, code="missing-pass", fix="run select-lds-instructions first")
