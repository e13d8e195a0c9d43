"""Random modules that each hold one user of scratch, whose result the function returns."""

from gfxlds.dialects.syntax import parse_module
from gfxlds.layout.registers import Slice
from gfxlds.target import GFX1250
from tools.generators.registers import (
    ELEMENT_BITS,
    UNSWIZZLED_KINDS,
    nearby_linear,
    random_cga,
    random_encoding,
    random_launch,
    random_shape,
    tensor_type,
)

NUMBERS = [element for element in ELEMENT_BITS if "ptr" not in element]


def function(launch, arguments, op, results):
    """A module in which `op` defines %y from the arguments %a0, %a1, ..."""
    signature = ", ".join(f"%a{place}: {kind}" for place, kind in enumerate(arguments))
    returned = ", ".join(f"%y#{place}" for place in range(len(results)))
    return launch.module(
        f"tt.func public @f({signature}) -> ({', '.join(results)}) {{\n"
        f"%y:{len(results)} = {op}\n"
        f"tt.return {returned} : {', '.join(results)}\n}}"
    )


def subject(text):
    """The op of a module that `function` made."""
    return parse_module(text).body.ops.first.body.blocks[0].first_op


def conversion(launch, source, result, attributes=""):
    op = f"ttg.convert_layout %a0 {attributes}: {source} -> {result}"
    return function(launch, [source], op, [result])


def random_conversion(rng, chip=GFX1250):
    """A third are between close relatives, since unrelated layouts nearly always need LDS."""
    launch, shape = random_launch(rng, chip=chip), random_shape(rng, max_bits=13)
    cga = random_cga(rng, len(shape), launch)
    before = random_encoding(rng, shape, launch, cga=cga)
    if rng.random() < 0.35:
        after = nearby_linear(rng, before, shape)
    else:
        after = random_encoding(rng, shape, launch, cga=cga if rng.random() < 0.7 else None)
    element = rng.choice(list(ELEMENT_BITS))
    source, result = tensor_type(shape, element, before), tensor_type(shape, element, after)
    return conversion(launch, source, result)


def random_reduction(rng, chip=GFX1250):
    launch, shape = random_launch(rng, cluster_share=0.3, chip=chip), random_shape(rng, max_bits=16)
    encoding, axis = random_encoding(rng, shape, launch, UNSWIZZLED_KINDS), _long_axis(rng, shape)
    elements = rng.choices(NUMBERS, k=rng.choice((1, 1, 2, 3)))
    rest = shape[:axis] + shape[axis + 1 :]
    results = [tensor_type(rest, e, Slice(axis, encoding)) if rest else e for e in elements]
    sources = [tensor_type(shape, element, encoding) for element in elements]
    op = combining("reduce", f"axis = {axis} : i32", elements, sources, results)
    return function(launch, sources, op, results)


def random_scan(rng, chip=GFX1250):
    launch, shape = random_launch(rng, chip=chip), random_shape(rng)
    kinds = ("blocked",) if rng.random() < 0.85 else UNSWIZZLED_KINDS
    encoding, axis = random_encoding(rng, shape, launch, kinds), _long_axis(rng, shape)
    elements = rng.choices(NUMBERS, k=rng.choice((1, 1, 2, 3)))
    sources = [tensor_type(shape, element, encoding) for element in elements]
    properties = f"axis = {axis} : i32, reverse = {rng.choice(('true', 'false'))}"
    op = combining("scan", properties, elements, sources, sources)
    return function(launch, sources, op, sources)


def random_gather(rng, chip=GFX1250):
    launch, shape = random_launch(rng, chip=chip), random_shape(rng, max_bits=12)
    axis = rng.randrange(len(shape))
    picked = (*shape[:axis], rng.choice((shape[axis], 1, 8, 64)), *shape[axis + 1 :])
    encoding = other = random_encoding(rng, shape, launch, UNSWIZZLED_KINDS)
    if rng.random() < 0.3:
        other = random_encoding(rng, picked, launch, UNSWIZZLED_KINDS)
    element = rng.choice(NUMBERS)
    source, indices = tensor_type(shape, element, encoding), tensor_type(picked, "i32", other)
    result = tensor_type(picked, element, other)
    op = f"tt.gather %a0[%a1] {{axis = {axis} : i32}} : ({source}, {indices}) -> {result}"
    return function(launch, [source, indices], op, [result])


def random_histogram(rng, chip=GFX1250):
    launch = random_launch(rng, cluster_share=0.4, chip=chip)
    shape, bins = random_shape(rng, rank=1), (rng.choice((1, 2, 2, 4, 32, 64, 1024)),)
    source, result = (
        tensor_type(size, "i32", random_encoding(rng, size, launch, UNSWIZZLED_KINDS))
        for size in (shape, bins)
    )
    return function(launch, [source], f"tt.histogram %a0 : {source} -> {result}", [result])


def random_atomic(rng, chip=GFX1250):
    launch, shape = random_launch(rng, cluster_share=0.3, chip=chip), random_shape(rng, max_bits=10)
    encoding = random_encoding(rng, shape, launch, UNSWIZZLED_KINDS)
    kind = rng.choice(("rmw", "cas", "load", "poll", "buffer_rmw", "buffer_cas", "local"))
    is_scalar = kind in ("rmw", "cas", "load", "poll") and rng.random() < 0.3
    element = rng.choice(("i32", "i64") if "buffer" in kind else ("i16", "i32", "i64"))
    base = f"!tt.ptr<{element}>"
    value, pointer, index, flag = (
        each if is_scalar else tensor_type(shape, each, encoding)
        for each in (element, base, "i32", "i1")
    )
    match kind:
        case "rmw":
            arguments, op = [pointer, value], "tt.atomic_rmw add, relaxed, gpu, %a0, %a1"
        case "cas":
            arguments, op = [pointer, value, value], "tt.atomic_cas relaxed, gpu, %a0, %a1, %a2"
        case "load":
            op = f"tt.atomic_load relaxed, gpu, %a0 : ({pointer}) -> {value}"
            return function(launch, [pointer], op, [value])
        case "poll":
            timeout = rng.choice(("", " timeout %a2", " timeout %a2"))
            op = f"tt.atomic_poll acquire, gpu, %a0, %a1{timeout} : {pointer}, {value} -> {flag}"
            return function(launch, [pointer, value, "i64"], op, [flag])
        case "local":
            return _lds_atomic(launch, shape, element, value, index)
        case _:
            head = "rmw add, relaxed, gpu," if kind == "buffer_rmw" else "cas relaxed, gpu, %a0,"
            op = f"amdg.buffer_atomic_{head} %a0, %a1[%a2] : {base} -> {value}"
            return function(launch, [value, base, index], op, [value])
    return function(launch, arguments, f"{op} : ({', '.join(arguments)}) -> {value}", [value])


def _lds_atomic(launch, shape, element, value, index):
    copies = [[0] * len(shape)] * (launch.ctas.bit_length() - 1)
    shared = (
        "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, "
        f"order = {list(range(len(shape)))}{f', CGALayout = {copies}' if copies else ''}}}>"
    )
    sizes = "x".join(map(str, shape))
    memdesc = f"!ttg.memdesc<{sizes}x{element}, {shared}, #ttg.shared_memory, mutable>"
    op = (
        "ttg.local_atomic_scatter_rmw add, %a0[%a2], %a1 {axis = 0 : i32} : "
        f"({memdesc}, {value}, {index}) -> {value}"
    )
    return function(launch, [memdesc, value, index], op, [value])


def _long_axis(rng, shape):
    """Any axis, but more often a long one, which warps are likely to share."""
    return rng.choices(range(len(shape)), [size.bit_length() ** 2 for size in shape])[0]


def combining(name, properties, elements, sources, results):
    """A reduce or a scan whose combiner keeps its left-hand values."""
    places = range(len(elements))
    pairs = ", ".join(f"%{side}{p}: {elements[p]}" for side in ("l", "r") for p in places)
    return (
        f'"tt.{name}"({", ".join(f"%a{p}" for p in places)}) <{{{properties}}}> ({{\n'
        f"^bb0({pairs}):\n"
        f"tt.{name}.return {', '.join(f'%l{p}' for p in places)} : {', '.join(elements)}\n"
        f"}}) : ({', '.join(sources)}) -> ({', '.join(results)})"
    )
