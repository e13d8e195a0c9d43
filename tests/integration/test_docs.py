"""The README and the manual do what they show.

A page's blocks run from top to bottom, in a copy of the checkout:

    console   Each `$ command` must exit with 0, and print the lines under it if there are any.
    python    It must run, or pass as a doctest. A `text` block right after it is its output.

In output, `...` at the end of a line stands for any text. Other blocks, such as `sh`, are not run.
"""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

import gfxlds
from tests.commands import gfxlds as run_gfxlds
from tests.support import HAS_TRITON, ROOT, dump, needs_triton
from tools.oracle import ask

README = ROOT / "README.md"
PAGES = [
    README,
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
EXAMPLE = "examples/naive_gemm.py"
"""The README's kernel. Whatever names it needs Triton."""
PROGRAMS = ("gfxlds", "gfxlds-opt", "xdsl-opt", "python")
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)
DOCTEST = "import doctest, sys; sys.exit(doctest.testfile('block.txt', False).failed)"


class Checkout:
    """A folder in which a reader follows a page."""

    def __init__(self, folder):
        shutil.copytree(ROOT / "examples", folder / "examples")
        (folder / "tests").symlink_to(ROOT / "tests")
        self.folder = folder
        self.environment = {
            **{k: v for k, v in os.environ.items() if k not in ("FORCE_COLOR", "COLUMNS")},
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
            "TRITON_CACHE_DIR": str(folder / "cache"),
            "TRITON_DEFAULT_FP_FUSION": "1",
        }

    def run(self, command, status=0):
        """The output of a shell line, or of a list of arguments."""
        settings = {"cwd": self.folder, "env": self.environment, "shell": isinstance(command, str)}
        done = subprocess.run(command, capture_output=True, text=True, **settings)
        assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def console(self, block):
        """The output of the block's last command."""
        steps = re.findall(r"^\$ (.+)\n((?:(?!\$ ).*\n)*)", block, re.M)
        assert steps, "a console block needs a `$ command`"
        for command, shown in steps:
            assert command.split()[0] in PROGRAMS, "put this command in an `sh` block"
            printed = self.run(command)
            require_shown(printed, shown)
        return printed

    def python(self, block, shown):
        (self.folder / "block.txt").write_text(block)
        arguments = ["-c", DOCTEST] if block.startswith(">>>") else ["block.txt"]
        require_shown(self.run([sys.executable, *arguments]), shown)


def require_shown(printed, shown):
    pattern = ".*?".join(map(re.escape, re.split(r"(?m)(?:^|(?<=:))\.\.\.\n", shown)))
    assert not shown or re.fullmatch(pattern, printed, re.S), f"{shown}\nbut it prints\n{printed}"


def blocks(page):
    return BLOCK.findall(page.read_text())


def manual(name):
    return (ROOT / "docs" / name).read_text()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_a_page_does_what_it_shows(page, checkout):
    skipped = 0
    for language, block, output in blocks(page):
        lacks_triton = re.search(rf"{EXAMPLE}\b", block) and not HAS_TRITON
        lacks_torch = "gfxlds capture" in block and not importlib.util.find_spec("torch")
        if lacks_triton or lacks_torch:
            skipped += 1
        elif language == "console":
            checkout.console(block)
        else:
            checkout.python(block, output)
    if skipped:
        pytest.skip(f"{skipped} of the blocks in {page.name} need Triton or torch")


@needs_triton
def test_three_commands_and_one_paste_leave_no_conflict(checkout):
    check = f"gfxlds report {EXAMPLE} --kernel gemm --fail-on bank-conflict,partition-conflict"
    checkout.run(check, status=1)
    tuned = checkout.run(f"gfxlds tune {EXAMPLE} --kernel gemm --fewest-cycles --no-build")
    gluon = tuned.split("module)\n")[1].split("\nCycles are modelled")[0]
    kernel = checkout.folder / EXAMPLE
    edited, count = re.subn(r"(?m)(^\w+_layout = .*\n){3}", lambda _: gluon, kernel.read_text())
    assert count == 1
    kernel.write_text(edited)
    assert "-conflict" not in checkout.run(check)
    assert ask(checkout.run(f"gfxlds dump {EXAMPLE}"))["lds_bytes"] == 101352


@needs_triton
def test_the_examples_dump_is_current(checkout):
    assert checkout.run(f"gfxlds dump {EXAMPLE} -o new.ttgir") == ""
    folder = checkout.folder.resolve()
    dumped = (folder / "new.ttgir").read_text().replace(f"{folder / 'examples'}/", "")
    assert dumped == (ROOT / EXAMPLE).with_suffix(".ttgir").read_text()


def test_the_commands_in_the_readmes_text_work(checkout):
    commands = re.findall(r"gfxlds \w+ (?:examples|tests)/[^`\n]*", README.read_text())
    assert commands
    for command in commands:
        if EXAMPLE in command:  # another test runs it
            assert f"$ {command}\n" in README.read_text()
        else:
            assert checkout.run(command)


def test_the_example_of_a_pipeline_runs(checkout):
    assert checkout.run([sys.executable, "examples/own_pipeline.py"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text())
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_public_name_is_documented():
    assert [name for name in gfxlds.__all__ if f"`{name}" not in manual("api.md")] == []


def test_every_field_of_the_json_is_documented():
    names = ("naive_gemm_no_padding", "naive_gemm_wrong_order", "blog_gemm_swizzled_partitioned")
    text = json.dumps([gfxlds.analyze(dump(name)).to_dict() for name in names])
    fields = set(re.findall(r'"(?!ds_|tensor_)(\w+)": ', text))
    assert fields - set(re.findall(r"`(\w+)`", manual("api.md"))) == set()


def test_every_field_of_the_json_is_an_attribute_of_the_report():
    report = gfxlds.analyze(dump("naive_gemm_no_padding"))
    assert [field for field in report.to_dict() if not hasattr(report, field)] == []
    assert (report.schema, report.predicts) == (1, "Triton 3.9.0")


def test_each_command_takes_the_options_that_the_manual_gives_it():
    commands = re.findall(r"(?m)^\| \[`(\w+)`\]", manual("cli.md"))
    rows = re.findall(r"(?m)^\| (`-.+?) \| (.+?) \|", manual("cli.md"))
    assert len(commands) == 9 and rows
    commands.remove("rule")  # it takes no options
    for name in commands:
        offered = run_gfxlds(name, "--help").out
        for flags, takers in rows:
            is_taken = (f"`{name}`" in takers) != takers.startswith("all")
            for flag in re.findall(r"`(-[\w-]+)", flags):
                assert not is_taken or re.search(rf"(?<![\w-]){flag}\b", offered), (name, flag)
