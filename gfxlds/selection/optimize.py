"""The `optimize` mode of selection: price the legal plans, and take the cheapest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from gfxlds.cost.model import price
from gfxlds.layout import gf2
from gfxlds.layout.memdesc import View
from gfxlds.selection.access import Access
from gfxlds.selection.addressing import traffic_of
from gfxlds.selection.plan import Plan, Rejection, plan_with
from gfxlds.selection.triton import select
from gfxlds.support.structs import replace
from gfxlds.target import Target

_Score = tuple[int, int, bool, int]


def select_best(
    access: Access, views: Sequence[View], target: Target, transposed_loads: bool = True
) -> Plan:
    """Return the plan with the fewest modelled cycles that is legal in all of `views`.

    `views` are the buffers or ring slots that the access may touch. Plans are ranked by their
    cycles in the first view, then by their cycles over all views, then by alignment, and last by
    their number of instructions. Triton's plan wins a tie.
    """

    def score(plan: Plan) -> _Score:
        cycles = [price(traffic_of(plan, view), target).cycles for view in views]
        return cycles[0], sum(cycles), not all(map(plan.is_aligned, views)), plan.count

    default = select(access, target, transposed_loads)
    ranked: list[tuple[_Score, Plan]] = []
    rejections: dict[str, Rejection] = {}
    for outcome in (default, *_candidates(access, target, transposed_loads)):
        if isinstance(outcome, Rejection):
            rejections.setdefault(outcome.mnemonic, outcome)
        elif not all(map(outcome.is_legal, views)):
            name, width = outcome.instruction.mnemonic, outcome.instruction.bytes
            rejections[name] = Rejection(name, f"not every address is a multiple of {width} bytes")
        else:
            ranked.append((score(outcome), outcome))
    best_score, best = min(ranked, key=lambda pair: pair[0])
    for (cycles, *_), plan in sorted(ranked, key=lambda pair: pair[0], reverse=True):
        name = plan.instruction.mnemonic
        reason = (
            f"it takes {cycles} cycles in {plan.count} instructions, "
            f"against {best_score[0]} in {best.count}"
        )
        rejections[name] = Rejection(name, reason)
    del rejections[best.instruction.mnemonic]
    return replace(best, rejections=tuple(rejections.values()))


def _candidates(
    access: Access, target: Target, transposed_loads: bool
) -> Iterator[Plan | Rejection]:
    """Yield a plan or a rejection for each instruction and each useful order of registers."""
    for instruction in target.instructions:
        run = instruction.run_elements(access.element_bits)
        if instruction.direction != access.direction or not run:
            continue
        if not instruction.exchange:
            orders = _vector_orders(access, run, instruction.addresses)
        elif transposed_loads and instruction.exchange.element_bits == access.element_bits:
            orders = _exchange_orders(access, run)
        else:
            continue
        for registers in orders:
            outcome = plan_with(access, instruction, registers)
            yield outcome
            if instruction.exchange and isinstance(outcome, Rejection):
                break  # no other order can fix a transposed load
            if not instruction.exchange and isinstance(outcome, Plan):
                break  # any step that pairs the addresses will do


def _independent(access: Access, candidates: Sequence[int]) -> tuple[int, ...]:
    """Return the register indices in `candidates` whose LDS offsets are independent.

    An index is dropped if its offset is an XOR of the offsets of earlier ones.
    """
    columns = access.cvt.columns("register")
    seen = gf2.Span()
    return tuple(register for register in candidates if seen.add(gf2.apply(columns, register)))


def _exchange_orders(access: Access, run: int) -> Iterator[tuple[int, ...]]:
    """Yield a register order for each choice of the registers that one transposed load fills.

    The choice does not affect legality. It decides which addresses one instruction reads together,
    and therefore which conflicts occur.
    """
    registers = _independent(access, gf2.units(len(access.cvt.columns("register"))))
    run_bits = gf2.log2(run)
    if len(registers) < run_bits:
        yield (*registers, *(0,) * (run_bits - len(registers)))
    for chosen in combinations(registers, run_bits):
        yield (*chosen, *(register for register in registers if register not in chosen))


def _vector_orders(access: Access, run: int, addresses: int) -> Iterator[tuple[int, ...]]:
    """Yield the register orders to try for a plain load or store of `run` elements.

    The first entries select one vector of consecutive LDS offsets, and the others step between
    aligned vectors. An entry may be an XOR of register bits, which undoes a swizzle within a lane.
    For a two-address instruction, each of the other entries is tried as the step between the two
    addresses.
    """
    columns = access.cvt.columns("register")
    reachable = gf2.Span(columns)
    vector: list[int] = []
    while 1 << len(vector) < run and (register := reachable.solve(1 << len(vector))):
        vector.append(register)
    low_bits = (1 << len(vector)) - 1
    aligned = [1 << bit ^ gf2.apply(vector, place & low_bits) for bit, place in enumerate(columns)]
    rest = _independent(access, [*vector, *aligned])[len(vector) :]
    if addresses == 1 or not rest:
        yield (*vector, *rest)
        return
    for step in sorted(rest, key=lambda register: gf2.apply(columns, register)):
        yield (*vector, step, *(register for register in rest if register != step))
