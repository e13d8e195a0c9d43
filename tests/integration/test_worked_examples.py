"""The GEMM and decode examples: their scripts, their guides and their dumps."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import pytest

import gfxlds
from tests.differential.recorded import Recording
from tests.kernels import line_of
from tests.support import ROOT, needs_triton, sweep

TRITON = Recording("worked_examples")
EXAMPLES = ROOT / "examples"
NAMES = ("gemm", "decode")
DUMPS = [path for name in NAMES for path in sorted((EXAMPLES / name).glob("*.ttgir"))]
WITHOUT_TRITON = """
import runpy, sys
sys.modules["triton"] = None
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def python(*arguments, folder):
    environment = os.environ | {"TRITON_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def guide(name):
    _, *sections = (ROOT / "docs" / "examples.md").read_text().split("\n## ")
    return sections[NAMES.index(name)] + "\n"


def copy_of(name, folder):
    return shutil.copytree(EXAMPLES / name, folder / name)


def replace(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def analyze(name, form):
    return gfxlds.analyze(EXAMPLES / name / f"{form}.ttgir")


@pytest.mark.parametrize("name", NAMES)
def test_the_guides_figures_are_what_the_script_prints_without_triton(name, tmp_path):
    done = python("-c", WITHOUT_TRITON, EXAMPLES / name / "run.py", folder=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    quoted = re.findall(r"^\*\*(.+)\*\*\n\n((?:.+\n)+)", guide(name), re.MULTILINE)
    assert "".join(f"{title}\n\n{body}\n" for title, body in quoted) == done.stdout


@pytest.mark.parametrize(
    ("form", "cycles", "tdm_instructions", "cache_line_use"),
    [
        ("standard", 512, [1, 1], 1),
        ("swizzle_only", 512, [1, 1], 1),
        ("swizzled", 256, [1, 2], 0.25),
        ("coarse", 256, [1, 1], 1),
    ],
)
def test_the_gemm_behaves_as_the_article_says(form, cycles, tdm_instructions, cache_line_use):
    report = analyze("gemm", form)
    copies = [copy for row in report.accesses if row.loop_line for copy in row.copies]
    assert report.hot_loop.cycles == cycles
    assert [copy.instructions["tensor_load_to_lds"] for copy in copies] == tdm_instructions
    assert copies[1].cache_line_use == cache_line_use


@pytest.mark.parametrize("form", ["triple", "four_stage", "split_k"])
def test_decode_issues_the_instructions_that_amd_publishes(form):
    published = {"tensor_load_to_lds": 2, "ds_load_b128": 32, "ds_load_tr8_b64": 64}
    assert analyze("decode", form).hot_loop.instructions == published


def test_decode_has_only_a_partition_conflict_which_no_layout_mends():
    tuning = gfxlds.tune(EXAMPLES / "decode" / "triple.ttgir", build=False)
    assert {each.code for each in tuning.before.diagnostics} == {"partition-conflict"}
    assert not tuning.changed
    assert tuning.obstacles


def test_every_form_with_three_buffers_takes_the_same_lds():
    forms = ("triple", "paged", "cluster", "four_stage", "split_k")
    assert len({analyze("decode", form).lds_bytes for form in forms}) == 1


@pytest.mark.parametrize(
    ("form", "lengths"),
    [
        # One to five blocks, so that each copy of the prologue is both skipped and made.
        ("four_stage", (1, 128, 129, 257, 511, 513, 1024)),
        # Empty splits, full ones, one token in the last, and a ring that wraps round.
        ("split_k", (1, 129, 385, 512, 513, 1930)),
    ],
)
def test_decode_matches_numpy_on_short_and_ragged_lengths(form, lengths):
    script = runpy.run_path(str(EXAMPLES / "decode" / "run.py"))
    row = script["run_row"](form, analyze("decode", form), lengths)
    assert int(row["error of the worst query"].rstrip("%")) <= 4


def fault_of_witness(form, text, witness):
    """Replay a witness, and return the fault that `run` meets."""
    script = runpy.run_path(str(EXAMPLES / "decode" / "run.py"))
    arguments, _ = script["make_launch"](form, analyze("decode", form), (1024,))
    launch = witness.applied_to(arguments) | {"capacity": arguments["capacity"]}
    with pytest.raises(gfxlds.KernelFault) as raised:
        gfxlds.run(text, witness.grid, launch, program_id=witness.program_id)
    return raised.value.diagnostic


@pytest.mark.parametrize(
    ("form", "wait"), [*(("four_stage", wait) for wait in range(4)), ("split_k", 0)]
)
def test_a_wait_count_that_is_one_too_high_is_caught(form, wait):
    text = (EXAMPLES / "decode" / f"{form}.ttgir").read_text()
    at = list(re.finditer(r"(?<={num = )4", text))[wait].start()
    text = f"{text[:at]}5{text[at + 1 :]}"
    (failure,) = gfxlds.verify(text).failures
    assert failure.fix.endswith("change `tdm.async_wait(5)` to `tdm.async_wait(4)`")
    fault = fault_of_witness(form, text, failure.witness)
    assert fault.code == failure.code == "lds-copy-not-awaited"


@pytest.mark.parametrize(
    ("removed", "fix"),
    [
        ("amdg.cluster_barrier", "`cluster.arrive()` and `cluster.wait()` before this load"),
        ("amdg.cluster_barrier_wait", "`cluster.wait()` between them, in that order"),
        ("ttg.barrier", "add `gl.barrier()` before `cluster.arrive()`"),
    ],
)
def test_a_missing_barrier_before_the_merge_is_caught(removed, fix):
    lines = (EXAMPLES / "decode" / "split_k.ttgir").read_text().splitlines(keepends=True)
    text = "".join(line for line in lines if removed not in line)
    (failure,) = gfxlds.verify(text).failures
    assert failure.fix.endswith(fix)
    assert failure.other_line == line_of(text, "tt.store")
    assert fault_of_witness("split_k", text, failure.witness).code == failure.code == "global-race"


def test_the_hbm_bound_is_for_the_context_on_the_command_line(tmp_path):
    script = EXAMPLES / "decode" / "run.py"
    done = python(script, 1_000_001, "--batch", 7, "--kv-heads", 3, folder=tmp_path)
    kv_bytes = 7 * 3 * 7813 * 128 * 2 * 128
    assert f"| 1,000,001 | 7,813 | {kv_bytes:,} | {kv_bytes / 19.6e6:.1f} |" in done.stdout
    refused = python(script, 0, folder=tmp_path)
    assert refused.returncode == 2
    assert "0 is not positive" in refused.stderr


def test_the_gemm_script_notices_a_wrong_product():
    script = runpy.run_path(str(EXAMPLES / "gemm" / "run.py"))
    text = (EXAMPLES / "gemm" / "coarse.ttgir").read_text()
    with pytest.raises(SystemExit, match="differ from numpy's"):
        script["run_cells"]("coarse", text.replace("dense<0.0", "dense<1.0"))


@pytest.mark.parametrize(
    ("old", "new", "raised", "message"),
    [
        ("cmpi slt, %logits", "cmpi sle, %logits", SystemExit, "differs from numpy's"),
        ("{num = 4 :", "{num = 5 :", gfxlds.KernelFault, "lds-copy-not-awaited"),
        ("[256:+16]", "[256:+2]", gfxlds.InputError, "tdm-pad-amount"),
    ],
    ids=["one token too many", "wait count", "pad"],
)
def test_the_decode_script_notices_a_mistake(old, new, raised, message, tmp_path):
    folder = copy_of("decode", tmp_path)
    replace(folder / "paged.ttgir", old, new)
    script = runpy.run_path(str(folder / "run.py"))
    with pytest.raises(raised, match=message):
        script["run_row"]("paged", analyze("decode", "paged"))


@needs_triton
@pytest.mark.skipif(sweep(quick=True, full=False), reason="slow: set GFXLDS_FULL=1")
def test_the_decode_script_notices_a_short_ring(tmp_path):
    folder = copy_of("decode", tmp_path)
    replace(folder / "kernel.py", "[BUFFERS, BLOCK_ROWS", "[BUFFERS - 1, BLOCK_ROWS")
    done = python(folder / "run.py", "--regenerate", folder=tmp_path)
    assert done.returncode == 1
    assert "lds-copy-not-awaited" in done.stderr


@pytest.mark.parametrize("path", DUMPS, ids=lambda path: path.stem)
def test_a_dump_is_proved(path):
    verdict = gfxlds.verify(path)
    assert verdict.status == "proved"
    assert verdict.complete


def decisions(answer):
    return [
        answer["lds_bytes"],
        [[row["line"], row["offsets"], row["bytes"]] for row in answer["buffers"]],
        [[row["line"], row["instructions"]] for row in answer["accesses"]],
    ]


@pytest.mark.parametrize("path", DUMPS, ids=lambda path: path.stem)
def test_sizes_offsets_and_instructions_are_tritons(path):
    assert decisions(gfxlds.analyze(path).to_dict()) == TRITON.ask(path.read_text(), keep=decisions)


@pytest.mark.parametrize("fewest_cycles", [False, True])
def test_so_are_those_of_the_tuned_gemm(fewest_cycles):
    tuning = gfxlds.tune(EXAMPLES / "gemm" / "standard.ttgir", fewest_cycles, build=False)
    assert decisions(tuning.after.to_dict()) == TRITON.ask(tuning.ttgir, keep=decisions)


@needs_triton
@pytest.mark.parametrize("name", NAMES)
def test_the_dumps_are_what_the_kernel_compiles_to(name, tmp_path):
    def dumps_in(folder):
        return {path.name: path.read_text() for path in folder.glob("*.ttgir")}

    folder = copy_of(name, tmp_path)
    for path in folder.glob("*.ttgir"):
        path.unlink()
    done = python(folder / "run.py", "--regenerate", folder=tmp_path)
    assert done.returncode == 0, done.stderr
    assert dumps_in(folder) == dumps_in(EXAMPLES / name)
