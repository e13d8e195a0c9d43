"""Narrow floats, chip by chip. docs/hardware.md has the source of each expected value."""

import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gfxlds
from gfxlds.execution.runtime.numbers import round_to_nearest
from tests.kernels import TYPE_NAMES, evaluate, kernel
from tools.references.launch import BF16, E4M3, E5M2, F16, F32, F64

INF, NAN = math.inf, math.nan
E4M3_FNUZ, E5M2_FNUZ = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz
CHIPS = ["gfx942", "gfx950", "gfx1250"]

TO_FP8 = """\
%zeros = arith.constant dense<0.0> : [4xf32]
%fp8 = tt.fp_to_fp %zeros, rounding = rtne : [4xf32] -> [4xf8E4M3FN]
%bits = tt.bitcast %fp8 : [4xf8E4M3FN] -> [4xi8]
"""


def name_of(dtype):
    return TYPE_NAMES[np.dtype(dtype).name]


def converted(chip, values, source, result, rounding="rtne"):
    count, how = len(values), f", rounding = {rounding}" if rounding else ""
    body = f"%r = tt.fp_to_fp %a{how} : [{count}x{name_of(source)}] -> [{count}x{name_of(result)}]"
    return evaluate(body, [np.array(values, source)], result, chip=chip).astype(F64)


@pytest.mark.parametrize("source", [F32, F16, BF16])
@pytest.mark.parametrize(
    ("chip", "infinities"),
    [
        ("gfx942", [448, 57344, 240, 57344]),
        ("gfx950", [448, 57344, NAN, NAN]),
        ("gfx1250", [NAN, NAN, NAN, NAN]),
    ],
)
def test_infinity_overflow_and_nan_in_fp8(chip, infinities, source):
    results = {E4M3: 448, E5M2: 57344, E4M3_FNUZ: 240, E5M2_FNUZ: 57344}
    for (result, largest), infinity in zip(results.items(), infinities):
        found = converted(chip, [INF, -INF, -65000, NAN], source, result)
        assert_array_equal(found, [infinity, -infinity, -largest, NAN])


@pytest.mark.parametrize(("chip", "expected"), [("gfx942", NAN), ("gfx950", 448)])
def test_tritons_software_turns_some_f16_overflows_into_nan(chip, expected):
    found = converted(chip, [464, 464.25, -479.75, 480], F16, E4M3)
    assert_array_equal(found, [448, expected, -expected, 448])


@pytest.mark.parametrize("chip", ["gfx942", "gfx950", "gfx1250", "gfx1250-strict"])
def test_tritons_software_loses_nan_and_infinity_on_the_way_to_bf16(chip):
    is_software = chip in ("gfx942", "gfx1250-strict")
    found = converted(chip, [NAN, -448], E4M3, BF16, rounding=None)
    assert_array_equal(found, [480 if is_software else NAN, -448])
    found = converted(chip, [-INF, 2**-16], E5M2, BF16, rounding=None)
    assert_array_equal(found, [-65536 if is_software else -INF, 2**-16])


def test_rounding_toward_zero_drops_bits():
    values = [1.99, -65504, INF, 0]
    assert_array_equal(converted("gfx950", values, F16, E5M2, "rtz"), [1.75, -57344, INF, 0])
    assert_array_equal(converted("gfx950", values, F32, E5M2, "rtz"), [1.75, -57344, INF, 0])
    halved = [0.875, -28672, 32768, 0]
    assert_array_equal(converted("gfx950", values, F16, E5M2_FNUZ, "rtz"), halved)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("op", "source", "values", "last_two"),
    [
        ("arith.truncf %a : [4xf32] to [4xf16]", F32, [1e5, -1e5, INF, NAN], [INF, NAN]),
        ("arith.sitofp %a : [4xi32] to [4xf16]", np.int32, [70000, -70000, 1, 0], [1, 0]),
        ("arith.addf %a, %a : [4xf16]", F16, [4e4, -4e4, INF, 1], [INF, 2]),
        ("math.fma %a, %a, %a : [4xf16]", F16, [300, -INF, INF, 1], [INF, 2]),
    ],
    ids=["truncf", "sitofp", "addf", "fma"],
)
def test_a_kernel_that_converts_to_fp8_clamps_its_f16_results(chip, op, source, values, last_two):
    inputs = [np.array(values, source)]
    assert evaluate(f"%r = {op}", inputs, F16, chip=chip)[0] == INF
    clamped = evaluate(f"{TO_FP8}%r = {op}", inputs, F16, chip=chip)
    assert clamped[0] == 65504
    assert_array_equal(clamped[1:], [NAN if "fma" in op else -65504, *last_two])


@pytest.mark.parametrize("chip", CHIPS)
def test_only_gfx1250_clamps_bf16_too(chip):
    body = f"{TO_FP8}%r = arith.truncf %a : [4xf32] to [4xbf16]"
    found = evaluate(body, [F32([3.4e38] * 4)], BF16, chip=chip)
    assert np.isfinite(found).all() == (chip == "gfx1250")


@pytest.mark.parametrize(("result", "unclamped"), [(E4M3, NAN), (E5M2, INF)])
def test_a_scaled_downcast_does_not_set_the_mode_but_obeys_it(result, unclamped):
    body = (
        "%r = amdg.scaled_downcast_fp8 %a scale %b {axis = 1 : i32} "
        f": [1x8xf32], [1x1xi8] -> [1x8x{name_of(result)}]"
    )
    inputs = [F32([[1e6] * 8]), np.uint8([[127]])]
    assert_array_equal(evaluate(body, inputs, result, chip="gfx950").astype(F64), unclamped)
    clamped = evaluate(TO_FP8 + body, inputs, result, chip="gfx950")
    assert_array_equal(clamped.astype(F64), float(ml_dtypes.finfo(result).max))


@pytest.mark.parametrize(
    ("chip", "version", "depth", "precision", "factor"),
    [
        ("gfx942", 3, 8, "tf32", 1 + 2**-10),
        ("gfx942", 3, 4, "ieee", 1 + 2**-10 + 2**-11),
        ("gfx950", 4, 4, "tf32", 1 + 2**-10 + 2**-11),
    ],
)
def test_xf32_instructions_truncate_their_operands(chip, version, depth, precision, factor):
    mfma = (
        f"#ttg.amd_mfma<{{version = {version}, warpsPerCTA = [2, 2], "
        f"instrShape = [16, 16, {depth}], isTransposed = true}}>"
    )
    width = depth // 4
    a, b = (
        f"tensor<32x32xf32, #ttg.dot_op<{{opIdx = {side}, parent = {mfma}, kWidth = {width}}}>>"
        for side in (0, 1)
    )
    c = f"tensor<32x32xf32, {mfma}>"
    body = f"""\
%a = tt.splat %x : f32 -> {a}
%b = arith.constant dense<1.0> : {b}
%c = arith.constant dense<0.0> : {c}
%d = tt.dot %a, %b, %c, inputPrecision = {precision} : {a} * {b} -> {c}
%at = arith.constant dense<0> : tensor<32x32xi32, {mfma}>
amdg.buffer_store %d, %out[%at] : !tt.ptr<f32> -> {c}"""
    out = np.zeros(1, F32)
    text = kernel("%out: !tt.ptr<f32>, %x: f32", body, chip=chip)
    gfxlds.run(text, 1, [out, 1 + 2**-10 + 2**-11])
    assert out[0] == 32 * factor


def test_f16_is_rounded_as_numpy_rounds_it():
    """Every finite f16, each tie between two, and the f32 neighbours of all of these."""
    exact = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    points = np.concatenate([exact, (exact[1:] + exact[:-1]) / 2])
    below, above = np.nextafter(points, np.float32(0)), np.nextafter(points, np.float32(65504))
    x = np.concatenate([points, below, above])
    for values in (x, -x, np.append(x, np.float32([65519, 65520, np.inf, np.nan]))):
        with np.errstate(over="ignore"):
            rounded = round_to_nearest(values, np.dtype(np.float16))
            assert rounded.tobytes() == values.astype(np.float16).tobytes()
