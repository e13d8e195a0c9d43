"""Offsets and LDS totals against Triton's, on the corpus and on random kernels."""

import json

import pytest

from gfxlds.analysis.kernel import LdsKernel
from gfxlds.dialects import context
from gfxlds.dialects.syntax import parse_module
from gfxlds.passes.allocate_lds import AllocateLds
from gfxlds.report.lds_map import build_lds_map
from gfxlds.support.diagnostics import collecting
from tests.differential.recorded import Recording
from tests.support import CORPUS, sweep
from tools.generators.allocation import random_allocation_kernel

TRITON = Recording("allocation")


def mapped(text, optimize=False):
    module = parse_module(text)
    with collecting():
        AllocateLds(optimize).apply(context(), module)
    return build_lds_map(LdsKernel(module))


def essentials(answer):
    rows = [[row["line"], row["offsets"], row.get("bytes")] for row in answer["buffers"]]
    return [answer["lds_bytes"], rows]


def ours(lds_map):
    """Triton's answer has a size only for a local_alloc."""
    rows = [
        [row.line, list(row.offsets), row.bytes if row.kind == "explicit" else None]
        for row in lds_map.buffers
    ]
    return [lds_map.lds_bytes, rows]


@pytest.mark.parametrize("path", sorted(CORPUS.glob("*/*.ttgir")), ids=lambda path: path.stem)
def test_corpus(path):
    expected = json.loads(path.with_suffix(".triton.json").read_text())
    lds_map = mapped(path.read_text())
    assert ours(lds_map) == essentials(expected)
    assert [row.op for row in lds_map.buffers] == [row["op"] for row in expected["buffers"]]


@pytest.mark.parametrize("seed", range(sweep(500, 1000)))
def test_random_kernel(seed):
    text = random_allocation_kernel(seed)
    assert ours(mapped(text)) == TRITON.ask(text, allocate_only=True, keep=essentials)


@pytest.mark.parametrize("seed", range(sweep(15, 200)))
def test_optimize_lies_between_the_bound_and_triton(seed):
    text = random_allocation_kernel(seed)
    tight = mapped(text, optimize=True)
    triton = mapped(text)
    assert tight.lower_bound_bytes <= tight.lds_bytes
    pairs = zip(tight.buffers, triton.buffers, strict=True)
    assert tight.lds_bytes <= triton.lds_bytes or any(new.bytes > old.bytes for new, old in pairs)
