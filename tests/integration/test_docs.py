"""The README and the manual do what they show.

A page's blocks run from top to bottom, in a copy of the checkout:

    console   Each `$ command` must exit with 0, and print the lines under it if there are any.
    python    It must run, or pass as a doctest. A `text` block right after it is its output.

In output, `...` stands for any text: as a whole line, at the end of a line after a colon or a
space, or in place of a path's folders. An `sh` block may hold only the commands of `INSTALLS`.
"""

import importlib.util
import itertools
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
from tests.support import FIRST_COMMAND, ROOT, dump, needs_triton
from tools.oracle import ask

README = ROOT / "README.md"
CONTENTS = ROOT / "docs" / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [README, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *MANUAL]
EXAMPLE = "examples/naive_gemm.py"
"""The README's kernel."""
NEEDS = {
    "triton": r"(naive|skinny)_gemm\.py\b|gfxlds (capture|dump)|--launch-options|tools\.oracle",
    "torch": r"gfxlds capture",
}
"""The optional packages, each with a pattern for the blocks that need it."""
PROGRAMS = ("gfxlds", "gfxlds-opt", "xdsl-opt", "python", "sed")
RUN_LANGUAGES = ("console", "python")
DATA_LANGUAGES = ("text", "json", "mlir", "diff")

CI = ".ci/run"
PACKAGING = "tests/integration/test_packaging.py"
INSTALLS = {
    "pip install . && gfxlds report examples/naive_gemm.ttgir": (
        PACKAGING,
        "FIRST_COMMAND.split()",
    ),
    "pip install .": (PACKAGING, '"checkout": "."'),
    "pip install -e '.[test]' && pytest": (CI, "pip install -q -e '.[test]' && pytest"),
    "python -m venv .venv && source .venv/bin/activate": (CI, 'source "$venv/bin/activate"'),
    "pip install . torch triton": "It downloads gigabytes. CI installs both, in pinned versions.",
    "pip install -e '.[test,lint]'": "CI installs the same two extras, one after the other.",
    "pip install -e '.[oracle]'": "CI installs this extra together with `lint`.",
    "pip install --no-deps --target DIR triton==3.7.1": (CI, "--no-deps --target"),
    "pre-commit install": "It changes the reader's git hooks. CI runs the linters directly.",
}
"""The commands that no page's test runs: the file and the text there that does, or why none can."""

FENCE = re.compile(r"^([ >]*)(`{3,}|~{3,})([^\n]*)\n(.*?)^\1\2$", re.M | re.S)
GAP = re.compile(r"(?m)(?:^|(?<=[: ]))\.\.\.\n|\.\.\.(?=/)")
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)
DOCTEST = "import doctest, sys; sys.exit(doctest.testfile('block.txt', False).failed)"


class Checkout:
    """A folder in which a reader follows a page."""

    def __init__(self, folder):
        shutil.copytree(ROOT / "examples", folder / "examples")
        for name in ("tests", "tools", "benchmarks", "pyproject.toml"):
            (folder / name).symlink_to(ROOT / name)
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
            program = next(word for word in command.split() if not re.match(r"\w+=", word))
            assert program in PROGRAMS, f"add {program} to PROGRAMS if every reader has it"
            printed = self.run(command)
            require_shown(printed, shown)
        return printed

    def python(self, block, shown):
        (self.folder / "block.txt").write_text(block)
        arguments = ["-c", DOCTEST] if block.startswith(">>>") else ["block.txt"]
        require_shown(self.run([sys.executable, *arguments]), shown)


def require_shown(printed, shown):
    pattern = ".*?".join(map(re.escape, GAP.split(shown)))
    assert not shown or re.fullmatch(pattern, printed, re.S), f"{shown}\nbut it prints\n{printed}"


def blocks(page):
    return BLOCK.findall(page.read_text())


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def untested_blocks(text):
    """The first line of each code block that is neither run, nor data, nor install commands."""
    untested = []
    for indent, fence, language, body in FENCE.findall(text):
        is_run = language in RUN_LANGUAGES and (indent, fence) == ("", "```")
        is_install = language == "sh" and set(body.splitlines()) <= INSTALLS.keys()
        if not (is_run or is_install or language in DATA_LANGUAGES):
            untested.append(f"{language}: {body.splitlines()[0].strip()}")
    return untested


def links(page):
    """The (file, anchor) of each link to a file of the project."""
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)


def anchors(page):
    """The anchors of a page's headings, made as GitHub makes them."""
    found = []
    for heading in re.findall(r"(?m)^#+ (.+)", FENCE.sub("", page.read_text())):
        anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
        numbered = (f"{anchor}-{number}" for number in itertools.count(1))
        found.append(next(a for a in itertools.chain([anchor], numbered) if a not in found))
    return found


def manual(name):
    return (ROOT / "docs" / name).read_text()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
def test_a_page_does_what_it_shows(page, checkout):
    for language, block, output in blocks(page):
        for package, pattern in NEEDS.items():
            if re.search(pattern, block) and not importlib.util.find_spec(package):
                # Later blocks may read the files that this one writes.
                pytest.skip(f"the rest of {name_of(page)} needs {package}")
        if language == "console":
            checkout.console(block)
        else:
            checkout.python(block, output)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_page_has_no_block_that_is_not_run(page):
    assert untested_blocks(page.read_text()) == []


@pytest.mark.parametrize(
    "text",
    [
        "```sh\ngfxlds report FILE\n```\n",
        "```sh\npip install .\ngfxlds report FILE\n```\n",
        "```bash\npip install .\n```\n",
        "```py\nimport gfxlds\n```\n",
        "```\nimport gfxlds\n```\n",
        "- In a list:\n\n  ```python\n  import gfxlds\n  ```\n",
    ],
)
def test_a_block_that_is_not_run_is_noticed(text):
    assert len(untested_blocks(text)) == 1


@pytest.mark.parametrize("command", INSTALLS)
def test_an_install_command_is_run_elsewhere_or_has_a_reason(command):
    shown = "".join(page.read_text() for page in PAGES)
    assert f"\n{command}\n" in shown or f"`{command}`" in shown, "no page shows it any more"
    if isinstance(INSTALLS[command], tuple):
        file, text = INSTALLS[command]
        assert text in (ROOT / file).read_text()


def test_the_readmes_first_command_prints_what_it_shows(checkout):
    install, output = [body for *_, body in FENCE.findall(README.read_text())[:2]]
    assert install == f"pip install . && {FIRST_COMMAND}\n"
    require_shown(checkout.run(FIRST_COMMAND), output)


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
    commands = re.findall(r"`(gfxlds \w+ (?:examples|tests)/[^`\n]*)`", README.read_text())
    assert commands
    for command in commands:
        assert checkout.run(command)


def test_the_race_guides_excerpt_is_current():
    source = (ROOT / "examples" / "racy_sum.py").read_text().splitlines()
    excerpt = re.findall(r"(?m)^(\d+)(    .+)", manual("guides/find-a-race.md"))
    assert excerpt and all(source[int(number) - 1] == line for number, line in excerpt)


def test_the_example_of_a_pipeline_runs(checkout):
    assert checkout.run([sys.executable, "examples/own_pipeline.py"])


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    broken = []
    for file, anchor in links(page):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_the_contents_list_every_page():
    listed = {(CONTENTS.parent / file).resolve() for file, _ in links(CONTENTS)}
    assert [page for page in MANUAL if page != CONTENTS and page.resolve() not in listed] == []


def test_the_tools_that_the_pages_name_exist():
    shown = "".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")
    modules = set(re.findall(r"python -m ((?:tools|benchmarks)(?:\.\w+)+)", shown))
    assert modules and [name for name in modules if not importlib.util.find_spec(name)] == []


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
