"""Properties of the passes taken together, on every dump."""

import gc
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

import gfxlds
from gfxlds.analysis.triton.scratch import scratch_rule
from gfxlds.dialects.common import set_input_name
from gfxlds.passes.pipeline import all_passes
from gfxlds.support.diagnostics import collecting
from tests.support import dump, dumps, sweep
from tools.generators.accesses import random_access_kernel

every_dump = pytest.mark.parametrize("path", [*dumps(), *dumps("extra")], ids=lambda p: p.stem)


def anonymous(module):
    for op in module.walk():
        for value in (*op.results, *(a for r in op.regions for b in r.blocks for a in b.args)):
            value.name_hint = None
            set_input_name(value, None)
    return gfxlds.print_module(module)


@every_dump
def test_printing_and_parsing_between_passes_changes_nothing(path):
    module = gfxlds.parse(path)
    with collecting():
        for each in all_passes():
            each.apply(gfxlds.context(), module)
            module = gfxlds.parse(gfxlds.print_module(module))
    assert anonymous(module) == anonymous(gfxlds.compile(path).module)


@every_dump
def test_the_lowered_code_has_the_reports_instructions_and_no_memdesc(path):
    program = gfxlds.compile(path)
    lowered = Counter(op.name.removeprefix("gfx1250.") for op in program.module.walk())
    reported = Counter()
    for row in gfxlds.analyze(path).accesses:
        # A poll's load stays inside its pseudo-op, and only a conversion's scratch is lowered.
        is_lowered = scratch_rule(type(row.operation)) in (None, "conversion")
        if is_lowered and row.op != "amdg.wait_barrier":
            reported.update({n: c for n, c in row.instructions.items() if "async" not in n})
    assert {name: lowered[name] for name in reported} == reported
    assert "!ttg.memdesc" not in str(program)


def assert_optimize_is_no_worse(text):
    default, best = gfxlds.analyze(text), gfxlds.analyze(text, optimize=True)
    unsafe = {each.line for each in default.diagnostics if each.code.endswith("transposed-load")}
    assert not [each for each in best.diagnostics if each.code.endswith("transposed-load")]
    for before, after in zip(default.accesses, best.accesses, strict=True):
        if before.cycles and before.line not in unsafe:
            assert after.cycles <= before.cycles, f"line {before.line}"


@every_dump
def test_optimize_is_never_worse_on_a_dump(path):
    assert_optimize_is_no_worse(path.read_text())


@pytest.mark.parametrize("seed", range(sweep(quick=60, full=2000)))
def test_optimize_is_never_worse_on_a_random_access(seed):
    assert_optimize_is_no_worse(random_access_kernel(seed))


def test_every_kind_of_source_gives_the_same_program():
    path = dump("memdesc_views")
    kernel = SimpleNamespace(name="views", asm={"ttgir": path.read_text()})
    programs = {
        str(gfxlds.compile(each)) for each in (path, path.read_text(), path.read_bytes(), kernel)
    }
    assert len(programs) == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("kernel.ttgir", r"pass pathlib.Path\('kernel.ttgir'\)"),
        (42, "cannot read a kernel from this int"),
        (Path("no/such/file.ttgir"), "no/such/file.ttgir:1:1: error"),
    ],
)
def test_what_is_not_a_source_says_what_to_pass(source, message):
    with pytest.raises(gfxlds.InputError, match=message):
        gfxlds.analyze(source)


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_is_left_as_it_was_even_by_a_failure(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(gfxlds.InputError):
            gfxlds.analyze("module {")
        assert gc.isenabled() == enabled
    finally:
        gc.enable()


@pytest.mark.parametrize(("optimize", "size_bytes"), [(False, 542), (True, 543)])
def test_all_of_an_enlarged_buffer_starts_undefined(optimize, size_bytes):
    text = """
    #piece = #ttg.padded_shared<[16:+1] {order = [1, 0], shape = [16, 16]}>
    #split = #ttg.partitioned_shared<{numPartitions = 2, numGroups = 2, partitionDim = 0,
                                      partitionLayout = #piece}>
    !tile = !ttg.memdesc<64x16xi8, #split, #ttg.shared_memory, mutable>
    tt.func @kernel() {
      %tile = ttg.local_alloc : () -> !tile
      ttg.local_dealloc %tile : !tile
      tt.return
    }"""
    ops = gfxlds.compile(text, optimize).module.walk()
    assert [op.size.data for op in ops if op.name == "gfx1250.lds_reserve"] == [size_bytes] * 2
