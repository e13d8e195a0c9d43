"""Translates a small language of statements into the scalar ops and control flow of TTGIR.

    set slot 0; range k 0 n 64; if flags[k//64]>0; set slot select(slot<2,slot+1,0); end; end

Semicolons separate statements, and spaces separate their words, so an expression has no spaces.
Expressions are Python, on `i32`. They may use variables, arguments, `pid`, `programs`, `warp`,
`array[offset]`, `min`, `max`, `cdiv`, `select`, and `take(array)`, which increments atomically.
A variable that is set inside a loop or a branch is carried through it.
"""

import ast
import itertools
from collections import deque

POINTER = "!tt.ptr<i32>"
OPERATORS = {
    ast.Add: "addi", ast.Sub: "subi", ast.Mult: "muli", ast.Mod: "remsi", ast.FloorDiv: "divsi",
    ast.BitAnd: "andi", ast.BitOr: "ori", ast.BitXor: "xori",
}  # fmt: skip
PREDICATES = {
    ast.Lt: "slt", ast.LtE: "sle", ast.Gt: "sgt", ast.GtE: "sge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip
BUILT_IN = {
    "warp": "ttg.warp_id",
    "pid": "tt.get_program_id x : i32",
    "programs": "tt.get_num_programs x : i32",
}
OPENERS = ("for", "range", "while", "loop", "if", "fork")


def statements_of(program):
    """Return each statement of a program as a list of words."""
    return [words for words in map(str.split, program.split(";")) if words]


def indented(program):
    """Return a program with one statement on each line, indented to show its blocks."""
    lines, depth = [], 0
    for words in statements_of(program):
        if words[0] in ("end", "else", "worker"):
            depth -= 1
        lines.append("  " * depth + " ".join(words))
        if words[0] in (*OPENERS, "else", "worker"):
            depth += 1
    return "\n".join(lines)


class StatementWriter:
    """Writes the body of a function. A statement calls the method of the same name."""

    def __init__(self, arguments, warps):
        self.warps = warps
        self.lines = []
        self.numbers = itertools.count()
        self.names = {name: f"%{name}" for name in arguments}
        self.types = {f"%{name}": kind for name, kind in arguments.items()}
        self.remaining = deque()
        self.closers = []
        self.arm_starters = []

    def translate(self, program):
        self.remaining.extend(statements_of(program))
        while self.remaining:
            name, *words = self.remaining.popleft()
            method = getattr(self, f"{name}_", None) or getattr(self, name)
            method(*words)

    def fresh(self, kind="i32", prefix="v"):
        value = f"%{prefix}{next(self.numbers)}"
        self.types[value] = kind
        return value

    def define(self, text, kind="i32"):
        value = self.fresh(kind)
        self.lines.append(f"{value} = {text}")
        return value

    def value(self, node):
        """Write the ops of an expression, given as text or as a tree, and return its result."""
        match ast.parse(node, mode="eval").body if isinstance(node, str) else node:
            case ast.Constant(number):
                return self.define(f"arith.constant {number} : i32")
            case ast.Name("loaded"):
                return self.define(f"tt.load {self.names['x']} : {POINTER}")
            case ast.Name(name) if name in BUILT_IN:
                return self.define(BUILT_IN[name])
            case ast.Name(name):
                return self.names[name]
            case ast.Subscript(ast.Name(name), offset):
                return self.element(self.names[name], self.value(offset))
            case ast.BinOp(left, operator, right):
                operands = self.value(left), self.value(right)
                return self.arithmetic(OPERATORS[type(operator)], *operands)
            case ast.Compare(left, [operator], [right]):
                operands = f"{self.value(left)}, {self.value(right)}"
                predicate = PREDICATES[type(operator)]
                return self.define(f"arith.cmpi {predicate}, {operands} : i32", "i1")
            case ast.Call(ast.Name(function), arguments):
                return self.call(function, [self.value(argument) for argument in arguments])
            case other:
                raise ValueError(f"cannot translate the expression {ast.unparse(other)}")

    def arithmetic(self, op, left, right):
        kind = self.types[left]
        return self.define(f"arith.{op} {left}, {right} : {kind}", kind)

    def element(self, array, offset):
        address = self.define(f"tt.addptr {array}, {offset} : {POINTER}, i32", POINTER)
        return self.define(f"tt.load {address} : {POINTER}")

    def call(self, function, operands):
        match function, operands:
            case "min" | "max", [left, right]:
                return self.arithmetic(f"{function}si", left, right)
            case "cdiv", [dividend, divisor]:
                rounding = self.arithmetic("subi", divisor, self.value("1"))
                rounded = self.arithmetic("addi", dividend, rounding)
                return self.arithmetic("divsi", rounded, divisor)
            case "select", [test, left, right]:
                kind = self.types[left]
                return self.define(f"arith.select {test}, {left}, {right} : {kind}", kind)
            case "take", [array]:
                given = f"{array}, {self.value('1')}, {self.define('arith.constant true', 'i1')}"
                signature = f"({POINTER}, i32, i1) -> i32"
                return self.define(f"tt.atomic_rmw add, relaxed, gpu, {given} : {signature}")
        raise ValueError(f"cannot translate a call of {function} with {len(operands)} arguments")

    def set_(self, name, expression):
        self.names[name] = self.value(expression)

    def op(self, *words):
        self.lines.append(" ".join(words))

    def assume(self, test):
        self.lines.append(f"llvm.intr.assume {self.value(test)} : i1")

    def return_if(self, test):
        """Return early. This works only outside all loops and branches, as in Triton."""
        leave, stay = (f"^bb{next(self.numbers)}" for _ in range(2))
        self.lines.append(f"cf.cond_br {self.value(test)}, {leave}, {stay}")
        self.lines += [f"{leave}:", "tt.return", f"{stay}:"]

    def for_(self, stop="n"):
        self.range_("i", "0", stop, "1")

    def range_(self, name, start, stop, step):
        start, stop, step = map(self.value, (start, stop, step))
        counter = self.fresh(prefix="i")
        carried = self._variables_set_in_block()
        results, inside = self._new_values(carried), self._new_values(carried)
        header = f"scf.for {counter} = {start} to {stop} step {step}"
        if carried:
            header += f" iter_args({self._bindings(inside)}) -> ({self._types_of(carried)})"
        self._open(f"{header} : i32 {{", results, lambda: self._yield(carried))
        self.names |= {**inside, name: counter}

    def while_(self, stop="n"):
        """Count `i` from 0 to `stop` in an `scf.while`."""
        self.set_("i", "0")
        self.remaining.insert(len(self._rest_of_block()), ["set", "i", "i+1"])
        self.loop(f"i<{stop}")

    def loop(self, test):
        """Repeat the block while `test` holds."""
        carried = self._variables_set_in_block()
        results, before, after = (self._new_values(carried) for _ in range(3))
        kinds = self._types_of(carried)
        header = f"scf.while ({self._bindings(before)}) : ({kinds}) -> ({kinds}) {{"
        self._open(header, results, lambda: self._yield(carried))
        self.names |= before
        passed = ", ".join(before.values())
        self.lines.append(f"scf.condition({self.value(test)}) {passed} : {kinds}")
        self.lines += ["} do {", f"^bb0({self._parameters(after)}):"]
        self.names |= after

    def if_(self, test):
        carried = self._variables_set_in_block()
        header = f"scf.if {self.value(test)}"
        if carried:
            header += f" -> ({self._types_of(carried)})"
        outside, has_else = dict(self.names), False

        def start_else():
            nonlocal has_else
            has_else = True
            self._yield(carried, "} else {")
            self.names = dict(outside)

        def close():
            if carried and not has_else:
                start_else()
            self._yield(carried)
            self.arm_starters.pop()

        self.arm_starters.append(start_else)
        self._open(f"{header} {{", self._new_values(carried), close)

    def else_(self):
        self.arm_starters[-1]()

    def fork(self):
        """Start the default region of a `warp_specialize`. Each `worker` starts a partition."""
        captured, workers = dict(self.names), 0
        kinds = self._types_of(captured)

        def start_worker():
            nonlocal workers
            self.lines += ["ttg.warp_return" if workers else "ttg.warp_yield", "}"]
            self.names = {name: self.fresh(self.types[value]) for name, value in captured.items()}
            given = self._parameters(self.names)
            self.lines.append(f"partition{workers}({given}) num_warps({self.warps}) {{")
            workers += 1

        def close():
            self.lines += ["ttg.warp_return", f"}} : ({kinds}) -> ()"]
            self.arm_starters.pop()

        self.arm_starters.append(start_worker)
        self._open(f"ttg.warp_specialize({', '.join(captured.values())})\ndefault {{", {}, close)

    def worker(self):
        self.arm_starters[-1]()

    def end(self):
        close, names_after = self.closers.pop()
        close()
        self.names = names_after

    def _open(self, header, results, close):
        self.lines.append(f"{', '.join(results.values())} = {header}" if results else header)
        self.closers.append((close, self.names | results))

    def _yield(self, carried, closing="}"):
        if carried:
            values = ", ".join(self.names[name] for name in carried)
            self.lines.append(f"scf.yield {values} : {self._types_of(carried)}")
        self.lines.append(closing)

    def _rest_of_block(self):
        """Return the statements up to the `end` of the block that is being opened."""
        block, depth = [], 1
        for words in self.remaining:
            if words[0] in OPENERS:
                depth += 1
            elif words[0] == "end":
                depth -= 1
            if depth == 0:
                break
            block.append(words)
        return block

    def _variables_set_in_block(self):
        assigned = {words[1] for words in self._rest_of_block() if words[0] == "set"}
        return [name for name in self.names if name in assigned]

    def _new_values(self, names):
        return {name: self.fresh(self.types[self.names[name]]) for name in names}

    def _types_of(self, names):
        return ", ".join(self.types[self.names[name]] for name in names)

    def _bindings(self, values):
        return ", ".join(f"{value} = {self.names[name]}" for name, value in values.items())

    def _parameters(self, values):
        return ", ".join(f"{value}: {self.types[value]}" for value in values.values())
