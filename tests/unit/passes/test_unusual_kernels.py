"""Kernels that gfxlds cannot see all of, or that Triton cannot compile, say so."""

import pytest

import gfxlds

ALIASES = """
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!tile = !ttg.memdesc<16x16xf32, #s, #ttg.shared_memory, mutable>
"""
ROWS = (
    "#ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], "
    "order = [1, 0]}>"
)
SPLIT_ROWS = ROWS.replace("}>", ", CGALayout = [[1, 0]]}>")


def wmma(bases):
    return f"#ttg.amd_wmma<{{version = 3, ctaLayout = {{{bases}}}, instrShape = [16, 16, 32]}}>"


PLAIN = wmma("warp = [[0, 1], [1, 0]]")
SWIZZLED = wmma("register = [[2, 0]], warp = [[2, 1], [1, 0]]")
WITH_HOLES = wmma("register = [[0, 4], [0, 1]], warp = [[0, 6], [1, 0]]")
"""At 64 columns, the only basis that leads to columns 32 to 63 also leads outside the tensor."""


def codes(report):
    return [finding.code for finding in report.diagnostics]


@pytest.mark.parametrize(
    "use",
    [
        '"use"(%kept) : (!tile) -> ()',
        '"tt.future"() ({ "tt.future_end"(%kept) : (!tile) -> () }) : () -> ()',
        "scf.forall (%i) in (4) {\n ttg.local_dealloc %kept : !tile\n }",
        "tt.call @elsewhere(%kept) : (!tile) -> ()",
    ],
)
def test_a_hidden_use_keeps_its_buffer_alive_and_the_report_incomplete(use):
    text = f"""{ALIASES}
    tt.func private @elsewhere(!tile)
    tt.func @f() {{
      %kept = ttg.local_alloc : () -> !tile
      %other = ttg.local_alloc : () -> !tile
      ttg.local_dealloc %other : !tile
      {use}
      tt.return
    }}"""
    report = gfxlds.analyze(text)
    assert (report.lds_bytes, report.complete, codes(report)) == (2048, False, ["unknown-op"])
    gfxlds.parse(str(gfxlds.compile(text)))


@pytest.mark.parametrize(
    ("name", "encoding", "axis", "cause"),
    [
        ("scan", ROWS, 0, None),
        ("scan", SPLIT_ROWS, 1, None),
        ("reduce", PLAIN, 0, None),
        ("reduce", SPLIT_ROWS, 1, None),
        ("scan", PLAIN, 1, "not blocked"),
        ("scan", SPLIT_ROWS, 0, "split over workgroups"),
        ("reduce", SPLIT_ROWS, 0, "split over workgroups"),
        ("reduce", SWIZZLED, 1, "swizzled warp basis"),
    ],
)
def test_a_collective_that_triton_cannot_compile_draws_a_warning(name, encoding, axis, cause):
    given = f"tensor<64x64xf32, {encoding}>"
    sliced = f"tensor<64xf32, #ttg.slice<{{dim = {axis}, parent = {encoding}}}>>"
    made, more = (given, ", reverse = false") if name == "scan" else (sliced, "")
    report = gfxlds.analyze(f"""tt.func @f(%x: {given}) -> {made} {{
      %y = "tt.{name}"(%x) <{{axis = {axis} : i32{more}}}> ({{
      ^bb0(%a: f32, %b: f32):
        %sum = arith.addf %a, %b : f32
        tt.{name}.return %sum : f32
      }}) : ({given}) -> {made}
      tt.return %y : {made}
    }}""")
    findings = [finding for finding in report.diagnostics if finding.code != "partition-conflict"]
    assert [finding.code for finding in findings] == (["collective-aborts-triton"] if cause else [])
    assert all(cause in finding.message for finding in findings)


def conversion(source, result):
    given, made = (f"tensor<32x64xf32, {layout}>" for layout in (source, result))
    return f"""tt.func @f(%x: {given}) -> {made} {{
      %y = ttg.convert_layout %x : {given} -> {made}
      tt.return %y : {made}
    }}"""


def test_a_layout_with_holes_cannot_be_converted():
    with pytest.raises(gfxlds.InputError, match="no lane of the source holds"):
        gfxlds.analyze(conversion(WITH_HOLES, ROWS))
    assert "conversion-aborts-triton" in codes(gfxlds.analyze(conversion(ROWS, WITH_HOLES)))
