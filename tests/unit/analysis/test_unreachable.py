"""Code for which Triton emits nothing leaves no mark on any command."""

import numpy as np
import pytest

import gfxlds
from tests.commands import gfxlds as command
from tests.kernels import kernel

TILE = "!ttg.memdesc<2048xf16, #flat, #smem, mutable>"
POINTER = "!tt.ptr<f16>"
LIVE = f"""\
%i = tt.make_range {{start = 0 : i32, end = 256 : i32}} : [256xi32]
%v = amdg.buffer_load %x[%i] : {POINTER} -> [256xf16]
%kept = ttg.local_alloc %v : ([256xf16]) -> {TILE.replace("2048", "256")}
%w = ttg.local_load %kept : {TILE.replace("2048", "256")} -> [256xf16]
amdg.buffer_store %w, %y[%i] : {POINTER} -> [256xf16]
"""
FAULTY = f"""\
%j = tt.make_range {{start = 0 : i32, end = 2048 : i32}} : [2048xi32]
%tile = ttg.local_alloc : () -> {TILE}
%copy = amdg.buffer_load_to_local %x[%j] into %tile : {POINTER}[tensor<2048xi32, #line>] -> {TILE}
%group = ttg.async_commit_group
%wait = ttg.async_wait {{num = 1 : i32}}
ttg.barrier local
%early = ttg.local_load %tile : {TILE} -> [2048xf16]
%odd = "future.op"(%early) : ([2048xf16]) -> [2048xf16]
amdg.buffer_store %odd, %x[%j] : {POINTER} -> [2048xf16]
"""
"""Its copy is too narrow and is not awaited, and one of its ops cannot run."""
CALL = f"tt.call @helper(%x) : ({POINTER}) -> ()"


def helper(name="helper", body=FAULTY, noinline="false"):
    head = f"tt.func private @{name}(%x: {POINTER}) attributes {{noinline = {noinline}}}"
    return f"{head} {{\n{body}\ntt.return\n}}\n"


def never(body):
    return f"%never = arith.constant false\nscf.if %never {{\n{body}\n}}"


def module(body="", others=""):
    return kernel(f"%x: {POINTER}, %y: {POINTER}", LIVE + body, others, chip="gfx950")


DEAD = {
    "uncalled": module(others=helper()),
    "called by an uncalled function": module(others=helper() + helper("outer", CALL)),
    "called in a dead branch": module(never(CALL), helper()),
    "noinline, called in a dead branch": module(never(CALL), helper(noinline="true")),
    "dead branch": module(never(FAULTY)),
    "dead branch with a result": module(
        f"""%always = arith.constant true
        %chosen = scf.if %always -> [256xf16] {{
          scf.yield %w : [256xf16]
        }} else {{
          {FAULTY}
          %again = ttg.local_load %kept : {TILE.replace("2048", "256")} -> [256xf16]
          scf.yield %again : [256xf16]
        }}
        amdg.buffer_store %chosen, %y[%i] : {POINTER} -> [256xf16]"""
    ),
}
each_dead_text = pytest.mark.parametrize("text", DEAD.values(), ids=DEAD)


def test_the_same_code_fails_where_it_is_reached():
    text = module(CALL, helper())
    assert gfxlds.analyze(text).has_errors and not gfxlds.verify(text).ok


@each_dead_text
def test_it_has_no_rows_findings_or_barriers(text):
    found, alone = (gfxlds.analyze(source).to_dict() for source in (text, module()))
    for part in ("accesses", "barriers", "waits", "diagnostics", "unchecked", "complete"):
        assert found[part] == alone[part], part


@each_dead_text
def test_the_kernel_verifies_and_runs(text):
    verdict = gfxlds.verify(text)
    assert verdict.ok and verdict.complete
    x, y = np.arange(256, dtype=np.float16), np.zeros(256, np.float16)
    gfxlds.run(text, 1, [x, y])
    assert (x == y).all()


@each_dead_text
def test_it_is_not_lowered_listed_or_tuned(text, tmp_path):
    lowered = str(gfxlds.compile(text))
    assert "future.op" not in lowered
    gfxlds.parse(lowered)
    (path := tmp_path / "kernel.ttgir").write_text(text)
    for arguments in (["asm"], ["tune", "--no-build"], ["report", "--html", tmp_path / "page"]):
        outcome = command(*arguments, path)
        assert outcome.code == 0 and "kernel.ttgir:" not in outcome.err, arguments
        assert "not listed" not in outcome.out


def test_a_function_whose_only_call_is_dead_still_counts_towards_lds_as_in_triton():
    assert gfxlds.analyze(DEAD["uncalled"]).lds_bytes == 512
    assert gfxlds.analyze(DEAD["called in a dead branch"]).lds_bytes == 4096
