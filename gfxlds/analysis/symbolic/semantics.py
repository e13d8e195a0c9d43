"""The term that each op computes from the terms of its operands.

A tensor descriptor's term is its predicate, which turns its copies on or off. A float's term is
only good enough to choose a witness, so no proof may rest on it: see `Unknown`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from math import ceil, copysign, isfinite, prod
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from gfxlds.analysis.ir.integers import signed, width
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.inputs import WIDE_BITS, Inputs, element_bytes
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant, select
from gfxlds.dialects import amdg, tt, ttg
from gfxlds.dialects.arith import IndexCastUIOp, numbers_of, predicate_of
from gfxlds.dialects.definition import class_of
from gfxlds.dialects.traits import must_be_kept
from gfxlds.dialects.types import PointerType, element_of, is_float

FLOAT_SCALE = 1 << 10
"""A float's term is the float times this. The floats of a witness are whole numbers."""
_FLOAT_LIMIT = 1 << 30


class Unknown(NamedTuple):
    """The result of an op that a proof must take to be any value."""

    example: Term | None = None
    """The value that it has in a witness, whose arrays are zero except where the witness says."""
    increment: Term | None = None
    """What the op adds to `example` for the next time that it runs, as an atomic add does."""


Result = Term | Unknown
Rule = Callable[..., Result]
"""A function of an op, and of the terms of the operands that `operands_of` lists."""


def operands_of(op: Operation) -> Sequence[SSAValue]:
    """Return the operands that an op's term is built from."""
    if isinstance(op, amdg.UpdateTensorDescriptorOp):
        return [op.pred or op.desc]
    if isinstance(op, amdg.BufferLoadOp):
        return [op.ptr, op.offsets, *filter(None, (op.mask, op.other))]
    if isinstance(op, tt.MakeTensorDescOp):
        return ()
    return op.operands if _rule_of(op) or class_of(op) in _READING_RULES else ()


def term_of(op: Operation, operands: Sequence[Term], inputs: Inputs) -> Result:
    """Return the value of an op's result, given the terms of `operands_of(op)`."""
    if rule := _READING_RULES.get(class_of(op)):
        return rule(op, inputs, *operands)
    rule = _rule_of(op)
    return rule(op, *operands) if rule else Unknown()


def shape_of(value: SSAValue) -> tuple[int, ...]:
    return value.type.get_shape() if isinstance(value.type, TensorType) else ()


def coordinates(value: SSAValue) -> list[Term]:
    """Return the symbols for the position of an element in a tensor. A scalar has none."""
    return [terms.coordinate(axis, size) for axis, size in enumerate(shape_of(value))]


def at_position(term: Term, value: SSAValue, position: Sequence[Term]) -> Term:
    """Return the element at `position` of the tensor `value`, whose term is `term`."""
    pairs = zip(coordinates(value), position)
    return terms.substitute(term, {old: new for old, new in pairs if isinstance(old, Symbol)})


def first_element(term: Term) -> Term:
    zeros = {symbol: constant(0) for symbol in term.symbols if symbol.role is Role.COORDINATE}
    return terms.substitute(term, zeros)


@cache
def warp_id(warps: int) -> Term:
    """Return the number of a warp within a group of `warps` that run the same code."""
    return Symbol(Role.WARP, "warp", terms.Range(0, warps - 1)) if warps > 1 else constant(0)


def as_signed(term: Term, bits: int) -> Term:
    return -term if bits == 1 else term


def as_unsigned(term: Term, bits: int) -> Term:
    return select(terms.less(term, 0), term + (1 << bits), term)


def _wrapped(term: Term, bits: int) -> Term:
    """Return the result of signed arithmetic in an integer type."""
    if bits == 1:
        return terms.modulo(term, 2)
    if term.value is not None:
        return constant(signed(term.value, bits))
    half = 1 << bits - 1
    return term if bits >= WIDE_BITS else terms.modulo(term + half, 2 * half) - half


def _signed_op(compute: Callable[..., Term]) -> Rule:
    def rule(op: Operation, *operands: Term) -> Term:
        bits = width(op.operands[0].type)
        result = compute(*(as_signed(operand, bits) for operand in operands))
        return _wrapped(result, width(op.results[0].type))

    return rule


def _unsigned_op(compute: Callable[..., Term]) -> Rule:
    def rule(op: Operation, *operands: Term) -> Term:
        bits, result_bits = width(op.operands[0].type), width(op.results[0].type)
        result = compute(*(as_unsigned(operand, bits) for operand in operands))
        if result_bits == bits and any(operand.range.low < 0 for operand in operands):
            result = select(terms.at_least(result, 1 << bits - 1), result - (1 << bits), result)
        return _wrapped(result, result_bits)

    return rule


def _bitwise_op(on_flags: Callable[[Term, Term], Term], common_bits: int) -> Rule:
    """Return the rule for `or` or `xor`, which is `x + y - common_bits * (x & y)`."""

    def rule(op: Operation, left: Term, right: Term) -> Term:
        if width(op.results[0].type) == 1:
            return on_flags(left, right)
        return left + right - terms.bitwise_and(left, right) * common_bits

    return rule


def _and(op: Operation, left: Term, right: Term) -> Term:
    is_flag = width(op.results[0].type) == 1
    return terms.conjunction(left, right) if is_flag else terms.bitwise_and(left, right)


def _differ(left: Term, right: Term) -> Term:
    return terms.negation(terms.equal(left, right))


def _towards_zero(euclidean: Callable[[Term, Term], Term], left: Term, right: Term) -> Term:
    return select(terms.at_least(left, 0), euclidean(left, right), -euclidean(-left, right))


def _floor_divide(left: Term, right: Term) -> Term:
    return select(terms.at_least(right, 0), terms.divide(left, right), terms.divide(-left, -right))


def _ceil_divide(left: Term, right: Term) -> Term:
    return -_floor_divide(-left, right)


def _minimum(left: Term, right: Term) -> Term:
    return -terms.maximum(-left, -right)


def _shift_right(rule: Rule, if_negative: int, op: Operation, term: Term, amount: Term) -> Result:
    """Return a right shift. One that leaves only the sign bit, as in `x >> 31`, is a comparison."""
    bits = width(op.results[0].type)
    if bits > 1 and amount.value == bits - 1:
        return terms.less(term, 0) * if_negative
    return rule(op, term, amount)


COMPARISONS: dict[str, Callable[[Term, Term], Term]] = {
    "eq": terms.equal,
    "ne": _differ,
    "lt": terms.less,
    "ge": terms.at_least,
    "gt": lambda left, right: terms.less(right, left),
    "le": lambda left, right: terms.at_least(right, left),
}


def _compare(op: arith.CmpiOp, left: Term, right: Term) -> Term:
    predicate, bits = predicate_of(op), width(op.lhs.type)
    read = as_unsigned if predicate.startswith("u") else as_signed
    return COMPARISONS[predicate[-2:]](read(left, bits), read(right, bits))


def _compare_floats(op: arith.CmpfOp, left: Term, right: Term) -> Unknown:
    compare = COMPARISONS.get(predicate_of(op)[1:])
    return Unknown(compare(left, right) if compare else None)


def _constant(op: arith.ConstantOp) -> Result:
    number, *others = set(numbers_of(op))
    if others:
        return Unknown()
    if not is_float(element_of(op.result.type)):
        return constant(abs(int(number)) if width(op.result.type) == 1 else int(number))
    if not isfinite(number):
        number = _FLOAT_LIMIT if number > 0 else -_FLOAT_LIMIT
    return constant(int(copysign(ceil(abs(number) * FLOAT_SCALE), number)))


def _unchanged(op: Operation, operand: Term) -> Term:
    return operand


def _bitcast(op: Operation, operand: Term) -> Result:
    before, after = (element_of(value.type) for value in (op.operands[0], op.results[0]))
    return operand if isinstance(before, PointerType) or before == after else Unknown()


def _expand_dims(op: tt.ExpandDimsOp, source: Term) -> Term:
    position = coordinates(op.result)
    del position[op.axis.value.data]
    return at_position(source, op.src, position)


def _transpose(op: tt.TransOp, source: Term) -> Term:
    by_source_axis = dict(zip(op.order.get_values(), coordinates(op.result)))
    return at_position(source, op.src, [by_source_axis[axis] for axis in sorted(by_source_axis)])


def _reshape(op: tt.ReshapeOp, source: Term) -> Result:
    if op.allow_reorder and source.has(Role.COORDINATE):
        return Unknown()
    position = reshaped(coordinates(op.result), shape_of(op.result), shape_of(op.src))
    return at_position(source, op.src, position)


def reshaped(position: Sequence[Term], old: Sequence[int], new: Sequence[int]) -> list[Term]:
    """Return where the element at `position` is after a reshape from the shape `old` to `new`."""
    number = terms.linear((at, prod(old[axis + 1 :])) for axis, at in enumerate(position))
    quotients = (terms.divide(number, prod(new[axis + 1 :])) for axis in range(len(new)))
    return list(map(terms.modulo, quotients, new))


def _advance(pointers: SSAValue, address: Term, offset: Term) -> Term:
    pointer = element_of(pointers.type)
    assert isinstance(pointer, PointerType)
    return address + offset * element_bytes(pointer.pointee_type)


def _reduce(op: tt.ReduceOp, *sources: Term) -> Unknown:
    """Return a reduction to a scalar. A witness sets its first element and leaves the rest zero."""
    combiner = op.body.block.first_op
    keeps_first = (arith.AddiOp, arith.OrIOp, arith.MaxSIOp, arith.MaxUIOp)
    keeps_first += (arith.AddfOp, arith.MaximumfOp, arith.MaxnumfOp)
    keeps_least = (arith.MinSIOp, arith.MinimumfOp, arith.MinnumfOp)
    source, *others = sources
    is_loaded = any(part.operator is terms.LOAD for part in terms.subterms([source]))
    if others or shape_of(op.results[0]) or not is_loaded:
        return Unknown()
    if terms.evaluate(source, {}, lambda *_: 0):  # its other elements would not be zero
        return Unknown()
    first = first_element(source)
    if isinstance(combiner, keeps_first):
        return Unknown(terms.maximum(first, constant(0)))
    if isinstance(combiner, keeps_least) and prod(shape_of(op.operands[0])) > 1:
        return Unknown(_minimum(first, constant(0)))
    return Unknown()


def _stage_predicate(op: ttg.PredicateStageOp, counter: Term, end: Term, step: Term) -> Term:
    return terms.less(counter, end - step * (op.maxStage.value.data - op.stage.value.data))


def _view(op: Operation, *operands: Term) -> Term:
    return terms.apply(terms.VIEW, *operands, data=op)


def _load(
    op: Operation,
    inputs: Inputs,
    address: Term,
    mask: Term | None = None,
    other: Term | None = None,
) -> Result:
    result = op.results[0]
    held = inputs.loaded(address, result)
    if held is None or isinstance(element_of(result.type), PointerType):
        return Unknown()
    is_stable = not inputs.is_written(held) and not must_be_kept(op)  # as a volatile load is
    element = held
    if is_float(element_of(result.type)):
        held *= FLOAT_SCALE
    # A masked load with no `other` gives zero on AMD's chips.
    value = select(mask, held, other or constant(0)) if mask else held
    if is_stable:
        return value
    return Unknown(None if inputs.may_have_changed(element, op) else value)


def _buffer_load(
    op: amdg.BufferLoadOp, inputs: Inputs, base: Term, offset: Term, *rest: Term
) -> Result:
    return _load(op, inputs, _advance(op.ptr, base, offset), *rest)


def _rule_of(op: Operation) -> Rule | None:
    return _RULES.get(class_of(op)) or _RULES_BY_NAME.get(op.name)


def _atomic(op: tt.AtomicRMWOp, inputs: Inputs, address: Term, value: Term, *_: Term) -> Unknown:
    element = inputs.loaded(address, op.result)
    if op.keyword("atomic_rmw_op") != "add" or not element or inputs.may_have_changed(element, op):
        return Unknown()
    return Unknown(element, value)


_RULES_BY_NAME: dict[str, Rule] = {"math.absi": _signed_op(lambda term: terms.maximum(term, -term))}
"""The rules for a dialect that is slow to import, and that many kernels do not use."""
_RULES: dict[type[Operation], Rule] = {
    arith.ConstantOp: _constant,
    arith.AddiOp: _signed_op(operator.add),
    arith.SubiOp: _signed_op(operator.sub),
    arith.MuliOp: _signed_op(operator.mul),
    arith.DivSIOp: _signed_op(partial(_towards_zero, terms.divide)),
    arith.RemSIOp: _signed_op(partial(_towards_zero, terms.modulo)),
    arith.FloorDivSIOp: _signed_op(_floor_divide),
    arith.CeilDivSIOp: _signed_op(_ceil_divide),
    arith.MinSIOp: _signed_op(_minimum),
    arith.MaxSIOp: _signed_op(terms.maximum),
    arith.ShLIOp: _signed_op(terms.shift_left),
    arith.ShRSIOp: partial(_shift_right, _signed_op(terms.shift_right), -1),
    arith.ExtSIOp: _signed_op(lambda term: term),
    arith.TruncIOp: _signed_op(lambda term: term),
    arith.IndexCastOp: _signed_op(lambda term: term),
    arith.DivUIOp: _unsigned_op(terms.divide),
    arith.RemUIOp: _unsigned_op(terms.modulo),
    arith.CeilDivUIOp: _unsigned_op(_ceil_divide),
    arith.MinUIOp: _unsigned_op(_minimum),
    arith.MaxUIOp: _unsigned_op(terms.maximum),
    arith.ShRUIOp: partial(_shift_right, _unsigned_op(terms.shift_right), 1),
    arith.ExtUIOp: _unsigned_op(lambda term: term),
    IndexCastUIOp: _unsigned_op(lambda term: term),
    arith.AndIOp: _and,
    arith.OrIOp: _bitwise_op(terms.disjunction, 1),
    arith.XOrIOp: _bitwise_op(_differ, 2),
    arith.CmpiOp: _compare,
    arith.SelectOp: lambda op, *operands: select(*operands),
    arith.CmpfOp: _compare_floats,
    arith.ExtFOp: _unchanged,
    arith.TruncFOp: _unchanged,
    arith.SIToFPOp: lambda op, term: term * FLOAT_SCALE,
    arith.FPToSIOp: lambda op, term: Unknown(terms.divide(term, FLOAT_SCALE)),
    tt.MakeRangeOp: lambda op: coordinates(op.result)[0] + op.start.value.data,
    tt.SplatOp: _unchanged,
    tt.UnsplatOp: _unchanged,
    tt.BroadcastOp: _unchanged,
    ttg.ConvertLayoutOp: _unchanged,
    tt.ExpandDimsOp: _expand_dims,
    tt.TransOp: _transpose,
    tt.ReshapeOp: _reshape,
    tt.BitcastOp: _bitcast,
    tt.IntToPtrOp: _unchanged,
    tt.PtrToIntOp: _unchanged,
    tt.AddPtrOp: lambda op, address, offset: _advance(op.ptr, address, offset),
    tt.ReduceOp: _reduce,
    tt.MakeTensorDescOp: lambda op: constant(1),
    amdg.UpdateTensorDescriptorOp: _unchanged,
    ttg.PredicateStageOp: _stage_predicate,
    **dict.fromkeys(ttg.ViewOp.__subclasses__(), _view),
}

_READING_RULES: dict[type[Operation], Rule] = {
    tt.LoadOp: _load,
    tt.AtomicLoadOp: _load,
    amdg.BufferLoadOp: _buffer_load,
    tt.AtomicRMWOp: _atomic,
    tt.GetProgramIdOp: lambda op, inputs: inputs.program_ids[op.axis.value.data],
    tt.GetNumProgramsOp: lambda op, inputs: inputs.grid[op.axis.value.data],
}
"""The rules for ops that read the kernel's inputs. Each gets the `Inputs` after the op."""
