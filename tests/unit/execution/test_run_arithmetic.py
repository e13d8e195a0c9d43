"""Each elementwise op against Python's own numbers."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gfxlds.dialects.math import MATH
from tests.kernels import TYPE_NAMES, evaluate
from tools.references.launch import BF16, E4M3, E5M2, F16, F32, F64

INF, NAN = math.inf, math.nan


def integer_pairs(bits):
    """All pairs of eight awkward numbers, none of them zero."""
    top = 1 << bits - 1
    numbers = [1, -1, 3, -7, 5, top - 1, -top, top // 3]
    return np.array(list(itertools.product(numbers, numbers)), f"int{bits}").T


def toward_zero(a, b):
    return math.trunc(Fraction(a, b))


SIGNED = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divsi": toward_zero,
    "remsi": lambda a, b: a - b * toward_zero(a, b),
    "ceildivsi": lambda a, b: math.ceil(Fraction(a, b)),
    "floordivsi": operator.floordiv,
    "minsi": min,
    "maxsi": max,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "shli": operator.lshift,
    "shrsi": operator.rshift,
}
UNSIGNED = {
    "divui": operator.floordiv,
    "remui": operator.mod,
    "ceildivui": lambda a, b: math.ceil(Fraction(a, b)),
    "minui": min,
    "maxui": max,
    "shrui": operator.rshift,
}


@pytest.mark.parametrize("bits", [8, 32, 64])
@pytest.mark.parametrize("name", [*SIGNED, *UNSIGNED, "mulhiui"])
def test_integer_op(name, bits):
    a, b = integer_pairs(bits)
    b = b & bits - 1 if name.startswith("sh") else b
    function = (SIGNED | UNSIGNED).get(name, lambda x, y: x * y >> bits)
    read = [
        array.tolist() if name in SIGNED else array.view(f"uint{bits}").tolist() for array in (a, b)
    ]
    dialect = "tt" if name == "mulhiui" else "arith"
    found = evaluate(f"%r = {dialect}.{name} %a, %b : [64xi{bits}]", [a, b], f"uint{bits}")
    assert found.tolist() == [function(x, y) % (1 << bits) for x, y in zip(*read)]


@pytest.mark.parametrize(("name", "reading"), [("mulsi", np.int64), ("mului", np.uint64)])
def test_extended_product(name, reading):
    a, b = (array.copy().view(reading) for array in integer_pairs(64))
    low, high = (
        evaluate(f"{results} = arith.{name}_extended %a, %b : [64xi64]", [a, b], dtype).tolist()
        for results, dtype in (("%r, %high", np.uint64), ("%low, %r", reading))
    )
    products = [x * y for x, y in zip(a.tolist(), b.tolist())]
    assert [x + (y << 64) for x, y in zip(low, high)] == products


@pytest.mark.parametrize("predicate", "eq ne slt sle sgt sge ult ule ugt uge".split())  # noqa: SIM905
def test_integer_comparison(predicate):
    a, b = integer_pairs(16)
    body = f"""%m = arith.cmpi {predicate}, %a, %b : [64xi16]
        %r = arith.extui %m : [64xi1] to [64xi8]"""
    modulus = (lambda n: n % 65536) if predicate[0] == "u" else int
    relation = getattr(operator, predicate[-2:])
    expected = [relation(modulus(x), modulus(y)) for x, y in zip(a.tolist(), b.tolist())]
    assert evaluate(body, [a, b], np.int8).tolist() == expected


@pytest.mark.parametrize(
    ("predicate", "when"),  # less, equal, greater, unordered
    {
        "false": "0000", "oeq": "0100", "ogt": "0010", "oge": "0110", "olt": "1000", "ole": "1100",
        "one": "1010", "ord": "1110", "ueq": "0101", "ugt": "0011", "uge": "0111", "ult": "1001",
        "ule": "1101", "une": "1011", "uno": "0001", "true": "1111",
    }.items(),
)  # fmt: skip
def test_float_comparison(predicate, when):
    a, b = np.array([[1, -0.0, INF, NAN], [2, 0.0, 3, 1]], BF16)
    body = f"""%m = arith.cmpf {predicate}, %a, %b : [4xbf16]
        %r = arith.extui %m : [4xi1] to [4xi8]"""
    assert "".join(map(str, evaluate(body, [a, b], np.int8))) == when


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("arith.addi", [0, -1, -1, 0]),
        ("arith.maxsi", [0, 0, 0, -1]),
        ("arith.maxui", [0, -1, -1, -1]),
        ("arith.cmpi slt,", [0, 0, -1, 0]),
        ("arith.cmpi ult,", [0, -1, 0, 0]),
    ],
)
def test_a_true_i1_is_minus_one(op, expected):
    body = f"""%x = arith.trunci %a : [4xi8] to [4xi1]
        %y = arith.trunci %b : [4xi8] to [4xi1]
        %z = {op} %x, %y : [4xi1]
        %r = arith.extsi %z : [4xi1] to [4xi8]"""
    assert evaluate(body, np.int8([[2, 0, 3, 1], [0, 1, 4, -1]]), np.int8).tolist() == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [("divsi", [8, -8, 2, 3]), ("divui", [8, -6, 2, 3]), ("remsi", [7, -7, 0, 1])],
)
def test_division_by_zero_gives_what_the_chips_code_does(name, expected):
    """Its estimate of the quotient is x - 1, or 0 for 0, and both of its corrections add 1."""
    operands = np.int32([[7, -7, 0, 7], [0, 0, 0, 2]])
    assert evaluate(f"%r = arith.{name} %a, %b : [4xi32]", operands, np.int32).tolist() == expected


@pytest.mark.parametrize(("name", "expected"), [("shli", [8, 16]), ("shrui", [8, 4])])
def test_a_shift_uses_the_low_bits_of_its_amount(name, expected):
    operands = np.int32([[8, 8], [32, 33]])
    assert evaluate(f"%r = arith.{name} %a, %b : [2xi32]", operands, np.int32).tolist() == expected


def cast(op, source, values, result, suffix=""):
    values = np.array(values, source)
    types = [f"[{values.size}x{TYPE_NAMES[np.dtype(dtype).name]}]" for dtype in (source, result)]
    arrow = " -> " if op.startswith("tt.") else " to "
    return evaluate(f"%r = {op} %a{suffix} : {arrow.join(types)}", [values], result)


RTNE, RTZ = ", rounding = rtne", ", rounding = rtz"
CASTS = [
    ("arith.extsi", np.int8, [-1, 127], np.int64, "", [-1, 127]),
    ("arith.extui", np.int8, [-1, 127], np.int64, "", [255, 127]),
    ("arith.trunci", np.int32, [0x1FF, 0x17F], np.int8, "", [-1, 127]),
    ("arith.uitofp", np.int32, [-1, 5], F64, "", [2**32 - 1, 5]),
    ("arith.sitofp", np.int32, [-3, 2**24 + 2**16 + 1], BF16, "", [-3, 2**24 + 2**17]),
    ("arith.fptosi", F32, [-2.9, 2.9, 3e9, NAN], np.int32, "", [-2, 2, 2**31 - 1, 0]),
    ("arith.fptosi", F64, [1e30, -1e30], np.int64, "", [2**63 - 1, -(2**63)]),
    ("arith.fptoui", F32, [3e9, 0.9], np.uint32, "", [3_000_000_000, 0]),
    ("arith.truncf", F32, [1 + 2**-8, 1 + 3 * 2**-8], BF16, "", [1, 1 + 2**-6]),
    ("arith.truncf", F64, [1 + 2**-8 + 2**-40, NAN], BF16, "", [1 + 2**-7, NAN]),
    ("arith.truncf", F64, [1e300, -INF], BF16, "", [INF, -INF]),
    ("arith.truncf", F32, [65519, 65520], F16, "", [65504, INF]),
    ("tt.fp_to_fp", F32, [1e6, -1 - 2**-10 * 1.9], F16, RTZ, [65504, -1 - 2**-10]),
    ("tt.fp_to_fp", F32, [17, 19, 500, -1e9], E4M3, RTNE, [16, 20, 448, -448]),
    ("tt.fp_to_fp", F32, [NAN, INF, 2**-10, 2**-10 * 1.1], E4M3, RTNE, [NAN, NAN, 0, 2**-9]),
    ("tt.fp_to_fp", BF16, [1e6, -INF], E5M2, RTNE, [57344, NAN]),
    ("tt.fp_to_fp", F16, [1.49, -1.99], E5M2, RTZ, [1.25, -1.75]),
    ("tt.fp_to_fp", E4M3, [448, 2**-9], F16, "", [448, 2**-9]),
    ("tt.bitcast", F32, [1, -2], np.uint32, "", [0x3F800000, 0xC0000000]),
]


@pytest.mark.parametrize(("op", "source", "values", "result", "suffix", "expected"), CASTS)
def test_cast(op, source, values, result, suffix, expected):
    found = cast(op, source, values, result, suffix)
    assert_array_equal(found if found.dtype.kind in "iu" else found.astype(F64), expected)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("arith.minnumf %a, %b", [2, 1, -7, 2]),
        ("arith.maxnumf %a, %b", [2, 1, 4, 5]),
        ("arith.minimumf %a, %b", [NAN, NAN, -7, 2]),
        ("arith.maximumf %a, %b", [NAN, NAN, 4, 5]),
        ("arith.remf %a, %b", [NAN, NAN, -3, 1]),
        ("math.powf %a, %b", [NAN, 1, 2401, 25]),
        ("math.copysign %b, %a", [2, NAN, -4, 2]),
        ("math.atan2 %a, %b", [NAN, NAN, math.atan2(-7, 4), math.atan2(5, 2)]),
        ("math.fma %a, %b, %b", [NAN, NAN, -24, 12]),
        ("tt.clampf %a, %b, %b, propagateNan = none", [2, 1, 4, 2]),
        ("tt.clampf %a, %b, %b, propagateNan = all", [NAN, NAN, 4, 2]),
    ],
)
def test_float_op(op, expected):
    found = evaluate(f"%r = {op} : [4xf32]", F32([[NAN, 1, -7, 5], [2, NAN, 4, 2]]), F32)
    assert_array_equal(found, F32(expected))


def test_f64_fma_rounds_once():
    a = F64([1 + 2**-40, 3])
    assert evaluate("%r = math.fma %a, %a, %b : [2xf64]", [a, -a * a], F64).tolist() == [2**-80, 0]


UNARY = {
    "absf": abs,
    "round": lambda x: math.floor(x + 0.5),
    "roundeven": round,
    "rsqrt": lambda x: x**-0.5,
}


@pytest.mark.parametrize(
    "name", [op.name[5:] for op in MATH.operations if {"operand", "fastmath"} <= set(dir(op))]
)
def test_real_function(name):
    x, function = F32([0.125, 0.5, 0.75, 1]), UNARY.get(name) or getattr(math, name)
    found = evaluate(f"%r = math.{name} %a : [4xf32]", [x], F32)
    assert_allclose(found, [function(number) for number in x.tolist()], 1e-7)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("absi", [0, 1, 12, 5]),
        ("ctlz", [32, 0, 28, 0]),
        ("cttz", [32, 0, 2, 0]),
        ("ctpop", [0, 32, 2, 31]),
    ],
)
def test_bit_function(name, expected):
    x = np.int32([0, -1, 12, -5])
    assert evaluate(f"%r = math.{name} %a : [4xi32]", [x], np.int32).tolist() == expected


@pytest.mark.parametrize(
    ("symbol", "inputs", "expected"),
    [
        ("__ocml_erfinv_f64", [F64([math.erf(-0.3), math.erf(1e-20)])], F64([-0.3, 1e-20])),
        ("__ocml_lgamma_f64", [F64([5, 0])], F64([math.log(24), INF])),
        ("__ocml_ldexp_f32", [F32([3, 1]), np.int32([2, -1])], F32([12, 0.5])),
        ("__ocml_ilogb_f32", [F32([8, 0.3])], np.int32([3, -2])),
        ("__ocml_isnan_f32", [F32([NAN, 1])], np.int32([1, 0])),
        ("__ocml_nextafter_f32", [F32([1, 1]), F32([2, 0])], F32([1 + 2**-23, 1 - 2**-24])),
        ("__triton_hip_llrint", [F32([2.5, -3.5])], np.int64([2, -4])),
        ("__ockl_clz_u64", [np.int64([1, -1])], np.int64([63, 0])),
    ],
)
def test_library_function(symbol, inputs, expected):
    *takes, gives = [f"[2x{TYPE_NAMES[array.dtype.name]}]" for array in (*inputs, expected)]
    body = (
        f"%r = tt.extern_elementwise {', '.join(['%a', '%b'][: len(inputs)])} "
        f'{{libname = "", libpath = "", pure = true, symbol = "{symbol}"}} '
        f": ({', '.join(takes)}) -> {gives}"
    )
    assert_allclose(evaluate(body, inputs, expected.dtype), expected, 1e-14)
