"""Attributes that belong to no one dialect: tensor constants, and text that is kept unparsed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    FloatAttr,
    IntAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    TensorType,
    VectorType,
    i32,
)
from xdsl.ir import Attribute, BuiltinAttribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.printer import Printer

from gfxlds.dialects.concrete import Concrete

# Attributes never change, and xDSL verifies each new one, so the common ones are made only once.
int_attr = lru_cache(maxsize=4096)(IntAttr)
string_attr = lru_cache(maxsize=1024)(StringAttr)


@lru_cache(maxsize=256)
def i32_array(values: tuple[int, ...]) -> DenseArrayBase[IntegerType]:
    return DenseArrayBase.from_list(i32, values)


def shape_attr(shape: Sequence[int]) -> ArrayAttr[IntAttr]:
    return ArrayAttr(map(int_attr, shape))


@irdl_attr_definition
class DenseAttr(ParametrizedAttribute, BuiltinAttribute, metaclass=Concrete):
    """A tensor constant, `dense<...>`.

    This replaces xDSL's attribute, which takes up to 150 ms to expand a splat, and whose parser
    reads the hexadecimal form of -inf as 4.29e9.
    """

    name = "dense"

    type: TensorType | VectorType
    elements: ArrayAttr[IntegerAttr | FloatAttr]

    def get_values(self) -> list[int | float]:
        """Return the elements in row-major order. Unlike xDSL's, a splat gives just one."""
        return [element.value.data for element in self.elements.data]

    def print_builtin(self, printer: Printer) -> None:
        def print_rows(elements: Sequence[IntegerAttr | FloatAttr], shape: Sequence[int]) -> None:
            if not shape:
                return elements[0].print_without_type(printer)
            size = len(elements) // shape[0]
            with printer.in_square_brackets():
                rows = (elements[start : start + size] for start in range(0, len(elements), size))
                return printer.print_list(rows, lambda row: print_rows(row, shape[1:]))

        with printer.delimited("dense<", "> : "):
            is_splat = len(self.elements) == 1
            print_rows(self.elements.data, () if is_splat else self.type.get_shape())
        printer.print_attribute(self.type)


@irdl_attr_definition
class OpaqueAttr(ParametrizedAttribute, BuiltinAttribute, metaclass=Concrete):
    """An attribute, or the text of an unknown op, that is carried along unparsed.

    The text is stored as a list of `pieces`. Each is a string, a one-element array that holds an
    alias's value, or the index of one of the op's operands.
    """

    name = "opaque"

    pieces: ArrayAttr

    def print_builtin(self, printer: Printer) -> None:
        print_pieces(printer, self.pieces)


@irdl_attr_definition
class OpaqueType(ParametrizedAttribute, BuiltinAttribute, TypeAttribute, metaclass=Concrete):
    """A type of an unknown dialect, whose text is kept unparsed as in an `OpaqueAttr`."""

    name = "opaque"

    pieces: ArrayAttr

    def print_builtin(self, printer: Printer) -> None:
        print_pieces(printer, self.pieces)


@irdl_attr_definition
class UnknownType(ParametrizedAttribute, BuiltinAttribute, TypeAttribute, metaclass=Concrete):
    """The type of an unknown op's result, until a use of the result states its type."""

    name = "unknown"

    def print_builtin(self, printer: Printer) -> None:
        printer.print_string("!unknown.type")


UNKNOWN_TYPE = UnknownType()


def verbatim(text: str) -> OpaqueAttr:
    return OpaqueAttr(ArrayAttr([StringAttr(text)]))


def print_pieces(printer: Printer, pieces: ArrayAttr, operands: Sequence[SSAValue] = ()) -> None:
    for piece in pieces.data:
        match piece:
            case IntAttr(data=int(operand)) if not operands:
                printer.print_string(f"%operand{operand}")  # printed apart from its op
            case IntAttr(data=int(operand)):
                printer.print_ssa_value(operands[operand])
            case ArrayAttr(data=(Attribute() as aliased,)):
                printer.print_attribute(aliased)
            case _:
                printer.print_string(cast(StringAttr, piece).data)
