"""Random kernels that store a tensor through a view of a buffer and load it back."""

import random
from dataclasses import dataclass, field

from gfxlds.layout import gf2, tiling
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import Linear, Wmma, register_layout
from gfxlds.layout.shared import (
    Padded,
    Partitioned,
    SharedLinear,
    Swizzled,
    reshaped_encoding,
    transposed_encoding,
)
from gfxlds.selection.access import Access
from gfxlds.support.structs import replace
from gfxlds.target import GFX1250
from tools.generators.registers import (
    ELEMENT_BITS,
    Launch,
    random_cga,
    random_dot_operand,
    random_encoding,
    random_launch,
    random_shape,
    tensor_type,
)

_ELEMENTS = ("f16", "f16", "bf16", "i16", "i8", "i8", "f8E4M3FN", "f32", "i32", "f64", "i64")


def random_shared(rng, shape, cga=(), partitioned=True):
    """Any shared encoding for a tile of this shape."""
    rank = len(shape)
    order = tuple(rng.sample(range(rank), rank))
    kind = rng.choice(("swizzled", "padded", "padded", "linear", "partitioned", "partitioned"))
    if kind == "partitioned" and partitioned and not cga:
        dim = rng.choice([d for d in range(rank) if shape[d] > 1])
        partitions = min(rng.choice((2, 2, 2, 4)), shape[dim])
        groups = min(rng.choice((1, 2, 4)), shape[dim] // partitions)
        piece = (*shape[:dim], shape[dim] // partitions // groups, *shape[dim + 1 :])
        if max(piece) > 1:
            return Partitioned(partitions, groups, dim, random_shared(rng, piece, (), False))
    if kind == "padded":
        intervals = rng.sample((1, 2, 4, 8, 16, 32, 32, 64, 128, 256, 1024, 16384), 2)
        padding = {i: min(rng.choice((1, 2, 4, 8, 8, 16, 16, 32)), 2 * i) for i in intervals}
        padded = Padded.in_order(tuple(padding.items())[: rng.choice((1, 1, 2))], order, shape, cga)
        return replace(padded, offset=_scrambled(rng, padded.offset, 0.3))
    if kind == "linear" and partitioned:
        plain = Padded.in_order(((1, 1),), order, shape, cga)
        bases = list(_scrambled(rng, plain.offset, 0.3))
        for _ in range(rng.randint(0, 3) if len(bases) > 1 else 0):
            low, high = sorted(rng.sample(range(len(bases)), 2))
            bases[high] = tuple(a ^ b for a, b in zip(bases[low], bases[high]))
        return SharedLinear(tuple(bases), plain.block)
    phases = rng.choice((1, 2, 4, 8, 16)), rng.choice((1, 2, 4)), rng.choice((1, 1, 2, 4, 8, 16))
    return Swizzled(*phases, order, cga, rotating=partitioned and rng.random() < 0.2)


def _scrambled(rng, bases, chance):
    keep = rng.randint(0, len(bases)) if rng.random() < chance else len(bases)
    return (*bases[:keep], *rng.sample(bases[keep:], len(bases) - keep))


def memdesc_type(memdesc, element):
    def dims(shape):
        return "x".join(map(str, shape))

    whole = f", {dims(memdesc.alloc_shape)}" if memdesc.alloc_shape != memdesc.shape else ""
    head = f"{dims(memdesc.shape)}x{element}, {memdesc.encoding}"
    return f"!ttg.memdesc<{head}, #ttg.shared_memory, mutable{whole}>"


@dataclass
class _Chain:
    """A buffer and the views taken of it so far."""

    rng: random.Random
    memdesc: MemDesc
    element: str
    lines: list = field(default_factory=list)

    @property
    def value(self):
        return f"%m{len(self.lines) - 1}"

    @property
    def type(self):
        return memdesc_type(self.memdesc, self.element)

    def view(self, op, operands, memdesc, element=None):
        head = f"%m{len(self.lines)} = ttg.memdesc_{op} {self.value}{operands} : {self.type}"
        self.memdesc, self.element = memdesc, element or self.element
        self.lines.append(f"{head} -> {self.type}")

    def index(self):
        old = self.memdesc
        slot = self.rng.choice(["%slot", f"%c{self.rng.randrange(old.shape[0])}"])
        self.view("index", f"[{slot}]", replace(old, shape=old.shape[1:], alloc_shape=()))

    def later_slots(self):
        old = self.memdesc
        start = [self.rng.randrange(old.shape[0])] + [0] * (len(old.shape) - 1)
        shape = (old.shape[0] - start[0], *old.shape[1:])
        self.view("subslice", str(start), replace(old, shape=shape))

    def subslice(self):
        old = self.memdesc
        shape = tuple(max(size // self.rng.choice((1, 1, 2, 4)), 1) for size in old.shape)
        offsets = [
            self.rng.randrange(whole // part) * part for whole, part in zip(old.shape, shape)
        ]
        cuts = [
            [step * (other == dim) for other in range(len(shape))]
            for dim, (whole, part) in enumerate(zip(old.shape, shape))
            for step in gf2.units(gf2.log2(whole // part), gf2.log2(part))
        ]
        if all(
            gf2.is_power_of_two(old.place_of(cut) or 1) for cut in cuts
        ):  # else a swizzle is cut
            self.view("subslice", str(offsets), replace(old, shape=shape))

    def trans(self):
        old = self.memdesc
        is_rotating = isinstance(old.encoding, Swizzled) and old.encoding.rotating
        if old.is_subslice and (is_rotating or isinstance(old.encoding, SharedLinear)):
            return  # Triton cannot infer the result
        order = self.rng.sample(range(len(old.shape)), len(old.shape))
        shape, whole = (tuple(dims[d] for d in order) for dims in (old.shape, old.alloc_shape))
        new = MemDesc(shape, old.element_bits, transposed_encoding(old.encoding, order), whole)
        self.view("trans", f" {{order = array<i32: {', '.join(map(str, order))}>}}", new)

    def reshape(self):
        old = self.memdesc
        if old.shape == old.alloc_shape and not isinstance(old.encoding, Partitioned):
            bits = sum(map(gf2.log2, old.shape))
            shape = random_shape(self.rng, min_bits=bits, max_bits=bits)
            encoding = reshaped_encoding(old.encoding, old.shape, shape)
            self.view("reshape", "", MemDesc(shape, old.element_bits, encoding))

    def reinterpret(self):
        old = self.memdesc
        if old.shape == old.alloc_shape and isinstance(old.encoding, Swizzled | SharedLinear):
            element = self.rng.choice(_ELEMENTS)
            bits = gf2.log2(old.buffer_bytes * 8 // ELEMENT_BITS[element])
            if bits > 1 and not old.encoding.cga:
                shape = random_shape(self.rng, min_bits=bits, max_bits=bits)
                plain = Swizzled(1, 1, 1, tuple(reversed(range(len(shape)))))
                self.view("reinterpret", "", MemDesc(shape, ELEMENT_BITS[element], plain), element)


def random_access_kernel(seed, chip=GFX1250):
    """TTGIR with one store and one load: encoding x register layout x element type x view."""
    rng = random.Random(seed)
    while True:
        try:
            return _kernel(rng, chip)
        except LayoutError:  # the views and layouts drawn do not go together
            continue


def _kernel(rng, chip):
    launch = random_launch(rng, cluster_share=0.1, chip=chip)
    launch = Launch(min(launch.warps, 8), min(launch.ctas, 4), chip)
    element = rng.choice(_ELEMENTS)
    tile = random_shape(rng, min_bits=5, max_bits=13)
    encoding = random_shared(rng, tile, random_cga(rng, len(tile), launch))
    if isinstance(encoding, Partitioned) and chip.partitions == 1:
        raise LayoutError("the chip has no partitions")
    slots = rng.choice(((), (), (1,), (2,), (3,)))
    chain = _Chain(rng, MemDesc(slots + tile, ELEMENT_BITS[element], encoding), element)
    if chain.memdesc.buffer_bytes > (
        chip.lds_bytes if chain.memdesc.partitions == 1 else 64 * 1024
    ):
        raise LayoutError("too large")
    chain.lines.append(f"%m0 = ttg.local_alloc : () -> {chain.type}")
    if slots:
        if rng.random() < 0.3 and not chain.memdesc.padding:
            chain.later_slots()
        chain.index()
    for _ in range(rng.choice((0, 0, 1, 1, 2, 3))):
        rng.choice([chain.subslice] * 3 + [chain.trans] * 2 + [chain.reshape, chain.reinterpret])()

    shape = chain.memdesc.shape
    written, read = (_registers(rng, chain.memdesc, launch) for _ in range(2))
    source, result = (tensor_type(shape, chain.element, each) for each in (written, read))
    pointers = tensor_type(shape, f"!tt.ptr<{chain.element}>", read)
    body = [
        f"tt.func public @f(%x: {source}, %out: {pointers}, %slot: i32) {{",
        *(f"%c{slot} = arith.constant {slot} : i32" for slot in range(3)),
        *chain.lines,
        f"ttg.local_store %x, {chain.value} : {source} -> {chain.type}",
        f"%y = ttg.local_load {chain.value} : {chain.type} -> {result}",
        f"tt.store %out, %y : {pointers}",
        "tt.return",
        "}",
    ]
    return launch.module("\n".join(body))


def _registers(rng, memdesc, launch):
    """Any layout, with a bias to those that a transposed load nearly or wholly fits."""
    shape, cga = memdesc.shape, memdesc.encoding.cga
    if not any(map(any, cga)):
        cga = random_cga(rng, len(shape), launch)
    encoding = random_encoding(rng, shape, launch, cga=cga)
    if len(shape) == 2 and rng.random() < 0.3:
        encoding = random_dot_operand(rng, 2, launch, cga, may_swizzle=True)
        if isinstance(encoding.parent, Wmma) and rng.random() < 0.2:
            tall = replace(encoding.parent, instr_shape=(32, 16, 128))
            encoding = replace(encoding, parent=tall, k_width=rng.choice((1, 4, 16, 32)))
    elif rng.random() < 0.4:
        encoding = _lanes_along_offsets(rng, register_layout(encoding, shape), memdesc)
    layout = register_layout(encoding, shape)
    share = tiling.shape_per_cta(memdesc.tile_shape, memdesc.encoding.cga)
    if layout.in_size("register") > 256 or any(
        size < whole != own for size, whole, own in zip(shape, memdesc.tile_shape, share)
    ):
        raise LayoutError("too many registers, or a slice across workgroups")
    Access.between("load", layout, memdesc)
    return encoding


def _lanes_along_offsets(rng, layout, memdesc):
    levels = {name: list(layout.bases(name)) for name in layout.in_dims}
    for bit, wanted in enumerate(memdesc.layout.bases("offset")[: rng.choice((2, 3, 3, 3, 5))]):
        for name in ("register", "lane", "warp"):
            if wanted in levels[name]:
                at = levels[name].index(wanted)
                levels[name][at], levels["lane"][bit] = levels["lane"][bit], wanted
    bases = [tuple(level) for level in levels.values()]
    return Linear.of(register_layout(Linear(*bases, generic=True), memdesc.shape))
