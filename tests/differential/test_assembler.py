"""Triton's assembler accepts every listing, for its chip."""

import pytest

from gfxlds.execution.assembly import listing
from gfxlds.target import GFX942, GFX950, TARGETS
from tests.proving import EVERY_DUMP, ROUND_TRIP, decided, random_accesses
from tests.support import cdna_dumps, dump, needs_triton, sweep
from tools.generators.lanes import random_direct_kernel, random_indexed_kernel
from tools.oracle import TritonRefused, call

pytestmark = needs_triton


def assemble(*listings):
    """The size of the object file."""
    return call("tools.oracle.assembler:assemble", "".join(map(str, listings)), listings[0].target)


@pytest.mark.parametrize(
    "path", EVERY_DUMP + cdna_dumps(), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_the_corpus_in_both_modes(path):
    listings = [listing(decided(path, optimize)) for optimize in (False, True)]
    instructions = sum(str(each).count("\n  ") for each in listings)
    assert assemble(*listings) >= 4 * instructions


@pytest.mark.parametrize("chip", TARGETS.values(), ids=list(TARGETS))
def test_random_accesses(chip):
    kernels = random_accesses(sweep(quick=60, full=1000), chip)
    listings = [listing(decided(text, seed % 2 == 1)) for seed, text in kernels]
    assert any("offset1:" in str(each) for each in listings)
    assert assemble(*listings)


@pytest.mark.parametrize("chip", [GFX950, GFX942], ids=lambda chip: chip.name)
def test_random_direct_loads_and_atomics(chip):
    seeds, generators = range(sweep(60, 500)), (random_direct_kernel, random_indexed_kernel)
    listings = [listing(decided(each(seed, chip))) for each in generators for seed in seeds]
    text = "".join(map(str, listings))
    assert all(each in text for each in ("offen lds", "global_load_lds", "bpermute", "wrxchg"))
    assert assemble(*listings)


def test_more_data_than_there_are_registers():
    assert assemble(listing(decided(dump("blog_attention_fwd_d256"), transposed_loads=False)))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("v[4:7]", "v[5:8]"),
        ("v[4:7]", "v[260:263]"),
        ("offset:2304", "offset:65536"),
        ("ds_load_b128", "ds_read_b64_tr_b16"),
    ],
    ids=["odd tuple", "high VGPR", "large offset", "another chip's mnemonic"],
)
def test_the_assembler_can_refuse(right, wrong):
    text = str(listing(decided(ROUND_TRIP)))
    assert call("tools.oracle.assembler:assemble", text, "gfx1250")
    with pytest.raises(TritonRefused, match="error"):
        call("tools.oracle.assembler:assemble", text.replace(right, wrong), "gfx1250")
