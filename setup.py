"""Installs `gfxlds.pth` beside the package, which pyproject.toml cannot ask of setuptools.

Python runs that file as it starts, and that is how the variable `GFXLDS` takes effect.
"""

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithPth(build_py):
    def run(self) -> None:
        super().run()
        # An editable wheel ignores the build folder, and is put together in the install folder.
        is_editable = self.editable_mode
        root = self.get_finalized_command("install").install_lib if is_editable else self.build_lib
        self.copy_file("gfxlds.pth", root, preserve_mode=False)

    def get_source_files(self) -> list[str]:
        return [*super().get_source_files(), "gfxlds.pth"]


setup(cmdclass={"build_py": BuildWithPth})
