"""Kernels that are short to write and could be very slow to compile, under a cap on memory."""

import argparse
import resource
import sys
import time
from collections.abc import Callable, Sequence

import gfxlds
from gfxlds.api import apply_passes
from gfxlds.execution.assembly import listing
from gfxlds.passes.pipeline import deciding_passes
from gfxlds.report import html
from tools.fuzz.campaign import Hang, time_limit

MEMORY_BYTES = 2 << 30
ANSWER_SECONDS = 60
REFUSAL_SECONDS = 2
PLAIN = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"


def tensor(
    size: int = 128, per_thread: int = 1, warps: int = 4, element: str = "f32", more: str = ""
) -> str:
    fields = f"sizePerThread = [{per_thread}], threadsPerWarp = [32], warpsPerCTA = [{warps}]"
    return f"tensor<{size}x{element}, #ttg.blocked<{{{fields}, order = [0]{more}}}>>"


def linear(bits: int, copies: int = 0) -> str:
    """Every lane holds all of the tensor, and 2**copies times over."""
    registers = [[1 << bit] for bit in range(bits)] + [[0]] * copies
    fields = f"register = {registers}, lane = {[[0]] * 5}, warp = [], block = []"
    return f"tensor<{1 << bits}xi8, #ttg.linear<{{{fields}}}>>"


def memdesc(shape: int | str = "128", element: str = "f32", encoding: str = PLAIN) -> str:
    return f"!ttg.memdesc<{shape}x{element}, {encoding}, #ttg.shared_memory, mutable>"


def kernel(lines: Sequence[str], functions: Sequence[str] = (), t: str = "", m: str = "") -> str:
    """`!t` is a tensor's type and `!m` that of %m0, a buffer for it."""
    head = [f"!t = {t or tensor()}", f"!m = {m or memdesc()}", *functions]
    head += ["tt.func public @f(%x: !t, %c: i1, %i: i32) {", "%m0 = ttg.local_alloc : () -> !m"]
    return "\n".join([*head, *lines, "tt.return", "}"])


def store(to: str = "%m0") -> str:
    return f"ttg.local_store %x, {to} : !t -> !m"


def one_store(t: str, size: int, element: str = "i8", encoding: str = PLAIN, n: int = 1) -> str:
    return kernel([store()] * n, t=t, m=memdesc(size, element, encoding))


def conversion(source: str, result: str) -> str:
    return (
        f"tt.func public @f(%x: {source}) -> {result} {{\n"
        f"%y = ttg.convert_layout %x : {source} -> {result}\ntt.return %y : {result}\n}}"
    )


def ring(slots: int, size: int, stores: int = 1) -> str:
    whole = memdesc(f"{slots}x{size}", "i8")
    lines = [f"%r = ttg.local_alloc : () -> {whole}"]
    lines += [f"%s = ttg.memdesc_index %r[%i] : {whole} -> !m", *[store("%s")] * stores]
    return kernel(lines, t=tensor(size, element="i8"), m=memdesc(size, "i8"))


def pieces(count: int, groups: int) -> str:
    fields = f"numPartitions = {count}, numGroups = {groups}, partitionDim = 0"
    return f"#ttg.partitioned_shared<{{{fields}, partitionLayout = {PLAIN}}}>"


def partitioned(count: int, groups: int = 1) -> str:
    return one_store(tensor(65536, element="i8"), 65536, encoding=pieces(count, groups))


def tdm_loads(count: int, groups: int) -> str:
    block = f"!tt.tensordesc<32768xi8, {pieces(2, groups)}>"
    load = f"amdg.async_tdm_copy_global_to_local %d into %m0 : {block} -> !m"
    lines = [f"%d = ub.poison : {block}", *(f"%t{n} = {load}" for n in range(count))]
    return kernel(lines, m=memdesc(32768, "i8", pieces(2, groups)))


def chain(link: str, length: int, stores: int = 1, functions: Sequence[str] = ()) -> str:
    lines = [link.format(old=f"%m{n}", new=f"%m{n + 1}", n=n) for n in range(length)]
    return kernel([*lines, *[store(f"%m{length}")] * stores], functions)


VIEW = "{new} = ttg.memdesc_reinterpret {old} : !m -> !m"
SELECT = "{new} = arith.select %c, {old}, %m0 : !m"
FRESH = "%b{n} = ttg.local_alloc : () -> !m\n{new} = arith.select %c, {old}, %b{n} : !m"
DIAMOND = "%v{n} = ttg.memdesc_reinterpret {old} : !m -> !m\n" + SELECT.replace("%m0", "%v{n}")
CALL = "{new} = tt.call @same({old}) : (!m) -> !m"
SAME = "tt.func private @same(%a: !m) -> !m attributes {noinline = true} { tt.return %a : !m }"
LOOP = (
    "{new} = scf.for %i{n} = %i to %i step %i iter_args(%a{n} = {old}) -> (!m) : i32 "
    "{{ scf.yield %a{n} : !m }}"
)


def nest(depth: int, stores: int = 1) -> str:
    opening = "scf.for %i{0} = %zero to %many step %one : i32 {{"
    lines = [
        f"%{name} = arith.constant {number} : i32"
        for name, number in (("zero", 0), ("one", 1), ("many", 2**31 - 1))
    ]
    return kernel([*lines, *map(opening.format, range(depth)), *[store()] * stores, "}" * depth])


def call_tree(depth: int, noinline: str) -> str:
    """Each function holds a buffer and calls the next twice, from frames of different sizes."""
    functions = []
    for n in range(depth + 1):
        call = f"tt.call @g{n - 1}(%x) : (!t) -> ()\n" * (n > 0)
        functions.append(
            f"tt.func private @g{n}(%x: !t) attributes {{noinline = {noinline}}} {{\n{call}"
            f"%m0 = ttg.local_alloc : () -> !m\n{store()}\n{call}{store()}\ntt.return\n}}"
        )
    return kernel([f"tt.call @g{depth}(%x) : (!t) -> ()"], functions)


def live_buffers(count: int) -> str:
    lines = [f"%b{n} = ttg.local_alloc : () -> !m" for n in range(count)]
    return kernel([*lines, *(store(f"%b{n}") for n in range(count))])


def foreign_slice(whole: int) -> str:
    sliced = memdesc(1, "i8").replace("mutable", f"mutable, {whole}")
    t = tensor(1, element="i8")
    body = f"ttg.local_store %x, %m : {t} -> {sliced}"
    return f"tt.func public @f(%x: {t}, %m: {sliced}) {{\n{body}\ntt.return\n}}"


def many_warps() -> str:
    more = ", CGALayout = [[0], [0], [0], [0]]"
    encoding = PLAIN.replace("[0]", "[0]" + more)
    return one_store(tensor(1 << 18, 1, 64, "i8", more), 1 << 18, encoding=encoding)


def diamonds(count: int) -> str:
    """Branches that part and meet again, each with a store and a way back to the start."""
    blocks = [
        f"cf.br ^a{n}\n^a{n}:\ncf.cond_br %c, ^b{n}, ^c{n}\n^b{n}:\n{store()}\n"
        f"cf.cond_br %c, ^a0, ^c{n}\n^c{n}:"
        for n in range(count)
    ]
    return kernel(blocks)


def copies(count: int, steps: int, depth: int = 0) -> str:
    """Async copies and waits, in nested loops, from pointers at the end of a chain of sums."""
    pointers, offsets = tensor(element="!tt.ptr<f32>"), tensor(element="i32")
    lines = [f"%p0 = ub.poison : {pointers}", f"%by = tt.splat %i : i32 -> {offsets}"]
    lines += [f"%p{n + 1} = tt.addptr %p{n}, %by : {pointers}, {offsets}" for n in range(steps)]
    lines += [f"scf.for %i{n} = %i to %i step %i : i32 {{" for n in range(depth)]
    for n in range(count):
        lines += [
            f"%t{n} = ttg.async_copy_global_to_local %p{steps}, %m0 : {pointers} -> !m",
            f"%g{n} = ttg.async_commit_group",
            f"%w{n} = ttg.async_wait {{num = {2**31 - 1} : i32}}",
        ]
    return kernel([*lines, "}" * depth, store()])


def sums(count: int) -> str:
    """A ring's index at the end of a chain of sums."""
    whole = memdesc("2x128")
    lines = [f"%r = ttg.local_alloc : () -> {whole}", "%i0 = arith.constant 1 : i32"]
    lines += [f"%i{n + 1} = arith.addi %i{n}, %i{n} : i32" for n in range(count)]
    return kernel([*lines, f"%s = ttg.memdesc_index %r[%i{count}] : {whole} -> !m", store("%s")])


def padded(pairs: str) -> str:
    encoding = f"#ttg.padded_shared<[{pairs}] {{order = [0], shape = [65536]}}>"
    return one_store(tensor(65536, element="i64"), 65536, "i64", encoding)


def swizzled(warps: int, bits: int) -> str:
    """Lanes and warps that touch every bit of the offset, so no two issues share an address."""
    offset = [[(1 << bits) - 1]] + [[1 << bit] for bit in range(1, bits)]
    encoding = f"#ttg.shared_linear<{{offset = {offset}}}, alignment = 16>"
    return one_store(tensor(1 << bits, 1, warps, "i8"), 1 << bits, encoding=encoding)


def callees(count: int) -> str:
    body = f"(%x: !t, %m0: !m) attributes {{noinline = true}} {{\n{store()}\ntt.return\n}}"
    calls = [f"tt.call @g{n}(%x, %m0) : (!t, !m) -> ()" for n in range(count)]
    return kernel([*calls, store()], [f"tt.func private @g{n}{body}" for n in range(count)])


KERNELS: dict[str, Callable[[], str]] = {
    "4,096 registers": lambda: one_store(linear(12), 1 << 12),
    "32,768 registers": lambda: one_store(tensor(1 << 20, 1, 1, "i8"), 1 << 20),
    "100 stores of 32,768 registers": lambda: one_store(linear(15), 1 << 15, n=100),
    "a million registers": lambda: one_store(linear(20), 1 << 20),
    "2**60 copies of a register": lambda: one_store(linear(4, 60), 16),
    "16 million copies of a register": lambda: one_store(tensor(128, 1 << 24), 128, "f32"),
    "a conversion of a million elements": lambda: conversion(tensor(1 << 20), tensor(1 << 20, 64)),
    "a conversion to a million registers": lambda: conversion(
        tensor(1 << 20, 1, 1, "i8"), linear(20)
    ),
    "64 warps in 16 workgroups": many_warps,
    "a ring of 4,096 slots": lambda: ring(4096, 64),
    "a ring of 16 million slots": lambda: ring(1 << 24, 1),
    "300 stores to a ring of 4,096 slots": lambda: ring(4096, 64, 300),
    "a slice of 16 million elements": lambda: foreign_slice(1 << 24),
    "64 partitions": lambda: partitioned(64),
    "65,536 partitions": lambda: partitioned(65536),
    "32,768 groups": lambda: partitioned(2, 32768),
    "a TDM load of 4,096 groups": lambda: tdm_loads(1, 4096),
    "100 TDM loads of 4,096 groups": lambda: tdm_loads(100, 4096),
    "1,000 views": lambda: chain(VIEW, 1000),
    "5,000 views": lambda: chain(VIEW, 5000),
    "5,000 selects": lambda: chain(SELECT, 5000),
    "1,000 buffers to select from": lambda: chain(FRESH, 1000),
    "40 optional views": lambda: chain(DIAMOND, 40),
    "1,000 calls": lambda: chain(CALL, 1000, functions=[SAME]),
    "2,000 loops": lambda: chain(LOOP, 2000),
    "2,000 stores through 1,000 views": lambda: chain(VIEW, 1000, 2000),
    "2,000 stores through 1,000 selects": lambda: chain(SELECT, 1000, 2000),
    "300 stores to any of 300 buffers": lambda: chain(FRESH, 300, 300),
    "61 nested loops": lambda: nest(61, 10),
    "a tree of 2**60 calls": lambda: call_tree(60, "true"),
    "a tree of 2**60 calls to inline": lambda: call_tree(60, "false"),
    "1,000 functions": lambda: callees(1000),
    "1,000 branches": lambda: diamonds(1000),
    "10,000 sums for an index": lambda: sums(10_000),
    "5,000 sums for pointers": lambda: copies(1, 5000),
    "500 waits for every copy": lambda: copies(500, 1, 1),
    "waits in 60 nested loops": lambda: copies(3, 1, 60),
    "pads of 16 million": lambda: padded(", ".join(f"{1 << n}:+{1 << 24}" for n in range(24))),
    "a swizzle of every bit": lambda: swizzled(4, 18),
    "5,000 live buffers": lambda: live_buffers(5000),
    "1,000 live buffers": lambda: live_buffers(1000),
}


def _explain(text: str) -> list[str]:
    return [str(gfxlds.explain(text, row.line)) for row in gfxlds.analyze(text).accesses[-1:]]


STAGES: dict[str, Callable[[str], object]] = {
    "analyze": lambda text: str(gfxlds.analyze(text)),
    "optimize": lambda text: gfxlds.analyze(text, optimize=True).to_dict(),
    "verify": gfxlds.verify,
    "asm": lambda text: str(listing(apply_passes(text, deciding_passes())[0].module)),
    "html": lambda text: html.render(gfxlds.analyze(text)),
    "explain": _explain,
    "tune": lambda source: gfxlds.tune(source, build=False),
}


def outcome(stage: str, text: str, seconds: float = ANSWER_SECONDS) -> tuple[str, float]:
    """One of answered, a refusal's code or a word in capitals, and the processor time taken."""
    start = time.process_time()
    try:
        with time_limit(seconds):
            STAGES[stage](text)
        result = "answered"
    except gfxlds.InputError as error:
        is_late = time.process_time() - start > REFUSAL_SECONDS
        result = "LATE" if is_late else error.diagnostic.code
    except (Exception, Hang) as error:
        result = type(error).__name__.upper()
    return result, time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz.large", description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="only kernels with these in a name")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument("--seconds", type=float, default=ANSWER_SECONDS)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    failures = 0
    for name, make in KERNELS.items():
        if any(word in name for word in options.words):
            results = {stage: outcome(stage, make(), options.seconds) for stage in options.stages}
            cells = (f"{stage} {word} {took:.1f} s" for stage, (word, took) in results.items())
            print(f"{name}: {', '.join(cells)}", flush=True)
            failures += sum(word.isupper() for word, _ in results.values())
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{failures} failures, in at most {peak_mib} MiB")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
