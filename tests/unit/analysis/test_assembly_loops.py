"""The summary of an assembly's loops, and how they are matched to the loops of the IR."""

import json
import pickle

import pytest

from gfxlds.analysis.ir.control_flow import Loop
from gfxlds.analysis.performance.assembly import (
    AssemblyLoop,
    AssemblySummary,
    Counts,
    summarise,
)
from gfxlds.analysis.performance.loop_matching import match_loops
from gfxlds.analysis.performance.registers import Registers
from gfxlds.support.plain import plain
from gfxlds.target import target_named

GFX942 = target_named("gfx942")
NESTED = """\
; %bb.0:
\tv_mov_b32_e32 v0, 0
\tscratch_store_dwordx2 off, v[2:3], off ; 8-byte Folded Spill
\ts_branch .LBB0_2
.LBB0_1:                                ; %._crit_edge
                                        ;   in Loop: Header=BB0_2 Depth=1
\tbuffer_store_short v1, v0, s[0:3], 0 offen
.LBB0_2:                                ; =>This Loop Header: Depth=1
                                        ;     Child Loop BB0_3 Depth 2
\tv_exp_f32_e32 v1, v1
.LBB0_3:                                ;   Parent Loop BB0_2 Depth=1
                                        ; =>  This Inner Loop Header: Depth=2
\tbuffer_load_dwordx4 v[4:7], v0, s[0:3], 0 offen
\tds_read2_b64 v[8:11], v0 offset1:1
\tds_bpermute_b32 v1, v0, v1
\ts_barrier
; %bb.4:                                ;   in Loop: Header=BB0_3 Depth=2
\tv_mfma_f32_16x16x16_f16 a[0:3], v[4:5], v[8:9], a[0:3]
\tv_accvgpr_read_b32 v1, a0
\tscratch_load_dwordx4 v[4:7], off, off ; 16-byte Folded Reload
\ts_cbranch_scc1 .LBB0_3
.LBB0_5:                                ;   Parent Loop BB0_2 Depth=1
                                        ; =>  This Inner Loop Header: Depth=2
\tv_readfirstlane_b32 s0, v2
\ts_and_saveexec_b64 s[4:5], vcc
\tbuffer_load_ushort v1, v0, s[0:3], 0 offen
\ts_cbranch_execnz .LBB0_5
.LBB0_6:
\tv_mov_b32_e32 v0, 0
\ts_endpgm
    .vgpr_count:     256
    .vgpr_spill_count: 6
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_block_counts_in_its_own_loop(newline):
    summary = summarise(NESTED.replace("\n", newline), GFX942)
    assert summary.outside_loops == Counts(8, spill_instructions=1, spill_bytes=8)
    inner = Counts(
        vector_cycles=4,
        matrix_instructions=1,
        global_load_bytes=16,
        ds_bytes=16,
        shuffles=1,
        barriers=1,
        spill_instructions=1,
        spill_bytes=16,
    )
    assert summary.loops == (
        AssemblyLoop(Counts(16, global_store_bytes=2), None, 1, is_retry=False),
        AssemblyLoop(inner, 0, 2, is_retry=False),
        AssemblyLoop(Counts(4, global_load_bytes=2), 0, 2, is_retry=True),
    )
    assert summary.ds_instructions == {"ds_read2_b64": 1, "ds_bpermute_b32": 1}


def test_a_dual_issue_instruction_counts_once():
    code = "\tv_dual_mov_b32 v0, 0 :: v_dual_mov_b32 v1, 0\n\tv_exp_f32 v0, v0\n"
    assert summarise(code, target_named("gfx1250")).outside_loops.vector_cycles == 1 + 2


def test_the_json_has_the_spills_in_loops_but_not_the_summary():
    registers = Registers.in_assembly(NESTED, GFX942)
    assert json.loads(json.dumps(plain(registers))) == {
        "vgprs": 256,
        "spills": 6,
        "source": "build",
        "waves_per_eu": None,
        "why_estimated": None,
        "spills_in_loops": 1,
    }
    assert pickle.loads(pickle.dumps(registers)).assembly == registers.assembly


PRODUCT = Counts(100, matrix_instructions=8, global_load_bytes=64, ds_bytes=128)
COPY = Counts(20, global_load_bytes=16, global_store_bytes=16)


def loop(parent=None, trips=None):
    return Loop(None, parent, trips, None)


def built(counts, parent=None, is_retry=False):
    return AssemblyLoop(counts, parent, 1 if parent is None else 2, is_retry)


def matched(estimates, *loops, outside=Counts()):  # noqa: B008
    return match_loops({None: Counts(), **estimates}, AssemblySummary(outside, loops, {}))


def test_loops_are_found_in_any_order():
    first, second = loop(), loop()
    matches = matched({first: PRODUCT, second: COPY}, built(COPY), built(PRODUCT))
    assert (matches[first].built, matches[second].built) == (PRODUCT, COPY)


def test_a_partly_unrolled_loop_is_divided_and_its_remainder_is_left_out():
    only = loop()
    slower = PRODUCT._replace(vector_cycles=150)
    remainder = PRODUCT._replace(vector_cycles=900, ds_bytes=256)
    matches = matched({only: PRODUCT}, built(slower.times(4)), built(remainder))
    assert (matches[only].built, matches[None].built) == (slower, Counts())


def test_a_fully_unrolled_loop_counts_in_its_parent():
    outer = loop()
    inner = loop(outer, trips=4)
    whole = PRODUCT.times(4)._replace(global_store_bytes=16)
    matches = matched({outer: Counts(global_store_bytes=16), inner: PRODUCT}, built(whole))
    assert inner not in matches
    assert matches[outer] == (whole, whole, (inner,))


def test_an_unrolled_loop_does_not_take_the_assembly_of_a_similar_one():
    first, outer = loop(), loop()
    inner = loop(outer, trips=3)
    half = PRODUCT.times(0.5)
    estimates = {first: PRODUCT, outer: COPY.times(10), inner: half._replace(ds_bytes=100)}
    whole = half.times(3)._replace(global_load_bytes=256, global_store_bytes=160)
    matches = matched(estimates, built(PRODUCT), built(whole))
    assert (matches[first].built, matches[outer].unrolled) == (PRODUCT, (inner,))


def test_a_deleted_loop_is_not_found():
    dead, live = loop(), loop()
    assert set(matched({dead: PRODUCT, live: COPY}, built(COPY))) == {None, live}


def test_a_waterfall_loop_counts_once_in_the_loop_around_it():
    only = loop()
    waterfall = built(Counts(10, global_load_bytes=16), parent=0, is_retry=True)
    matches = matched({only: COPY}, built(Counts(10, global_store_bytes=16)), waterfall)
    assert matches[only].built == COPY
