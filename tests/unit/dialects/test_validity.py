"""Kernels at the edge of what Triton takes."""

import json

import numpy as np
import pytest

import gfxlds
from tests.support import ROOT
from tools.generators.registers import Launch

CASES = ROOT / "tests" / "validity"
ANSWERED = sorted(CASES.glob("*.triton.json"))


def case(name):
    return (CASES / f"{name}.ttgir").read_text()


def errors(text):
    """The code and message of each error, whether or not it stops the report."""
    try:
        found = gfxlds.analyze(text).diagnostics
    except gfxlds.InputError as error:
        found = [error.diagnostic]
    return [(each.code, each.message) for each in found if each.severity == "error"]


@pytest.mark.parametrize("path", ANSWERED, ids=lambda path: path.name.partition(".")[0])
def test_what_triton_compiles_gets_tritons_figures(path):
    text, triton = case(path.name.partition(".")[0]), json.loads(path.read_text())
    report = gfxlds.analyze(text)
    assert (report.lds_bytes, report.complete) == (triton["lds_bytes"], True)
    assert {row.line: row.instructions for row in report.accesses} == {
        row["line"]: row["instructions"] for row in triton["accesses"]
    }
    verdict = gfxlds.verify(text)
    assert (verdict.ok, len(verdict.checked)) == (True, len(triton["accesses"]))
    assert not gfxlds.tune(text).unmet


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("invalid_slot_alloc_shape", "invalid-ir", "drop 2x16x64"),
        ("invalid_tdm_flattened", "tdm-layout-mismatch", "the descriptor's layout"),
        ("linear_view_trans_aborts_triton", "invalid-ir", "Triton 3.9.0 aborts"),
    ],
)
def test_what_triton_refuses_is_an_error(name, code, words):
    ((found, message),) = errors(case(name))
    assert found == code and words in message


def test_a_load_without_an_encoding_is_refused_once_it_is_used():
    used = "%y = arith.addf %x, %x : tensor<16x64xf16>\nttg.local_dealloc"
    ((_, message),) = errors(case("load_without_encoding").replace("ttg.local_dealloc", used))
    assert "that has an encoding" in message


def test_a_slip_in_an_optional_field_is_not_passed_over():
    fields = "FIELD = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, instrShape = [16, 16, 32]"
    tensor = f"tensor<32x32xf32, #ttg.amd_wmma<{{version = 3, {fields}}}>>"
    text = f"tt.func @f(%x: {tensor}) {{ tt.return }}"
    assert errors(text.replace("FIELD", "colour")) == []
    assert "write 'isTranspose'" in errors(text.replace("FIELD", "isTransposed"))[0][1]


def plain(rank, more=""):
    order = list(reversed(range(rank)))
    return f"#ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = {order}{more}}}>"


def buffer(shape, encoding):
    return f"!ttg.memdesc<{shape}, {encoding}, #ttg.shared_memory, mutable>"


def tdm_load(block, described, tile, encoding):
    descriptor, memdesc = f"!tt.tensordesc<{block}, {described}>", buffer(tile, encoding)
    return Launch().module(f"""tt.func @f(%d: {descriptor}) {{
      %m = ttg.local_alloc : () -> {memdesc}
      %t = amdg.async_tdm_copy_global_to_local %d into %m : {descriptor} -> {memdesc}
      tt.return
    }}""")


def partitioned(rank):
    fields = f"numPartitions = 2, numGroups = 1, partitionDim = {rank - 2}"
    return f"#ttg.partitioned_shared<{{{fields}, partitionLayout = {plain(rank)}}}>"


@pytest.mark.parametrize("rank", [2, 3])
def test_a_partitioned_buffer_takes_no_rank_reducing_descriptor(rank):
    assert len(errors(tdm_load("1x16x64xf16", partitioned(rank), "16x64xf16", partitioned(2)))) == 1
    assert errors(tdm_load("1x16x64xf16", plain(3), "16x64xf16", plain(2))) == []


@pytest.mark.parametrize(
    ("shape", "element", "severities"),
    [
        ((64, 2), "i8", ["error"]),
        ((64, 1), "f16", ["error"]),
        ((8, 2), "i8", ["warning"]),  # no warp's tile reaches a pad
        ((64, 4), "i8", []),
        ((64, 2), "f16", []),
    ],
)
def test_a_padded_tdm_row_is_a_multiple_of_four_bytes(shape, element, severities):
    padded = f"#ttg.padded_shared<[8:+4] {{order = [1, 0], shape = {list(shape)}}}>"
    block = f"{shape[0]}x{shape[1]}x{element}"
    found = gfxlds.analyze(tdm_load(block, padded, block, padded)).diagnostics
    assert [(each.code, each.severity) for each in found] == [
        ("tdm-pad-row", s) for s in severities
    ]


def test_a_block_that_is_shorter_than_its_buffer_fills_the_first_rows():
    blocked = "sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1]"
    tensor = f"tensor<8x32xf32, #ttg.blocked<{{{blocked}, order = [1, 0]}}>>"
    descriptor, whole = f"!tt.tensordesc<8x32xf32, {plain(2)}>", buffer("32x32xf32", plain(2))
    top = buffer("8x32xf32", plain(2)).replace("mutable", "mutable, 32x32")
    text = Launch().module(f"""tt.func public @f(%from: {descriptor}, %to: {descriptor}) {{
      %m = ttg.local_alloc : () -> {whole}
      %t = amdg.async_tdm_copy_global_to_local %from into %m : {descriptor} -> {whole}
      %w = amdg.async_tdm_wait {{num = 0 : i32}}
      %top = ttg.memdesc_subslice %m[0, 0] : {whole} -> {top}
      %x = ttg.local_load %top : {top} -> {tensor}
      %y = arith.addf %x, %x : {tensor}
      ttg.local_store %y, %top : {tensor} -> {top}
      %s = amdg.async_tdm_copy_local_to_global %to from %top : {top} -> {descriptor}
      %v = amdg.async_tdm_wait {{num = 0 : i32}}
      tt.return
    }}""")
    given, result = np.arange(512, dtype=np.float32).reshape(16, 32), np.zeros((16, 32), "f4")
    gfxlds.run(text, 1, [given, result])
    assert np.array_equal(result[:8], 2 * given[:8]) and not result[8:].any()
    assert len(gfxlds.verify(text).checked) == 4
    ((code, message),) = errors(text.replace(f"from %top : {top}", f"from %m : {whole}"))
    assert code == "tdm-block-shape" and "stores a block of the buffer's shape" in message


def test_each_workgroup_of_a_cluster_may_have_an_mbarrier_of_its_own():
    barrier = buffer("2xi64", plain(1, ", CGALayout = [[1]]"))
    text = Launch(ctas=2).module(f"""tt.func @f() {{
      %b = ttg.local_alloc : () -> {barrier}
      amdg.init_barrier %b, 1 : {barrier}
      tt.return
    }}""")
    assert (gfxlds.analyze(text).lds_bytes, len(gfxlds.verify(text).checked)) == (8, 1)


@pytest.mark.parametrize(
    ("ctas", "use", "codes"),
    [(2, True, ["atomic-aborts-triton"]), (2, False, []), (1, True, [])],
)
def test_a_cluster_cannot_share_the_result_of_an_atomic(ctas, use, codes):
    text = Launch(ctas=ctas).module(f"""tt.func @f(%p: !tt.ptr<i32>, %v: i32) {{
      %y = tt.atomic_rmw add, relaxed, gpu, %p, %v : (!tt.ptr<i32>, i32) -> i32
      tt.store %p, {"%y" if use else "%v"} : !tt.ptr<i32>
      tt.return
    }}""")
    assert [code for code, _ in errors(text)] == codes


def test_a_rotating_vector_is_split_over_a_cluster():
    memdesc = buffer(
        "1024xf16", plain(1, ", CGALayout = [[1]]").replace("swizzled", "amd_rotating")
    )
    body = f"%m = ttg.local_alloc : () -> {memdesc} ttg.local_dealloc %m : {memdesc} tt.return"
    assert gfxlds.analyze(Launch(ctas=2).module(f"tt.func @f() {{ {body} }}")).lds_bytes == 1024


def test_a_keyword_may_be_quoted():
    text = 'tt.func @f(%a: i32) { %0 = arith.cmpi "slt", %a, %a : i32 tt.return }'
    assert "arith.cmpi slt, " in gfxlds.print_module(gfxlds.parse(text))
    assert "expected one of eq" in errors(text.replace("slt", "less"))[0][1]
