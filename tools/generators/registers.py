"""Random register encodings that Triton accepts; `str(encoding)` is the TTGIR text.

rng = random.Random(seed)
launch = random_launch(rng)
shape = random_shape(rng)
encoding = random_encoding(rng, shape, launch)
text = launch.module(f"tt.func public @f(%x: {tensor_type(shape, 'f16', encoding)}) ...")
"""

from dataclasses import dataclass

from gfxlds.layout import gf2
from gfxlds.layout.registers import Blocked, DotOperand, Linear, Mfma, Slice, Wmma, register_layout
from gfxlds.support.structs import replace
from gfxlds.target import GFX1250, Target

KINDS = ("blocked", "slice", "linear", "generic", "wmma", "swizzled_wmma", "dot_op")
"""`generic` and `swizzled_wmma` have swizzled warp bases, which Triton allows on some ops only."""
UNSWIZZLED_KINDS = ("blocked", "slice", "linear", "wmma", "dot_op")
ELEMENT_BITS = {
    "i1": 1, "i8": 8, "f8E4M3FN": 8, "f16": 16, "bf16": 16, "i16": 16,
    "f32": 32, "i32": 32, "f64": 64, "i64": 64, "!tt.ptr<f16>": 64,
}  # fmt: skip


@dataclass(frozen=True)
class Launch:
    """The warps of a workgroup and the workgroups of a cluster."""

    warps: int = 4
    ctas: int = 1
    chip: Target = GFX1250

    @property
    def lane_bits(self):
        return gf2.log2(self.chip.lanes)

    def module(self, body):
        return (
            f'module attributes {{"ttg.num-ctas" = {self.ctas} : i32, '
            f'"ttg.num-warps" = {self.warps} : i32, ttg.target = "hip:{self.chip.arch}", '
            f'"ttg.threads-per-warp" = {self.chip.lanes} : i32}} {{\n{body}\n}}\n'
        )


def tensor_type(shape, element, encoding):
    return f"tensor<{'x'.join(map(str, shape))}x{element}, {encoding}>"


def random_launch(rng, cluster_share=0.15, chip=GFX1250):
    if not chip.has_clusters:
        return Launch(rng.choice((1, 2, 4, 4, 4, 8, 8, 16)), 1, chip)
    ctas = rng.choice((2, 2, 4, 8, 16)) if rng.random() < cluster_share else 1
    return Launch(rng.choice((1, 2, 4, 4, 4, 8, 8, 16, 32)), ctas)


def random_shape(rng, rank=None, min_bits=2, max_bits=14):
    """A shape of 2**min_bits to 2**max_bits elements."""
    rank = rank or rng.choice((1, 2, 2, 2, 2, 3, 3, 4))
    bits = max(rng.randint(min_bits, max_bits), rng.randint(min_bits, max_bits))
    return _split(rng, bits, rank)


def random_encoding(rng, shape, launch=Launch(), kinds=KINDS, cga=None):
    """An encoding of one of `kinds` for this shape, or a blocked one if none has its rank.

    `cga` fixes the cluster bases of those kinds that have a CGALayout.
    """
    fits = [kind for kind in kinds if len(shape) in (2, 3) or kind not in _MATRIX_KINDS]
    cga = random_cga(rng, len(shape), launch) if cga is None else cga
    match rng.choice(fits or ["blocked"]):
        case "blocked":
            return random_blocked(rng, len(shape), launch, cga)
        case "slice":
            return _random_slice(rng, shape, launch, kinds, cga)
        case "linear":
            return random_linear(rng, shape, launch, cga)
        case "generic":
            return _swizzle_warps(rng, random_linear(rng, shape, launch, cga))
        case "dot_op":
            return random_dot_operand(rng, len(shape), launch, cga, "swizzled_wmma" in kinds)
        case _ if launch.chip.mfma_version:
            return random_mfma(rng, len(shape), launch)
        case kind:
            return random_wmma(rng, len(shape), launch, cga, kind == "swizzled_wmma")


_MATRIX_KINDS = ("wmma", "swizzled_wmma", "dot_op")


def random_cga(rng, rank, launch):
    """Cluster bases: each splits a dimension, or makes workgroups hold copies."""
    return _steps(rank, [rng.choice([*range(rank), None]) for _ in range(gf2.log2(launch.ctas))])


def random_blocked(rng, rank, launch, cga=()):
    per_thread = _split(rng, rng.choice((0, 1, 2, 3, 3, 4, 5)), rank)
    lanes, warps = _split(rng, launch.lane_bits, rank), _split(rng, gf2.log2(launch.warps), rank)
    return Blocked(per_thread, lanes, warps, tuple(rng.sample(range(rank), rank)), cga)


def random_wmma(rng, rank, launch, cga=(), swizzled=False):
    """Warps and repetitions tile the result in any order; `swizzled` XORs one into a warp basis."""
    repetitions = rng.choice((0, 0, 1, 2)) or int(swizzled)
    dims = [rng.randrange(rank) for _ in range(repetitions + gf2.log2(launch.warps))]
    bases = list(_steps(rank, dims))
    rng.shuffle(bases)
    register, warp = bases[:repetitions], bases[repetitions:]
    if swizzled and warp:
        place = rng.randrange(len(warp))
        across = [b for b in register if not any(x and y for x, y in zip(b, warp[place]))]
        warp[place] = _xor(warp[place], rng.choice(across)) if across else warp[place]
    instr_shape = (16, 16, rng.choice((4, 32, 32, 64, 128)))
    return Wmma(3, rng.random() < 0.7, tuple(register), tuple(warp), instr_shape, cga, rank)


def random_mfma(rng, rank, launch):
    tile = rng.choice(((16, 16), (32, 32)) * 4 + ((4, 64), (64, 4)))
    return Mfma(
        launch.chip.mfma_version,
        _split(rng, gf2.log2(launch.warps), rank),
        (*tile, rng.choice((8, 16, 32, 64))),
        tile == (64, 4) or rng.random() < 0.7,
        (1,) * (rank - 2) + _split(rng, rng.choice((0, 0, 0, 1, 2)), 2),
        64 if tile == (16, 16) and rng.random() < 0.15 else 32,
    )


def random_dot_operand(rng, rank, launch, cga=(), may_swizzle=False):
    if rng.random() < 0.1:
        return DotOperand(rng.randrange(2), random_blocked(rng, rank, launch, cga))
    if launch.chip.mfma_version:
        parent = random_mfma(rng, rank, launch)
        return DotOperand(rng.randrange(2), parent, rng.choice((1, 2, 4, 4, 8, 8, 16, 32)))
    parent = random_wmma(rng, rank, launch, cga, may_swizzle and rng.random() < 0.3)
    widths = [width for width in (2, 8, 16) if 2 * width <= parent.instr_shape[2]]
    return DotOperand(rng.randrange(2), parent, rng.choice(widths[1:] or widths))


def random_linear(rng, shape, launch, cga=()):
    """Any assignment of the index bits to registers, lanes and warps, some of which hold copies."""
    zero = (0,) * len(shape)
    plain = register_layout(random_blocked(rng, len(shape), launch, cga), shape)
    free = [basis for name in ("register", "lane", "warp") for basis in plain.bases(name)]
    free = [basis for basis in free if any(basis)]
    rng.shuffle(free)
    count = launch.lane_bits + gf2.log2(launch.warps)
    threads = [free.pop() if free and rng.random() < 0.9 else zero for _ in range(count)]
    rng.shuffle(threads)
    if rng.random() < 0.1:
        free.insert(rng.randint(0, len(free)), zero)
    lane, warp = tuple(threads[: launch.lane_bits]), tuple(threads[launch.lane_bits :])
    return Linear(tuple(free), lane, warp, plain.bases("block"))


def nearby_linear(rng, encoding, shape):
    """The same layout with a few bases swapped, or moved into registers, mostly within a warp."""
    bases = Linear.of(register_layout(encoding, shape)).bases
    bases = {name: list(level) for name, level in bases.items()}
    levels = [name for name in ("register", "register", "lane", "lane", "warp") if bases[name]]
    for _ in range(rng.randint(1, 4)):
        first, second = bases[rng.choice(levels)], bases[rng.choice(levels)]
        i, j = rng.randrange(len(first)), rng.randrange(len(second))
        if rng.random() < 0.2:
            bases["register"].append(first[i])
            first[i] = (0,) * len(shape)
        elif first is second or all(sum(map(int.bit_count, b)) < 2 for b in (first[i], second[j])):
            first[i], second[j] = second[j], first[i]
    register, lane, warp, block = map(tuple, bases.values())
    if any(sum(map(int.bit_count, basis)) > 1 for basis in register):
        return encoding
    return Linear.of(register_layout(Linear(register, lane, warp, block, generic=True), shape))


def _random_slice(rng, shape, launch, kinds, cga):
    dim = rng.randint(0, len(shape))
    whole = (*shape[:dim], rng.choice((1, 4, 32)), *shape[dim:])
    parents = [kind for kind in kinds if kind != "slice" or len(whole) < 4]
    cga = tuple((*basis[:dim], 0, *basis[dim:]) for basis in cga)
    return Slice(dim, random_encoding(rng, whole, launch, parents, cga))


def _swizzle_warps(rng, linear):
    """XOR a register or lane basis into some warp bases, which also turns copies into repeats."""
    others = [basis for basis in linear.register + linear.lane if any(basis)]
    warp = tuple(
        _xor(basis, rng.choice(others)) if others and rng.random() < 0.5 else basis
        for basis in linear.warp
    )
    return replace(linear, warp=warp, generic=True)


def _split(rng, bits, rank):
    """`rank` powers of two whose product is 2**bits, often with most of it in one."""
    weights = [rng.random() + 0.1 for _ in range(rank)]
    dims = rng.choices(range(rank), weights, k=bits)
    return tuple(1 << dims.count(dim) for dim in range(rank))


def _steps(rank, dims):
    """A basis for each of `dims` that doubles the extent along it; None gives a zero basis."""
    return tuple(
        tuple(1 << dims[:place].count(dim) if d == dim else 0 for d in range(rank))
        for place, dim in enumerate(dims)
    )


def _xor(first, second):
    return tuple(a ^ b for a, b in zip(first, second))
