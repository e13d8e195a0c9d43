"""Triton's assembler accepts every listing for gfx1250."""

import pytest

from gfxlds.execution.assembly import listing
from tests.proving import EVERY_DUMP, ROUND_TRIP, decided, random_accesses
from tests.support import dump, needs_triton, sweep
from tools.oracle import TritonRefused, call

pytestmark = needs_triton


def assemble(*listings):
    """The size of the object file."""
    return call("tools.oracle.assembler:assemble", "".join(map(str, listings)))


@pytest.mark.parametrize("path", EVERY_DUMP, ids=lambda path: path.stem)
def test_the_corpus_in_both_modes(path):
    listings = [listing(decided(path, optimize)) for optimize in (False, True)]
    instructions = sum(str(each).count("\n  ") for each in listings)
    assert assemble(*listings) >= 4 * instructions


def test_random_accesses():
    kernels = random_accesses(sweep(quick=60, full=1000))
    listings = [listing(decided(text, seed % 2 == 1)) for seed, text in kernels]
    assert any("2addr" in str(each) for each in listings)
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
    assert assemble(text)
    with pytest.raises(TritonRefused, match="error"):
        assemble(text.replace(right, wrong))
