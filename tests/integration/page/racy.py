"""Kernels with races of which the corpus has none."""

import re

from tests.support import ROOT

_RACES = ROOT / "tests" / "races"


def arrive_before_wait():
    """The producer signals that a tile is there, and only then waits for its copy."""
    text = (_RACES / "specialized_correct.ttgir").read_text().replace(", 4 : !ttg", ", 128 : !ttg")
    (copy,) = re.findall(r".*async_tdm_copy_global_to_local.*", text)
    (mbarrier,) = re.findall(r", (!ttg.memdesc<1xi64[^>]*>)", copy)
    lines = [
        copy.replace(", barrier = %11", "").replace(f", {mbarrier}", ""),
        f"%16 = amdg.arrive_barrier %11, 1 : {mbarrier} -> i32",
        "%17 = amdg.async_tdm_wait {num = 0 : i32}",
    ]
    return text.replace(copy, "\n".join(lines))


def six_races():
    """Six kernels in one module, each with a wait that is too lax."""
    text = (_RACES / "ring_wait_too_lax.ttgir").read_text()
    (function,) = re.findall(r"  tt.func.*?\n  } loc\(#loc1\)\n", text, re.S)
    copies = (function.replace("@ring", f"@ring{number}") for number in range(6))
    return text.replace(function, "".join(copies))
