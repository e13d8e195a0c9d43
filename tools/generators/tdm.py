"""Random TDM copies, legal or not, and the kernel that makes each."""

import random
from dataclasses import dataclass

from gfxlds.layout import gf2
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.memdesc import MemDesc
from gfxlds.layout.registers import Blocked, Slice, register_layout
from gfxlds.layout.shared import Padded, Partitioned, Swizzled
from gfxlds.layout.tiling import shape_per_cta
from gfxlds.support.structs import replace
from gfxlds.transfer.tdm import RowIndices, TdmCopy
from tools.generators.accesses import memdesc_type, random_shared
from tools.generators.registers import Launch, random_cga, random_shape, tensor_type

ELEMENTS = {8: "i8", 16: "f16", 32: "f32", 64: "i64"}
GAP = 3
"""Each dimension of the tensor is this much longer than the block's."""


@dataclass(frozen=True)
class TdmKernel:
    """Copies the first block of a tensor. A gather or scatter takes the first rows, in order."""

    copy: TdmCopy
    launch: Launch
    offsets: tuple
    """Where the subslice starts."""
    described: object
    row_encoding: object = None

    @property
    def tensor_shape(self):
        return tuple(size + GAP for size in self.copy.block_shape)

    @property
    def strides(self):
        strides = [1]
        for size in reversed(self.tensor_shape[1:]):
            strides.insert(0, strides[0] * size)
        return strides

    @property
    def text(self):
        return self.launch.module("\n".join(self._lines()))

    @property
    def line(self):
        """The copy's."""
        return next(n for n, line in enumerate(self.text.split("\n"), 1) if "%t = " in line)

    def _lines(self):
        copy, memdesc = self.copy, self.copy.memdesc
        element = ELEMENTS[memdesc.element_bits]
        whole = memdesc_type(replace(memdesc, shape=memdesc.alloc_shape), element)
        view = memdesc_type(memdesc, element)
        block = f"<{'x'.join(map(str, copy.block_shape))}x{element}, {self.described}>"
        dims = range(len(copy.block_shape))
        yield f"tt.func public @f(%p: !tt.ptr<{element}>) {{"
        for dim, size, stride in zip(dims, self.tensor_shape, self.strides):
            yield f"%n{dim} = arith.constant {size} : i32"
            yield f"%s{dim} = arith.constant {stride} : i64"
        sizes, strides = (", ".join(f"%{name}{dim}" for dim in dims) for name in "ns")
        yield f"%d = tt.make_tensor_descriptor %p, [{sizes}], [{strides}] : <{element}>, {block}"
        yield f"%{'m' if view == whole else 'all'} = ttg.local_alloc : () -> {whole}"
        if view != whole:
            yield f"%m = ttg.memdesc_subslice %all{list(self.offsets)} : {whole} -> {view}"
        descriptor = f"!tt.tensordesc{block}"
        if copy.rows:
            count = memdesc.shape[:1]
            wide, rows = (
                tensor_type(count, f"i{bits}", self.row_encoding)
                for bits in (32, copy.rows.index_bits)
            )
            name = "%r" if rows == wide else "%wide"
            yield f"{name} = tt.make_range {{start = 0 : i32, end = {count[0]} : i32}} : {wide}"
            if rows != wide:
                yield f"%r = arith.trunci %wide : {wide} to {rows}"
            side = "to" if copy.is_load else "from"
            op = f"{copy.kind} %d[%r] {side} %m : {rows}, {view} -> {descriptor}"
        elif copy.is_load:
            hint = "" if copy.warp_hint is None else f" {{warp_used_hint = {copy.warp_hint} : i32}}"
            op = f"copy_global_to_local %d into %m{hint} : {descriptor} -> {view}"
        else:
            op = f"copy_local_to_global %d from %m : {view} -> {descriptor}"
        yield f"%t = amdg.async_tdm_{op}"
        yield "%w = amdg.async_tdm_wait {num = 0 : i32}"
        yield "tt.return\n}"


def random_tdm_kernel(seed):
    rng = random.Random(seed)
    while True:
        try:
            return _kernel(rng)
        except LayoutError:  # the shape and layout drawn do not go together
            continue


def _kernel(rng):
    kind = rng.choice(("load", "load", "load", "store", "gather", "scatter"))
    by_rows = kind in ("gather", "scatter")
    ctas = rng.choice((2, 4, 8, 16)) if rng.random() < 0.2 else 1
    launch = Launch(rng.choice((1, 2, 4, 4, 8, 16)), ctas)
    whole = random_shape(rng, 2 if by_rows else rng.choice((1, 2, 2, 2, 3, 4, 5)), 3, 12)
    cga = random_cga(rng, len(whole), launch)
    encoding = _encoding(rng, whole, cga, 0.35 if kind == "load" else 0.05)
    shape, offsets = whole, (0,) * len(whole)
    if rng.random() < 0.25 and not cga:
        shape = tuple(max(size // rng.choice((1, 2, 2, 4)), 1) for size in whole)
        offsets = tuple(rng.randrange(size // part) * part for size, part in zip(whole, shape))
    memdesc = MemDesc(shape, rng.choice((8, 16, 16, 32, 64)), encoding, whole)
    copy, described, row_encoding = TdmCopy(kind, memdesc, launch.warps), encoding, None
    if by_rows:
        row_encoding = _row_encoding(rng, launch, cga)
        layout = register_layout(row_encoding, shape[:1])
        if layout.in_size("register") > 64:
            raise LayoutError("too many indices")
        copy = replace(copy, rows=RowIndices(layout, rng.choice((16, 32))))
    elif kind == "load" and rng.random() < 0.25:
        copy = replace(copy, warp_hint=_hint(rng, launch.warps))
    elif rng.random() < 0.1 and shape == whole and not isinstance(encoding, Partitioned):
        copy, described = _with_unit_dimension(copy)
    return TdmKernel(copy, launch, offsets, described, row_encoding)


def _encoding(rng, shape, cga, partitioned_share):
    if rng.random() < 0.1:
        return random_shared(rng, shape, cga)
    if rng.random() < partitioned_share:
        dim, partitions = rng.randrange(len(shape)), rng.choice((2, 2, 2, 4))
        outer = Partitioned(
            partitions, rng.choice((1, 2, 4, 8)), dim, _encoding_of_rows(rng, shape, cga)
        )
        piece = shape if rng.random() < 0.1 else outer.piece_shape(shape)
        return replace(outer, piece=_encoding_of_rows(rng, piece, cga))
    return _encoding_of_rows(rng, shape, cga)


def _encoding_of_rows(rng, shape, cga):
    order = tuple(reversed(range(len(shape))))
    if rng.random() < 0.07:
        order = tuple(rng.sample(order, len(order)))
    if rng.random() < 0.3:
        return Swizzled(1, 1, 1, order, cga)
    row = shape_per_cta(shape, cga)[-1]
    interval = rng.choice((row, row, row, 1 << rng.randrange(12)))
    return Padded.in_order(((interval, rng.choice((1, 2, 4, 8, 8, 16, 256))),), order, shape, cga)


def _row_encoding(rng, launch, cga):
    along_rows = 1 << rng.randint(0, gf2.log2(launch.warps))
    lanes = (2, 16) if rng.random() < 0.05 else (1, 32)
    if rng.random() < 0.1:
        cga = random_cga(rng, 2, launch)
    per_thread, warps = (1 << rng.randrange(6), 1), (along_rows, launch.warps // along_rows)
    return Slice(1, Blocked(per_thread, lanes, warps, rng.choice(((0, 1), (1, 0))), cga))


def _hint(rng, warps):
    if rng.random() < 0.15:
        return rng.randrange(2 << warps)
    fixed, first = rng.randrange(warps), rng.randrange(warps)
    return sum(1 << warp for warp in range(warps) if not (warp ^ first) & fixed)


def _with_unit_dimension(copy):
    """The descriptor gets a leading dimension of 1, which the buffer lacks."""
    encoding, shape = copy.memdesc.encoding, (1, *copy.block_shape)
    order = (*(dim + 1 for dim in encoding.order), 0)
    cga = tuple((0, *basis) for basis in encoding.cga)
    if isinstance(encoding, Padded):
        described = Padded.in_order(encoding.padding, order, shape, cga)
    else:
        described = Swizzled(1, 1, 1, order, cga)
    return replace(copy, block_shape=shape), described
