"""The explanation of each diagnostic code, for `gfxlds rule` and for docs/diagnostics.md.

The texts are in this folder's TOML files. Each table is named after a code, and has the fields of
`Rule`. The one-line summaries are in `gfxlds.support.codes`.
"""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

from msgspec import Struct, field

from gfxlds.support import codes

SECTIONS = {
    "speed": "Speed and the use of LDS",
    "races": "Races and deadlocks",
    "copies": "Async, direct-to-LDS and TDM copies",
    "triton": "Limits of Triton, and of the dump",
    "faults": "Faults of a kernel that runs on the CPU",
    "checks": "Failed checks",
    "input": "Bad input",
}
"""The title of each file of rules, in the order in which they are listed."""


class Rule(Struct, frozen=True, kw_only=True):
    """What one diagnostic code means, why it matters, and how to fix it."""

    code: str
    section: str
    meaning: str
    why: str = ""
    fix: str
    example: str = ""
    """The body of `kernel(src, dst, n)`, in Gluon or Triton.

    A line that starts with "- " is only in the faulty version, and one with "+ " only in the fixed
    one. The names in definitions.toml may be used.
    """
    helpers: str = ""
    """Functions that the example calls, with the same marks."""
    pointers: str = "float16"
    """The element type of `src` and `dst`."""
    target: str = "gfx1250"
    options: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """Triton's options for the example, such as `num_ctas`."""
    triton: str | None = None
    """The release of Triton that has the problem, if the newest does not."""
    n: int | None = None
    """For a fault at run time, the value of `n`, which is also the length of both arrays."""
    refusal: str = ""
    """A part of Triton's own error, if it rejects the faulty example before it writes a dump."""

    @property
    def summary(self) -> str:
        return codes.CODES[self.code]

    @property
    def setting(self) -> str:
        """The sentences that say how the example is compiled and launched."""
        options = "".join(f", {name}={value}" for name, value in self.options.items())
        release = f", by Triton {self.triton}" if self.triton else ""
        text = f"Compiled for {self.target}{options}{release}. "
        if self.n is None:
            text += f"`src` and `dst` point to {self.pointers}."
        else:
            text += f"`src` and `dst` each have `n` = {self.n} elements of {self.pointers}."
        if self.refusal:
            text += (
                f' Triton itself rejects this kernel ("{self.refusal}"), so you are likely to meet '
                "this code only in TTGIR that was edited, or with `--set`."
            )
        return text

    def diff(self) -> list[str]:
        """Return the lines of the example's functions, each starting with "-", "+" or a space."""
        jit = "triton" if re.search(r"\btl\.", self.example) else "gluon"
        header = f"{self.helpers}\n@{jit}.jit\ndef kernel(src, dst, n):".lstrip("\n")
        return [*_diff_lines(header, ""), *_diff_lines(self.example, "    ")]

    def kernel(self, is_fixed: bool = False) -> str:
        """Return the example's own functions, without the definitions that they use."""
        dropped = "-" if is_fixed else "+"
        return "".join(f"{line[1:]}\n" for line in self.diff() if not line.startswith(dropped))

    def program(self, is_fixed: bool = False) -> str:
        """Return the example as a whole Python file, with the definitions for both versions."""
        return f"{definitions_for(self.kernel() + self.kernel(True))}\n{self.kernel(is_fixed)}"


@cache
def all_rules() -> dict[str, Rule]:
    """Return the rule of each code, in the order of `SECTIONS`."""
    return {
        code: Rule(code=code, section=section, **fields)
        for section in SECTIONS
        for code, fields in _read(section).items()
    }


def definitions_for(code: str) -> str:
    """Return the imports, layouts and helper functions that some example code uses."""
    needed: list[str] = []
    for name, definition in reversed(_read("definitions").items()):  # each uses only earlier ones
        if re.search(rf"(?<![\w.])(?<!from ){name}\b", "\n".join([code, *needed])):
            needed.insert(0, definition)
    imports = [text for text in needed if text.startswith(("import ", "from "))]
    functions = [text for text in needed if text.startswith("@")]
    constants = [text for text in needed if text not in imports and text not in functions]
    return "\n\n".join(filter(None, ["\n".join(imports), "\n".join(constants), *functions])) + "\n"


def _diff_lines(marked: str, indent: str) -> Iterator[str]:
    for line in marked.splitlines():
        mark, code = (line[0], line[2:]) if line.startswith(("- ", "+ ")) else (" ", line)
        yield f"{mark}{indent}{code}"


@cache
def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((files(__name__) / f"{name}.toml").read_text(encoding="utf-8"))
