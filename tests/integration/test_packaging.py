"""The installed package, used outside the checkout; and the `xdsl-opt` plug-in."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import gfxlds
from tests.support import FIRST_COMMAND, ROOT, dump

NO_TRITON = "raise ImportError('Triton is not installed')"


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    site = unpack(tmp_path_factory.mktemp("wheel"), "build_wheel")
    (site / "triton.py").write_text(NO_TRITON)
    return site


def copy_source(folder):
    source = folder / "source"
    shutil.copytree(ROOT / "gfxlds", source / "gfxlds", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "setup.py", "gfxlds.pth", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    return source


def unpack(folder, builder):
    source = copy_source(folder)
    build = f"from setuptools import build_meta; build_meta.{builder}('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return folder / "site"


def test_the_wheel_is_typed_and_licensed_and_holds_only_the_package(unpacked):
    assert (unpacked / "gfxlds" / "py.typed").exists()
    (metadata,) = unpacked.glob("*.dist-info")
    assert "Apache License" in (metadata / "licenses" / "LICENSE").read_text()
    names = {path.name for path in unpacked.iterdir()}
    assert names == {"gfxlds", "gfxlds.pth", metadata.name, "triton.py"}


def test_an_editable_install_obeys_the_variable_too(tmp_path):
    site = unpack(tmp_path, "build_editable")
    script = f"import site; site.addsitedir({str(site)!r})"
    settings = {"cwd": tmp_path, "env": {"GFXLDS": "yes"}, "capture_output": True, "text": True}
    done = subprocess.run([sys.executable, "-S", "-c", script], **settings)
    assert done.stderr == "gfxlds: GFXLDS=yes is ignored: its value must be report, tune or off\n"


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["report", "--html", "page.html"], "16.0x ideal"),
        (["tune"], "Gluon"),
        (["verify"], "ok"),
        (["rule"], "mbarrier.init("),
    ],
)
def test_the_wheel_runs_elsewhere_without_triton(unpacked, arguments, shown, tmp_path):
    script = (
        f"import gfxlds, runpy; assert gfxlds.__file__.startswith({str(unpacked)!r}); "
        "runpy.run_module('gfxlds', run_name='__main__')"
    )
    subject = "deadlock" if arguments == ["rule"] else dump("naive_gemm_no_padding")
    command = [sys.executable, "-B", "-c", script, *arguments, subject]
    environment = os.environ | {"PYTHONPATH": str(unpacked)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert shown in done.stdout


def output_of(command, folder):
    """Run a command that cannot see the checkout through `PYTHONPATH` or git's variables."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "GIT_"))}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commit_all(source):
    if not shutil.which("git"):
        pytest.skip("needs git")
    author = ["-c", "user.name=gfxlds", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--no-verify", "-m", "Add all"]):
        output_of(["git", *arguments], source)


@pytest.mark.parametrize("origin", ["checkout", "git"])
def test_the_readmes_first_command_works_after_pip_installs_it(origin, tmp_path):
    source = copy_source(tmp_path)
    if origin == "git":
        commit_all(source)
    requirement = {"checkout": ".", "git": f"git+{source.as_uri()}"}[origin]

    # The new environment borrows this one's packages, so that nothing is downloaded. Python does
    # not read the .pth files of a borrowed folder, so an editable gfxlds there stays hidden.
    prefix = tmp_path / "venv"
    venv.create(prefix, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    borrowed = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    (site / "borrowed.pth").write_text("\n".join(borrowed))
    python = prefix / "bin" / "python"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    output_of([python, "-m", "pip", "install", *offline, "--ignore-installed", requirement], source)
    shutil.rmtree(source)

    elsewhere = tmp_path / "elsewhere"
    shutil.copytree(ROOT / "examples", elsewhere / "examples")
    imported = output_of([python, "-c", "import gfxlds; print(gfxlds.__file__)"], elsewhere)
    assert Path(imported.strip()).is_relative_to(site)
    program, *arguments = FIRST_COMMAND.split()
    assert "LDS limits this kernel" in output_of([prefix / "bin" / program, *arguments], elsewhere)


def xdsl_opt(*arguments, **options):
    command = [Path(sys.executable).with_name("xdsl-opt"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_xdsl_opt_runs_our_passes_on_a_dump():
    passes = "allocate-lds,select-lds-instructions,lower-to-isa"
    lowered = xdsl_opt(dump("blog_lds_bandwidth_plain"), "-p", passes)
    assert lowered.count("gfx1250.ds_load_b128") == 32


def test_xdsl_opt_keeps_its_own_dialects():
    text = "%0 = arith.constant 2 : i32\n%1 = arith.addi %0, %0 : i32\n%2 = arith.muli %1, %1 : i32"
    assert "arith" not in xdsl_opt("-p", "dce", input=text)


@pytest.mark.parametrize("flags", [[], ["--allow-unregistered-dialect"]])
@pytest.mark.parametrize("form", ["dump", "generic", "generic without locations"])
def test_xdsl_opt_allocates_ttgir_in_an_mlir_file(form, flags, tmp_path):
    source = dump("blog_lds_bandwidth_plain")
    text = source.read_text()
    if form != "dump":
        text = gfxlds.print_module(gfxlds.parse(source), generic=True, locations=form == "generic")
    path = tmp_path / "kernel.mlir"
    path.write_text(text)
    printed = xdsl_opt(path, "-p", "allocate-lds", *flags)
    total = gfxlds.parse(printed).attributes["ttg.shared"].value.data
    assert total == gfxlds.analyze(source).lds_bytes > 0


def test_xdsl_opt_leaves_a_module_of_its_own_ops_unchanged():
    text = "// no tt.func @here\nfunc.func @f(%x: i32) -> i32 {\n  func.return %x : i32\n}"
    assert xdsl_opt("-p", "allocate-lds,lower-to-isa", input=text) == xdsl_opt(input=text)


def test_xdsl_opt_gives_our_message_for_bad_ttgir():
    with pytest.raises(subprocess.CalledProcessError) as failure:
        xdsl_opt("-p", "allocate-lds", input="tt.func @f() {\n  tt.return %x : i32\n}")
    assert failure.value.stderr.startswith("stdin:2:13: error: %x is not defined")
