"""Builds address arithmetic, with constants folded and repeated expressions shared.

Each op is placed right after the last of its inputs. That hoists the lane and warp terms, and the
choice among base pointers, out of every loop.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import cast

from msgspec import Struct
from xdsl.dialects.builtin import i32
from xdsl.ir import Block, Operation, OpResult, SSAValue

from gfxlds.dialects.gfx1250 import alu
from gfxlds.dialects.gfx1250.attributes import VgprType
from gfxlds.layout import gf2
from gfxlds.target.record import Isa

Word = int | SSAValue
"""A 32-bit value: a constant, an SGPR or a VGPR."""

Order = tuple[int, int]
"""A sort key for the position of a definition in the IR.

Of two definitions that dominate an op, the later one has the larger key.
"""

_INLINE_CONSTANTS = range(-16, 65)


class _Operator(Struct, frozen=True):
    fold: Callable[[int, int], int]
    scalar: str
    vector: str
    identity: int | None
    commutes: bool = True


_MUL = _Operator(operator.mul, "s_mul_i32", "v_mul_lo_u32", 1)
_AND = _Operator(operator.and_, "s_and_b32", "v_and_b32", None)
_XOR = _Operator(operator.xor, "s_xor_b32", "v_xor_b32", 0)
_SHL = _Operator(operator.lshift, "s_lshl_b32", "v_lshlrev_b32", 0, commutes=False)
_SHR = _Operator(operator.rshift, "s_lshr_b32", "v_lshrrev_b32", 0, commutes=False)


def _is_literal(value: Word) -> bool:
    return isinstance(value, int) and value not in _INLINE_CONSTANTS


def _is_scalar(value: Word) -> bool:
    """Return whether a word is a constant or an SGPR."""
    return isinstance(value, int) or (type(value.type) is not VgprType and value.type == i32)


class _InsertionSite(Struct):
    """The place after one definition, where the arithmetic that depends on it is inserted."""

    order: Order
    block: Block
    last: Operation | None


class Alu:
    """The builder of arithmetic for one region that is isolated from above, such as a function."""

    def __init__(
        self,
        isa: Isa,
        entry: Block,
        order_of: Callable[[Operation | Block], Order],
        on_insert: Callable[[Operation], None],
    ) -> None:
        self._isa = isa
        self._add = _Operator(operator.add, isa.scalar_add, isa.vector_add, 0)
        self._entry = _InsertionSite((-1, 0), entry, None)
        self._sites: dict[Operation | Block, _InsertionSite] = {entry: self._entry}
        self._cache: dict[tuple[object, ...], SSAValue] = {}
        self._order_of, self._on_insert = order_of, on_insert

    def lane_id(self) -> Word:
        return self._cached(("lane",), alu.LaneIdOp.make)

    def warp_id(self) -> Word:
        return self._cached(("warp",), alu.WarpIdOp.make)

    def workgroup_id(self) -> Word:
        return self._cached(("workgroup",), alu.WorkgroupIdOp.make)

    def frame_base(self) -> Word:
        return self._cached(("frame",), alu.FrameBaseOp.make)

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

    def bit_and(self, left: Word, right: Word) -> Word:
        return self._binary(_AND, left, right)

    def shift(self, value: Word, up: int) -> Word:
        """Return `value` shifted left by `up` bits, or right if `up` is negative."""
        return self._binary(_SHL if up > 0 else _SHR, value, abs(up))

    def linear(self, source: Callable[[], Word], columns: Sequence[int]) -> Word:
        """Return the product over GF(2) of a matrix and `source()`, which has `len(columns)` bits.

        Each diagonal of the matrix becomes one mask and one shift.
        """
        diagonals: dict[int, int] = {}
        for bit, column in enumerate(columns):
            while column:
                lowest = column & -column
                up = gf2.log2(lowest) - bit
                diagonals[up] = diagonals.get(up, 0) | 1 << bit
                column ^= lowest
        all_bits = (1 << len(columns)) - 1
        terms: list[Word] = []
        for up, bits in diagonals.items():
            masked = source() if bits == all_bits else self.mask(source(), bits)
            terms.append(self.shift(masked, up))
        return self.xor(*terms)

    def thread_term(self, lane: Sequence[int], warp: Sequence[int], block: Sequence[int]) -> Word:
        """Emit the part of a layout's offset that depends on which thread is executing.

        `lane`, `warp` and `block` give the offset for each bit of the lane, warp and workgroup id.
        The offsets of the bits that are set are XORed.
        """
        ids = (self.lane_id, lane), (self.warp_id, warp), (self.workgroup_id, block)
        return self.xor(*(self.linear(source, columns) for source, columns in ids))

    def choose(self, options: Sequence[Word], index: Word) -> Word:
        """Return `options[index]`, computed without branches or condition codes."""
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
        return self._op("v_mov_b32", value) if _is_scalar(value) else cast(SSAValue, value)

    def place(self, op: Operation) -> None:
        """Insert a pure op as early as possible: right after its last operand is defined."""
        site = max(map(self._site, op.operands), key=lambda site: site.order, default=self._entry)
        if site.last is not None:
            site.block.insert_op_after(op, site.last)
        elif site.block.first_op is not None:
            site.block.insert_op_before(op, site.block.first_op)
        site.last, self._sites[op] = op, site
        self._on_insert(op)

    def _site(self, value: Word) -> _InsertionSite:
        if isinstance(value, int):
            return self._entry
        owner = value.owner
        if owner not in self._sites:
            after = value.op if isinstance(value, OpResult) else None
            block = owner.parent if isinstance(owner, Operation) else owner
            assert block is not None
            self._sites[owner] = _InsertionSite(self._order_of(owner), block, after)
        return self._sites[owner]

    def _reduce(self, kind: _Operator, terms: Iterable[Word]) -> Word:
        """Emit the sum or XOR of `terms`, ordered so that as much as possible is loop-invariant.

        The terms that are defined earliest are combined first, and scalars before vectors.
        """

        def availability(term: Word) -> tuple[Order, int]:
            return self._site(term).order, -1 if isinstance(term, int) else not _is_scalar(term)

        total: Word = 0
        for term in sorted(terms, key=availability):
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
        if _is_scalar(left) and _is_scalar(right):
            return self._op(kind.scalar, left, right)
        if kind is _MUL and not self._isa.has_long_literals and _is_literal(right):
            right = self.in_sgpr(right)
        # A vector instruction takes its constant or SGPR first, hence the `rev` in its shifts.
        if kind.commutes and not _is_scalar(right):
            left, right = right, left
        return self._op(kind.vector, right, left)

    def _op(self, mnemonic: str, *sources: Word) -> SSAValue:
        words = [cast(int, word) % 2**32 if _is_literal(word) else word for word in sources]
        return self._cached((mnemonic, *words), lambda: alu.ALU[mnemonic].of(*words))

    def _cached(self, key: tuple[object, ...], make: Callable[[], Operation]) -> SSAValue:
        if key not in self._cache:
            op = make()
            self.place(op)
            self._cache[key] = op.results[0]
        return self._cache[key]
