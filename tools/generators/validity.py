"""One LDS op in a kernel of its own, mostly with a shape, a type or an attribute made wrong."""

import random
import re
from contextlib import suppress
from dataclasses import dataclass, field
from math import prod

from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.registers import Blocked, DotOperand, Slice
from gfxlds.layout.shared import (
    Padded,
    Partitioned,
    Swizzled,
    reshaped_encoding,
    transposed_encoding,
)
from gfxlds.layout.tiling import shape_per_cta
from gfxlds.support.structs import replace
from tools.fuzz import mutations
from tools.generators.accesses import random_shared
from tools.generators.registers import (
    ELEMENT_BITS,
    Launch,
    random_cga,
    random_encoding,
    random_shape,
    random_wmma,
)

_COMMON_ELEMENTS = ("i8", "f16", "f16", "bf16", "f32", "i32", "i64")
_ODD_ELEMENTS = (*ELEMENT_BITS, "i4", "ui8", "index")
_ATOMICS = ("and", "or", "xor", "add", "fadd", "max", "min", "umax", "umin", "exch")


@dataclass(frozen=True)
class Shaped:
    """A type that need not be legal."""

    kind: str
    shape: tuple
    element: str
    encoding: object
    is_mutable: bool = True
    alloc_shape: tuple = ()

    def __str__(self):
        parts = [f"{_dims(self.shape)}x{self.element}", self.encoding]
        if self.kind == "!ttg.memdesc":
            parts += ["#ttg.shared_memory", self.is_mutable and "mutable", _dims(self.alloc_shape)]
        return f"{self.kind}<{', '.join(str(part) for part in parts if part)}>"


def _dims(shape):
    return "x".join(map(str, shape))


@dataclass
class _Draft:
    """An op's text names each type `!x` and the value of that type `%x`. `%y` is its result."""

    rng: random.Random
    launch: Launch
    shape: tuple
    element: str
    cga: tuple
    types: dict = field(default_factory=dict)

    def cga_for(self, rank):
        return self.cga if rank == len(self.shape) else random_cga(self.rng, rank, self.launch)

    def shared(self, shape):
        if prod(shape) == 1:
            return self.plain(shape)
        return random_shared(self.rng, shape, self.cga_for(len(shape)))

    def plain(self, shape):
        return Swizzled(1, 1, 1, tuple(reversed(range(len(shape)))), self.cga_for(len(shape)))

    def rows(self, shape, may_partition=False):
        """An encoding that TDM can serve."""
        plain = self.plain(shape)
        if may_partition and self.rng.random() < 0.3:
            outer = Partitioned(2, self.rng.choice((1, 2)), self.rng.randrange(len(shape)), plain)
            return replace(outer, piece=self.rows(outer.piece_shape(shape)))
        if self.rng.random() < 0.5:
            return plain
        padding = ((shape_per_cta(shape, plain.cga)[-1], self.rng.choice((4, 8))),)
        return Padded.in_order(padding, plain.order, shape, plain.cga)

    def registers(self, shape):
        return random_encoding(self.rng, shape, self.launch, cga=self.cga_for(len(shape)))

    def memdesc(self, name="m", shape=None, encoding=None, element=None, whole=()):
        shape = shape or self.shape
        encoding = encoding or self.shared(shape)
        self.types[name] = Shaped(
            "!ttg.memdesc", shape, element or self.element, encoding, alloc_shape=whole
        )
        return self.types[name]

    def tensors(self, shape=None, encoding=None, **elements):
        shape = shape or self.shape
        encoding = encoding or self.registers(shape)
        for name, element in elements.items():
            self.types[name] = Shaped("tensor", shape, element or self.element, encoding)

    def block(self, name, buffer, may_partition=False):
        """A descriptor, and a buffer for it."""
        encoding = self.memdesc(buffer, encoding=self.rows(self.shape, may_partition)).encoding
        self.types[name] = Shaped("!tt.tensordesc", self.shape, self.element, encoding)

    def barrier(self):
        self.memdesc("b", (1,), self.plain((1,)), "i64")

    def either(self, *choices):
        return self.rng.choice(choices)


def _alloc(d):
    d.memdesc("y")
    d.tensors(x="")
    aligned = d.either("", f" {{alignment = {d.either(1, 16, 128, 1024)} : i32}}")
    return d.either(
        f"%y = ttg.local_alloc %x{aligned} : (!x) -> !y",
        f"%y = ttg.local_alloc{aligned} : () -> !y",
    )


def _load(d):
    d.memdesc()
    d.tensors(y="")
    return "%y = ttg.local_load %m : !m -> !y"


def _store(d):
    d.memdesc()
    d.tensors(x="")
    return "ttg.local_store %x, %m : !x -> !m\n" + d.either("", "ttg.local_dealloc %m : !m")


def _convert(d):
    d.tensors(x="")
    d.tensors(y="")
    return "%y = ttg.convert_layout %x : !x -> !y"


def _indexed(d):
    d.memdesc()
    d.tensors(x="", y="", i=d.either("i32", "i32", "i16", "i64"), k="i1")
    axis, atomic = f"{{axis = {d.rng.randrange(len(d.shape))} : i32}}", d.either(*_ATOMICS)
    update = f"%y = ttg.local_atomic_scatter_rmw {atomic}, %m[%i], %x"
    return d.either(
        f"%y = ttg.local_gather %m[%i] {axis} : !m, !i -> !y",
        f"ttg.local_scatter %m[%i], %x {axis} : !m, !i, !x",
        f"{update} {axis} : (!m, !x, !i) -> !y",
        f"{update}, %k {axis} : (!m, !x, !i, !k) -> !y",
    )


def _async_copy(d):
    order = d.memdesc(encoding=d.either(d.shared, d.rows)(d.shape)).encoding.order
    rank = len(order)
    along = [tuple(n if dim == order[0] else 1 for dim in range(rank)) for n in (4, 32)]
    blocked = Blocked(*along, (d.launch.warps, *[1] * (rank - 1)), order, d.cga)
    d.tensors(encoding=d.either(blocked, blocked, None), p=f"!tt.ptr<{d.element}>")
    hint = f"{{contiguity = {d.either(1, 4, 4, 4)} : i32}}"
    return d.either(
        f"%t = ttg.async_copy_global_to_local %p, %m {hint} : !p -> !m",
        f"%t = amdg.async_copy_local_to_global %m, %p {hint} : !m -> !p",
    )


def _packed(d):
    operand, size = d.rng.randrange(2), d.either(64, 128)
    parent = replace(random_wmma(d.rng, 2, d.launch, d.cga_for(2)), instr_shape=(16, 16, 64))
    shape = (size, 64)[:: 1 - 2 * operand]
    source = (size // 2, 128)[:: 1 - 2 * operand]
    d.memdesc("m", source, Swizzled(1, 1, 1, (operand, 1 - operand), parent.cga), "i8")
    d.tensors(shape, DotOperand(operand, parent, 16), y="i8")
    return "%y = amdg.local_load_packed_transposed %m : !m -> !y"


def _tdm_load(d):
    d.block("d", "m", may_partition=True)
    d.barrier()
    if d.rng.random() < 0.3:  # a descriptor of a higher rank
        encoding = d.types["d"].encoding
        d.types["d"] = _with_leading(d.types["d"], 1, d.rng.random() < 0.8 and encoding)
    hint = d.either("", "", "", f" {{warp_used_hint = {d.either(1, 3, 5, 15)} : i32}}")
    load = "%t = amdg.async_tdm_copy_global_to_local %d into %m"
    return d.either(f"{load}{hint} : !d -> !m", f"{load}, barrier = %b : !d, !b -> !m")


def _tdm_fused(d):
    d.block("d", "m")
    d.block("e", "n")
    hints = f"{{warp_used_hints = array<i32: {d.either('3, 12', '1, 2', '5, 10')}>}}"
    op = "amdg.async_tdm_fused_copy_global_to_local"
    return f"%t = {op} %d, %e into %m, %n {hints} : !d, !e -> !m, !n"


def _tdm_store(d):
    d.block("d", "m")
    return "%t = amdg.async_tdm_copy_local_to_global %d from %m : !m -> !d"


def _tdm_rows(d):
    d.shape, d.cga = (d.either(4, 8, 32), d.either(16, 64)), d.cga_for(2)
    d.block("d", "m")
    parent = Blocked((d.either(1, 4), 1), (1, 32), (d.launch.warps, 1), (1, 0), d.cga)
    d.tensors(d.shape[:1], Slice(1, parent), i=d.either("i16", "i32"))
    op = d.either("gather %d[%i] to", "scatter %d[%i] from")
    return f"%t = amdg.async_tdm_{op} %m : !i, !m -> !d"


def _tdm_descriptor(d):
    d.block("d", "m")
    each = ", ".join(["%c"] * d.either(*[len(d.shape)] * 4, 1))
    parts = f" add_offsets = [{each}]", f" set_bounds = [{each}]", " pred = %c", " {clamp_bounds}"
    stated = "".join(part for part in parts if d.rng.random() < 0.4)
    return d.either(
        f"%e = amdg.update_tensor_descriptor %d{stated} : !d\n"
        "%t = amdg.async_tdm_copy_global_to_local %e into %m : !d -> !m",
        f"%on = arith.constant true\namdg.tdm_prefetch %d[{each}], %on, speculative = false : !d",
    )


def _synchronization(d):
    d.barrier()
    count = d.either(1, 2, 128)
    return d.either(
        f"amdg.init_barrier %b, {count} : !b",
        f"%phase = amdg.arrive_barrier %b, {count} : !b -> i32",
        "amdg.wait_barrier %b, %c : !b",
        "amdg.async_copy_mbarrier_arrive %b : !b",
        "amdg.cluster_barrier_arrive\namdg.cluster_barrier_wait",
        f"%t = {d.either('ttg.async_wait', 'amdg.async_tdm_wait')} {{num = {count} : i32}}",
    )


def _index(d):
    encoding = d.memdesc("y").encoding
    d.memdesc("m", (d.either(1, 2, 3), *d.shape), encoding)
    return "%y = ttg.memdesc_index %m[%c] : !m -> !y"


def _part(d, shape):
    return tuple(max(size // d.either(1, 1, 2, 4), 1) for size in shape)


def _maybe_sliced(d):
    part = d.either(d.shape, d.shape, _part(d, d.shape))
    return d.memdesc("m", part, d.shared(d.shape), whole=d.shape)


def _subslice(d):
    whole = d.either(d.shape, d.shape, (3, *d.shape))
    part = _part(d, whole)
    d.memdesc("y", part, d.memdesc("m", whole, d.shared(d.shape)).encoding, whole=whole)
    offsets = [d.rng.randrange(w // p) * p for w, p in zip(whole, part)]
    return f"%y = ttg.memdesc_subslice %m{offsets} : !m -> !y"


def _trans(d):
    source, order = _maybe_sliced(d), d.rng.sample(range(len(d.shape)), len(d.shape))
    shape, whole = (tuple(dims[dim] for dim in order) for dims in (source.shape, d.shape))
    d.memdesc("y", shape, transposed_encoding(source.encoding, order), whole=whole)
    return f"%y = ttg.memdesc_trans %m {{order = array<i32: {str(order)[1:-1]}>}} : !m -> !y"


def _reshape(d):
    source, bits = d.memdesc().encoding, gf2.log2(prod(d.shape))
    shape = d.either(d.shape, *[random_shape(d.rng, min_bits=bits, max_bits=bits)] * 4)
    if isinstance(source, Partitioned) or d.rng.random() < 0.2:
        d.memdesc("y", shape, source if shape == d.shape else d.plain(shape))
    else:
        d.memdesc("y", shape, reshaped_encoding(source, d.shape, shape))
    return "%y = ttg.memdesc_reshape %m : !m -> !y"


def _reinterpret(d):
    source = _maybe_sliced(d)
    shape, element = random_shape(d.rng, max_bits=7), d.either(d.element, *_COMMON_ELEMENTS)
    encoding = d.either(d.plain, d.plain, d.shared)(shape)
    if isinstance(source.encoding, Padded):
        scale = ELEMENT_BITS[d.element] / ELEMENT_BITS[element]
        pairs = tuple((int(gap * scale), int(pad * scale)) for gap, pad in source.encoding.padding)
        encoding = Padded.in_order(
            pairs[:: d.either(1, 1, -1)], encoding.order, shape, encoding.cga
        )
    d.memdesc("y", shape, encoding, element)
    return "%y = ttg.memdesc_reinterpret %m : !m -> !y"


_OPS = (
    *(_alloc, _load, _store, _convert, _indexed, _indexed, _async_copy, _async_copy, _packed),
    *(_tdm_load, _tdm_load, _tdm_fused, _tdm_store, _tdm_rows, _tdm_rows, _tdm_descriptor),
    *(_synchronization, _index, _subslice, _trans, _reshape, _reinterpret),
)


def _with_leading(type, size, encoding):
    """One more dimension, which the encoding gains too if it is one that TDM can serve."""
    shape = (size, *type.shape)

    def raised(inner, shape):
        if isinstance(inner, Partitioned):
            outer = replace(inner, dim=inner.dim + 1, piece=raised(inner.piece, shape))
            return replace(outer, piece=raised(inner.piece, outer.piece_shape(shape)))
        order, cga = (*(dim + 1 for dim in inner.order), 0), tuple((0, *b) for b in inner.cga)
        if isinstance(inner, Padded):
            return Padded.in_order(inner.padding, order, shape, cga)
        return Swizzled(1, 1, 1, order, cga)

    return replace(
        type, shape=shape, encoding=raised(encoding, shape) if encoding else type.encoding
    )


def _spoil_types(d, op):
    """One type changes, or all that have its shape, element or encoding."""
    name = d.either(*(name for name in d.types if f"!{name}" in op))
    old = d.types[name]
    new = d.either(_reshaped, _reshaped, _retyped, _re_encoded, _as_a_view)(d, old)
    changed = {key: value for key, value in vars(new).items() if value != vars(old)[key]}
    d.types[name] = new
    if d.rng.random() < 0.4:
        for other, type in d.types.items():
            shared = {k: v for k, v in changed.items() if vars(type)[k] == vars(old)[k]}
            d.types[other] = replace(type, **shared)


def _reshaped(d, type):
    shape, dim = list(type.shape), d.rng.randrange(len(type.shape))
    shape[dim] = d.either(*[shape[dim] * 2, max(shape[dim] // 2, 1)] * 3, 1, 3)
    old = type.shape
    shape = d.either(*[tuple(shape)] * 5, old[::-1], (prod(old),), (1, *old), (2, *old), old[1:])
    encoding = type.encoding
    if isinstance(encoding, Padded) and len(shape) == len(old) and d.rng.random() < 0.7:
        encoding = Padded.in_order(encoding.padding, encoding.order, shape, encoding.cga)
    elif len(shape) != len(old) and d.rng.random() < 0.6:
        encoding = d.registers(shape) if type.kind == "tensor" else d.rows(shape)
    return replace(type, shape=shape, encoding=encoding)


def _retyped(d, type):
    element = d.either(*_ODD_ELEMENTS)
    return replace(type, element=f"!tt.ptr<{element}>" if "ptr" in type.element else element)


def _re_encoded(d, type):
    own = d.registers if type.kind == "tensor" else d.either(d.shared, d.rows)
    if d.rng.random() < 0.3:
        d.cga = random_cga(d.rng, len(d.shape), d.launch)
    make = d.either(*[own] * 8, d.registers, d.shared, lambda _: None, lambda _: None)
    return replace(type, encoding=make(type.shape))


def _as_a_view(d, type):
    if type.kind != "!ttg.memdesc":
        raise ValueError("only a memdesc has these")
    return d.either(
        replace(type, is_mutable=False),
        replace(type, alloc_shape=d.either((), (2, *type.shape), (2, 2, *type.shape))),
        replace(type, shape=_part(d, type.shape), alloc_shape=type.alloc_shape or type.shape),
    )


def _field(rng, text):
    """An encoding loses a field, gains an unknown one, or has one twice."""
    entry = r"\b\w+ = (?:\w+|\[(?:[^][]|\[[^][]*\])*\])(?=[,}])"
    old = rng.choice(list(re.finditer(entry, text)))
    new = rng.choice(
        ("", f"{old[0]}, extra = 1", f"{old[0]}, order = [1, 0]", f"{old[0]}, {old[0]}")
    )
    edited = text[: old.start()] + new + text[old.end() :]
    return edited.replace("{, ", "{").replace(", ,", ",").replace(", }", "}")


def _spoil_encoding(d):
    """Its text changes, in every type that has it."""
    old = d.either(*(type.encoding for type in d.types.values() if type.encoding))
    edit = d.either(mutations.number, mutations.number, mutations.list_entries, _field, _field)
    new = d.either(edit, edit, edit, edit, mutations.basis)(d.rng, str(old))
    for name, type in d.types.items():
        d.types[name] = replace(type, encoding=new) if type.encoding == old else type


def _kernel(d, op):
    used = {name: type for name, type in d.types.items() if re.search(rf"!{name}\b", op)}
    parameters, lines, helper = ["%c: i32"], [], ""
    for name, type in used.items():
        is_buffer = type.kind == "!ttg.memdesc" and type.is_mutable
        if name != "y" and is_buffer and type.alloc_shape in ((), type.shape):
            lines.append(f"%{name} = ttg.local_alloc : () -> !{name}")
        elif name != "y":
            parameters.append(f"%{name}: !{name}")
    lines.append(op)
    if "y" in used:  # Triton drops an op whose result is unused
        helper = "tt.func private @use(%y: !y) attributes {noinline = true} { tt.return }\n"
        lines.append("tt.call @use(%y) : (!y) -> ()")
    body = "\n".join([f"tt.func public @f({', '.join(parameters)}) {{", *lines, "tt.return", "}"])
    aliases = "".join(f"!{name} = {type}\n" for name, type in used.items())
    return aliases + d.launch.module(helper + body)


def random_op_kernel(seed):
    """TTGIR with no, one or two mutations."""
    rng = random.Random(seed)
    make = rng.choice(_OPS)
    while True:
        launch = Launch(rng.choice((2, 4, 4, 4, 8)), rng.choice((1, 1, 1, 1, 1, 2)))
        shape = random_shape(rng, rng.choice((1, 2, 2, 2, 3)), min_bits=4, max_bits=10)
        cga = random_cga(rng, len(shape), launch)
        draft = _Draft(rng, launch, shape, rng.choice(_COMMON_ELEMENTS), cga)
        with suppress(LayoutError, IndexError):  # the shape and layout drawn do not go together
            op = make(draft)
            break
    for _ in range(rng.choice((0, 1, 1, 1, 1, 2))):
        with suppress(ValueError, IndexError, AttributeError):  # it has nothing to change
            if (draw := rng.random()) < 0.65:
                _spoil_types(draft, op)
            elif draw < 0.85:
                _spoil_encoding(draft)
            else:
                op = mutations.number(rng, op)
    return _kernel(draft, op)
