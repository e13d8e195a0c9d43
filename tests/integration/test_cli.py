"""The `gfxlds` command: exit codes, streams, files and folders."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys

import pytest

import gfxlds as library
from tests.commands import gfxlds
from tests.support import ROOT, dump

NAIVE, IDEAL = dump("naive_gemm_no_padding"), dump("blog_gemm_swizzled_partitioned")
COMMAND = [sys.executable, "-m", "gfxlds"]
PLAIN_ENVIRONMENT = {k: v for k, v in os.environ.items() if "COLOR" not in k and k != "COLUMNS"}


@pytest.fixture(autouse=True)
def no_terminal_settings(monkeypatch):
    for name in ("FORCE_COLOR", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def too_big(tmp_path):
    path = tmp_path / "big.ttgir"
    path.write_text(NAIVE.read_text().replace("<2x", "<16x"))
    return path


def process(*arguments, environment=(), **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    env = PLAIN_ENVIRONMENT | dict(environment)
    return subprocess.run([*COMMAND, *map(str, arguments)], env=env, **options)


def on_terminal(*arguments, **environment):
    pty = pytest.importorskip("pty")
    screen, terminal = pty.openpty()
    env = PLAIN_ENVIRONMENT | {"TERM": "xterm", **environment}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen([*COMMAND, *map(str, arguments)], env=env, **streams):
        os.close(terminal)
        shown = b""
        try:
            while chunk := os.read(screen, 1 << 16):
                shown += chunk
        except OSError:  # how Linux says that the other end has closed
            pass
    os.close(screen)
    return shown.decode()


def test_the_report_is_the_text_of_the_record_and_diagnostics_go_to_stderr():
    outcome = gfxlds("report", NAIVE)
    assert (outcome.code, outcome.out) == (0, f"{library.analyze(NAIVE)}\n")
    assert outcome.err.startswith("gluon_gemm.py:30:15: warning: 8-way bank conflict")
    assert f"\n  note: in the TTGIR at {NAIVE}:52:7\n" in outcome.err


def test_json_is_the_report_as_data():
    assert gfxlds("report", "--json", NAIVE).json == library.analyze(NAIVE).to_dict()


def test_an_error_exits_with_1_and_still_gives_the_report(too_big):
    outcome = gfxlds("report", too_big)
    assert outcome.code == 1
    assert "does not fit: 524,288 of 327,680 B, which is 196,608 B too many" in outcome.prose
    assert "error: @gemm_tdm needs 524288 B" in outcome.err


@pytest.mark.parametrize("command", ["report", "verify", "asm", "tune", "explain --line 1"])
def test_bad_input_exits_with_2(command, tmp_path):
    (tmp_path / "kernel.py").write_text("import triton\n")
    for name, code in (("kernel.py", "wrong-file"), ("missing.ttgir", "unreadable")):
        outcome = gfxlds(*command.split(), tmp_path / name)
        assert (outcome.code, outcome.out) == (2, "")
        assert outcome.err.startswith(f"{tmp_path / name}:1:1: error: ")
        assert f"[{code}]" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "usage: gfxlds"),
        ([NAIVE], "a command must come first"),
        (["reprot", NAIVE], "invalid choice"),
        (["explain", NAIVE], "--line"),
        (["report", NAIVE, "--fail-on", "bank-conflcit"], "did you mean bank-conflict"),
        (["report", NAIVE, "--fail-on", "syntax"], "no finding has the code 'syntax'"),
        (["report", NAIVE, "--set", "#shared"], "expected '#alias=encoding'"),
        (["report", "-", "-"], "only once"),
        (["verify", NAIVE, "--arg", "BM=1"], "--kernel"),
        (["report", NAIVE.parent, "--kernel", "gemm"], "not a folder"),
        (["dump", NAIVE.parent], "not a folder"),
        (["report", NAIVE, "--html", "out", "-o", "./out"], "different files"),
        (["report", NAIVE, "--json", "--html", "-"], "cannot both"),
        (["report", NAIVE, IDEAL, "--html", "-"], "--html shows one kernel"),
        (["tune", NAIVE, "--max-lds", "lots"], "expected bytes"),
        (["tune", NAIVE, "--json", "-o", "-"], "cannot share"),
        (["diff", NAIVE], "two files, or one file and --set"),
    ],
)
def test_misuse_exits_with_2(arguments, complaint):
    outcome = gfxlds(*arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert complaint in outcome.err


def test_version_and_help():
    assert gfxlds("--version")[:2] == (0, f"gfxlds {library.__version__}\n")
    assert "--fail-on CODE,..." in gfxlds("report", "--help").out


@pytest.mark.parametrize(
    ("file", "codes", "exit_code"),
    [
        (NAIVE, "bank-conflict", 1),
        (NAIVE, "narrow-load,partition-conflict", 1),
        (NAIVE, "warning", 1),
        (NAIVE, "narrow-load", 0),
        (IDEAL, "bank-conflict,partition-conflict", 0),
    ],
)
def test_fail_on(file, codes, exit_code):
    assert gfxlds("report", file, "--fail-on", codes).code == exit_code


def test_modes_reach_selection():
    def loads(*flags):
        return gfxlds("report", NAIVE, "--json", *flags).json["hot_loop"]["instructions"]

    assert loads()["ds_load_tr16_b128"] == 16
    assert loads("--no-transposed-loads")["ds_load_u16"] == 128
    assert "a Triton 3.9.0 build does not get them" in gfxlds("report", NAIVE, "--optimize").prose


def test_verify_exits_with_1_on_a_failed_proof():
    assert gfxlds("verify", NAIVE).out.startswith("ok: ")
    outcome = gfxlds("verify", dump("tr_misaligned"), "--json")
    assert (outcome.code, outcome.json["ok"]) == (1, False)
    assert "[misaligned-transposed-load]" in outcome.err
    assert gfxlds("verify", dump("tr_misaligned"), "--optimize").code == 0


def test_asm_lists_each_instruction():
    assert gfxlds("asm", NAIVE).out.count("ds_load_tr16_b128 v[") == 16
    assert 54 in [each["line"] for each in gfxlds("asm", NAIVE, "--json").json["accesses"]]


def test_tune_writes_the_ttgir_and_prints_the_gluon(tmp_path):
    gemm = dump("blog_gemm_standard_padded")
    outcome = gfxlds("tune", gemm, "--no-build", "-o", tmp_path / "out.ttgir")
    assert outcome.code == 0
    assert "2.0x fewer modelled cycles in the hot loop: 256, down from 512" in outcome.prose
    assert library.tune(gemm, build=False).gluon.strip() in outcome.out
    assert library.analyze(tmp_path / "out.ttgir").hot_loop.cycles == 256


def test_patch_prints_only_a_diff_or_says_why_it_cannot():
    example = ROOT / "examples" / "naive_gemm.ttgir"
    outcome = gfxlds("tune", example, "--patch", "--no-build", "--only", "a_ring")
    assert outcome.code == 0 and outcome.out.startswith("--- ") and "[BM, BK]" in outcome.out
    refused = gfxlds("tune", dump("matmul_tn_fp8"), "--patch", "--no-build")
    assert (refused.code, refused.out) == (1, "") and "triton.jit" in refused.err


def test_tune_heeds_its_limits():
    after = gfxlds("tune", NAIVE, "--no-build", "--json", "--max-lds", "72K").json["figures_after"]
    assert after["lds_bytes"] <= 72 * 1024
    after = gfxlds(
        "tune", NAIVE, "--no-build", "--json", "--fewest-cycles", "--keep-occupancy"
    ).json["figures_after"]
    assert after["workgroups_per_wgp"] == 4
    outcome = gfxlds("tune", NAIVE, "--no-build", "--max-lds", "1K")
    assert outcome.code == 1 and "[limit-unmet]" in outcome.err


def test_html_is_written_beside_the_text(tmp_path):
    outcome = gfxlds("report", NAIVE, "--html", tmp_path / "out.html")
    assert "Hot loop" in outcome.out
    assert (tmp_path / "out.html").read_text().lower().startswith("<!doctype html")


@pytest.mark.parametrize("command", ["report -o", "report --html", "tune -o", "asm -o"])
def test_the_input_is_not_overwritten(command, tmp_path):
    path = shutil.copy(NAIVE, tmp_path / "in.ttgir")
    (tmp_path / "link").symlink_to(path)
    name, flag = command.split()
    outcome = gfxlds(name, path, flag, tmp_path / "link")
    assert outcome.code == 2 and "it is the input" in outcome.err
    assert path.read_bytes() == NAIVE.read_bytes()


def test_the_input_is_overwritten_if_asked_and_a_failure_writes_nothing(tmp_path):
    path = shutil.copy(NAIVE, tmp_path / "in.ttgir")
    assert gfxlds("report", path, "--json", "-o", path, "--overwrite-input").out == ""
    written = path.read_text()
    assert json.loads(written)["lds_bytes"] == 65536
    assert gfxlds("report", tmp_path / "missing", "-o", path).code == 2
    assert path.read_text() == written


@pytest.fixture
def cache(tmp_path):
    """As Triton lays it out, with one dump cut short."""
    for letter, text in zip("ABC", (NAIVE.read_text(), NAIVE.read_text()[:900], IDEAL.read_text())):
        folder = tmp_path / (letter * 52)
        folder.mkdir()
        (folder / "gemm.ttgir").write_text(text)
        (folder / "gemm.llir").write_text("; ModuleID\n")
    return tmp_path


def test_a_folder_gives_a_row_for_each_kernel_and_a_bad_one_stops_nothing(cache):
    outcome = gfxlds("report", cache)
    assert outcome.code == 2 and "[syntax]" in outcome.err
    assert [line.split() for line in outcome.out.splitlines()[1:4]] == [
        ["AAAAAAAA/gemm", "65,536", "2,048", "16.0x", "74%", "lds", "bank-conflict"],
        ["BBBBBBBB/gemm", "-", "-", "-", "-", "not", "read:", "syntax"],
        ["CCCCCCCC/gemm", "101,352", "256", "1.0x", "0%", "hbm"],
    ]
    first, second, third = gfxlds("report", cache, "--json").json
    assert (first["lds_bytes"], second["error"]["code"], third["fits"]) == (65536, "syntax", True)
    assert gfxlds("verify", cache).out.count(": ok: ") == 2


def test_several_files_are_gated_together():
    assert gfxlds("report", IDEAL, "--fail-on", "bank-conflict", NAIVE).code == 1
    assert gfxlds("report", IDEAL, NAIVE).code == 0


def test_a_command_for_one_kernel_takes_a_folder_with_one(cache):
    assert gfxlds("explain", cache / ("A" * 52), "--line", 52).code == 0
    assert "holds 3 dumps" in gfxlds("asm", cache).err
    (cache / "empty").mkdir()
    assert "no .ttgir file" in gfxlds("report", cache / "empty").err


def test_standard_input_in_utf16_and_an_ascii_stdout():
    text = NAIVE.read_text().replace('"lhs"', '"größe"').encode("utf-16")
    done = process("report", "-", input=text, environment={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert rb"gr\xf6\xdfe at gluon_gemm.py:30" in done.stdout
    assert b"note: in the TTGIR at <stdin>:52:7" in done.stderr


def test_nothing_is_said_twice_where_both_streams_meet():
    done = process("report", NAIVE, "--fail-on", "partition-conflict", stderr=subprocess.STDOUT)
    text = done.stdout.decode()
    assert text.count("[bank-conflict]") == 2
    assert text.count("gluon_gemm.py:30:15: warning: partition conflict") == 1


def test_a_terminal_gets_colour_unless_no_color_is_set():
    assert "\x1b[32mfits\x1b[0m" in on_terminal("report", NAIVE)
    shown = on_terminal("report", NAIVE, NO_COLOR="1")
    assert shown.replace("\r\n", "\n") == f"{library.analyze(NAIVE)}\n"


def test_tune_draws_a_progress_bar_only_on_a_terminal():
    assert "tuning" in on_terminal("tune", IDEAL)
    assert gfxlds("tune", IDEAL).err == ""


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = process("report", IDEAL, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_ctrl_c_ends_quietly(monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr("gfxlds.api.analyze", interrupt)
    assert gfxlds("report", NAIVE) == (130, "", "")


def modules_imported_by(*arguments):
    script = "import sys; from gfxlds.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, env=PLAIN_ENVIRONMENT).stdout.split()


def test_a_report_into_a_pipe_imports_nothing_that_it_does_not_need():
    modules = modules_imported_by("report", NAIVE)
    assert b"gfxlds.report.terminal.report" in modules
    unwanted = {"rich", "jinja2", "triton", "gfxlds.advice", "gfxlds.execution"}
    assert all(map(importlib.util.find_spec, unwanted - {"triton"}))
    assert not unwanted & {name.decode() for name in modules}


def test_a_proof_does_not_import_ml_dtypes_even_for_fp8():
    modules = modules_imported_by("verify", dump("gemm_mxfp8"))
    assert b"gfxlds.execution.proof.tags" in modules
    assert b"ml_dtypes" not in modules


def test_a_bf16_tensor_keeps_its_type_where_nothing_has_imported_ml_dtypes():
    pytest.importorskip("torch")
    script = (
        "import torch; from gfxlds.interop.launches import given_arguments\n"
        "print(given_arguments(None, [torch.ones(1, dtype=torch.bfloat16)])[0].dtype)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "bfloat16\n", done.stderr
