"""The verdicts of `verify`: what it proves for every input, and the witnesses of what it fails."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gfxlds
from gfxlds.analysis.races import prover, search
from gfxlds.dialects.common import parameter_name
from gfxlds.support.codes import RACES
from tests.commands import gfxlds as command
from tests.support import dump
from tools.generators.rings import ring_kernel
from tools.generators.small import ROWS, TILE, kernel

FOLDER = Path(__file__).parent / "proofs"
LABELLED = [path for path in sorted(FOLDER.glob("*.ttgir")) if "// Right" not in path.read_text()]
RING = "fill 0; fill 1; for; fill (i+2)%3; wait {}; read i%3; end; wait 0"
FUTURE = 'op "amdg.future_wait"() : () -> ()'
POINTERS = ROWS.replace("f16", "!tt.ptr<f16>")
ONE_TILE = "fill 0; for n-1; wait 0; fill (i+1)%2; wait 0; read i%2; end; read (n-1)%2"
HANDOVER = (
    "init 0 128; init 1 128; fork; for {}; poll 0 i%2; read 0; arrive 1; end; "
    "worker; for {}; poll 1 (i+1)%2; write 0; arrive 0; end; end"
)


def fault_on(source, witness):
    """Return the fault that `run` meets on a witness, with zeros for the other inputs."""
    function = next(op for op in gfxlds.parse(source).walk() if op.name == "tt.func")
    args = {}
    for parameter in function.body.blocks[0].args:
        pointee = getattr(parameter.type, "pointee_type", None)
        dtype = np.float32 if str(pointee) == "f32" else np.int32
        args[parameter_name(parameter)] = np.zeros(1 << 23, dtype) if pointee else 0
    with pytest.raises(gfxlds.KernelFault) as raised:
        gfxlds.run(
            source,
            witness.grid,
            witness.applied_to(args),
            program_id=witness.program_id,
            inline_asm={"": lambda: 0},
        )
    return raised.value.diagnostic


@pytest.mark.parametrize("path", LABELLED, ids=lambda path: path.stem)
def test_a_dump_gets_its_verdict(path):
    verdict = gfxlds.verify(path)
    if path.read_text().startswith("// safe"):
        assert verdict.status == "proved" and not verdict.warnings
        return
    assert verdict.status == ("conditional" if path.stem == "one_tile" else "failed")
    (failure,) = verdict.failures
    if path.stem != "long_loop_epilogue":  # its 32,768 iterations take `run` minutes
        assert fault_on(path, failure.witness).code == failure.code


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("counter_in_loop", "n = 50"),
        ("no_wait_after_1000", "n = 1001"),
        ("split_k_start", "n = 1, program_id(0) = 1"),
        ("xcd_swizzle", "program_id(0) = 24"),
        ("varlen_wait", "meta[1] = 1, every other element of meta = 0"),
    ],
)
def test_a_witness_is_small_and_named_as_in_the_source(name, inputs):
    (failure,) = gfxlds.verify(FOLDER / f"{name}.ttgir").failures
    assert f"with {inputs}" in failure.notes


SAFE = {
    "a guarded prefetch": (
        "fill 0; for; if i+1<n; fill (i+1)%2; wait 1; else; wait 0; end; read i%2; end; wait 0"
    ),
    "a flag that the last iteration loaded": (
        "write 0; write 1; for; if x[i+1]>0; fill (i+1)%2; end; "
        "if x[i]>0; if x[i+1]>0; wait 1; else; wait 0; end; read i%2; end; end; wait 0"
    ),
    "two periods that never meet": (
        "for; if i%38==37; fill 0; end; if i%42==40; fill 0; end; wait 0; end"
    ),
    "a ring as deep as an argument says": (
        "set d min(max(a,2),3); fill 0; for; fill (i+1)%d; wait 1; read i%d; end; wait 0"
    ),
    "a slot for each group of iterations": (
        "assume a>0; fill 0; for; if (i+1)%a==0; fill (i+1)//a%2; wait 1; else; wait 0; end; "
        "read i//a%2; end; wait 0"
    ),
    "equal trip counts in two partitions": HANDOVER.format("x[0]", "x[0]"),
    "a guard that a loop's end implies": "for; wait 0; end; fill 0; for; if i>=n; read 0; end; end",
}


@pytest.mark.parametrize("program", SAFE.values(), ids=SAFE)
def test_a_kernel_that_is_safe_for_a_subtle_reason_is_proved(program):
    verdict = gfxlds.verify(ring_kernel(program, slots=3))
    assert verdict.status == "proved", str(verdict)


RACY = {
    "a loaded slot": "write loaded",
    "a loaded guard": "fill 0; if loaded>0; wait 0; end; read 0",
    "a loaded phase": "init 0 128; arrive 0; poll 0 loaded",
    "a loaded trip count": RING.format(3).replace("for", "for loaded"),
    "two periods that meet": "for; if i%37==36; fill 0; end; if i%41==40; fill 0; end; wait 0; end",
    "a sentinel": "fill 0; if loaded>=0; wait 0; end; read 0",
    "a sentinel that is also a bound": "fill 0; if x[0]>=0; for x[0]; end; wait 0; end; read 0",
    "a guarded division": (
        "fill 0; if b!=0; wait 0; end; read 0; for select(b!=0,n//b,0); wait 0; end"
    ),
    "a difference that is no length": (
        "set d x[1]-x[0]; fill 0; if d>0; wait 0; end; if d!=0; read 0; end"
    ),
    "one more trip in one partition": HANDOVER.format("n+1", "n"),
    "a race before an unknown op": f"fill 0; read 0; {FUTURE}",
}


@pytest.mark.parametrize("program", RACY.values(), ids=RACY)
def test_a_fault_that_few_inputs_have_gets_a_witness(program):
    verdict = gfxlds.verify(ring_kernel(program, slots=3))
    assert verdict.status == "failed"
    runnable = ring_kernel(program.replace(FUTURE, ""), slots=3)
    assert fault_on(runnable, verdict.failures[0].witness).code in RACES


def test_many_optional_copies_are_followed_one_at_a_time():
    optional = "; ".join(f"if x[{slot}]>0; fill {slot}; end" for slot in range(1, 21))
    program = f"fill 0; {optional}; wait {{}}; read 0; wait 0"
    assert gfxlds.verify(ring_kernel(program.format(0), slots=21)).ok
    assert gfxlds.verify(ring_kernel(program.format(1), slots=21)).status == "failed"


def test_a_fault_of_small_sizes_is_a_condition():
    text = ring_kernel(ONE_TILE)
    verdict, report = gfxlds.verify(text), gfxlds.analyze(text)
    assert (verdict.status, verdict.ok, verdict.conditions) == ("conditional", False, ("n >= 2",))
    assert fault_on(text, verdict.failures[0].witness).code == "lds-copy-not-awaited"
    assert "input with n >= 2" in gfxlds.verify(text, assume=verdict.conditions).summary
    assert (report.synchronisation, report.conditions) == ("conditional", ("n >= 2",))
    assert not RACES & {diagnostic.code for diagnostic in report.diagnostics}
    assert re.search(r"Races +safe if n >= 2", str(report))


@pytest.mark.parametrize(("flag", "condition"), [("a", "a >= 0"), ("loaded", "min(x) >= 0")])
def test_a_fault_of_a_negative_flag_is_a_condition(flag, condition):
    text = ring_kernel(f"fill 0; if {flag}>0; wait 0; end; if {flag}!=0; read 0; end; wait 0")
    assert gfxlds.verify(text).conditions == (condition,)
    assert gfxlds.verify(text, assume=[condition]).ok


def test_a_fault_of_an_empty_problem_is_only_a_warning():
    program = "for; write i%2; end; read (n-1)%2"
    verdict = gfxlds.verify(ring_kernel(program))
    (warning,) = verdict.warnings
    assert verdict.ok and warning.message.startswith("safe if n >= 1; otherwise this")
    assert fault_on(ring_kernel(program), warning.witness).code == "slot-out-of-range"
    assert re.search(r"Races +none found", str(gfxlds.analyze(ring_kernel(program))))
    for ruled_out in (f"assume n>0; {program}", f"if n>0; {program}; end"):
        verdict = gfxlds.verify(ring_kernel(ruled_out))
        assert verdict.ok and not verdict.warnings


@pytest.mark.parametrize("test", ["max(a,0)!=a", "a+n<0"])
def test_a_value_whose_sign_matters_may_be_negative(test):
    assert "a >= 0" in gfxlds.verify(ring_kernel(f"fill 0; if {test}; read 0; end")).conditions


def test_an_empty_prefix_is_not_an_empty_problem():
    text = ring_kernel("fill 0; for a; wait 0; read 0; end; for n; read 0; end; wait 0")
    assert gfxlds.verify(text).conditions == ("a >= 1",)


def test_a_carried_float_that_steers_a_branch_is_unknown_to_the_proof():
    text = kernel(f"""
        %m = ttg.local_alloc : () -> {TILE}
        %zero = arith.constant 0.0 : f32
        %one = arith.constant 1 : i32
        scf.for %k = %one to %i step %one iter_args(%sum = %zero) -> (f32) : i32 {{
          %is_positive = arith.cmpf ogt, %sum, %zero : f32
          scf.if %is_positive {{ ttg.local_store %x, %m : {ROWS} -> {TILE} }}
          %more = arith.addf %sum, %sum : f32
          scf.yield %more : f32
        }}
        %y = ttg.local_load %m : {TILE} -> {ROWS}""")
    assert gfxlds.verify(text).ok


@pytest.mark.parametrize(("combine", "test"), [("maxsi", "sgt"), ("minsi", "sle")])
def test_a_witness_sets_the_array_that_a_reduction_reads(combine, test):
    vector = "tensor<64x{}, #ttg.slice<{{dim = 0, parent = #rows}}>>".format
    body = f"""
        %zero = arith.constant 0 : i32
        %offsets = tt.make_range {{start = 0 : i32, end = 64 : i32}} : {vector("i32")}
        %base = tt.splat %lengths : !tt.ptr<i32> -> {vector("!tt.ptr<i32>")}
        %pointers = tt.addptr %base, %offsets : {vector("!tt.ptr<i32>")}, {vector("i32")}
        %loaded = tt.load %pointers : {vector("!tt.ptr<i32>")}
        %extreme = "tt.reduce"(%loaded) <{{axis = 0 : i32}}> ({{
        ^bb0(%a: i32, %b: i32):
          %c = arith.{combine} %a, %b : i32
          tt.reduce.return %c : i32
        }}) : ({vector("i32")}) -> i32
        %m = ttg.local_alloc : () -> {TILE}
        %copy = ttg.async_copy_global_to_local %from, %m : {POINTERS} -> {TILE}
        %skips = arith.cmpi {test}, %extreme, %zero : i32
        %group = ttg.async_commit_group
        scf.if %skips {{
        }} else {{
          %done = ttg.async_wait {{num = 0 : i32}}
        }}
        %y = ttg.local_load %m : {TILE} -> {ROWS}"""
    verdict = gfxlds.verify(kernel(body, arguments=f", %lengths: !tt.ptr<i32>, %from: {POINTERS}"))
    assert verdict.status == "failed", str(verdict)


def test_a_flag_that_is_off_is_not_an_empty_problem():
    text = ring_kernel("fill 0; for select(a>0,n,0); wait 0; end; read 0")
    assert gfxlds.verify(text).status == "failed"


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("K >= 2", "no integer argument 'K'"),
        ("n >=", "not a Python expression"),
        ("n / 2 > 1", "not integer arithmetic"),
        ("n > 3 and n < 2", "no input meets"),
        ("n % 0 == 1", "must be positive"),
        (f"n < {10**300}", "not integer arithmetic"),
        ("min(n) >= 0", "no pointer argument 'n'"),
    ],
)
def test_a_bad_assumption_is_refused(condition, cause):
    with pytest.raises(gfxlds.InputError, match=cause):
        gfxlds.verify(ring_kernel(ONE_TILE), assume=[condition])


@pytest.mark.parametrize("program", [f"fill 0; {FUTURE}; read 0", f"write 0; {FUTURE}"])
def test_an_unknown_op_leaves_the_verdict_unknown(program):
    verdict = gfxlds.verify(ring_kernel(program))
    assert (verdict.status, verdict.ok, verdict.failures) == ("unknown", False, ())


def test_contradictory_assumes_prove_nothing():
    verdict = gfxlds.verify(ring_kernel("assume n>3; assume n<2; fill 0; read 0"))
    assert verdict.status == "unknown" and "no input meets" in verdict.unchecked[0].reason


@pytest.mark.parametrize(
    "limits",
    [
        [(search, "BUDGET"), (search, "_NODES_PER_STATEMENT")],
        [(prover, "SOLVER_BUDGET"), (prover, "_BUDGET_PER_BLOCK")],
    ],
    ids=["states", "solver"],
)
def test_a_budget_that_runs_out_gives_unknown(monkeypatch, limits):
    for module, name in limits:
        monkeypatch.setattr(module, name, 0)
    verdict = gfxlds.verify(ring_kernel(HANDOVER.format("n", "n")))
    assert verdict.status == "unknown" and "budget" in verdict.unchecked[0].reason


@pytest.fixture
def files(tmp_path):
    programs = {
        "proved": RING.format(2),
        "conditional": ONE_TILE,
        "failed": RING.format(3),
        "unknown": f"{RING.format(3).replace('read', f'{FUTURE}; read')}",
    }
    for status, program in programs.items():
        (tmp_path / f"{status}.ttgir").write_text(ring_kernel(program, slots=3))
    return {status: tmp_path / f"{status}.ttgir" for status in programs}


def test_only_a_proof_passes(files):
    for status, path in files.items():
        assert command("verify", path).code == (status != "proved")
        assert command("verify", path, "--allow-unknown").code == (
            status in ("failed", "conditional")
        )
        gate = command("report", path, "--fail-on", "lds-copy-not-awaited")
        assert gate.code == (status != "proved")
        assert ("none found" in gate.out) == (status == "proved")
    assert command("verify", files["conditional"], "--assume", "n >= 2").code == 0


def test_diff_calls_a_race_gone_only_if_the_kernel_is_proved(files):
    assert [gone.code for gone in gfxlds.diff(files["failed"], files["proved"]).fixed]
    undecided = gfxlds.diff(files["failed"], files["unknown"])
    assert not undecided.fixed and "After: undecided" in str(undecided)
    assert command("diff", files["proved"], files["unknown"], "--fail-on", "lds-race").code == 1


def test_an_ordinary_kernel_needs_no_solver():
    names = "matmul_nn_fp16", "decode_gqa_triple_buffered", "gemm_warp_pipelined"
    script = "import sys, gfxlds, pathlib\n"
    script += "assert all(gfxlds.verify(pathlib.Path(file)).ok for file in sys.argv[1:])\n"
    script += "assert 'z3' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, *map(dump, names)], check=True)


def test_run_refuses_a_program_outside_the_grid():
    with pytest.raises(gfxlds.InputError, match="program_id must be a position in the grid"):
        gfxlds.run(ring_kernel("write 0"), (2, 1), [None, None, 1, 0, 0], program_id=(0, 1))
