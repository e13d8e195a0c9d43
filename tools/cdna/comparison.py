"""What Triton and gfxlds each say of a module, in one form: equal where they agree."""

from __future__ import annotations

from typing import Any

import gfxlds
from gfxlds.analysis.triton.events import LdsEvent
from gfxlds.selection.addressing import traffic_of
from tools.oracle import digest

LOADS = ("amdg.buffer_load_to_local", "ttg.async_copy_global_to_local")
WITH_ADDRESSES = (
    *LOADS,
    *("ttg.local_alloc", "ttg.local_load", "ttg.local_store", "ttg.convert_layout"),
    *("amdg.local_load_packed_transposed", "tt.reduce"),
)
COUNTED = (*WITH_ADDRESSES, "tt.scan", "tt.gather", "tt.histogram")


def tritons(answer: dict[str, Any]) -> dict[str, Any]:
    """From the oracle's answer. The addresses are left out if it has none."""
    accesses = [row for row in answer["accesses"] if row["op"] in COUNTED]
    return {
        "lds_bytes": answer["lds_bytes"],
        "offsets": sorted([row["line"], row["offsets"]] for row in answer["buffers"]),
        "instructions": [[row["line"], row["instructions"]] for row in accesses],
        "barriers": [[row["line"], row["count"]] for row in answer["barriers"]],
        "dots": [[row["line"], sum(row["instructions"].values())] for row in answer["dots"]],
        "addresses": [
            [row["line"], digest(sorted(_landings(row)))]
            for row in accesses
            if row["op"] in WITH_ADDRESSES and "addresses" in row
        ],
    }


def ours(report: gfxlds.Report, addresses: bool = False) -> dict[str, Any]:
    accesses = [row for row in report.accesses if row.op in COUNTED]
    events_of = report.analysed.kernel.events_of
    return {
        "lds_bytes": report.lds_bytes,
        "offsets": sorted([each.line, list(each.offsets)] for each in report.lds_map.buffers),
        "instructions": [[row.line, row.instructions] for row in accesses],
        "barriers": [[row.line, row.count] for row in report.barriers],
        "dots": [[row.line, row.instructions] for row in report.dots],
        "addresses": [
            [row.line, digest(sorted(w for e in events_of(row.operation) for w in _issued(e)))]
            for row in accesses
            if row.op in WITH_ADDRESSES and addresses
        ],
    }


def _landings(row: dict[str, Any]) -> list[Any]:
    """Of a direct load, without the stores of its `other`."""
    return [at for name, at in row["addresses"] if row["op"] not in LOADS or "ds_w" not in name]


def _issued(event: LdsEvent) -> list[Any]:
    return traffic_of(event.plan, event.locations[0].view).addresses.tolist() * event.rounds
