"""Triton's types, and helpers that look at the elements of any type."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import cast

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    IndexType,
    IntAttr,
    IntegerType,
    NoneAttr,
    Signedness,
    StringAttr,
    TensorType,
)
from xdsl.ir import Attribute, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from gfxlds.dialects.attributes import shape_attr
from gfxlds.dialects.concrete import Concrete
from gfxlds.dialects.encodings import RegisterEncodingAttr, SharedEncodingAttr
from gfxlds.dialects.limits import Limit
from gfxlds.layout import tiling
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc
from gfxlds.support.phrases import shape_text

NO_ENCODING = NoneAttr()
_POINTER_BITS = 64
_FLOATS = frozenset(("f8E4M3FN", "f8E4M3FNUZ", "f8E5M2", "f8E5M2FNUZ", "f16", "bf16", "f32", "f64"))
_INTEGER_BITS = frozenset((1, 4, 8, 16, 32, 64))
_GLOBAL = StringAttr("global")
_ADDRESS_SPACES = ("global", "descriptor", "constant")


@irdl_attr_definition
class PointerType(ParametrizedAttribute, TypeAttribute, metaclass=Concrete):
    name = "tt.ptr"

    pointee_type: Attribute
    address_space: StringAttr

    def __init__(self, pointee_type: Attribute, address_space: StringAttr = _GLOBAL) -> None:
        super().__init__(pointee_type, address_space)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        parser.parse_characters("<")
        pointee_type, address_space = parser.parse_type(), _GLOBAL
        if parser.parse_optional_characters(","):
            address_space = StringAttr(parser.parse_str_literal())
        parser.parse_characters(">")
        return pointee_type, address_space

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_attribute(self.pointee_type)
            if self.address_space != _GLOBAL:
                printer.print_string(f', "{self.address_space.data}"')

    def verify(self) -> None:
        _require_element(self.pointee_type, "a pointer's target")
        if isinstance(self.pointee_type, PointerType):
            raise VerifyException("Triton 3.9.0 has no pointer to a pointer: point to i64")
        if self.address_space.data not in _ADDRESS_SPACES:
            raise VerifyException(f"the address space must be one of {', '.join(_ADDRESS_SPACES)}")


@irdl_attr_definition
class TensorDescType(ParametrizedAttribute, TypeAttribute, metaclass=Concrete):
    """The type of a TDM descriptor: the block that one copy moves, and its encoding in LDS."""

    name = "tt.tensordesc"

    shape: ArrayAttr[IntAttr]
    element_type: Attribute
    encoding: Attribute

    def get_shape(self) -> tuple[int, ...]:
        return tuple([size.data for size in self.shape.data])

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        parser.parse_characters("<")
        shape, element_type = parser.parse_ranked_shape()
        has_encoding = parser.parse_optional_characters(",")
        encoding = parser.parse_attribute() if has_encoding else NO_ENCODING
        parser.parse_characters(">")
        return shape_attr(shape), element_type, encoding

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            _print_shaped(printer, self.get_shape(), self.element_type, self.encoding)

    def verify(self) -> None:
        _require_element(signless(self.element_type), "a descriptor's element")
        _require_size(self.get_shape(), Limit.MEMDESC_ELEMENTS)
        if not self.shape.data:
            raise VerifyException("a descriptor's block must have at least one dimension")
        if not isinstance(self.encoding, SharedEncodingAttr | NoneAttr):
            raise VerifyException("a descriptor's encoding must be a shared encoding")


@irdl_attr_definition
class SharedMemoryAttr(ParametrizedAttribute):
    name = "ttg.shared_memory"

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        return ()


@irdl_attr_definition
class MemDescType(ParametrizedAttribute, TypeAttribute, metaclass=Concrete):
    """The type of a buffer in LDS, or of a view of one."""

    name = "ttg.memdesc"

    shape: ArrayAttr[IntAttr]
    element_type: Attribute
    encoding: SharedEncodingAttr
    memory_space: SharedMemoryAttr
    mutability: IntAttr
    alloc_shape: ArrayAttr[IntAttr]

    @staticmethod
    def of(
        shape: Sequence[int],
        element_type: Attribute,
        encoding: SharedEncodingAttr,
        mutable: bool = True,
        alloc_shape: Sequence[int] = (),
    ) -> MemDescType:
        whole = shape_attr(alloc_shape or shape)
        space, mutability = SharedMemoryAttr(), IntAttr(int(mutable))
        return MemDescType(shape_attr(shape), element_type, encoding, space, mutability, whole)

    @property
    def memdesc(self) -> MemDesc:
        return vars(self)["_memdesc"]

    @property
    def mutable(self) -> bool:
        return bool(self.mutability.data)

    def get_shape(self) -> tuple[int, ...]:
        return tuple([size.data for size in self.shape.data])

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        parser.parse_characters("<")
        shape, element_type = parser.parse_ranked_shape()
        parser.parse_characters(",", " before the memdesc's encoding")
        if not isinstance(encoding := parser.parse_attribute(), SharedEncodingAttr):
            raise VerifyException("a memdesc's encoding must be a shared encoding")
        parser.parse_characters(",", " before the memdesc's memory space")
        if not isinstance(space := parser.parse_attribute(), SharedMemoryAttr):
            raise VerifyException("a memdesc's memory space must be #ttg.shared_memory")
        more = parser.parse_optional_characters(",")
        mutable = bool(more and parser.parse_optional_characters("mutable"))
        if mutable:
            more = parser.parse_optional_characters(",")
        whole = shape_attr(parser.parse_dimension_list() if more else shape)
        parser.parse_characters(">")
        return shape_attr(shape), element_type, encoding, space, IntAttr(int(mutable)), whole

    def print_parameters(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            _print_shaped(printer, self.get_shape(), self.element_type, self.encoding)
            printer.print_string(", ")
            printer.print_attribute(self.memory_space)
            if self.mutable:
                printer.print_string(", mutable")
            if self.memdesc.alloc_shape != self.memdesc.shape:
                printer.print_string(f", {shape_text(self.memdesc.alloc_shape)}")

    def verify(self) -> None:
        _require_element(signless(self.element_type), "a memdesc's element")
        whole = tuple([size.data for size in self.alloc_shape.data])
        _require_size(whole, Limit.MEMDESC_ELEMENTS)
        # Making the record checks the shapes against the encoding.
        if (bits := element_bits(self.element_type)) < 8:
            raise VerifyException("a memdesc's elements must be whole bytes")
        vars(self)["_memdesc"] = MemDesc(self.get_shape(), bits, self.encoding.data, whole)
        if self.memdesc.partitions > Limit.PARTITIONS.maximum:
            raise VerifyException(Limit.PARTITIONS.message)
        if self.memdesc.pads_across_workgroups:
            raise LayoutError(
                "Triton 3.9.0 aborts on a padded encoding whose workgroups interleave: "
                "along each dimension, the block bases must exceed the offset bases"
            )


@irdl_attr_definition
class AsyncTokenType(ParametrizedAttribute, TypeAttribute, metaclass=Concrete):
    name = "ttg.async.token"

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        return ()


def tensor_type(shape: Sequence[int], element_type: Attribute, encoding: Attribute) -> TensorType:
    """Return a tensor type, after checking it as Triton does."""
    _require_element(element_type, "a tensor's element")
    _require_size(shape, Limit.TENSOR_ELEMENTS)
    if isinstance(encoding, RegisterEncodingAttr):
        tiling.require_rank(encoding.data.rank, shape)
        tiling.require_powers_of_two("each dimension of a tensor", shape)
    elif not isinstance(encoding, NoneAttr):
        raise VerifyException("a tensor's encoding must be a register encoding")
    return _unique_tensor_type(tuple(shape), element_type, encoding)


@lru_cache(maxsize=1024)
def _unique_tensor_type(
    shape: tuple[int, ...], element_type: Attribute, encoding: Attribute
) -> TensorType:
    """Return one object for equal types, since those are the quickest to compare."""
    return TensorType(element_type, shape_attr(shape), encoding)


def element_of(type: Attribute) -> Attribute:
    """Return the element type of a tensor type, or a scalar type itself."""
    return cast(TensorType, type).element_type if type.__class__ is TensorType else type


def with_element(type: Attribute, element_type: Attribute) -> Attribute:
    """Return `type` with another element type. For a scalar that is just the element type."""
    if not isinstance(type, TensorType):
        return element_type
    return _unique_tensor_type(type.get_shape(), element_type, type.encoding)


def element_bits(type: Attribute) -> int:
    """Return the width of a scalar type, or of the elements of a tensor, memdesc or descriptor."""
    if isinstance(type, TensorType | MemDescType | TensorDescType):
        type = type.element_type
    if isinstance(type, IntegerType | AnyFloat):
        return type.bitwidth
    if isinstance(type, PointerType | IndexType):
        return _POINTER_BITS
    raise TypeError(f"{type} has no width")


def is_float(type: Attribute) -> bool:
    return type.name in _FLOATS


def is_integer(type: Attribute) -> bool:
    return (
        isinstance(type, IntegerType)
        and type.width.data in _INTEGER_BITS
        and type.signedness.data is Signedness.SIGNLESS
    )


def is_element(type: Attribute) -> bool:
    return is_float(type) or is_integer(type) or isinstance(type, PointerType)


def signless(type: Attribute) -> Attribute:
    """Return `type` without its signedness, which only descriptors and memdescs may state."""
    return IntegerType(type.bitwidth) if isinstance(type, IntegerType) else type


def _require_element(type: Attribute, role: str) -> None:
    if not is_element(type):
        raise VerifyException(f"{role} must be one of Triton's numbers or a pointer, not {type}")


def _require_size(shape: Sequence[int], limit: Limit) -> None:
    if 0 in shape:
        raise VerifyException(f"the shape {shape_text(shape)} has an empty dimension")
    if prod(shape) > limit.maximum:
        raise VerifyException(limit.message)


def _print_shaped(
    printer: Printer, shape: Sequence[int], element_type: Attribute, encoding: Attribute
) -> None:
    printer.print_string(f"{shape_text(shape)}x")
    printer.print_attribute(element_type)
    if not isinstance(encoding, NoneAttr):
        printer.print_string(", ")
        printer.print_attribute(encoding)
