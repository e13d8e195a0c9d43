"""A patch gives the tuned launch its layouts, and leaves every other use of the code as it was."""

import ast
import re
import shutil

import pytest

import gfxlds
from tests import commands
from tests.integration.patch import kernels
from tests.integration.patch.kernels import ARGUMENTS, PLAIN, POINTERS, SHARED_VARIABLE, WMMA
from tests.support import ROOT, needs_triton

pytestmark = needs_triton


def tuned(project, source, arguments=ARGUMENTS, target="gfx1250", **options):
    project.write(source)
    return gfxlds.tune(project.compile(arguments, target=target), build=False, **options)


def added(tuning):
    return [line[1:] for line in tuning.patch.splitlines()[2:] if line.startswith("+")]


def removed(tuning):
    return [line[1:] for line in tuning.patch.splitlines()[2:] if line.startswith("-")]


def require_tidy(project, tuning):
    """No variable or parameter is dead or numbered, and no new line is long."""
    for function in ast.walk(ast.parse(project.path.read_text())):
        if isinstance(function, ast.FunctionDef):
            nodes = list(ast.walk(function))
            names = [node for node in nodes if isinstance(node, ast.Name)]
            bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
            bound |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
            assert bound <= {name.id for name in names if isinstance(name.ctx, ast.Load)}
            assert not [name for name in bound if re.search(r"_\d+$", name)]
    assert max(map(len, added(tuning))) <= 100


@pytest.mark.parametrize(
    "style",
    [
        "SHARED_VARIABLE",
        "PARAMETRIC",
        "HELPER",
        "CONFIG_CLASS",
        "LAYOUTS_IN_A_HELPER",
        "CHOSEN_BY_AN_IF",
        "FROM_THE_HOST",
    ],
)
def test_only_the_tuned_tile_size_changes(project, style):
    tuning = tuned(project, getattr(kernels, style), fewest_cycles=True)
    assert [change.kind for change in tuning.changes] == ["wmma", "buffer", "buffer"]
    narrow = ARGUMENTS | {"BN": 64, "BK": 32}
    before = project.ir(narrow)
    project.apply(tuning)
    project.require_tuned(tuning)
    assert project.ir(narrow) == before
    require_tidy(project, tuning)


def test_another_kernel_that_calls_the_helper_stays_as_it_was(project):
    tuning = tuned(project, kernels.LAYOUTS_IN_A_HELPER)
    before = project.ir(name="other")
    project.apply(tuning)
    assert project.ir(name="other") == before


def test_another_user_of_a_global_layout_stays_as_it_was(project):
    tuning = tuned(project, kernels.TRANSPOSE, POINTERS)
    other = type(project)(project.path.with_name("other.py"))
    other.write(f"import runpy\nglobals().update(runpy.run_path('gemm.py'))\n{kernels.TDM_USER}")
    before = other.ir(POINTERS, "other")
    project.apply(tuning)
    project.require_tuned(tuning, POINTERS)
    assert other.ir(POINTERS, "other") == before


def test_another_element_type_chip_or_number_of_warps_stays_as_it_was(project):
    source = kernels.TRANSPOSE.replace("[2, 16]", "[4, 16]").replace("[32, 1]", "[64, 1]")
    source = re.sub(r"(ROWS|COLUMNS) = gl.constexpr\((.*)\)\n", "", source).replace(
        "    tile = ",
        "    WARPS: gl.constexpr = gl.num_warps()\n"
        "    ROWS: gl.constexpr = gl.BlockedLayout([1, 4], [4, 16], [WARPS, 1], [1, 0])\n"
        "    COLUMNS: gl.constexpr = gl.BlockedLayout([1, 1], [64, 1], [1, WARPS], [0, 1])\n"
        "    tile = ",
    )
    tuning = tuned(project, source, POINTERS, "gfx942")

    def others():
        return [
            project.ir({"x": "*fp16", "y": "*fp16"}, target="gfx942"),
            project.ir(POINTERS, target="gfx950"),
            project.ir(POINTERS, target="gfx942", num_warps=8),
        ]

    before = others()
    project.apply(tuning)
    project.require_tuned(tuning, POINTERS, target="gfx942")
    assert others() == before


def test_every_kind_of_constexpr_is_told_from_its_other_values(project):
    source = kernels.TRANSPOSE.replace(
        "def kernel(x, y, n):",
        "def kernel(x, y, n, bias, SHARED: gl.constexpr, X: gl.constexpr):\n"
        "    gl.static_assert(X is not x)\n"
        "    if bias is not None:\n"
        "        gl.store(bias, 1.0)",
    )
    from triton.experimental.gluon import language as gl

    plain = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    given = POINTERS | {"SHARED": plain, "bias": "*fp32", "X": 1}
    values = [True, 0.5, "relu", gl.float16, (1, 2), gl.zeros, None]
    for value, other in zip(values, [False, *values]):
        tuning = tuned(project, source, given | {"X": value})
        project.apply(tuning)
        project.require_tuned(tuning, given | {"X": value})
        assert gfxlds.analyze(project.compile(given | {"X": other})).weighted_cycles == (
            tuning.before.weighted_cycles
        )
    for change in ({"bias": None}, {"SHARED": gl.SwizzledSharedLayout(1, 1, 1, [0, 1])}):
        patched = project.ir(given | {"X": None} | change)
        assert "maxPhase = 1," in patched and "padded" not in patched


def test_the_pointers_of_direct_loads_follow_their_buffers(project):
    tuning = tuned(project, kernels.DIRECT_LOADS, target="gfx950")
    assert any("pointers" in note for change in tuning.changes for note in change.notes)
    narrow = ARGUMENTS | {"BN": 64}
    before = project.ir(narrow, target="gfx950")
    project.apply(tuning)
    project.require_tuned(tuning, target="gfx950")
    assert project.ir(narrow, target="gfx950") == before
    require_tidy(project, tuning)


def test_a_range_that_triton_merged_with_another_gets_its_layout_too(project):
    again = (
        "    same: gl.constexpr = gl.BlockedLayout([1, 8], [512 // BK, BK // 8], [4, 1], [1, 0])\n"
        "    mask_rows = gl.arange(0, BM, gl.SliceLayout(1, same))\n"
    )
    source = kernels.DIRECT_LOADS.replace("    in_a = ", f"{again}    in_a = ")
    tuning = tuned(project, source.replace("mask=a_rows", "mask=mask_rows"), target="gfx950")
    assert any("same: " in line for line in removed(tuning))
    project.apply(tuning)
    project.require_tuned(tuning, target="gfx950")


def test_a_second_configuration_is_added_to_the_first(project):
    first = tuned(project, kernels.PARAMETRIC)
    project.apply(first)
    narrow = ARGUMENTS | {"BN": 64}
    second = gfxlds.tune(project.compile(narrow), build=False)
    project.apply(second)
    project.require_tuned(first)
    project.require_tuned(second, narrow)
    require_tidy(project, second)


def test_the_readmes_patch_changes_only_the_two_buffers(project):
    shutil.copy(ROOT / "examples" / "naive_gemm.py", project.path)
    tuning = gfxlds.tune(project.compile({}, "gemm"), build=False)
    assert [change.name for change in tuning.changes] == ["a_ring", "b_ring"]
    project.apply(tuning)
    project.require_tuned(tuning, {}, "gemm")
    require_tidy(project, tuning)


def test_a_change_names_its_line_its_layouts_and_the_variable_to_split(project):
    tuning = tuned(project, SHARED_VARIABLE, only=["b_tile"])
    (change,) = tuning.changes
    assert "b_tile = " in SHARED_VARIABLE.splitlines()[change.source_line - 1]
    assert (change.written, change.gluon_before) == ("SMEM", PLAIN.replace("ttgl", "gl"))
    assert "[BK, BN]" in change.gluon_after
    assert any(note.startswith("Split SMEM: it also serves a_tile") for note in change.notes)
    assert "a_tile" not in "".join(added(tuning) + removed(tuning))


def test_a_helpers_argument_is_changed_where_it_is_given_and_in_the_callers_names(project):
    tuning = tuned(project, kernels.HELPER, only=["a_tile"])
    assert removed(tuning) == ["    A_LAYOUT: ttgl.constexpr = plain()"]
    assert "[BM, BK]" in tuning.patch


@pytest.mark.parametrize("buffer", ["a_tile", "b_tile"])
@pytest.mark.parametrize("borrowed", ["a_desc.layout", "same(SMEM)"])
def test_a_layout_that_is_made_from_anothers_goes_its_own_way(project, buffer, borrowed):
    source = SHARED_VARIABLE.replace("[BK, BN], SMEM", f"[BK, BN], {borrowed}")
    source += "\n@gluon.constexpr_function\ndef same(layout):\n    return layout\n"
    tuning = tuned(project, source, only=[buffer])
    project.apply(tuning)
    project.require_tuned(tuning)


def test_a_helper_that_reads_the_wmma_layout_unseen_gets_no_patch(project):
    source = kernels.HELPER.replace("ttgl.zeros([BM, BN], ttgl.float32, MMA)", "start(BM, BN)")
    source += "\n@gluon.jit\ndef start(M: ttgl.constexpr, N: ttgl.constexpr):\n"
    source += "    return ttgl.zeros([M, N], ttgl.float32, MMA)\n"
    tuning = tuned(project, source, fewest_cycles=True)
    assert tuning.patch is None and "start, called at gemm.py" in tuning.not_patched


def test_a_helper_whose_calls_need_different_layouts_gets_no_patch(project):
    source = kernels.HELPER.replace("layout=L", f"layout={PLAIN}")
    tuning = tuned(project, source, fewest_cycles=True)
    assert tuning.patch is None and "calls of staged need different" in tuning.not_patched


def test_a_call_whose_function_a_constexpr_chooses_gets_no_new_argument(project):
    source = kernels.LAYOUTS_IN_A_HELPER.replace(
        "    product(a, b, c,",
        "    product: ttgl.constexpr = WIDE if BN > 64 else other\n    product(a, b, c,",
    )
    tuning = tuned(project, f"{source}WIDE = product\n")
    assert tuning.patch is None and "cannot tell product which" in tuning.not_patched


def test_a_constexpr_that_the_dump_does_not_show_must_be_recorded(project):
    source = SHARED_VARIABLE.replace("):\n", ", T: ttgl.constexpr = True):\n", 1)
    project.write(source.replace(WMMA, WMMA.replace("True", "T")))
    bare = gfxlds.tune(project.compile().asm["ttgir"], build=False)
    assert "its value of T" in bare.not_patched and "gfxlds capture" in bare.not_patched_fix
    sizes = [f"--arg={name}={value}" for name, value in ARGUMENTS.items()]
    compiled = commands.gfxlds(
        "tune", "gemm.py", "--kernel=kernel", *sizes, "--patch", "--no-build"
    )
    assert compiled.code == 0 and "BK == 64 and T" in compiled.out
