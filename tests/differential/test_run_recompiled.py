"""The corpus kernels under other compile options: new layouts, pipelines and ops, same answers."""

import random

import pytest

import gfxlds
from gfxlds.target import TARGETS
from tests.support import needs_triton, sweep
from tools.oracle import TritonRefused, call
from tools.references import LAUNCHES, check

pytestmark = needs_triton


def recompiled(seed, chip):
    """The name and TTGIR of a plain Triton kernel, compiled with random options."""
    from tools.corpus.kernels import GROUPS, cases

    plain = [
        (name, *case)
        for group in GROUPS
        for name, case in cases(group).items()
        if name in LAUNCHES and not case[0].is_gluon()
    ]
    rng = random.Random(seed)
    name, kernel, arguments, options = plain[seed * 7 % len(plain)]
    hint = rng.choice(["", "<2G", "?"])
    arguments = {
        key: value.removesuffix("<2G") + hint if str(value).startswith("*") else value
        for key, value in arguments.items()
    }
    options = options | {"num_warps": rng.choice([2, 4, 8]), "num_stages": rng.choice([1, 2, 3])}
    compiled = gfxlds.compile_kernel(kernel, arguments, target=chip, **options)
    return name, compiled.asm["ttgir"], compiled.metadata.shared


@pytest.mark.parametrize("seed", range(1, 1 + sweep(3, 102)))
@pytest.mark.parametrize("chip", TARGETS)
def test_a_recompiled_kernel_gives_the_same_answer(chip, seed):
    try:
        name, text, lds_bytes = call(
            "tests.differential.test_run_recompiled:recompiled", seed, chip
        )
    except TritonRefused:
        pytest.skip("Triton cannot compile this variant")
    if lds_bytes > TARGETS[chip].lds_bytes:
        pytest.skip("this variant does not fit in LDS")
    assert gfxlds.analyze(text).lds_bytes == lds_bytes
    assert gfxlds.verify(text).ok
    check(name, text, optimize=seed % 3 == 0)
