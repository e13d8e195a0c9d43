"""What an operand or a result may be: the vocabulary of the op definitions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self

from typing_extensions import TypeVar
from xdsl.dialects.builtin import IndexType, IntegerType, TensorType, i1, i8, i16, i32, i64
from xdsl.ir import Attribute
from xdsl.irdl import AttrConstraint
from xdsl.utils.exceptions import VerifyException

from gfxlds.dialects.encodings import RegisterEncodingAttr
from gfxlds.dialects.types import (
    AsyncTokenType,
    MemDescType,
    PointerType,
    TensorDescType,
    element_of,
    is_element,
    is_float,
    is_integer,
    with_element,
)

T = TypeVar("T", bound=Attribute, covariant=True, default=Attribute)


class Kind(AttrConstraint[T]):
    """A set of types or attributes, with a description for messages.

    A kind of one type (`only`) lets an op's text leave the type out. A kind of one class (`base`)
    lets it leave out the name of the class, as in `<f16>` for a pointer.
    """

    def __init__(
        self,
        description: str,
        accepts: Callable[[Attribute], bool],
        *,
        only: T | None = None,
        base: type[T] | None = None,
    ) -> None:
        self.description, self.accepts, self.only, self.base = description, accepts, only, base

    def verify(self, attr: Attribute, constraint_context: Any) -> None:
        if not self.accepts(attr):
            raise VerifyException(f"expected {self.description}, but found {attr}")

    def mapping_type_vars(self, type_var_mapping: Mapping[Any, Any]) -> Self:
        return self


class Like(Kind[T]):
    """The type that follows from the type of another operand or result, `source`."""

    def __init__(self, source: str, derive: Callable[[Attribute], Attribute]) -> None:
        super().__init__(f"a type that matches '{source}'", lambda _: True)
        self.source, self.derive = source, derive


def same_as(source: str) -> Like[Any]:
    return Like(source, lambda type: type)


def shaped_as(source: str, element_type: Attribute) -> Like[Any]:
    return Like(source, lambda type: with_element(type, element_type))


def mask_for(source: str) -> Like[Any]:
    return shaped_as(source, i1)


def pointee_of(source: str) -> Like[Any]:
    return Like(source, _pointee)


def _pointee(type: Attribute) -> Attribute:
    pointer = element_of(type)
    return with_element(type, pointer.pointee_type) if isinstance(pointer, PointerType) else type


def exactly(type: T, description: str) -> Kind[T]:
    return Kind(description, lambda found: found is type or found == type, only=type)


def instance(base: type[T], description: str) -> Kind[T]:
    return Kind(description, lambda found: isinstance(found, base), base=base)


def _scalar_or_tensor(description: str, accepts: Callable[[Attribute], bool]) -> Kind:
    return Kind(f"{description}, or a tensor of such", lambda type: accepts(element_of(type)))


def _tensor(description: str, accepts: Callable[[Attribute], bool]) -> Kind[TensorType]:
    return Kind(
        f"a tensor of {description} that has an encoding",
        lambda type: (
            isinstance(type, TensorType)
            and isinstance(type.encoding, RegisterEncodingAttr)
            and accepts(type.element_type)
        ),
    )


def _is_pointer(type: Attribute) -> bool:
    return isinstance(type, PointerType)


def _is_integer_or_index(type: Attribute) -> bool:
    return isinstance(type, IntegerType | IndexType)


ANY: Kind = Kind("any type", lambda _: True)
I1, I32, I64 = exactly(i1, "i1"), exactly(i32, "i32"), exactly(i64, "i64")
INDEX = exactly(IndexType(), "index")
TOKEN = exactly(AsyncTokenType(), "an async token")
COUNTER: Kind = Kind("an integer", _is_integer_or_index)
POINTER = instance(PointerType, "a pointer")
MEMDESC = instance(MemDescType, "a memdesc")
DESCRIPTOR = instance(TensorDescType, "a tensor descriptor")
MUTABLE_MEMDESC: Kind[MemDescType] = Kind(
    "a mutable memdesc",
    lambda type: isinstance(type, MemDescType) and type.mutable,
    base=MemDescType,
)

VALUES = _scalar_or_tensor("a number or pointer", is_element)
INTEGERS = _scalar_or_tensor("an integer", _is_integer_or_index)
FLOATS = _scalar_or_tensor("a float", is_float)
NUMBERS = _scalar_or_tensor("a number", lambda type: is_float(type) or is_integer(type))
BOOLEANS = _scalar_or_tensor("i1", I1.accepts)
I64S = _scalar_or_tensor("i64", I64.accepts)
POINTERS = _scalar_or_tensor("a pointer", _is_pointer)

ANY_TENSOR: Kind[TensorType] = Kind("a tensor", lambda type: isinstance(type, TensorType))
TENSOR = _tensor("numbers or pointers", lambda _: True)
INTEGER_TENSOR = _tensor("integers", is_integer)
FLOAT_TENSOR = _tensor("floats", is_float)
NUMBER_TENSOR = _tensor("numbers", lambda type: not _is_pointer(type))
POINTER_TENSOR = _tensor("pointers", _is_pointer)
BYTE_TENSOR = _tensor("i8", lambda type: type == i8)
I32_TENSOR = _tensor("i32", I32.accepts)
ROW_TENSOR = _tensor("i16 or i32", lambda type: type in (i16, i32))
