"""The constraints that op definitions put on operands, results and properties."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import Any, Self, cast

from msgspec import Struct
from typing_extensions import TypeVar
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    FunctionType,
    IndexType,
    IntegerAttr,
    IntegerType,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    i1,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute
from xdsl.irdl import AttrConstraint, InferenceContext, OptionalDef, VariadicDef
from xdsl.parser import AttrParser
from xdsl.printer import Printer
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


class Constraint(AttrConstraint[T]):
    """A set of types or attributes, with a description for error messages.

    If the set has just one member, `only`, an op's text can omit the type. If its members have one
    class, `base`, the text can omit the name of the class, as in `<f16>` for a pointer.
    """

    def __init__(
        self,
        description: str,
        accepts: Callable[[Attribute], bool],
        *,
        only: T | None = None,
        base: type[T] | None = None,
    ) -> None:
        self.description = description
        self.accepts = accepts
        self.only = only
        self.base = base

    def verify(self, attr: Attribute, constraint_context: Any) -> None:
        if not self.accepts(attr):
            raise VerifyException(f"expected {self.description}, but found {attr}")

    def can_infer(self, var_constraint_names: AbstractSet[str]) -> bool:
        return self.only is not None

    def infer(self, context: InferenceContext) -> T:
        return super().infer(context) if self.only is None else self.only

    def get_bases(self) -> set[type[Attribute]] | None:
        return None if self.base is None else {self.base}

    def mapping_type_vars(self, type_var_mapping: Mapping[Any, Any]) -> Self:
        return self


class DerivedType(Constraint[T]):
    """A type that follows from that of the operand or result named `source`.

    The op's assembly format must state the type of `source`.
    """

    def __init__(self, source: str, derive: Callable[[Attribute], Attribute]) -> None:
        super().__init__(f"a type that matches '{source}'", lambda _: True)
        self.source = source
        self.derive = derive

    def can_infer(self, var_constraint_names: AbstractSet[str]) -> bool:
        return True

    def infer(self, context: InferenceContext) -> T:
        source_type = context.get_variable(self.source)
        assert source_type is not None, f"the format does not state the type of {self.source}"
        return cast(T, self.derive(source_type))


class Field(Struct, frozen=True):
    """A named operand or result of an op class."""

    name: str
    kind: Constraint
    is_variadic: bool
    """Whether the number of values in this operand or result can differ from one.

    That includes an optional operand or result.
    """
    is_optional: bool
    derived: DerivedType | None
    """The field's constraint, if its type follows from that of another field."""


def fields_of(definitions: Sequence[tuple[str, Any]]) -> list[Field]:
    """Return the fields for the `operands` or the `results` of an IRDL definition."""
    fields: list[Field] = []
    for name, definition in definitions:
        # IRDL wraps a constraint in a range, and an optional one in a limit on the length too.
        constraint: Constraint = getattr(definition.constr, "constraint", definition.constr).constr
        derived = constraint if isinstance(constraint, DerivedType) else None
        is_variadic = isinstance(definition, VariadicDef)
        is_optional = isinstance(definition, OptionalDef)
        fields.append(Field(name, constraint, is_variadic, is_optional, derived))
    return fields


def same_as(source: str) -> DerivedType[Any]:
    """Return the constraint of having the type of the field `source`."""
    return DerivedType(source, lambda type: type)


def shaped_as(source: str, element_type: Attribute) -> DerivedType[Any]:
    """Return a constraint: the type of `source`, with `element_type` as its element type.

    `source` is the name of another operand or result of the op.
    """
    return DerivedType(source, lambda type: with_element(type, element_type))


def mask_for(source: str) -> DerivedType[Any]:
    """Return the constraint of being i1 with the shape and encoding of `source`."""
    return shaped_as(source, i1)


def pointee_of(source: str) -> DerivedType[Any]:
    """Return a constraint that a type is the pointee type of the operand `source`.

    That operand may be a pointer or a tensor of pointers.
    """
    return DerivedType(source, _pointee)


def _pointee(type: Attribute) -> Attribute:
    pointer = element_of(type)
    return with_element(type, pointer.pointee_type) if isinstance(pointer, PointerType) else type


def exactly(type: T, description: str) -> Constraint[T]:
    return Constraint(description, lambda attr: attr is type or attr == type, only=type)


def instance(base: type[T], description: str) -> Constraint[T]:
    return Constraint(description, lambda attr: isinstance(attr, base), base=base)


def _scalar_or_tensor(description: str, accepts: Callable[[Attribute], bool]) -> Constraint:
    return Constraint(f"{description}, or a tensor of such", lambda type: accepts(element_of(type)))


def _tensor(description: str, accepts: Callable[[Attribute], bool]) -> Constraint[TensorType]:
    return Constraint(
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


ANY: Constraint = Constraint("any type", lambda _: True)
I1, I32, I64 = exactly(i1, "i1"), exactly(i32, "i32"), exactly(i64, "i64")
INDEX = exactly(IndexType(), "index")
TOKEN = exactly(AsyncTokenType(), "an async token")
COUNTER: Constraint = Constraint("an integer", _is_integer_or_index)
POINTER = instance(PointerType, "a pointer")
MEMDESC = instance(MemDescType, "a memdesc")
DESCRIPTOR = instance(TensorDescType, "a tensor descriptor")
MUTABLE_MEMDESC: Constraint[MemDescType] = Constraint(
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

ANY_TENSOR: Constraint[TensorType] = Constraint(
    "a tensor", lambda type: isinstance(type, TensorType)
)
TENSOR = _tensor("numbers or pointers", lambda _: True)
INTEGER_TENSOR = _tensor("integers", is_integer)
FLOAT_TENSOR = _tensor("floats", is_float)
NUMBER_TENSOR = _tensor("numbers", lambda type: not _is_pointer(type))
POINTER_TENSOR = _tensor("pointers", _is_pointer)
BYTE_TENSOR = _tensor("i8", lambda type: type == i8)
I32_TENSOR = _tensor("i32", I32.accepts)
ROW_TENSOR = _tensor("i16 or i32", lambda type: type in (i16, i32))


# Constraints on properties.

Integer = IntegerAttr[IntegerType]
Integers = DenseArrayBase[IntegerType]

UNIT = UnitAttr()
TRUE, FALSE = IntegerAttr(1, i1), IntegerAttr(0, i1)


class PropertySyntax(Constraint[T]):
    """A constraint on a property, with the way to parse and print it in an assembly format."""

    def __init__(
        self,
        description: str,
        accepts: Callable[[Attribute], bool],
        parse: Callable[[AttrParser], Any],
        print: Callable[[Printer, Any], object],
    ) -> None:
        super().__init__(description, accepts)
        self.parse: Callable[[AttrParser], T | None] = parse
        self.print = print


class Keywords(PropertySyntax[Integer]):
    """An enumerated property: a keyword in custom syntax, and an integer in the generic form."""

    def __init__(
        self, words: str | dict[str, int], first: int = 0, type: IntegerType = i32
    ) -> None:
        if isinstance(words, str):
            words = {word: value for value, word in enumerate(words.split(), first)}
        self.words = {value: word for word, value in words.items()}
        self.attributes = {word: IntegerAttr(value, type) for word, value in words.items()}
        super().__init__(
            f"one of {', '.join(words)}",
            lambda attr: _is_integer(attr, type) and _value(attr) in self.words,
            self._parse,
            lambda printer, attr: printer.print_string(self.words[_value(attr)]),
        )

    def _parse(self, parser: AttrParser) -> Integer | None:
        """Parse one of the keywords, which MLIR also accepts in quotes."""
        start = parser.pos
        word = parser.parse_optional_keyword_in(self.attributes)
        if word is None and (word := parser.parse_optional_str_literal()) is None:
            return None
        if word not in self.attributes:
            parser.raise_error(f"expected {self.description}", start)
        return self.attributes[word]


def _value(attribute: Attribute) -> int:
    return cast(Integer, attribute).value.data


def _is_integer(attribute: Attribute, type: IntegerType) -> bool:
    return isinstance(attribute, IntegerAttr) and (attribute.type is type or attribute.type == type)


def _integer(type: IntegerType) -> PropertySyntax[Integer]:
    def parse(parser: AttrParser) -> Integer | None:
        if (value := parser.parse_optional_integer(allow_boolean=type is i1)) is None:
            return None
        try:
            return IntegerAttr(value, type)
        except VerifyException as error:
            parser.raise_error(str(error))

    return PropertySyntax(
        "true or false" if type is i1 else f"an i{type.bitwidth} integer",
        lambda attr: _is_integer(attr, type),
        parse,
        lambda printer, attr: printer.print_int(_value(attr), type),
    )


def _integers(type: IntegerType) -> PropertySyntax[Integers]:
    def parse(parser: AttrParser) -> Integers:
        values: Sequence[int] = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, lambda: parser.parse_integer(allow_boolean=False)
        )
        return DenseArrayBase.from_list(type, values)

    return PropertySyntax(
        f"an array<i{type.bitwidth}>",
        lambda attr: isinstance(attr, DenseArrayBase) and attr.elt_type == type,
        parse,
        lambda printer, attr: printer.print_string(", ".join(map(str, attr.get_values()))),
    )


def _parse_string(parser: AttrParser) -> StringAttr | None:
    text = parser.parse_optional_str_literal()
    return None if text is None else StringAttr(text)


def _parse_symbol(parser: AttrParser) -> SymbolRefAttr | None:
    name = parser.parse_optional_symbol_name()
    return None if name is None else SymbolRefAttr(name)


BOOL, INT16, INT, INT64 = map(_integer, (i1, i16, i32, i64))
INTS, INT64S = _integers(i32), _integers(i64)
UNIT_FLAG = instance(UnitAttr, "a unit attribute")
FUNCTION_TYPE = instance(FunctionType, "a function type")
ATTRIBUTE: PropertySyntax[Attribute] = PropertySyntax(
    "an attribute",
    lambda _: True,
    lambda parser: parser.parse_attribute(),
    lambda printer, attribute: printer.print_attribute(attribute),
)
STRING: PropertySyntax[StringAttr] = PropertySyntax(
    "a string",
    lambda attr: isinstance(attr, StringAttr),
    _parse_string,
    lambda printer, attr: printer.print_attribute(attr),
)
SYMBOL: PropertySyntax[SymbolRefAttr] = PropertySyntax(
    "a function's name",
    lambda attr: isinstance(attr, SymbolRefAttr) and not attr.nested_references.data,
    _parse_symbol,
    lambda printer, attr: printer.print_attribute(attr),
)
DICTIONARIES: Constraint[ArrayAttr[DictionaryAttr]] = Constraint(
    "an array of dictionaries",
    lambda attr: (
        isinstance(attr, ArrayAttr) and all(isinstance(item, DictionaryAttr) for item in attr.data)
    ),
)

ATOMIC_OP = Keywords("and or xor add fadd max min umax umin exch", first=1)
ORDERING = Keywords("relaxed acquire release acq_rel", first=1)
SCOPE = Keywords("gpu cta sys", first=1)
CACHE = Keywords("none ca cg wb cs wt cv", first=1)
