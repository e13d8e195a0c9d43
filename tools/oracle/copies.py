"""What Triton's LLVM dialect does for copies, waits and atomics. Only the worker imports this."""

from __future__ import annotations

import re
import sys
from typing import Any

import numpy as np
from triton._C.libtriton import amd, ir

from tools.oracle.addresses import SSA, Evaluator, lds_instructions
from tools.oracle.questions import allocate, located, module_int, parse, to_llvm_dialect

TDM = re.compile(r"tensor\.(?:load\.to|store\.from)\.lds")
ASYNC = re.compile(r"(?:global|cluster)\.(?:load|store)\.async\.(?:to|from)\.lds\.b\d+")
WAIT = re.compile(r"s\.wait\.(?:tensor|async)cnt\D*(\d+)")
COUNT = re.compile(r"_wait .*\b(?:num_inst|count) = (\d+)")


class WorkgroupEvaluator(Evaluator):
    """Evaluates for one workgroup of a cluster, and wraps 32-bit values as the hardware does."""

    def __init__(self, warps: int, workgroup: int) -> None:
        super().__init__(warps, 32)
        self.workgroup = workgroup

    def evaluate(self, code: str) -> Any:
        if "cluster.workgroup.id.x" in code:
            return self.workgroup
        if code.startswith("llvm.inline_asm"):  # an empty one, which only pins a register
            return self[SSA.findall(code)[0]]
        if code.startswith("llvm.lshr") and code.endswith("i32"):
            value, amount = SSA.findall(code)
            return (self[value] & 0xFFFF_FFFF) >> self[amount]
        if code.endswith("vector<4xi32> to vector<2xi64>"):
            a, b, c, d = (each[:, None] for each in self.dwords(SSA.findall(code)[0], 4))
            return self.vector_of(a | b << 32, c | d << 32)
        if code.endswith("vector<2xi64> to vector<4xi32>"):
            low, high = (self[name] for _, name in sorted(self[SSA.findall(code)[0]].items()))
            return self.vector_of(low, low >> 32, high, high >> 32)
        return super().evaluate(code)

    def vector_of(self, *elements: Any) -> dict[int, str]:
        names = [f"element{len(self.values) + i}" for i in range(len(elements))]
        self.values.update(zip(names, elements))
        return dict(enumerate(names))

    def per_lane(self, name: str) -> np.ndarray:
        return np.broadcast_to(self[name], self.thread.shape)

    def dwords(self, vector: str, count: int) -> list[np.ndarray]:
        """Each element of a vector, by warp."""
        members = self[vector] or {}
        zero = np.zeros(len(self.thread), np.int64)
        return [
            self.per_lane(members[i])[:, 0] & 0xFFFF_FFFF if i in members else zero
            for i in range(count)
        ]


def descriptors(evaluator: WorkgroupEvaluator, code: str) -> list[dict[str, Any]]:
    """The fields of each warp's hardware descriptor. Extents and bounds are innermost first."""
    a, b, c, d = map(evaluator.dwords, SSA.findall(code)[:4], (4, 8, 4, 4))
    low = 0xFFFF
    fields = {
        "enabled": a[0] & 1,
        "lds": a[1],
        "global": a[2] | (a[3] & 0x1FF_FFFF) << 32,
        "multicast": b[0] & low,
        "signals": b[0] >> 18 & 1,
        "interval_bytes": (b[0] >> 20 & 1) * (8 << (b[0] >> 22 & 7)),
        "pad_bytes": (b[0] >> 20 & 1) * 4 * ((b[0] >> 25) + 1),
        "extents": np.array([b[3] >> 16, b[4] & low, b[4] >> 16, c[3] >> 16, d[2] >> 16]).T,
        "row_bound": b[1] >> 16 | (b[2] & low) << 16,
        "indices": np.array(c + d).T,
    }
    return [{k: v[warp].tolist() for k, v in fields.items()} for warp in range(len(a[0]))]


def copies_in(text: str) -> dict[str, list[Any]]:
    """By input line, a [mnemonic, detail] for each instruction.

    The detail of a TDM instruction is [workgroup][warp] descriptors; of a wait, its count; of an
    async copy or a DS instruction, [workgroup][warp][lane] LDS addresses.
    """
    sys.setrecursionlimit(100_000)
    module = allocate(text)
    warps, workgroups = (module_int(str(module), name) for name in ("num-warps", "num-ctas"))
    cluster = [WorkgroupEvaluator(warps, workgroup) for workgroup in range(workgroups)]
    found: dict[str, list[Any]] = {}
    for line, code in located(to_llvm_dialect(module)):
        if re.search(r"(amdg|ttg)\.(async|local)_", code):
            raise ValueError(f"Triton left this op as it was: {code}")
        for evaluator in cluster:
            evaluator.define(code)
        for name, detail in instructions(cluster, code):
            found.setdefault(str(line), []).append([name.replace(".", "_"), detail])
    return found


def wait_counts(text: str) -> dict[str, int]:
    """By input line, the instructions that each wait leaves outstanding."""
    module = parse(text)
    manager = ir.pass_manager(module.context)
    amd.passes.ttgpuir.add_update_async_wait_count(manager, module.arch)
    manager.run(module, "count")
    counts = ((line, COUNT.search(code)) for line, code in located(str(module)))
    return {str(line): int(match[1]) for line, match in counts if match}


def instructions(cluster: list[WorkgroupEvaluator], code: str) -> list[tuple[str, Any]]:
    def addresses(name: str, offset: int = 0) -> list[Any]:
        return [(each.per_lane(name) + offset).tolist() for each in cluster]

    if match := TDM.search(code):
        return [(match[0], [descriptors(each, code) for each in cluster])]
    if match := ASYNC.search(code):
        return [(match[0], addresses(SSA.findall(code)[1]))]
    if match := WAIT.search(code):
        return [("wait", int(match[1]))]
    if "llvm.atomicrmw" in code and "ptr<3>" in code:
        return [("atomic", addresses(SSA.findall(code)[1]))]
    found = lds_instructions(code, "gfx1250", cluster[0])
    return [(name, addresses(at, offset)) for name, at, offset in found]
