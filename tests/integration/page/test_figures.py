"""The script works out addresses, elements and cycles. They must be those of the model."""

from collections import Counter

import numpy as np
import pytest

import gfxlds
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.dialects.common import position_of, tensor_layout
from gfxlds.dialects.effects import Mechanism
from tests.browser import report_of
from tests.support import ROOT, dump, sweep

EVERY = sorted((ROOT / "tests" / "corpus").glob("**/*.ttgir"))
UNUSUAL = map(dump, ("fp4_repacked_load", "async_copy_round_trip", "memdesc_views"))
DUMPS = sorted({*EVERY[:: sweep(9, 1)], *UNUSUAL})

# For each access and slot: the cycles of all instructions, and the elements of a few.
PRICE = """
const { each, pool } = pictures.access ?? { each: [] };
return each.filter((access) => access.runs).map((access) => {
  const runs = access.runs.map((number) => pool[number]);
  const slots = runs[0].views.each.slice(0, 4).map((view, slot) => {
    const all = range(access.count).map((index) => new Instruction(runs, index, slot));
    const costs = all.flatMap((one) => one.issues.map((issue) => one.cost(issue)));
    return [sum(costs.map((cost) => cost.bankCycles)), sum(costs.map((cost) => cost.cycles))];
  });
  return { line: parseInt(access.id), mnemonic: access.mnemonic, count: access.count, slots };
});
"""
ELEMENTS = """
const { each, pool } = pictures.access ?? { each: [] };
const drawn = each.filter((access) => access.runs && !pool[access.runs[0]].elements.why_not);
return drawn.map((access) => {
  const runs = access.runs.map((number) => pool[number]);
  const indices = distinct([0, access.count >> 1, access.count - 1]);
  const found = indices.map((index) => new Instruction(runs, index, runs[0].views.first))
    .flatMap((one) => one.elements(one.warps.at(-1)));
  return found.map(({ point, address, lane, register }) => [address, lane, register, ...point]);
});
"""


def name(path):
    return f"{path.parent.name}/{path.stem}"


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("path", DUMPS, ids=name)
def test_the_pictures_add_up_to_the_table_and_each_element_lies_at_its_address(
    one_tab, path, optimize
):
    report = gfxlds.analyze(path, optimize)
    one_tab.open(report)
    check_cycles(report, one_tab.run(PRICE))
    check_elements(report, one_tab.run(ELEMENTS))


def check_cycles(report, drawn):
    priced = report.analysed.kernel.priced
    for row in (each for each in report.accesses if each.operation in priced):
        parts = [each for each in drawn if each["line"] == row.line]
        if not row.copies:
            assert {each["mnemonic"]: each["count"] for each in parts} == row.instructions
        totals = np.sum([each["slots"] for each in parts], axis=0).tolist()
        assert totals == [[slot.bank_cycles, slot.cycles] for slot in row.slots[:4]], row.line


def check_elements(report, drawn):
    """By the buffer's layout and the tensor's, which owe nothing to the plan."""
    priced = sorted(report.analysed.kernel.priced.values(), key=lambda p: position_of(p.op).line)
    events = [event for each in priced for event in each.events if event.tensor]
    assert len(events) == len(drawn)
    for event, elements in zip(events, drawn):
        layout = tensor_layout(event.tensor.type)
        warp = layout.in_size("warp") - 1
        assert elements
        for address, lane, register, *point in elements:
            stored = point
            if event.mechanism is Mechanism.PACKED:
                point, stored = bytes_of_nibble(event, point)
            assert list(layout.apply(register=register, lane=lane, warp=warp).values()) == point
            assert address == address_of(event, stored)


def bytes_of_nibble(event, point):
    """The byte of the tensor that holds a 4-bit number, and that of the buffer."""
    shapes = event.tensor.type.get_shape(), memdesc_of(event.memdesc).shape
    whole = list(map(max, *shapes))
    return ([at * size // most for at, size, most in zip(point, s, whole)] for s in shapes)


def address_of(event, point):
    view = event.locations[0].view
    if staging := event.staging:
        offset = staging.layout.pseudo_invert().apply(**dict(zip(staging.layout.out_dims, point)))
        return view.bases_bytes[0] + offset["offset"] * staging.element_bits // 8
    memdesc = memdesc_of(event.memdesc)
    sibling, offset = divmod(memdesc.place_of(point) ^ view.origin, memdesc.slot_elements)
    return view.bases_bytes[sibling] + memdesc.byte_offset(offset)


def test_the_instructions_and_warps_between_them_reach_every_element_once(one_tab):
    script = """const { each, pool } = pictures.access;
    const access = each.find(({ id }) => id === "62"), runs = access.runs.map((n) => pool[n]);
    return range(access.count).map((index) => new Instruction(runs, index, 0))
      .flatMap((one) => one.warps.flatMap((warp) => one.elements(warp)))
      .map(({ point }) => String(point));"""
    report = report_of("naive_gemm_wrong_order")
    counts = Counter(one_tab.open(report).run(script))
    (row,) = (each for each in report.accesses if each.line == 62)
    assert len(counts) == np.prod(row.operation.results[0].type.get_shape())
    assert set(counts.values()) == {1}


@pytest.mark.parametrize("path", DUMPS, ids=name)
def test_every_choice_draws_and_a_dots_partitions_are_those_of_its_loads(one_tab, path):
    script = """const captions = [];
    const menus = ["access-which", "dot-which", "map-function", "timeline-run", "timeline-ring"];
    for (const select of menus.map(byId).filter(Boolean)) {
      for (const index of range(select.options.length)) {
        select.selectedIndex = index;
        select.onchange();
        captions.push(select.closest("section").textContent);
      }
    }
    const { each, pool } = pictures.dot ?? { each: [] };
    const operands = each.flatMap((dot) => (dot.operands ?? []).map((operand, side) => [
      operand.story,
      sourcesOf(operand, pool).flatMap((source) =>
        range(side ? dot.columns : dot.rows)
          .flatMap((band) => bandOf(source, band)?.partitions ?? [])),
    ]));
    return [captions.filter((text) => /undefined|NaN|null|Infinity/.test(text)), operands];"""
    report = gfxlds.analyze(path)
    broken, operands = one_tab.open(report).run(script)
    assert broken == []
    for story, partitions in operands:
        loads = [
            r for r in report.accesses if f"{r.op} of line {r.line}" in story and "load" in r.op
        ]
        assert set(partitions) == {p for row in loads for s in row.slots for p in s.partitions}
