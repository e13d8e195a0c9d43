"""A buffer op reaches only the 2 GiB after its base pointer, whatever memory lies around it."""

import numpy as np
import pytest

import gfxlds
from gfxlds.api import executable
from gfxlds.execution.simulator.global_memory import GlobalMemory
from tests.kernels import kernel, line_of

TILE = "!ttg.memdesc<256xi32, #flat, #smem, mutable>"
TYPES = ": !tt.ptr<i32> -> [256xi32]"
ACCESSES = {
    "load": f"%v = amdg.buffer_load %base[%at], %on {TYPES}",
    "store": f"amdg.buffer_store %i, %base[%at], %on {TYPES}",
    "rmw": f"%v = amdg.buffer_atomic_rmw add, relaxed, gpu, %i, %base[%at], %on {TYPES}",
    "cas": f"%v = amdg.buffer_atomic_cas relaxed, gpu, %i, %i, %base[%at] {TYPES}",
    "direct": f"%tile = ttg.local_alloc : () -> {TILE}\n"
    "%copy = amdg.buffer_load_to_local %base[%at] mask = %on into %tile "
    f": !tt.ptr<i32>[tensor<256xi32, #line>] -> {TILE}",
}


def accessing(access, after=""):
    """Element 0 has the offset `first`, and the others 1 to 255. Those below `start` are masked."""
    body = f"""\
%i = tt.make_range {{start = 0 : i32, end = 256 : i32}} : [256xi32]
%zeros = arith.constant dense<0> : [256xi32]
%firsts = tt.splat %first : i32 -> [256xi32]
%is_first = arith.cmpi eq, %i, %zeros : [256xi32]
%at = arith.select %is_first, %firsts, %i : [256xi1], [256xi32]
%starts = tt.splat %start : i32 -> [256xi32]
%on = arith.cmpi sge, %i, %starts : [256xi32]
%one = arith.constant 1 : i32
%base = tt.addptr %x, %one : !tt.ptr<i32>, i32
{ACCESSES[access]}
{after}"""
    return kernel("%x: !tt.ptr<i32>, %first: i32, %start: i32", body, chip="gfx942")


@pytest.mark.parametrize("access", ACCESSES)
@pytest.mark.parametrize(
    ("offset", "cause"),
    [
        (-1, "is negative"),  # which is within the array
        (-(2**30), "would wrap round"),
        (2**29 - 1, "past the 2 GiB"),  # only its last two bytes are
        (2**29, "past the 2 GiB"),
        (2**30, "would wrap round"),
    ],
)
def test_an_offset_out_of_range_faults(access, offset, cause):
    text, x = accessing(access), np.ones(257, np.int32)
    with pytest.raises(gfxlds.KernelFault, match=cause) as raised:
        gfxlds.run(text, 1, [x, offset, 0])
    fault = raised.value.diagnostic
    assert (fault.code, fault.line) == ("global-out-of-bounds", line_of(text, "amdg.buffer"))
    assert f"element {offset} " in fault.message and "base pointer" in fault.fix
    assert (x == 1).all()


@pytest.mark.parametrize("access", ["load", "store", "rmw", "direct"])
def test_a_masked_offset_may_be_anything(access):
    x = np.ones(257, np.int32)
    totals = gfxlds.run(accessing(access), 1, [x, -1, 1])
    assert max(totals.global_bytes_read, totals.global_bytes_written) == 4 * 255
    assert x[0] == 1


def test_the_offsets_of_a_direct_load_may_come_from_lds():
    staged = (
        f"%stage = ttg.local_alloc %at : (tensor<256xi32, #line>) -> {TILE}\n"
        f"%staged = ttg.local_load %stage : {TILE} -> tensor<256xi32, #line>\n%tile ="
    )
    text = accessing("direct").replace("%tile =", staged).replace("[%at]", "[%staged]")
    x = np.ones(257, np.int32)
    assert gfxlds.run(text, 1, [x, 0, 0]).global_bytes_read == 4 * 256
    with pytest.raises(gfxlds.KernelFault, match="is negative"):
        gfxlds.run(text, 1, [x, -1, 0])


def test_where_overreads_are_allowed_a_load_gives_the_chips_zero_and_a_store_still_faults():
    x = np.ones(257, np.int32)
    text = accessing("load", after=f"amdg.buffer_store %v, %base[%i] {TYPES}")
    executable(text).launch(1, [x, -1, 0], memory=GlobalMemory(allows_overreads=True))
    assert x[:3].tolist() == [1, 0, 1]
    memory = GlobalMemory(allows_overreads=True)
    with pytest.raises(gfxlds.KernelFault, match="drop the write"):
        executable(accessing("store")).launch(1, [x, -1, 0], memory=memory)
