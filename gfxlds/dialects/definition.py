"""How ops are defined: IRDL fields of a `Kind`, one line of syntax, and a `check` for the rest.

A syntax line reads as the op's text does, and `syntax.formats` describes its notation.
The ops are ordinary IRDL ops, but verify themselves: IRDL's verifier takes five times as long,
and its messages speak of constraints rather than of the kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, cast

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    OpDef,
    OptionalDef,
    SameVariadicOperandSize,
    VariadicDef,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    traits_def,
)
from xdsl.traits import IsTerminator, OpTrait, Pure
from xdsl.utils.exceptions import VerifyException

from gfxlds.dialects.kinds import Kind, Like, T
from gfxlds.dialects.properties import INTS, Integer, Integers, Keywords

PURE, TERMINATOR = Pure(), IsTerminator()
SEGMENTED = (AttrSizedOperandSegments(as_property=True),)
EQUAL_SEGMENTS = (SameVariadicOperandSize(),)
SEGMENT_SIZES = "operandSegmentSizes"

_Op = TypeVar("_Op", bound="Op")


def operand(kind: Kind[T]) -> SSAValue[T]:
    return cast(SSAValue[T], operand_def(kind))


def opt_operand(kind: Kind[T]) -> SSAValue[T] | None:
    return cast(SSAValue[T], opt_operand_def(kind))


def require(condition: object, message: str | Callable[[], str]) -> None:
    """Fail verification unless the condition holds. A costly message can be put off in a lambda."""
    if not condition:
        raise VerifyException(message if isinstance(message, str) else message())


def types_text(types: Iterable[Attribute]) -> str:
    return f"({', '.join(map(str, types))})"


def require_types(what: str, values: Iterable[SSAValue], expected: Iterable[Attribute]) -> None:
    found, wanted = [value.type for value in values], list(expected)
    if found != wanted:
        raise VerifyException(f"{what} must be {types_text(wanted)}, not {types_text(found)}")


@dataclass(frozen=True, slots=True)
class Slot:
    """A named operand or result, which may be optional or a list."""

    name: str
    kind: Kind
    is_variadic: bool
    is_optional: bool
    like: Like | None


class Signature:
    """An op's IRDL definition, laid out for quick checking and parsing."""

    def __init__(self, definition: OpDef) -> None:
        self.operands = _slots(definition.operands)
        self.results = _slots(definition.results)
        self.successors = tuple(name for name, _ in definition.successors)
        self._definition = definition
        self._has_structure = bool(definition.regions or definition.successors)
        self.is_segmented = SEGMENT_SIZES in definition.properties
        fields = definition.properties
        self.properties = {name: cast(Kind, field.constr) for name, field in fields.items()}
        self.defaults = {name: field.default_value for name, field in fields.items()}
        needed = {n: f.default_value for n, f in fields.items() if not isinstance(f, OptionalDef)}
        self.required = {name for name, default in needed.items() if default is None}
        self.implied = {name: default for name, default in needed.items() if default is not None}
        """The defaults that the generic form must spell out."""
        if self.is_segmented:
            self.properties[SEGMENT_SIZES] = INTS

    def group(self, op: Operation) -> dict[str, Sequence[SSAValue]]:
        """The operands and results of an op, by name."""
        sizes = op.properties[SEGMENT_SIZES] if self.is_segmented else None
        operands = _share_out(self.operands, tuple(op.operands), "operands", cast(Any, sizes))
        return operands | _share_out(self.results, tuple(op.results), "results", None)

    def verify(self, op: Operation) -> None:
        if op.properties or self.required:
            self._verify_properties(op.properties)
        if self._has_structure or op.regions or op.successor_uses:
            self._verify_structure(op)
        slots, values = self.operands + self.results, (*op.operands, *op.results)
        is_one_each = len(values) == len(slots) and len(op.results) == len(self.results)
        if self.is_segmented or not is_one_each:
            groups = self.group(op)
            slots = [slot for slot in slots for _ in groups[slot.name]]
        types: dict[str, Attribute] = {}
        for slot, value in zip(slots, values):
            types[slot.name] = found = value.type
            if not (slot.like or slot.kind.accepts(found)):
                raise VerifyException(f"'{slot.name}' must be {slot.kind.description}, not {found}")
        for slot, value in zip(slots, values):
            if (like := slot.like) is not None:
                expected = like.derive(types[like.source])
                if (found := value.type) is not expected and found != expected:
                    raise VerifyException(
                        f"'{slot.name}' must be {expected} to match '{like.source}', not {found}"
                    )

    def _verify_properties(self, properties: Mapping[str, Attribute]) -> None:
        if missing := self.required - properties.keys():
            raise VerifyException(f"the attribute '{min(missing)}' is missing")
        for name, value in properties.items():
            if (kind := self.properties.get(name)) is None:
                raise VerifyException(f"there is no property '{name}'")
            if not kind.accepts(value):
                raise VerifyException(f"'{name}' must be {kind.description}, not {value}")

    def _verify_structure(self, op: Operation) -> None:
        for what, count, fields in (
            ("successors", len(op.successors), self._definition.successors),
            ("regions", len(op.regions), self._definition.regions),
        ):
            if count != len(fields) and not any(isinstance(f, VariadicDef) for _, f in fields):
                raise VerifyException(f"the number of {what} must be {len(fields)}")


def _slots(fields: Sequence[tuple[str, Any]]) -> tuple[Slot, ...]:
    def slot(name: str, field: Any) -> Slot:
        # IRDL wraps the kind in a range, and an optional one in a limit on the length too.
        kind: Kind = getattr(field.constr, "constraint", field.constr).constr
        like = kind if isinstance(kind, Like) else None
        return Slot(
            name, kind, isinstance(field, VariadicDef), isinstance(field, OptionalDef), like
        )

    return tuple(slot(name, field) for name, field in fields)


def _share_out(
    slots: Sequence[Slot], values: Sequence[SSAValue], what: str, stated: Integers | None
) -> dict[str, Sequence[SSAValue]]:
    """Deal values to slots: by the stated sizes, or else equally to the variadic ones."""
    if stated is not None:
        sizes = stated.get_values()
    else:
        variadic = sum([slot.is_variadic for slot in slots])
        share = (len(values) - len(slots)) // (variadic or 1) + 1
        sizes = [share if slot.is_variadic else 1 for slot in slots]
    groups: dict[str, Sequence[SSAValue]] = {}
    start = 0
    for slot, size in zip(slots, sizes):
        if size == 1 or (slot.is_variadic and size >= 0 and not (slot.is_optional and size)):
            groups[slot.name] = values[start : start + size]
            start += size
    if start != len(values) or not len(groups) == len(slots) == len(sizes):
        names = ", ".join(slot.name for slot in slots)
        raise VerifyException(f"{len(values)} {what} do not fit the op's ({names})")
    return groups


class Op(IRDLOperation):
    """The base of every TTGIR op."""

    SIGNATURE: ClassVar[Signature]
    SYNTAX: ClassVar[str | None]

    def check(self) -> None:
        """Verify what the kinds of the fields leave open."""

    def keyword(self, name: str) -> str:
        """The word for an enumerated property, such as "slt" for a predicate."""
        value = self.properties.get(name, self.SIGNATURE.defaults[name])
        keywords = cast(Keywords, self.SIGNATURE.properties[name])
        return keywords.words[cast(Integer, value).value.data]

    def clone_without_regions(self, *args: Any, **kwargs: Any) -> Self:
        clone = super().clone_without_regions(*args, **kwargs)
        cast(Any, clone).input_position = getattr(self, "input_position", None)
        return clone


def _verify(op: Op) -> None:
    op.SIGNATURE.verify(op)
    op.check()


def define(
    name: str, syntax: str | None = None, *traits: OpTrait
) -> Callable[[type[_Op]], type[_Op]]:
    """Make a class an op. Without a syntax it has its own `parse` and `print`, or is generic."""

    def decorate(cls: type[_Op]) -> type[_Op]:
        cls.name, cls.traits = name, traits_def(*traits)
        irdl_op_definition(cls)
        cls.SIGNATURE, cls.SYNTAX = Signature(cls.get_irdl_definition()), syntax
        cls.verify_ = _verify  # pyright: ignore[reportAttributeAccessIssue]
        return cls

    return decorate


def variant(base: type[_Op], name: str, syntax: str, *traits: OpTrait) -> type[_Op]:
    """Define a pure op that differs from `base` only in its name."""
    class_name = name.partition(".")[2].title().replace("_", "") + "Op"
    op_class = type(class_name, (base,), {"__module__": base.__module__})
    return define(name, syntax, PURE, *traits)(cast(type[_Op], op_class))


def family(base: type[_Op], dialect: str, names: str, syntax: str) -> list[type[_Op]]:
    """Define one variant of `base` for each of the whitespace-separated `names`."""
    return [variant(base, f"{dialect}.{name}", syntax) for name in names.split()]


def defined_in(namespace: Mapping[str, object], dialect: str) -> list[type[Operation]]:
    """The ops of a dialect among a module's globals."""
    classes = [c for c in namespace.values() if isinstance(c, type) and issubclass(c, Op)]
    return [c for c in classes if "SIGNATURE" in vars(c) and c.dialect_name() == dialect]
