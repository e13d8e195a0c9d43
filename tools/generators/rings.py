"""Small kernels that synchronise, written as statements over one ring of tiles.

    ring_kernel("fill 0; for; wait 0; read i%2; fill (i+1)%2; end; wait 0")

An index is a Python expression over `i`, `n` and any other argument. All can be run with
`ring_arguments`.
"""

import ast
import itertools

import numpy as np

from tools.generators.registers import Launch

SHARED = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
FLAT = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
TILE = f"!ttg.memdesc<32x32xi32, {SHARED}, #ttg.shared_memory, mutable>"
MBARRIER = f"!ttg.memdesc<1xi64, {FLAT}, #ttg.shared_memory, mutable>"
MBARRIERS = MBARRIER.replace("<1x", "<8x1x")
DESCRIPTOR = f"!tt.tensordesc<32x32xi32, {SHARED}>"
OPERATORS = {
    ast.Add: "addi", ast.Sub: "subi", ast.Mult: "muli", ast.Mod: "remsi", ast.FloorDiv: "divsi",
    ast.BitAnd: "andi", ast.BitXor: "xori",
    ast.Lt: "cmpi slt,", ast.Gt: "cmpi sgt,", ast.GtE: "cmpi sge,", ast.Eq: "cmpi eq,",
}  # fmt: skip


class RingWriter:
    """Each public method is a statement."""

    def __init__(self, slots, warps):
        self.lines, self.numbers, self.warps = [], itertools.count(), warps
        self.ring = TILE.replace("<32x", f"<{slots}x32x")
        self.names = {name: f"%{name}" for name in ("n", "a", "b", "x", "y", "ring", "bars")}
        self.closers = []

    def define(self, text):
        self.lines.append(f"{(name := f'%v{next(self.numbers)}')} = {text}")
        return name

    def scalar(self, node):
        match ast.parse(node, mode="eval").body if isinstance(node, str) else node:
            case ast.Constant(value):
                return self.define(f"arith.constant {value} : i32")
            case ast.Name("loaded"):
                return self.define(f"tt.load {self.names['x']} : !tt.ptr<i32>")
            case ast.Name("warp"):
                return self.define("ttg.warp_id")
            case ast.Name("pid"):
                return self.define("tt.get_program_id x : i32")
            case ast.Name(name):
                return self.names[name]
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                operands = f"{self.scalar(left)}, {self.scalar(right)}"
                return self.define(f"arith.{OPERATORS[type(operator)]} {operands} : i32")

    def slot(self, index):
        at = self.scalar(index)
        return self.define(f"ttg.memdesc_index {self.names['ring']}[{at}] : {self.ring} -> {TILE}")

    def mbarrier(self, index):
        view = f"{self.names['bars']}[{self.scalar(index)}]"
        return self.define(f"ttg.memdesc_index {view} : {MBARRIERS} -> {MBARRIER}")

    def tensor(self, element="i32", way="rows"):
        lanes, warps = ([1, 32], [self.warps, 1]) if way == "rows" else ([32, 1], [1, self.warps])
        layout = f"sizePerThread = [1, 1], threadsPerWarp = {lanes}, warpsPerCTA = {warps}"
        return f"tensor<32x32x{element}, #ttg.blocked<{{{layout}, order = [1, 0]}}>>"

    def pointers(self, array, way="rows"):
        kind = self.tensor("!tt.ptr<i32>", way)
        return self.define(f"tt.splat {self.names[array]} : !tt.ptr<i32> -> {kind}"), kind

    def descriptor(self, array, pred="1"):
        size, zero = self.scalar("32"), self.scalar("0")
        pitch, one = (self.define(f"arith.constant {n} : i64") for n in (32, 1))
        shape = f"[{size}, {size}], [{pitch}, {one}] : <i32>, <32x32xi32, {SHARED}>"
        made = self.define(f"tt.make_tensor_descriptor {self.names[array]}, {shape}")
        on = self.scalar(pred)
        on = self.define(f"arith.extui {on} : i1 to i32") if pred != "1" else on
        moved = f"{made} add_offsets = [{zero}, {zero}] pred = {on} : {DESCRIPTOR}"
        return self.define(f"amdg.update_tensor_descriptor {moved}")

    def fill(self, index, pred="1", signal=None):
        operands = f"{self.descriptor('x', pred)} into {self.slot(index)}"
        operands += f", barrier = {self.mbarrier(signal)}" if signal else ""
        kinds = f"{DESCRIPTOR}{f', {MBARRIER}' * bool(signal)} -> {TILE}"
        self.define(f"amdg.async_tdm_copy_global_to_local {operands} : {kinds}")

    def drain(self, index):
        operands = f"{self.descriptor('y')} from {self.slot(index)}"
        self.define(f"amdg.async_tdm_copy_local_to_global {operands} : {TILE} -> {DESCRIPTOR}")

    def copy(self, index, on=None):
        (at, kind), mask = self.pointers("x"), ""
        if on:
            mask = " mask " + self.define(f"tt.splat {self.scalar(on)} : i1 -> {self.tensor('i1')}")
        operands = f"{at}, {self.slot(index)}{mask}"
        self.define(f"ttg.async_copy_global_to_local {operands} : {kind} -> {TILE}")

    def commit(self):
        self.define("ttg.async_commit_group")

    def wait(self, count):
        self.define(f"amdg.async_tdm_wait {{num = {count} : i32}}")

    def wait_group(self, count):
        self.define(f"ttg.async_wait {{num = {count} : i32}}")

    def load(self, index, way="rows", flag=None):
        flag = "{ttg.amdg.syncedViaAsyncWait = true}" * bool(flag)
        text = f"{self.slot(index)} {flag} : {TILE} -> {self.tensor('i32', way)}"
        self.held = self.define(f"ttg.local_load {text}"), way

    def use(self):
        at, kind = self.pointers("y", self.held[1])
        self.lines.append(f"tt.store {at}, {self.held[0]} : {kind}")

    def read(self, *words):
        self.load(*words)
        self.use()

    def write(self, index):
        value = self.define(f"tt.splat {self.names['n']} : i32 -> {self.tensor()}")
        slot = self.slot(index)
        self.lines.append(f"ttg.local_store {value}, {slot} : {self.tensor()} -> {TILE}")

    def init(self, index, count):
        self.lines.append(f"amdg.init_barrier {self.mbarrier(index)}, {count} : {MBARRIER}")

    def arrive(self, index):
        text = f"amdg.arrive_barrier {self.mbarrier(index)}, 1 : {MBARRIER} -> i32"
        self.names["parity"] = self.define(text)

    def signal(self, index):
        self.lines.append(f"amdg.async_copy_mbarrier_arrive {self.mbarrier(index)} : {MBARRIER}")

    def poll(self, index, phase):
        operands = f"{self.mbarrier(index)}, {self.scalar(phase)}"
        self.lines.append(f"amdg.wait_barrier {operands} : {MBARRIER}")

    def op(self, *words):
        self.lines.append(" ".join(words))

    def assume(self, test):
        self.lines.append(f"llvm.intr.assume {self.scalar(test)} : i1")

    def cond_barrier(self, test):
        self.lines.append(f"amdg.cond_barrier {self.scalar(test)}")

    def for_(self, stop="n"):
        zero, stop, one = map(self.scalar, ("0", stop, "1"))
        self.names["i"] = counter = f"%i{next(self.numbers)}"
        self.lines.append(f"scf.for {counter} = {zero} to {stop} step {one} : i32 {{")
        self.closers.append("}")

    def while_(self, stop="n"):
        self.names["i"], first = (counter := f"%i{next(self.numbers)}"), self.scalar("0")
        self.lines.append(f"{counter}_end = scf.while ({counter} = {first}) : (i32) -> i32 {{")
        self.lines.append(f"scf.condition({self.scalar(f'i<{stop}')}) {counter} : i32")
        self.names["i"] += "_now"
        self.lines += ["} do {", f"^bb0({self.names['i']}: i32):"]
        self.closers.append(f"scf.yield {self.scalar('i+1')} : i32\n}}")

    def if_(self, test):
        self.lines.append(f"scf.if {self.scalar(test)} {{")
        self.closers.append("}")

    def fork(self):
        """What follows is the default region, up to `worker`."""
        self.lines += ["ttg.warp_specialize(%n, %x, %y, %ring, %bars)", "default {"]

    def worker(self):
        kinds = {"n": "i32", "x": "!tt.ptr<i32>", "y": "!tt.ptr<i32>"}
        kinds |= {"ring": self.ring, "bars": MBARRIERS}
        self.names |= {name: f"%{name}_given" for name in kinds}
        given = ", ".join(f"{self.names[name]}: {kind}" for name, kind in kinds.items())
        self.lines += ["ttg.warp_yield", "}", f"partition0({given}) num_warps({self.warps}) {{"]
        self.closers.append(f"ttg.warp_return\n}} : ({', '.join(kinds.values())}) -> ()")

    def end(self):
        self.lines.append(self.closers.pop())


def ring_kernel(program, slots=2, warps=4, multiple=1):
    writer = RingWriter(slots, warps)
    for name, *words in map(str.split, program.split(";")):
        getattr(writer, name + "_" * (name in ("for", "if", "while")))(*words)
    counts = f"%n: i32 {{tt.divisibility = {multiple} : i32}}, %a: i32, %b: i32"
    lines = [
        f"tt.func public @ring(%x: !tt.ptr<i32>, %y: !tt.ptr<i32>, {counts}) {{",
        f"%ring = ttg.local_alloc : () -> {writer.ring}",
        f"%bars = ttg.local_alloc : () -> {MBARRIERS}",
        *writer.lines,
        f"ttg.local_dealloc %bars : {MBARRIERS}",
        f"ttg.local_dealloc %ring : {writer.ring}",
        "tt.return",
        "}",
    ]
    return Launch(warps).module("\n".join(lines))


def ring_arguments(n=7, a=0, b=0):
    return [np.zeros((32, 32), np.int32), np.zeros((32, 32), np.int32), n, a, b]
