"""The LDS map and occupancy."""

import itertools
import json

import pytest

from gfxlds.allocation import trace
from gfxlds.analysis.ir.decisions import OFFSET, bytes_attribute
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.analysis.performance.occupancy import Occupancy, occupancy
from gfxlds.dialects import context
from gfxlds.dialects.syntax import parse_module, print_module
from gfxlds.passes.allocate_lds import AllocateLds
from gfxlds.report.lds_map import Gap, MapPeak, build_lds_map
from gfxlds.support.diagnostics import InputError, collecting
from gfxlds.support.plain import plain
from gfxlds.target import GFX1250
from tests.support import dump, sweep
from tools.generators.allocation import random_allocation_kernel

KERNEL = """\
#piece = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [64, 64]}>
#split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0,
                                  partitionLayout = #piece}>
!Split = !ttg.memdesc<128x64xf16, #split, #ttg.shared_memory, mutable>
!Piece = !ttg.memdesc<64x64xf16, #piece, #ttg.shared_memory, mutable>
tt.func @kernel() {
  %k = ttg.local_alloc : () -> !Split loc("k_tile"("attention.py":41:8))
  %v = ttg.local_alloc {alignment = 1024 : i32} : () -> !Piece
  ttg.local_dealloc %v : !Piece
  ttg.local_dealloc %k : !Split
  tt.return
}
"""

SPECIALIZED = """
tt.func @kernel() {
  ttg.warp_specialize()
  default { ttg.warp_yield }
  partition0() num_warps(4) { ttg.warp_return }
  partition1() num_warps(8) { ttg.barrier local
    ttg.warp_return
  } : () -> ()
  tt.return
}
"""


def allocated(text):
    module = parse_module(text)
    with collecting():
        AllocateLds().apply(context(), module)
    return module


def map_of(module):
    return build_lds_map(LdsKernel(module))


def test_a_row_tells_owner_padding_lifetime_and_partitions():
    k, v = map_of(allocated(KERNEL)).buffers
    assert (k.line, k.name, k.source_file, k.source_line) == (7, "k_tile", "attention.py", 41)
    assert (k.offsets, k.bytes, k.padding_bytes) == ((0, 65536), 9208, 1016)
    assert k.partitions == ((0,), (1,))
    assert (k.lifetime.first_line, k.lifetime.last_line) == (7, 10)
    assert (v.name, v.offsets, v.lifetime.last_line) == (None, (9216,), 9)


def test_gaps_have_causes_and_the_peak_has_owners():
    lds_map = map_of(allocated(KERNEL))
    assert lds_map.gaps == (Gap(9208, 8, "alignment"), Gap(18416, 47120, "partition"))
    assert lds_map.peak == MapPeak(2 * 9208 + 9200, 8, "kernel", (7, 8))
    assert lds_map.idle_bytes == 0


def test_steps_refer_to_rows_by_index():
    module = allocated(KERNEL)
    (placed,) = LdsKernel(module).frames
    last = [step for step in trace(placed.problem) if step.piece][-1]
    rows = {row.index: row for row in map_of(module).buffers}
    assert rows[last.piece.buffer].offsets[last.piece.sibling] == last.offset_bytes


def test_a_kernel_without_lds():
    lds_map = map_of(allocated("tt.func @kernel() { tt.return }"))
    assert (lds_map.lds_bytes, lds_map.buffers, lds_map.peak) == (0, (), None)


def test_worker_warps_reserve_bytes_and_count_towards_occupancy():
    lds_map = map_of(allocated(dump("gemm_warp_specialized_mbarrier").read_text()))
    assert [(row.kind, row.bytes) for row in lds_map.reserved] == [("warp-states", 4)]
    small = map_of(allocated(SPECIALIZED))
    assert (small.lds_bytes, small.occupancy.workgroups_per_wgp) == (12, 64 // (4 + 12))


def test_the_map_is_plain_json_and_survives_printing():
    module = allocated(print_module(parse_module(dump("noinline_call").read_text())))
    data = plain(map_of(module))
    assert json.loads(json.dumps(data)) == data
    reread = map_of(parse_module(print_module(module)))
    assert [list(row.offsets) for row in reread.buffers] == [r["offsets"] for r in data["buffers"]]


@pytest.mark.parametrize("seed", range(sweep(30, 300)))
def test_every_byte_has_an_owner_or_is_in_a_gap(seed):
    lds_map = map_of(allocated(random_allocation_kernel(seed)))
    owned = 0
    for row in (*lds_map.buffers, *lds_map.reserved):
        for base, offset in itertools.product(row.frame_offsets, row.offsets):
            owned |= (1 << row.bytes) - 1 << base + offset
    unowned = sum((1 << gap.bytes) - 1 << gap.offset for gap in lds_map.gaps)
    assert (owned ^ unowned) + 1 == 1 << lds_map.lds_bytes
    assert lds_map.idle_bytes >= 0


def test_the_map_needs_current_offsets():
    with pytest.raises(InputError, match="run allocate-lds first"):
        map_of(parse_module(KERNEL))
    module = allocated(KERNEL)
    _, v = (op for op in module.walk() if op.name == "ttg.local_alloc")
    v.attributes[OFFSET] = bytes_attribute(0)
    with pytest.raises(InputError, match=r"line 7 .* and .* line 8 .* overlap"):
        map_of(module)


@pytest.mark.parametrize(
    ("lds_bytes", "warps", "expected"),
    [
        (0, 4, Occupancy(16, "warps", 0, None)),
        (0, 1, Occupancy(64, "warps", 0, None)),
        (20480, 4, Occupancy(16, "warps", 20480, None)),
        (20481, 4, Occupancy(14, "lds", 22528, 1)),
        (71632, 4, Occupancy(4, "lds", 71680, 6096)),
        (163841, 8, Occupancy(1, "lds", 165888, 1)),
        (327690, 8, Occupancy(0, "lds", 329728, 10)),
    ],
)
def test_occupancy(lds_bytes, warps, expected):
    assert occupancy(lds_bytes, warps, GFX1250) == expected
