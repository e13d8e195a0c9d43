"""The analyses compute with integers as the running kernel does."""

import itertools

import numpy as np
import pytest

from gfxlds.analysis.ir.control_flow import constant_trips
from gfxlds.analysis.ir.integers import INTEGER_OPS
from gfxlds.analysis.ir.scalars import Evaluator
from gfxlds.dialects.syntax import parse_module
from tests.kernels import evaluate, kernel

CASTS = ("arith.ext", "arith.trunc", "arith.index")
BINARY = sorted(op.name for op in INTEGER_OPS if not op.name.startswith((*CASTS, "arith.cmpi")))
PREDICATES = ["eq", "ne", *(s + order for s in "su" for order in ("lt", "le", "gt", "ge"))]


def ops_of(body):
    (function,) = parse_module(kernel("", body)).ops
    return list(function.body.block.ops)[:-1]


def first_value(body):
    return Evaluator().value(ops_of(body)[-1].results[0])


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("name", BINARY + [f"arith.cmpi {name}," for name in PREDICATES])
def test_the_first_iteration_agrees_with_a_run(name, bits):
    def body(type, truth):
        if "cmpi" in name:
            return f"%t = {name} %a, %b : {type}\n%r = arith.extui %t : {truth} to {type}"
        return f"%r = {name} %a, %b : {type}"

    largest = 2 ** (bits - 1) - 1
    rights = (1, 2, 3, bits - 1) if ".sh" in name else (-7, 2, 3, largest)
    pairs = list(itertools.product((-7, -1, 5, largest), rights))
    inputs = [np.array(side, f"int{bits}") for side in zip(*pairs)]
    ran = evaluate(body(f"[16xi{bits}]", "[16xi1]"), inputs, f"int{bits}")
    constants = "%a = arith.constant {} : {type}\n%b = arith.constant {} : {type}\n"
    texts = [constants.format(*pair, type=f"i{bits}") + body(f"i{bits}", "i1") for pair in pairs]
    assert list(map(first_value, texts)) == ran.tolist()


@pytest.mark.parametrize(
    ("constant", "op", "expected"),
    [
        ("-1 : i8", "arith.extui %a : i8 to i32", 255),
        ("true", "arith.extsi %a : i1 to i32", -1),
        ("4294967298 : i64", "arith.trunci %a : i64 to i32", 2),
        ("0 : i32", "arith.divsi %a, %a : i32", 0),
        ("2147483647 : i32", "arith.shli %a, %a : i32", 0),
    ],
)
def test_casts_keep_to_their_widths_and_the_undefined_is_zero(constant, op, expected):
    assert first_value(f"%a = arith.constant {constant}\n%r = {op}") == expected


@pytest.mark.parametrize(
    ("keyword", "upper", "step", "trips"),
    [("", 7, 2, 4), ("", -2, 2, 0), ("unsigned", -2, 2, 2**31 - 1), ("", 7, 0, None)],
)
def test_constant_trips(keyword, upper, step, trips):
    *_, loop = ops_of(f"""%lower = arith.constant 0 : i32
        %upper = arith.constant {upper} : i32
        %step = arith.constant {step} : i32
        scf.for {keyword} %i = %lower to %upper step %step : i32 {{}}""")
    assert constant_trips(loop) == trips
