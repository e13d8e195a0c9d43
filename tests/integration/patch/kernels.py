"""Gluon sources that give their layouts in the ways that people do. Each defines `kernel`."""

HEAD = """\
from triton.experimental import gluon
import triton.experimental.gluon.language as ttgl
from triton.experimental.gluon.language.amd.gfx1250 import tdm, wmma
from triton.language.core import _aggregate as aggregate
"""
SIGNATURE = """
@gluon.jit
def kernel(a, b, c, K, BM: ttgl.constexpr, BN: ttgl.constexpr, BK: ttgl.constexpr):
"""
BUFFERS = """\
    a_desc = tdm.make_tensor_descriptor(a, [BM, K], [K, 1], [BM, BK], SMEM)
    b_desc = tdm.make_tensor_descriptor(b, [K, BN], [BN, 1], [BK, BN], SMEM)
    a_tile = ttgl.allocate_shared_memory(a.dtype.element_ty, [BM, BK], SMEM)
    b_tile = ttgl.allocate_shared_memory(b.dtype.element_ty, [BK, BN], SMEM)"""
BODY = """
    acc = ttgl.zeros([BM, BN], ttgl.float32, MMA)
    for k in range(0, K, BK):
        tdm.async_load(a_desc, [0, k], a_tile)
        tdm.async_load(b_desc, [k, 0], b_tile)
        tdm.async_wait(0)
        lhs = a_tile.load(ttgl.DotOperandLayout(0, MMA, 8))
        rhs = b_tile.load(ttgl.DotOperandLayout(1, MMA, 8))
        acc = wmma(lhs, rhs, acc)
    rows = ttgl.arange(0, BM, ttgl.SliceLayout(1, MMA))
    columns = ttgl.arange(0, BN, ttgl.SliceLayout(0, MMA))
    ttgl.store(c + rows[:, None] * BN + columns[None, :], acc)
"""
WMMA = "ttgl.amd.AMDWMMALayout(3, True, [[0, 1], [1, 0]], [], [16, 16, 32])"
PLAIN = "ttgl.SwizzledSharedLayout(1, 1, 1, [1, 0])"
ARGUMENTS = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "K": 512, "BM": 128, "BN": 128, "BK": 64}

SHARED_VARIABLE = f"""{HEAD}{SIGNATURE}\
    MMA: ttgl.constexpr = {WMMA}
    SMEM: ttgl.constexpr = {PLAIN}
{BUFFERS}{BODY}"""

PARAMETRIC = f"""{HEAD}{SIGNATURE}\
    MMA: ttgl.constexpr = {WMMA}
    SMEM: ttgl.constexpr = ttgl.PaddedSharedLayout.with_identity_for(
        [[BK, 8]], [BM, BK], [1, 0]
    )
    PIECE: ttgl.constexpr = ttgl.PaddedSharedLayout.with_identity_for([[16, 8]],
                                                                      [BK, 16], [1, 0])
    CUT: ttgl.constexpr = ttgl.amd.gfx1250.PartitionedSharedLayout(2, BN // 32, 1, PIECE)
{BUFFERS.replace("[BK, BN], SMEM", "[BK, BN], CUT")}{BODY}"""

HELPER = f"""{HEAD}
@gluon.jit
def staged(pointer, shape, strides, ROWS: ttgl.constexpr, COLS: ttgl.constexpr, L: ttgl.constexpr):
    if ROWS > 1:
        desc = tdm.make_tensor_descriptor(pointer, shape, strides, [ROWS, COLS], layout=L)
    else:
        desc = tdm.make_tensor_descriptor(pointer, shape, strides, [2, COLS], layout=L)
    return desc

@gluon.constexpr_function
def plain():
    return {PLAIN}

MMA = ttgl.constexpr({WMMA})
{SIGNATURE}\
    A_LAYOUT: ttgl.constexpr = plain()
    a_desc = staged(a, (BM, K), (K, 1), BM, BK, A_LAYOUT)
    b_desc = staged(b, (K, BN), (BN, 1), BK, BN, L=plain())
    a_tile = ttgl.allocate_shared_memory(a_desc.dtype, a_desc.block_shape, a_desc.layout)
    b_tile = ttgl.allocate_shared_memory(b_desc.dtype, b_desc.block_shape, b_desc.layout){BODY}"""

CONFIG_CLASS = f"""{HEAD}
@aggregate
class Config:
    layout: ttgl.constexpr
    mma: ttgl.constexpr

    @gluon.constexpr_function
    def __init__(self):
        self.layout = ttgl.constexpr({PLAIN})
        self.mma = ttgl.constexpr(
            ttgl.amd.AMDWMMALayout(3, True, warp_bases=[[0, 1], [1, 0]], instr_shape=[16, 16, 32])
        )
{SIGNATURE}\
    cfg = Config()
    MMA: ttgl.constexpr = cfg.mma
{BUFFERS.replace("SMEM", "cfg.layout")}{BODY}"""

LAYOUTS_IN_A_HELPER = f"""{HEAD}
@gluon.jit
def product(a, b, c, K, BM: ttgl.constexpr, BN: ttgl.constexpr, BK: ttgl.constexpr):
    MMA: ttgl.constexpr = {WMMA}
    SMEM: ttgl.constexpr = {PLAIN}
{BUFFERS}{BODY}
@gluon.jit
def other(a, b, c, K, BM: ttgl.constexpr, BN: ttgl.constexpr, BK: ttgl.constexpr):
    product(b, a, c, K, BM, BN, BK)
{SIGNATURE}\
    product(a, b, c, K, BM, BN, BK)
"""

CHOSEN_BY_AN_IF = f"""{HEAD}{SIGNATURE}\
    if BK > 32:
        SMEM: ttgl.constexpr = {PLAIN}
        MMA: ttgl.constexpr = {WMMA}
    else:
        SMEM: ttgl.constexpr = {PLAIN}
        MMA: ttgl.constexpr = {WMMA.replace("True", "False")}
{BUFFERS}{BODY}"""

FROM_THE_HOST = f"""{HEAD}
@gluon.jit
def kernel(
    a, b, c, K, BM: ttgl.constexpr, BN: ttgl.constexpr, BK: ttgl.constexpr,
    SMEM: ttgl.constexpr = {PLAIN},
    ACC: ttgl.constexpr = {WMMA},
    MMA: ttgl.constexpr = {WMMA},
    LHS: ttgl.constexpr = ttgl.DotOperandLayout(
        0, {WMMA}, 8
    ),
):
{BUFFERS}{BODY}""".replace("float32, MMA", "float32, ACC").replace(
    "load(ttgl.DotOperandLayout(0, MMA, 8))", "load(LHS)"
)

TRANSPOSE = """\
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

ROWS = gl.constexpr(gl.BlockedLayout([1, 4], [2, 16], [4, 1], [1, 0]))
COLUMNS = gl.constexpr(gl.BlockedLayout([1, 1], [32, 1], [1, 4], [0, 1]))
SHARED = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))


@gluon.jit
def at(base, i, L: gl.constexpr):
    rows = i * 64 + gl.arange(0, 64, gl.SliceLayout(1, L))
    return base + rows[:, None] * 64 + gl.arange(0, 64, gl.SliceLayout(0, L))[None, :]


@gluon.jit
def kernel(x, y, n):
    tile = gl.allocate_shared_memory(x.dtype.element_ty, [64, 64], SHARED)  # 16 KiB
    for i in range(n):
        tile.store(gl.load(at(x, i, ROWS)))
        gl.store(at(y, i, COLUMNS), tile.load(COLUMNS))
"""
POINTERS = {"x": "*fp32", "y": "*fp32"}

TDM_USER = """
@gluon.jit
def other(x, y):
    tile = gl.allocate_shared_memory(gl.float32, [64, 64], SHARED)
    source = gl.amd.gfx1250.tdm.make_tensor_descriptor(x, [64, 64], [64, 1], [64, 64], SHARED)
    gl.amd.gfx1250.tdm.async_load(source, [0, 0], tile)
    gl.amd.gfx1250.tdm.async_wait(0)
    gl.store(at(y, 0, ROWS), tile.load(ROWS))
"""
"""A second kernel for TRANSPOSE's globals. TDM refuses the swizzle that suits the first."""

DIRECT_LOADS = """\
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.cdna4 import async_copy, mfma


@gluon.jit
def kernel(a, b, c, K, BM: gl.constexpr, BN: gl.constexpr, BK: gl.constexpr):
    copy_a: gl.constexpr = gl.BlockedLayout([1, 8], [512 // BK, BK // 8], [4, 1], [1, 0])
    copy_b: gl.constexpr = gl.BlockedLayout([1, 8], [512 // BN, BN // 8], [4, 1], [1, 0])
    shared: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    mma: gl.constexpr = gl.amd.AMDMFMALayout(4, [16, 16, 32], True, [2, 2])
    a_tile = gl.allocate_shared_memory(a.dtype.element_ty, [BM, BK], shared)
    b_tile = gl.allocate_shared_memory(b.dtype.element_ty, [BK, BN], shared)
    a_rows = gl.arange(0, BM, gl.SliceLayout(1, copy_a))
    a_columns = gl.arange(0, BK, gl.SliceLayout(0, copy_a))
    b_rows = gl.arange(0, BK, gl.SliceLayout(1, copy_b))
    b_columns = gl.arange(0, BN, gl.SliceLayout(0, copy_b))
    in_a = a_rows[:, None] * K + a_columns[None, :]
    in_b = b_rows[:, None] * BN + b_columns[None, :]
    acc = gl.zeros([BM, BN], gl.float32, mma)
    for k in range(0, K, BK):
        async_copy.buffer_load_to_shared(a_tile, a + k, in_a, mask=a_rows[:, None] < K, other=0.0)
        async_copy.buffer_load_to_shared(b_tile, b + k * BN, in_b)
        async_copy.commit_group()
        async_copy.wait_group(0)
        lhs = a_tile.load(gl.DotOperandLayout(0, mma, 8))
        acc = mfma(lhs, b_tile.load(gl.DotOperandLayout(1, mma, 8)), acc)
    rows = gl.arange(0, BM, gl.SliceLayout(1, mma))
    gl.store(c + rows[:, None] * BN + gl.arange(0, BN, gl.SliceLayout(0, mma))[None, :], acc)
"""
