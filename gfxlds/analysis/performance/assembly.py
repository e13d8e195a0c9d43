"""A summary of the work in each loop of a kernel's AMDGCN assembly.

LLVM's comments say which loop each basic block belongs to. The counts are static: an instruction
counts once, however often it runs.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from gfxlds.target import Target
from gfxlds.target.record import VectorUnit

# A block's label with its comments, or the end of a function.
_BLOCK_START = re.compile(r"\n(?:\.L(BB\d+_\d+|func_end\d+):|; %bb\.\d+:)(.*(?:\n +;.*)*)")
_MNEMONIC = re.compile(r"\n[ \t]+([a-z]\w{1,60})")
_IN_LOOP = re.compile(r"in Loop: Header=(BB\d+_\d+)")
_PARENT = re.compile(r"Parent Loop (BB\d+_\d+)")

_MATRIX = ("v_mfma", "v_smfmac", "v_wmma", "v_swmmac")
_TRANSCENDENTAL = re.compile(r"v_(s_)?(exp|log|rcp|rsq|sqrt|sin|cos|tanh)_")
_INTEGER_MULTIPLY = re.compile(r"v_(mul_(lo|hi)_[iu]32|mul_u64|mad_u32(?!_)|mad_(\w+_)?[iu]64)")
_GLOBAL = re.compile(r"(buffer|global|flat|cluster)_(load|store|atomic)")
_WIDTH = re.compile(r"_(?:[biuf](8|16|32|64|96|128)|[us]?(byte|short)|dword(?:x([234]))?)(?:_|$)")
_SHUFFLES = ("ds_bpermute", "ds_permute", "ds_swizzle")
_LONGEST_RETRY_LOOP = 48
"""The most instructions that a loop which LLVM puts around one memory access is taken to have."""


class Counts(NamedTuple):
    """The work of one warp in a stretch of code. Bytes are those of one lane."""

    vector_cycles: float = 0
    matrix_instructions: float = 0
    global_load_bytes: float = 0
    global_store_bytes: float = 0
    ds_bytes: float = 0
    tdm_instructions: float = 0
    shuffles: float = 0
    """The instructions, such as `ds_bpermute`, that pass values between lanes through LDS."""
    barriers: float = 0
    calls: float = 0
    spill_instructions: float = 0
    spill_bytes: float = 0

    def times(self, factor: float) -> Counts:
        return self if factor == 1 else Counts(*[count * factor for count in self])


def total(parts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*parts)))


class AssemblyLoop(NamedTuple):
    """A loop of the assembly, without the loops nested in it."""

    counts: Counts
    parent: int | None
    """The index of the loop around this one, which is always lower than this one's."""
    depth: int
    is_retry: bool
    """Whether LLVM made the loop to repeat one access: a waterfall or compare-and-swap loop."""


class AssemblySummary(NamedTuple):
    outside_loops: Counts
    loops: tuple[AssemblyLoop, ...]
    ds_instructions: Mapping[str, int]


def summarise(text: str, target: Target) -> AssemblySummary:
    """Count the work in each loop of the assembly, and in the code outside loops."""
    before_blocks, *pieces = _BLOCK_START.split("\n" + text)
    mnemonics = defaultdict[str | None, Counter[str]](Counter)
    mnemonics[None].update(_MNEMONIC.findall(before_blocks))
    ancestors: dict[str, list[str]] = {}
    for label, comments, code in zip(pieces[::3], pieces[1::3], pieces[2::3]):
        header = None
        if member := _IN_LOOP.search(comments):
            header = member[1]
            ancestors.setdefault(header, [])
        elif label and "Loop Header" in comments:
            header = label
            ancestors[header] = _PARENT.findall(comments)
        mnemonics[header].update(_MNEMONIC.findall(code))

    loops: list[AssemblyLoop] = []
    indices: dict[str, int] = {}
    for header in sorted(ancestors, key=lambda header: len(ancestors[header])):
        outer = ancestors[header]
        parent = indices.get(outer[-1]) if outer else None
        indices[header] = len(loops)
        counts = _counts(mnemonics[header], target.vector_unit)
        is_retry = not counts.barriers and _is_retry_loop(mnemonics[header])
        loops.append(AssemblyLoop(counts, parent, len(outer) + 1, is_retry))

    ds_instructions = Counter[str]()
    for found in mnemonics.values():
        ds_instructions.update({name: n for name, n in found.items() if name.startswith("ds_")})
    outside_loops = _counts(mnemonics[None], target.vector_unit)
    return AssemblySummary(outside_loops, tuple(loops), dict(ds_instructions))


def vector_cycles_of(code: str, unit: VectorUnit) -> float:
    """Return the vector cycles of a piece of inline assembly."""
    lines = re.split(r"\n|\\0A|\\n", code)
    words = (line.split()[0] for line in lines if line.strip())
    return _counts(Counter(words), unit).vector_cycles


def _counts(mnemonics: Mapping[str, int], unit: VectorUnit) -> Counts:
    sums = defaultdict[str, float](float)
    for mnemonic, count in mnemonics.items():
        for name, amount in _work_of(mnemonic, unit):
            sums[name] += count * amount
    return Counts(**sums)


@lru_cache(maxsize=2048)
def _work_of(mnemonic: str, unit: VectorUnit) -> tuple[tuple[str, int], ...]:
    """Return the fields of `Counts` that one instruction adds to, and how much it adds."""
    if mnemonic.startswith(_MATRIX):
        return (("matrix_instructions", 1),)
    if mnemonic.startswith("v_"):
        return (("vector_cycles", _vector_cycles(mnemonic, unit)),)
    if mnemonic.startswith(_SHUFFLES):
        return (("shuffles", 1),)
    if mnemonic.startswith("ds_"):
        is_paired = re.match(r"ds_(read2|write2|\w+_2addr)", mnemonic)
        return (("ds_bytes", _lane_bytes(mnemonic) * (2 if is_paired else 1)),)
    if mnemonic.startswith(("scratch_load", "scratch_store")):
        return ("spill_instructions", 1), ("spill_bytes", _lane_bytes(mnemonic))
    if access := _GLOBAL.match(mnemonic):
        name = "global_load_bytes" if access[2] == "load" else "global_store_bytes"
        return ((name, _lane_bytes(mnemonic)),)
    if mnemonic.startswith(("tensor_load", "tensor_store")):
        return (("tdm_instructions", 1),)
    if mnemonic in ("s_barrier", "s_barrier_wait"):
        return (("barriers", 1),)
    if mnemonic.startswith(("s_swappc", "s_swap_pc")):
        return (("calls", 1),)
    return ()


def _vector_cycles(mnemonic: str, unit: VectorUnit) -> int:
    cycles = unit.f64_cycles if "_f64" in mnemonic else unit.cycles
    if _TRANSCENDENTAL.match(mnemonic):
        return max(cycles, unit.transcendental_cycles)
    return unit.integer_multiply_cycles if _INTEGER_MULTIPLY.match(mnemonic) else cycles


def _lane_bytes(mnemonic: str) -> int:
    """Return the bytes that a memory instruction moves for one lane and address."""
    width = _WIDTH.search(mnemonic)
    if width is None:
        return 4
    bits, narrow, dwords = width.groups()
    if narrow:
        return 1 if narrow == "byte" else 2
    return int(bits) // 8 if bits else 4 * int(dwords or 1)


def _is_retry_loop(mnemonics: Counter[str]) -> bool:
    if "s_cbranch_execnz" not in mnemonics or mnemonics.total() > _LONGEST_RETRY_LOOP:
        return False
    names = " ".join(mnemonics)
    is_waterfall = "v_readfirstlane" in names and ("saveexec" in names or "v_cmpx" in names)
    return is_waterfall or "_cmpswap" in names or "ds_cmpst" in names
