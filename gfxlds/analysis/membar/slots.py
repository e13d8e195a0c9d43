"""Ring indices as Triton reads them: a value plus a constant, perhaps under one modulus."""

from __future__ import annotations

from typing import NamedTuple, cast

from gfxlds.analysis.triton.cfg.folding import signed
from gfxlds.analysis.triton.cfg.graph import Block, Node, Value
from gfxlds.dialects import ttg
from gfxlds.dialects.definition import Op


class SlotIndex(NamedTuple):
    ring: Value
    base: Value | None
    offset: int
    modulus: int | None = None

    def differs_from(self, other: SlotIndex) -> bool:
        """Within one iteration."""
        is_alike = (self.ring, self.base, self.modulus) == (other.ring, other.base, other.modulus)
        return is_alike and self.offset != other.offset


def slot_index(memdesc: Value) -> SlotIndex | None:
    """None unless the memdesc is a view of one slot, taken since control flow last merged."""
    while (node := _node_of(memdesc)) and isinstance(node.op, ttg.ViewOp):
        memdesc, *index = (operand.resolved() for operand in node.operands)
        if index:
            slot = _read(memdesc, index[0])
            return slot._replace(offset=slot.offset % slot.modulus) if slot.modulus else slot
    return None


def _read(ring: Value, index: Value) -> SlotIndex:
    if (constant := signed(index)) is not None:
        return SlotIndex(ring, None, constant)
    if modulus := _positive_operand(index, "arith.remsi"):
        base, offset = _sum(_operands(index)[0])
        if not _is_wrapped(base):
            return SlotIndex(ring, base, offset, modulus)
    elif counter := _wrapping_counter(index):
        return SlotIndex(ring, counter[0], 1, counter[1])
    base, offset = _sum(index)
    return SlotIndex(ring, index, 0) if _is_wrapped(base) else SlotIndex(ring, base, offset)


def _sum(value: Value) -> tuple[Value, int]:
    offset = 0
    while term := _added_constant(value):
        value, offset = term[0], offset + term[1]
    return value, offset


def _added_constant(value: Value) -> tuple[Value, int] | None:
    if _name(value) != "arith.addi":
        return None
    left, right = _operands(value)
    pairs = ((left, signed(right)), (right, signed(left)))
    return next(((rest, constant) for rest, constant in pairs if constant is not None), None)


def _is_wrapped(value: Value) -> bool:
    return bool(_positive_operand(value, "arith.remsi") or _wrapping_counter(value))


def _wrapping_counter(value: Value) -> tuple[Value, int] | None:
    """(x, N), for `select(x + 1 < N, x + 1, 0)` where x only ever holds -1 to N - 1."""
    if _name(value) != "arith.select":
        return None
    test, *arms = _operands(value)
    compare, limit = _node_of(test), _positive_operand(test, "arith.cmpi")
    relation = cast(Op, compare.op).keyword("predicate") if compare and limit else None
    if limit is None or relation not in ("slt", "sge"):
        return None
    successor, zero = arms if relation == "slt" else arms[::-1]
    counter, step = _added_constant(successor) or (value, 0)
    block = counter.definer
    if step != 1 or signed(zero) != 0 or _operands(test)[0] is not successor:
        return None
    if not isinstance(block, Block) or not block.incoming:
        return None
    given = {edge.operands[block.arguments.index(counter)].resolved() for edge in block.incoming}
    return (counter, limit) if all(_is_within(v, limit) for v in given - {value}) else None


def _positive_operand(value: Value, name: str) -> int | None:
    constant = signed(_operands(value)[1]) if _name(value) == name else None
    return constant if constant is not None and constant > 0 else None


def _node_of(value: Value) -> Node | None:
    return value.definer if isinstance(value.definer, Node) else None


def _name(value: Value) -> str | None:
    return value.definer.name if isinstance(value.definer, Node) else None


def _operands(value: Value) -> list[Value]:
    return [operand.resolved() for operand in cast(Node, value.definer).operands]


def _is_within(value: Value, limit: int) -> bool:
    return (constant := signed(value)) is not None and -1 <= constant < limit
