"""The rules for scratch and loads in which Triton's releases differ.

Each release itself gave the expected figures, and the addresses from which the cycles follow.
"""

import pytest

import gfxlds
from gfxlds.layout.registers import Blocked, Linear, Mfma, Slice, Wmma
from gfxlds.target import GFX942, GFX950, GFX1250
from tools.generators.registers import Launch, tensor_type
from tools.generators.scratch import combining, conversion, function

VERSIONS = ("3.6.0", "3.7.1", "3.8.0", "3.9.0")
MI300, MI355 = Launch(4, 1, GFX942), Launch(4, 1, GFX950)
ROWS = Blocked((1, 4), (8, 8), (4, 1), (1, 0))
COLUMNS = Blocked((4, 1), (8, 8), (1, 4), (0, 1))


def converted(launch, shape, before, after, element="f32"):
    return conversion(launch, *(tensor_type(shape, element, side) for side in (before, after)))


def line(register, lane, warp):
    return Linear(*(tuple((basis,) for basis in level) for level in (register, lane, warp)), ())


def reduced(shape, encoding, elements):
    sources = [tensor_type(shape, element, encoding) for element in elements]
    results = [tensor_type(shape[1:], element, Slice(0, encoding)) for element in elements]
    op = combining("reduce", "axis = 0 : i32", elements, sources, results)
    return function(MI355, sources, op, results)


def atomic(size, encoding):
    value, pointer = (tensor_type((size,), kind, encoding) for kind in ("i32", "!tt.ptr<i32>"))
    op = f"tt.atomic_rmw add, relaxed, gpu, %a0, %a1 : ({pointer}, {value}) -> {value}"
    return function(Launch(1, 1, GFX950), [pointer, value], op, [value])


def buffer_atomic():
    value = tensor_type((64,), "i32", Blocked((1,), (64,), (4,), (0,)))
    op = f"amdg.buffer_atomic_rmw add, relaxed, gpu, %a0, %a1[%a2] : !tt.ptr<i32> -> {value}"
    return function(MI355, [value, "!tt.ptr<i32>", value], op, [value])


def histogram():
    source, bins = (tensor_type((n,), "i32", Blocked((1,), (64,), (1,), (0,))) for n in (64, 2))
    op = f"tt.histogram %a0 : {source} -> {bins}"
    return function(Launch(1, 1, GFX950), [source], op, [bins])


def gather():
    source, indices = (
        tensor_type((n,), "i32", Blocked((4,), (64,), (4,), (0,))) for n in (1024, 1)
    )
    op = f"tt.gather %a0[%a1] {{axis = 0 : i32}} : ({source}, {indices}) -> {indices}"
    return function(MI355, [source, indices], op, [indices])


def padded_subslice_load():
    padded = "#ttg.padded_shared<[64:+8] {order = [1, 0], shape = [64, 64]}>, #ttg.shared_memory"
    whole = f"!ttg.memdesc<64x64xf16, {padded}, mutable>"
    half = f"!ttg.memdesc<32x64xf16, {padded}, mutable, 64x64>"
    mfma = Mfma(4, (2, 2), (16, 16, 32), True, (1, 1), 32)
    result = f"tensor<32x64xf16, #ttg.dot_op<{{opIdx = 1, parent = {mfma}, kWidth = 8}}>>"
    return MI355.module(
        f"tt.func public @f() -> ({result}) {{\n%whole = ttg.local_alloc : () -> {whole}\n"
        f"%half = ttg.memdesc_subslice %whole[32, 0] : {whole} -> {half}\n"
        f"%y = ttg.local_load %half : {half} -> {result}\ntt.return %y : {result}\n}}"
    )


def in_cluster():
    rows, columns = (Blocked((1, 1), (4, 8), w, (1, 0), ((1, 0),)) for w in ((4, 1), (1, 4)))
    return converted(Launch(4, 2), (32, 32), rows, columns)


CASES = {
    "reduction": reduced((32, 32), ROWS, ["f32"]),
    "argmax": reduced((32, 32), ROWS, ["f16", "i32"]),
    "transpose": converted(MI300, (64, 64), ROWS, COLUMNS),
    "wide loads": converted(
        MI355,
        (64, 64),
        ROWS,
        Blocked((1, 4), (16, 4), (1, 4), (1, 0)),
    ),
    "from copies": converted(
        Launch(2, 1, GFX950),
        (64,),
        line((), (1, 2, 4, 8, 16, 32), (0,)),
        line((), (1, 2, 4, 8, 16, 0), (32,)),
    ),
    "cluster": in_cluster(),
    "copies in a warp": atomic(16, Blocked((1,), (64,), (1,), (0,))),
    "buffer atomic": buffer_atomic(),
    "two bins": histogram(),
    "duplicate indices": gather(),
    "padded subslice": padded_subslice_load(),
}
FIGURES = {
    "reduction": [(512, 10, 2, 272), (512, 10, 2, 272), (512, 2, 1, 96), (512, 2, 1, 80)],
    "argmax": [(768, 20, 2, 416), (768, 20, 2, 416), (768, 4, 2, 136), (768, 4, 2, 120)],
    "transpose": [(16384, 8, 1, 384), (16384, 8, 1, 384), (16384, 8, 1, 256), (16384, 8, 1, 256)],
    "wide loads": [(8192, 8, 3, 320), (8192, 8, 3, 320), (8192, 8, 3, 384), (8192, 8, 3, 320)],
    "from copies": [(256, 2, 1, 8), (256, 2, 1, 8), (256, 2, 1, 8), (0, 0, 0, 0)],
    "cluster": [(4096, 8, 1, 32), (4096, 8, 1, 32), (2048, 6, 1, 24), (2048, 8, 1, 32)],
    "copies in a warp": [(64, 0, 0, 0), (64, 0, 0, 0), (64, 0, 0, 0), (0, 0, 0, 0)],
    "buffer atomic": [(0, 0, 0, 0), (0, 0, 0, 0), (256, 0, 1, 0), (256, 0, 1, 0)],
    "two bins": [(256, 2, 0, 0), (256, 2, 0, 0), (256, 2, 0, 0), (0, 0, 0, 0)],
    "duplicate indices": [
        (4096, 8, 1, 160),
        (4096, 8, 1, 160),
        (4096, 8, 1, 160),
        (4096, 5, 1, 136),
    ],
    "padded subslice": [(9200, 16, 0, 256), (9200, 16, 0, 256), (9200, 4, 0, 64), (9200, 4, 0, 64)],
}
"""For each case and release: bytes of LDS, DS instructions, barriers, and modelled bank cycles."""


@pytest.mark.parametrize("case", CASES)
def test_each_release_has_its_own_figures(case):
    def figures(version):
        report = gfxlds.analyze(CASES[case], triton=version)
        instructions = sum(sum(row.instructions.values()) for row in report.accesses)
        barriers = sum(row.count for row in report.barriers)
        bank_cycles = sum(row.bank_cycles or 0 for row in report.accesses)
        return report.lds_bytes, instructions, barriers, bank_cycles

    assert [figures(version) for version in VERSIONS] == FIGURES[case]


@pytest.mark.parametrize("version", VERSIONS[1:3])
@pytest.mark.parametrize("case", [case for case in CASES if case != "padded subslice"])
def test_older_scratch_is_proved_and_has_no_race(case, version):
    assert gfxlds.verify(CASES[case], triton=version).ok


def errors(text, version):
    diagnostics = gfxlds.analyze(text, triton=version).diagnostics
    return [finding.code for finding in diagnostics if finding.severity == "error"]


def test_only_the_newest_release_converts_swizzled_warp_bases():
    swizzled = Wmma(3, True, ((1, 0),), ((1, 1), (2, 0)), (16, 16, 32), (), 2)
    rows = Blocked((1, 1), (32, 1), (2, 2), (0, 1))
    text = converted(Launch(4, 1, GFX1250), (64, 32), swizzled, rows)
    assert errors(text, "3.8.0") == ["conversion-aborts-triton"]
    assert not errors(text, "3.9.0")


def test_the_oldest_release_cannot_scan_a_tensor_smaller_than_its_block():
    tensor = tensor_type((2,), "i32", Blocked((4,), (64,), (4,), (0,)))
    op = combining("scan", "axis = 0 : i32, reverse = false", ["i32"], [tensor], [tensor])
    text = function(MI355, [tensor], op, [tensor])
    assert errors(text, "3.6.0") == ["collective-aborts-triton"]
    assert not errors(text, "3.7.1")
