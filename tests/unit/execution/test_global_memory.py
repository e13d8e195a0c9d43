"""Global memory costs what a kernel touches, and the user's arrays change only at the end."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import gfxlds
from gfxlds.api import executable
from gfxlds.execution.simulator import host_arrays
from gfxlds.execution.simulator.faults import Fault
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.execution.simulator.patterns import PatternCache
from tests.kernels import kernel

COPY = kernel(
    "%src: !tt.ptr<i32>, %dst: !tt.ptr<i32>, %stride: i32",
    """%i = tt.make_range {start = 0 : i32, end = 64 : i32} : [64xi32]
    %strides = tt.splat %stride : i32 -> [64xi32]
    %at = arith.muli %i, %strides : [64xi32]
    %x = amdg.buffer_load %src[%at] : !tt.ptr<i32> -> [64xi32]
    amdg.buffer_store %x, %dst[%at] : !tt.ptr<i32> -> [64xi32]""",
)
ROW = 1 << 18


@pytest.mark.parametrize("stride", [1, ROW])
@pytest.mark.parametrize("columns", [ROW, ROW - 1], ids=["whole", "gaps"])
def test_a_launch_does_not_copy_large_arrays(stride, columns, monkeypatch):
    copied, copy = [], host_arrays._copy

    def counting(source, cells, span):
        copied.append(span.stop - span.start)
        copy(source, cells, span)

    monkeypatch.setattr(host_arrays, "_copy", counting)
    src, dst = (np.zeros((64, ROW), np.int32) for _ in range(2))
    src.ravel()[::stride][:64] = np.arange(1, 65)
    lowered = executable(COPY)
    tracemalloc.start()
    try:
        lowered.launch(1, [src[:, :columns], dst[:, :columns], stride])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert dst.ravel()[::stride][:64].tolist() == list(range(1, 65))
    assert peak < src.nbytes // 32 and 0 < sum(copied) <= 64 * 4096


def test_an_interrupt_leaves_the_arrays_untouched():
    src, dst = np.ones(64, np.int32), np.zeros(64, np.int32)

    def interrupt(finished, total):
        assert not dst.any()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gfxlds.run(COPY, 2, [src, dst, 1], progress=interrupt)
    assert not dst.any()


def test_the_gaps_of_a_view_are_not_written_back():
    src, both = np.ones(128, np.int32), np.zeros(128, np.int32)
    gfxlds.run(COPY, 1, [src, both[::2], 2], progress=lambda *_: both[1::2].fill(7))
    assert both.tolist() == [1, 7] * 64


VIEWS = {
    "columns": lambda x: x.reshape(40, -1)[:, 3:900],
    "long rows": lambda x: x.reshape(2, -1)[:, :-5],
    "reversed": lambda x: x.reshape(10, 40, 100)[::-2, 1::3, ::-7].T,
    "broadcast": lambda x: np.broadcast_to(x[::3], (4, len(x[::3]))),
    "interleaved": lambda x: as_strided(x, (50, 60), (2 * 301, 2 * 207)),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_holds_its_own_elements_and_no_others(name):
    numbers = np.arange(40_000, dtype=np.uint16)
    view, memory = VIEWS[name](numbers), GlobalMemory()
    base = memory.map("x", view) - 2 * int(view.flat[0])
    members = set(view.ravel().tolist())
    for number in np.random.default_rng(0).choice(numbers, 300).tolist():
        if number in members:
            assert memory.load(base + 2 * number, np.uint16) == number
        else:
            with pytest.raises(Fault, match="load from element"):
                memory.load(base + 2 * number, np.uint16)
    assert_array_equal(memory.load(base + 2 * view.astype(np.int64), np.uint16), view)


@pytest.mark.parametrize("seed", range(6))
def test_loads_and_stores_agree_with_numpy(seed):
    """Runs that are long, short, unaligned, overlapping and masked, in pages old and new."""
    rng = np.random.default_rng(seed)
    array = rng.integers(0, 1 << 30, 1 << 19, np.int32)
    original, expected, memory = array.copy(), array.copy(), GlobalMemory()
    base, patterns = memory.map("x", array), PatternCache(4, scale=4)
    masks = [None, np.arange(16) < 12, np.arange(8)[:, None] > 2, rng.random((8, 16)) < 0.5]
    for _ in range(80):
        row_stride, stride = rng.choice([0, 5, 16, 1000, 60_000]), rng.choice([1, 1, -1, 3])
        at = rng.integers(16, 90_000) + np.arange(8)[:, None] * row_stride + np.arange(16) * stride
        mask = masks[rng.integers(4)]
        on = np.broadcast_to(True if mask is None else mask, at.shape)
        pattern, offset = patterns.find(at.astype(np.int32), mask)
        assert_array_equal(memory.load_pattern(pattern, base + offset, np.int32), expected[at] * on)
        values = rng.integers(0, 1 << 30, at.shape, np.int32)
        memory.store_pattern(pattern, base + offset, values)
        expected[at[on]] = values[on]
        assert_array_equal(memory.load(base + 4 * at, np.int32), expected[at])
    assert_array_equal(array, original)
    memory.commit()
    assert_array_equal(array, expected)


def test_an_op_reuses_its_pattern_wherever_it_starts():
    patterns, at = PatternCache(2, scale=2), np.arange(64, dtype=np.int32)
    (first, _), (second, origin) = patterns.find(at), patterns.find(at + 1000)
    assert second is first and origin == 2000
    assert patterns.find(at, at < 5)[0] is not first
