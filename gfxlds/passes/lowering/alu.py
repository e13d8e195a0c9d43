"""Builds address arithmetic: folded, shared, and computed as early as its inputs allow.

Placing each op right after the last of its inputs is what lifts lane and warp terms, and the
choice among base pointers, out of every loop.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import i32
from xdsl.ir import Block, Operation, OpResult, SSAValue

from gfxlds.dialects.gfx1250 import alu
from gfxlds.layout import gf2
from gfxlds.target.isa import Isa

Word = int | SSAValue
"""A 32-bit value: a constant, an SGPR or a VGPR."""

Order = tuple[int, int]
"""Of two definitions that both reach some op, the later has the larger order."""

_INLINE_CONSTANTS = range(-16, 65)


@dataclass(frozen=True)
class _Operator:
    fold: Callable[[int, int], int]
    scalar: str
    vector: str
    identity: int | None
    """The right operand that changes nothing."""
    commutes: bool = True


_MUL = _Operator(operator.mul, "s_mul_i32", "v_mul_lo_u32", 1)
_AND = _Operator(operator.and_, "s_and_b32", "v_and_b32", None)
_XOR = _Operator(operator.xor, "s_xor_b32", "v_xor_b32", 0)
_SHL = _Operator(operator.lshift, "s_lshl_b32", "v_lshlrev_b32", 0, commutes=False)
_SHR = _Operator(operator.rshift, "s_lshr_b32", "v_lshrrev_b32", 0, commutes=False)


def _is_literal(value: Word) -> bool:
    return isinstance(value, int) and value not in _INLINE_CONSTANTS


@dataclass
class _Site:
    """Where the arithmetic that waits for one definition goes."""

    order: Order
    block: Block
    last: Operation | None


class Alu:
    """Arithmetic for one region that is isolated from above, such as a function's body."""

    def __init__(
        self,
        isa: Isa,
        entry: Block,
        order_of: Callable[[Operation | Block], Order],
        adopt: Callable[[Operation], None],
    ) -> None:
        self._isa, self._add = isa, _Operator(operator.add, isa.scalar_add, isa.vector_add, 0)
        self._entry = _Site((-1, 0), entry, None)
        self._sites: dict[Operation | Block, _Site] = {entry: self._entry}
        self._made: dict[tuple[object, ...], SSAValue] = {}
        self._order_of, self._adopt = order_of, adopt

    def lane_id(self) -> Word:
        return self._shared(("lane",), alu.LaneIdOp.make)

    def warp_id(self) -> Word:
        return self._shared(("warp",), alu.WarpIdOp.make)

    def workgroup_id(self) -> Word:
        return self._shared(("workgroup",), alu.WorkgroupIdOp.make)

    def frame_base(self) -> Word:
        return self._shared(("frame",), alu.FrameBaseOp.make)

    def add(self, *terms: Word) -> Word:
        return self._reduce(self._add, terms)

    def xor(self, *terms: Word) -> Word:
        return self._reduce(_XOR, terms)

    def mul(self, left: Word, right: Word) -> Word:
        if 0 in (left, right):
            return 0
        if isinstance(right, int) and gf2.is_power_of_two(right):
            return self.shift(left, gf2.log2(right))
        return self._binary(_MUL, left, right)

    def mask(self, value: Word, bits: int) -> Word:
        return self._binary(_AND, value, bits) if bits else 0

    def both(self, left: Word, right: Word) -> Word:
        return self._binary(_AND, left, right)

    def shift(self, value: Word, up: int) -> Word:
        """Left by `up`, or right where that is negative."""
        return self._binary(_SHL if up > 0 else _SHR, value, abs(up))

    def linear(self, source: Callable[[], Word], columns: Sequence[int]) -> Word:
        """A GF(2) map of `source()`, which is below 2 ** len(columns). One term per diagonal."""
        diagonals: dict[int, int] = {}
        for bit, column in enumerate(columns):
            while column:
                lowest = column & -column
                up = gf2.log2(lowest) - bit
                diagonals[up] = diagonals.get(up, 0) | 1 << bit
                column ^= lowest
        everything = (1 << len(columns)) - 1
        return self.xor(
            *(
                self.shift(source() if bits == everything else self.mask(source(), bits), up)
                for up, bits in diagonals.items()
            )
        )

    def thread_term(self, lane: Sequence[int], warp: Sequence[int], block: Sequence[int]) -> Word:
        """A layout's image of this lane, warp and workgroup."""
        ids = (self.lane_id, lane), (self.warp_id, warp), (self.workgroup_id, block)
        return self.xor(*(self.linear(source, columns) for source, columns in ids))

    def choose(self, options: Sequence[Word], index: Word) -> Word:
        """`options[index]`, without branches or condition codes."""
        if isinstance(index, int) or len(options) == 1:
            return options[index if isinstance(index, int) else 0]
        half = len(options) // 2
        rest = self.mask(index, half - 1)
        low, high = self.choose(options[:half], rest), self.choose(options[half:], rest)
        is_high = self.shift(index, -gf2.log2(half))
        return self.xor(low, self.mul(is_high, self.xor(low, high)))

    def in_sgpr(self, value: Word) -> SSAValue:
        return self._op("s_mov_b32", value) if isinstance(value, int) else value

    def in_vgpr(self, value: Word) -> SSAValue:
        if isinstance(value, int) or value.type == i32:
            return self._op("v_mov_b32", value)
        return value

    def place(self, op: Operation) -> None:
        """Insert a pure op right after the last of its operands."""
        site = max(map(self._site, op.operands), key=lambda s: s.order, default=self._entry)
        if site.last is not None:
            site.block.insert_op_after(op, site.last)
        elif site.block.first_op is not None:
            site.block.insert_op_before(op, site.block.first_op)
        site.last, self._sites[op] = op, site
        self._adopt(op)

    def _site(self, value: Word) -> _Site:
        if isinstance(value, int):
            return self._entry
        owner = value.owner
        if owner not in self._sites:
            after = value.op if isinstance(value, OpResult) else None
            block = owner.parent if isinstance(owner, Operation) else owner
            assert block is not None
            self._sites[owner] = _Site(self._order_of(owner), block, after)
        return self._sites[owner]

    def _reduce(self, kind: _Operator, terms: Iterable[Word]) -> Word:
        """Combine the earliest terms first, and scalars before vectors, to do the least late."""

        def lateness(term: Word) -> tuple[Order, int]:
            return self._site(term).order, -1 if isinstance(term, int) else term.type != i32

        total: Word = 0
        for term in sorted(terms, key=lateness):
            total = self._binary(kind, total, term)
        return total

    def _binary(self, kind: _Operator, left: Word, right: Word) -> Word:
        if isinstance(left, int):
            if isinstance(right, int):
                return kind.fold(left, right)
            if kind.commutes:
                left, right = right, left
        if right == kind.identity:
            return left
        if all(isinstance(each, int) or each.type == i32 for each in (left, right)):
            return self._op(kind.scalar, left, right)
        if kind is _MUL and not self._isa.has_long_literals and _is_literal(right):
            right = self.in_sgpr(right)
        # A vector instruction takes its constant or SGPR first; its shifts are named for that.
        if kind.commutes and not isinstance(right, int) and right.type != i32:
            left, right = right, left
        return self._op(kind.vector, right, left)

    def _op(self, mnemonic: str, *sources: Word) -> SSAValue:
        words = [
            s if not isinstance(s, int) or s in _INLINE_CONSTANTS else s % 2**32 for s in sources
        ]
        return self._shared((mnemonic, *words), lambda: alu.ALU[mnemonic].of(*words))

    def _shared(self, key: tuple[object, ...], make: Callable[[], Operation]) -> SSAValue:
        if key not in self._made:
            op = make()
            self.place(op)
            self._made[key] = op.results[0]
        return self._made[key]
