"""`explain`: the derivation, the failing basis, and fixes that do what they say."""

import re

import pytest

import gfxlds
from tests.commands import gfxlds as command
from tests.support import dump, needs_triton, sweep
from tools.generators.accesses import random_access_kernel
from tools.oracle import ask

TRANSPOSE, NAIVE = dump("naive_transpose_no_padding"), dump("naive_gemm_no_padding")
TOY = """
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0, 1]}>
#dst = #ttg.linear<{register = [[0, 1], [0, 2], [0, 4]], lane = LANES, warp = [], block = []}>
#smem = #ttg.shared_memory
tt.func @toy(%out: tensor<32x8x!tt.ptr<bf16>, #dst>) {
  %tile = ttg.local_alloc : () -> !ttg.memdesc<32x8xbf16, #shared, #smem, mutable>
  %0 = ttg.local_load %tile : !ttg.memdesc<32x8xbf16, #shared, #smem, mutable> -> tensor<32x8xbf16, #dst>
  tt.store %out, %0 : tensor<32x8x!tt.ptr<bf16>, #dst>
  tt.return
}
"""  # noqa: E501


def toy(*rows):
    return gfxlds.explain(TOY.replace("LANES", str([[row, 0] for row in rows])), 7)


def offsets(layout, name):
    return [basis[0] for basis in layout.bases[name]]


def row_at(report, line):
    return next(row for row in report.accesses if row.line == line)


def test_the_derivation_of_a_transposed_load():
    explanation = toy(1, 2, 4, 8, 16)
    (load,) = explanation.transfers
    assert (load.instruction, load.count, load.rejected) == ("ds_load_tr16_b128", 1, ())
    assert (offsets(load.cvt, "register"), offsets(load.tile, "lane")) == ([32, 64, 128], [1, 2, 4])
    assert (offsets(load.quotient, "register"), offsets(load.quotient, "lane")) == (
        [4, 8, 16],
        [1, 2],
    )
    assert offsets(load.reps, "lane") == [0, 0, 0, 8, 16]
    assert load.full_tile.bases["register"] == ((0, 1), (0, 2), (0, 4))
    assert offsets(load.addr_layout, "lane") == [32, 64, 128, 8, 16]
    assert load.first_addresses[:10] == (0, 64, 128, 192, 256, 320, 384, 448, 16, 80)
    assert re.search(r"basis +tile +quotient +reps +fullTile +addrLayout", str(explanation))


def test_swapped_lanes_are_marked_and_fixed_from_either_side():
    explanation = toy(1, 4, 2, 8, 16)
    basis = explanation.transfers[0].rejected[0].basis
    assert (basis.in_dim, basis.bit, basis.found, basis.expected) == ("lane", 1, (4,), (2,))
    assert re.search(r"lane=2 +\[4, 0\] +\[4\] +<-- fails: must be \[2\]", str(explanation))
    assert str(explanation).count("<--") == 1
    assert [(fix.side, fix.instructions) for fix in explanation.fixes] == [
        ("shared", {"ds_load_tr16_b128": 1}),
        ("register", {"ds_load_tr16_b128": 1}),
    ]


def test_broadcast_lanes_have_no_fix_on_the_shared_side():
    text = TOY.replace("LANES", "[[0, 0], [1, 0], [2, 0], [4, 0], [8, 0]]").replace("32x8", "16x8")
    fixes = {fix.side: fix.instructions for fix in gfxlds.explain(text, 7).fixes}
    assert fixes["shared"] == {"ds_load_b128": 1}


def test_the_naive_transpose_is_told_why_and_what_to_change():
    outcome = command("explain", TRANSPOSE, "--line", 36)
    assert outcome.code == 0
    for phrase in (
        "the elements of lanes 0 and 1 lie 512 apart, not 1",
        "lane=1 [0, 8] [512] <-- fails: must be [1]",
        "On the shared side: give the buffer tile (line 17) this layout. TTGIR #ttg.shared_linear",
        "the store on line 34 goes from 4 ds_store_b128 in 32 cycles to 32 ds_store_b16",
        "On the register side: give the tensor this layout. TTGIR #ttg.blocked",
        "Gluon gl.BlockedLayout(",
    ):
        assert phrase in outcome.prose


def test_the_fixes_of_the_naive_transpose_give_their_figures():
    shared, register = gfxlds.explain(TRANSPOSE, 36).fixes
    for alias, fix in (("#shared", shared), ("#blocked", register)):
        report = gfxlds.analyze(TRANSPOSE, overrides={alias: fix.ttgir})
        load = row_at(report, 36)
        assert (load.instructions, load.cycles) == ({"ds_load_tr16_b128": 4}, fix.cycles)
        for effect in fix.side_effects:
            assert row_at(report, effect.line).cycles == effect.cycles
    assert [effect.line for effect in shared.side_effects] == [34]


@needs_triton
def test_triton_transposes_the_naive_transpose_with_either_fix():
    for alias, fix in zip(
        ("#shared", "#blocked"), gfxlds.explain(TRANSPOSE, 36).fixes, strict=True
    ):
        module = gfxlds.parse(gfxlds.api.Dump(TRANSPOSE.read_text(), "k", {alias: fix.ttgir}))
        load = ask(gfxlds.print_module(module))["accesses"][-1]
        assert load["instructions"] == fix.instructions == {"ds_load_tr16_b128": 4}


def test_a_wide_load_with_a_bank_conflict_gets_a_padding_that_tdm_can_write():
    explanation = gfxlds.explain(NAIVE, 52)
    fix = explanation.fixes[0]
    assert (fix.goal, fix.buffer_name, fix.cycles, fix.bank_conflict_degree) == (
        "same",
        "a_ring",
        128,
        1,
    )
    assert fix.gluon == "gl.PaddedSharedLayout.with_identity_for([[128, 8]], [128, 64], [1, 0])"
    # Both operands use #shared, and only this one's buffer changes.
    assert fix.side_effects == ()
    assert "TDM lays rows end to end" in explanation.no_fixes[0].reason


def test_a_misaligned_transposed_load_gets_an_aligned_layout():
    path = dump("tr_misaligned")
    line = next(
        d.line for d in gfxlds.analyze(path).diagnostics if d.code.startswith("misaligned-t")
    )
    fix = gfxlds.explain(path, line).fixes[0]
    assert gfxlds.verify(gfxlds.api.Dump(path.read_text(), "k", {"#lds": fix.ttgir})).ok


def test_a_line_of_the_source_is_taken_if_the_dump_has_no_access_there():
    explanation = gfxlds.explain(dump("gemm_subslice_nt"), 104)
    assert (explanation.access.line, explanation.other_lines) == (50, (57, 63, 69))
    assert explanation.is_source_line and not gfxlds.explain(NAIVE, 52).is_source_line


@pytest.mark.parametrize("line", [3, 0, -1, 10**30])
def test_a_line_without_an_access_lists_those_that_have_one(line):
    outcome = command("explain", NAIVE, f"--line={line}")
    assert outcome.code == 2
    assert "note: line 52: ttg.local_load (lhs), from line 30 of the source" in outcome.err


def test_a_partition_conflict_shows_where_the_warps_meet():
    explanation = gfxlds.explain(NAIVE, 52)
    spans = [(warp.first_byte, warp.last_byte) for warp in explanation.transfers[0].meeting]
    assert spans == [(0, 1951), (0, 1951), (2048, 3999), (2048, 3999)]
    assert "For the partition conflict" in str(explanation)
    assert gfxlds.explain(dump("blog_gemm_swizzled_partitioned"), 43).transfers[0].meeting == ()


def test_a_conversion_has_a_store_and_a_load():
    explanation = gfxlds.explain(dump("blog_attention_fwd_d256"), 107)
    assert [transfer.instruction for transfer in explanation.transfers] == [
        "ds_store_b32",
        "ds_load_b32",
    ]
    assert "scratch that Triton lays out itself" in str(explanation)


def test_a_tdm_copy_shows_its_split():
    text = command("explain", NAIVE, "--line", 32).prose
    assert (
        "each of warps 0, 1, 2, 3 issues 1 tensor_load_to_lds; one instruction moves 32x64" in text
    )


@pytest.mark.parametrize(
    "name", ["gemm_async_copy_swizzled", "fp4_repacked_load", "tdm_mbarrier", "lds_atomics"]
)
@pytest.mark.parametrize("optimize", [False, True])
def test_every_kind_of_access_has_text_and_json(name, optimize):
    firsts = {row.op: row for row in reversed(gfxlds.analyze(dump(name), optimize).accesses)}
    for row in firsts.values():
        flags = ["explain", dump(name), "--line", row.line, *(["--optimize"] if optimize else [])]
        assert command(*flags).out.startswith(row.op)
        assert command(*flags, "--json").json["access"]["cycles"] == row.cycles


def test_on_random_accesses_each_fix_gives_its_instruction():
    checked = 0
    for seed in range(sweep(14, 400)):
        try:
            report = gfxlds.analyze(text := random_access_kernel(seed))
        except gfxlds.InputError:
            continue
        for row in report.accesses:
            explanation = gfxlds.explain(text, row.line)
            assert str(explanation).count("<--") == any(
                rejection.basis is not None
                for transfer in explanation.transfers
                for rejection in transfer.rejected
            )
            for fix in explanation.fixes:
                (transfer,) = explanation.transfers
                if any(f"memdesc_{view}" in text for view in ("subslice", "trans", "reshape")):
                    continue
                layouts = {
                    "register": transfer.register_encoding,
                    "shared": transfer.shared_encoding,
                }
                layouts[fix.side] = fix.ttgir
                price = gfxlds.price_access(
                    explanation.shape,
                    explanation.element_type,
                    *layouts.values(),
                    transfer.direction,
                )
                assert (price.instructions, price.aligned) == (fix.instructions, True), seed
                checked += 1
    assert checked
