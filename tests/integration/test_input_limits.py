"""Past a limit, and on text made to be slow, the refusal is clear and prompt."""

import subprocess
import sys
import time

import pytest

from gfxlds.dialects.limits import Limit
from gfxlds.dialects.syntax import parse_module, print_module
from gfxlds.support.diagnostics import InputError
from tests.support import ROOT
from tools.fuzz import large


def function(body, head=""):
    return f"{head}\ntt.func @f(%c: i1) {{\n{body}\ntt.return\n}}\n"


def doubling(opening, closing, first, count):
    lines = [f"#a{n + 1} = {opening}#a{n}, #a{n}{closing}" for n in range(count)]
    return "\n".join([f"#a0 = {first}", *lines])


def nested_ifs(depth):
    return function("scf.if %c {\n" * depth + "}\n" * depth)


def call_chain(depth):
    calls = [
        f"tt.func @f{n + 1}() {{ tt.call @f{n}() : () -> () tt.return }}" for n in range(depth)
    ]
    return "\n".join(["tt.func @f0() { tt.return }", *calls])


def poison(type):
    return function(f"%0 = ub.poison : {type}")


SWIZZLED = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
PAST_LIMITS = [
    (Limit.FILE_BYTES, lambda: function("gpu.barrier\n" * 1_500_000)),
    (Limit.REGION_DEPTH, lambda: nested_ifs(50_000)),
    (Limit.ATTRIBUTE_DEPTH, lambda: "#a = " + "[" * 50_000),
    (Limit.ATTRIBUTE_DEPTH, lambda: "#a = " + "{a = " * 50_000),
    (Limit.ATTRIBUTE_DEPTH, lambda: "#a = " + "(" * 50_000),
    (Limit.ATTRIBUTE_DEPTH, lambda: "#a = dense<" + "[" * 50_000),
    (Limit.ATTRIBUTE_DEPTH, lambda: "#a = " + "#ttg.slice<{parent = " * 50_000),
    (Limit.ATTRIBUTE_DEPTH, lambda: "#a = loc(" + '"n"(' * 50_000),
    (Limit.ATTRIBUTE_DEPTH, lambda: poison("!tt.ptr<" * 50_000)),
    (Limit.ATTRIBUTE_DEPTH, lambda: "".join(f"#a{n} = #a{n + 1}\n" for n in range(50_000))),
    (
        Limit.ATTRIBUTE_DEPTH,
        lambda: "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(99)) + "#a0 = 1",
    ),
    (Limit.CALL_DEPTH, lambda: call_chain(2000)),
    (Limit.ALIAS_CHARACTERS, lambda: doubling("[", "]", "1", 60)),
    (Limit.ALIAS_CHARACTERS, lambda: doubling("loc(fused[", "])", "loc(unknown)", 60)),
    (Limit.RANK, lambda: poison(f"tensor<{'1x' * 500_000}f16>")),
    (Limit.RANK, lambda: "#a = " + SWIZZLED.replace("[0]", str(list(range(100_000))))),
    (Limit.BASES, lambda: f"#a = #ttg.shared_linear<{{offset = {[[0]] * 100_000}}}>"),
    (Limit.TENSOR_ELEMENTS, lambda: poison("tensor<1048576x2xf16>")),
    (
        Limit.MEMDESC_ELEMENTS,
        lambda: poison(f"!ttg.memdesc<{2**40}xi8, {SWIZZLED}, #ttg.shared_memory>"),
    ),
    (Limit.ENCODING_NUMBER, lambda: "#a = " + SWIZZLED.replace("vec = 1", f"vec = {2**100}")),
    (Limit.NUMBER_DIGITS, lambda: function(f"%0 = arith.constant {'9' * 500_000} : i32")),
    (Limit.NUMBER_DIGITS, lambda: poison(f"tensor<{'9' * 500_000}xf16>")),
    (Limit.INTEGER_BITS, lambda: poison("i99999999999")),
    (Limit.RESULTS, lambda: function("%0:999999999 = tt.future")),
    (Limit.RESULTS, lambda: function("".join(f"%r{n}:4000 = tt.future\n" for n in range(9999)))),
    (Limit.WARPS, lambda: 'module attributes {"ttg.num-warps" = 1048576 : i32} {}'),
    (Limit.BLOCKS, lambda: function("".join(f"cf.br ^b{n}\n^b{n}:\n" for n in range(9000)))),
    (Limit.PARTITIONS, lambda: large.partitioned(128)),
    (Limit.CTAS, lambda: 'module attributes {"ttg.num-ctas" = 32 : i32} {}'),
]

# Each of these would take minutes if some pattern went back over what it has passed.
REPEATS = [
    *(
        '"',
        '"\\',
        " ",
        "\n",
        "<",
        "tensor<",
        "<tensor<",
        "{",
        "{-#",
        "```\n",
        "#a",
        "%a",
        "a.",
        "[",
    ),
    *("\n\t", "loc(", "amdg.buffer_load ", " cacheModifier = a", "amd_wmma<{", ", CTAsPerCGA"),
    *("define ", "ttg.target ", "1x", "tt.future ->\n", "// a\n", ":\n"),
]


def refuse_all():
    """The test below runs this in a process with a cap on its memory."""
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (512 << 20, 512 << 20))
    slow = [(None, lambda unit=unit: "tt.a " + unit * 30_000 + "}" + unit) for unit in REPEATS]
    for limit, make in PAST_LIMITS + slow:
        text, start = make(), time.process_time()
        with pytest.raises(InputError) as refusal:
            parse_module(text)
        assert time.process_time() - start < 2, text[:80]
        diagnostic = refusal.value.diagnostic
        assert not limit or (diagnostic.code, diagnostic.message) == ("input-limit", limit.message)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
def test_refusals_are_prompt_under_a_cap_on_memory():
    script = "from tests.integration.test_input_limits import refuse_all; refuse_all()"
    finished = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, timeout=300
    )
    assert finished.returncode == 0, finished.stderr


def test_every_limit_is_tried_and_documented():
    assert {limit for limit, _ in PAST_LIMITS} == set(Limit)
    manual = (ROOT / "docs" / "input.md").read_text()
    assert all(f"| {limit.counted} | {limit.maximum:,} |" in manual for limit in Limit)


def test_input_at_the_limits_is_read_and_printed():
    depth = Limit.REGION_DEPTH.maximum - 2
    deepest = "[" * (Limit.ATTRIBUTE_DEPTH.maximum - 1) + "]" * (Limit.ATTRIBUTE_DEPTH.maximum - 1)
    body = "scf.if %c {\n" * depth + f"gpu.barrier {{a = {deepest}}}\n" + "}\n" * depth
    for text in (function(body), call_chain(Limit.CALL_DEPTH.maximum)):
        printed = print_module(parse_module(text))
        assert print_module(parse_module(printed)) == printed
