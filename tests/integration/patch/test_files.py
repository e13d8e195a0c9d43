"""A patch applies to a file however it was saved, and only to the file that was compiled."""

import hashlib
import json
import subprocess
from pathlib import Path

import pytest

import gfxlds
from gfxlds.cli.main import main
from tests import commands
from tests.integration.patch.kernels import POINTERS, TDM_USER, TRANSPOSE
from tests.support import needs_triton

pytestmark = needs_triton

ACCENTED = TRANSPOSE.replace("# 16 KiB", "# 16 Kio, mémoire partagée\f")
FILES = {
    "CRLF": ("gemm.py", TRANSPOSE.replace("\n", "\r\n").encode()),
    "no last newline": ("gemm.py", TRANSPOSE.rstrip().encode()),
    "byte-order mark": ("gemm.py", ACCENTED.encode("utf-8-sig")),
    "Latin-1": ("gemm.py", f"# coding: latin-1\n{ACCENTED}".encode("latin-1")),
    "tabs": ("gemm.py", TRANSPOSE.replace("    ", "\t").encode()),
    "space in the name": ("my gemm.py", TRANSPOSE.encode()),
    "accent in the name": ("my gémm.py", TRANSPOSE.encode()),
}


def dumped(project):
    Path("kernel.ttgir").write_text(project.compile(POINTERS).asm["ttgir"], encoding="utf-8")
    return Path("kernel.ttgir")


def captured(project, **fields):
    """A dump with the JSON that capture writes beside it."""
    dump = dumped(project)
    sources = {str(project.path): hashlib.sha256(project.path.read_bytes()).hexdigest()}
    about = {"sha256": hashlib.sha256(dump.read_bytes()).hexdigest(), "sources": sources}
    dump.with_suffix(".json").write_text(json.dumps(about | fields))
    return dump


def require_refused(dump, cause):
    outcome = commands.gfxlds("tune", dump, "--patch", "--no-build")
    assert (outcome.code, outcome.out) == (1, "")
    assert "edited since" in outcome.err and cause in outcome.err and "again" in outcome.err


@pytest.mark.parametrize("kind", FILES)
def test_both_tools_apply_it_and_keep_the_other_bytes(project, capsysbinary, kind):
    name, content = FILES[kind]
    project.path = project.path.with_name(name)
    project.write(content)
    dump = dumped(project)
    assert main(["tune", str(dump), "--patch", "--no-build"]) == 0
    diff, results = capsysbinary.readouterr().out, set()
    for tool in (["patch", "-p1"], ["git", "apply", "-"]):
        project.write(content)
        subprocess.run(tool, input=diff, check=True)
        results.add(project.path.read_bytes())
    (result,) = results
    lost = set(content.split(b"\n")) - set(result.split(b"\n"))
    assert [b"allocate_shared_memory" in line for line in lost] == [True]
    assert result.count(b"\xe9") == content.count(b"\xe9")
    assert result.count(b"\r\n") == (result.count(b"\n") if kind == "CRLF" else 0)
    project.require_tuned(gfxlds.tune(dump, build=False), POINTERS)


def test_a_source_outside_the_current_folder_names_the_folder_to_apply_it_in(project, monkeypatch):
    project.write(TRANSPOSE)
    dump = dumped(project).resolve()
    Path("work").mkdir()
    monkeypatch.chdir("work")
    outcome = commands.gfxlds("tune", dump, "--patch", "--no-build")
    assert outcome.out.startswith("--- a/gemm.py") and f"-d {dump.parent}" in outcome.err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\n\n@gluon.jit\ndef kernel", "\n\n\n@gluon.jit\ndef kernel", "no longer starts there"),
        ("    for i in", "    n += 1\n    for i in", "has no expression"),
        ("tile", "slab", "no variable tile"),
        ("[64, 64]", "[32, 64]", "the dump has 64 for 32"),
        ("Layout(1, 1, 1,", "Layout(4, 1, 8,", "another vec"),
        ("[32, 1], [1, 4]", "[16, 2], [1, 4]", "another threads_per_warp"),
    ],
)
def test_an_edit_that_the_dump_shows_is_refused(project, old, new, cause):
    project.write(TRANSPOSE)
    dump = dumped(project)
    project.write(TRANSPOSE.replace(old, new))
    require_refused(dump, cause)


def test_any_edit_since_a_capture_is_refused(project):
    project.write(TRANSPOSE)
    dump = captured(project)
    assert gfxlds.tune(dump, build=False).patch
    project.write(TRANSPOSE + TDM_USER)
    require_refused(dump, "gemm.py has been edited since the kernel was captured")


def test_the_json_of_another_dump_is_not_believed(project):
    project.write(TRANSPOSE)
    dump = captured(project, sha256="0" * 64, sources={str(project.path): "0" * 64})
    assert gfxlds.tune(dump, build=False).patch


def test_a_patch_cannot_be_made_twice_from_one_dump(project):
    project.write(TRANSPOSE)
    dump = dumped(project)
    project.apply(gfxlds.tune(dump, build=False))
    require_refused(dump, "gemm.py")


def test_a_constant_in_the_json_stays_text(project):
    source = TRANSPOSE.replace(
        "y, n):", "y, n, X: gl.constexpr = 1):\n    gl.static_assert(X == 1)"
    )
    project.write(source)
    dump = captured(project, constants={"X": '"\nimport os  # {x}'})
    project.apply(gfxlds.tune(dump, build=False))
    assert "\nimport os" not in project.path.read_text() and project.compile(POINTERS)
