"""`run` on kernels in which one warp loads from global memory what another stored."""

import numpy as np
import pytest

import gfxlds
from tests.kernels import kernel, line_of
from tests.support import ROOT

READ_BACK = (ROOT / "tests/races/proofs/global_read_back.ttgir").read_text()
POINTER = "!tt.ptr<i32>"
BUFFER = "!ttg.memdesc<512xi32, #flat, #smem, mutable>"
MBARRIER = "!ttg.memdesc<1xi64, #flat, #smem, mutable>"
ALL, LOCAL = "ttg.barrier all", "ttg.barrier local"


def indices(size=512):
    """%i counts up. Another warp holds each index of %far, and the same warp each of %near."""
    return f"""%i = tt.make_range {{start = 0 : i32, end = {size} : i32}} : [{size}xi32]
        %warp = arith.constant dense<64> : [{size}xi32]
        %lane = arith.constant dense<1> : [{size}xi32]
        %far = arith.xori %i, %warp : [{size}xi32]
        %near = arith.xori %i, %lane : [{size}xi32]
        %zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %three = arith.constant 3 : i32"""


def store(at="%i", array="%a", value="%i", size=512):
    return f"amdg.buffer_store {value}, {array}[{at}] : {POINTER} -> [{size}xi32]"


def load(at="%far", array="%a", size=512):
    return f"""%x = amdg.buffer_load {array}[{at}] : {POINTER} -> [{size}xi32]
        {store(array="%out", value="%x", size=size)}"""


def module(*lines, chip="gfx1250", size=512, warps=4):
    parameters = ", ".join(f"%{name}: {POINTER}" for name in ("a", "b", "out"))
    return kernel(parameters, "\n".join([indices(size), *lines]), chip=chip, warps=warps)


def fault_of(text, is_aliased=False):
    a, b, out = (np.zeros(512, np.int32) for _ in range(3))
    try:
        gfxlds.run(text, 1, [a, a if is_aliased else b, out])
    except gfxlds.KernelFault as fault:
        assert fault.diagnostic.code == "global-race"
        return fault.diagnostic
    return None


def races(*lines, **options):
    return fault_of(module(*lines, **options)) is not None


def test_a_tile_read_back_in_another_layout_needs_a_barrier():
    arrays = [np.ones((64, 64), np.float16) for _ in range(4)] + [np.zeros((64, 64), np.float32)]
    with pytest.raises(gfxlds.KernelFault, match=r"'hidden'(.|\n)*tl.debug_barrier") as raised:
        gfxlds.run(READ_BACK, 1, arrays)
    fault = raised.value.diagnostic
    assert (fault.code, fault.line) == ("global-race", line_of(READ_BACK, "buffer_load %hidden"))
    gfxlds.run(READ_BACK.replace("%27 = ", f"{ALL}\n%27 = "), 1, arrays)
    assert (arrays[-1] == 64 * 64).all()


@pytest.mark.parametrize("chip", ["gfx1250", "gfx942"])
def test_a_warp_may_read_back_only_its_own_stores(chip):
    assert races(store(), load("%far"), chip=chip)
    assert not races(store(), load("%near"), chip=chip)
    assert not races(store(), load("%i"), chip=chip)
    assert not races(store(), load("%far"), chip=chip, warps=1)
    assert not races(load("%far"), store(), chip=chip)


def atomic(ordering):
    return (
        f"%old = amdg.buffer_atomic_rmw add, {ordering}, gpu, %i, %b[%i] : {POINTER} -> [512xi32]"
    )


@pytest.mark.parametrize(
    ("between", "orders_on_gfx1250"),
    [
        (ALL, True),
        ("ttg.barrier global_write", True),
        ("gpu.barrier", True),
        (LOCAL, False),
        ("rocdl.s.barrier", False),
        (atomic("acquire"), True),
        (atomic("release"), False),
        (f"{atomic('release')}\n{LOCAL}", True),
        (
            f"%old = tt.atomic_cas acq_rel, gpu, %b, %one, %one : ({POINTER}, i32, i32) -> i32",
            False,
        ),
        (
            f"%lds = ttg.local_alloc %i : ([512xi32]) -> {BUFFER}\n"
            f"%y = ttg.local_load %lds : {BUFFER} -> [512xi32]\n" + store(array="%b", value="%y"),
            False,
        ),
        (
            f"""%sum = "tt.reduce"(%i) <{{axis = 0 : i32}}> ({{ ^bb0(%p: i32, %q: i32):
              tt.reduce.return %p : i32 }}) : ([512xi32]) -> i32
            tt.store %b, %sum : {POINTER}""",
            False,
        ),
    ],
)
def test_which_barriers_order_global_stores(between, orders_on_gfx1250):
    assert races(store(), between, load()) != orders_on_gfx1250
    assert not races(store(), between, load(), chip="gfx950")


def test_the_fix_names_a_barrier_that_does_not_wait_for_stores():
    text = module(store(), LOCAL, load())
    assert f"barrier of line {line_of(text, LOCAL)} does not wait" in fault_of(text).fix


def test_a_later_store_by_the_loading_warp_does_not_hide_the_race():
    assert races(store("%far"), store(), store(), load("%i"))
    assert not races(store("%far"), ALL, store(), load("%i"))


def test_warps_that_all_store_to_one_address_may_read_it():
    same = "%same = arith.constant dense<7> : [512xi32]"
    assert not races(same, store("%same", value="%lane"), load("%same"))


def test_masked_elements_do_not_count():
    mask = "%low = arith.cmpi slt, %i, %warp : [512xi32]"
    masked_load = f"%x = amdg.buffer_load %a[%far], %low : {POINTER} -> [512xi32]"
    assert not races(mask, store().replace("]", "], %low", 1), masked_load)
    assert races(mask, store(), masked_load)


def test_one_array_passed_twice():
    text = module(store(), load(array="%b"))
    assert fault_of(text, is_aliased=True) and not fault_of(text)


def test_a_pointer_made_from_an_integer():
    bits = (
        f"%bits = tt.ptr_to_int %a : {POINTER} -> i64\n%p = tt.int_to_ptr %bits : i64 -> {POINTER}"
    )
    assert races(bits, store(array="%p"), load())


SCALAR_STORE, SCALAR_LOAD = f"tt.store %a, %one : {POINTER}", f"%s = tt.load %a : {POINTER}"
SPLAT = f"%all = tt.splat %s : i32 -> [512xi32]\n{store(array='%out', value='%all')}"


def test_a_scalar_is_stored_by_one_warp_and_loaded_by_all():
    assert races(SCALAR_STORE, SCALAR_LOAD, SPLAT)
    branch = f"%is = arith.cmpi eq, %s, %one : i32\nscf.if %is {{ {store(array='%out')} }}"
    assert races(SCALAR_STORE, SCALAR_LOAD, branch)


def test_atomics_and_volatile_loads_are_not_plain():
    assert not races(SCALAR_STORE, SCALAR_LOAD.replace(" :", " {isVolatile = true} :"), SPLAT)
    assert not races(f"tt.atomic_store relaxed, gpu, %a, %one : {POINTER}", SCALAR_LOAD, SPLAT)


def in_loop(*lines):
    return "\n".join(["scf.for %turn = %zero to %three step %one : i32 {", *lines, "}"])


@pytest.mark.parametrize("size", [32, 64, 512])
def test_an_update_in_place_is_fine_even_if_warps_hold_copies(size):
    update = (
        f"%x = amdg.buffer_load %a[%i] : {POINTER} -> [{size}xi32]",
        f"%y = arith.addi %x, %i : [{size}xi32]",
        store(value="%y", size=size),
    )
    assert not races(in_loop(*update), size=size)
    scalar = SCALAR_LOAD, "%t = arith.addi %s, %one : i32", f"tt.store %a, %t : {POINTER}"
    assert not races(in_loop(*scalar))


def test_a_store_races_with_the_next_iterations_load():
    assert races(in_loop(load(), store()))
    assert not races(in_loop(load(), store(), ALL))


@pytest.mark.parametrize("chip", ["gfx1250", "gfx950"])
def test_an_async_copy_is_a_load(chip):
    def copy(at):
        return f"""%lds = ttg.local_alloc : () -> {BUFFER}
            %base = tt.splat %a : {POINTER} -> [512x{POINTER}]
            %from = tt.addptr %base, {at} : [512x{POINTER}], [512xi32]
            %copy = ttg.async_copy_global_to_local %from, %lds : [512x{POINTER}] -> {BUFFER}"""

    assert races(store(), copy("%far"), chip=chip)
    assert not races(store(), copy("%near"), chip=chip)
    assert not races(store(), ALL, copy("%far"), chip=chip)


def test_tdm_is_in_no_order_even_with_its_own_warps_stores():
    descriptor = "!tt.tensordesc<512xi32, #flat>"
    copy = f"""%lds = ttg.local_alloc : () -> {BUFFER}
        %size = arith.constant 512 : i32
        %stride = arith.constant 1 : i64
        %desc = tt.make_tensor_descriptor %a, [%size], [%stride] : <i32>, <512xi32, #flat>
        %copy = amdg.async_tdm_copy_global_to_local %desc into %lds : {descriptor} -> {BUFFER}"""
    assert races(store(), copy, warps=1)
    assert not races(store(), ALL, copy)


def specialized(default, worker):
    return f"""%bar = ttg.local_alloc : () -> {MBARRIER}
        amdg.init_barrier %bar, 128 : {MBARRIER}
        ttg.warp_specialize(%a, %out, %bar) default {{
            {default}
            ttg.warp_yield
        }}
        partition0(%wa: {POINTER}, %wout: {POINTER}, %wbar: {MBARRIER}) num_warps(4) {{
            %wi = tt.make_range {{start = 0 : i32, end = 512 : i32}} : [512xi32]
            {worker}
            ttg.warp_return
        }} : ({POINTER}, {POINTER}, {MBARRIER}) -> ()"""


def test_partitions_of_a_warp_specialize():
    stores = store("%wi", "%wa", "%wi")
    loads = f"%w = amdg.buffer_load %wa[%wi] : {POINTER} -> [512xi32]"
    assert not races(store(), specialized("", loads))
    assert not races(specialized("", stores), load())
    assert not races(specialized(store(), ""), load())
    assert races(specialized(store(), loads))
    assert races(specialized(load("%i"), stores))
    arrive = f"%parity = amdg.arrive_barrier %wbar, 1 : {MBARRIER} -> i32"
    consumer = f"amdg.wait_barrier %bar, %zero : {MBARRIER}\n{load()}"
    assert races(specialized(consumer, f"{stores}\n{arrive}"))
    assert not races(specialized(consumer, f"{stores}\n{ALL}\n{arrive}"))


def test_workgroups_of_a_cluster_also_need_its_barrier():
    def races_in_cluster(*between, at="%across"):
        across = """%half = arith.constant dense<256> : [512xi32]
            %across = arith.xori %i, %half : [512xi32]"""
        text = module(across, store(), *between, load(at))
        text = text.replace("[4], order = [0]", "[4], order = [0], CGALayout = [[1]]")
        return fault_of(text.replace('num-ctas" = 1', 'num-ctas" = 2')) is not None

    cluster_barrier = "amdg.cluster_barrier_arrive", "amdg.cluster_barrier_wait"
    assert races_in_cluster(ALL) and races_in_cluster(*cluster_barrier)
    assert not races_in_cluster(ALL, *cluster_barrier)
    assert not races_in_cluster(ALL, at="%far")
