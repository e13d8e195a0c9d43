"""IR from before Triton's LDS passes gets a warning from every command, and no complete report."""

import re

import pytest

import gfxlds
from tests.commands import gfxlds as command
from tests.kernels import kernel
from tests.support import ROOT, dump

EARLY = ROOT / "tests" / "validity" / "descriptor_load_uncounted.ttgir"
FINAL = dump("transpose_fp32")


def warnings(source):
    return [note for note in gfxlds.analyze(source).diagnostics if note.code == "early-stage"]


def test_a_descriptor_load_is_named_and_the_report_is_incomplete():
    (warning,) = warnings(EARLY)
    assert (warning.line, warning.severity) == (9, "warning")
    assert "before Triton's LDS passes" in warning.message and "the .ttgir file" in warning.fix
    assert not gfxlds.analyze(EARLY).complete
    assert "this is not the final TTGIR" in command("report", EARLY).prose
    assert [(row.line, row.op) for row in gfxlds.verify(EARLY).unchecked] == [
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


EARLY_RETURN = """\
%stop = tt.load %flag : !tt.ptr<i1>
cf.cond_br %stop, ^done, ^work
^done:
tt.return
^work:
ttg.barrier local
tt.return"""


def calling_in_a_loop(helper_body, argument_notes=""):
    """Return a dump whose kernel calls, in a loop, a helper that is not `noinline`."""
    loop = """\
%zero = arith.constant 0 : i32
%one = arith.constant 1 : i32
scf.for %i = %zero to %n step %one : i32 {
tt.call @helper(%p) : (!tt.ptr<i1>) -> ()
}"""
    helper = (
        f"tt.func private @helper(%flag: !tt.ptr<i1> {argument_notes}) "
        f'attributes {{noinline = false}} {{\n{helper_body}\n}} loc("kernel.py":5:0)'
    )
    text = kernel("%p: !tt.ptr<i1>, %n: i32", loop, helper)
    return text.replace("%n: i32) {", "%n: i32) attributes {noinline = false} {")


def test_a_helper_with_an_early_return_stays_a_call_in_a_final_dump():
    text = calling_in_a_loop(EARLY_RETURN)
    report = gfxlds.analyze(text)
    assert report.complete and not warnings(text)
    assert "tt.call" not in [each.op for each in gfxlds.verify(text).unchecked]
    assert [loop.barriers for loop in report.loops if loop.line] == [1]


def test_so_does_one_whose_early_return_was_folded_too_late_for_the_inliner():
    assert not warnings(calling_in_a_loop("tt.return", "{tt.constancy = 1 : i64}"))
    assert warnings(calling_in_a_loop("tt.return"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("0.0 : f32", "-0.0 : f32"),
        ("0x7FC00000 : f32", "0xFFC00000 : f32"),
        ("0x7FC00000 : f32", "0x7FC00001 : f32"),
        ("dense<0.0> : [4xf16]", "dense<-0.0> : [4xf16]"),
        ("1 : i32", "1 : i64"),
    ],
)
def test_constants_that_only_compare_equal_are_no_sign(first, second):
    def defining(*values):
        lines = (
            f'%c{line} = arith.constant {value} loc("kernel.py":{line}:0)'
            for line, value in enumerate(values)
        )
        text = kernel("", "\n".join(lines))
        return text.replace("@test() {", "@test() attributes {noinline = false} {")

    assert not warnings(defining(first, second))
    assert warnings(defining(first, first))
