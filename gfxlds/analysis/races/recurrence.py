"""After how many iterations a loop's scalars repeat themselves, judged by their constants."""

from __future__ import annotations

from collections.abc import Sequence
from math import lcm

from xdsl.ir import BlockArgument, Operation, SSAValue

from gfxlds.analysis.ir.integers import constant_of, width
from gfxlds.analysis.races.relevance import inputs_of
from gfxlds.dialects import arith


def recurrence(values: Sequence[SSAValue]) -> tuple[int, int]:
    """The iterations before the pattern sets in, and its period. `values` has all their inputs."""
    slowness = _slowness(values)
    onset, periods = 0, [1]
    for value in slowness:
        op = value.owner
        if not isinstance(op, Operation) or not op.name.startswith(
            ("arith.rem", "arith.andi", "arith.cmpi")
        ):
            continue
        constant = max(abs(constant_of(each) or 0) for each in op.operands) * slowness[value]
        if not constant or width(op.operands[0].type) == 1:
            continue
        if op.name == "arith.andi":
            periods.append(1 << constant.bit_length())
        elif not isinstance(op, arith.CmpIOp) or _resets_a_counter(op):
            periods.append(constant)
        else:
            onset = max(onset, constant + 1)
    return onset, lcm(*periods)


def _slowness(values: Sequence[SSAValue]) -> dict[SSAValue, int]:
    """For each integer that changes in a loop, the most iterations that one step of it may take."""
    users: dict[SSAValue, list[SSAValue]] = {}
    for value in values:
        for each in inputs_of(value):
            users.setdefault(each, []).append(value)
    pending: list[SSAValue] = [
        v for v in values if isinstance(v, BlockArgument) and len(inputs_of(v)) > 1
    ]
    found = dict.fromkeys(pending, 1)
    for value in pending:
        for user in (
            each for each in users.get(value, ()) if each not in found and width(each.type)
        ):
            found[user] = found[value] * _divisor(user)
            pending.append(user)
    return found


def _divisor(value: SSAValue) -> int:
    op = value.owner
    if not isinstance(op, Operation) or len(op.operands) != 2:
        return 1
    constant = max(constant_of(op.operands[1]) or 0, 0)
    return (
        1 << min(constant, 32) if "shr" in op.name else max(constant, 1) if "div" in op.name else 1
    )


def _resets_a_counter(test: arith.CmpIOp) -> bool:
    """As in `select(x + 1 < 3, x + 1, 0)`."""
    users = (use.operation for use in test.result.uses)
    return any(
        isinstance(user, arith.SelectOp) and not {*user.operands}.isdisjoint(test.operands[:1])
        for user in users
    )
