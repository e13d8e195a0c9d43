"""Faults that hardware hides. Each names its line and leaves the arrays alone."""

import numpy as np
import pytest

import gfxlds
from gfxlds.analysis.ir.decisions import OFFSET, bytes_attribute, offsets_of
from gfxlds.dialects import context
from gfxlds.execution.runtime import Executable
from gfxlds.passes.pipeline import all_passes, run_passes
from tests.kernels import kernel, line_of
from tests.support import dump
from tools.references import launch


def edited(name, old, new, count=-1):
    text = dump(name).read_text()
    assert old in text
    return text.replace(old, new, count)


def fault_of(name, text=None, changes=(), **options):
    """The diagnostic of a run that must fault without touching its arrays."""
    case = launch(name)
    args = case.args | dict(changes)
    arrays = [arg for arg in args.values() if isinstance(arg, np.ndarray)]
    before = [array.tobytes() for array in arrays]
    with pytest.raises(gfxlds.KernelFault) as raised:
        gfxlds.run(text or dump(name), case.grid, args, **options)
    assert [array.tobytes() for array in arrays] == before
    return raised.value.diagnostic


@pytest.mark.parametrize(
    ("name", "count", "reader"),
    [
        ("naive_gemm_no_padding", 2, 1),
        ("gemm_int8_triple_buffered", 4, 1),
        ("gemm_async_copy_swizzled", 1, 0),
        ("decode_paged_gather", 2, 1),
    ],
)
def test_a_wait_count_too_large(name, count, reader):
    text = edited(name, f"num = {count} : i32", f"num = {count + 1} : i32")
    fault = fault_of(name, text)
    assert (fault.code, fault.line) == ("lds-copy-not-awaited", line_of(text, "local_load", reader))


def test_a_ring_one_slot_too_short():
    """Three tiles are in use or in flight, but the slot numbers now wrap at two."""
    name = "gemm_int8_triple_buffered"
    fault = fault_of(name, edited(name, "arith.constant 3 : i32", "arith.constant 2 : i32"))
    assert fault.code == "lds-copy-not-awaited"
    assert "the TDM load at gluon_gemm.py:21" in fault.message
    assert "slot 0 of 'a_ring'" in fault.message
    assert "gfxlds verify" in fault.fix


def test_a_ring_allocated_one_slot_too_short():
    name = "gemm_int8_triple_buffered"
    fault = fault_of(name, edited(name, "memdesc<3x128x128", "memdesc<2x128x128"))
    assert fault.code == "slot-out-of-range"


def run_with_moved_buffer(name, mover, onto):
    """Run after giving one op's buffer the offset of another's, as a faulty allocator might."""
    module, (allocate, *rest) = gfxlds.parse(dump(name)), all_passes()
    allocate.apply(context(), module)
    moved, fixed = (
        [op for op in module.walk() if op.name == kind and offsets_of(op)][n]
        for kind, n in (mover, onto)
    )
    moved.attributes[OFFSET] = bytes_attribute(offsets_of(fixed)[0])
    kernel, _ = run_passes(module, rest[:-1])
    case = launch(name)
    Executable(kernel).launch(case.grid, case.args)
    return case


@pytest.mark.parametrize(
    ("name", "mover"),
    [("naive_gemm_wrong_order", 1), ("picked_buffer_lives", 1), ("picked_buffer_lives", 2)],
)
def test_two_live_buffers_made_to_overlap(name, mover):
    with pytest.raises(gfxlds.KernelFault, match="lds-buffers-overlap"):
        run_with_moved_buffer(name, ("ttg.local_alloc", mover), ("ttg.local_alloc", 0))


def test_scratch_made_to_overlap_a_live_buffer():
    with pytest.raises(gfxlds.KernelFault, match="lds-"):
        run_with_moved_buffer(
            "decode_gqa_triple_buffered", ("tt.reduce", 0), ("ttg.local_alloc", 1)
        )


def test_overwriting_what_a_store_still_reads():
    lines = dump("tdm_every_rank").read_text().split("\n")
    del lines[line_of("\n".join(lines), "async_tdm_wait", 1) - 1]
    text = "\n".join(lines)
    fault = fault_of("tdm_every_rank", text)
    assert fault.code == "lds-copy-still-reading"
    assert fault.line == line_of(text, "copy_global_to_local", 1)


def test_reading_what_was_never_written():
    name = "naive_transpose_no_padding"
    text = "\n".join(
        line for line in dump(name).read_text().split("\n") if "local_store" not in line
    )
    fault = fault_of(name, text)
    assert (fault.code, fault.line) == ("lds-never-written", line_of(text, "local_load"))
    assert fault.notes == ("in program (0, 0, 0)",)


def test_a_program_cannot_read_what_the_last_one_left():
    buffer = "!ttg.memdesc<128xi32, #flat, #smem, mutable>"
    body = f"""%zero = arith.constant 0 : i32
        %id = tt.get_program_id x : i32
        %first = arith.cmpi eq, %id, %zero : i32
        %i = tt.make_range {{start = 0 : i32, end = 128 : i32}} : [128xi32]
        %lds = ttg.local_alloc : () -> {buffer}
        scf.if %first {{ ttg.local_store %i, %lds : [128xi32] -> {buffer} }}
        %x = ttg.local_load %lds : {buffer} -> [128xi32]
        amdg.buffer_store %x, %out[%i] : !tt.ptr<i32> -> [128xi32]"""
    with pytest.raises(gfxlds.KernelFault, match=r"never written.*\n.*program \(1, 0, 0\)"):
        gfxlds.run(kernel("%out: !tt.ptr<i32>", body), 2, [np.zeros(128, np.int32)])


BUFFER = "!ttg.memdesc<128xi32, #flat, #smem, mutable>"
STORE = "amdg.buffer_store {}, %out[%i]{} : !tt.ptr<i32> -> [128xi32]"


@pytest.mark.parametrize(
    ("use", "is_harmless"),
    [
        ("", False),
        ("%y = arith.addi %x, %i : [128xi32]", False),
        ("%y = arith.select %no, %x, %i : [128xi32]\n" + STORE.format("%y", ""), True),
        ("%y = arith.select %no, %i, %x : [128xi32]\n" + STORE.format("%y", ""), False),
        (f"scf.if %no {{ {STORE.format('%x', '')} }}", True),
        (STORE.format("%x", ", %none"), True),
        ("%m = arith.cmpi sgt, %x, %i : [128xi32]\n" + STORE.format("%i", ", %m"), False),
        (
            "%c = arith.cmpi sgt, %x, %i : [128xi32]\n%m = arith.andi %c, %none : [128xi1]\n"
            + STORE.format("%i", ", %m"),
            True,
        ),
        (
            f"%copy = ttg.local_alloc %x : ([128xi32]) -> {BUFFER}\n"
            f"%y = ttg.local_load %copy : {BUFFER} -> [128xi32]\n" + STORE.format("%y", ""),
            False,
        ),
        (
            """%sum = "tt.reduce"(%x) <{axis = 0 : i32}> ({ ^bb0(%a: i32, %b: i32):
              tt.reduce.return %a : i32 }) : ([128xi32]) -> i32
            tt.store %out, %sum : !tt.ptr<i32>""",
            False,
        ),
    ],
)
def test_an_unwritten_value_faults_at_its_load_unless_it_is_discarded(use, is_harmless):
    body = f"""%i = tt.make_range {{start = 0 : i32, end = 128 : i32}} : [128xi32]
        %none = tt.splat %no : i1 -> [128xi1]
        %lds = ttg.local_alloc : () -> {BUFFER}
        %x = ttg.local_load %lds : {BUFFER} -> [128xi32]
        {use}"""
    text, out = kernel("%out: !tt.ptr<i32>, %no: i1", body), np.arange(128, dtype=np.int32)
    if is_harmless:
        gfxlds.run(text, 1, [out, False])
        assert out.tolist() == list(range(128))
        return
    with pytest.raises(gfxlds.KernelFault, match="lds-never-written") as raised:
        gfxlds.run(text, 1, [out, False])
    assert raised.value.line == line_of(text, "%x = ")


def test_a_false_assumption():
    body = """%three = arith.constant 3 : i32
        %enough = arith.cmpi sge, %n, %three : i32
        llvm.intr.assume %enough : i1"""
    text = kernel("%n: i32", body)
    gfxlds.run(text, 1, [3])
    with pytest.raises(gfxlds.KernelFault, match="false-assumption") as raised:
        gfxlds.run(text, 1, [2])
    assert raised.value.line == line_of(text, "intr.assume")


def test_a_misaligned_transposed_load():
    assert fault_of("tr_misaligned").code == "misaligned-transposed-load"


def test_a_store_out_of_bounds_in_the_last_program():
    fault = fault_of("transpose_fp32", changes={"y": np.zeros(128 * 256 - 1, np.float32)})
    assert fault.line == line_of(dump("transpose_fp32").read_text(), "tt.store")
    assert fault.message == "store to element 32767 of 'y', which has 32767 elements"
    assert "program (1, 1, 0)" in fault.notes[0]


def test_a_descriptor_larger_than_its_array():
    name = "naive_gemm_no_padding"
    fault = fault_of(name, changes={"b": np.zeros((383, 128), np.float16)})
    assert fault.code == "global-out-of-bounds"
    assert fault.line == line_of(dump(name).read_text(), "async_tdm_copy", 3)


def test_a_gather_index_out_of_bounds():
    fault = fault_of("gather_rows", changes={"index": np.full((16, 32), -1, np.int32)})
    assert fault.message == "gathers index -1 of an axis of 64"


def test_a_failed_assertion():
    fault = fault_of("print_assert_libdevice", changes={"x": np.arange(5, -251, -1, np.float32)})
    assert fault.message == "assertion failed at index [5]: x must be positive"


def test_a_barrier_that_expects_too_many_arrivals():
    name = "gemm_warp_specialized_mbarrier"
    text = edited(name, ", 128 : !ttg.memdesc", ", 129 : !ttg.memdesc")
    fault = fault_of(name, text)
    assert (fault.code, fault.line) == ("deadlock", line_of(text, "wait_barrier", 0))
    assert "other warps wait at gluon_gemm.py:184" in fault.notes


def test_a_cluster_wait_without_an_arrive():
    name = "tdm_cluster_of_four"
    text = edited(name, "amdg.cluster_barrier_arrive", "ttg.barrier local")
    fault = fault_of(name, text)
    assert (fault.code, fault.line) == ("deadlock", line_of(text, "cluster_barrier_wait"))


def test_a_lock_that_nobody_releases():
    fault = fault_of("spin_lock_sum", changes={"lock": np.ones(1, np.int32)})
    assert (fault.code, fault.notes[-1]) == ("deadlock", "4 other programs wait too")


def test_a_loop_past_the_step_limit():
    name = "while_power_iteration"
    fault = fault_of(name, changes={"tolerance": -1, "limit": 2**31 - 1}, step_limit=5000)
    assert (fault.code, fault.line) == ("step-limit", line_of(dump(name).read_text(), "scf.while"))
    assert "5000" in fault.message


def test_a_counted_loop_that_must_pass_the_limit_is_not_started():
    assert fault_of("cumsum_blocks", changes={"count": 2**31 - 1}).code == "step-limit"


@pytest.mark.parametrize(
    "body",
    ["cf.br ^again\n^again: cf.br ^again\n^end:", "scf.for %i = %zero to %one step %zero : i32 {}"],
)
def test_other_loops_without_end(body):
    with pytest.raises(gfxlds.KernelFault, match="step-limit"):
        gfxlds.run(kernel("%zero: i32, %one: i32", body), 1, [0, 1], step_limit=1000)


def test_inline_assembly_is_refused_by_name():
    path, dst = dump("blog_lds_bandwidth_plain"), np.zeros(4 * 8192, np.float16)
    with pytest.raises(gfxlds.InputError, match=r"cannot run tt\.elementwise_inline_asm") as raised:
        gfxlds.run(path, 1, [dst + 1, dst, np.zeros(1, np.int64)])
    assert raised.value.line == line_of(path.read_text(), "inline_asm")
    assert not dst.any()


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ('"other.mystery"(%x) : (f32) -> f32', r"cannot run other\.mystery"),
        ("arith.constant 1 : i128", "values of type i128"),
        (
            'tt.extern_elementwise %x {libname = "", libpath = "", pure = true, '
            'symbol = "__ocml_j0_f32"} : (f32) -> f32',
            "no definition of __ocml_j0_f32",
        ),
    ],
)
def test_an_op_is_refused_even_where_it_is_not_reached(op, message):
    text = kernel("%x: f32, %never: i1", f"scf.if %never {{\n%y = {op}\n}}")
    with pytest.raises(gfxlds.InputError, match=message):
        gfxlds.run(text, 1, [1.0, False])


@pytest.mark.parametrize("indices", ["sources", "targets"])
def test_a_tdm_row_past_the_tensor_before_one_within_it(indices):
    rows = launch("tdm_gather_scatter_i32").args[indices].copy()
    rows[0] = 100
    fault = fault_of("tdm_gather_scatter_i32", changes={indices: rows})
    assert fault.code == "tdm-index-order"
