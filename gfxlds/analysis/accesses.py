"""The transfers between registers and LDS that an op makes, and the plans chosen for them."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis import choices, offsets
from gfxlds.analysis.first_iteration import FirstIteration
from gfxlds.analysis.routes import Pointee, frame_offset, memdesc_of, pointees_of
from gfxlds.analysis.scratch import conversion_of
from gfxlds.dialects.common import error_at, tensor_layout
from gfxlds.dialects.gfx1250.plan import Choice
from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.view import View
from gfxlds.scratch import Staging
from gfxlds.selection.access import Access
from gfxlds.selection.divide import plan_with
from gfxlds.selection.plan import Plan, Rejection
from gfxlds.target import Target
from gfxlds.target.record import Direction

ACCESS_OPS = frozenset(
    {"ttg.local_alloc", "ttg.local_load", "ttg.local_store", "ttg.convert_layout"}
)


@dataclass(frozen=True)
class OpAccess:
    op: Operation
    access: Access
    tensor: SSAValue
    memdesc: SSAValue | None
    """None for the scratch of a `convert_layout`."""
    staging: Staging | None = None

    @property
    def rounds(self) -> int:
        """How many times one execution of the op makes the access."""
        return self.staging.rounds if self.staging else 1

    @property
    def attribute_name(self) -> str:
        return f"gfx1250.{self.access.direction}"

    def pointees(self, first: FirstIteration) -> list[Pointee]:
        if self.memdesc is not None:
            return pointees_of(self.memdesc, first)
        start = frame_offset(self.op) + sum(offsets.offsets_of(self.op))
        return [Pointee(None, None, View((start,)))]

    def record(self, plan: Plan) -> None:
        choices.record(self.op, plan.count, plan.instruction.mnemonic, plan, self.attribute_name)

    def plan(self, target: Target) -> Plan:
        """The plan that selection recorded."""
        choice = choices.recorded(self.op, self.attribute_name)
        return choices.restored(self.op, choice, _derive(self.access, choice, target))


def accesses_of(op: Operation) -> tuple[OpAccess, ...]:
    """In the order that they happen. Raises LayoutError for one that no DS instruction can make."""
    match op.name:
        case "ttg.local_load":
            return (_explicit(op, "load", op.results[0], op.operands[0]),)
        case "ttg.local_store":
            return (_explicit(op, "store", op.operands[0], op.operands[1]),)
        case "ttg.local_alloc" if op.operands and not offsets.is_folded(op):
            return (_explicit(op, "store", op.operands[0], op.results[0]),)
        case "ttg.convert_layout" if not offsets.is_dropped(op):
            staging = conversion_of(op).staging
            return _staged(op, staging) if staging else ()
        case _:
            return ()


def selected_accesses(op: Operation) -> tuple[OpAccess, ...]:
    """As `accesses_of`, but none where selection gave up."""
    if op.name not in ACCESS_OPS or choices.NOT_ANALYSED in op.attributes:
        return ()
    try:
        return accesses_of(op)
    except LayoutError as error:
        raise error_at(op, str(error), code="unreachable-elements") from None


def _explicit(op: Operation, direction: Direction, tensor: SSAValue, memdesc: SSAValue) -> OpAccess:
    assert isinstance(tensor.type, TensorType)
    access = Access.between(direction, tensor_layout(tensor.type), memdesc_of(memdesc))
    return OpAccess(op, access, tensor, memdesc)


def _staged(op: Operation, staging: Staging) -> tuple[OpAccess, ...]:
    if staging.crosses_workgroups:
        raise LayoutError("a workgroup needs elements that another workgroup of the cluster holds")
    store, load = (cvt.with_outs(cvt.outs[:1]) for cvt in (staging.store, staging.load))
    return (
        OpAccess(op, Access("store", store, staging.element_bits), op.operands[0], None, staging),
        OpAccess(op, Access("load", load, staging.element_bits), op.results[0], None, staging),
    )


def _derive(access: Access, choice: Choice, target: Target) -> Plan | Rejection:
    instruction = target.by_mnemonic.get(choice.mnemonic)
    if instruction is None or instruction.direction != access.direction:
        return Rejection(choice.mnemonic, f"{target.name} has no such {access.direction}")
    columns, registers = access.cvt.columns("register"), choice.registers
    if (
        len(registers) > max(len(columns), 4)
        or not all(0 <= register < 1 << len(columns) for register in registers)
        or gf2.rank(gf2.apply(columns, register) for register in registers) != gf2.rank(columns)
    ):
        return Rejection(choice.mnemonic, "its registers do not cover the tensor's")
    return plan_with(access, instruction, registers)
