"""Register encodings against Triton's linear layouts, basis for basis, on tensors of any size."""

import random

import pytest

from gfxlds.advice.tuning.gluon import gluon_of
from gfxlds.layout.registers import register_layout
from gfxlds.target import GFX950, GFX1250
from tests.differential.recorded import Recording
from tests.support import sweep
from tools.generators.registers import (
    UNSWIZZLED_KINDS,
    random_encoding,
    random_launch,
    random_shape,
)
from tools.oracle import digest

TRITON = Recording("encodings")
BATCH = 100


def draw(rng, chip):
    shape = random_shape(rng, min_bits=1, max_bits=rng.choice((6, 14)))
    return random_encoding(rng, shape, random_launch(rng, chip=chip), UNSWIZZLED_KINDS), shape


@pytest.mark.parametrize("seed", range(sweep(quick=5, full=100)))
@pytest.mark.parametrize("chip", [GFX1250, GFX950], ids=lambda chip: chip.name)
def test_random_encodings_have_tritons_bases(chip, seed):
    rng = random.Random(seed)
    cases = [draw(rng, chip) for _ in range(BATCH)]
    questions = [(gluon_of(encoding), shape) for encoding, shape in cases]
    theirs = TRITON.call(
        "tools.oracle.layouts:register_bases", questions, keep=lambda found: [*map(digest, found)]
    )
    for (encoding, shape), expected in zip(cases, theirs, strict=True):
        layout = register_layout(encoding, shape)
        assert digest([*map(layout.bases, layout.in_dims)]) == expected, f"{encoding} at {shape}"
