"""The public surface of whichever gfxlds is installed, as JSON. A release stores it beside this.

python tests/compat/surface.py > tests/compat/COMMIT/surface.json
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import re
from pathlib import Path

import gfxlds

HERE = Path(__file__).parent
COMMANDS = ("report", "explain", "tune", "diff", "verify", "asm", "dump")
RANKING = ("--fewest-cycles", "--no-build")
"""As the first release ranked, so that the same fields are filled."""
MANUAL_IMPORTS = {
    "gfxlds.allocation": ["Buffer", "Problem", "place", "tighten"],
    "gfxlds.layout.memdesc": ["MemDesc"],
    "gfxlds.layout.registers": ["Blocked", "register_layout"],
    "gfxlds.layout.shared": ["Padded"],
    "gfxlds.scratch": ["plan_conversion"],
    "gfxlds.target": ["Target"],
    "gfxlds.transfer.tdm": ["TdmCopy", "plan_tdm"],
    "gfxlds.transfer.tdm_checks": ["tdm_problems"],
}


def output(program, *arguments):
    main = importlib.import_module(f"gfxlds.cli.{program}").main
    out, quiet = io.StringIO(), contextlib.redirect_stderr(io.StringIO())
    with contextlib.redirect_stdout(out), quiet, contextlib.suppress(SystemExit):
        main(list(map(str, arguments)))
    return out.getvalue()


def parameters(thing):
    """Name, kind and whether it has a default. Nobody constructs a result."""
    if dataclasses.is_dataclass(thing) and hasattr(thing, "to_dict"):
        return []
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return []
    every = inspect.signature(thing).parameters.values()
    return [[each.name, each.kind.name, each.default is not each.empty] for each in every]


def members(thing):
    fields = (
        [each.name for each in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
    )
    names = [*fields, *dir(thing)] if inspect.isclass(thing) else []
    return sorted({name for name in names if not name.startswith("_")})


def paths(data, prefix=""):
    """Every field of some JSON, with the type of its value."""
    if isinstance(data, list):
        return {path for each in data for path in paths(each, f"{prefix}[]")}
    if isinstance(data, dict) and not prefix.endswith(("instructions", "instructions_before")):
        return {path for key, each in data.items() for path in paths(each, f"{prefix}.{key}")}
    return {prefix} if data is None else {prefix, f"{prefix}: {type(data).__name__}"}


def json_fields():
    folder = HERE / "085e592"
    dumps = sorted(folder.glob("*.ttgir"))
    gemm, transpose = (
        folder / "naive_gemm_no_padding.ttgir",
        folder / "naive_transpose_no_padding.ttgir",
    )
    runs = {
        "report": dumps,
        "verify": dumps,
        "asm": [gemm],
        "tune": [gemm, *RANKING],
        "explain": [transpose, "--line", 36],
        "diff": [gemm, transpose],
    }
    answers = {
        name: json.loads(output("main", name, *rest, "--json")) for name, rest in runs.items()
    }
    return {name: sorted(paths(answer)) for name, answer in answers.items()}


def surface():
    things = {name: getattr(gfxlds, name) for name in gfxlds.__all__}
    for module, names in MANUAL_IMPORTS.items():
        things |= {f"{module}.{n}": getattr(importlib.import_module(module), n) for n in names}
    helps = {name: output("main", name, "--help") for name in COMMANDS}
    helps["gfxlds-opt"] = output("opt", "--help") + output("opt", "--list-passes")
    page = (Path(gfxlds.__file__).parents[1] / "docs" / "diagnostics.md").read_text()
    return {
        "parameters": {name: parameters(thing) for name, thing in things.items()},
        "members": {name: members(thing) for name, thing in things.items()},
        "flags": {
            name: sorted(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*|[a-z-]+=(?:true|false)", text)))
            for name, text in helps.items()
        },
        "codes": {"all": sorted(set(re.findall(r"(?m)^\| \[?`([a-z0-9-]+)`", page)))},
        "json": json_fields(),
    }


if __name__ == "__main__":
    rows = (
        f'"{part}": {{\n'
        + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in table.items())
        + "\n}"
        for part, table in surface().items()
    )
    print("{" + ",\n".join(rows) + "}")
