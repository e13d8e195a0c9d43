"""Random kernels that pose barrier problems: `random_barrier_kernel(seed)` is TTGIR text.

To the control flow and buffers of `allocation` they add rings, copies, waits, written barriers,
mbarriers, collectives, atomics and warp pipelines.
"""

from gfxlds.support.structs import replace
from tools.generators.allocation import POINTER, SCALARS, SWIZZLED, Memdesc, Scope, Writer, declared
from tools.generators.registers import Launch

FLAT = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
MBARRIER = f"!ttg.memdesc<1xi64, {FLAT}, #ttg.shared_memory, mutable>"
IN_STAGE = 9
ORDERINGS = ["relaxed", "acquire", "release", "acq_rel"]


class BarrierWriter(Writer):
    def __init__(self, seed):
        super().__init__(seed)
        shape = self.rng.choice([16, 32]), self.rng.choice([32, 64])
        self.ring = Memdesc(*shape, SWIZZLED, slots=self.rng.choice([2, 3, 4]))
        self.types = [self.ring, replace(self.ring, slots=0), *self.types[:1]]

    def statements(self, scope, most=6):
        nested = [self.ring_loop] * 3 + [self.loop, self.conditional, self.conditional, self.call]
        nested += [self.while_loop, self.twin_arms, self.execute_region]
        nested += [self.raw_conditional, self.raw_loop] * scope.may_branch
        nested += [self.specialize] * scope.may_specialize + [self.pipeline] * 2 * (not scope.depth)
        for _ in range(self.rng.randint(1 if scope.depth else most // 2, most)):
            is_nested = self.rng.random() < 0.25 - 0.1 * scope.depth
            self.rng.choice(nested if is_nested else self.simple())(scope)
        return scope

    def simple(self):
        ordering = [self.wait, self.wait, self.barrier, self.mbarrier]
        return self.accesses() + ordering + [self.allocate, self.view, self.select, self.atomic]

    def maybe_keep(self, scope, value, tensor):
        """Gluon drops dead code before it makes stages, so none has any."""
        if scope.depth == IN_STAGE or self.rng.random() < 0.9:
            at, pointers = self.pointers(scope, tensor)
            scope.add(f"tt.store {at}, {value} : {pointers}")

    def specialize(self, scope):
        """Triton lowers it only once the workers' first warps are known."""
        lines, start = scope.blocks[-1], len(scope.blocks[-1])
        super().specialize(scope)
        workers = sum(line.startswith("partition") for line in lines[start:])
        firsts = ", ".join(str(scope.warps + 4 * number) for number in range(workers))
        lines[start] += f" attributes {{warpGroupStartIds = array<i32: {firsts}>}}"

    def accesses(self):
        borrowers = [self.scratch, self.collective]
        return [self.use] * 2 + [self.use_slot] * 5 + [self.copy] * 3 + borrowers

    def index(self, scope):
        """In one of the shapes that Triton can tell apart, or one that it cannot."""
        base = self.rng.choice([scope.scalars.get(key, scope.scalars["%n"]) for key in "iiijk"])
        slots = self.ring.slots
        if self.rng.random() < 0.25:
            return self.constant(scope, self.rng.randrange(slots))
        steps = [
            [], ["addi"], ["addi", "remsi"], ["addi", "remsi"], ["remsi"], ["subi", "remsi"],
            ["addi", "remui"], ["addi", "addi", "remsi"], ["remsi", "addi", "remsi"], ["xori"],
        ]  # fmt: skip
        for name in self.rng.choice(steps):
            other = self.constant(scope, slots if "rem" in name else self.rng.randint(1, 3))
            base = self.define(scope, f"arith.{name} {base}, {other} : i32")
        return base

    def slot(self, scope):
        tile = replace(self.ring, slots=0)
        found = [value for value in scope.memdescs if value[1] in (self.ring, tile)]
        if not found:
            found = [(self.define(scope, f"ttg.local_alloc : () -> {self.ring}"), self.ring)]
            scope.memdescs += found
        name, type = self.rng.choice(found[:1] * 3 + found)
        if type.slots:
            name = self.define(
                scope, f"ttg.memdesc_index {name}[{self.index(scope)}] : {type} -> {tile}"
            )
        return name, tile

    def use_slot(self, scope):
        name, type = self.slot(scope)
        tensor = self.tensor(scope, type.rows, type.columns, self.rng.choice([(1, 0), (0, 1)]))
        if self.rng.random() < 0.4:
            scope.add(f"ttg.local_store {self.splat(scope, tensor)}, {name} : {tensor} -> {type}")
            return
        synced = self.rng.choice(["", "", "{ttg.amdg.syncedViaAsyncWait = true}"])
        loaded = self.define(scope, f"ttg.local_load {name} {synced} : {type} -> {tensor}")
        self.maybe_keep(scope, loaded, tensor)

    def pointers(self, scope, tensor):
        type = tensor.replace("xi32", f"x{POINTER}")
        return self.define(scope, f"tt.splat {scope.scalars['%p']} : {POINTER} -> {type}"), type

    def loaded(self, scope, tensor):
        return self.define(scope, "tt.load {} : {}".format(*self.pointers(scope, tensor)))

    def copy(self, scope):
        name, type = self.slot(scope)
        kind = self.rng.choice(["load", "load", "store", "tdm", "tdm", "tdm store"])
        if "tdm" in kind:
            self.tdm(scope, name, type, kind == "tdm")
            return
        at, pointers = self.pointers(scope, self.tensor(scope, type.rows, type.columns))
        if kind == "load":
            text = f"ttg.async_copy_global_to_local {at}, {name} : {pointers} -> {type}"
        else:
            text = f"amdg.async_copy_local_to_global {name}, {at} : {type} -> {pointers}"
        self.define(scope, text)
        if self.rng.random() < 0.7:
            self.define(scope, "ttg.async_commit_group")

    def tdm(self, scope, name, type, is_load):
        block = f"<{type.rows}x{type.columns}xi32, {SWIZZLED}>"
        size, pitch, one = (
            self.constant(scope, 64),
            *(self.define(scope, f"arith.constant {n} : i64") for n in (64, 1)),
        )
        operands = f"{scope.scalars['%p']}, [{size}, {size}], [{pitch}, {one}]"
        desc = self.define(scope, f"tt.make_tensor_descriptor {operands} : <i32>, {block}")
        signal = signal_type = ""
        if self.rng.random() < 0.25:
            signal, signal_type = f", barrier = {self.an_mbarrier(scope)}", f", {MBARRIER}"
        described = f"!tt.tensordesc{block}"
        way = f"global_to_local {desc} into" if is_load else f"local_to_global {desc} from"
        source, result = (described, type) if is_load else (type, described)
        text = f"{way} {name}{signal} : {source}{signal_type} -> {result}"
        self.define(scope, f"amdg.async_tdm_copy_{text}")

    def wait(self, scope):
        name = self.rng.choice(["ttg.async_wait", "amdg.async_tdm_wait"])
        self.define(scope, f"{name} {{num = {self.rng.randint(0, 2)} : i32}}")

    def barrier(self, scope):
        kinds = [
            "ttg.barrier local",
            "ttg.barrier all",
            "ttg.barrier global_read",
            "rocdl.s.barrier",
        ]
        scope.add(self.rng.choice([*kinds, f"amdg.cond_barrier {scope.scalars['%a']}"]))

    def an_mbarrier(self, scope):
        if "mbarrier" not in scope.scalars or self.rng.random() < 0.2:
            fresh = self.define(scope, f"ttg.local_alloc : () -> {MBARRIER}")
            scope.scalars = scope.scalars | {"mbarrier": fresh}
        return scope.scalars["mbarrier"]

    def mbarrier(self, scope):
        name = self.an_mbarrier(scope)
        scope.add(
            self.rng.choice([
                f"amdg.init_barrier {name}, 128 : {MBARRIER}",
                f"{self.fresh()} = amdg.arrive_barrier {name}, 1 : {MBARRIER} -> i32",
                f"amdg.wait_barrier {name}, {scope.scalars['%n']} : {MBARRIER}",
                f"amdg.async_copy_mbarrier_arrive {name} : {MBARRIER}",
            ])
        )  # fmt: skip

    def collective(self, scope):
        shape, axis = [self.rng.choice([8, 32, 64]) for _ in range(2)], self.rng.randrange(2)
        tensor = self.tensor(scope, *shape)
        source, name = self.loaded(scope, tensor), self.rng.choice(["reduce", "reduce", "scan"])
        parent = tensor[tensor.index("#") : -1]
        reduced = f"tensor<{shape[1 - axis]}xi32, #ttg.slice<{{dim = {axis}, parent = {parent}}}>>"
        result, reverse = (reduced, "") if name == "reduce" else (tensor, ", reverse = false")
        value, left, right, total = (self.fresh() for _ in range(4))
        scope.add(
            f'{value} = "tt.{name}"({source}) <{{axis = {axis} : i32{reverse}}}> ({{',
            f"^bb0({left}: i32, {right}: i32):",
            f"  {total} = arith.addi {left}, {right} : i32",
            f"  tt.{name}.return {total} : i32",
            f"}}) : ({tensor}) -> {result}",
        )
        self.maybe_keep(scope, value, result)

    def atomic(self, scope):
        tensor = self.tensor(scope, *self.rng.choice([(4, 8), (32, 32)]))
        value, (at, pointers) = self.splat(scope, tensor), self.pointers(scope, tensor)
        scalar, how = scope.scalars["%p"], f"{self.rng.choice(ORDERINGS)}, gpu"
        buffer, pair = f"{scalar}[{value}] : {POINTER} -> {tensor}", f"{tensor}, {tensor}"
        if self.rng.random() < 0.15:
            test = self.define(
                scope, f"arith.cmpi eq, {value}, {self.loaded(scope, tensor)} : {tensor}"
            )
            flags = [
                f'{test}, "no" : {tensor.replace("xi32", "xi1")}',
                f'{scope.scalars["%b"]}, "no" : i1',
            ]
            scope.add(f"tt.assert {self.rng.choice(flags)}")
            return
        text = self.rng.choice([
            f"tt.atomic_rmw add, {how}, {at}, {value} : ({pointers}, {tensor}) -> {tensor}",
            f"tt.atomic_cas {how}, {at}, {value}, {value} : ({pointers}, {pair}) -> {tensor}",
            f"amdg.buffer_atomic_rmw add, {how}, {value}, {buffer}",
            f"amdg.buffer_atomic_cas {how}, {value}, {value}, {buffer}",
        ])  # fmt: skip
        self.maybe_keep(scope, self.define(scope, text), tensor)

    def ring_loop(self, scope, body=None, attributes=""):
        """With two counters besides its own: one that wraps by a select, and one that rises."""
        zero, one, slots = (self.constant(scope, n) for n in (0, 1, self.ring.slots))
        i, j, k = (self.fresh() for _ in range(3))
        first = self.constant(scope, self.rng.choice([-1, 0, 1, 9]))
        scope.add(
            f"{self.fresh()}:2 = scf.for {i} = {zero} to {scope.scalars['%n']} step {one} "
            f"iter_args({j} = {first}, {k} = {one}) -> (i32, i32) : i32 {{"
        )
        inner = scope.inner(scalars=scope.scalars | {"i": i, "j": j, "k": k})
        yielded = [j, k]
        if body:
            body(inner)
        else:
            more = self.define(inner, f"arith.addi {j}, {one} : i32")
            fits = self.define(inner, f"arith.cmpi slt, {more}, {slots} : i32")
            yielded[0] = self.define(inner, f"arith.select {fits}, {more}, {zero} : i32")
            yielded[1] = self.define(inner, f"arith.addi {k}, {one} : i32")
            inner.scalars["j"] = self.rng.choice([j, yielded[0]])
            inner.scalars["i"] = self.rng.choice([i, i, yielded[0]])
            self.statements(inner)
        inner.add(f"scf.yield {', '.join(yielded)} : i32, i32")
        scope.add(*self.lines(inner), f"}} {attributes}")

    def pipeline(self, scope):
        self.use_slot(scope)
        for _ in range(self.rng.choice([1, 1, 2])):
            if self.rng.random() < 0.2:
                self.use_slot(scope)
            if self.rng.random() < 0.25:
                self.stages(scope)
            else:
                self.ring_loop(scope, self.stages, "{triton.warp_pipeline.pipelined_for}")

    def stages(self, scope):
        for number in range(self.rng.randint(2, 4)):
            if number and self.rng.random() < 0.25:
                self.wait(scope)
            stage = scope.inner(depth=IN_STAGE)
            for _ in range(self.rng.randint(1, 2)):
                self.rng.choice(self.accesses())(stage)
            stage.add(
                f"tt.store {scope.scalars['%p']}, {scope.scalars['%n']} : {POINTER}", "scf.yield"
            )
            name = f'{{triton.warp_pipeline.stage = "s{number}"}}'
            scope.add("scf.execute_region no_inline {", *self.lines(stage), f"}} {name}")

    def kernel(self, name):
        scope = Scope([[]], warps=self.warps, may_branch=True, may_specialize=True)
        self.statements(scope, most=self.rng.choice([6, 12, 18]))
        scope.add("tt.return")
        header = f"tt.func public {name}({declared(SCALARS.items())}) {{"
        self.functions += [header, *self.lines(scope), "}"]


def random_barrier_kernel(seed):
    writer = BarrierWriter(seed)
    writer.warps = writer.rng.choice([4, 8])
    writer.kernel("@kernel")
    return Launch(warps=writer.warps).module("\n".join(writer.functions))
