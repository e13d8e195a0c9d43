"""Small kernels that synchronise, written as statements over rings of tiles.

    ring_kernel("fill 0; for; wait 0; read i%2; fill (i+1)%2; end; wait 0")

This adds the ops on LDS to the language of `statements`. A slot is an index into `ring`, or an
expression that gives a view, such as `second[i%2]`. An mbarrier is likewise an index into `bars`,
or a view. Every kernel of `ring_kernel` can be run with `ring_arguments`.
"""

import numpy as np

from tools.generators.registers import Launch
from tools.generators.statements import POINTER, StatementWriter

SHARED = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
FLAT = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
MBARRIER = f"!ttg.memdesc<1xi64, {FLAT}, #ttg.shared_memory, mutable>"
DRAINED_TILES = 8
"""The number of tiles in the array that a `drain` with a place of its own writes."""


class RingWriter(StatementWriter):
    """Writes a kernel whose tiles have `rows` rows, and one column for each lane."""

    def __init__(self, arguments, launch, rows=32):
        super().__init__(arguments, launch.warps)
        self.arguments, self.launch = arguments, launch
        self.rows, self.columns = rows, launch.chip.lanes
        self.shape = f"{self.rows}x{self.columns}"
        self.tile = f"!ttg.memdesc<{self.shape}xi32, {SHARED}, #ttg.shared_memory, mutable>"
        self.descriptor_type = f"!tt.tensordesc<{self.shape}xi32, {SHARED}>"
        self.slot_types = {}
        self.allocations = []

    def kernel(self, program, multiple=1):
        """Return the module for a program. The argument `n` is divisible by `multiple`."""
        self.translate(program)
        declared = {**self.arguments, "n": f"i32 {{tt.divisibility = {multiple} : i32}}"}
        parameters = ", ".join(f"%{name}: {kind}" for name, kind in declared.items())
        lines = [f"tt.func public @ring({parameters}) {{", *self.lines]
        for buffer in reversed(self.allocations):
            lines.append(f"ttg.local_dealloc {buffer} : {self.types[buffer]}")
        return self.launch.module("\n".join([*lines, "tt.return", "}"]))

    def buffers(self, name, count):
        self.allocate(name, count, self.tile)

    def mbarriers(self, name, count):
        self.allocate(name, count, MBARRIER)

    def allocate(self, name, count, slot_type):
        buffer = self.names[name] = f"%{name}"
        kind = self.types[buffer] = slot_type.replace("<", f"<{count}x", 1)
        self.slot_types[kind] = slot_type
        self.allocations.append(buffer)
        self.lines.append(f"{buffer} = ttg.local_alloc : () -> {kind}")

    def element(self, array, offset):
        kind = self.types[array]
        if kind == POINTER:
            return super().element(array, offset)
        slot_type = self.slot_types[kind]
        return self.define(
            f"ttg.memdesc_index {array}[{offset}] : {kind} -> {slot_type}", slot_type
        )

    def slot(self, index, ring="ring"):
        value = self.value(index)
        return self.element(self.names[ring], value) if self.types[value] == "i32" else value

    def mbarrier(self, index):
        return self.slot(index, "bars")

    def tensor(self, element="i32", way="rows"):
        if way == "rows":
            lanes, warps = [1, self.columns], [self.warps, 1]
        else:
            lanes, warps = [self.rows, self.columns // self.rows], [1, self.warps]
        layout = f"sizePerThread = [1, 1], threadsPerWarp = {lanes}, warpsPerCTA = {warps}"
        return f"tensor<{self.shape}x{element}, #ttg.blocked<{{{layout}, order = [1, 0]}}>>"

    def splat(self, expression, way="rows"):
        value = self.value(expression)
        kind = self.tensor(self.types[value], way)
        return self.define(f"tt.splat {value} : {self.types[value]} -> {kind}", kind)

    def descriptor(self, array, pred="1", place=None):
        height = self.rows * DRAINED_TILES if place else self.rows
        width, zero = self.value(str(self.columns)), self.value("0")
        height = width if height == self.columns else self.value(str(height))
        pitch, one = (self.define(f"arith.constant {n} : i64") for n in (self.columns, 1))
        shape = f"[{height}, {width}], [{pitch}, {one}] : <i32>, <{self.shape}xi32, {SHARED}>"
        made = self.define(f"tt.make_tensor_descriptor {self.names[array]}, {shape}")
        on = self.value(pred)
        if self.types[on] == "i1":
            on = self.define(f"arith.extui {on} : i1 to i32")
        row = self.value(f"({place})*{self.rows}") if place else zero
        moved = f"{made} add_offsets = [{row}, {zero}] pred = {on} : {self.descriptor_type}"
        return self.define(f"amdg.update_tensor_descriptor {moved}")

    def fill(self, index, pred="1", signal=None):
        operands = f"{self.descriptor('x', pred)} into {self.slot(index)}"
        kinds = self.descriptor_type
        if signal:
            operands += f", barrier = {self.mbarrier(signal)}"
            kinds += f", {MBARRIER}"
        self.define(f"amdg.async_tdm_copy_global_to_local {operands} : {kinds} -> {self.tile}")

    def drain(self, index, array="y", place=None):
        """Copy a slot to global memory with TDM. `place` says which tile of the array it writes."""
        operands = f"{self.descriptor(array, place=place)} from {self.slot(index)}"
        kinds = f"{self.tile} -> {self.descriptor_type}"
        self.define(f"amdg.async_tdm_copy_local_to_global {operands} : {kinds}")

    def copy(self, index, on=None, other=None):
        pointers, options = self.splat("x"), ""
        if on:
            options += f" mask {self.splat(on)}"
        if other:
            options += f" other {self.splat(other)}"
        operands = f"{pointers}, {self.slot(index)}{options}"
        kinds = f"{self.types[pointers]} -> {self.tile}"
        self.define(f"ttg.async_copy_global_to_local {operands} : {kinds}")

    def commit(self):
        self.define("ttg.async_commit_group")

    def wait(self, count):
        self.define(f"amdg.async_tdm_wait {{num = {count} : i32}}")

    def wait_group(self, count):
        self.define(f"ttg.async_wait {{num = {count} : i32}}")

    def load(self, index, way="rows", flag=None):
        flag = "{ttg.amdg.syncedViaAsyncWait = true}" if flag else ""
        text = f"{self.slot(index)} {flag} : {self.tile} -> {self.tensor('i32', way)}"
        self.held = self.define(f"ttg.local_load {text}"), way

    def use(self):
        tensor, way = self.held
        pointers = self.splat("y", way)
        self.lines.append(f"tt.store {pointers}, {tensor} : {self.types[pointers]}")

    def read(self, *words):
        self.load(*words)
        self.use()

    def write(self, index):
        operands = f"{self.splat('n')}, {self.slot(index)}"
        self.lines.append(f"ttg.local_store {operands} : {self.tensor()} -> {self.tile}")

    def init(self, index, count):
        self.lines.append(f"amdg.init_barrier {self.mbarrier(index)}, {count} : {MBARRIER}")

    def arrive(self, index):
        text = f"amdg.arrive_barrier {self.mbarrier(index)}, 1 : {MBARRIER} -> i32"
        self.names["parity"] = self.define(text)

    def signal(self, index):
        self.lines.append(f"amdg.async_copy_mbarrier_arrive {self.mbarrier(index)} : {MBARRIER}")

    def poll(self, index, phase):
        operands = f"{self.mbarrier(index)}, {self.value(phase)}"
        self.lines.append(f"amdg.wait_barrier {operands} : {MBARRIER}")

    def cond_barrier(self, test):
        self.lines.append(f"amdg.cond_barrier {self.value(test)}")


def ring_kernel(program, slots=2, warps=4, multiple=1):
    arguments = {"x": POINTER, "y": POINTER, "n": "i32", "a": "i32", "b": "i32"}
    writer = RingWriter(arguments, Launch(warps))
    return writer.kernel(f"buffers ring {slots}; mbarriers bars 8; {program}", multiple)


def ring_arguments(n=7, a=0, b=0):
    return [np.zeros((32, 32), np.int32), np.zeros((32, 32), np.int32), n, a, b]
