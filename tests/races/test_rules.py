"""Each rule of the happens-before model, on the least kernel that shows it."""

import pytest

import gfxlds
from tools.generators.registers import Launch
from tools.generators.rings import ring_arguments, ring_kernel

RING = "fill 0; fill 1; for; fill (i+2)%3; wait {}; read i%3; end; wait 0"
GROUPS = "copy 0; commit; for; copy (i+1)%2; commit; wait_group {}; read i%2; end; wait_group 0"
HANDOVER = (
    "init 0 128; init 1 128; fork; for; poll 0 i%2; {}; end; "
    "worker; for; poll 1 (i+1)%2; {}; end; end"
)
SKEWED = "write 0; op ttg.barrier local; cond_barrier warp>3; for; {}; end; cond_barrier warp<4"
LOCAL, BARE = "op ttg.barrier local", "op rocdl.s.barrier"
NOT_AWAITED, STILL_READING = "lds-copy-not-awaited", "lds-copy-still-reading"

RULES = {
    "a ring": (RING.format(2), None),
    "a lax wait": (RING.format(3), NOT_AWAITED),
    "a lax wait in a while loop": (RING.format(3).replace("for", "while"), NOT_AWAITED),
    "groups": (GROUPS.format(1), None),
    "no commit": ("copy 0; wait_group 0; read 0", NOT_AWAITED),
    "two loads of one slot": ("fill 0; fill 0; wait 0; read 0", NOT_AWAITED),
    "a store is still reading": ("write 0; drain 0; write 0; wait 0", STILL_READING),
    "a store after a load": ("fill 0; drain 0; wait 0", NOT_AWAITED),
    "a copy that is off is counted": ("fill 0; fill 0 a>a; wait 1; read 0", None),
    "a masked copy writes nothing": ("write 0; copy 0 a>a; read 0; copy 1 n>0", None),
    "a guarded refill": ("fill 0; for; wait 0; fill (i+1)%2 i+1<n; read i%2; end", None),
    "only in the seventh turn": ("write 0; for; if i==6; fill 0; end; read 0; end", NOT_AWAITED),
    "an index that grows": ("for; write i; end", "slot-out-of-range"),
    "an index that is guarded": ("for; if i<3; write i; end; end", None),
    "an index past the end, unused": ("for; fill i i<3; end; wait 0", None),
    "a signal": ("init 0 4; for; fill 0 1 0; poll 0 i%2; read 0; end", None),
    "a signal for another slot": ("init 0 4; fill 1 1 0; fill 0; poll 0 0; read 0", NOT_AWAITED),
    "a copy's arrive": ("init 0 128; copy 0; signal 0; poll 0 0; read 0", None),
    "an arrive publishes no copy": ("init 0 128; copy 0; arrive 0; poll 0 0; read 0", NOT_AWAITED),
    "a count too high": ("init 0 256; arrive 0; poll 0 0", "deadlock"),
    "the parity that an arrive gives": ("init 0 128; for; arrive 0; poll 0 parity; end", None),
    "a handover": (HANDOVER.format("read 0; arrive 1", "write 0; arrive 0"), None),
    "an early release": (HANDOVER.format("arrive 1; read 0", "write 0; arrive 0"), "lds-race"),
    "no release": (HANDOVER.format("read 0", "write 0; arrive 0"), "deadlock"),
    "regions with no handover": ("write 0; fork; read 0; worker; write 0; end", "lds-race"),
}
SKEWS = {
    "drained": (f"load 0 columns; {LOCAL}; use; {LOCAL}; write 0; {LOCAL}; {LOCAL}", None),
    "bare": (f"load 0 columns; {BARE}; use; {LOCAL}; write 0; {LOCAL}; {LOCAL}", "lds-race"),
    "bare, but used": (f"load 0 columns; use; {BARE}; {LOCAL}; write 0; {LOCAL}; {LOCAL}", None),
    "neighbouring stages": (f"read 0 columns; {LOCAL}; write 0; {LOCAL}", "lds-race"),
    "each warp's own bytes": (f"read 0; {LOCAL}; write 0; {LOCAL}", None),
}


def assert_both_say(text, code):
    verdict = gfxlds.verify(text)
    assert code in [failure.code for failure in verdict.failures] if code else verdict.ok
    if code is None:
        gfxlds.run(text, 1, ring_arguments())
        return
    with pytest.raises(gfxlds.KernelFault) as raised:
        gfxlds.run(text, 1, ring_arguments())
    assert raised.value.diagnostic.code == code


@pytest.mark.parametrize(("program", "code"), RULES.values(), ids=RULES)
def test_a_rule(program, code):
    assert_both_say(ring_kernel(program, slots=3), code)


@pytest.mark.parametrize(("body", "code"), SKEWS.values(), ids=SKEWS)
@pytest.mark.parametrize("by_branch", [False, True])
def test_warps_that_run_one_barrier_behind(body, code, by_branch):
    program = SKEWED.format(body)
    for test in ("warp>3", "warp<4") * by_branch:
        program = program.replace(f"cond_barrier {test}", f"if {test}; {BARE}; end")
    assert_both_say(ring_kernel(program, warps=8), code)


@pytest.mark.parametrize(("halves", "code"), [(["wait"], "deadlock"), (["arrive", "wait"], None)])
def test_a_cluster_wait_needs_an_arrive(halves, code):
    body = "\n".join(f"amdg.cluster_barrier_{half}" for half in halves)
    arguments = "%x: !tt.ptr<i32>, %y: !tt.ptr<i32>, %n: i32, %a: i32, %b: i32"
    assert_both_say(
        Launch(ctas=2).module(f"tt.func public @f({arguments}) {{\n{body}\ntt.return\n}}"), code
    )


def test_a_fault_that_waits_for_two_periods_to_meet():
    text = ring_kernel("for; if i%7==6; if i>20; fill i%3; end; end; read 0; wait 0; end", slots=3)
    assert "iteration 27 of" in gfxlds.verify(text).failures[0].notes[0]


def test_each_warp_may_have_a_slot_of_its_own():
    assert_both_say(ring_kernel("write warp; read warp", slots=4), None)
    assert_both_say(ring_kernel("write warp", slots=3), "slot-out-of-range")


def test_an_index_below_zero():
    (failure,) = gfxlds.verify(ring_kernel("for; write (i-1)%2; end")).failures
    assert "uses slot -1 of" in failure.message


def test_divisibility_is_respected():
    """The last copy lands in slot 1 only if the trip count is odd."""
    program = "fill 0; for; wait 0; fill (i+1)%2; read i%2; end; write 1"
    assert not gfxlds.verify(ring_kernel(program)).ok
    assert gfxlds.verify(ring_kernel(program, multiple=16)).ok
    assert gfxlds.verify(ring_kernel(f"assume n%2==0; {program}")).ok


@pytest.mark.parametrize("guard", ["a==77", "a>5000", "pid==3", "n>300"])
def test_a_fault_behind_guards_is_found(guard):
    verdict = gfxlds.verify(ring_kernel(f"if b<2; fill 0; end; for; if {guard}; read 0; end; end"))
    assert [failure.code for failure in verdict.failures] == [NOT_AWAITED]
