"""What a chip lacks is an error that names the chip, and each output speaks its language."""

import re

import pytest

import gfxlds
from tests.support import dump

NAMES = ("gfx1250", "gfx950", "gfx942")


def module(chip, body, arguments="", warps=4, ctas=1):
    return (
        f'module attributes {{"ttg.num-ctas" = {ctas} : i32, "ttg.num-warps" = {warps} : i32, '
        f'ttg.target = "hip:{chip}"}} {{\ntt.func @f({arguments}) {{\n{body}\ntt.return\n}}\n}}'
    )


def errors(text):
    try:
        found = gfxlds.analyze(text).diagnostics
    except gfxlds.InputError as error:
        return [str(error)]
    return [str(each) for each in found if each.severity == "error"]


FLAT = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
MBARRIER = f"!ttg.memdesc<1xi64, {FLAT}, #ttg.shared_memory, mutable>"
PARTITIONED = (
    "!ttg.memdesc<64xi8, #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, "
    f"partitionDim = 0, partitionLayout = {FLAT}}}>, #ttg.shared_memory, mutable>"
)
WMMA = (
    "#ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, "
    "instrShape = [16, 16, 32]}>"
)
MFMA = (
    "#ttg.amd_mfma<{version = 3, warpsPerCTA = [2, 2], instrShape = [16, 16, 16], "
    "isTransposed = true}>"
)


@pytest.mark.parametrize("chip", NAMES[1:])
@pytest.mark.parametrize(
    ("lacking", "parts"),
    [
        ("Tensor Data Mover", {"body": "%w = amdg.async_tdm_wait {num = 0 : i32}"}),
        ("clusters", {"body": "amdg.cluster_barrier_wait"}),
        ("clusters", {"body": "", "ctas": 2}),
        (
            "mbarriers",
            {"body": f"amdg.init_barrier %m, 1 : {MBARRIER}", "arguments": f"%m: {MBARRIER}"},
        ),
        ("LDS partitions", {"body": f"%m = ttg.local_alloc : () -> {PARTITIONED}"}),
        ("WMMA units", {"body": "", "arguments": f"%x: tensor<32x32xf32, {WMMA}>"}),
    ],
)
def test_what_only_gfx1250_has(chip, lacking, parts):
    (error,) = errors(module(chip, **parts))
    assert f"{chip} has no {lacking}" in error
    assert "compile for gfx1250" in error


def test_mfma_on_gfx1250():
    (error,) = errors(module("gfx1250", "", f"%x: tensor<32x32xf32, {MFMA}>"))
    assert "gfx1250 has no MFMA units" in error


def test_too_many_warps():
    assert "gfx942 has at most 16 warps" in errors(module("gfx942", "", warps=32))[0]


def test_a_gfx950_kernel_on_gfx942():
    text = dump("gfx950/gluon_direct_padded").read_text().replace("hip:gfx950", "hip:gfx942")
    found = "\n".join(errors(text))
    assert "gfx942 loads 4 bytes a lane directly to LDS, but each lane has a run of 16" in found
    assert "gfx942 has no 16x16x32 MFMA instruction for f16" in found


@pytest.mark.parametrize("chip", ["gfx90a", "gfx1201"])
def test_another_chip_is_refused_with_the_three(chip):
    (error,) = errors(module(chip, ""))
    assert all(name in error for name in (chip, *NAMES))


@pytest.mark.parametrize("name", ["gfx950/gluon_direct_no_padding", "gfx942/attention_fwd_d128"])
def test_a_report_has_no_word_of_gfx1250(name):
    report = gfxlds.analyze(dump(name))
    line = next(row.line for row in report.accesses if row.bank_conflict)
    text = f"{report}\n{gfxlds.explain(dump(name), line)}"
    assert "ds_read_b" in text
    assert " CU" in text
    assert not re.findall(r"WGP|TDM|WMMA|partition|ds_load|ds_store|gfx1250", text)
