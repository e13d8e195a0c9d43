"""Tuned kernels against Triton 3.9.0: it takes them, and gives the addresses that were priced."""

import functools

import pytest

import gfxlds
from gfxlds.advice.tuning.dot_classes import scale_encoding
from gfxlds.advice.tuning.gluon import IMPORT, gluon_of
from gfxlds.layout.registers import Wmma
from gfxlds.layout.shared import Padded, Partitioned, SharedLinear, Swizzled
from tests.cost_reference import reference_cycles
from tests.differential.recorded import Recording
from tests.support import dump, dumps, sweep
from tools.generators.accesses import random_access_kernel
from tools.generators.tuning import KERNELS

TRITON = Recording("tuning")
COMPILING = "tools.oracle.compiling"
OPS = ("ttg.local_alloc", "ttg.local_load", "ttg.local_store", "ttg.convert_layout")
VARIED = ["gemm_mxfp4", "matmul_batched_3d", "memdesc_views", "tdm_cluster_of_four"]
ABORTED_ONCE = [31, 33, 138]
"""A slice of a partitioned buffer in a cluster; a transposed slice of shared_linear, twice."""


@functools.cache
def tuned(name):
    return gfxlds.tune(KERNELS.get(name) or dump(name), fewest_cycles=True, build=False)


def tritons(answer):
    rows = [row for row in answer["accesses"] if row["op"] in OPS]
    return [answer["lds_bytes"], *([*reference_cycles(row["addresses"])] for row in rows)]


def ours(report):
    rows = [row for row in report.accesses if row.op in OPS]
    return [report.lds_bytes, *([row.bank_cycles, row.cycles] for row in rows)]


@pytest.mark.parametrize("name", KERNELS)
def test_a_small_kernel_costs_what_was_predicted(name):
    tuning = tuned(name)
    found = TRITON.ask(tuning.ttgir, addresses=True, keep=tritons)
    # The oracle takes a function's arguments to be 0, so it cannot see where a passed buffer lies.
    compared = slice(1 if name == "called" else None)
    assert found[compared] == ours(tuning.after)[compared]


@pytest.mark.parametrize("seed", sweep([*range(12), *ABORTED_ONCE], range(400)))
def test_a_random_access_costs_what_was_predicted(seed):
    tuning = gfxlds.tune(random_access_kernel(seed), fewest_cycles=True, build=False)
    assert TRITON.ask(tuning.ttgir, addresses=True, keep=tritons) == ours(tuning.after)


@pytest.mark.parametrize("name", sweep(VARIED, [path.stem for path in dumps()]))
def test_a_dump_compiles_as_it_is_written(name):
    tuning = tuned(name)
    assert TRITON.call(f"{COMPILING}:lds_bytes", tuning.ttgir) == tuning.after.lds_bytes
    assert TRITON.ask(tuning.ttgir, addresses=True, keep=tritons) == ours(tuning.after)


@pytest.mark.parametrize(
    "name",
    ["gfx950/gluon_direct_no_padding", "gfx950/gluon_mxfp4", "gfx942/gluon_transpose_padded"],
)
def test_a_cdna_dump_compiles_to_the_predicted_instructions(name):
    def issued(answer):
        return [row["instructions"] for row in answer["accesses"] if row["op"] in OPS]

    tuning = tuned(name)
    assert TRITON.call(f"{COMPILING}:lds_bytes", tuning.ttgir) == tuning.after.lds_bytes
    ours = [row.instructions for row in tuning.after.accesses if row.op in OPS]
    assert TRITON.ask(tuning.ttgir, keep=issued) == ours


def figures(compiled):
    """The LDS that Triton gave a kernel, and the hot loop of the TTGIR that it compiled."""
    report = gfxlds.analyze(compiled["ttgir"])
    return [compiled["lds_bytes"], report.hot_loop.cycles, report.hot_loop.instructions]


@pytest.mark.parametrize("name", ["blog_gemm_standard_padded", "naive_gemm_no_padding"])
def test_the_gluon_in_the_articles_gemm_compiles_to_the_predicted_figures(name):
    tuning, hot = tuned(name), tuned(name).after.hot_loop
    parameters = {"MMA": "acc_layout", "SA": "a_ring_layout", "SB": "b_ring_layout"}
    found = TRITON.call(f"{COMPILING}:with_layouts", name, tuning.gluon, parameters, keep=figures)
    assert found == [tuning.after.lds_bytes, hot.ideal_cycles, hot.instructions]
    assert hot.instructions["tensor_load_to_lds"] == 2


@pytest.mark.parametrize("name", ["matmul_descriptor", "blog_gemm_standard_padded"])
def test_the_kernel_override_loads_the_tuned_text(name):
    tuning, hot = tuned(name), tuned(name).after.hot_loop
    found = TRITON.call(f"{COMPILING}:overridden", name, tuning.ttgir, keep=figures)
    assert found == [tuning.after.lds_bytes, hot.cycles, hot.instructions]
    assert found[0] != tuning.before.lds_bytes


PIECE = Padded.in_order(((64, 8),), (1, 0), (16, 64))
STEPS = Padded.in_order(((64, 8),), (1, 0), (64, 64)).offset


@pytest.mark.parametrize(
    ("encoding", "workgroups"),
    [
        (Swizzled(8, 2, 4, (0, 1)), 1),
        (Swizzled(8, 2, 4, (1, 0), ((1, 0),)), 2),
        (Padded(((32, 8), (512, 16)), STEPS[::-1], (), 2), 1),
        (Padded.in_order(((64, 8),), (1, 0), (64, 64), ((1, 0),)), 2),
        (Padded.in_order(((64, 8),), (1, 0), (64, 64), ((0, 0),)), 2),
        (SharedLinear((*STEPS[:-1], (32, 8))), 1),
        (SharedLinear((*STEPS[:-2], (16, 8)), ((32, 0),)), 2),
        (Partitioned(2, 2, 0, PIECE), 1),
    ],
    ids=str,
)
def test_gluon_gives_back_the_encoding(encoding, workgroups):
    source = (
        f"from triton.experimental import gluon\n{IMPORT}\n"
        f"layout = gl.constexpr({gluon_of(encoding)})\n"
        "@gluon.jit\ndef kernel():\n"
        "    gl.allocate_shared_memory(gl.float16, [64, 64], layout)._keep_alive()\n"
    )

    def allocated(compiled):
        ops = gfxlds.parse(compiled["ttgir"]).walk()
        (alloc,) = (op for op in ops if op.name == "ttg.local_alloc")
        return str(alloc.result.type.memdesc.encoding)

    found = TRITON.call(
        f"{COMPILING}:from_source", source, {"num_ctas": workgroups}, keep=allocated
    )
    assert found == str(encoding)


@pytest.mark.parametrize("operand", [0, 1])
@pytest.mark.parametrize("rows", [16, 32])
@pytest.mark.parametrize(
    ("register", "warp"),
    [((), ((0, 1), (1, 0))), (((0, 2), (0, 4), (1, 0)), ((2, 4), (0, 1)))],
)
def test_scales_lie_where_triton_wants_them(operand, rows, register, warp):
    wmma, shape = Wmma(3, True, register, warp, (rows, 16, 128)), (256, 8)
    found = TRITON.call(f"{COMPILING}:scale_bases", gluon_of(wmma), operand, shape)
    bases = scale_encoding(wmma, operand, shape).bases.values()
    assert found == [[list(basis) for basis in level] for level in bases]
