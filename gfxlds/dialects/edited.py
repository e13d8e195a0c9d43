"""The verifier of a module that Python code has edited.

Such a module can be wrong in ways that no text can, so these checks come before `verify_module`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Attribute, ErasedSSAValue, Operation, SSAValue, TypeAttribute
from xdsl.utils.exceptions import VerifyException

from gfxlds.dialects.common import error_at, name_of
from gfxlds.dialects.definition import DIALECTS, class_of
from gfxlds.dialects.types import tensor_type
from gfxlds.dialects.verification import verify_module
from gfxlds.layout.linear import LayoutError
from gfxlds.support.diagnostics import Diagnostic, InputError, Position

_BUILTIN_TYPES = (
    builtin.IntegerType,
    builtin.IndexType,
    builtin.AnyFloat,
    builtin.VectorType,
    builtin.FunctionType,
    builtin.TupleType,
    builtin.NoneType,
)


def verify_edited(module: ModuleOp) -> None:
    """Raise an InputError with a position unless `module` is well formed, whatever it holds."""
    if not isinstance(module, ModuleOp):  # pyright: ignore[reportUnnecessaryIsInstance]
        message = f"a pass works on a module, not on this {type(module).__name__}"
        fix = "pass what gfxlds.parse returns"
        raise InputError(Diagnostic("error", "bad-argument", message, Position(), fix))
    op_classes: set[type[Operation]] = {ModuleOp}
    type_ids: set[int] = set()
    for op in module.walk():
        if type(op) not in op_classes:
            _verify_class(op)
            op_classes.add(type(op))
        _verify_fields(op)
        for value in _values_defined_by(op):
            if id(value.type) not in type_ids:
                _verify_type(op, value.type)
                type_ids.add(id(value.type))
    verify_module(module)


def _verify_class(op: Operation) -> None:
    ours, _ = DIALECTS.get(op.dialect_name(), ([], []))
    if type(op) in ours:
        return
    same_name = [op_class for op_class in ours if op_class.name == op.name]
    if not same_name:
        name = op.op_name.data if isinstance(op, builtin.UnregisteredOp) else op.name
        fix = "make ops only of the dialects that `gfxlds-opt --show-dialects` lists"
        raise error_at(op, f"{name} is not an op of TTGIR", fix=fix)
    if not issubclass(same_name[0], class_of(op)):  # Some of ours extend xDSL's, which also do.
        message = f"this {op.name} is of the class {type(op).__module__}.{type(op).__name__}"
        fix = f'use the class that gfxlds.context().get_op("{op.name}") returns'
        raise error_at(op, f"{message}, which gfxlds cannot analyse", fix=fix)


def _verify_fields(op: Operation) -> None:
    for operand in op.operands:
        if isinstance(operand, ErasedSSAValue):
            hint = operand.old_value.name_hint
            message = f"{name_of(op)} uses {f'%{hint}' if hint else 'a value'}, which was erased"
            raise error_at(op, message, fix="replace the uses of a value before erasing its op")
    for name, value in (*op.attributes.items(), *op.properties.items(), ("location", op.location)):
        if not isinstance(cast(Any, value), Attribute):
            message = f"{name_of(op)}: '{name}' is a Python {type(value).__name__}"
            fix = "wrap it in an attribute, such as xDSL's StringAttr or IntegerAttr"
            raise error_at(op, message, fix=fix)


def _values_defined_by(op: Operation) -> Iterator[SSAValue]:
    yield from op.results
    for region in op.regions:
        for block in region.blocks:
            yield from block.args


def _verify_type(op: Operation, value_type: object) -> None:
    if isinstance(value_type, TensorType):
        tensor = cast(TensorType, value_type)
        try:
            tensor_type(tensor.get_shape(), tensor.element_type, tensor.encoding)
        except (VerifyException, LayoutError) as error:
            raise error_at(op, f"{name_of(op)}: {error}", "invalid-type") from None
    elif not _is_known_type(value_type):
        message = f"{name_of(op)}: {value_type} is not a type of TTGIR"
        raise error_at(op, message, "invalid-type")


def _is_known_type(value_type: object) -> bool:
    is_ours = type(value_type).__module__.startswith("gfxlds.")
    return isinstance(value_type, TypeAttribute if is_ours else _BUILTIN_TYPES)
