"""How an op is defined: IRDL fields, an `assembly_format`, traits, and a `check` for the rest.

    @define("ttg.local_dealloc", MemoryFreeEffect())
    class LocalDeallocOp(Op):
        src = operand(MEMDESC)

        assembly_format = "$src attr-dict `:` type($src)"

These are ordinary IRDL ops, except that `Signature` verifies their fields. IRDL's messages
speak of constraints rather than of the kernel, and its verifier is slower.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeVar, cast

from xdsl.ir import Attribute, Dialect, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    OpDef,
    OptionalDef,
    ParsePropInAttrDict,
    SameVariadicOperandSize,
    VariadicDef,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasCanonicalizationPatternsTrait, IsTerminator, OpTrait, Pure
from xdsl.utils.exceptions import VerifyException

from gfxlds.dialects.assembly_format import SEGMENT_SIZES, ShortType, format_of
from gfxlds.dialects.concrete import Concrete
from gfxlds.dialects.constraints import (
    INTS,
    Constraint,
    Field,
    Integer,
    Integers,
    Keywords,
    T,
    fields_of,
)

PURE, TERMINATOR = Pure(), IsTerminator()
SEGMENTED = (AttrSizedOperandSegments(as_property=True),)
EQUAL_SEGMENTS = (SameVariadicOperandSize(),)

_Members = tuple[list[type[Operation]], list[type[Attribute]]]
DIALECTS: defaultdict[str, _Members] = defaultdict(lambda: ([], []))
"""The ops and the attributes that are registered so far, by the name of their dialect."""

STOCK_OPS: set[type[Operation]] = set()
"""The classes of xDSL's own that a module may hold."""
_STOCK_CLASS_OF: dict[type[Operation], type[Operation]] = {}

_AnyOp = TypeVar("_AnyOp", bound=IRDLOperation)


class BaseOp(IRDLOperation, metaclass=Concrete):
    """The base class of all our ops, the pseudo-ISA's included."""

    __hash__ = object.__hash__  # as xDSL's, but without a call into Python


class Op(BaseOp):
    """The base class of every TTGIR op that is not one of xDSL's own."""

    SIGNATURE: ClassVar[Signature]

    irdl_options: tuple[Any, ...] = (ParsePropInAttrDict(),)
    custom_directives = (ShortType,)

    def check(self) -> None:
        """Raise VerifyException if the op breaks a rule that its constraints cannot express."""

    def keyword(self, name: str) -> str:
        """Return the keyword of an enumerated property, such as "slt" for a predicate."""
        value = self.properties.get(name, self.SIGNATURE.defaults[name])
        keywords = cast(Keywords, self.SIGNATURE.properties[name])
        return keywords.words[cast(Integer, value).value.data]

    def clone_without_regions(self, *args: Any, **kwargs: Any) -> Self:
        clone = super().clone_without_regions(*args, **kwargs)
        cast(Any, clone).input_position = getattr(self, "input_position", None)
        return clone


def define(name: str, *traits: OpTrait) -> Callable[[type[_AnyOp]], type[_AnyOp]]:
    """Return a decorator that does the work of `irdl_op_definition`, and registers the op."""

    def decorate(op_class: type[_AnyOp]) -> type[_AnyOp]:
        op_class.name = name
        op_class.traits = traits_def(*traits)
        if issubclass(op_class, Op):
            _define_ttgir_op(op_class)
        else:
            irdl_op_definition(op_class)
        operations, _ = DIALECTS[op_class.dialect_name()]
        operations.append(op_class)
        return op_class

    return decorate


def variant(base: type[_AnyOp], name: str, *traits: OpTrait, **constants: Any) -> type[_AnyOp]:
    """Define an op that differs from `base` only in its name, traits and class constants."""
    class_name = name.partition(".")[2].title().replace("_", "") + "Op"
    op_class = cast(type[_AnyOp], type(class_name, (base,), {"__module__": base.__module__}))
    define(name, *traits)(op_class)
    for constant, value in constants.items():
        setattr(op_class, constant, value)
    return op_class


def extend(
    stock: type[IRDLOperation], overrides: type[Op], *traits: OpTrait, canonicalize: bool = True
) -> None:
    """Define the subclass of one of xDSL's ops that the parser makes in its place.

    IRDL cannot inherit fields from a finished op, so `overrides` must declare all of them again,
    under xDSL's names. The constructor and the traits are inherited, and with `canonicalize`
    so are the canonicalization patterns.
    """
    namespace = {"__module__": overrides.__module__}
    op_class = cast(type[Op], type(stock.__name__, (overrides, stock), namespace))
    define(stock.name, *traits)(op_class)
    _STOCK_CLASS_OF[op_class] = stock
    if not canonicalize:
        kept = [t for t in op_class.traits if not isinstance(t, HasCanonicalizationPatternsTrait)]
        op_class.traits = traits_def(*kept)


def adopt(stock: Dialect, without: Collection[type[Operation]] = ()) -> None:
    """Register the attributes of one of xDSL's dialects, and the ops that are not extended."""
    operations, attributes = DIALECTS[stock.name]
    STOCK_OPS.update(stock.operations)
    left_out = {*without, *_STOCK_CLASS_OF.values()}
    operations += [op_class for op_class in stock.operations if op_class not in left_out]
    attributes += stock.attributes


def class_of(op: Operation) -> type[Operation]:
    """Return the class under which tables list `op`: xDSL's if ours extends it, else its own."""
    op_class = type(op)
    return _STOCK_CLASS_OF.get(op_class, op_class)


def dialect(name: str, *new_attributes: type[Attribute]) -> Dialect:
    """Add attributes to a dialect, and return it with every op that `define` has made for it."""
    operations, attributes = DIALECTS[name]
    attributes += new_attributes
    return Dialect(name, operations, attributes)


def operand(constraint: Constraint[T]) -> SSAValue[T]:
    """Declare an operand, as `operand_def` does, but keep its type for the type checker."""
    return cast(SSAValue[T], operand_def(constraint))


def opt_operand(constraint: Constraint[T]) -> SSAValue[T] | None:
    return cast(SSAValue[T], opt_operand_def(constraint))


def require(condition: object, message: str | Callable[[], str]) -> None:
    """Raise VerifyException unless `condition` holds. An expensive message can be a lambda."""
    if not condition:
        raise VerifyException(message if isinstance(message, str) else message())


def require_types(what: str, values: Iterable[SSAValue], expected: Iterable[Attribute]) -> None:
    actual, expected = [value.type for value in values], list(expected)
    if actual != expected:
        raise VerifyException(f"{what} must be {types_text(expected)}, not {types_text(actual)}")


def types_text(types: Iterable[Attribute]) -> str:
    return f"({', '.join(map(str, types))})"


def _define_ttgir_op(op_class: type[Op]) -> None:
    # xDSL would compile the format now, which for all ops would add 50 ms to every start.
    format_text, op_class.assembly_format = op_class.assembly_format, None
    irdl_op_definition(op_class)
    op_class.assembly_format = format_text
    definition = op_class.get_irdl_definition()
    op_class.SIGNATURE = Signature(definition)

    def verify(op: Op) -> None:
        op.SIGNATURE.verify(op)
        op.check()

    def parse(cls: type[Op], parser: Parser) -> Op:
        return format_of(op_class).parse(parser, cls)

    def print_op(op: Op, printer: Printer) -> None:
        format_of(op_class).print(printer, op)

    methods = cast(Any, op_class)
    methods.verify_ = verify
    if format_text is not None:
        methods.parse, methods.print = classmethod(parse), print_op


class Signature:
    """The verifier of the operands, results, properties and regions of one op class."""

    def __init__(self, definition: OpDef) -> None:
        self.operands = fields_of(definition.operands)
        self.results = fields_of(definition.results)
        self.properties: dict[str, Constraint] = {}
        self.defaults: dict[str, Attribute | None] = {}
        self._required: set[str] = set()
        for name, field in definition.properties.items():
            self.properties[name] = INTS if name == SEGMENT_SIZES else cast(Any, field.constr)
            self.defaults[name] = field.default_value
            if field.default_value is None and not isinstance(field, OptionalDef):
                self._required.add(name)
        self._definition = definition
        self._has_structure = bool(definition.regions or definition.successors)

    def verify(self, op: Operation) -> None:
        if op.properties or self._required:
            self._verify_properties(op.properties)
        if self._has_structure or op.regions or op.successor_uses:
            self._verify_structure(op)
        fields, values = self.operands + self.results, (*op.operands, *op.results)
        sizes = cast(Integers | None, op.properties.get(SEGMENT_SIZES))
        is_one_per_field = len(values) == len(fields) and len(op.results) == len(self.results)
        if sizes is not None or not is_one_per_field:
            fields = _field_per_value(self.operands, len(op.operands), "operands", sizes)
            fields += _field_per_value(self.results, len(op.results), "results", None)
        types: dict[str, Attribute] = {}
        for field, value in zip(fields, values):
            types[field.name] = actual = value.type
            if not (field.derived or field.kind.accepts(actual)):
                description = field.kind.description
                raise VerifyException(f"'{field.name}' must be {description}, not {actual}")
        for field, value in zip(fields, values):
            if (derived := field.derived) is not None:
                actual, expected = value.type, derived.derive(types[derived.source])
                if actual is not expected and actual != expected:
                    raise VerifyException(
                        f"'{field.name}' must be {expected} to match '{derived.source}', "
                        f"not {actual}"
                    )

    def _verify_properties(self, properties: Mapping[str, Attribute]) -> None:
        if missing := self._required - properties.keys():
            raise VerifyException(f"the attribute '{min(missing)}' is missing")
        for name, value in properties.items():
            if (constraint := self.properties.get(name)) is None:
                raise VerifyException(f"there is no property '{name}'")
            if not constraint.accepts(value):
                raise VerifyException(f"'{name}' must be {constraint.description}, not {value}")

    def _verify_structure(self, op: Operation) -> None:
        for what, count, fields in (
            ("successors", len(op.successors), self._definition.successors),
            ("regions", len(op.regions), self._definition.regions),
        ):
            is_variadic = any(isinstance(field, VariadicDef) for _, field in fields)
            if count != len(fields) and not is_variadic:
                raise VerifyException(f"the number of {what} must be {len(fields)}")


def _field_per_value(
    fields: Sequence[Field], count: int, what: str, segment_sizes: Integers | None
) -> list[Field]:
    """Return the declared operand or result that each of an op's `count` values belongs to.

    Without `segment_sizes`, all variadic ones are taken to hold equally many values.
    """
    if segment_sizes is not None:
        sizes = segment_sizes.get_values()
    else:
        variadic_count = sum([field.is_variadic for field in fields])
        share = (count - len(fields)) // (variadic_count or 1) + 1
        sizes = [share if field.is_variadic else 1 for field in fields]
    if len(sizes) != len(fields) or sum(sizes) != count or not all(map(_can_hold, fields, sizes)):
        names = ", ".join(field.name for field in fields)
        raise VerifyException(f"{count} {what} do not fit the op's ({names})")
    return [field for field, size in zip(fields, sizes) for _ in range(size)]


def _can_hold(field: Field, size: int) -> bool:
    if field.is_optional:
        return size in (0, 1)
    return size >= 0 if field.is_variadic else size == 1
