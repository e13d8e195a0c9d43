"""`verify` on kernels in which one warp loads from global memory what another stored."""

import ast
import random
import subprocess
import sys
from itertools import count

import numpy as np
import pytest

import gfxlds
from tests.kernels import kernel, line_of
from tests.support import ROOT
from tests.unit.execution import test_global_races as by_hand

POINTER, TENSOR = "!tt.ptr<i32>", "[512xi32]"
POINTERS = f"[512x{POINTER}]"
BUFFER = by_hand.BUFFER
DESCRIPTOR = "!tt.tensordesc<512xi32, #flat>"
ALL, LOCAL = by_hand.ALL, by_hand.LOCAL
OPERATORS = {ast.Add: "addi", ast.Sub: "subi", ast.Mult: "muli", ast.BitXor: "xori"}
OPERATORS |= {ast.Mod: "remsi", ast.FloorDiv: "divsi"}
PREDICATES = {ast.Lt: "slt", ast.Gt: "sgt", ast.Eq: "eq"}
NAMES = count()


def computed(text, is_tensor=True):
    """Return the lines that compute a Python expression, and its value. `i` is the element."""
    lines, kind = [], TENSOR if is_tensor else "i32"

    def define(op):
        lines.append(f"%v{next(NAMES)} = {op}")
        return lines[-1].split()[0]

    def value(node):
        match node:
            case ast.Name("i"):
                return "%i"
            case ast.BinOp(left, op, right):
                return define(f"arith.{OPERATORS[type(op)]} {value(left)}, {value(right)} : {kind}")
            case ast.Compare(left, [op], [right]):
                operands = f"{value(left)}, {value(right)}"
                return define(f"arith.cmpi {PREDICATES[type(op)]}, {operands} : {kind}")
            case ast.Subscript(_, index):
                return define(f"amdg.buffer_load %table[{value(index)}] : {POINTER} -> {TENSOR}")
            case ast.Name(name):
                scalar = f"%{name}"
            case _:
                scalar = define(f"arith.constant {node.value} : i32")
        return define(f"tt.splat {scalar} : i32 -> {TENSOR}") if is_tensor else scalar

    result = value(ast.parse(text, mode="eval").body)
    return "\n".join(lines), result


def addressed(at, mask):
    """Return the lines that compute pointers into %a, the pointers, and the mask's operand."""
    (lines, offsets), name = computed(at), f"%p{next(NAMES)}"
    mask_lines, flags = computed(mask) if mask else ("", "")
    lines += f"\n{mask_lines}\n{name} = tt.addptr %base, {offsets} : {POINTERS}, {TENSOR}"
    return lines, name, flags and f", {flags}"


def store(at="i", mask=None):
    lines, pointers, flags = addressed(at, mask)
    return f"{lines}\ntt.store {pointers}, %i{flags} : {POINTERS}"


def load(at="i ^ 64", mask=None):
    lines, pointers, flags = addressed(at, mask)
    return f"""{lines}\n{pointers}_x = tt.load {pointers}{flags} : {POINTERS}
        amdg.buffer_store {pointers}_x, %out[%i] : {POINTER} -> {TENSOR}"""


def loop(*body, counter="t", stop="n"):
    lines, bound = computed(stop, is_tensor=False)
    head = f"scf.for %{counter} = %zero to {bound} step %one : i32 {{"
    return "\n".join([lines, head, *body, "}"])


def only_if(condition, *body):
    lines, flag = computed(condition, is_tensor=False)
    return "\n".join([lines, f"scf.if {flag} {{", *body, "}"])


def module(*lines, chip="gfx1250", warps=4):
    arrays = (f"%{name}: {POINTER}" for name in ("a", "b", "out", "table"))
    parameters = ", ".join([*arrays, "%n: i32", "%m: i32", "%stride: i32"])
    base = f"%base = tt.splat %a : {POINTER} -> {POINTERS}"
    return kernel(parameters, "\n".join([by_hand.indices(), base, *lines]), chip=chip, warps=warps)


def fault_of(text, witness=None, **scalars):
    """Return the code of the fault that `run` meets, if any."""
    args = {name: np.zeros(1 << 16, np.int32) for name in ("a", "b", "out", "table")}
    args |= {"n": 1, "m": 1, "stride": 2048} | scalars
    try:
        gfxlds.run(text, 1, witness.applied_to(args) if witness else args)
    except gfxlds.KernelFault as fault:
        return fault.diagnostic.code
    return None


def verdict_of(*lines, assume=(), **options):
    """Verify a kernel, and check that `run` replays the first witness."""
    text = module(*lines, **options)
    verdict = gfxlds.verify(text, assume=assume)
    for failure in (*verdict.failures, *verdict.warnings)[:1]:
        assert fault_of(text, failure.witness) == failure.code
    return verdict


def status_of(*lines, **options):
    return verdict_of(*lines, **options).status


def test_a_tile_read_back_in_another_layout_needs_a_barrier():
    text = by_hand.READ_BACK
    (failure,) = gfxlds.verify(text).failures
    assert (failure.code, failure.line) == ("global-race", line_of(text, "buffer_load %hidden"))
    assert failure.fix == "global_read_back.py:16: add `tl.debug_barrier()` before this load"
    assert gfxlds.verify(text.replace("%27 = ", f"{ALL}\n%27 = ")).status == "proved"


def test_a_load_of_what_tdm_is_still_storing():
    (failure,) = gfxlds.verify(ROOT / "tests/races/stores_global_read_too_soon.ttgir").failures
    assert failure.code == "global-copy-not-awaited"
    assert failure.fix.endswith("add `tdm.async_wait(0)` and `gl.barrier()` before this load")


SCALAR = by_hand.SCALAR_STORE, by_hand.SCALAR_LOAD, by_hand.SPLAT
SCALAR_UPDATE = by_hand.SCALAR_LOAD, f"tt.store %a, %s : {POINTER}"
ROW = "t * stride + i"

SAFE = {
    "own elements": (store(), load("i")),
    "own warp": (store(), load("i ^ 1")),
    "load first": (load(), store()),
    "barrier": (store(), ALL, load()),
    "next tile": (store(), load("512 + (i ^ 64)")),
    "masks apart": (store(mask="i < m"), load("i + m")),
    "arms apart": (only_if("m < 3", store()), only_if("m > 5", load())),
    "barrier whenever it loads": (store(), only_if("m > 1", ALL), only_if("m > 2", load())),
    "in place by rows": (loop(load(ROW), store(ROW)),),
    "another row": (loop(store(ROW), load("(t + 1) * stride + (i ^ 64)")),),
    "two passes": (loop(store("t * 512 + i")), loop(load("t * 512 + i"))),
    "two iterations back": (loop(load("t * 512 + (i ^ 64)"), ALL, store("t * 512 + 1024 + i")),),
    "a row from a table": (loop(load("table[t] * stride + i"), store("table[t] * stride + i")),),
    "scalar in place": (loop(*SCALAR_UPDATE),),
    "volatile": (SCALAR[0], SCALAR[1].replace(" :", " {isVolatile = true} :"), SCALAR[2]),
}
RACY = {
    "another warp": (store(), load()),
    "LDS barrier": (store(), LOCAL, load()),
    "shifted": (store(), load("i + 1")),
    "shifted by an argument": (store(), load("i + m")),
    "reversed row": (loop(store("t * m + i", "i < m"), load("t * m + m - 1 - i", "i < m")),),
    "into the next row": (loop(load("t * m + i", "i < m"), store("t * m + i + 1", "i < m")),),
    "flat view of rows": (loop(store(ROW)), load("1024 + (i ^ 64)")),
    "next iteration": (loop(load(), store()),),
    "previous row": (loop(load("t * stride + (i ^ 64)"), store("(t + 1) * stride + i")),),
    "one iteration back": (loop(load("t * 512 + (i ^ 64)"), ALL, store("t * 512 + 512 + i")),),
    "late iteration": (loop(load(), only_if("t < 20", ALL), store(), only_if("t < 20", ALL)),),
    "outer loop": (loop(load(), loop(store(), counter="u", stop="m")),),
    "barrier in one arm": (store(), only_if("m == 1", ALL), only_if("m > 0", load())),
    "gather": (store(), load("table[i]")),
    "scalar": SCALAR,
}


@pytest.mark.parametrize("name", SAFE)
def test_safe_kernels_are_proved(name):
    assert status_of(*SAFE[name]) == "proved"
    assert fault_of(module(*SAFE[name]), n=4, m=3) is None


@pytest.mark.parametrize("name", RACY)
def test_racy_kernels_have_a_witness_and_a_fix(name):
    (failure,) = verdict_of(*RACY[name]).failures
    assert failure.code == "global-race" and "barrier()" in failure.fix


def test_an_offset_that_an_inner_loop_carries():
    def status_when_loading(at):
        carried = "iter_args(%{} = %{}) -> (i32) : i32 {{"
        return status_of(
            f"%all = scf.for %t = %zero to %n step %one {carried.format('first', 'zero')}",
            load(at),
            f"%end = scf.for %u = %zero to %three step %one {carried.format('tile', 'first')}",
            only_if("u == 0", store("tile * 512 + 1536 + i")),
            "%next = arith.addi %tile, %one : i32\nscf.yield %next : i32 }",
            "scf.yield %end : i32 }",
            assume=["n <= 2"],
        )

    assert status_when_loading("first * 512 + (i ^ 64)") == "failed"
    assert status_when_loading("first * 512 + 512 + (i ^ 64)") == "proved"


def test_chips_and_warp_counts():
    assert status_of(store(), load(), chip="gfx942") == "failed"
    assert status_of(store(), LOCAL, load(), chip="gfx942") == "proved"
    assert status_of(store(), load(), warps=1) == "proved"


def test_a_witness_has_rows_that_do_not_overlap():
    (failure,) = verdict_of(*RACY["previous row"]).failures
    assert failure.witness.arguments == {"n": 2, "stride": 512}


def test_races_that_one_barrier_fixes_are_one_failure():
    assert len(verdict_of(store(), store("i + 512"), load(), load("i + 300")).failures) == 1
    assert len(verdict_of(store(), load(), store(), load()).failures) == 2


def test_the_fix_stays_out_of_a_loop():
    (failure,) = verdict_of(store(), loop(load())).failures
    assert failure.fix.endswith("after this store")


def test_assumptions():
    lines = store(), load("i + m")
    assert status_of(*lines, assume=["m >= 512"]) == "proved"
    assert verdict_of(*lines, assume=["m >= 500"]).failures[0].witness.arguments["m"] == 500
    test, flag = computed("m > 511", is_tensor=False)
    assert status_of(test, f"llvm.intr.assume {flag} : i1", *lines) == "proved"


def test_races_of_small_and_empty_problems():
    small = verdict_of(store(), loop(ALL, stop="n // 64"), load())
    assert (small.status, small.conditions) == ("conditional", ("n >= 64",))
    empty = verdict_of(store(), loop(ALL), load())
    assert empty.status == "proved" and "safe if n >= 1" in empty.warnings[0].message


def test_a_race_that_needs_equal_entries_of_a_table_is_unknown():
    verdict = verdict_of(loop(load("table[t * 512 + i]"), store("table[t * 512 + i]")))
    assert verdict.status == "unknown" and "two loaded indices" in verdict.unchecked[0].reason


def test_an_unknown_op_may_be_the_barrier():
    assembly = """%r = tt.elementwise_inline_asm "s_barrier" {constraints = "=v",
        packed_element = 1 : i32, pure = false} -> i32"""
    assert status_of(store(), assembly, load()) == "unknown"
    assert gfxlds.verify(module(assembly, store(), load())).status == "failed"


TDM = f"""%lds = ttg.local_alloc %i : ({TENSOR}) -> {BUFFER}
    %size = arith.constant 65536 : i32
    %unit = arith.constant 1 : i64
    %desc = tt.make_tensor_descriptor %a, [%size], [%unit] : <i32>, <512xi32, #flat>"""


def tdm(at, is_store=True):
    (lines, offset), name = computed(at, is_tensor=False), f"%d{next(NAMES)}"
    copy = f"local_to_global {name} from %lds : {BUFFER} -> {DESCRIPTOR}"
    if not is_store:
        copy = f"global_to_local {name} into %lds : {DESCRIPTOR} -> {BUFFER}"
    return f"""{lines}
        {name} = amdg.update_tensor_descriptor %desc add_offsets = [{offset}] : {DESCRIPTOR}
        {name}_t = amdg.async_tdm_copy_{copy}"""


def tdm_wait(copies):
    return f"%w{next(NAMES)} = amdg.async_tdm_wait {{num = {copies} : i32}}"


def test_a_wait_covers_only_the_older_copies():
    def status_when_loading(at):
        body = tdm("t * 512 + 512"), tdm_wait(1), load(at)
        return status_of(TDM, tdm("0"), loop(*body), tdm_wait(0))

    assert status_when_loading("t * 512 + i") == "proved"
    assert status_when_loading("t * 512 + 512 + i") == "failed"


def test_a_store_must_wait_for_a_copy_too():
    assert status_of(TDM, tdm("0"), store(), tdm_wait(0)) == "failed"
    assert status_of(TDM, tdm("0"), tdm_wait(0), store()) == "proved"


def test_tdm_is_in_no_order_even_with_its_own_warps_stores():
    assert status_of(TDM, store(), tdm("0", is_store=False), tdm_wait(0), warps=1) == "failed"
    assert status_of(TDM, store(), tdm("512", is_store=False), tdm_wait(0)) == "proved"


def test_a_descriptor_that_a_loop_moves():
    def status_when_storing(at):
        head = "scf.for %t = %zero to %n step %one iter_args(%moving = %desc)"
        body = f"""%c = amdg.async_tdm_copy_global_to_local %moving into %lds
            : {DESCRIPTOR} -> {BUFFER}
            {tdm_wait(0)}\n{store(at)}
            %next = amdg.update_tensor_descriptor %moving add_offsets = [%tile] : {DESCRIPTOR}
            scf.yield %next : {DESCRIPTOR}"""
        tile = "%tile = arith.constant 512 : i32"
        return status_of(TDM, tile, f"%last = {head} -> ({DESCRIPTOR}) : i32 {{\n{body}\n}}")

    assert status_when_storing("t * 512 + i") == "proved"
    assert status_when_storing("t * 512 + 512 + i") == "failed"


def test_partitions_of_a_warp_specialize():
    specialized = by_hand.specialized
    stores = by_hand.store("%wi", "%wa", "%wi")
    loads = f"%w = amdg.buffer_load %wa[%wi] : {POINTER} -> {TENSOR}"
    assert status_of(store(), specialized("", loads)) == "proved"
    assert status_of(specialized("", stores), load()) == "proved"
    assert status_of(specialized(store("i + 512"), loads)) == "proved"
    assert status_of(specialized(store(), loads)) == "failed"
    arrive = f"%parity = amdg.arrive_barrier %wbar, 1 : {by_hand.MBARRIER} -> i32"
    consumer = f"amdg.wait_barrier %bar, %zero : {by_hand.MBARRIER}\n{load()}"
    (failure,) = verdict_of(specialized(consumer, f"{stores}\n{arrive}")).failures
    assert failure.fix.endswith("add `gl.barrier()` after this store")
    assert status_of(specialized(consumer, f"{stores}\n{ALL}\n{arrive}")) == "proved"


ARRIVE, WAIT = "amdg.cluster_barrier_arrive", "amdg.cluster_barrier_wait"
ACROSS = "i ^ 256"


def in_cluster(*lines):
    text = module(*lines).replace("[4], order = [0]", "[4], order = [0], CGALayout = [[1]]")
    return text.replace('num-ctas" = 1', 'num-ctas" = 2')


@pytest.mark.parametrize(
    ("between", "fix"),
    [
        ([], "add `gl.barrier()`, `cluster.arrive()` and `cluster.wait()` before this load"),
        ([ALL], "add `gl.barrier()`, `cluster.arrive()` and `cluster.wait()` before this load"),
        ([ARRIVE, WAIT], "add `gl.barrier()` before `cluster.arrive()`"),
        ([LOCAL, ARRIVE, WAIT], "add `gl.barrier()` before `cluster.arrive()`"),
        ([ARRIVE, WAIT, ALL], "add `gl.barrier()` before `cluster.arrive()`"),
        ([ARRIVE, ALL, WAIT], "add `gl.barrier()` before `cluster.arrive()`"),
        ([ALL, ARRIVE], "`cluster.wait()` between them, in that order"),
    ],
)
def test_a_race_between_the_workgroups_of_a_cluster_has_a_witness(between, fix):
    text = in_cluster(store(), *between, load(ACROSS))
    (failure,) = gfxlds.verify(text).failures
    assert failure.message.endswith("nothing orders the cluster's workgroups")
    assert failure.fix.endswith(fix)
    assert fault_of(text, failure.witness) == failure.code == "global-race"


def test_a_cluster_barrier_orders_a_finished_store():
    for lines in [(ALL, ARRIVE, WAIT, load(ACROSS)), (ALL, load("i"))]:
        text = in_cluster(store(), *lines)
        assert (gfxlds.verify(text).status, fault_of(text)) == ("proved", None)


def test_the_witness_for_a_cluster_reaches_the_race():
    body = [load(ACROSS), store(), ALL, only_if("t < 2", ARRIVE, WAIT)]
    text = in_cluster(loop(*body))
    (failure,) = gfxlds.verify(text).failures
    assert failure.witness.arguments["n"] >= 4
    assert (fault_of(text, failure.witness), fault_of(text, n=3)) == ("global-race", None)


def test_a_workgroup_that_reads_back_its_own_copy_is_not_blamed():
    text = in_cluster(TDM, tdm("0"), tdm_wait(0), load("i"))
    text = text.replace("maxPhase = 1, order = [0]", "maxPhase = 1, order = [0], CGALayout = [[1]]")
    assert not gfxlds.verify(text).failures
    assert fault_of(text) is None


def test_an_unknown_op_may_be_the_cluster_barrier():
    text = in_cluster(store(), '"other.barrier"() : () -> ()', load(ACROSS))
    verdict = gfxlds.verify(text)
    assert (verdict.status, verdict.failures) == ("unknown", ())


def test_a_barrier_that_orders_global_stores_is_not_needless():
    def codes_when_loading(at):
        lds = f"""%lds = ttg.local_alloc %i : ({TENSOR}) -> {BUFFER}
            %y = ttg.local_load %lds : {BUFFER} -> {TENSOR}
            {by_hand.store(array="%b", value="%y")}"""
        report = gfxlds.analyze(module(store(), lds, load(at), chip="gfx950"))
        return [diagnostic.code for diagnostic in report.diagnostics]

    assert "needless-barrier" in codes_when_loading("i")
    assert "needless-barrier" not in codes_when_loading("i ^ 64")


def test_a_spent_budget_is_no_proof(monkeypatch):
    monkeypatch.setattr("gfxlds.analysis.races.global_memory.search._MAX_OVERLAPS", 0)
    assert status_of(store(), load("i")) == "unknown"


def test_an_update_in_place_needs_no_solver():
    script = "import sys, gfxlds; print(gfxlds.verify(sys.stdin.read()).ok, 'z3' in sys.modules)"
    text = module(*SAFE["in place by rows"], loop(load(ROW)))
    command = [sys.executable, "-c", script]
    output = subprocess.run(command, input=text, capture_output=True, text=True, cwd=ROOT).stdout
    assert output.split() == ["True", "False"]


def random_lines(choose, counters=(), depth=0):
    """Return some stores, loads and barriers, in loops and branches."""
    numbers = ["0", "1", "2", "m", *counters, *counters, *(f"({t} + 1)" for t in counters)]
    lines = []
    for kind in (choose("sslllbbif"[: 9 if depth < 2 else 7]) for _ in range(choose([2, 3]))):
        column = choose(["i", "i", "i", "(i ^ 1)", "(i ^ 64)", "i + 1", "i + 128", "511 - i"])
        at = f"{choose(numbers)} * {choose(['512', '512', '512', '1024', '128'])} + {column}"
        mask = choose([None, None, "i < 32", "i < m", "i > 255"])
        if kind in "sl":
            lines.append((store if kind == "s" else load)(at, mask))
        elif kind == "b":
            lines.append(choose([ALL, ALL, LOCAL]))
        elif kind == "i":
            condition = f"{choose(numbers[3:])} {choose(['% 2 == 0', '> 1', '< 2'])}"
            lines.append(only_if(condition, *random_lines(choose, counters, depth + 1)))
        else:
            body = random_lines(choose, (*counters, f"t{depth}"), depth + 1)
            lines.append(loop(*body, counter=f"t{depth}", stop=choose(["n", "n", "2", "m"])))
    return lines


@pytest.mark.parametrize("seed", range(40))
def test_verify_agrees_with_run(seed):
    choose = random.Random(seed).choice
    lines = [loop(*random_lines(choose, ("t",), 1)), *random_lines(choose)]
    if status_of(*lines) == "proved":
        assert not any(fault_of(module(*lines), n=n, m=m) for n, m in ((1, 1), (4, 2), (3, 33)))
