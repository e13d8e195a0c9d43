"""Print the requirements of gfxlds and of its tests, each pinned to the oldest version allowed."""

from __future__ import annotations

import re
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).parent.parent / "pyproject.toml"


def oldest(requirement: str) -> str:
    if not (parts := re.fullmatch(r"([\w.-]+)[>=]=([\d.]+)", requirement)):
        raise ValueError(f"{requirement!r} must be NAME>=VERSION or NAME==VERSION")
    return f"{parts[1]}=={parts[2]}"


def main() -> None:
    project = tomllib.loads(PYPROJECT.read_text())["project"]
    print(
        *map(oldest, project["dependencies"] + project["optional-dependencies"]["test"]), sep="\n"
    )


if __name__ == "__main__":
    main()
