"""The data for the picture of one instruction of an access: its lanes, elements and banks."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence

from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.analysis.triton.pricing import PricedOp
from gfxlds.analysis.triton.scratch import scratch_reason
from gfxlds.dialects.common import name_of, tensor_layout
from gfxlds.dialects.effects import Mechanism
from gfxlds.layout import gf2
from gfxlds.report.html.pictures.common import (
    BufferNames,
    JsonObject,
    LineIds,
    Links,
    RecordPool,
    line_of,
    memory_data,
)
from gfxlds.report.records import AccessRow, ReportData
from gfxlds.report.terminal.wording import access_name
from gfxlds.support.escapes import one_line
from gfxlds.target import Instruction

_MAX_INDEX_BITS = 30
"""The most bits in an offset or element index that the page's JavaScript can handle.

JavaScript's XOR works on signed 32-bit integers.
"""


def access_data(report: ReportData, links: Links) -> JsonObject | None:
    """Return the JSON data for drawing the LDS accesses, or None if there are no accesses.

    An access gets an entry for each mnemonic that it uses, and a link in `links`. An entry that
    cannot be drawn has only the reason, in `why_not`.
    """
    kernel = report.analysed.kernel
    # A pickled row has lost its op, so ops are found by line and name.
    priced_ops: dict[tuple[int, str], deque[PricedOp]] = {}
    for op, priced in kernel.priced.items():
        priced_ops.setdefault((line_of(op), name_of(op)), deque()).append(priced)
    hot = report.hot_loop
    ids = LineIds()
    pool = RecordPool()
    names = BufferNames(kernel)
    entries: list[JsonObject] = []
    priorities: list[tuple[bool, bool, int]] = []  # the highest is shown when the page opens
    for row in report.accesses:
        bodies: list[JsonObject]
        candidates = priced_ops.get((row.line, row.op))
        if candidates and not row.not_analysed:
            bodies = list(_mnemonic_entries(row, candidates.popleft(), names, pool))
        else:
            reason = row.not_analysed or "one thread stores the mbarrier's state"
            bodies = [{"why_not": one_line(reason)}]
        title = one_line(f"line {row.line}, {access_name(row)}".strip())
        is_hot = hot is not None and row.loop_line == hot.line
        row_entries: list[JsonObject] = [
            {"id": ids.next(row.line), "title": title} | body for body in bodies
        ]
        entries += row_entries
        priorities += [("runs" in entry, is_hot, entry.get("loss", 0)) for entry in row_entries]
        worst = max(row_entries, key=lambda entry: entry.get("loss", 0))
        noun = "access" if "runs" in worst else None
        links.add(row.line, "access", noun, {"access": worst["id"]})
    if not entries:
        return None
    return {"each": entries, "first": priorities.index(max(priorities)), "pool": pool.records}


def _mnemonic_entries(
    row: AccessRow, priced: PricedOp, names: BufferNames, pool: RecordPool
) -> Iterator[JsonObject]:
    """Yield the picture data for each distinct instruction mnemonic that an op uses.

    An op may use several: a layout conversion, for example, both stores and loads.
    """
    by_mnemonic: dict[str, list[LdsEvent]] = {}
    for event in priced.events:
        by_mnemonic.setdefault(event.plan.instruction.mnemonic, []).append(event)
    for mnemonic, events in by_mnemonic.items():
        if any(event.plan.addr_layout.out_bits > _MAX_INDEX_BITS for event in events):
            yield {"why_not": "its buffer is far larger than any LDS"}
            continue
        counts = [event.plan.count * event.rounds for event in events]
        worst = max(events, key=_loss_per_round)
        instruction, warp = _worst_conflict(worst)
        yield {
            "mnemonic": mnemonic,
            "count": sum(counts),
            "runs": [pool.intern(_run_data(event, names)) for event in events],
            "worst": [sum(counts[: events.index(worst)]) + instruction, warp],
            "loss": sum(event.rounds * _loss_per_round(event) for event in events),
            "is_assumed": bool(row.assumptions),
            "movers": row.copies[0].warps if row.copies else None,
        }


def _loss_per_round(event: LdsEvent) -> int:
    """Return the cycles above the ideal that one round of an LDS access takes.

    A round is one repetition of the access's instructions, as when a layout conversion moves its
    tensor in parts. For a ring buffer, the most expensive slot is used.
    """
    return max(cost.cycles - cost.ideal_cycles for cost in event.costs)


def _worst_conflict(event: LdsEvent) -> tuple[int, int]:
    """Return the instruction index and the warp at which an access has a bank conflict.

    Return (0, 0) if it has none.
    """
    conflict = event.costs[0].bank_conflict
    if conflict is None:
        return 0, 0
    return conflict.issue // event.plan.instruction.addresses, conflict.warp


def _run_data(event: LdsEvent, names: BufferNames) -> JsonObject:
    """Return the JSON data for drawing the instructions of one `LdsEvent`.

    It has their addresses, the tensor elements that they move, and how often they are repeated.
    """
    plan = event.plan
    access = plan.access
    is_copy = event.mechanism is Mechanism.ASYNC
    views = names.views(event.locations)
    if event.scratch:
        views["each"][0]["name"] = "the op's scratch"
    return {
        "instruction": _instruction_data(plan.instruction),
        "count": plan.count,
        "rounds": event.rounds,
        # Each round of a copy moves the next bytes. Other rounds reuse their addresses.
        "round_bytes": plan.instruction.bytes if is_copy else 0,
        "places": {dim: plan.addr_layout.columns(dim) for dim in ("issue", "lane", "warp")},
        "memory": memory_data(access.offset_bits, access.element_bits // 8, access.padding),
        "views": views,
        "is_copy": is_copy,
        "elements": _element_data(event),
    }


def _instruction_data(instruction: Instruction) -> JsonObject:
    bankings = (instruction.banking, instruction.misaligned_banking)
    return {
        "direction": instruction.direction,
        "bytes": instruction.bytes,
        "addresses": instruction.addresses,
        "bankings": [
            {"groups": banking.groups, "banks": banking.banks, "evidence": banking.evidence}
            for banking in bankings
            if banking
        ],
    }


def _element_data(event: LdsEvent) -> JsonObject:
    """Return the JSON data that says which tensor elements each lane of an access moves.

    It holds the bases of a linear map from (warp, lane, element number) to tensor coordinates. A
    lane's elements are numbered within one address first, then across instructions, and then across
    rounds (repetitions of all the instructions).
    """
    if event.tensor is None:
        contents = scratch_reason(event.op)
        return {"why_not": f"its scratch holds {contents}, as Triton's own code lays that out"}
    plan = event.plan
    layout = tensor_layout(event.tensor.type)
    if layout.out_bits >= _MAX_INDEX_BITS:
        return {"why_not": "its tensor is too large"}
    registers = _register_bases(event)
    register_columns = layout.columns("register")
    data: JsonObject = {
        "bits": plan.access.element_bits,
        "run": plan.elements // plan.instruction.addresses,
        "shape": [layout.out_size(dim) for dim in layout.out_dims],
        "registers": registers,
        "number": [layout.unpack(gf2.apply(register_columns, basis)) for basis in registers],
        "lane": layout.bases("lane"),
        "warp": layout.bases("warp"),
        "exchange": None,
    }
    if exchange := plan.instruction.exchange:
        data["exchange"] = {dim: exchange.full_tile.columns(dim) for dim in ("lane", "register")}
    return _split_into_nibbles(data, event) if event.mechanism is Mechanism.PACKED else data


def _register_bases(event: LdsEvent) -> Sequence[int]:
    """Return the bases of the map from n to the register of the nth element a lane moves.

    The map is linear over GF(2), and gives a register index in the tensor's layout.
    """
    registers = event.plan.registers
    staging = event.staging
    if staging is None:
        return registers
    if event.direction == "store":
        within_round = staging.stored_from.columns("register")
        round_bases = staging.stored_from.columns("round")
        return (*(gf2.apply(within_round, basis) for basis in registers), *round_bases)
    # `loaded_from` maps the tensor's registers to the staged ones, so it has to be inverted.
    loaded_from = gf2.Span(staging.loaded_from.matrix)
    _, register_bits = staging.loaded_from.outs[0]
    round_bases = gf2.units(gf2.log2(staging.rounds), register_bits)
    return [loaded_from.solve(basis) or 0 for basis in (*registers, *round_bases)]


def _split_into_nibbles(elements: JsonObject, event: LdsEvent) -> JsonObject:
    """Return a packed load's element data with each byte split into two 4-bit elements.

    The two halves of a loaded byte come from different lanes, so they are drawn separately.
    """
    assert event.memdesc is not None
    shape = elements["shape"]
    stored_shape = memdesc_of(event.memdesc).shape
    rank = len(shape)
    packed_dim = rank - 1 if shape[-2] > stored_shape[-2] else rank - 2

    def unpack(point: Sequence[int]) -> list[int]:
        return [2 * value if dim == packed_dim else value for dim, value in enumerate(point)]

    nibble_basis = [1 if dim == packed_dim else 0 for dim in range(rank)]
    return elements | {
        "bits": 4,
        "run": 2 * elements["run"],
        "shape": unpack(shape),
        "registers": [0, *elements["registers"]],
        "number": [nibble_basis, *map(unpack, elements["number"])],
        "lane": list(map(unpack, elements["lane"])),
        "warp": list(map(unpack, elements["warp"])),
    }
