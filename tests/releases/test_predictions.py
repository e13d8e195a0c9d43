"""Offsets, instructions, barriers and wait counts, against the Triton that Python imports."""

import pytest

import gfxlds
from gfxlds.target.releases import nearest_release
from tests.release_cases import BARRIERS, WAITS
from tests.support import needs_triton, sweep
from tools import oracle
from tools.releases.comparison import differences, installed_version

pytestmark = needs_triton

SAMPLE = [
    "gfx942/atomic_tickets",
    "gfx950/cdna_matmul_nt_bf16_pointers",
    "gfx1250/async_copy_mbarrier",
    "gfx1250/blog_gemm_swizzled_partitioned",
]
BATCHES = sweep(1, 12)


@pytest.mark.parametrize("name", BARRIERS | WAITS)
def test_a_kernel_on_which_the_releases_differ(name):
    case, release = (BARRIERS | WAITS)[name], nearest_release(installed_version())
    if case.count_under(release) is None:
        pytest.skip(f"{release} has no such kernel")
    assert differences(gfxlds.print_module(gfxlds.parse(case.text), syntax=release)) == {}


@pytest.mark.parametrize("batch", range(BATCHES))
def test_the_corpus(batch):
    names = SAMPLE if BATCHES == 1 else oracle.call("tools.releases.dumps:names")[batch::BATCHES]
    found = {}
    for name, text in oracle.call("tools.releases.dumps:compile_all", names).items():
        try:
            found[name] = differences(text)
        except oracle.TritonRefused:  # an older release makes some TTGIR that it cannot lower
            continue
    assert len(found) >= len(names) // 2
    assert {name: figures for name, figures in found.items() if figures} == {}
