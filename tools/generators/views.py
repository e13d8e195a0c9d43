"""Random memdesc views, about half of them wrong in one way."""

import random

from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.shared import reshaped_encoding, transposed_encoding
from gfxlds.support.structs import replace
from tools.generators.accesses import memdesc_type, random_shared
from tools.generators.registers import ELEMENT_BITS, Launch, random_cga, random_shape

_ELEMENTS = ("i8", "f16", "f32", "i64")


def random_view(seed):
    """TTGIR for a function that takes one view of its argument."""
    rng = random.Random(seed)
    make = rng.choice((_index, _subslice, _subslice, _trans, _reshape, _reinterpret, _reinterpret))
    while True:
        launch, element = Launch(4, rng.choice((1, 1, 1, 2))), rng.choice(_ELEMENTS)
        try:
            source = _memdesc(rng, launch, element, random_shape(rng, min_bits=4, max_bits=10))
            if rng.random() < 0.3:
                source = _sliced(rng, source)
            operands, result, new_element = make(rng, launch, source, element)
            if rng.random() < 0.3:
                result = _spoilt(rng, launch, result)
        except LayoutError:
            continue
        old, new = memdesc_type(source, element), memdesc_type(result, new_element)
        view = f"%view = ttg.memdesc{make.__name__} %m{operands} : {old} -> {new}"
        return launch.module(f"tt.func @f(%m: {old}, %i: i32) {{\n{view}\ntt.return\n}}")


def _memdesc(rng, launch, element, tile):
    encoding = random_shared(rng, tile, random_cga(rng, len(tile), launch))
    return MemDesc(rng.choice(((), (), (), (2,), (3,))) + tile, ELEMENT_BITS[element], encoding)


def _sliced(rng, memdesc):
    shape = tuple(max(size // rng.choice((1, 1, 2, 4)), 1) for size in memdesc.shape)
    return replace(memdesc, shape=shape)


def _spoilt(rng, launch, memdesc):
    tile = memdesc.tile_shape
    if max(tile) > 1 and rng.random() < 0.5:
        encoding = random_shared(rng, tile, random_cga(rng, len(tile), launch))
        return replace(memdesc, encoding=encoding)
    return rng.choice((_sliced(rng, memdesc), replace(memdesc, alloc_shape=())))


def _index(rng, launch, source, element):
    whole = rng.choice(((), (), source.alloc_shape[1:]))
    return "[%i]", replace(source, shape=source.shape[1:], alloc_shape=whole), element


def _subslice(rng, launch, source, element):
    part = _sliced(rng, source)
    offsets = [
        rng.randrange(whole // size) * size + rng.choice((0,) * 20 + (1, size, -size))
        for whole, size in zip(source.shape, part.shape)
    ]
    return str(offsets), part, element


def _trans(rng, launch, source, element):
    rank, slots = source.encoding.rank, len(source.shape) - source.encoding.rank
    order = rng.sample(range(rank), rank)
    encoding = transposed_encoding(source.encoding, order)
    order = [0] * slots + [dim + slots for dim in order]
    shape, whole = (tuple(dims[d] for d in order) for dims in (source.shape, source.alloc_shape))
    operands = f" {{order = array<i32: {', '.join(map(str, order))}>}}"
    return operands, MemDesc(shape, source.element_bits, encoding, whole), element


def _reshape(rng, launch, source, element):
    bits = sum(map(gf2.log2, source.tile_shape))
    shape = random_shape(rng, min_bits=bits, max_bits=bits)
    encoding = reshaped_encoding(source.encoding, source.tile_shape, shape)
    slots = source.shape[: -source.encoding.rank]
    return "", MemDesc(slots + shape, source.element_bits, encoding), element


def _reinterpret(rng, launch, source, element):
    element = rng.choice((element, *_ELEMENTS))
    result = _memdesc(rng, launch, element, random_shape(rng, min_bits=2, max_bits=8))
    if source.padding and result.padding and result.partitions == 1:
        scale = source.element_bits / result.element_bits
        padding = tuple((int(gap * scale), int(pad * scale)) for gap, pad in source.padding)
        result = replace(result, encoding=replace(result.encoding, padding=padding))
    return "", result, element
