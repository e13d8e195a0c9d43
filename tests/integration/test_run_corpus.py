"""Whole kernels against their numpy references."""

import pytest

import gfxlds
from tests.support import CORPUS, cdna_dumps, dump, dumps, sweep
from tools.references import LAUNCHES, check, copies, launch
from tools.references.launch import random_source, wide

RUNNABLE = sorted(set(LAUNCHES) - {"tr_misaligned"})


@pytest.mark.parametrize("name", RUNNABLE)
def test_matches_numpy(name):
    check(name)


@pytest.mark.parametrize(
    "name", sorted({*RUNNABLE[:: sweep(4, 1)], *(path.stem for path in dumps("cases"))})
)
def test_matches_numpy_when_optimized(name):
    check(name, optimize=True)


@pytest.mark.parametrize("depth", [0, 128])
def test_a_pipeline_that_never_fills_discards_its_unwritten_loads(depth):
    case = launch("matmul_split_k_atomic")
    a, b = case.args["a"][:, :depth].copy(), case.args["b"][:depth]
    gfxlds.run(dump("matmul_split_k_atomic"), case.grid, case.args | {"a": a, "b": b, "K": depth})
    assert (case.args["c"] == 77 + wide(a) @ wide(b)).all()


def test_every_dump_without_inline_assembly_has_a_reference():
    plain = {path.stem for path in CORPUS.glob("*/*.ttgir") if "inline_asm" not in path.read_text()}
    plain |= {f"{path.parent.name}/{path.stem}" for path in cdna_dumps()}
    assert plain == set(LAUNCHES)


def test_the_other_buffer_is_picked():
    case = copies.picked(random_source(), flag=0)
    gfxlds.run(dump("picked_buffer_lives"), case.grid, case.args)
    case.assert_outputs()


@pytest.mark.parametrize("name", sorted(LAUNCHES))
def test_a_reference_fails_if_nothing_ran(name):
    with pytest.raises(AssertionError):
        launch(name).assert_outputs()


def test_a_constant_zero_is_no_scale_for_wmma_but_a_loaded_one_is_tiny():
    text, outputs = dump("gemm_mxfp8").read_text(), []
    zero = "%zero = arith.constant dense<0> : tensor<128x8xi8, #linear>\n%cst = "
    constant = text.replace("%cst = ", zero, 1).replace("scale %lhs_scale_20", "scale %zero")
    for source, byte in ((constant, 0), (text, 127), (text, 0)):
        case = launch("gemm_mxfp8")
        case.args["a_scale"].view("u1")[...] = byte
        gfxlds.run(source, case.grid, case.args)
        outputs.append(wide(case.args["c"]))
    assert (outputs[0] == outputs[1]).all() and abs(outputs[2]).max() < 1e-20 < outputs[0].max()
