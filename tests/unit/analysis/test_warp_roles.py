"""Worker warps are numbered as Triton 3.9's `tritongpu-allocate-warp-groups` numbers them."""

import pytest

from gfxlds.analysis.ir.warp_roles import first_warps
from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects import ttg
from gfxlds.dialects.syntax import parse_module


def warp_specialize(sizes, attributes=""):
    partitions = " ".join(
        f"partition{index}() num_warps({size}) {{ ttg.warp_return }}"
        for index, size in enumerate(sizes)
    )
    return (
        f"ttg.warp_specialize() {attributes} default {{ ttg.warp_yield }} {partitions} : () -> ()"
    )


def numbering(*forks):
    body = "\n".join(forks)
    module = parse_module(
        f'module attributes {{"ttg.num-warps" = 4 : i32}} {{ tt.func @k() {{ {body} tt.return }} }}'
    )
    ops = (op for op in module.walk() if isinstance(op, ttg.WarpSpecializeOp))
    return [list(first_warps(op)) for op in ops], LdsKernel(module).warps


@pytest.mark.parametrize(
    ("sizes", "starts", "total"),
    [
        ([[1, 2]], [[6, 4]], 8),
        ([[1, 1, 2]], [[6, 7, 4]], 8),
        ([[1, 1]], [[6, 7]], 8),  # the two idle warps make a larger partition, which goes first
        ([[1, 8, 4]], [[18, 4, 12]], 20),
        ([[1, 2], [8]], [[10, 8], [4]], 12),
        ([[1], [8, 8, 4]], [[22], [4, 12, 20]], 24),
    ],
)
def test_the_largest_partition_comes_first_in_whole_warp_groups(sizes, starts, total):
    assert numbering(*map(warp_specialize, sizes)) == (starts, total)


def test_stated_first_warps_are_kept():
    fork = warp_specialize([2, 2], "attributes {warpGroupStartIds = array<i32: 6, 4>}")
    assert numbering(fork) == ([[6, 4]], 8)
