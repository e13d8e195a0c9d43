"""Each access, for the pictures of one instruction: its lanes, elements and banks."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence

from xdsl.ir import Operation

from gfxlds.analysis.ir.points_to import memdesc_of
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.analysis.triton.pricing import PricedOp
from gfxlds.analysis.triton.scratch import scratch_reason
from gfxlds.dialects.common import name_of, position_of, tensor_layout
from gfxlds.dialects.effects import Mechanism
from gfxlds.layout import gf2
from gfxlds.report.html.links import Links
from gfxlds.report.html.pictures.common import MOST_BITS, BufferNames, Data, LineIds, Pool, memory
from gfxlds.report.records import AccessRow, ReportData
from gfxlds.report.terminal.wording import short_op
from gfxlds.support.escapes import one_line
from gfxlds.target import Instruction


def of_report(report: ReportData, links: Links) -> Data | None:
    """One entry for each kind of instruction that a row counts; for other rows, why not."""
    priced: dict[tuple[int, str], deque[PricedOp]] = {}
    for op, each in report.analysed.kernel.priced.items():
        priced.setdefault((position_of(op).line, name_of(op)), deque()).append(each)
    hot, ids, pool = report.hot_loop, LineIds(), Pool()
    names, entries = BufferNames(report.analysed.kernel), list[Data]()
    stakes: list[tuple[bool, bool, int]] = []
    for row in report.accesses:
        ops = None if row.not_analysed else priced.get((row.line, row.op))
        parts = list(_parts(row, ops.popleft(), names, pool) if ops else [_undrawn(row)])
        op = short_op(row.op).replace("alloc", "store")
        title = one_line(f"line {row.line}, {op} {row.name or ''}".strip())
        first = len(entries)
        entries += [{"id": ids.next(row.line), "title": title} | part for part in parts]
        losses = [part.get("loss", 0) for part in parts]
        dearest = entries[first + losses.index(max(losses))]
        links.add(
            row.line, "access", "access" if "runs" in dearest else None, {"access": dearest["id"]}
        )
        is_hot = hot is not None and row.loop_line == hot.line
        stakes += [("runs" in part, is_hot, loss) for part, loss in zip(parts, losses)]
    if not entries:
        return None
    return {"each": entries, "first": stakes.index(max(stakes)), "pool": pool.records}


def _undrawn(row: AccessRow) -> Data:
    return {"why_not": one_line(row.not_analysed or "one thread stores the mbarrier's state")}


def _parts(row: AccessRow, priced: PricedOp, names: BufferNames, pool: Pool) -> Iterator[Data]:
    by_mnemonic: dict[str, list[LdsEvent]] = {}
    for event in priced.events:
        by_mnemonic.setdefault(event.plan.instruction.mnemonic, []).append(event)
    for mnemonic, events in by_mnemonic.items():
        if any(each.plan.addr_layout.out_bits > MOST_BITS for each in events):
            yield {"why_not": "its buffer is far larger than any LDS"}
            continue
        counts = [each.plan.count * each.rounds for each in events]
        worst = max(events, key=lambda each: _loss(each) / each.rounds)
        issue, warp = _worst_case(worst)
        yield {
            "mnemonic": mnemonic,
            "count": sum(counts),
            "runs": [pool.number(_run(each, names)) for each in events],
            "worst": [sum(counts[: events.index(worst)]) + issue, warp],
            "loss": sum(map(_loss, events)),
            "is_assumed": bool(row.assumptions),
            "movers": row.copies[0].warps if row.copies else None,
        }


def _loss(event: LdsEvent) -> int:
    return event.rounds * max(cost.cycles - cost.ideal_cycles for cost in event.costs)


def _worst_case(event: LdsEvent) -> tuple[int, int]:
    """The instruction and the warp to show first."""
    conflict = event.costs[0].bank_conflict
    return (
        (conflict.issue // event.plan.instruction.addresses, conflict.warp) if conflict else (0, 0)
    )


def _run(event: LdsEvent, names: BufferNames) -> Data:
    """One plan's instructions, `rounds` times over."""
    plan, access, layout = event.plan, event.plan.access, event.plan.addr_layout
    is_copy, slots = event.mechanism is Mechanism.ASYNC, names.views(event.locations)
    if event.scratch:
        slots["each"][0]["name"] = "the op's scratch"
    return {
        "instruction": _instruction(plan.instruction),
        "count": plan.count,
        "rounds": event.rounds,
        # A copy's run may be moved a byte at a time, where other rounds reuse their addresses.
        "round_bytes": plan.instruction.bytes * is_copy,
        "places": {dim: layout.columns(dim) for dim in ("issue", "lane", "warp")},
        "memory": memory(access.offset_bits, access.element_bits // 8, access.padding),
        "views": slots,
        "is_copy": is_copy,
        "elements": _elements(event),
    }


def _instruction(instruction: Instruction) -> Data:
    usual, misaligned = instruction.banking, instruction.misaligned_banking
    return {
        "direction": instruction.direction,
        "bytes": instruction.bytes,
        "addresses": instruction.addresses,
        "bankings": [
            {"groups": each.groups, "banks": each.banks, "evidence": each.evidence}
            for each in filter(None, (usual, misaligned))
        ],
    }


def _elements(event: LdsEvent) -> Data:
    """What each lane moves, by number: the place in a run, then the issue, then the round."""
    if event.tensor is None:
        return {"why_not": _what_scratch_holds(event.op)}
    plan, layout = event.plan, tensor_layout(event.tensor.type)
    if layout.out_bits >= MOST_BITS:
        return {"why_not": "its tensor is too large"}
    registers, exchange = _registers(event), plan.instruction.exchange
    found = {
        "bits": plan.access.element_bits,
        "run": plan.elements // plan.instruction.addresses,
        "shape": [layout.out_size(dim) for dim in layout.out_dims],
        "registers": registers,
        "number": [layout.unpack(gf2.apply(layout.columns("register"), r)) for r in registers],
        "lane": layout.bases("lane"),
        "warp": layout.bases("warp"),
        "exchange": exchange
        and {dim: exchange.full_tile.columns(dim) for dim in ("lane", "register")},
    }
    return _in_nibbles(found, event) if event.mechanism is Mechanism.PACKED else found


def _what_scratch_holds(op: Operation) -> str:
    return f"its scratch holds {scratch_reason(op)}, as Triton's own code lays that out"


def _registers(event: LdsEvent) -> Sequence[int]:
    """The tensor's register for each bit of an element's number."""
    registers, staging = event.plan.registers, event.staging
    if staging is None:
        return registers
    if event.direction == "store":
        within, rounds = map(staging.stored_from.columns, ("register", "round"))
        return (*(gf2.apply(within, each) for each in registers), *rounds)
    origins, (_, bits) = gf2.Span(staging.loaded_from.matrix), staging.loaded_from.outs[0]
    numbers = (*registers, *gf2.units(gf2.log2(staging.rounds), bits))
    return [origins.solve(each) or 0 for each in numbers]


def _in_nibbles(elements: Data, event: LdsEvent) -> Data:
    """The two halves of a loaded byte come from different lanes, so each is drawn."""
    assert event.memdesc is not None
    shape, stored = elements["shape"], memdesc_of(event.memdesc).shape
    paired = len(shape) - (1 if shape[-2] > stored[-2] else 2)

    def doubled(basis: Sequence[int]) -> list[int]:
        return [step << (dim == paired) for dim, step in enumerate(basis)]

    found = elements | {
        dim: list(map(doubled, elements[dim])) for dim in ("number", "lane", "warp")
    }
    return found | {
        "bits": 4,
        "run": 2 * elements["run"],
        "shape": doubled(shape),
        "registers": [0, *elements["registers"]],
        "number": [[int(dim == paired) for dim in range(len(shape))], *found["number"]],
    }
