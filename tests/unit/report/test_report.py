"""The report's figures and findings, the article's among them."""

import json

import pytest

import gfxlds
from tests.support import dump, dumps


def report_of(name, **options):
    return gfxlds.analyze(dump(name), **options)


def loads(report):
    return [row for row in report.accesses if row.op == "ttg.local_load"]


def diagnostics_of(report, code):
    return [diagnostic for diagnostic in report.diagnostics if diagnostic.code == code]


@pytest.mark.parametrize(
    ("name", "cycles", "causes"),
    [
        ("blog_gemm_standard_padded", 512, ["ctaLayout", "placement"]),
        ("blog_gemm_swizzled_unpartitioned", 512, ["placement", "placement"]),
        ("blog_gemm_swizzled_partitioned", 256, []),
        ("blog_gemm_coarse_partitioned", 256, []),
    ],
)
def test_the_articles_gemm(name, cycles, causes):
    report = report_of(name)
    assert (report.hot_loop.cycles, report.hot_loop.ideal_cycles) == (cycles, 256)
    assert [r.partition_conflict.cause for r in loads(report) if r.partition_conflict] == causes
    for cause, diagnostic in zip(causes, diagnostics_of(report, "partition-conflict"), strict=True):
        assert f"The {cause} is at fault" in diagnostic.message


@pytest.mark.parametrize(
    ("layout", "kib", "cycles"), [("plain", 64, 256), ("partitioned", 96, 128)]
)
def test_the_articles_microbenchmark(layout, kib, cycles):
    report = report_of(f"blog_lds_bandwidth_{layout}")
    (load,) = loads(report)
    assert (report.lds_bytes, load.cycles, load.bank_conflict) == (kib * 1024, cycles, None)


def test_the_articles_attention_with_and_without_transposed_loads():
    def count(mnemonic, **options):
        lowered = str(gfxlds.compile(dump("blog_attention_fwd_d256"), **options))
        return lowered.count(f"gfx1250.{mnemonic} ")

    assert (count("ds_load_tr16_b128"), count("ds_load_u16")) == (128, 0)
    off = {"transposed_loads": False}
    assert (count("ds_load_tr16_b128", **off), count("ds_load_u16", **off)) == (0, 1024)


def test_an_unpadded_gemm_has_the_same_wide_loads_at_eight_times_the_cycles():
    report = report_of("naive_gemm_no_padding")
    assert [row.instructions for row in loads(report)] == [
        {"ds_load_b128": 16},
        {"ds_load_tr16_b128": 16},
    ]
    assert [row.bank_conflict.degree for row in loads(report)] == [8, 8]
    assert (
        "lanes 0, 2, ..., 14 of warp 0 all hit bank 0"
        in diagnostics_of(report, "bank-conflict")[0].message
    )


def test_each_ring_slot_has_its_own_partitions():
    lhs, rhs = loads(report_of("gemm_warp_specialized_mbarrier"))
    assert [(slot.slot, slot.partitions) for slot in lhs.slots] == [
        (0, (0,)),
        (1, (0,)),
        (2, (0,)),
        (3, (0, 1)),
    ]
    assert [slot.partition_conflict.partition for slot in rhs.slots] == [1, 1, 1, 1]


def test_a_selected_memdesc_is_priced_through_both_buffers():
    report = report_of("picked_buffer_lives")
    picked = next(row for row in loads(report) if len(row.buffer_lines) == 2)
    assert tuple(slot.buffer_line for slot in picked.slots) == picked.buffer_lines


def test_partitioning_that_removes_no_conflict_is_a_warning():
    text = dump("blog_lds_bandwidth_partitioned").read_text()
    assert diagnostics_of(gfxlds.analyze(text), "useless-partitioning") == []
    # With one group, warps 0 and 1 share the first partition.
    (warning,) = diagnostics_of(
        gfxlds.analyze(text.replace("Groups = 2", "Groups = 1")), "useless-partitioning"
    )
    assert "costs 32768 bytes" in warning.message


def test_a_misaligned_transposed_load_is_a_warning_unless_optimized():
    (warning,) = diagnostics_of(report_of("tr_misaligned"), "misaligned-transposed-load")
    assert (warning.severity, warning.line) == ("warning", 23)
    assert (
        diagnostics_of(report_of("tr_misaligned", optimize=True), "misaligned-transposed-load")
        == []
    )


def test_a_narrow_load_says_why_it_is_not_transposed():
    (warning,) = diagnostics_of(report_of("tr_gap_inside_read"), "narrow-load")
    assert (
        warning.notes[0] == "not ds_load_tr16_b128: a pad after every 4 elements cuts its run of 8"
    )


def test_only_figures_that_rest_on_an_assumption_say_so():
    store, load = report_of("blog_lds_bandwidth_plain").accesses
    assert (store.assumptions, load.assumptions) == (
        ("ds_store_b128 serves 16 lanes at a time",),
        (),
    )


def test_an_unknown_op_on_a_memdesc_makes_the_report_incomplete():
    text = dump("blog_lds_bandwidth_plain").read_text()
    report = gfxlds.analyze(text.replace("ttg.local_load", "ttg.future_load"))
    row = report.accesses[-1]
    assert (report.complete, report.lds_bytes) == (False, 65536)
    assert (row.op, row.cycles, bool(row.not_analysed)) == ("ttg.future_load", None, True)
    assert [diagnostic.line for diagnostic in diagnostics_of(report, "unknown-op")] == [row.line]


def test_too_much_lds_is_reported_by_analyze_and_raised_by_compile():
    text = dump("split_long_halves").read_text().replace("5x64x128", "9x64x128")
    report = gfxlds.analyze(text)
    assert (report.fits, report.has_errors) == (False, True)
    with pytest.raises(gfxlds.InputError, match="lds-overflow"):
        gfxlds.compile(text)


BRANCHED_LOOPS = """
#regs = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#lds = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
!tile = !ttg.memdesc<512xf32, #lds, #ttg.shared_memory, mutable>
tt.func @f(%tile: !tile, %x: tensor<512xf32, #regs>, %c: i1) {
  cf.br ^outer
^outer:
  ttg.local_store %x, %tile : tensor<512xf32, #regs> -> !tile
  cf.br ^inner
^inner:
  ttg.local_store %x, %tile : tensor<512xf32, #regs> -> !tile
  cf.cond_br %c, ^inner, ^latch
^latch:
  cf.cond_br %c, ^outer, ^exit
^exit:
  ttg.local_store %x, %tile : tensor<512xf32, #regs> -> !tile
  tt.return
}
"""


def test_loops_written_with_branches_are_diagnostics_of():
    report = gfxlds.analyze(BRANCHED_LOOPS)
    nest = [(loop.line, loop.depth, loop.parent_line, loop.access_lines) for loop in report.loops]
    assert nest == [(None, 0, None, (16,)), (8, 1, None, (8,)), (11, 2, 8, (11,))]
    assert report.hot_loop.line == 11


@pytest.mark.parametrize("path", [*dumps(), *dumps("extra")], ids=lambda path: path.stem)
def test_a_dumps_report_is_complete_json_with_no_silent_zero(path):
    data = gfxlds.analyze(path).to_dict()
    assert json.loads(json.dumps(data)) == data
    assert (data["schema"], data["target"], data["complete"]) == (1, "gfx1250", True)
    lines = [row["line"] for row in data["accesses"]]
    assert lines == sorted(lines)
    assert all(bool(row["cycles"]) != bool(row["not_analysed"]) for row in data["accesses"])
