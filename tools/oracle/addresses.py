"""The DS instructions in Triton's LLVM dialect, and the address that each lane issues."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

SSA = re.compile(r"%[\w.#$-]+")
TRANSPOSED = re.compile(r"ds\.(load|read)\.(tr\d+)\.(b\d+)")
DIRECT = re.compile(r"(buffer|global)\.load\.(?:async\.)?lds [^,]+, (%[^,]+), ([^,]+),")
DIRECT_SIZES = {1: "ubyte", 2: "ushort", 4: "dword", 16: "dwordx4"}
CDNA = ("gfx950", "gfx942")
PLAIN = [  # pattern that captures the data type, kind, which operand is the address
    (r"llvm\.load .*: !llvm\.ptr<3> -> (.+)$", "load", 0),
    (r"llvm\.store .*: (.+), !llvm\.ptr<3>$", "store", 1),
    (r"masked_load .*: \(!llvm\.ptr<3>.* -> (.+)$", "load", 0),
    (r"masked_store .*: !llvm\.ptr<3>, ([^,]+),", "store", 0),
]
BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "and": np.bitwise_and,
    "or": np.bitwise_or, "xor": np.bitwise_xor, "shl": np.left_shift,
    "lshr": np.right_shift, "ashr": np.right_shift, "udiv": np.floor_divide,
    "sdiv": np.floor_divide, "urem": np.remainder, "srem": np.fmod,
    "intr.smax": np.maximum, "intr.smin": np.minimum,
}  # fmt: skip
COMPARE = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal,
    "gt": np.greater, "ge": np.greater_equal,
}  # fmt: skip
CASTS = {
    "zext", "sext", "trunc", "bitcast", "ptrtoint", "inttoptr", "addrspacecast",
    "unrealized_conversion_cast", "readfirstlane",
}  # fmt: skip


def bits_of(llvm_type: str) -> int:
    """Width of a scalar, pointer or vector type."""
    count, element = re.fullmatch(r"(?:vector<(\d+)x)?(.+?)>?", llvm_type.strip()).groups()
    if "ptr" in element:
        return int(count or 1) * (32 if "<3" in element else 64)
    return int(count or 1) * max(8, int(re.search(r"\d+", element)[0]))


class Evaluator:
    """Lazily evaluates integer SSA values for every [warp, lane] at once."""

    def __init__(self, warps: int, lanes: int) -> None:
        self.thread = np.arange(warps * lanes).reshape(warps, lanes)
        self.lanes = lanes
        self.definitions: dict[str, str] = {}
        self.incoming: dict[str, list[str]] = {}
        self.values: dict[str, Any] = {}
        self.conditions: dict[str, str] = {}
        self.condition: str | None = None  # on which the current block is entered

    def define(self, code: str) -> None:
        if branch := re.match(r"llvm\.cond_br (%[^,]+), (\^\w+)", code):
            self.conditions[branch[2]] = branch[1]
        if code.startswith("^"):
            self.condition = self.conditions.pop(re.match(r"\^\w+", code)[0], None)
            arguments = re.findall(r"(%[\w.$-]+):", code)
            sources = self.incoming.pop(re.match(r"\^\w+", code)[0], [])
            for argument, source in zip(arguments, sources):
                self.bind(argument, f"builtin.unrealized_conversion_cast {source}")
        elif code.startswith(("cf.", "llvm.br", "llvm.cond_br")):
            for block, operands in re.findall(r"(\^\w+)\(([^:]*):", code):
                self.incoming.setdefault(block, SSA.findall(operands))
        elif code.startswith("%"):
            name, _, definition = code.partition(" = ")
            self.bind(name, definition)

    def bind(self, name: str, definition: str) -> None:
        self.definitions[name] = definition
        self.values.pop(name, None)

    def to_active_threads(self, address: str) -> Any:
        """The offset that gives each masked-off thread the address of an active one.

        It is 0 unless the active threads are those whose ids have certain bits clear.
        """
        if self.condition is None or np.ndim(self[self.condition]) == 0:
            return 0
        is_active = self[self.condition] != 0
        stand_in = self.thread & np.bitwise_or.reduce(self.thread[is_active])
        if not np.array_equal(is_active, stand_in == self.thread):
            return 0
        own = np.broadcast_to(self[address], self.thread.shape)
        return own.ravel()[stand_in] - own

    def __getitem__(self, name: str) -> Any:
        if name not in self.values:
            self.values[name] = self.evaluate(self.definitions.get(name, "run.time"))
        return self.values[name]

    def evaluate(self, code: str) -> Any:
        op = re.match(r'"?\w+\.([\w.]+)', code)[1]
        if intrinsic := re.match(r'llvm\.call_intrinsic "llvm\.amdgcn\.([\w.]+)"', code):
            op = intrinsic[1]  # older releases call these by name
        args = SSA.findall(code)
        if op in ("mlir.constant", "constant"):
            number = re.search(r"constant[( ](-?\d+|true)\b", code)
            return 0 if not number else 1 if number[1] == "true" else int(number[1])
        if op == "workitem.id.x":
            return self.thread
        if op in ("wave.id", "warp_id"):
            return self.thread // self.lanes
        if op in CASTS:
            return self[args[0]]
        if op in BINARY:
            with np.errstate(divide="ignore"):
                return BINARY[op](self[args[0]], self[args[1]])
        if op == "icmp":
            return COMPARE[re.search(r'"[us]?(\w\w)"', code)[1]](self[args[0]], self[args[1]]) * 1
        if op == "select":
            condition = self[args[0]]
            if np.ndim(condition) == 0:
                return self[args[1] if condition else args[2]]
            return np.where(condition, self[args[1]], self[args[2]])
        if op == "getelementptr":
            literal = re.search(r"\[(-?\d+)\]", code)
            index = int(literal[1]) if literal else self[args[1]]
            return self[args[0]] + index * (bits_of(code.rpartition(", ")[2]) // 8)
        if op in ("insertvalue", "insertelement"):
            key = self[args[2]] if op == "insertelement" else re.search(r"\[(\d+)", code)[1]
            return {**(self[args[1]] or {}), int(key): args[0]}
        if op in ("extractvalue", "extractelement"):
            key = self[args[1]] if op == "extractelement" else re.search(r"\[(\d+)", code)[1]
            members = self[args[0]]
            if not isinstance(members, dict):
                return 0
            if np.ndim(key) == 0:
                return self[members[int(key)]] if int(key) in members else 0
            return sum(np.where(key == i, self[member], 0) for i, member in members.items())
        return 0


def lds_instructions(code: str, arch: str, evaluator: Evaluator) -> list[tuple[str, str, Any]]:
    """(mnemonic, address operand, byte offset) of each LDS instruction that an op becomes."""
    cdna = arch in CDNA
    if cdna and (match := DIRECT.search(code)):
        source, base, size = match.groups()
        size = evaluator[size] if source == "buffer" else int(size)
        if evaluator.definitions[base].startswith("llvm.select"):  # else an address beyond LDS
            base = SSA.findall(evaluator.definitions[base])[1]
        name = "buffer_load_{}_lds" if source == "buffer" else "global_load_lds_{}"
        return [(name.format(DIRECT_SIZES[size]), base, np.arange(evaluator.lanes) * size)]
    if "ptr<3>" not in code and ": <3>" not in code:
        return []
    operands = SSA.findall(code.partition(" = ")[2] if code.startswith("%") else code)
    if match := TRANSPOSED.search(code):
        kind, element, width = match.groups()
        suffix = f"{width}_tr_b{element[2:]}" if cdna else f"{element}_{width}"
        return [(f"ds_{kind}_{suffix}", operands[0], 0)]
    for pattern, kind, address in PLAIN:
        if match := re.search(pattern, code):
            bits = bits_of(match[1])
            suffix = f"{'u' if kind == 'load' and bits < 32 else 'b'}{min(bits, 128)}"
            verb = {"load": "read", "store": "write"}[kind] if cdna else kind
            name, shift = f"ds_{verb}_{suffix}", evaluator.to_active_threads(operands[address])
            return [(name, operands[address], shift + i) for i in range(0, bits // 8, 16)]
    return []
