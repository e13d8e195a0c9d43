"""Write docs/diagnostics.md from the table of codes and the rules' texts.

python -m tools.diagnostics_page
"""

from pathlib import Path

from gfxlds.rules import SECTIONS, Rule, all_rules, definitions_for

PAGE = Path(__file__).parents[1] / "docs" / "diagnostics.md"

_INTRODUCTION = """\
<!-- Written by `python -m tools.diagnostics_page` from gfxlds/rules and support/codes.py. -->
# Diagnostics

A diagnostic has a place, a severity, a message and a code, and may have notes and a fix:

```text
gemm.py:26:15: warning: 8-way bank conflict: lanes 0, 2, ..., 14 of warp 0 ... [bank-conflict]
  note: in the TTGIR at gemm.ttgir:52:7, and again on lines 60, 68
  fix: pad or swizzle the buffer's layout; `gfxlds tune` searches for such layouts
```

The place is the line of your Python code that the op came from, and the first note gives the op's \
place in the dump. If unrolling or pipelining made several ops with the same message from one \
line, the message is printed once. The place is in the dump itself if the op has no Python \
location, or if the dump's own text is invalid. `gfxlds-opt` always points at the IR.

Lines and columns count from 1. Triton 3.7 and older leave a function's own indentation out of \
their columns, so there the column is too small for a kernel that is defined inside another block.

In JSON, `line` and `column` are in the dump, and `source_file`, `source_line` and `source_column` \
are in the Python code, or null. In Python, these are `Diagnostic.position` and \
`Diagnostic.source`. Both keep every repeat. Codes are stable, and messages are not.

| Severity | Meaning | Exit code |
|---|---|---|
| `error` | The input is bad, the kernel does not fit, or Triton cannot compile it. | 1 or 2 |
| `warning` | The kernel is slow or unsafe here, or the report may be incomplete. | 0 |
| `remark` | Worth knowing, but there may be nothing to change. Shown with `--all`. | 0 |

`gfxlds rule CODE` prints a code's entry from this page, and `gfxlds rule` lists the codes:

```console
$ gfxlds rule tdm-two-pads
tdm-two-pads: The layout has several pad rules, and TDM supports one.
...
```

LDS is the local data share, AMD's shared memory. TDM is the Tensor Data Mover, the unit of \
gfx1250 that copies tiles between global memory and LDS. A DS instruction is one that accesses \
LDS, and a dword is 4 bytes.

## Findings

The codes of the next four sections are findings. There is still a report, and \
[`--fail-on`](cli.md#gating-ci) accepts them.

Each example is a diff from the faulty kernel to the fixed one. A test compiles both with Triton \
3.9, and checks that gfxlds reports the code for the first and not for the second, unless the \
entry says that Triton rejects the first. The examples use these definitions:
"""
_REMARKS = {
    "faults": (
        "[`gfxlds.run`](running.md) raises `KernelFault` for these, "
        "except that `argument-divisibility` only warns."
    ),
    "checks": "`verify`, `tune` or `gfxlds-opt` exits with 1 for these.",
    "input": "A command exits with 2 for these, and the Python functions raise `InputError`.",
}


def page() -> str:
    rules = all_rules().values()
    examples = "".join(rule.kernel() + rule.kernel(True) for rule in rules if rule.example)
    parts = [_INTRODUCTION, f"```text\n{definitions_for(examples)}```\n"]
    for section, title in SECTIONS.items():
        members = [rule for rule in rules if rule.section == section]
        rows = "".join(f"| [`{rule.code}`](#{rule.code}) | {rule.summary} |\n" for rule in members)
        remark = f"{_REMARKS[section]}\n\n" if section in _REMARKS else ""
        parts.append(f"## {title}\n\n{remark}| Code | Meaning |\n|---|---|\n{rows}")
        parts += map(_entry, members)
    return "\n".join(parts)


def _entry(rule: Rule) -> str:
    paragraphs = [f"### {rule.code}", rule.meaning]
    if rule.why:
        paragraphs.append(f"**Why it matters.** {rule.why}")
    paragraphs.append(f"**Fix.** {rule.fix}")
    if rule.example:
        diff = "\n".join(line.rstrip() for line in rule.diff())
        paragraphs += [f"**Example.** {rule.setting}", f"```diff\n{diff}\n```"]
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
