"""IR from before Triton's LDS passes gets a warning from every command, and no complete report."""

import re

import pytest

import gfxlds
from tests.commands import gfxlds as command
from tests.support import ROOT, dump

EARLY = ROOT / "tests" / "validity" / "descriptor_load_uncounted.ttgir"
FINAL = dump("transpose_fp32")


def warnings(source):
    return [each for each in gfxlds.analyze(source).diagnostics if each.code == "early-stage"]


def test_a_descriptor_load_is_named_and_the_report_is_incomplete():
    (found,) = warnings(EARLY)
    assert (found.line, found.severity) == (9, "warning")
    assert "before Triton's LDS passes" in found.message and "the .ttgir file" in found.fix
    assert not gfxlds.analyze(EARLY).complete
    assert "this is not the final TTGIR" in command("report", EARLY).prose
    assert [(each.line, each.op) for each in gfxlds.verify(EARLY).unchecked] == [
        (9, "tt.descriptor_load")
    ]


@pytest.mark.parametrize("arguments", [["report"], ["asm"], ["tune"], ["diff", FINAL]], ids=str)
def test_every_command_says_so_once(arguments):
    outcome = command(*arguments, EARLY)
    assert (outcome.code, outcome.err.count("[early-stage]")) == (0, 1)


@pytest.mark.parametrize(("suffix", "count"), [(".source", 1), (".glir", 1), (".mlir", 0)])
def test_gluons_first_files_are_known_by_name(suffix, count, tmp_path):
    (path := tmp_path / f"kernel{suffix}").write_text(FINAL.read_text())
    assert len(warnings(path)) == count


@pytest.mark.parametrize(
    ("banner", "count"),
    [
        ("After TritonAMDGPUPipeline", 1),
        ("Before TritonGPUReduceDataDuplication", 1),
        ("After TritonGPUReduceDataDuplication", 0),
    ],
)
def test_a_banner_names_the_stage_also_once_the_module_is_parsed(banner, count):
    text = f"// -----// IR Dump {banner}: pass //----- //\n{FINAL.read_text()}"
    assert len(warnings(text)) == len(warnings(gfxlds.parse(text))) == count


def test_a_line_that_is_copied_within_a_dump_is_no_sign():
    text = FINAL.read_text()
    line = re.search(r" *%\w+ = arith.constant .*\n", text)[0]
    assert warnings(text.replace(line, line + line.replace("%", "%again_", 1))) == []
