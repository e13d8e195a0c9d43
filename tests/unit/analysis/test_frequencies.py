"""How often each op runs in a launch, and what is guessed without one."""

import pytest

import gfxlds
from gfxlds.dialects import ttg
from tools.generators.rings import ring_kernel


def reads(program, grid=None, **args):
    """Return how often a program's `read`s run, and whether that rests on a guess."""
    report = gfxlds.analyze(ring_kernel(program), grid=grid, args=args if grid else None)
    kernel = report.analysed.kernel
    loads = [op for op in kernel.ops if isinstance(op, ttg.LocalLoadOp)]
    return [kernel.frequencies.runs(op) for op in loads], bool(kernel.frequencies.guessed)


PERSISTENT = "set k 0; for n*a; read 0; if k==a-1; read 1; end; set k select(k==a-1,0,k+1); end"
KNOWN = {
    "a bound from the arguments": ("for cdiv(n,64); read 0; end", 1, {"n": 1000}, [16]),
    "a loop that never runs": ("for n-1; read 0; end", 1, {"n": 1}, [0]),
    "a long nest": ("for n; for a; read 0; end; end", 1, {"n": 10**6, "a": 10**6}, [10**12]),
    "a causal bound": ("for pid+1; read 0; end", 9, {}, [5]),
    "a grid-stride loop": ("range t pid n programs; read 0; end", 4, {"n": 10}, [2.5]),
    "two arms": ("for n; if i<a; read 0; else; read 1; end; end", 1, {"n": 8, "a": 2}, [2, 6]),
    "the last of many trips": ("for n; if i==n-1; read 0; end; end", 1, {"n": 5000}, [1]),
    "an early exit": ("if pid<n; read 0; end", 8, {"n": 2}, [0.25]),
    "a store once a tile": (PERSISTENT, 1, {"n": 4, "a": 10}, [40, 4]),
    "a while loop": ("set k n; loop k>1; read 0; set k k//2; end", 1, {"n": 64}, [6]),
}


@pytest.mark.parametrize(("program", "grid", "args", "expected"), KNOWN.values(), ids=KNOWN)
def test_a_launch_gives_exact_counts(program, grid, args, expected):
    assert reads(program, grid, **args) == (pytest.approx(expected), False)


SAMPLED = {
    "a large grid": ("for pid+1; read 0; end", 10**6, {}, [500_000]),
    "many trips": ("for n; if i<a; read 0; end; end", 1, {"n": 10**6, "a": 250_000}, [250_000]),
    "many tiles": (PERSISTENT, 1, {"n": 10**4, "a": 16}, [160_000, 10_000]),
}


@pytest.mark.parametrize(("program", "grid", "args", "expected"), SAMPLED.values(), ids=SAMPLED)
def test_a_large_launch_is_sampled(program, grid, args, expected):
    assert reads(program, grid, **args)[0] == pytest.approx(expected, rel=0.1)


GUESSED = {
    "an unknown bound": ("for n; read 0; end", [32]),
    "a bound with a ceiling": ("for min(n,3)-1; read 0; end", [2]),
    "two arms share the runs": ("for n; if i<a; read 0; else; read 1; end; end", [16, 16]),
    "a lone arm always runs": ("if x[0]==1; read 0; end", [1]),
    "a store once a tile": (PERSISTENT, [32, 1]),
    "a while loop": ("set k n; loop k>1; read 0; set k k//2; end", [32]),
}


@pytest.mark.parametrize(("program", "expected"), GUESSED.values(), ids=GUESSED)
def test_what_is_not_known_is_guessed(program, expected):
    assert reads(program) == (pytest.approx(expected), True)


def test_a_loop_that_no_launch_enters_is_not_a_guess():
    assert reads("for min(n,1)-1; read 0; end") == ([0], False)


def test_a_loaded_bound_is_guessed_even_in_a_launch():
    assert reads("for x[pid]; read 0; end", 4, n=1) == ([32], True)


def test_a_loop_that_never_ends_does_not_hang_the_estimate():
    (runs,), is_guess = reads("set k 0; loop k<1; read 0; set k k*2; end", 1, n=1)
    assert is_guess and runs > 32
