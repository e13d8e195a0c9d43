"""Kernels of kinds that once got a wrong answer, each with its right one."""

import numpy as np
import pytest

import gfxlds
from gfxlds.dialects.gfx1250 import alu, lanes
from gfxlds.execution.proof import prove_module
from gfxlds.passes.lowering import lower_module
from gfxlds.report.findings import ranked_findings
from tests.commands import gfxlds as command
from tests.proving import decided, kernel
from tests.support import ROOT, dump, needs_triton

MASKED_STORE = ROOT / "tests/cases/masked_async_store.ttgir"
FP8_GEMM = ROOT / "tests/cases/measured_fp8_gemm.ttgir"


def codes(source):
    return [each.code for each in gfxlds.analyze(source).diagnostics]


def test_a_masked_async_store_runs_under_exec():
    source, stored = np.arange(512, dtype=np.float32), np.full(512, -1, np.float32)
    gfxlds.run(MASKED_STORE, 1, [source, stored, 208])
    assert stored.tolist() == [*range(208), *[-1] * 304]
    assert gfxlds.verify(MASKED_STORE).ok
    assert "s_mov_b32 exec_lo, vcc_lo" in command("asm", MASKED_STORE).out


def test_a_store_masked_by_its_lds_address_fails_the_proof():
    def lower(module):
        lowered = lower_module(module)
        (store,) = (op for op in module.walk() if isinstance(op, lanes.AsyncStoreOp))
        is_off = alu.ALU["v_xor_b32"].of(1, store.exec)
        far = alu.ALU["v_lshlrev_b32"].of(31, is_off.result)
        address = alu.ALU["v_add_nc_u32"].of(far.result, store.lds)
        store.parent.insert_ops_before([is_off, far, address], store)
        store.operands = [address.result, store.pointer]
        return lowered

    (failure,) = prove_module(decided(MASKED_STORE), lower).failures
    assert failure.code == "lds-out-of-range"


def transposed_bytes(pad):
    layout = f"#ttg.padded_shared<[64:+{pad}] {{order = [1, 0], shape = [32, 64]}}>"
    tile, result = f"!ttg.memdesc<32x64xi8, {layout}, #smem>", "tensor<32x64xi8, #lanes>"
    lanes = "sizePerThread = [8, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1], order = [1, 0]"
    text = kernel(f"%y = ttg.local_load %m : {tile} -> {result}", result, f", %m: {tile}")
    return f"#lanes = #ttg.blocked<{{{lanes}}}>\n{text}"


def test_tr8_at_four_bytes_is_slow_but_legal():
    (row,) = gfxlds.analyze(transposed_bytes(4)).accesses
    assert row.instructions == {"ds_load_tr8_b64": 2}
    assert row.bank_cycles >= 2 * 4 * 2  # two lane groups for each instruction of each warp
    assert "misaligned-access" in codes(transposed_bytes(4))
    assert "misaligned-transposed-load" not in codes(transposed_bytes(4))
    assert gfxlds.verify(transposed_bytes(4)).ok


def test_tr8_at_two_bytes_fails():
    (failure,) = gfxlds.verify(transposed_bytes(2)).failures
    assert failure.code == "misaligned-transposed-load"
    assert "misaligned-transposed-load" in codes(transposed_bytes(2))


def test_pairing_stands_beside_the_selected_instructions():
    data = command("report", FP8_GEMM, "--json").json
    assert data["hot_loop"]["instructions"]["ds_load_b64"] == 16
    assert data["hot_loop"]["likely_instructions"]["ds_load_2addr_b64"] == 8
    assert data["ds_instructions"] == {"selected": 3072, "likely": 2048, "in_assembly": None}
    assert "2,048 DS instructions" in command("report", FP8_GEMM).out


@pytest.mark.parametrize("name", ["matmul_split_k_atomic", "gfx950/matmul_nt_bf16_pointers"])
def test_copies_are_never_paired(name):
    rows = [row for row in gfxlds.analyze(dump(name)).accesses if row.copies]
    assert rows and all(row.likely_instructions == row.instructions for row in rows)


def test_an_open_trip_count_leaves_the_total_unknown():
    assert gfxlds.analyze(dump("matmul_nn_fp16")).ds_instructions.likely is None


@needs_triton
def test_a_build_gives_the_totals_of_its_assembly():
    report = gfxlds.analyze(FP8_GEMM, build=True)
    assert report.ds_instructions.in_assembly == {"ds_load_2addr_b64": 16, "ds_load_tr8_b64": 16}
    assert "assembly holds" in str(report)


def tdm_ring(in_flight):
    tile = "!ttg.memdesc<32x64xf16, #plain, #smem, mutable>"
    ring, described = tile.replace("<32", "<16x32"), "!tt.tensordesc<32x64xf16, #plain>"
    copies = (
        f"""%c{n} = arith.constant {n % 16} : i32
        %slot{n} = ttg.memdesc_index %ring[%c{n}] : {ring} -> {tile}
        %t{n} = amdg.async_tdm_copy_global_to_local %d into %slot{n} : {described} -> {tile}
        %w{n} = amdg.async_tdm_wait {{num = {in_flight - 1} : i32}}"""
        for n in range(20)
    )
    body = f"%ring = ttg.local_alloc : () -> {ring}\n" + "\n".join(copies)
    body += "\n%all = amdg.async_tdm_wait {num = 0 : i32}\n%y = arith.constant 0 : i32"
    return kernel(body, "i32", f", %d: {described}")


@pytest.mark.parametrize("in_flight", [2, 11, 12, 15])
def test_a_wave_has_at_most_eleven_tensor_instructions_in_flight(in_flight):
    found = gfxlds.analyze(tdm_ring(in_flight)).diagnostics
    said = [
        each.message.partition(" in flight")[0] for each in found if each.code == "tdm-in-flight"
    ]
    assert said == [f"this pipeline needs {in_flight} tensor instructions"] * (in_flight > 11)


@pytest.mark.parametrize("name", ["gemm_warp_specialized_mbarrier", "tdm_mbarrier"])
def test_a_copy_that_signals_an_mbarrier_ends_with_no_wait(name):
    assert "tdm-in-flight" not in codes(dump(name))


def test_each_line_of_a_grouped_finding_has_its_own_degree():
    groups = ranked_findings(gfxlds.analyze(dump("attention_bwd_d64")))
    (group,) = (each for each in groups if 123 in each.lines)
    said = [d.message.partition(" bank")[0] for d in group.diagnostics if d.code == "bank-conflict"]
    assert said == ["lines 154, 227: 4-way", "lines 123, 185: 2-way"]
