"""Plants one synchronisation bug at a time in a dump. Lines keep their numbers."""

import re
from typing import NamedTuple

WAIT = re.compile(r"(?:async_wait|async_tdm_wait).*\{num = (\d+)")
INDEXING = re.compile(r"^\s*(%\S+) = ttg.memdesc_index %\S+\[(%\S+)\] : !ttg.memdesc<(\d+)x")
RING = re.compile(r"ttg.local_alloc : \(\) -> (!ttg.memdesc<(\d+)(x\d+x\d+x[a-z]\w+, #\w+))")


class Mutant(NamedTuple):
    kind: str
    line: int
    text: str

    @property
    def name(self):
        return f"{self.kind} on line {self.line}"


def mutants_of(text):
    lines = text.split("\n")
    for at, line in enumerate(lines):
        for kind, changed in _edits(line, text):
            yield Mutant(kind, at + 1, "\n".join([*lines[:at], changed, *lines[at + 1 :]]))
        if (ring := RING.search(line)) and int(ring[2]) > 1 and _is_indexed(line, text):
            shorter = f"!ttg.memdesc<{int(ring[2]) - 1}{ring[3]}"
            yield Mutant("shrink a ring", at + 1, text.replace(ring[1], shorter))


def _is_indexed(line, text):
    return f"ttg.memdesc_index {line.split()[0]}[" in text


def _edits(line, text):
    result = line.split()[0] if " = " in line else None
    is_unused = not result or len(re.findall(rf"{re.escape(result)}\b", text)) == 1
    if wait := WAIT.search(line):
        for more in (1, 2):
            raised = line.replace(f"num = {wait[1]}", f"num = {int(wait[1]) + more}")
            yield f"raise a wait count by {more}", raised
    if (wait or "amdg.wait_barrier" in line) and is_unused:
        yield "drop a wait", ""
    if "async_commit_group" in line and is_unused:
        yield "drop a commit", ""
    if ("arrive_barrier" in line or "mbarrier_arrive" in line) and is_unused:
        yield "drop an arrive", ""
    if (view := INDEXING.search(line)) and int(view[3]) > 1:
        later = f"%m_one = arith.constant 1 : i32 %m_next = arith.addi {view[2]}, %m_one : i32 "
        wrap = f"%m_slots = arith.constant {view[3]} : i32 "
        wrap += "%m_wrapped = arith.remsi %m_next, %m_slots : i32 "
        yield "shift a slot", later + wrap + line.replace(f"[{view[2]}]", "[%m_wrapped]")
        yield "shift a slot off the end", later + line.replace(f"[{view[2]}]", "[%m_next]")
