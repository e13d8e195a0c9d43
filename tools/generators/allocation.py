"""Random kernels that pose allocation problems: `random_allocation_kernel(seed)` is TTGIR text.

They compute nothing of sense. They mix buffers, views, scratch users, dead code, structured and
raw control flow, calls and warp specialization, with one op to a line.
"""

import itertools
import random
from dataclasses import dataclass, field

from gfxlds.support.structs import replace
from tools.generators.registers import Launch

POINTER = "!tt.ptr<i32>"
SCALARS = {"%p": POINTER, "%n": "i32", "%a": "i1", "%b": "i1", "%c": "i1"}
SWIZZLED = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"


@dataclass(frozen=True)
class Memdesc:
    rows: int
    columns: int
    encoding: str
    slots: int = 0
    alloc_rows: int = 0

    def __str__(self):
        shape = f"{self.slots}x" * bool(self.slots) + f"{self.rows}x{self.columns}"
        whole = f", {self.alloc_rows}x{self.columns}" * bool(self.alloc_rows)
        return f"!ttg.memdesc<{shape}xi32, {self.encoding}, #ttg.shared_memory, mutable{whole}>"


def random_memdesc(rng):
    rows, columns = rng.choice([8, 16, 32, 64, 128]), rng.choice([8, 32, 64, 128])
    partitions, groups = rng.choice([(1, 1)] * 4 + [(2, 1), (2, 2), (2, 2), (4, 1)])
    piece_rows = rows // partitions // groups
    encoding = SWIZZLED
    if rng.random() < 0.5:
        pad = f"[{columns}:+{rng.choice([1, 2, 4, 8])}]"
        encoding = (
            f"#ttg.padded_shared<{pad} {{order = [1, 0], shape = [{piece_rows}, {columns}]}}>"
        )
    elif partitions == 1 and rng.random() < 0.2:
        bases = [[0, 1 << bit] for bit in range(columns.bit_length() - 1)]
        bases += [[1 << bit, 0] for bit in range(rows.bit_length() - 1)]
        encoding = f"#ttg.shared_linear<{{offset = {bases}}}, alignment = {rng.choice([4, 1024])}>"
    if partitions > 1:
        encoding = (
            f"#ttg.partitioned_shared<{{numPartitions = {partitions}, numGroups = {groups}, "
            f"partitionDim = 0, partitionLayout = {encoding}}}>"
        )
    return Memdesc(rows, columns, encoding, slots=rng.choice([0, 0, 0, 2, 3]))


@dataclass
class Scope:
    """Where the next statement goes, and what it can see."""

    blocks: list
    """Each is a list of lines; the last is being filled."""
    memdescs: list = field(default_factory=list)
    scalars: dict = field(default_factory=lambda: {name: name for name in SCALARS})
    warps: int = 4
    depth: int = 0
    may_branch: bool = False
    may_specialize: bool = False

    def add(self, *lines):
        self.blocks[-1].extend(lines)

    def inner(self, *memdescs, **changes):
        changes = {"blocks": [[]], "may_branch": False, "depth": self.depth + 1} | changes
        return replace(self, memdescs=self.memdescs + list(memdescs), **changes)

    def arm(self, *memdescs):
        return self.inner(*memdescs, blocks=self.blocks, may_branch=True)


def names(values):
    return ", ".join(name for name, _ in values)


def types(values):
    return ", ".join(str(type) for _, type in values)


def typed(values):
    return f"{names(values)} : {types(values)}" if values else ""


def declared(values):
    return ", ".join(f"{name}: {type}" for name, type in values)


def assigned(values):
    return f"{names(values)} = " if values else ""


class Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.numbers = itertools.count()
        self.types = [random_memdesc(self.rng) for _ in range(self.rng.randint(1, 5))]
        self.functions = []

    def fresh(self, prefix="%v"):
        return f"{prefix}{next(self.numbers)}"

    def like(self, values):
        return [(self.fresh(), type) for _, type in values]

    def define(self, scope, text):
        scope.add(f"{(name := self.fresh())} = {text}")
        return name

    def some(self, scope):
        count = self.rng.randint(0, min(2, len(scope.memdescs)))
        return self.rng.sample(scope.memdescs, count)

    def matching(self, scope, values):
        """Visible memdescs of the same types."""
        return [self.rng.choice([v for v in scope.memdescs if v[1] == type]) for _, type in values]

    def condition(self, scope):
        flag = scope.scalars[self.rng.choice(["%a", "%b", "%c"])]
        match self.rng.randrange(12):
            case 0:
                return self.define(scope, f"arith.constant {self.rng.choice(['true', 'false'])}")
            case 1:
                left, right = (self.constant(scope, self.rng.randint(-2, 2)) for _ in range(2))
                total = self.define(scope, f"arith.addi {left}, {right} : i32")
                predicate = self.rng.choice(["eq", "slt", "ult", "sge"])
                return self.define(scope, f"arith.cmpi {predicate}, {total}, {right} : i32")
            case 2:
                known = self.define(scope, f"arith.constant {self.rng.choice(['true', 'false'])}")
                name = self.rng.choice(["andi", "ori", "xori"])
                return self.define(scope, f"arith.{name} {flag}, {known} : i1")
            case _:
                return flag

    def constant(self, scope, value):
        return self.define(scope, f"arith.constant {value} : i32")

    def statements(self, scope, most=4):
        simple = [self.allocate] * 4 + [self.use] * 4 + [self.view, self.select, self.scratch]
        nested = [self.loop, self.conditional, self.conditional, self.while_loop, self.switch]
        nested += [self.execute_region, self.call, self.twin_arms]
        nested += [self.raw_conditional, self.raw_loop] * scope.may_branch
        nested += [self.specialize] * scope.may_specialize
        for _ in range(self.rng.randint(0 if scope.depth else most // 2, most)):
            is_nested = self.rng.random() < 0.3 - 0.1 * scope.depth
            self.rng.choice(nested if is_nested else simple)(scope)
        return scope

    def lines(self, scope):
        entry, *others = scope.blocks
        if self.rng.random() < 0.4:
            self.rng.shuffle(others)
        return ["  " + line for block in (entry, *others) for line in block]

    def body(self, scope, terminator, like=()):
        self.statements(scope)
        scope.add(f"{terminator} {typed(self.matching(scope, like))}")
        return self.lines(scope)

    def tensor(self, scope, rows, columns, order=(1, 0)):
        lanes = [4, 8] if order[0] else [8, 4]
        warps = [scope.warps, 1] if order[0] else [1, scope.warps]
        encoding = (
            f"#ttg.blocked<{{sizePerThread = [1, 1], threadsPerWarp = {lanes}, "
            f"warpsPerCTA = {warps}, order = {list(order)}}}>"
        )
        return f"tensor<{rows}x{columns}xi32, {encoding}>"

    def splat(self, scope, tensor):
        return self.define(scope, f"tt.splat {scope.scalars['%n']} : i32 -> {tensor}")

    def maybe_keep(self, scope, value, tensor):
        if self.rng.random() < 0.8:
            pointers = tensor.replace("xi32", f"x{POINTER}")
            to = self.define(scope, f"tt.splat {scope.scalars['%p']} : {POINTER} -> {pointers}")
            scope.add(f"tt.store {to}, {value} : {pointers}")

    def allocate(self, scope):
        type = self.rng.choice(self.types)
        source = tensor = ""
        if not type.slots and self.rng.random() < 0.3:
            tensor = self.tensor(scope, type.rows, type.columns)
            source = self.splat(scope, tensor)
        aligned = self.rng.choice([""] * 4 + [f"{{alignment = {n} : i32}}" for n in (4, 256, 4096)])
        name = self.define(scope, f"ttg.local_alloc {source} {aligned} : ({tensor}) -> {type}")
        scope.memdescs.append((name, type))

    def use(self, scope):
        if not scope.memdescs:
            return
        name, type = self.rng.choice(scope.memdescs[-self.rng.choice([2, 4, 100]) :])
        tensor = self.tensor(scope, type.rows, type.columns)
        if type.slots or self.rng.random() < 0.2:
            scope.add(f"ttg.local_dealloc {name} : {type}")
        elif self.rng.random() < 0.5:
            scope.add(f"ttg.local_store {self.splat(scope, tensor)}, {name} : {tensor} -> {type}")
        else:
            loaded = self.define(scope, f"ttg.local_load {name} : {type} -> {tensor}")
            self.maybe_keep(scope, loaded, tensor)

    def view(self, scope):
        for name, type in self.some(scope):
            if type.slots:
                view = replace(type, slots=0)
                text = f"ttg.memdesc_index {name}[{scope.scalars['%n']}]"
            elif type.encoding == SWIZZLED and not type.alloc_rows:
                view = replace(type, rows=type.rows // 2, alloc_rows=type.rows)
                text = f"ttg.memdesc_subslice {name}[{view.rows}, 0]"
            else:
                continue
            scope.memdescs.append((self.define(scope, f"{text} : {type} -> {view}"), view))

    def select(self, scope):
        for value in self.some(scope):
            both = names([value, *self.matching(scope, [value])])
            text = f"arith.select {self.condition(scope)}, {both} : {value[1]}"
            scope.memdescs.append((self.define(scope, text), value[1]))

    def scratch(self, scope):
        if self.rng.random() < 0.2:
            operands = f"{scope.scalars['%p']}, {scope.scalars['%n']} : ({POINTER}, i32) -> i32"
            old = self.define(scope, f"tt.atomic_rmw add, relaxed, gpu, {operands}")
            tensor = self.tensor(scope, 8, 8)
            self.maybe_keep(scope, self.define(scope, f"tt.splat {old} : i32 -> {tensor}"), tensor)
            return
        shape = self.rng.choice([8, 32, 64]), self.rng.choice([8, 32, 128])
        source, result = self.tensor(scope, *shape), self.tensor(scope, *shape, order=(0, 1))
        pointers = source.replace("xi32", f"x{POINTER}")
        at = self.define(scope, f"tt.splat {scope.scalars['%p']} : {POINTER} -> {pointers}")
        loaded = self.define(scope, f"tt.load {at} : {pointers}")
        converted = self.define(scope, f"ttg.convert_layout {loaded} : {source} -> {result}")
        self.maybe_keep(scope, converted, result)

    def loop(self, scope):
        initial = self.some(scope)
        carried, results = self.like(initial), self.like(initial)
        pairs = ", ".join(f"{a} = {b}" for (a, _), (b, _) in zip(carried, initial))
        bounds = (
            f"{self.constant(scope, 0)} to {scope.scalars['%n']} step {self.constant(scope, 1)}"
        )
        iteration = f"iter_args({pairs}) -> ({types(initial)})" if initial else ""
        scope.add(f"{assigned(results)}scf.for {self.fresh()} = {bounds} {iteration} : i32 {{")
        scope.add(*self.body(scope.inner(*carried), "scf.yield", initial), "}")
        scope.memdescs += results

    def while_loop(self, scope):
        initial, passed = self.some(scope), self.some(scope)
        carried, given, results = self.like(initial), self.like(passed), self.like(passed)
        pairs = ", ".join(f"{a} = {b}" for (a, _), (b, _) in zip(carried, initial))
        signature = f"({types(initial)}) -> ({types(passed)})"
        scope.add(f"{assigned(results)}scf.while ({pairs}) : {signature} {{")
        before = scope.inner(*carried)
        scope.add(*self.body(before, f"scf.condition({self.loaded_flag(before)})", passed))
        scope.add("} do {", f"^bb0({declared(given)}):")
        scope.add(*self.body(scope.inner(*given), "scf.yield", initial), "}")
        scope.memdescs += results

    def loaded_flag(self, scope):
        loaded = self.define(scope, f"tt.load {scope.scalars['%p']} : {POINTER}")
        return self.define(scope, f"arith.cmpi slt, {loaded}, {scope.scalars['%n']} : i32")

    def conditional(self, scope):
        results = self.like(self.some(scope))
        condition = self.condition(scope)
        scope.add(f"{assigned(results)}scf.if {condition} -> ({types(results)}) {{")
        scope.add(*self.body(scope.inner(), "scf.yield", results))
        if results or self.rng.random() < 0.5:
            scope.add("} else {", *self.body(scope.inner(), "scf.yield", results))
        scope.add("}")
        scope.memdescs += results

    def twin_arms(self, scope):
        """An `if` whose arms make the same random choices."""
        scope.add(f"scf.if {self.condition(scope)} {{")
        state = self.rng.getstate()
        for closing in ("} else {", "}"):
            self.rng.setstate(state)
            scope.add(*self.body(scope.inner(depth=3), "scf.yield"), closing)

    def selector(self, scope):
        return scope.scalars["%n"] if self.rng.random() < 0.8 else self.constant(scope, 1)

    def switch(self, scope):
        results = self.like(self.some(scope))
        index = self.define(scope, f"arith.index_cast {self.selector(scope)} : i32 to index")
        arrow = f" -> {types(results)}" if results else ""
        scope.add(f"{assigned(results)}scf.index_switch {index}{arrow}")
        for label in [*(f"case {n}" for n in range(self.rng.randint(1, 3))), "default"]:
            scope.add(f"{label} {{", *self.body(scope.inner(), "scf.yield", results), "}")
        scope.memdescs += results

    def execute_region(self, scope):
        results = self.like(self.some(scope))
        scope.add(f"{assigned(results)}scf.execute_region -> ({types(results)}) {{")
        scope.add(*self.body(scope.inner(may_branch=True), "scf.yield", results), "}")
        scope.memdescs += results

    def label(self, label, values):
        return f"{label}({typed(values)})" if values else label

    def open_block(self, scope, label, arguments=()):
        scope.blocks.append([f"{label}({declared(arguments)}):" if arguments else f"{label}:"])

    def raw_conditional(self, scope):
        results = self.like(self.some(scope))
        join, *arms = (self.fresh("^b") for _ in range(self.rng.choice([3, 3, 3, 4])))
        if len(arms) == 2:
            scope.add(f"cf.cond_br {self.condition(scope)}, {arms[0]}, {arms[1]}")
        else:
            cases = "[default: {}, 0: {}, 1: {}]".format(*arms)
            scope.add(f"cf.switch {self.selector(scope)} : i32, {cases}")
        for label in arms:
            self.open_block(scope, label)
            arm = self.statements(scope.arm())
            scope.add(f"cf.br {self.label(join, self.matching(arm, results))}")
        self.open_block(scope, join, results)
        scope.memdescs += results

    def raw_loop(self, scope):
        initial = self.some(scope)
        carried, header, after = self.like(initial), self.fresh("^b"), self.fresh("^b")
        scope.add(f"cf.br {self.label(header, initial)}")
        self.open_block(scope, header, carried)
        body = self.statements(scope.arm(*carried))
        again = self.label(header, self.matching(body, initial))
        scope.add(f"cf.cond_br {self.loaded_flag(body)}, {again}, {after}")
        self.open_block(scope, after)
        scope.memdescs = body.memdescs

    def call(self, scope):
        passed = self.some(scope)
        parameters = self.like(passed)
        is_inlined = self.rng.random() < 0.4
        callee = Scope([[]], list(parameters), warps=scope.warps, depth=scope.depth + 1)
        callee.may_branch = True
        self.statements(callee)
        returned = self.some(callee)[:1] if is_inlined else self.some(Scope([], parameters))
        callee.add(f"tt.return {typed(returned)}")
        name = self.fresh("@f")
        inlining = "false" if is_inlined else "true"
        self.functions += [
            f"tt.func private {name}({declared([*SCALARS.items(), *parameters])}) "
            f"-> ({types(returned)}) "
            f'attributes {{noinline = {inlining}, "ttg.num-warps" = {scope.warps} : i32}} {{',
            *self.lines(callee),
            "}",
        ]
        for _ in range(1 if is_inlined else self.rng.randint(1, 2)):
            operands = [(scope.scalars[n], type) for n, type in SCALARS.items()]
            operands += self.matching(scope, passed)
            results = self.like(returned)
            signature = f"({types(operands)}) -> ({types(results)})"
            scope.add(f"{assigned(results)}tt.call {name}({names(operands)}) : {signature}")
            scope.memdescs += results

    def specialize(self, scope):
        captured, results = self.some(scope), self.like(self.some(scope)[:1])
        operands = [(scope.scalars[name], type) for name, type in SCALARS.items()] + captured
        scope.add(f"{assigned(results)}ttg.warp_specialize({names(operands)})", "default {")
        scope.add(*self.body(scope.inner(may_specialize=False), "ttg.warp_yield", results), "}")
        for number in range(self.rng.randint(1, 3)):
            arguments, warps = self.like(operands), self.rng.choice([1, 2, 4])
            scalars = dict(zip(SCALARS, (name for name, _ in arguments)))
            worker = Scope([[]], arguments[len(SCALARS) :], scalars, warps, scope.depth + 1, True)
            scope.add(f"partition{number}({declared(arguments)}) num_warps({warps}) {{")
            scope.add(*self.body(worker, "ttg.warp_return"), "}")
        scope.add(f": ({types(operands)}) -> ({types(results)})")
        scope.memdescs += results

    def kernel(self, name):
        given = [(self.fresh(), self.types[0])] if self.rng.random() < 0.1 else []
        scope = Scope([[]], list(given), may_branch=True, may_specialize=True)
        self.statements(scope, most=self.rng.choice([8, 16, 24]))
        scope.add("tt.return")
        header = f"tt.func public {name}({declared([*SCALARS.items(), *given])}) {{"
        self.functions += [header, *self.lines(scope), "}"]


def random_allocation_kernel(seed):
    writer = Writer(seed)
    for number in range(writer.rng.choice([1] * 9 + [2])):
        writer.kernel(f"@kernel{number}")
    return Launch().module("\n".join(writer.functions))
