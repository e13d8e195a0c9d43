"""Numbers with types, and arrays and tensors of them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import copysign, inf, prod

from xdsl.dialects.builtin import (
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
    VectorType,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute

from gfxlds.dialects.attributes import DenseAttr, integer_attr, unchecked
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.syntax.locations import LocationParser

_NUMBER = re.compile(
    r"(-?(?:0x[0-9a-fA-F]+|[0-9]+(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?)|true\b|false\b)\s*"
)
_HEX_BYTES = re.compile(r'"0x((?:[0-9a-fA-F]{2})++)"\s*')

_Number = re.Match[str]
"""A number's text. What it means depends on a type that comes after it."""


class LiteralParser(LocationParser):
    def parse_optional_typed_number(self) -> IntegerAttr | FloatAttr | None:
        if not (number := self.match(_NUMBER)):
            return None
        if number[1] in ("true", "false"):
            return self._typed(number, i1)
        if self.parse_optional_characters(":"):
            return self._typed(number, self.parse_type())
        return self._typed(number, f64 if "." in number[1] else i64)

    def parse_dense_array(self) -> Attribute:
        """What follows `array`."""
        self.parse_characters("<")
        type = self.parse_type()
        if not isinstance(type, IntegerType) or type.bitwidth > 64:
            self.fail("an array's elements must be integers of at most 64 bits")
        numbers: list[_Number] = []
        if self.parse_optional_characters(":"):
            numbers = self.parse_comma_separated_list(self.Delimiter.NONE, self._parse_number)
        self.parse_characters(">")
        return DenseArrayBase.from_list(
            type, [int(self._typed(n, type).value.data) for n in numbers]
        )

    def parse_dense(self) -> DenseAttr:
        """What follows `dense`."""
        start = self.cursor
        self.parse_characters("<")
        numbers: list[_Number] = []
        packed = self.match(_HEX_BYTES)
        shape = () if packed else self._parse_rows(numbers)
        self.parse_characters(">")
        self.parse_characters(":")
        if not isinstance(type := self.parse_type(), TensorType | VectorType):
            self.fail("dense<...> must have a tensor type", start)
        element = type.element_type
        if packed and isinstance(element, IntegerType | AnyFloat):
            elements = self._unpack(bytes.fromhex(packed[1]), element)
        else:
            elements = [self._typed(number, element) for number in numbers]
        if shape not in ((), type.get_shape()) or len(elements) not in (1, prod(type.get_shape())):
            self.fail("the elements of dense<...> do not have the shape of its type", start)
        return unchecked(DenseAttr, type=type, elements=unchecked(ArrayAttr, data=tuple(elements)))

    def _parse_number(self) -> _Number:
        return self.match(_NUMBER) or self.expected("a number")

    def _parse_rows(self, numbers: list[_Number]) -> tuple[int, ...]:
        """Gather nested lists of numbers, and return their shape."""
        if self.peek() != "[":
            numbers.append(self._parse_number())
            return ()
        self.descend()
        rows = self.parse_comma_separated_list(
            self.Delimiter.SQUARE, lambda: self._parse_rows(numbers)
        )
        self.depth -= 1
        if len(set(rows)) != 1:
            self.fail("the rows of dense<...> must have one length, and not be empty")
        return (len(rows), *rows[0])

    def _unpack(
        self, raw: bytes, type: IntegerType | AnyFloat
    ) -> Sequence[IntegerAttr | FloatAttr]:
        if len(raw) % type.compile_time_size:
            return ()
        if isinstance(type, IntegerType):
            return [IntegerAttr(value, type, truncate_bits=True) for value in type.iter_unpack(raw)]
        return [FloatAttr(value, type) for value in type.iter_unpack(raw)]

    def _typed(self, number: _Number, type: Attribute) -> IntegerAttr | FloatAttr:
        text = {"true": "1", "false": "0"}.get(number[1], number[1])
        if len(text) > Limit.NUMBER_DIGITS.most:
            self.fail(Limit.NUMBER_DIGITS.refusal, number.start())
        if isinstance(type, IntegerType | IndexType) and "." not in text:
            typed = _integer(int(text, 16 if "x" in text else 10), type)
        else:
            typed = _float(text, type) if isinstance(type, AnyFloat) else None
        if typed is None:
            self.fail(f"{number[1]} is not a value of the type {type}", number.start())
        return typed


def _integer(value: int, type: IntegerType | IndexType) -> IntegerAttr | None:
    bits = type.width.data if isinstance(type, IntegerType) else 64
    if isinstance(type, IntegerType) and value >= 0 and value.bit_length() < bits:
        return integer_attr(value, type)
    lowest, beyond = (type if isinstance(type, IntegerType) else i64).value_range()
    return IntegerAttr(value, type) if lowest <= value < beyond else None


def _float(text: str, type: AnyFloat) -> FloatAttr | None:
    if "x" in text:  # The bits themselves, which is how infinities are written.
        bits = int(text, 16)
        if bits < 0 or bits.bit_length() > type.bitwidth:
            return None
        raw = bits.to_bytes(type.compile_time_size, "little")
        return FloatAttr(next(type.iter_unpack(raw)), type)
    try:
        return FloatAttr(float(text), type)
    except OverflowError:
        return FloatAttr(copysign(inf, float(text)), type)
