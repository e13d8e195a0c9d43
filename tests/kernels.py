"""Small TTGIR kernels for tests of `gfxlds.run`."""

import re

import numpy as np

import gfxlds
from gfxlds.target import target_named
from tools.generators.registers import Launch

HEAD = """\
#line = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#tile = #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], \
order = [1, 0]}>
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#smem = #ttg.shared_memory
"""
TYPE_NAMES = {
    **{f"{sign}int{bits}": f"i{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e5m2": "f8E5M2",
    "float8_e4m3fnuz": "f8E4M3FNUZ",
    "float8_e5m2fnuz": "f8E5M2FNUZ",
}


def kernel(parameters, body, others="", chip="gfx1250", warps=4):
    """A module. In `body`, `[8xf32]` and `[4x8xi32]` stand for tensor types with an encoding."""

    def spelt_out(found):
        return f"tensor<{found[1]}{found[2]}, {'#line' if found[1].count('x') == 1 else '#tile'}>"

    text = f"tt.func public @test({parameters}) {{\n{body}\ntt.return\n}}\n{others}"
    launch = Launch(warps, chip=target_named(chip))
    head = HEAD.replace("warpsPerCTA = [4", f"warpsPerCTA = [{warps}")
    if launch.chip.lanes == 64:
        head = head.replace("[32]", "[64]").replace("[4, 8]", "[8, 8]")
    return head + launch.module(re.sub(r"\[((?:\d+x)+)([^\s\]]+)\]", spelt_out, text))


def line_of(text, fragment, occurrence=0):
    return [n for n, line in enumerate(text.split("\n"), 1) if fragment in line][occurrence]


def evaluate(body, inputs, dtype, shape=None, chip="gfx1250", **options):
    """Load the arrays as %a, %b and %c, run `body`, and return the tensor %r."""
    result = np.zeros(shape or inputs[0].shape, dtype)
    arrays = dict(zip("abc", inputs)) | {"r": result}
    parameters, lines = [], []
    for name, array in arrays.items():
        element, sizes = TYPE_NAMES[array.dtype.name], "x".join(map(str, array.shape))
        pointer, count = f"!tt.ptr<{element}>", array.size
        parameters.append(f"%{name}_base: {pointer}")
        lines.append(f"""\
%{name}_i = tt.make_range {{start = 0 : i32, end = {count} : i32}} : [{count}xi32]
%{name}_at = tt.reshape %{name}_i allow_reorder : [{count}xi32] -> [{sizes}xi32]""")
        access = f"%{name}_base[%{name}_at] : {pointer} -> [{sizes}x{element}]"
        if array is result:
            lines += [body, f"amdg.buffer_store %r, {access}"]
        else:
            lines.append(f"%{name} = amdg.buffer_load {access}")
    text = kernel(", ".join(parameters), "\n".join(lines), chip=chip)
    gfxlds.run(text, 1, [np.ascontiguousarray(each) for each in inputs] + [result], **options)
    return result
