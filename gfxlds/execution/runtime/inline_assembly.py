"""The user's Python functions, in the place of pieces of inline assembly."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import error_at, name_of
from gfxlds.execution.runtime.tensors import is_numeric, shape_of
from gfxlds.execution.simulator.dtypes import Array, numpy_dtype

InlineAsm = Mapping[str, Callable[..., Any]]
"""By a piece of the assembly's text."""
AsmOp = tt.ElementwiseInlineAsmOp | ttg.InlineAsmOp


def checked_functions(kernel: Operation, functions: Any) -> InlineAsm:
    if not isinstance(functions, Mapping) or not all(
        isinstance(text, str) and callable(function) for text, function in functions.items()
    ):
        message = "inline_asm must give a function for each piece of assembly text"
        raise error_at(kernel, message, "bad-argument", 'pass {"v_rcp_f32": lambda x: 1 / x}')
    return functions


def stand_in(op: AsmOp, functions: InlineAsm) -> Callable[..., Any]:
    """Operand values -> results, by the longest piece of text that the op holds."""
    text = op.asm_string.data
    matches = [piece for piece in functions if piece in text]
    if not matches or not all(is_numeric(each.type) for each in op.operands):
        message = f"cannot run {name_of(op)}: gfxlds cannot execute inline assembly"
        piece = text.strip().partition("\n")[0][:60]
        fix = f"give a Python function for it, as in inline_asm={{{piece!r}: function}}"
        raise error_at(op, message, "cannot-run", None if matches else fix)
    function = functions[max(matches, key=len)]

    def call(*operands: Array) -> Any:
        # Values share memory, so the function gets copies to do with as it likes.
        found = function(*map(np.array, operands))
        if len(op.results) == 1:
            return _fitted(op, found, op.results[0])
        if op.results and not (isinstance(found, tuple | list) and len(found) == len(op.results)):
            raise _misfit(op, f"a tuple of {len(op.results)} results")
        return [_fitted(op, found[result.index], result) for result in op.results]

    return call


def _fitted(op: Operation, found: Any, result: SSAValue) -> Array:
    shape, dtype, array = shape_of(result), numpy_dtype(result.type), np.asarray(found)
    try:
        if array.dtype.kind in "OSU":
            raise ValueError
        return np.broadcast_to(array.astype(dtype), shape)[()]
    except (ValueError, TypeError):
        raise _misfit(op, f"numbers of shape {shape}") from None


def _misfit(op: Operation, wanted: str) -> Exception:
    return error_at(op, f"the function for this assembly must return {wanted}", "bad-argument")
