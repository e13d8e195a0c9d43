"""An access is priced at the first iteration in which it runs, and always within its buffer."""

import pytest

import gfxlds
from tests.proving import EVERY_DUMP, RING, ROWS, TILE, kernel
from tests.support import dump

CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : i32" for n in (0, 1, 2, 3, 5, 40, 41))
LOAD = f"%v = ttg.local_load %tile : {TILE} -> {ROWS}"
INDEX = f"%tile = ttg.memdesc_index %ring[%slot] : {RING} -> {TILE}"
SLOT = f"%slot = arith.remsi %k, %c3 : i32\n{INDEX}"
LATE = "%late = arith.cmpi sgt, %k, %c1 : i32"


def loop(body, upper="%i"):
    return f"scf.for %k = %c0 to {upper} step %c1 : i32 {{\n{body}\n}}"


def first_slot(body, helpers="", op="ttg.local_load"):
    text = kernel(
        f"{CONSTANTS}\n%ring = ttg.local_alloc : () -> {RING}\n{body}\n"
        f"%y = arith.addf %x, %x : {ROWS}",
        arguments=", %p: tensor<32x64x!tt.ptr<f16>, #rows>",
        helpers=helpers,
    )
    analysed = gfxlds.analyze(text).analysed.kernel
    (event,) = (event for event in analysed.events if event.op.name == op)
    assert {location.slot for location in event.locations} <= {0, 1, 2}
    return event.locations[0].slot


GUARDS = {
    "none": (loop(f"{SLOT}\n{LOAD}"), 0),
    "if": (loop(f"{LATE}\nscf.if %late {{\n{SLOT}\n{LOAD}\n}}"), 2),
    "index outside the if": (loop(f"{LATE}\n{SLOT}\nscf.if %late {{\n{LOAD}\n}}"), 2),
    "else": (
        loop(f"%e = arith.cmpi eq, %k, %c0 : i32\nscf.if %e {{\n}} else {{\n{SLOT}\n{LOAD}\n}}"),
        1,
    ),
    "with a bound that is an argument": (
        loop(f"""{LATE}\n%in = arith.cmpi sle, %k, %i : i32\n%both = arith.andi %in, %late : i1
        scf.if %both {{\n{SLOT}\n{LOAD}\n}}"""),
        2,
    ),
    "one late iteration": (
        loop(f"%e = arith.cmpi eq, %k, %c40 : i32\nscf.if %e {{\n{SLOT}\n{LOAD}\n}}", "%c41"),
        1,
    ),
    "an inner loop that is not entered": (
        loop(f"scf.for %j = %c0 to %k step %c1 : i32 {{\n{SLOT}\n{LOAD}\n}}"),
        1,
    ),
    "a carried flag and slot": (
        f"""%r:2 = scf.for %k = %c0 to %i step %c1 iter_args(%on = %c0, %slot = %c0)
              -> (i32, i32) : i32 {{
          %go = arith.cmpi ne, %on, %c0 : i32
          scf.if %go {{\n{INDEX}\n{LOAD}\n}}
          scf.yield %c1, %c2 : i32, i32
        }}""",
        2,
    ),
    "while": (
        f"""%r = scf.while (%n = %c0) : (i32) -> i32 {{
          %more = arith.cmpi slt, %n, %c5 : i32
          scf.condition(%more) %n : i32
        }} do {{
        ^bb0(%k: i32):
          {LATE}\nscf.if %late {{\n{SLOT}\n{LOAD}\n}}
          %next = arith.addi %k, %c1 : i32
          scf.yield %next : i32
        }}""",
        2,
    ),
    "branches": (
        f"""cf.br ^head(%c0 : i32)
        ^head(%k: i32):\n{LATE}\ncf.cond_br %late, ^use, ^latch
        ^use:\n{SLOT}\n{LOAD}\ncf.br ^latch
        ^latch:
          %next = arith.addi %k, %c1 : i32
          %more = arith.cmpi slt, %next, %i : i32
          cf.cond_br %more, ^head(%next : i32), ^exit
        ^exit:""",
        2,
    ),
    "an argument": (
        f"%k = arith.subi %i, %c1 : i32\nscf.if %flag {{\n{SLOT}\n{LOAD}\n}}",
        2,
    ),
    "a constant past the end": (f"%slot = arith.constant 4 : i32\n{INDEX}\n{LOAD}", 1),
}


@pytest.mark.parametrize("guard", GUARDS)
def test_the_first_slot_is_that_of_the_first_run(guard):
    body, slot = GUARDS[guard]
    assert first_slot(body) == slot


def test_a_guard_around_a_call_counts():
    helper = f"""tt.func private @g(%ring: {RING}, %k: i32) attributes {{noinline = true}} {{
      %c3 = arith.constant 3 : i32\n{SLOT}\n{LOAD}\ntt.return\n}}"""
    call = f"tt.call @g(%ring, %k) : ({RING}, i32) -> ()"
    assert first_slot(loop(f"{LATE}\nscf.if %late {{\n{call}\n}}"), helper) == 2


def test_a_mask_counts():
    copy = f"""{LATE}\n{SLOT}\n%m = tt.splat %late : i1 -> tensor<32x64xi1, #rows>
      %t = ttg.async_copy_global_to_local %p, %tile mask %m {{contiguity = 8 : i32}}
        : tensor<32x64x!tt.ptr<f16>, #rows> -> {TILE.removeprefix("!ttg.memdesc")}"""
    assert first_slot(loop(copy), op="ttg.async_copy_global_to_local") == 2


def test_loads_of_the_previous_step_start_at_slot_0():
    report = gfxlds.analyze(dump("gemm_mxfp4"))
    loads = [row for row in report.accesses if row.op == "ttg.local_load"]
    assert [[priced.slot for priced in row.slots] for row in loads] == [[0, 1]] * 4
    assert all(row.cycles == row.slots[0].cycles for row in loads)


@pytest.mark.parametrize("path", [p for p in EVERY_DUMP if "gemm" in p.stem], ids=lambda p: p.stem)
def test_no_slot_lies_outside_its_buffer(path):
    for event in gfxlds.analyze(path).analysed.kernel.events:
        for place in (place for place in event.locations if place.slot is not None):
            assert 0 <= place.slot < place.allocation.result.type.get_shape()[0]
