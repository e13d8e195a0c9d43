"""Runs Triton's passes and reads the answers off its IR. Only the worker imports this."""

from __future__ import annotations

import re
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from triton._C.libtriton import amd, ir, passes

from tools.oracle.addresses import Evaluator, lds_instructions

BARRIER = re.compile(r"(?:rocdl\.s|rocdl|gpu)\.barrier(?:\.wait[^\d-]*-1\b|(?![.\w]))")
"""A workgroup barrier. Triton 3.7 splits that of gfx1250 into a signal and a wait."""
MATRIX = re.compile(r"(?:amdgcn|rocdl)\.((?:wmma|mfma)\.[\w.]+)")
LOC = re.compile(r"\s*loc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
OP_NAME = re.compile(r'\s*(?:%[^=]*=\s*)?"?([a-z_]+\.[\w.]+)')
BATCHED_WMMA = re.compile(r"(?m)^(?!.*rank =)(.*amd_wmma<.*warp = \[\[\d+, \d+, \d+\].*)\}>$")


def target_of(text: str) -> str:
    match = re.search(r'ttg\.target"? = "hip:([\w-]+)', text)
    return match[1] if match else "gfx1250"


def with_ranks(text: str) -> str:
    """Triton prints two WMMA spellings that it cannot read back: no rank, and no warps."""
    text = BATCHED_WMMA.sub(r"\1, rank = 3}>", text)
    return text.replace("ctaLayout = {}", "ctaLayout = {warp = []}")


def parse(text: str) -> ir.module:
    """The module, each op located by its input line."""
    lines = ["" if line.startswith("#loc") else LOC.sub("", line) for line in text.split("\n")]
    with input_file(with_ranks("\n".join(lines))) as path:
        return read_module(path)


@contextmanager
def input_file(text: str) -> Iterator[Path]:
    """Triton reads IR only from a file."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "input.ttgir")).write_text(text, encoding="utf-8")
        yield path


def read_module(path: Path) -> ir.module:
    context = ir.context()
    ir.load_dialects(context)
    amd.load_dialects(context)
    module = ir.parse_mlir_module(str(path), context)
    module.context, module.arch = context, target_of(path.read_text(encoding="utf-8"))
    return module


def allocate(text: str) -> ir.module:
    return run_allocator(parse(text))


def run_allocator(module: ir.module) -> ir.module:
    """Triton's own passes, in its own order, up to and including allocation."""
    manager, arch = ir.pass_manager(module.context), module.arch
    amd.passes.ttgpuir.add_update_async_wait_count(manager, arch)
    if hasattr(amd.passes.ttgpuir, "add_optimize_lds_usage"):
        amd.passes.ttgpuir.add_optimize_lds_usage(manager, arch, 0)
    else:
        amd.passes.ttgpuir.add_warp_pipeline_conversion(manager, arch)
    passes.convert.add_scf_to_cf(manager)
    passes.gluon.add_inliner(manager)
    passes.convert.add_index_to_llvmir(manager)
    try:
        amd.passes.ttgpuir.add_allocate_shared_memory(manager, arch)
    except TypeError:  # before 3.8 it takes no chip
        amd.passes.ttgpuir.add_allocate_shared_memory(manager)
    manager.run(module, "allocate")
    return module


def to_llvm_dialect(module: ir.module) -> str:
    return str(run_lowering(module))


def run_lowering(module: ir.module) -> ir.module:
    manager, arch = ir.pass_manager(module.context), module.arch
    if hasattr(amd.passes.ttgpuir, "add_membar"):  # before 3.9 it is part of the conversion
        amd.passes.ttgpuir.add_membar(manager, arch)
    passes.ttgpuir.add_allocate_global_scratch_memory(manager)
    amd.passes.ttgpuir.add_to_llvmir(manager, arch, True)
    passes.common.add_symbol_dce(manager)
    manager.run(module, "lower")
    return module


def buffer_bytes(text: str, memdesc: str) -> int:
    """Size of one of a local_alloc's buffers: what a module that holds only it takes."""
    head = text[: text.index("\n", re.search(r"^module", text, re.M).start())]
    mutable = f"{memdesc.replace(', mutable', '')[:-1]}, mutable>"
    body = f"%0 = ttg.local_alloc : () -> {mutable}\nttg.local_dealloc %0 : {mutable}\ntt.return"
    alone = str(allocate(f"{head}\ntt.func public @f() {{\n{body}\n}}\n}}"))
    return int(re.search(r"ttg\.shared = (\d+)", alone)[1]) - max(offsets_in(alone))


def offsets_in(code: str) -> list[int]:
    match = re.search(r"allocation\.offset = (\[.*?\]|\d+)", code)
    return [int(n) for n in re.findall(r"\b\d+", match[1])] if match else []


def located(text: str) -> list[tuple[int, str]]:
    """Each line of printed IR with the input line it came from (0 where unknown)."""
    aliases = dict(re.findall(r"^(#loc\d*) = (.*)$", text, re.M))

    def input_line(loc: str) -> int:
        if match := re.search(r'":(\d+):\d+', loc):
            return int(match[1])
        match = re.search(r"#loc\d*", loc)
        return input_line(aliases[match[0]]) if match else 0

    result: list[tuple[int, str]] = []
    open_regions: list[int] = []  # an op with regions prints its location after them
    forks: list[int] = []
    for line in text.split("\n"):
        if line.startswith("#"):
            continue
        code, found, loc = line.rpartition(" loc(")
        if not found or line.endswith((":", "{")) or "// " in loc:
            code, loc = line, ""
        if line.lstrip().startswith("}") and open_regions:
            opener = open_regions.pop()
            result[opener] = (input_line(loc), result[opener][1])
        if line.lstrip().startswith("} : (") and forks:  # only warp_specialize ends like this
            fork = forks.pop()
            result[fork] = (input_line(loc), result[fork][1])
        if "ttg.warp_specialize(" in line:
            forks.append(len(result))
        if line.endswith("{"):
            open_regions.append(len(result))
        result.append((input_line(loc), code.strip()))
    return result


def module_int(module: str, name: str) -> int:
    return int(re.search(rf'{name}"? = (\d+)', module)[1])


def op_at(source: list[str], line: int) -> dict[str, Any]:
    match = OP_NAME.match(source[line - 1]) if line else None
    return {"line": line, "op": match[1] if match else "unknown"}


def buffers_of(text: str, allocated: str) -> list[dict[str, Any]]:
    """A row for each op that the allocator gave an offset, in line order."""
    source = text.split("\n")
    rows = []
    sizes: dict[str, int] = {}
    aliases = dict(re.findall(r"(?m)^(![\w.$-]+) *= *(.*\S)", text))
    for line, code in located(allocated):
        if "allocation.offset" not in code or code.startswith(("module", "tt.func")):
            continue
        row = op_at(source, line) | {"offsets": offsets_in(code)}
        if row["op"] == "ttg.local_alloc":
            memdesc = LOC.sub("", source[line - 1]).rpartition("-> ")[2].strip()
            while memdesc in aliases:
                memdesc = aliases[memdesc]
            if memdesc not in sizes:
                sizes[memdesc] = buffer_bytes(text, memdesc)
            row["bytes"] = sizes[memdesc]
        rows.append(row)
    return sorted(rows, key=lambda row: row["line"])


def lowered_rows(text: str, module: ir.module, addresses: bool) -> dict[str, list[dict[str, Any]]]:
    """The `accesses`, `barriers` and `dots`, each in line order. Lowers the module."""
    source, allocated = text.split("\n"), str(module)
    evaluator = Evaluator(
        module_int(allocated, "num-warps"), module_int(allocated, "threads-per-warp")
    )
    rows: dict[int, dict[str, Any]] = {}
    barriers, dots = Counter[int](), defaultdict[int, Counter[str]](Counter)
    for line, code in located(to_llvm_dialect(module)):
        evaluator.define(code)
        if BARRIER.match(code):
            barriers[line] += 1
        if matrix := MATRIX.search(code):
            dots[line][matrix[1]] += 1
        tdm = re.search(r"tensor\.(load\.to|store\.from)\.lds", code)
        found = [(tdm[0], "", 0)] if tdm else lds_instructions(code, module.arch, evaluator)
        for name, address, offset in found:
            row = rows.setdefault(line, op_at(source, line) | {"instructions": Counter()})
            row["instructions"][name.replace(".", "_")] += 1
            if addresses and not tdm:
                issued = np.broadcast_to(evaluator[address] + offset, evaluator.thread.shape)
                row.setdefault("addresses", []).append([name, issued.tolist()])
    return {
        "accesses": [rows[line] for line in sorted(rows)],
        "barriers": [op_at(source, line) | {"count": barriers[line]} for line in sorted(barriers)],
        "dots": [op_at(source, line) | {"instructions": dots[line]} for line in sorted(dots)],
    }


def answer(text: str, addresses: bool, allocate_only: bool) -> dict[str, Any]:
    """Triton's answer for one module, as `tools.oracle.ask` describes it."""
    sys.setrecursionlimit(100_000)  # the evaluator recurses along chains of SSA values
    module = allocate(text)
    allocated = str(module)
    result = {
        "lds_bytes": module_int(allocated, r"ttg\.shared"),
        "buffers": buffers_of(text, allocated),
    }
    if not allocate_only:
        result |= lowered_rows(text, module, addresses)
    return result


def allocated_ir(text: str) -> str:
    return str(allocate(text))


def allocation_seconds(text: str) -> float:
    """The processor time of those passes, once a first run has paged their code in."""
    allocate(text)
    module = parse(text)
    start = time.process_time()
    run_allocator(module)
    return time.process_time() - start


def lowered_ir(text: str) -> str:
    return to_llvm_dialect(allocate(text))
