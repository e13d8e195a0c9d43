"""Files as people really have them give the clean file's result; the wrong file is named."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from gfxlds.dialects.common import position_of, source_of
from gfxlds.dialects.syntax import (
    aliases_of,
    parse_attribute,
    parse_module,
    print_module,
    read_source,
)
from gfxlds.support.diagnostics import InputError, collecting
from tests.support import dump, dumps

CLEAN = dump("gemm_warp_specialized_mbarrier").read_text()
LOCATION = r" loc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"


def read(content):
    content = content if isinstance(content, bytes) else content.encode()
    return parse_module(read_source(content, "k.ttgir"), "k.ttgir")


def meaning(module):
    return print_module(module, aliases={}, locations=False)


def first_load_line(module):
    return next(position_of(op).line for op in module.walk() if op.name == "ttg.local_load")


def inlined(text):
    for name, value in reversed(re.findall(r"^(#(?!loc)\w+) = (.*)$", text, re.M)):
        text = re.sub(rf"{name}(?![\w.])", value, text.replace(f"{name} = {value}\n", ""))
    return text


def aliases_last(text):
    lines = text.splitlines(keepends=True)
    definitions = [line for line in lines if line.startswith("#")]
    return "".join([line for line in lines if line not in definitions] + definitions[::-1])


VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "latin-1 path": lambda text: text.replace('"gluon', '"größe/gluon').encode("latin-1"),
    "non-ascii path": lambda text: text.replace('"gluon', '"内核/gluon'),
    "tabs": lambda text: text.replace("  ", "\t").replace(" : ", "\t:\t"),
    "no-break spaces": lambda text: text.replace("  ", "\xa0\xa0"),
    "no final newline": str.rstrip,
    "no locations": lambda text: re.sub(LOCATION, "", re.sub(r"(?m)^#loc.*\n", "", text)),
    "aliases inlined": inlined,
    "aliases reordered": aliases_last,
    "generic form": lambda text: print_module(parse_module(text), generic=True),
    "code fence": lambda text: f"It's slow:\n```sh\nls\n```\n```mlir\n{text}```\nAny idea?\n",
    "banner": lambda text: (
        f"// -----// IR Dump Before Pass (pass) ('builtin.module') //----- //\n{text}"
    ),
    "reproducer": lambda text: text + '{-#\n  external_resources: {pipeline: "a, b"}\n#-}\n',
    "coloured log": lambda text: re.sub(r"ttg\.\w+", "\x1b[1;32m\\g<0>\x1b[0m", text),
    "indented": lambda text: re.sub(r"(?m)^", "    ", text),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_as_the_clean_file_and_keeps_its_own_lines(name):
    content = VARIANTS[name](CLEAN)
    module = read(content)
    assert meaning(module) == meaning(read(CLEAN))
    lines = (read_source(content) if isinstance(content, bytes) else content).splitlines()
    assert "ttg.local_load" in lines[first_load_line(module) - 1]


def test_a_copy_that_stops_before_the_locations_is_read_with_a_warning():
    with collecting() as found:
        module = read(CLEAN[: CLEAN.index("\n#loc", CLEAN.index("\nmodule"))])
    assert meaning(module) == meaning(read(CLEAN))
    assert [diagnostic.code for diagnostic in found] == ["missing-locations"]


TTIR = "module {\n  tt.func public @k(%x: tensor<4xf32>) {\n    tt.return\n  }\n}\n"
WRONG_FILES = [
    ("", "the file is empty"),
    ("// nothing\n\n", "the file is empty"),
    ("import triton\n\n@triton.jit\ndef k(x):\n    pass\n", "Python source"),
    (f'import gfxlds\nTEXT = """\n{TTIR}"""\n', "Python source"),
    (TTIR, "TTIR"),
    ("; ModuleID = 'LLVMDialectModule'\ndefine amdgpu_kernel void @k() {\n}\n", "LLVM IR"),
    ("module attributes {ttg.shared = 0 : i32} {\n  llvm.func @k() {\n  }\n}", "the LLVM dialect"),
    ('\t.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"\nk:\n\ts_endpgm\n', "AMDGPU assembly"),
    ("//\n.version 8.7\n.target sm_90a\n", "PTX assembly"),
    ('{"hash": "0a", "num_warps": 4}', "JSON"),
    ("<!DOCTYPE html>\n<html></html>", "HTML"),
    ("kernels/gemm.ttgir", "the name of a file"),
    (b"\x7fELF\x02\x01\x01@" + bytes(64), "a compiled binary"),
    (b"\x1f\x8b\x08\x00", "a gzip archive"),
    (bytes(range(256)) * 4, "a binary file"),
    (CLEAN.replace("hip:gfx1250", "hip:gfx90a"), "another GPU, 'hip:gfx90a'"),
    (CLEAN.replace("hip:gfx1250", "hip:gfx942"), "than gfx942, with warps of 32 lanes"),
    (CLEAN.replace("hip:gfx1250", "cuda:90"), "another GPU, 'cuda:90'"),
    (CLEAN.replace('per-warp" = 32', 'per-warp" = 64'), "warps of 64 lanes"),
    (CLEAN.replace("#ttg.amd_wmma", "#ttg.nvidia_mma"), "NVIDIA"),
    (VARIANTS["banner"](CLEAN) * 3, "a log of 3 modules"),
]


@pytest.mark.parametrize(("content", "named"), WRONG_FILES, ids=[n for _, n in WRONG_FILES])
def test_the_wrong_file_is_named(content, named):
    with pytest.raises(InputError) as refusal:
        read(content)
    diagnostic = refusal.value.diagnostic
    assert (diagnostic.code, diagnostic.position.file) == ("wrong-file", "k.ttgir")
    assert named in diagnostic.message
    assert diagnostic.fix


def test_a_path_that_cannot_be_read(tmp_path):
    for path, reason in ((tmp_path / "none.ttgir", "no such file"), (tmp_path, "is a directory")):
        with pytest.raises(InputError, match=reason):
            read_source(path)


def test_an_override_reaches_every_use_and_keeps_the_name():
    wider = "#ttg.padded_shared<[64:+16] {order = [1, 0], shape = [128, 64]}>"
    printed = print_module(parse_module(CLEAN, overrides={"#shared": wider}))
    assert printed == print_module(parse_module(CLEAN)).replace("[64:+8]", "[64:+16]")


def test_an_override_may_name_other_aliases():
    text = "#ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0, "
    text += "partitionLayout = #piece}>"
    source = CLEAN + "#piece = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [64, 64]}>\n"
    aliases = aliases_of(parse_module(source, overrides={"#shared": text}))
    assert aliases["#shared"] == parse_attribute(text, aliases)
    assert aliases["#shared"].data.piece == aliases["#piece"].data


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"#sharde": "#smem"}, "there is no alias #sharde to replace"),
        ({"#loc3": "loc(unknown)"}, "there is no alias #loc3 to replace"),
        ({"#shared": "#ttg.padded_shared<[64:8]"}, r"<the new #shared>:1:24: error: expected '\+'"),
        ({"#shared": "#shared1"}, r"the encoding lays out a \[64, 128\] tile"),
        ({"#shared": "#shared"}, "defined in terms of itself"),
    ],
)
def test_a_bad_override(overrides, message):
    with pytest.raises(InputError, match=message):
        parse_module(CLEAN, overrides=overrides)


def test_the_source_of_an_op_is_the_users_own_frame():
    location = 'loc("total"(callsite("/env/triton/language/standard.py":9:1 at "k.py":12:8)))'
    module = parse_module(f"tt.func @f() {{ tt.return {location} }}")
    source = source_of(list(module.walk())[-1])
    assert (source.file, source.line, source.column, source.variable) == ("k.py", 12, 8, "total")


def test_threads_read_and_print_independently():
    texts = [path.read_text() for path in dumps()[:12]] * 2
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda text: print_module(parse_module(text)), texts))
    assert together == [print_module(parse_module(text)) for text in texts]
