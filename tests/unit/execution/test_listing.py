"""An assembler cannot tell whether registers are numbered rightly, so these tests run the text."""

import operator
import re

import numpy as np
import pytest

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.execution.assembly import listing, listings
from gfxlds.selection.addressing import traffic_of
from gfxlds.target import TARGETS
from tests.kernels import line_of
from tests.proving import (
    CONVERSION,
    ROUND_TRIP,
    SPECIALIZED,
    decided,
    random_accesses,
)
from tests.support import dump, sweep

FORMULAS = {
    "mov": operator.pos,
    "add": operator.add,
    "mul": operator.mul,
    "and": operator.and_,
    "xor": operator.xor,
    "lshl": operator.lshift,
    "lshr": operator.rshift,
    "lshlrev": lambda amount, value: value << amount,
    "lshrrev": lambda amount, value: value >> amount,
    "bfe": lambda value, field: value >> (field & 31) & (1 << (field >> 16)) - 1,
    "readfirstlane": lambda value: value[:, :1],
}


def instructions(text):
    """Each mnemonic, its operands with the VGPRs numbered in full, and its offset fields."""
    mode = 0
    for line in text.splitlines():
        mnemonic, *words = re.sub(r";.*|/\*.*?\*/|,", "", line).split() or [""]
        if mnemonic == "s_set_vgpr_msb":
            mode = int(words[0], 0)
        elif mnemonic:
            fields = dict(word.split(":") for word in words if word.startswith("offset"))
            slots = (0, 1, 2) if re.match("ds_(store|write)", mnemonic) else (3, 0, 1)
            operands = [
                int(re.search(r"\d+", word)[0]) + 256 * (mode >> 2 * slot & 3)
                if word[0] == "v"
                else word
                for word, slot in zip(words[: len(words) - len(fields)], slots)
            ]
            yield mnemonic, operands, fields
    assert mode == 0


def addresses_of(text, warps, chip):
    """[issue, warp, lane] in the first workgroup, with every input 0."""
    held = {"ttmp8": np.arange(warps)[:, None] << 25, "ttmp6": 0}
    held |= dict.fromkeys(re.findall(r"^; (s\d+) = ", text, re.MULTILINE), 0)
    lanes, issued = np.arange(chip.lanes), []
    for thread in re.findall(r"^; v(\d+) = the thread's id", text, re.MULTILINE):
        held[int(thread)] = np.arange(warps)[:, None] * chip.lanes + lanes
    for mnemonic, operands, fields in instructions(text):
        if instruction := chip.by_mnemonic.get(mnemonic):
            address = held[operands[instruction.direction == "load"]]
            for name in ["offset"] if instruction.addresses == 1 else ["offset0", "offset1"]:
                offset_bytes = int(fields.get(name, 0)) * instruction.offset_unit_bytes
                issued.append(np.broadcast_to(address + offset_bytes, (warps, chip.lanes)))
            for data in operands[:1] if instruction.direction == "load" else ():
                assert data not in held
        elif mnemonic.startswith("v_mbcnt"):
            below = np.clip(lanes - 32 * ("_hi_" in mnemonic), 0, 32)
            held[operands[0]] = below + held.get(operands[2], 0)
        elif formula := FORMULAS.get(mnemonic.split("_")[1]):
            sources = [held[text] if text in held else int(text, 0) for text in operands[1:]]
            held[operands[0]] = formula(*sources) & 0xFFFFFFFF
    return np.array(issued)


@pytest.mark.parametrize("hoisted", [256, 0], ids=["set-up first", "on demand"])
@pytest.mark.parametrize("chip", TARGETS.values(), ids=list(TARGETS))
def test_the_text_computes_the_addresses_of_the_plan(chip, hoisted, monkeypatch):
    monkeypatch.setattr(listings, "_MAX_HOISTED_ADDRESSES", hoisted)
    for seed, text in random_accesses(sweep(quick=17, full=1000), chip):
        module = decided(text, optimize=seed % 2 == 1)
        plans = [(event.plan, event.locations[0].view) for event in LdsKernel(module).events]
        for (plan, view), block in zip(plans, listing(module).accesses, strict=True):
            expected = traffic_of(plan, view).addresses
            assert np.array_equal(addresses_of(block.text, expected.shape[1], chip), expected), seed
            assert block.data_vgprs == plan.data_vgprs


def test_a_block_says_what_it_is_and_what_it_needs():
    _, load = listing(decided(ROUND_TRIP)).accesses
    assert load.text.splitlines()[:3] == [
        f"; line {line_of(ROUND_TRIP, 'local_load')}: ttg.local_load",
        "; data VGPRs: 8, address VGPRs: 1",
        "; s0 = %i",
    ]


def test_a_conversion_has_its_barrier():
    (block,) = listing(decided(CONVERSION)).accesses
    assert re.search(r"ds_store.*s_barrier_signal.*s_barrier_wait.*ds_load", block.text, re.DOTALL)


def loaded_registers(transposed_loads):
    module = decided(dump("blog_attention_fwd_d256"), transposed_loads=transposed_loads)
    block = max(reversed(listing(module).accesses), key=lambda access: access.data_vgprs)
    return block, [ops[0] for name, ops, _ in instructions(block.text) if "ds_load" in name]


def test_vgprs_above_255_are_reached_through_the_mode_bits():
    block, firsts = loaded_registers(transposed_loads=True)
    assert block.data_vgprs == 512
    assert firsts == list(range(firsts[0], firsts[0] + 512, 4))


def test_data_that_outnumbers_the_register_file_is_said_to():
    block, firsts = loaded_registers(transposed_loads=False)
    assert block.data_vgprs == len(firsts) == 1024
    assert max(firsts) == 1023 and "does not fit" in block.text


def test_a_worker_partition_counts_warps_from_its_own_first():
    assert re.search(r"s_sub_co_i32 s\d+, s\d+, 12 ", str(listing(decided(SPECIALIZED))))


def test_what_is_not_lowered_is_named():
    assert "tt.reduce: its traffic through" in str(listing(decided(dump("softmax_rows"))))


def test_names_from_the_input_stay_inside_their_comment():
    location = r'loc("a\0As_endpgm\0D\1B[2J"("b\0A.byte 0":1:2))'
    text = str(listing(decided(ROUND_TRIP.replace("\ntt.return", f" {location}\ntt.return"))))
    assert r"(a\ns_endpgm\r\x1b[2J, b\n.byte 0:1)" in text
