"""A workgroup of one warp executes no barrier, and needs none."""

import numpy as np
import pytest

import gfxlds
from tests.kernels import kernel

TILE = "!ttg.memdesc<64xi32, #flat, #smem, mutable>"
BODY = f"""\
%i = tt.make_range {{start = 0 : i32, end = 64 : i32}} : [64xi32]
%one = arith.constant 1 : i32
%tile = ttg.local_alloc : () -> {TILE}
scf.for %step = %one to %n step %one : i32 {{
  ttg.local_store %i, %tile : [64xi32] -> {TILE}
  %v = ttg.local_load %tile : {TILE} -> [64xi32]
  amdg.buffer_store %v, %out[%i] : !tt.ptr<i32> -> [64xi32]
}}"""


def round_trips(chip, warps):
    return kernel("%out: !tt.ptr<i32>, %n: i32", BODY, chip=chip, warps=warps)


@pytest.mark.parametrize("chip", ["gfx1250", "gfx950", "gfx942"])
def test_its_barriers_are_neither_listed_nor_charged(chip):
    one, two = (gfxlds.analyze(round_trips(chip, warps)) for warps in (1, 2))
    assert [loop.barriers for loop in two.loops] == [2]
    (loop,) = one.loops
    assert (one.barriers, loop.barriers, loop.unit_cycles["latency"]) == ((), 0, 0)
    assert not [note for note in one.diagnostics if "barrier" in note.code]


def test_it_is_still_ordered():
    text, out = round_trips("gfx942", 1), np.zeros(64, np.int32)
    verdict = gfxlds.verify(text)
    assert verdict.ok and verdict.complete
    gfxlds.run(text, 1, [out, 4])
    assert out.tolist() == list(range(64))
