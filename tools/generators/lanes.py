"""Random kernels of async copies, waits, indexed accesses and 4-bit loads. Some are illegal."""

import random

from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import Blocked, DotOperand, Slice, register_layout
from gfxlds.layout.shared import Padded, Partitioned, Swizzled
from gfxlds.support.structs import replace
from gfxlds.target import GFX1250
from gfxlds.transfer.direct import coalesced_pointers
from tools.generators.accesses import memdesc_type, random_shared
from tools.generators.registers import (
    ELEMENT_BITS,
    UNSWIZZLED_KINDS,
    Launch,
    nearby_linear,
    random_blocked,
    random_cga,
    random_encoding,
    random_mfma,
    random_shape,
    random_wmma,
    tensor_type,
)

_ELEMENTS = ("i8", "f16", "f16", "f32", "i32", "i64")


def _retrying(make):
    def generate(seed, *arguments):
        rng = random.Random(seed)
        while True:
            try:
                return make(rng, *arguments)
            except LayoutError:  # the shapes and layouts drawn do not go together
                continue

    return generate


def _launch(rng, chip=GFX1250):
    if not chip.has_clusters:
        return Launch(rng.choice((1, 2, 4, 4, 8)), 1, chip)
    return Launch(rng.choice((1, 2, 4, 4, 8)), rng.choice((2, 4, 8)) if rng.random() < 0.15 else 1)


def _function(launch, arguments, lines):
    head = f"tt.func public @f({', '.join(arguments)}) {{"
    return launch.module("\n".join([head, *lines, "tt.return", "}"]))


def _buffer(rng, shape, element, encoding):
    """The lines that define %m, half of the time as a slot of a ring; and its type."""
    memdesc = MemDesc(shape, ELEMENT_BITS[element], encoding)
    if memdesc.buffer_bytes > 20_000:
        raise LayoutError("too large")
    tile = memdesc_type(memdesc, element)
    if rng.random() < 0.5:
        return [f"%m = ttg.local_alloc : () -> {tile}"], tile
    ring = memdesc_type(replace(memdesc, shape=(3, *shape), alloc_shape=()), element)
    index = f"%m = ttg.memdesc_index %ring[%slot] : {ring} -> {tile}"
    return [f"%ring = ttg.local_alloc : () -> {ring}", index], tile


def _registers(encoding, shape):
    if register_layout(encoding, shape).in_size("register") > 64:
        raise LayoutError("too many registers")
    return encoding


def _promise(rank, *numbers):
    pairs = zip(("contiguity", "divisibility", "constancy"), numbers)
    return ", ".join(f"tt.{name} = dense<{n}> : tensor<{rank}xi32>" for name, n in pairs)


@_retrying
def random_async_kernel(rng):
    """One copy between any two layouts, with the contiguity given on the arguments."""
    launch, element = _launch(rng), rng.choice(_ELEMENTS)
    shape = random_shape(rng, min_bits=5, max_bits=12)
    cga = random_cga(rng, len(shape), launch)
    shared = random_shared(rng, shape, cga)
    encoding = random_encoding(rng, shape, launch, UNSWIZZLED_KINDS, cga)
    if rng.random() < 0.75:
        encoding, fastest = random_blocked(rng, len(shape), launch, cga), shared.order[0]
        run = tuple(rng.choice((2, 4, 8, 16)) if d == fastest else 1 for d in range(len(shape)))
        encoding = replace(encoding, size_per_thread=run, order=shared.order)
    pointers, mask, other = (
        tensor_type(shape, each, _registers(encoding, shape))
        for each in (f"!tt.ptr<{element}>", "i1", element)
    )
    runs = [rng.choice((2, 4, 16, 16, 16, 16)) for _ in range(3)]
    arguments = [
        f"%p: {pointers} {{{_promise(len(shape), runs[0], 2 * runs[1], 1)}}}",
        f"%on: {mask} {{{_promise(len(shape), 1, 1, runs[2])}}}",
        f"%other: {other}",
        "%slot: i32",
    ]
    lines, tile = _buffer(rng, shape, element, shared)
    masked = " mask %on" * (rng.random() < 0.5)
    hint = f" {{contiguity = {rng.choice((1, 2))} : i32}}" * (rng.random() < 0.2)
    if rng.random() < 0.65:
        masked += " other %other" * (masked != "" and rng.random() < 0.5)
        copy = f"ttg.async_copy_global_to_local %p, %m{masked}{hint} : {pointers} -> {tile}"
    else:
        copy = f"amdg.async_copy_local_to_global %m, %p{masked}{hint} : {tile} -> {pointers}"
    lines += [f"%t = {copy}", "%g = ttg.async_commit_group", "%w = ttg.async_wait {num = 1 : i32}"]
    return _function(launch, arguments, lines)


@_retrying
def random_direct_kernel(rng, chip):
    """One direct-to-LDS load, mostly by pointers that fill its buffer in order, or nearly."""
    launch, element = _launch(rng, chip), rng.choice(_ELEMENTS)
    shape, bits = random_shape(rng, min_bits=8, max_bits=13), ELEMENT_BITS[element]
    shared = random_shared(rng, shape)
    if isinstance(shared, Partitioned):
        shared = Swizzled(*(1 << rng.randrange(n) for n in (6, 2, 5)), shared.order)
    elif isinstance(shared, Padded) and rng.random() < 0.7:
        shared = replace(shared, padding=((1 << rng.randint(6, 10), 1 << rng.randrange(6)),))
    whole = MemDesc(shape, bits, shared)
    lines, tile = _buffer(rng, shape, element, shared)
    view, memdesc = "%m", whole
    if rng.random() < 0.2:
        dim = rng.randrange(len(shape))
        start = [size // 2 * (d == dim) for d, size in enumerate(shape)]
        if not gf2.is_power_of_two(whole.place_of(start)):
            raise LayoutError("the slice cuts a swizzle")
        shape = tuple(size - first for size, first in zip(shape, start))
        view, memdesc = "%half", replace(whole, shape=shape)
        sliced = memdesc_type(memdesc, element)
        lines.append(f"%half = ttg.memdesc_subslice %m{start} : {tile} -> {sliced}")
        tile = sliced
    width = rng.choice(chip.direct_load_bytes * 5 + (2, 8, 16, 32))
    encoding = coalesced_pointers(memdesc, max(8 * width // bits, 1), chip.lanes, launch.warps)
    if encoding is None or rng.random() < 0.05:
        encoding = random_blocked(rng, len(shape), launch)
    elif rng.random() < 0.2:
        encoding = nearby_linear(rng, encoding, shape)
    is_buffer, pointer = rng.random() < 0.5, f"!tt.ptr<{element}>"
    pointers, mask, other = (
        tensor_type(shape, each, _registers(encoding, shape))
        for each in ("i32" if is_buffer else pointer, "i1", element)
    )
    runs = [rng.choice((2,) + (16,) * 15) for _ in range(4)]
    arguments = [
        f"%base: {pointer} {{tt.divisibility = {runs[3]} : i32}}",
        f"%p: {pointers} {{{_promise(len(shape), runs[0], runs[1], 1)}}}",
        f"%on: {mask} {{{_promise(len(shape), 1, 1, runs[2])}}}",
        f"%other: {other}",
        "%slot: i32",
    ]
    extras = ("mask %on", "other %other")[: rng.choice((0, 0, 1, 2))]
    hint = f" {{contiguity = {rng.choice((2, 4, 8, 32))} : i32}}" * (rng.random() < 0.2)
    if is_buffer:
        named, types = (
            " ".join(each.replace(" ", " = ") for each in extras),
            f"{pointer}[{pointers}]",
        )
        types += f" {other}" * (len(extras) == 2)
        copy = f"amdg.buffer_load_to_local %base[%p] {named} into {view}{hint} : {types}"
        tile = tile.removeprefix("!ttg.memdesc")
    else:
        copy = f"ttg.async_copy_global_to_local %p, {view} {' '.join(extras)}{hint} : {pointers}"
    return _function(launch, arguments, [*lines, f"%t = {copy} -> {tile}"])


@_retrying
def random_indexed_kernel(rng, chip=GFX1250):
    """One gather, scatter or atomic update."""
    launch, element = _launch(rng, chip), rng.choice(_ELEMENTS)
    shape = random_shape(rng, min_bits=3, max_bits=10)
    axis, cga = rng.randrange(len(shape)), random_cga(rng, len(shape), launch)
    lines, tile = _buffer(rng, shape, element, random_shared(rng, shape, cga, chip.partitions > 1))
    shape = (*shape[:axis], 1 << rng.randrange(7), *shape[axis + 1 :])
    encoding = _registers(random_encoding(rng, shape, launch, UNSWIZZLED_KINDS, cga), shape)
    indices, values = (tensor_type(shape, each, encoding) for each in ("i32", element))
    along = f"{{axis = {axis} : i32}}"
    operation = "fadd" if element[0] == "f" else rng.choice(("add", "umax", "xor", "exch"))
    lines += rng.choice(
        (
            [
                f"%t = ttg.local_gather %m[%i] {along} : {tile}, {indices} -> {values}",
                f"tt.store %out, %t : {tensor_type(shape, f'!tt.ptr<{element}>', encoding)}",
            ],
            [f"ttg.local_scatter %m[%i], %v {along} : {tile}, {indices}, {values}"],
            [
                f"%t = ttg.local_atomic_scatter_rmw {operation}, %m[%i], %v {along} "
                f": ({tile}, {values}, {indices}) -> {values}"
            ],
        )
    )
    out = tensor_type(shape, f"!tt.ptr<{element}>", encoding)
    return _function(
        launch, [f"%i: {indices}", f"%v: {values}", f"%out: {out}", "%slot: i32"], lines
    )


@_retrying
def random_repack_kernel(rng, chip=GFX1250):
    """One 4-bit transposed load into a dot operand."""
    launch, operand = Launch(rng.choice((1, 2, 4, 8)), 1, chip), rng.randrange(2)
    parent = (random_mfma if chip.mfma_version else random_wmma)(rng, 2, launch)
    parent = replace(parent, instr_shape=(*parent.instr_shape[:2], rng.choice((64, 64, 128))))
    encoding = DotOperand(operand, parent, rng.choice((16, 16, 16, 8)))
    outer, inner = rng.choice((16, 32, 64, 128)), rng.choice((64, 64, 128))
    step = -1 if operand else 1
    loaded, stored = (outer, inner)[::step], (outer // 2, 2 * inner)[::step]
    order = (0, 1)[::step]
    shared = rng.choice(
        (
            Swizzled(1, 1, 1, order),
            Swizzled(rng.choice((4, 8, 16)), rng.choice((1, 2)), rng.choice((2, 4, 8)), order),
            Padded.in_order(((rng.choice((4, 32, 256)), rng.choice((4, 8, 16))),), order, stored),
            random_shared(rng, stored),
            Partitioned(2, 1, rng.randrange(2), Swizzled(1, 1, 1, order)),
        )
    )
    if isinstance(shared, Partitioned) and chip.partitions == 1:
        raise LayoutError("the chip has no partitions")
    lines, tile = _buffer(rng, stored, "i8", shared)
    result, out = (tensor_type(loaded, each, encoding) for each in ("i8", "!tt.ptr<i8>"))
    lines += [
        f"%t = amdg.local_load_packed_transposed %m : {tile} -> {result}",
        f"tt.store %out, %t : {out}",
    ]
    return _function(launch, [f"%out: {out}", "%slot: i32"], lines)


_ROWS = Blocked((1, 16), (8, 4), (2, 1), (1, 0))
_PLAIN = Swizzled(1, 1, 1, (1, 0))
_SHAPE = (16, 64)


def random_pointer_kernel(seed):
    """An async store of bytes, whose width shows what can be proved of its pointers and mask."""
    rng, lines = random.Random(seed), []
    grid, flags, pointers = (tensor_type(_SHAPE, e, _ROWS) for e in ("i32", "i1", "!tt.ptr<i8>"))

    def define(text):
        lines.append(f"%v{len(lines)} = {text}")
        return f"%v{len(lines) - 1}"

    def coordinates(dim):
        line = tensor_type(_SHAPE[dim : dim + 1], "i32", Slice(1 - dim, _ROWS))
        thin = tensor_type((_SHAPE[0], 1) if dim == 0 else (1, _SHAPE[1]), "i32", _ROWS)
        start = rng.choice((0, 0, 0, 4, 64))
        value = define(
            f"tt.make_range {{start = {start} : i32, end = {start + _SHAPE[dim]} : i32}} : {line}"
        )
        value = define(f"tt.expand_dims {value} {{axis = {1 - dim} : i32}} : {line} -> {thin}")
        return define(f"tt.broadcast {value} : {thin} -> {grid}")

    def uniform():
        if rng.random() < 0.5:
            return define(
                f"tt.splat %{rng.choice(('n16', 'n16', 'n4', 'n1', 'k'))} : i32 -> {grid}"
            )
        return define(f"arith.constant dense<{rng.choice((1, 2, 4, 8, 16, 24, 64, 64))}> : {grid}")

    def level(depth):
        """Mostly the same along each row."""
        if not depth:
            return coordinates(0) if rng.random() < 0.4 else uniform()
        if rng.random() < 0.15:
            return define(f"arith.divsi {rising(depth - 1)}, {uniform()} : {grid}")
        op = rng.choice(
            ("muli", "muli", "muli", "muli", "addi", "subi", "shli", "divsi", "remsi", "minsi")
        )
        by = (
            define(f"arith.constant dense<{rng.randrange(5)}> : {grid}")
            if op == "shli"
            else uniform()
        )
        return define(f"arith.{op} {level(depth - 1)}, {by} : {grid}")

    def rising(depth):
        if not depth:
            return coordinates(1)
        if rng.random() < 0.1:
            choices = f"{rising(depth - 1)}, {rising(depth - 1)}"
            return define(f"arith.select {condition(0)}, {choices} : {flags}, {grid}")
        op = rng.choice(("addi", "addi", "addi", "addi", "subi", "remsi"))
        other = uniform() if op == "remsi" else level(rng.randint(1, depth))
        return define(f"arith.{op} {rising(depth - 1)}, {other} : {grid}")

    def condition(depth):
        sides = [rng.choice((rising, rising, level))(depth), uniform()][
            :: rng.choice((1, 1, 1, -1))
        ]
        predicate = rng.choice(("slt", "slt", "slt", "sge", "sgt", "sle", "ult", "eq"))
        return define(f"arith.cmpi {predicate}, {', '.join(sides)} : {grid}")

    tile = memdesc_type(MemDesc(_SHAPE, 8, _PLAIN), "i8")
    lines.append(f"%m = ttg.local_alloc : () -> {tile}")
    lines.append(f"%k = arith.muli %n4, {rng.choice(('%n4', '%n1'))} : i32")
    base = define(f"tt.splat %p : !tt.ptr<i8> -> {pointers}")
    start = define(f"tt.addptr {base}, {rising(rng.randrange(3))} : {pointers}, {grid}")
    lines.append(
        f"%end = scf.for %iv = %k to %n1 step %n16 iter_args(%at = {start}) "
        f"-> ({pointers}) : i32 {{"
    )
    mask = f" mask {condition(rng.randrange(2))}" if rng.random() < 0.4 else ""
    lines.append(f"%t = amdg.async_copy_local_to_global %m, %at{mask} : {tile} -> {pointers}")
    step = rng.choice((f"tt.splat %iv : i32 -> {grid}", f"arith.constant dense<64> : {grid}"))
    moved = define(f"tt.addptr %at, {define(step)} : {pointers}, {grid}")
    lines += [f"scf.yield {moved} : {pointers}", "}"]
    arguments = [
        f"%{name} {{tt.divisibility = {divisor} : i32}}"
        for name, divisor in (
            ("p: !tt.ptr<i8>", 16),
            ("n16: i32", 16),
            ("n4: i32", 4),
            ("n1: i32", 1),
        )
    ]
    return _function(Launch(2), arguments, lines)


def random_wait_kernel(seed):
    """Copies of several sizes, commits and waits, in nested control flow."""
    rng, names = random.Random(seed), (f"%v{number}" for number in range(10_000))
    token, lines, arguments = "!ttg.async.token", [], ["%n: i32", "%flag: i1"]
    copies = []
    for groups in (1, 2, 4):
        encoding = Partitioned(2, groups, 0, _PLAIN)
        tile = memdesc_type(MemDesc(_SHAPE, 8, encoding), "i8")
        descriptor = f"!tt.tensordesc<16x64xi8, {encoding}>"
        arguments += [f"%d{groups}: {descriptor}", f"%b{groups}: {tile}"]
        copies.append(
            f"amdg.async_tdm_copy_global_to_local %d{groups} into %b{groups} "
            f": {descriptor} -> {tile}"
        )
    tile, pointers = (
        memdesc_type(MemDesc(_SHAPE, 8, _PLAIN), "i8"),
        tensor_type(_SHAPE, "!tt.ptr<i8>", _ROWS),
    )
    arguments += [f"%p: {pointers}", f"%m: {tile}"]
    for width in (4, 8, 16):
        hint = f"{{contiguity = {width} : i32}}"
        copies.append(f"ttg.async_copy_global_to_local %p, %m {hint} : {pointers} -> {tile}")
    lines += [f"%c{number} = arith.constant {number} : i32" for number in (0, 1, 3)]
    # The buffers are allocated here, since a kernel cannot take one as an argument.
    for argument in [each for each in arguments if "memdesc" in each]:
        arguments.remove(argument)
        lines.append("{} = ttg.local_alloc : () -> {}".format(*argument.split(": ", 1)))

    def define(text):
        lines.append(f"{(name := next(names))} = {text}")
        return name

    def body(tokens, depth):
        tokens = list(tokens)
        for _ in range(rng.randint(1, 6)):
            kind = rng.choice(
                ("copy",) * 4
                + ("commit", "commit", "wait", "wait")
                + ("for", "if", "while")[: 3 * (depth > 0)]
            )
            if kind == "copy":
                tokens.append(define(rng.choice(copies)))
            elif kind == "commit":
                tokens.append(define("ttg.async_commit_group"))
            elif kind == "wait":
                on = ", ".join(rng.sample(tokens, min(rng.choice((0, 0, 1, 2)), len(tokens))))
                wait = rng.choice(("ttg.async_wait", "amdg.async_tdm_wait"))
                define(f"{wait} {on} {{num = {rng.randrange(4)} : i32}}")
            elif kind == "for":
                carried, stop = next(names), rng.choice(("%n", "%c3"))
                head = f"scf.for {next(names)} = %c0 to {stop} step %c1"
                head += f" iter_args({carried} = {rng.choice(tokens)})"
                result = define(f"{head} -> ({token}) : i32 {{")
                last = rng.choice(body([*tokens, carried], depth - 1)[-3:])
                lines.extend([f"scf.yield {last} : {token}", "}"])
                tokens.append(result)
            elif kind == "if":
                lines.append("scf.if %flag {")
                body(tokens, depth - 1)
                if rng.random() < 0.6:
                    lines.append("} else {")
                    body(tokens, depth - 1)
                lines.append("}")
            else:
                lines.append("scf.while : () -> () {")
                body(tokens, 0)
                lines.extend(["scf.condition(%flag)", "} do {"])
                body(tokens, depth - 1)
                lines.extend(["scf.yield", "}"])
        return tokens

    body(body([define(rng.choice(copies))], 2), 2)
    define("amdg.async_tdm_wait {num = 2 : i32}")
    return _function(Launch(2), arguments, lines)
