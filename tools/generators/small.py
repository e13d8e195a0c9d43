"""Wraps a few lines of TTGIR in a kernel, with layouts and types that they can use."""

_ALIASES = """\
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1],
                      order = [1, 0]}>
#columns = #ttg.blocked<{sizePerThread = [8, 1], threadsPerWarp = [4, 8], warpsPerCTA = [1, 4],
                         order = [0, 1]}>
#padded = #ttg.padded_shared<[64:+8] {order = [1, 0], shape = [32, 64]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#swizzled = #ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}>
#halves = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 1, partitionDim = 0,
                                   partitionLayout = #plain}>
#smem = #ttg.shared_memory
"""
ROWS, COLUMNS = "tensor<32x64xf16, #rows>", "tensor<32x64xf16, #columns>"
TILE = "!ttg.memdesc<32x64xf16, #padded, #smem, mutable>"
RING = "!ttg.memdesc<3x32x64xf16, #padded, #smem, mutable>"


def module_of(functions):
    attributes = '"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250"'
    return f"{_ALIASES}module attributes {{{attributes}}} {{\n{functions}\n}}\n"


def kernel(body, result=ROWS, arguments="", helpers=""):
    """A function of a tensor %x, an i32 %i and an i1 %flag, which returns the %y of `body`."""
    return module_of(
        f"{helpers}\ntt.func public @f(%x: {ROWS}, %i: i32, %flag: i1{arguments}) -> {result} {{\n"
        f"{body}\ntt.return %y : {result}\n}}"
    )
