"""Small kernels for the tuner, each built round one thing that ties or limits its choices."""

HEAD = """\
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], \
order = [1, 0]}>
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {warp = [[0, 1], [1, 0]]}, \
instrShape = [16, 16, 32]}>
#lhs = #ttg.dot_op<{opIdx = 0, parent = #mma, kWidth = 8}>
#rhs = #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>
#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#smem = #ttg.shared_memory
"""
BUFFER = "!ttg.memdesc<128x128xf16, #shared, #smem, mutable>"
DESCRIPTOR = "!tt.tensordesc<128x128xf16, #shared>"
RESULT = "tensor<128x128xf32, #mma>"


def tile(encoding, element="f16"):
    return f"tensor<128x128x{element}, {encoding}>"


def kernel(*lines, aliases="", arguments="", functions="", gluon=False):
    counted = ', "ttg.total-num-warps" = 4 : i32' if gluon else ""
    return "\n".join(
        [
            HEAD + aliases,
            'module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, '
            f'ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32{counted}}} {{',
            functions,
            f"tt.func public @f(%p: !tt.ptr<f16>, %q: !tt.ptr<f32>, %c: i1{arguments}) {{",
            "%n = arith.constant 128 : i32",
            "%n64 = arith.constant 128 : i64",
            "%one = arith.constant 1 : i64",
            *lines,
            "tt.return\n}\n}\n",
        ]
    )


def allocate(name):
    return f"%{name} = ttg.local_alloc : () -> {BUFFER}"


def describe(name):
    return (
        f"%{name} = tt.make_tensor_descriptor %p, [%n, %n], [%n64, %one] "
        ": <f16>, <128x128xf16, #shared>"
    )


def copy(descriptor, buffer, attributes=""):
    return (
        f"%{buffer}_copy = amdg.async_tdm_copy_global_to_local %{descriptor} into %{buffer} "
        f"{attributes} : {DESCRIPTOR} -> {BUFFER}"
    )


def load(name, buffer, encoding):
    return f"%{name} = ttg.local_load %{buffer} : {BUFFER} -> {tile(encoding)}"


def output(name, encoding, element="f16"):
    pointers, base = tile(encoding, f"!tt.ptr<{element}>"), "%p" if element == "f16" else "%q"
    return (
        f"%{name}_to = tt.splat {base} : !tt.ptr<{element}> -> {pointers}\n"
        f"tt.store %{name}_to, %{name} : {pointers}"
    )


def gemm(*epilogue, middle="", **options):
    """One step of a GEMM with unpadded operands. Its result is %acc."""
    return kernel(
        *(allocate("a"), describe("a_src"), copy("a_src", "a")),
        *(allocate("b"), describe("b_src"), copy("b_src", "b")),
        "%done = amdg.async_tdm_wait {num = 0 : i32}",
        middle,
        *(load("x", "a", "#lhs"), load("y", "b", "#rhs")),
        f"%zero = arith.constant dense<0.0> : {RESULT}",
        f"%acc = tt.dot %x, %y, %zero : {tile('#lhs')} * {tile('#rhs')} -> {RESULT}",
        *(epilogue or [output("acc", "#mma", "f32")]),
        **options,
    )


def _free_conversion():
    linear = (
        "#linear = #ttg.linear<{register = [[0, 1], [0, 2], [0, 4], [64, 0], [0, 64], [32, 0], "
        "[0, 32]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 8]], warp = [[0, 16], [16, 0]], "
        "block = []}>"
    )
    conversion = f"%z = ttg.convert_layout %acc : {RESULT} -> {tile('#linear', 'f32')}"
    return gemm(conversion, output("z", "#linear", "f32"), aliases=linear)


def _reduced():
    row = "tensor<128xf32, #ttg.slice<{dim = 1, parent = #mma}>>"
    pointers = row.replace("f32", "!tt.ptr<f32>")
    return gemm(
        '%sum = "tt.reduce"(%acc) <{axis = 1 : i32}> ({',
        "^bb0(%u: f32, %v: f32):\n%w = arith.addf %u, %v : f32\ntt.reduce.return %w : f32",
        f"}}) : ({RESULT}) -> {row}",
        f"%to = tt.splat %q : !tt.ptr<f32> -> {pointers}\ntt.store %to, %sum : {pointers}",
    )


def _staged_result():
    immutable = BUFFER.replace(", mutable", "")
    return gemm(
        f"%half = arith.truncf %acc : {RESULT} to {tile('#mma')}",
        f"%staged = ttg.local_alloc %half : ({tile('#mma')}) -> {immutable}",
        f"%z = ttg.local_load %staged : {immutable} -> {tile('#rows')}",
        output("z", "#rows"),
    )


def _called():
    returned = tile("#lhs")
    function = (
        f"tt.func private @read(%m: {BUFFER}) -> {returned} attributes {{noinline = true}} {{\n"
        f"{load('r', 'm', '#lhs')}\ntt.return %r : {returned}\n}}"
    )
    call = f"%x = tt.call @read(%a) : ({BUFFER}) -> {returned}"
    return gemm(functions=function).replace(load("x", "a", "#lhs"), call)


def _host_descriptor(gluon):
    lines = (allocate("a"), copy("host", "a"), load("x", "a", "#rhs"), output("x", "#rhs"))
    return kernel(*lines, arguments=f", %host: {DESCRIPTOR}", gluon=gluon)


KERNELS = {
    "gemm": gemm(),
    "selected": kernel(
        *(allocate("a"), allocate("b"), allocate("apart")),
        f"%either = arith.select %c, %a, %b : {BUFFER}",
        *(load("x", "either", "#lhs"), output("x", "#lhs")),
        *(load("y", "apart", "#rhs"), output("y", "#rhs")),
    ),
    "one_descriptor": gemm().replace(copy("b_src", "b"), copy("a_src", "b")),
    "free_conversion": _free_conversion(),
    "reduced": _reduced(),
    "staged_result": _staged_result(),
    "called": _called(),
    "host_descriptor": _host_descriptor(gluon=False),
    "host_descriptor_in_gluon": _host_descriptor(gluon=True),
}
