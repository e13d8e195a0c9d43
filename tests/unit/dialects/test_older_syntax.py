"""IR is printed in the syntax that it came in."""

import re

import pytest

import gfxlds
from gfxlds.dialects.syntax.downgrade import downgrade
from gfxlds.dialects.syntax.upgrade import upgrade
from gfxlds.target.releases import NEWEST, OLDEST, TRITON_3_7
from tests.support import ROOT, dump

OLDER = sorted((ROOT / "tests" / "older_dumps").glob("*.ttgir"))
TILE = "tensor<32x64xf16, #rows>"
POLICY = "cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_{}>"
LINES = {
    f"%x = amdg.buffer_load %p[%at] cacheModifier = cg stride = %n {{contiguity = 8 : i32}} : {TILE}": (  # noqa: E501
        f"%x = amdg.buffer_load %p[%at] stride = %n {{{POLICY.format('normal')}, "
        f"contiguity = 8 : i32}} : !tt.ptr<f16> -> {TILE}"
    ),
    "%x = tt.load %p, %m cacheModifier = cg evictionPolicy = evict_last : !tt.ptr<f16>": (
        f"%x = tt.load %p, %m {{{POLICY.format('last')}}} : !tt.ptr<f16>"
    ),
    "%p: !tt.ptr<f16, 4>": '%p: !tt.ptr<f16, "constant">',
    "rocdl.sched.barrier 0": "rocdl.sched.barrier none",
    "rocdl.sched.group.barrier 264, 1, 0": "rocdl.sched.group.barrier mfma_wmma|ds_read, 1, 0",
    "ttg.local_barrier": "ttg.barrier local",
    "#ttg.amd_wmma<{version = 3, warpsPerCTA = [2, 2], tilesPerWarp = [2, 1]}>": (
        "#ttg.amd_wmma<{version = 3, ctaLayout = {register = [[1, 0]], warp = [[0, 1], [2, 0]]}, "
        "rank = 2}>"
    ),
}


def ops_of(text):
    """Return the lines of the module, without locations and with every value named alike."""
    text = re.sub(r" loc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)", "", text)
    lines = re.sub(r"%[\w.#]+", "%", text).splitlines()
    return [line for line in lines if line and not line.startswith("#loc")]


@pytest.mark.parametrize(("old", "new"), LINES.items(), ids=range(len(LINES)))
def test_both_directions(old, new):
    assert upgrade(old)[0] == new
    assert downgrade(new, OLDEST.old_syntax) == old


@pytest.mark.parametrize("path", OLDER, ids=lambda path: path.stem)
def test_an_older_dump_is_printed_as_it_came(path):
    assert ops_of(gfxlds.print_module(gfxlds.parse(path))) == ops_of(path.read_text())


def test_choosing_the_rules_does_not_change_the_syntax():
    printed = gfxlds.print_module(gfxlds.parse(dump("gfx942/matmul_nn_fp16"), triton="3.7"))
    assert "!tt.ptr<f16> -> tensor" in printed and 'gfxlds.triton = "3.7"' in printed


def test_ir_that_was_reprinted_in_the_newest_syntax_stays_in_it():
    printed = gfxlds.print_module(gfxlds.parse(OLDER[0]), syntax=NEWEST)
    assert "update_tensor_descriptor" in printed
    assert gfxlds.print_module(gfxlds.parse(printed)) == printed


def test_what_a_release_cannot_express_is_kept():
    module = gfxlds.parse(dump("blog_gemm_swizzled_partitioned"))
    for release in OLDEST, TRITON_3_7:
        again = gfxlds.analyze(gfxlds.print_module(module, syntax=release), triton="3.9")
        assert again.weighted_cycles == gfxlds.analyze(module).weighted_cycles
