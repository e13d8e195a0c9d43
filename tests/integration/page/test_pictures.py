"""What each picture says, in each browser."""

import re

import pytest

import gfxlds
from tests.browser import report_of
from tests.support import dump


def buffer_named(report, name):
    return next(each for each in report.buffers if each.name == name)


def address_in(text):
    return int(re.search(r"LDS address (-?[\d,]+\d|\d)", text)[1].replace(",", ""))


def test_an_element_gives_its_address_bank_lanes_and_register_and_lights_its_dword(tab):
    tab.open("tr_misaligned").point('#access [data-key="9,3"]')
    # Row 9 of 64 f16 starts after 18 pads of 4: (9 * 64 + 18 * 4 + 3) * 2 bytes.
    assert re.fullmatch(
        r"Element \[9, 3\] is at LDS address 1,302, bank 5, partition 0, in [\w ]+\. "
        r"Lane 17 addresses it, and lane 19 holds it in register 1\.",
        tab.text("#access-readout"),
    )
    assert tab.each(".elements .lit text") == ["17", "19"]
    assert tab.each(".banks .lit", "node.dataset.key") == ["bank.0.1.325"]
    tab.point('[data-key="bank.0.1.325"]')
    assert set(tab.each(".elements .lit", "node.dataset.key")) == {"9,2", "9,3"}


def test_a_guarded_access_lies_in_its_ring(tab):
    ring = buffer_named(report_of("gemm_mxfp4"), "a_ring")
    tab.open("gemm_mxfp4", "access=69").point('#access [data-key="0,0"]')
    assert 0 <= address_in(tab.text("#access-readout")) - ring.offsets[0] < ring.bytes
    assert "-1" not in re.findall(r"-?\d+", tab.text("#access-caption"))


@pytest.mark.parametrize(
    ("name", "line"), [("naive_gemm_wrong_order", 62), ("naive_gemm_no_padding", 52)]
)
def test_the_menu_has_every_instruction_that_the_table_counts(tab, name, line):
    (row,) = (each for each in report_of(name).accesses if each.line == line)
    tab.open(name)
    for mnemonic, count in row.instructions.items():
        (label,) = (
            each
            for each in tab.each("#access-which option")
            if each.startswith(f"line {line},") and each.endswith(f": {count} {mnemonic}")
        )
        tab.pick("access-which", label)
        assert tab.each("#access-instruction option") == [
            f"{n + 1} of {count}" for n in range(count)
        ]


@pytest.mark.parametrize(
    ("name", "line", "heading"),
    [("matmul_nn_fp16", 76, "copies"), ("attention_bwd_d64", 160, "(stores|loads)")],
)
def test_copies_and_conversions_show_their_elements(tab, name, line, heading):
    tab.open(name, f"access={line}")
    assert tab.picked("access-which").startswith(f"line {line},")
    assert re.fullmatch(f"The lane that {heading} each element", tab.text(".elements h3"))
    assert len(tab.each(".elements .cell")) >= 32 and tab.each(".banks .cell")


def test_what_has_no_picture_says_why(tab):
    tab.open("decode_gqa_triple_buffered", "access=86")
    assert "TDM reaches LDS without lanes" in tab.text("#access-caption")
    tab.pick("access-which", "line 107")
    assert "None are drawn: its scratch holds the partial results" in tab.text("#access-picture")
    assert tab.each(".banks .cell")


def test_a_chip_of_64_lanes_has_its_own_lane_groups_and_no_partitions(tab):
    tab.open("gfx950/gluon_attention_padded", "access=64")
    assert set(tab.each(".elements .cell")) == set(map(str, range(64)))
    assert tab.each(".banks p")[0] == "lanes 0-3, 12-15, 20-27: 1 cycle"
    tab.point(".elements .cell")
    assert "partition" not in tab.text("section.picture, #terms")
    assert "32 x 32 tile" in tab.text("#dot-readout")


def test_an_operand_is_followed_through_a_transpose(tab):
    tab.open("blog_attention_fwd_d256", "dot=60")
    story = "B comes from the ttg.local_load of line 58, through the tt.trans of line 59"
    assert story in tab.text("#dot-caption")
    tab.point("#dot .tile")
    (row,) = (each for each in report_of("blog_attention_fwd_d256").accesses if each.line == 58)
    (buffer,) = (
        b for b in report_of("blog_attention_fwd_d256").buffers if b.line in row.buffer_lines
    )
    assert re.search(f"B is read from .*{buffer.name}, in partition", tab.text("#dot-readout"))


def test_each_ring_slot_of_a_dot_can_be_picked(tab):
    report = report_of("gemm_warp_specialized_mbarrier")
    tab.open(report, "dot=66")
    line = int(re.match(r"A comes from the \S+ of line (\d+)", tab.text("#dot-caption"))[1])
    (row,) = (each for each in report.accesses if each.line == line)
    assert len({slot.partitions for slot in row.slots}) > 1
    for slot in row.slots:
        tab.pick("dot-slot", f"A: slot {slot.slot} of")
        bands = " ".join(tab.each('#dot [data-key^="A"]'))
        assert set(map(int, re.findall(r"\d", bands))) == set(slot.partitions)


@pytest.mark.parametrize(
    ("name", "together", "a_partitions"),
    [
        ("blog_gemm_standard_padded", [0, 1, 8, 9], 1),
        ("blog_gemm_swizzled_partitioned", [0, 8, 17, 25], 2),
    ],
)
def test_the_dot_shows_which_tiles_are_computed_together(tab, name, together, a_partitions):
    assert tab.open(name).each("#dot .tile.lit", "+node.dataset.key") == together
    found = set()
    for tile in (0, 16):
        tab.point(f'#dot [data-key="{tile}"]')
        found.add(re.search(r"A is .*?partition (\d)", tab.text("#dot-readout"))[1])
    assert len(found) == a_partitions


def stages_of(tab):
    """Each position of the allocator's slider, first to last."""
    script = """const byId = (id) => document.getElementById(id);
    return Array.from({ length: +byId("map-step").max + 1 }, () => {
      const cells = [...document.querySelectorAll("#map .cell")];
      const offsets = cells.map((cell) => +cell.dataset.offset);
      const stage = [byId("map-caption").textContent, offsets.sort((a, b) => a - b)];
      byId("map-back").click();
      return stage;
    }).reverse();"""
    return tab.run(script)


def offsets_of(report):
    return sorted(offset for buffer in report.buffers for offset in buffer.offsets)


def test_the_map_steps_through_the_allocator_to_the_tables_offsets(tab):
    report = report_of("blog_gemm_swizzled_partitioned")
    captions, offsets = zip(*stages_of(tab.open(report)))
    assert offsets[0] == [] and offsets[-2] == offsets[-1] == offsets_of(report)
    assert any(re.search("raises the lowest slot, .* to 65,536", each) for each in captions)


def test_the_last_step_under_optimize_is_the_tables_and_the_others_are_tritons(tab):
    triton, optimized = (report_of("decode_gqa_triple_buffered", each) for each in (False, True))
    *_, before, last = stages_of(tab.open(optimized))
    assert offsets_of(triton) == before[1] != last[1] == offsets_of(optimized)
    assert "That is Triton's placement" in before[0]
    assert re.match(r"Step (\d+) of \1\. --optimize gives the table's offsets", last[0])
    assert f"{optimized.lds_bytes:,} B where Triton's take {triton.lds_bytes:,} B" in last[0]


def test_no_two_steps_read_alike(tab):
    captions = [each.partition(". ")[2] for each, _ in stages_of(tab.open("attention_bwd_d64"))]
    assert len(set(captions)) == len(captions) > 19


@pytest.mark.parametrize("width", [390, 1300])
@pytest.mark.parametrize("name", ["attention_bwd_d64", "gemm_warp_specialized_mbarrier"])
def test_every_buffer_has_a_label_and_none_is_covered(tab, name, width):
    tab.open(name).resize(width)
    lds_map = report_of(name).lds_map
    labels = tab.each("#map .cell")
    assert len(labels) == len(lds_map.buffers + lds_map.reserved) and all(labels)
    boxes = tab.each(
        "#map .cell rect", "['x', 'y', 'width', 'height'].map((n) => +node.getAttribute(n))"
    )
    for index, (x, y, wide, high) in enumerate(boxes):
        assert wide > 12 and high > 15
        for x2, y2, wide2, high2 in boxes[:index]:
            across, up = (
                min(x + wide, x2 + wide2) - max(x, x2),
                min(y + high, y2 + high2) - max(y, y2),
            )
            assert min(across, up) < 0.01


@pytest.mark.parametrize(
    ("byte", "answer"),
    [
        ("0", "Byte 0 belongs to slot 0 of v_ring (line 51), live on lines 51 to 133."),
        # Each row of 256 B is followed by a pad of 32, and a slot has 128 rows.
        ("0x100", "Byte 256 belongs to padding in slot 0 of v_ring"),
        ("36,864", "Byte 36,864 belongs to slot 1 of v_ring"),
        ("214992", "belongs to no buffer: it is in a gap of 48 B, lost to alignment."),
        ("215040", "(line 107), live on line 107; and to the scratch of reduce total (line 120)"),
        ("217088", "is past the kernel's 217,088 B."),
        ("-4", "Give a byte's address"),
    ],
)
def test_the_map_says_who_owns_a_byte(tab, byte, answer):
    tab.open("decode_gqa_triple_buffered").one("#map-byte").send_keys(byte)
    assert answer in tab.text("#map-owners")


def test_a_callees_buffers_are_drawn_where_the_table_has_them(tab):
    report = report_of("noinline_call")
    tab.open(report)
    for function in {each.function for each in report.buffers}:
        tab.pick("map-function", function)
        own = (each for each in report.buffers if each.function == function)
        wanted = [min(each.frame_offsets) + offset for each in own for offset in each.offsets]
        assert sorted(tab.each("#map .cell", "+node.dataset.offset")) == sorted(wanted)


def steps_of(tab):
    return tab.each("#timeline .cell", "node.getAttribute('aria-label')")


def test_the_timeline_shows_each_copy_until_the_wait_that_covers_it(tab):
    steps = steps_of(tab.open("decode_gqa_triple_buffered"))
    first = steps[0]
    assert "of line 54 writes slot 0 of k_ring. It is in flight until line 90." in first
    waits = [each for each in steps if "of line 90 lets each warp go on with at most 4 TDM" in each]
    assert waits[0].endswith(
        "in iteration 0 of the loop on line 80. It ends the copies of lines 54, 57."
    )
    assert waits[1].endswith("It ends the copies of lines 60, 63.")
    reads = [re.search(r"line 97 reads slot (\d)", each) for each in steps]
    assert [int(each[1]) for each in reads if each][:4] == [0, 1, 2, 0]
    assert any("of line 107 makes the warps meet 3 times" in each for each in steps)
    assert not tab.each("#timeline .cell.racing")

    tab.pick("timeline-ring", "v_ring")
    assert "v_ring" in "".join(steps_of(tab)) and "k_ring" not in "".join(steps_of(tab))


@pytest.mark.parametrize(
    "name",
    [
        "ring_wait_too_lax",
        "ring_index_past_end",
        "specialized_releases_before_load",
        "specialized_phase_never_flips",
        "stores_scratch_reuses_buffer",
        "stages_halves_exchange",
    ],
)
def test_a_race_leads_to_its_steps_on_the_timeline(tab, name):
    tab.open(name).click('#findings a[href*="timeline"]')
    said = tab.text(".race-card:not([hidden])")
    (race, *_) = (d for d in report_of(name).diagnostics if d.message.replace("`", "") in said)
    marked = " ".join(
        tab.each("#timeline .racing.lit", "node.getAttribute('aria-label').split('Line ')[0]")
    )
    others = re.findall(r"dump line (\d+) is", " ".join(race.notes))
    assert others and all(f"of line {line} " in marked for line in (race.line, *others))
    assert tab.each("#timeline path.race") and tab.is_in_sight("#timeline .racing.lit")


def test_the_users_names_stay_text(tab):
    hostile = "</script><img src=x onerror=hacked()>"
    text = dump("naive_gemm_no_padding").read_text()
    for name in ("a_ring", "lhs", "acc", "gluon_gemm.py"):
        text = text.replace(f'"{name}"', f'"{hostile}"')
    tab.open(gfxlds.analyze(text), "at=map&byte=<img src=x>&function=<img>").point("#map .cell")
    assert tab.each("img") == []
    for place in ("#map-readout", "#access-which", "#dot-caption", "#timeline-ring", "table"):
        assert hostile in tab.text(place)


def test_a_warp_pipelines_timeline_is_in_program_order_and_shows_the_skew(tab):
    steps = steps_of(tab.open("gemm_warp_pipelined"))
    for half in ("warps 0-3", "warps 4-7"):
        found = map(re.compile(f"in {half}, in iteration (\\d+)").search, steps)
        iterations = [int(match[1]) for match in found if match]
        assert iterations == sorted(iterations) and len(set(iterations)) > 1
    late, early = (step for step in steps if "holds only" in step)
    assert "warps 4, 5, 6, 7" in late and "warps 0, 1, 2, 3" in early
    assert steps.index(late) < steps.index(early)
