import linecache
import runpy
import subprocess

import pytest

import gfxlds
from gfxlds.dialects.syntax import print_module
from tests.integration.patch.kernels import ARGUMENTS


class Project:
    """A user's Python file, in the current folder."""

    def __init__(self, path):
        self.path = path

    def write(self, source):
        self.path.write_bytes(source if isinstance(source, bytes) else source.encode())

    def compile(self, arguments=ARGUMENTS, name="kernel", **options):
        linecache.clearcache()
        return gfxlds.compile_kernel(runpy.run_path(str(self.path))[name], arguments, **options)

    def ir(self, *arguments, **options):
        """The TTGIR, without the locations that a patch moves."""
        return print_module(gfxlds.parse(self.compile(*arguments, **options)), locations=False)

    def apply(self, tuning):
        assert tuning.patch, tuning.not_patched
        subprocess.run(["git", "apply", "-"], input=tuning.patch.encode(), check=True)

    def require_tuned(self, tuning, *arguments, **options):
        """The file must now compile to the figures that the tuner promised."""
        found = gfxlds.analyze(self.compile(*arguments, **options))
        assert found.lds_bytes == tuning.after.lds_bytes
        assert found.weighted_cycles == tuning.after.weighted_cycles < tuning.before.weighted_cycles


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path / "gemm.py")
