"""Async copies, waits, indexed accesses and 4-bit loads: legality and counts, against Triton's."""

from collections import Counter
from contextlib import suppress

import pytest

import gfxlds
from gfxlds.analysis.ir.decisions import outstanding
from gfxlds.analysis.triton import copies
from gfxlds.dialects.common import position_of
from gfxlds.execution.assembly import listing
from gfxlds.target.copies import atomic_mnemonics
from gfxlds.target.record import GFX12
from tests.differential.recorded import Recording
from tests.proving import decided
from tests.support import dump, needs_triton, sweep
from tools.generators import lanes
from tools.generators.tdm import random_tdm_kernel
from tools.oracle import TritonRefused, call

TRITON = Recording("lanes")


def counted(found):
    """By line, a wait's count or the number of each instruction."""
    return {
        line: issued[0][1] if issued[0][0] == "wait" else Counter(name for name, _ in issued)
        for line, issued in found.items()
    }


def wait_counts(report):
    waits = (op for op in report.module.walk() if isinstance(op, copies.WaitOp))
    return {str(position_of(op).line): outstanding(op) for op in waits}


def predicted(report):
    found = wait_counts(report)
    for row in report.accesses:
        issued = dict(row.instructions)
        for copy in row.copies:
            issued |= copy.instructions
        found[str(row.line)] = {"atomic": sum(issued.values())} if "atomic" in row.op else issued
    return found


@pytest.mark.parametrize("seed", range(sweep(30, 400)))
@pytest.mark.parametrize("kind", ["async", "pointer", "indexed", "repack"])
def test_a_random_op_is_refused_or_counted_as_by_triton(kind, seed):
    text = getattr(lanes, f"random_{kind}_kernel")(seed)
    report = gfxlds.analyze(text)
    try:
        triton = TRITON.call("tools.oracle.copies:copies_in", text, keep=counted)
    except TritonRefused:
        assert report.has_errors
    else:
        assert not report.has_errors
        assert predicted(report) == triton


def assert_waits_agree(text):
    triton = TRITON.call("tools.oracle.copies:wait_counts", text)
    assert triton
    assert wait_counts(gfxlds.analyze(text)) == {line: min(n, 63) for line, n in triton.items()}


@pytest.mark.parametrize("seed", range(sweep(40, 500)))
def test_waits_in_random_control_flow(seed):
    text = lanes.random_wait_kernel(seed)
    try:
        assert_waits_agree(text)
    except TritonRefused:
        # Triton follows a token round a loop for ever if no instruction lies on the way.
        assert "scf.for" in text
        assert wait_counts(gfxlds.analyze(text))


@pytest.mark.parametrize(
    "name",
    [
        "blog_gemm_swizzled_partitioned",
        "decode_gqa_triple_buffered",
        "decode_paged_gather",
        "gemm_async_copy_swizzled",
        "gemm_warp_pipelined",
        "matmul_descriptor",
        "matmul_nt_bf16",
        "matmul_persistent",
    ],
)
def test_waits_in_real_kernels(name):
    assert_waits_agree(dump(name).read_text())


@needs_triton
def test_random_copies_and_every_atomic_assemble():
    kinds = (lanes.random_async_kernel, lanes.random_indexed_kernel)
    texts = [generate(seed) for generate in kinds for seed in range(sweep(60, 200))]
    texts += [random_tdm_kernel(seed).text for seed in range(sweep(30, 200))]
    listings = []
    for text in texts:
        with suppress(gfxlds.InputError):  # a subslice that cuts through a swizzle
            listings.append(str(listing(decided(text))))
    assert any("cluster_load_async" in each for each in listings)
    for mnemonic in set(atomic_mnemonics(GFX12)) - {GFX12.compare_and_swap}:
        data = "v[2:3]" if mnemonic.endswith("64") else "v2"
        listings.append(f"{mnemonic} {f'{data}, ' * ('_rtn_' in mnemonic)}v0, {data}\n")
    assert call("tools.oracle.assembler:assemble", "".join(listings))
