"""Changes a user's module in place: new layouts are tried on a copy, and then copied back."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from gfxlds.advice.tuning.encoding_classes import values_in
from gfxlds.advice.tuning.versions import drop_decisions, restate_types, split_off_store
from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.call_graph import forget_calls
from gfxlds.analysis.ir.control_flow import ops_in, ops_in_order
from gfxlds.analysis.ir.decisions import INSERTED
from gfxlds.dialects import ttg
from gfxlds.dialects.common import error_at, parameter_name, position_of
from gfxlds.dialects.syntax.copying import clone_module
from gfxlds.dialects.syntax.xdsl_internals import retype
from gfxlds.dialects.types import TensorDescType
from gfxlds.passes.requirements import analyze_unlowered
from gfxlds.support.diagnostics import Diagnostic, emit


def undecided_copy(module: ModuleOp, values: dict[SSAValue, SSAValue] | None = None) -> ModuleOp:
    """Return a copy of `module` as it was before our passes ran. `values` gets each value's copy.

    Raises InputError if they have changed it in a way that cannot be undone.
    """
    for op in analyze_unlowered(module).ops:
        if op.attributes.get(INSERTED) == StringAttr("pipeline"):
            message = "layouts cannot change once the barriers of a warp pipeline are written out"
            fix = "change the layouts before insert-lds-barriers runs"
            raise error_at(op, message, "stale-plan", fix)
    copy = clone_module(module, values)
    _undo_passes(copy)
    return copy


def adopt_layouts(module: ModuleOp, changed: ModuleOp) -> None:
    """Give `module` the types and wait counts of `changed`, a rewritten `undecided_copy` of it.

    The ops and values of `module` stay the same objects. Our passes' decisions are removed.
    """
    _undo_passes(module)
    retyped: list[tuple[Operation, SSAValue]] = []
    changed_ops = iter(ops_in_order(changed))
    for op in ops_in_order(module):
        new = next(changed_ops)
        assert new.name == op.name
        for value, new_value in zip(values_in([op]), values_in([new]), strict=True):
            if value.type != new_value.type:
                retype(value, new_value.type)
                retyped.append((op, value))
        if "num" in new.properties:
            op.properties["num"] = new.properties["num"]
        if _was_split(op, new):
            split_off_store(op)
            next(changed_ops)
    for op in ops_in(module):
        restate_types(op)
    for op, value in retyped:
        _warn_if_made_by_host(op, value)


def _warn_if_made_by_host(owner: Operation, value: SSAValue) -> None:
    """Warn if `value` is a tensor descriptor that the kernel takes as an argument."""
    is_descriptor = isinstance(value.type, TensorDescType)
    if is_descriptor and flow.is_function_argument(value) and not flow.sources(value):
        message = f"the descriptor {parameter_name(value)} has a new layout, but the host makes it"
        fix = "give it the same layout in the code that launches the kernel"
        emit(Diagnostic("warning", "tdm-layout-mismatch", message, position_of(owner), fix))


def _was_split(op: Operation, new: Operation) -> bool:
    return isinstance(op, ttg.LocalAllocOp) and bool(op.operands) and not new.operands


def _undo_passes(module: ModuleOp) -> None:
    """Remove the offsets, plans and barriers that our passes added, which depend on layouts."""
    for op in (module, *ops_in(module)):
        if INSERTED in op.attributes:
            Rewriter.erase_op(op)
        else:
            drop_decisions(op)
    forget_calls(module)
