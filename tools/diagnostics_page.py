"""Write docs/diagnostics.md from the table of codes.

python -m tools.diagnostics_page
"""

from pathlib import Path

from gfxlds.support import codes

PAGE = Path(__file__).parents[1] / "docs" / "diagnostics.md"

_INTRODUCTION = """\
<!-- Written by `python -m tools.diagnostics_page` from gfxlds/support/codes.py. -->
# Diagnostics

A diagnostic has a place, a severity, a message and a code, and may have notes and a fix:

```text
gemm.ttgir:52:7: warning: 8-way bank conflict: lanes 0, 2, ..., 14 of warp 0 ... [bank-conflict]
  fix: pad or swizzle the buffer's layout; `gfxlds tune` searches for a way
```

The place is in the TTGIR. Codes are stable, and messages are not.

| Severity | Meaning | Exit code |
|---|---|---|
| `error` | Bad input; or the kernel does not fit, or Triton refuses or breaks it. | 1 or 2 |
| `warning` | The kernel is slow or unsafe here, or the report may be incomplete. | 0 |
| `remark` | Worth knowing, but there may be nothing to change. Shown with `--all`. | 0 |
"""
_SECTIONS = (
    (
        "Findings",
        "These are about a kernel that could be read, so there is still a report. "
        "[`--fail-on`](cli.md#gating-ci) takes them.",
        codes.FINDINGS,
    ),
    ("Refusals", "A command exits with 2, and the API raises `InputError`.", codes.REFUSALS),
    ("Failed checks", "`verify`, `tune` or `gfxlds-opt` exits with 1.", codes.FAILED_CHECKS),
    (
        "Faults of a running kernel",
        "[`gfxlds.run`](running.md) raises `KernelFault`; `argument-divisibility` only warns.",
        codes.FAULTS,
    ),
)


def page() -> str:
    parts = [_INTRODUCTION]
    for title, about, table in _SECTIONS:
        rows = "".join(f"| `{code}` | {meaning} |\n" for code, meaning in table.items())
        parts.append(f"## {title}\n\n{about}\n\n| Code | Meaning |\n|---|---|\n{rows}")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
