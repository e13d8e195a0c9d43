"""The commands and snippets of docs/tutorial.md and docs/cli.md do what those pages show."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.commands import gfxlds
from tests.support import HAS_TRITON, ROOT, needs_triton
from tools.oracle import ask

EXAMPLE = Path("examples/naive_gemm.py")


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
    for name in ("FORCE_COLOR", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def follow(block):
    """Run a `$ command`. It must print the lines under it, where `...` stands for anything."""
    command, _, shown = block.partition("\n")
    outcome = gfxlds(*shlex.split(command)[2:])
    assert outcome.code == 0, outcome.err
    pieces = re.split(r"(?m)(?:^|(?<=:))\.\.\.\n", shown)
    assert re.fullmatch(".*?".join(map(re.escape, pieces)), outcome.out, re.DOTALL), outcome.out
    return outcome.out


@needs_triton
def test_three_commands_and_one_paste_leave_no_conflict():
    report, tune, check, _ = blocks("tutorial.md", "console")
    follow(report)
    gluon = follow(tune).split("module)\n")[1].split("\nCycles are modelled")[0]
    edited, count = re.subn(r"(?m)(^\w+_layout = .*\n){3}", lambda _: gluon, EXAMPLE.read_text())
    assert count == 1
    assert gfxlds(*shlex.split(check.partition("\n")[0])[2:]).code == 1
    EXAMPLE.write_text(edited)
    assert "conflict" not in follow(check)
    assert ask(gfxlds("dump", EXAMPLE).out)["lds_bytes"] == 101352


def test_the_rest_of_the_tutorial():
    follow(blocks("tutorial.md", "console")[-1])


@needs_triton
def test_the_examples_dump_is_current():
    dumped = gfxlds("dump", EXAMPLE).out.replace(f"{EXAMPLE.parent.absolute()}/", "")
    assert dumped == EXAMPLE.with_suffix(".ttgir").read_text()


def test_the_manual():
    for block in blocks("cli.md", "console"):
        if HAS_TRITON or EXAMPLE.name not in block:
            follow(block)
    for block in blocks("cli.md", "python"):
        if HAS_TRITON or EXAMPLE.name not in block:
            exec(block, {})
