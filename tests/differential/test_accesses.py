"""Loads and stores against Triton 3.9.0: its instructions, and the price of its own addresses."""

import json

import pytest

import gfxlds
from gfxlds.analysis.kernel import LdsKernel
from tests.cost_reference import reference_cycles
from tests.differential.recorded import Recording
from tests.support import dumps, sweep
from tools.generators.accesses import random_access_kernel
from tools.oracle import digest

TRITON = Recording("accesses")
OPS = ("ttg.local_alloc", "ttg.local_load", "ttg.local_store", "ttg.convert_layout")
EVERY_DUMP = [*dumps(), *dumps("cases"), *dumps("extra")]


def tritons(answer):
    """Per access: line, instructions, cycles by the reference model, and a digest of addresses."""
    return [
        [
            row["line"],
            row["instructions"],
            list(reference_cycles(row["addresses"])),
            digest(sorted(warps for _, warps in row["addresses"])),
        ]
        for row in answer["accesses"]
        if row["op"] in OPS
    ]


def ours(text):
    def addresses(op):
        return sorted(
            warps
            for each in LdsKernel(op.get_toplevel_object()).events_of(op)
            for cost in each.costs[:1]
            for warps in cost.traffic.addresses.tolist() * each.rounds
        )

    return [
        [
            row.line,
            row.instructions,
            [row.bank_cycles, row.cycles],
            digest(addresses(row.operation)),
        ]
        for row in gfxlds.analyze(text).accesses
        if row.op in OPS
    ]


@pytest.mark.parametrize("path", EVERY_DUMP, ids=lambda path: path.stem)
def test_a_dump_has_tritons_instruction_counts(path):
    def counts(answer):
        return {row["line"]: row["instructions"] for row in answer["accesses"] if row["op"] in OPS}

    recorded = json.loads(path.with_suffix(".triton.json").read_text())
    assert counts(gfxlds.analyze(path).to_dict()) == counts(recorded)


@pytest.mark.parametrize("path", [*dumps(), *dumps("cases")], ids=lambda path: path.stem)
def test_a_dump_has_tritons_addresses_and_their_price(path):
    text = path.read_text()
    # The oracle ignores these loads' guard, and so gives the addresses of slot -1.
    compared = slice(3 if path.stem in ("gemm_mxfp4", "gemm_mxfp8") else None)
    found = TRITON.ask(text, addresses=True, keep=tritons)
    assert [row[compared] for row in ours(text)] == [row[compared] for row in found]


@pytest.mark.parametrize("seed", range(sweep(quick=250, full=2000)))
def test_a_random_store_and_load_are_tritons(seed):
    text = random_access_kernel(seed)
    assert ours(text) == TRITON.ask(text, addresses=True, keep=tritons)
