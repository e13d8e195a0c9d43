"""gfxlds-opt's exit codes, and that its output does no harm."""

import gc
import os
import signal
import subprocess
import sys

import pytest

from gfxlds import __version__
from gfxlds.cli import output
from gfxlds.cli.opt import main
from tests.support import dump

OPT = [sys.executable, "-m", "gfxlds.cli.opt"]
FINE = "tt.func @f() { tt.return }\n"
TOO_LARGE = """
#flat = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
tt.func @f() {
  %0 = ttg.local_alloc : () -> !ttg.memdesc<524288xi8, #flat, #ttg.shared_memory, mutable>
  ttg.local_dealloc %0 : !ttg.memdesc<524288xi8, #flat, #ttg.shared_memory, mutable>
  tt.return
}
"""


@pytest.fixture
def opt(tmp_path, capsys, monkeypatch):
    """Runs the driver on a file `in.txt`, and gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(text, *flags):
        (tmp_path / "in.txt").write_text(text)
        try:
            code = main(["in.txt", *flags])
        except SystemExit as exit:
            code = exit.code
        return code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("text", "flags", "code", "said"),
    [
        (FINE, "", 0, "tt.func @f"),
        (FINE, "--version", 0, f"gfxlds-opt {__version__}"),
        (FINE, "--list-passes", 0, "transposed-loads=true"),
        (FINE, "--pass-pipeline=builtin.module(allocate-lds{optimize})", 0, "ttg.shared = 0"),
        (FINE, "--lds-pipeline=transposed-loads=false", 0, "ttg.shared = 0"),
        (FINE, "-allocate-lds=optimize=1 --mlir-disable-threading", 0, "ttg.shared = 0"),
        (FINE, "--lds-pipeline=transposed_loads=False", 0, "ttg.shared = 0"),
        (TOO_LARGE, "--allocate-lds", 1, "[lds-overflow]"),
        ("nonsense", "", 2, "in.txt:1:1: error: there is no op named 'nonsense'"),
        (FINE, "-p allocate", 2, "there is no pass allocate; there are allocate-lds"),
        (FINE, "-p allocate-lds{", 2, "the pipeline cannot be read"),
        (FINE, "--allocate-lds=fast=true", 2, "allocate-lds has no option fast; it has optimize"),
        (FINE, "--allocate-lds=optimize=3", 2, "must be true or false"),
        (FINE, "--tune-lds=max-lds", 2, "the option max-lds of tune-lds needs a value"),
        (FINE, "--mlir-print-ir-after=absent", 2, "there is no pass absent"),
        (FINE, "-o missing/out", 2, "missing/out:1:1: error: cannot write the file: no such"),
        ("nonsense", "--verify-diagnostics", 1, "unexpected error: there is no op"),
        (FINE + "// expected-error {{x}}", "--verify-diagnostics", 1, '"x" was not produced'),
        ("\nbad // expected-error @-1 {{bad}}", "--verify-diagnostics", 1, "was not produced"),
        ("bad // expected-warning {{bad}}", "--verify-diagnostics", 1, "was not produced"),
        ("bad // expected-error-re {{{{(}}}}", "--verify-diagnostics", 2, "expression is invalid"),
    ],
)
def test_exit_codes(opt, text, flags, code, said):
    found, out, err = opt(text, *flags.split())
    assert found == code
    assert said in (err if code else out)


def test_a_failure_leaves_the_old_output(opt, tmp_path):
    (tmp_path / "out").write_text("old")
    assert opt("nonsense", "-o", "out")[0] == 2
    assert (tmp_path / "out").read_text() == "old"


def test_an_interrupted_write_leaves_the_old_output_and_no_litter(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "out").write_text("old")
    monkeypatch.setattr(os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        output.write_output(str(tmp_path / "out"), "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_input_is_replaced_only_on_request(opt, tmp_path):
    (tmp_path / "link").symlink_to("in.txt")
    code, _, err = opt(FINE, "-o", "link")
    assert (code, (tmp_path / "in.txt").read_text()) == (2, FINE)
    assert "it is the input" in err
    (tmp_path / "in.txt").chmod(0o640)
    assert opt(FINE, "-o", "link", "--overwrite-input")[0] == 0
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "in.txt").read_text().startswith("module {")
    assert (tmp_path / "in.txt").stat().st_mode & 0o777 == 0o640


def test_control_characters_do_not_reach_the_terminal(opt):
    _, out, _ = opt("tt.func @f() { tt.future \x1b[2J] \u202e\ntt.return }")
    _, _, err = opt('tt.func @f() { tt.call @"\\1B[2J"() : () -> () tt.return }')
    assert "\\x1b[2J] \\u202e" in out
    assert "there is no function @\\x1b[2J" in err


def test_no_global_state_changes(opt):
    def state():
        return gc.isenabled(), gc.get_threshold(), sys.getrecursionlimit()

    before = state()
    opt(dump("softmax_rows").read_text())
    opt("#a = " + "[" * 1000)
    assert state() == before


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    finished = subprocess.run([*OPT, dump("softmax_rows")], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (141, b"")


def test_ctrl_c_ends_quietly(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    process = subprocess.Popen(
        [*OPT, fifo],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with fifo.open("w"):  # This returns once the driver is reading.
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert (process.returncode, errors) == (130, b"")
