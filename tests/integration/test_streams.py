"""Both commands, when their streams are redirected or broken, and when gfxlds itself fails."""

import os
import shutil
import subprocess
import sys

import pytest

import gfxlds as library
from gfxlds.cli import opt
from tests.commands import gfxlds
from tests.support import dump
from tools.generators.rings import ring_kernel

NAIVE, IDEAL = dump("naive_gemm_no_padding"), dump("blog_gemm_swizzled_partitioned")
REPORT = f"{sys.executable} -m gfxlds report {NAIVE}"
OPT = f"{sys.executable} -m gfxlds.cli.opt {NAIVE}"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and /proc")


def shell(line, folder):
    return subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True)


@on_linux
@pytest.mark.parametrize(
    "line",
    [
        f"{REPORT} -o /dev/stdout >> log",
        f"{REPORT} -o /dev/stderr 2>> log",
        f"{REPORT} -o /dev/fd/5 5>> log",
        f"{REPORT} --html /proc/self/fd/1 >> log",
        f"ln -s /dev/fd/5 link; {REPORT} -o link 5>> log",
        f"{REPORT} -o log 2>> log",
        f"{OPT} -o /dev/stdout >> log",
    ],
    ids=lambda line: line.rpartition("ttgir ")[2],
)
def test_output_to_an_open_stream_keeps_what_the_file_held(line, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    assert shell(line, tmp_path).returncode == 0
    log = (tmp_path / "log").read_text()
    assert log.startswith("earlier\n") and "gemm_tdm" in log


@on_linux
def test_output_to_a_stream_lands_between_its_neighbours(tmp_path):
    shell(f"(echo before; {REPORT} -o /dev/stdout; echo after) > log", tmp_path)
    assert (tmp_path / "log").read_text() == f"before\n{library.analyze(NAIVE)}\nafter\n"


@on_linux
def test_a_stream_that_is_open_for_reading_is_not_replaced(tmp_path):
    (tmp_path / "notes").write_text("mine\n")
    done = shell(f"{REPORT} -o /dev/stdin < notes", tmp_path)
    assert done.returncode == 2 and "[unwritable]" in done.stderr
    assert (tmp_path / "notes").read_text() == "mine\n"


@on_linux
@pytest.mark.parametrize(
    ("line", "code", "has_output"),
    [
        (REPORT, 0, True),
        (f"{REPORT} {IDEAL} --all", 0, True),
        (f"{REPORT} --fail-on warning", 1, True),
        (f"{REPORT}.missing", 2, False),
        (f"{REPORT} --no-such-flag", 2, False),
        (f"{REPORT} >/dev/full", 2, False),
        (f"{OPT} --timing", 0, True),
    ],
    ids=["good", "many", "finding", "missing", "usage", "both", "opt"],
)
def test_a_full_standard_error_changes_neither_output_nor_exit_code(
    line, code, has_output, tmp_path
):
    done = shell(f"{line} 2>/dev/full", tmp_path)
    assert (done.returncode, "gemm" in done.stdout) == (code, has_output)


@pytest.mark.parametrize(("is_shared", "code"), [(False, 0), (True, 141)])
def test_a_closed_standard_error_ends_the_run_only_if_the_output_goes_there_too(is_shared, code):
    reader, writer = os.pipe()
    os.close(reader)
    stdout = writer if is_shared else subprocess.DEVNULL
    done = subprocess.run([*REPORT.split(), IDEAL, "--all"], stdout=stdout, stderr=writer)
    os.close(writer)
    assert done.returncode == code


def test_many_inputs_give_the_summary_and_what_fails_the_command(tmp_path):
    shutil.copy(NAIVE, tmp_path)
    (tmp_path / "big.ttgir").write_text(NAIVE.read_text().replace("<2x", "<16x"))
    for form in ((), ("--json",)):
        err = gfxlds("report", tmp_path, *form).err
        assert (err.count(": error: "), err.count(": warning: ")) == (1, 0)
    gated = gfxlds("report", tmp_path, "--fail-on", "partition-conflict").err
    assert "[partition-conflict]" in gated and "[bank-conflict]" not in gated


def test_all_gives_the_rest_also_where_both_streams_meet(tmp_path):
    out = shell(f"{REPORT} {IDEAL} --all 2>&1", tmp_path).stdout
    assert gfxlds("report", NAIVE, "--all").err in out


def test_verify_gives_each_of_many_inputs_a_line(tmp_path):
    unknown = tmp_path / "unknown.ttgir"
    unknown.write_text(ring_kernel('write 0; op "amdg.future"() : () -> ()'))
    files = NAIVE, dump("attention_bwd_d64"), dump("picked_buffer_lives"), unknown
    brief, full = gfxlds("verify", *files).out, gfxlds("verify", *files, "--all").out
    assert len(brief.splitlines()) == len(files) and " not checked" in brief
    assert gfxlds("verify", files[-1]).out in full and len(full) > len(brief)


@pytest.fixture
def bug(monkeypatch):
    """Planted so that only the naive kernel meets it."""
    monkeypatch.delenv("GFXLDS_TRACEBACK", raising=False)

    def counts(module):
        if module.input_position.file == str(NAIVE):
            raise ZeroDivisionError("planted\non two lines")

    monkeypatch.setattr("gfxlds.dialects.syntax.reading.infer_counts", counts)


def test_an_internal_error_is_one_line_that_says_where_to_report_it(bug, capsys):
    outcome = gfxlds("report", NAIVE)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (3, "", 1)
    for words in ("ZeroDivisionError: planted", "issue tracker", "GFXLDS_TRACEBACK=1"):
        assert words in outcome.err
    assert opt.main([str(NAIVE)]) == 3
    assert capsys.readouterr() == ("", outcome.err)


def test_the_traceback_is_shown_on_request(bug, monkeypatch):
    monkeypatch.setenv("GFXLDS_TRACEBACK", "1")
    assert "in parse_module" in gfxlds("report", NAIVE).err


def test_an_internal_error_in_one_of_many_inputs_names_it_and_stops_nothing(bug):
    outcome = gfxlds("report", NAIVE, IDEAL, "--json")
    assert outcome.code == 3 and outcome.err.startswith(f"{NAIVE}:1:1: error: ")
    assert (outcome.json[0]["error"]["code"], outcome.json[1]["fits"]) == ("internal-error", True)
