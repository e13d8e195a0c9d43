"""Attributes for Triton's layout encodings.

Each wraps, as its `data`, a plain Python encoding from the package `gfxlds.layout`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from xdsl.ir import Attribute, Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from gfxlds.dialects.concrete import Concrete
from gfxlds.dialects.limits import Limit
from gfxlds.layout.linear import Bases, LayoutError, LinearLayout
from gfxlds.layout.registers import (
    Blocked,
    DotOperand,
    Linear,
    Mfma,
    RegisterEncoding,
    Slice,
    Wmma,
    register_layout,
)
from gfxlds.layout.shared import Padded, Partitioned, SharedEncoding, SharedLinear, Swizzled

_A = TypeVar("_A", bound=Attribute)


class ListReader(ABC):
    """A parser that has a fast path for the lists of numbers that make up most of an encoding."""

    @abstractmethod
    def read_plain_list(self) -> tuple[int, ...] | Bases | None:
        """Parse a short list of integers, or a list of such lists, with one regular expression.

        If the text does not match, return None and consume nothing.
        """


class EncodingFields:
    """The `{name = value, ...}` body of an encoding, as plain Python values.

    Each getter removes its field, so that a misspelt one is left over and can be reported.
    """

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values
        self._absent: list[str] = []

    @staticmethod
    def parse(parser: AttrParser) -> EncodingFields:
        parser.parse_characters("{")
        return _parse_fields(parser, outermost=True)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def number(self, name: str, default: int | None = None) -> int:
        value = self._take(name, default)
        return self._require(type(value) is int, name, value, "a number")

    def flag(self, name: str) -> bool:
        value = self._take(name, False)
        return self._require(type(value) is bool, name, value, "true or false")

    def numbers(self, name: str, default: tuple[int, ...] | None = None) -> tuple[int, ...]:
        value = self._take(name, default)
        return self._require(_is_list_of(int, value), name, value, "a list of numbers")

    def bases(self, name: str, default: Bases | None = None) -> Bases:
        value = self._take(name, default)
        return self._require(_is_list_of(tuple, value), name, value, "a list of lists of numbers")

    def nested(self, name: str) -> EncodingFields:
        value = self._take(name, None)
        return self._require(
            type(value) is EncodingFields, name, value, "a {name = bases} dictionary"
        )

    def attribute(self, name: str, kind: type[_A], description: str) -> _A:
        value = self._take(name, None)
        return self._require(isinstance(value, kind), name, value, description)

    def require_all_used(self) -> None:
        if self._values:
            raise LayoutError(f"the encoding has no field '{next(iter(self._values))}'")

    def require_none_misspelt(self) -> None:
        """Refuse an unknown field that resembles an absent one, as a likely typing mistake."""
        for name in self._values:
            from difflib import get_close_matches

            for meant in get_close_matches(name, self._absent, n=1, cutoff=0.8):
                raise LayoutError(f"the encoding has no field '{name}': write '{meant}'")

    def _take(self, name: str, default: Any) -> Any:
        if name not in self._values:
            self._absent.append(name)
        if (value := self._values.pop(name, default)) is None:
            raise LayoutError(f"the encoding lacks the field '{name}'")
        return value

    @staticmethod
    def _require(is_right: bool, name: str, value: Any, description: str) -> Any:
        if not is_right:
            raise LayoutError(f"'{name}' must be {description}")
        return value


def parse_number(parser: AttrParser) -> int:
    if (number := _parse_optional_number(parser)) is None:
        parser.raise_error("expected a number that is not negative")
    return number


def _is_list_of(kind: type, value: Any) -> bool:
    return type(value) is tuple and all(type(item) is kind for item in value)


def _parse_optional_number(parser: AttrParser) -> int | None:
    number = parser.parse_optional_integer(allow_boolean=False, allow_negative=False)
    if number is not None and number > Limit.ENCODING_NUMBER.maximum:
        parser.raise_error(Limit.ENCODING_NUMBER.message)
    return number


def _parse_fields(parser: AttrParser, outermost: bool) -> EncodingFields:
    values: dict[str, Any] = {}
    while not parser.parse_optional_characters("}"):
        if values:
            parser.parse_characters(",", " or '}'")
        name = parser.parse_identifier(context_msg=" as a field of the encoding")
        if name in values:
            raise LayoutError(f"the encoding has the field '{name}' twice")
        parser.parse_characters("=")
        if isinstance(parser, ListReader) and (numbers := parser.read_plain_list()) is not None:
            values[name] = numbers
        elif parser.parse_optional_characters("["):
            values[name] = _parse_list(parser, outermost=True)
        elif (number := _parse_optional_number(parser)) is not None:
            values[name] = number
        elif outermost and parser.parse_optional_characters("{"):
            values[name] = _parse_fields(parser, outermost=False)
        elif parser.parse_optional_characters("true"):
            values[name] = True
        elif parser.parse_optional_characters("false"):
            values[name] = False
        else:
            values[name] = parser.parse_attribute()
    return EncodingFields(values)


def _parse_list(parser: AttrParser, outermost: bool) -> tuple[Any, ...]:
    """Parse a list of numbers, or a list of such lists, whose opening bracket has been read."""
    items: list[Any] = []
    if parser.parse_optional_characters("]"):
        return ()
    while not items or parser.parse_optional_characters(","):
        is_basis = outermost and parser.parse_optional_characters("[")
        items.append(_parse_list(parser, outermost=False) if is_basis else parse_number(parser))
        if len(items) > (limit := Limit.BASES if is_basis else Limit.RANK).maximum:
            parser.raise_error(limit.message)
    parser.parse_characters("]")
    return tuple(items)


_Record = TypeVar("_Record", bound=RegisterEncoding | SharedEncoding, covariant=True)


class EncodingAttr(Data[_Record], Generic[_Record], metaclass=Concrete):
    """The base class of the encodings."""

    IS_LENIENT: ClassVar[bool] = False
    """Whether Triton ignores unknown fields in this encoding."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> _Record:
        parser.parse_characters("<")
        record = cls.parse_record(parser)
        parser.parse_characters(">")
        return record

    @classmethod
    def parse_record(cls, parser: AttrParser) -> _Record:
        fields = EncodingFields.parse(parser)
        record = cls.from_fields(fields)
        if cls.IS_LENIENT:
            fields.require_none_misspelt()
        else:
            fields.require_all_used()
        return record

    @classmethod
    def from_fields(cls, fields: EncodingFields) -> _Record:
        raise NotImplementedError

    def print_parameter(self, printer: Printer) -> None:
        text = str(self.data).removeprefix(f"#{self.name}")
        match self.data:
            case Slice(parent=inner) | DotOperand(parent=inner) | Partitioned(piece=inner):
                # The printer may know the inner encoding by an alias.
                with printer.delimited(*text.split(str(inner))):
                    printer.print_attribute(encoding_attr(inner))
            case _:
                printer.print_string(text)


class RegisterEncodingAttr(EncodingAttr[RegisterEncoding]):
    """An encoding that distributes a tensor over registers, lanes and warps."""

    def layout(self, shape: Sequence[int]) -> LinearLayout:
        if (key := tuple(shape)) not in self._layouts:
            self._layouts[key] = register_layout(self.data, key)
        return self._layouts[key]

    @cached_property
    def _layouts(self) -> dict[tuple[int, ...], LinearLayout]:
        return {}


class SharedEncodingAttr(EncodingAttr[SharedEncoding]):
    pass


def _parent(fields: EncodingFields) -> RegisterEncoding:
    return fields.attribute("parent", RegisterEncodingAttr, "a register encoding").data


@irdl_attr_definition
class BlockedAttr(RegisterEncodingAttr):
    name = "ttg.blocked"

    @classmethod
    def from_fields(cls, fields: EncodingFields) -> Blocked:
        lists = map(fields.numbers, ("sizePerThread", "threadsPerWarp", "warpsPerCTA", "order"))
        return Blocked(*lists, cga=fields.bases("CGALayout", ()))


@irdl_attr_definition
class SliceAttr(RegisterEncodingAttr):
    name = "ttg.slice"
    IS_LENIENT = True

    @classmethod
    def from_fields(cls, fields: EncodingFields) -> Slice:
        return Slice(fields.number("dim"), _parent(fields))


class _BasesAttr(RegisterEncodingAttr):
    IS_LENIENT = True

    @classmethod
    def from_fields(cls, fields: EncodingFields) -> Linear:
        register, lane, warp = map(fields.bases, ("register", "lane", "warp"))
        return Linear(register, lane, warp, fields.bases("block", ()), cls is GenericLinearAttr)


@irdl_attr_definition
class LinearAttr(_BasesAttr):
    name = "ttg.linear"


@irdl_attr_definition
class GenericLinearAttr(_BasesAttr):
    name = "ttg.generic_linear"


@irdl_attr_definition
class WmmaAttr(RegisterEncodingAttr):
    name = "ttg.amd_wmma"
    IS_LENIENT = True

    @classmethod
    def from_fields(cls, fields: EncodingFields) -> Wmma:
        tiles = fields.nested("ctaLayout")
        register, warp = tiles.bases("register", ()), tiles.bases("warp", ())
        tiles.require_none_misspelt()
        cga = fields.bases("CGALayout", ())
        # Triton does not print the rank of a batched encoding, so the bases have to tell.
        rank = fields.number("rank", max(map(len, register + warp + cga), default=2))
        version, transposed = fields.number("version"), fields.flag("isTranspose")
        instr_shape = fields.numbers("instrShape", (16, 16, 16))
        return Wmma(version, transposed, register, warp, instr_shape, cga, rank)


@irdl_attr_definition
class MfmaAttr(RegisterEncodingAttr):
    name = "ttg.amd_mfma"
    IS_LENIENT = True

    @classmethod
    def from_fields(cls, fields: EncodingFields) -> Mfma:
        warps = fields.numbers("warpsPerCTA")
        return Mfma(
            fields.number("version"),
            warps,
            fields.numbers("instrShape"),
            fields.flag("isTransposed"),
            fields.numbers("tilesPerWarp", (1,) * len(warps)),
            fields.number("elementBitWidth", 32),
            fields.bases("CGALayout", ()),
        )


@irdl_attr_definition
class DotOperandAttr(RegisterEncodingAttr):
    name = "ttg.dot_op"

    @classmethod
    def from_fields(cls, fields: EncodingFields) -> DotOperand:
        return DotOperand(fields.number("opIdx"), _parent(fields), fields.number("kWidth", 0))


class _PhasedAttr(SharedEncodingAttr):
    @classmethod
    def from_fields(cls, fields: EncodingFields) -> Swizzled:
        vec, per_phase, max_phase = map(fields.number, ("vec", "perPhase", "maxPhase"))
        order, cga = fields.numbers("order"), fields.bases("CGALayout", ())
        return Swizzled(vec, per_phase, max_phase, order, cga, cls is RotatingAttr)


@irdl_attr_definition
class SwizzledAttr(_PhasedAttr):
    name = "ttg.swizzled_shared"


@irdl_attr_definition
class RotatingAttr(_PhasedAttr):
    name = "ttg.amd_rotating_shared"


@irdl_attr_definition
class PaddedAttr(SharedEncodingAttr):
    name = "ttg.padded_shared"

    @classmethod
    def parse_record(cls, parser: AttrParser) -> Padded:
        def parse_pair() -> tuple[int, int]:
            interval = parse_number(parser)
            parser.parse_characters(":")
            parser.parse_characters("+")
            return interval, parse_number(parser)

        padding = tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse_pair))
        fields = EncodingFields.parse(parser)
        if "offset" in fields:
            offset, block = fields.bases("offset"), fields.bases("block", ())
            record = Padded(padding, offset, block, max(map(len, offset + block), default=1))
        else:
            order, shape = fields.numbers("order"), fields.numbers("shape")
            record = Padded.in_order(padding, order, shape)
        fields.require_all_used()
        return record


@irdl_attr_definition
class SharedLinearAttr(SharedEncodingAttr):
    name = "ttg.shared_linear"

    @classmethod
    def parse_record(cls, parser: AttrParser) -> SharedLinear:
        fields = EncodingFields.parse(parser)
        offset, block = fields.bases("offset"), fields.bases("block", ())
        fields.require_all_used()
        for token in (",", "alignment", "="):
            parser.parse_characters(token)
        return SharedLinear(offset, block, parse_number(parser))


@irdl_attr_definition
class PartitionedAttr(SharedEncodingAttr):
    name = "ttg.partitioned_shared"

    @classmethod
    def from_fields(cls, fields: EncodingFields) -> Partitioned:
        partitions, groups, dim = map(fields.number, ("numPartitions", "numGroups", "partitionDim"))
        piece = fields.attribute("partitionLayout", SharedEncodingAttr, "a shared encoding").data
        if isinstance(piece, Partitioned):
            raise LayoutError("partitionLayout cannot itself be partitioned")
        return Partitioned(partitions, groups, dim, piece)


def register_encoding_attr(record: RegisterEncoding) -> RegisterEncodingAttr:
    match record:
        case Blocked():
            return BlockedAttr(record)
        case Slice():
            return SliceAttr(record)
        case Linear():
            return (GenericLinearAttr if record.generic else LinearAttr)(record)
        case Wmma():
            return WmmaAttr(record)
        case Mfma():
            return MfmaAttr(record)
        case DotOperand():
            return DotOperandAttr(record)


def shared_encoding_attr(record: SharedEncoding) -> SharedEncodingAttr:
    match record:
        case Swizzled():
            return (RotatingAttr if record.rotating else SwizzledAttr)(record)
        case Padded():
            return PaddedAttr(record)
        case SharedLinear():
            return SharedLinearAttr(record)
        case Partitioned():
            return PartitionedAttr(record)


def encoding_attr(
    record: RegisterEncoding | SharedEncoding,
) -> RegisterEncodingAttr | SharedEncodingAttr:
    if isinstance(record, SharedEncoding):
        return shared_encoding_attr(record)
    return register_encoding_attr(record)


ENCODINGS = (
    *(BlockedAttr, SliceAttr, LinearAttr, GenericLinearAttr, WmmaAttr, MfmaAttr, DotOperandAttr),
    *(SwizzledAttr, RotatingAttr, PaddedAttr, SharedLinearAttr, PartitionedAttr),
)
