"""What `gfxlds.run` takes from the user, and the totals that it gives back."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gfxlds
from tests.kernels import kernel, line_of
from tests.support import dump
from tools.references import check, launch

F32 = np.float32
STRIDED_COPY = kernel(
    "%src: !tt.ptr<f32>, %dst: !tt.ptr<f32>, %stride: i32",
    """%i = tt.get_program_id x : i32
    %far = arith.muli %i, %stride : i32
    %from = tt.addptr %src, %far : !tt.ptr<f32>, i32
    %to = tt.addptr %dst, %i : !tt.ptr<f32>, i32
    %x = tt.load %from : !tt.ptr<f32>
    tt.store %to, %x : !tt.ptr<f32>""",
)


@pytest.mark.parametrize("stride", [3, -2])
def test_a_strided_view_is_addressed_as_it_lies_in_memory(stride):
    src, dst = np.arange(12, dtype=F32)[::stride][:4], np.zeros(4, F32)
    gfxlds.run(STRIDED_COPY, 4, [src, dst, stride])
    assert_array_equal(dst, src)


def test_a_dict_may_name_arguments_that_triton_specialised_away():
    args = {"src": F32([3, 4]), "dst": np.zeros(2, F32), "stride": 1, "unit": 1, "bias": None}
    gfxlds.run(STRIDED_COPY, 2, args)
    assert args["dst"].tolist() == [3, 4]
    with pytest.raises(gfxlds.InputError, match="'unit' is not one of them"):
        gfxlds.run(STRIDED_COPY, 2, args | {"unit": 2})


def test_a_compiled_kernel_takes_the_arguments_of_its_launch():
    signature = dict.fromkeys(("src", "unit", "dst", "stride", "BLOCK"))
    source = SimpleNamespace(signature=signature, constants={(1,): 1, (4,): 64})
    compiled = SimpleNamespace(asm={"ttgir": STRIDED_COPY}, src=source)
    src, dst = F32([3, 4]), np.zeros(2, F32)
    launched = [src, 1, dst, 1, 64]
    for args in (launched, launched[:4], [src, dst, 1], dict(zip(signature, launched))):
        dst[:] = 0
        gfxlds.run(compiled, 2, args)
        assert dst.tolist() == [3, 4]
    with pytest.raises(gfxlds.InputError, match="takes 3 arguments"):
        gfxlds.run(compiled, 2, [src, 2, dst, 1])


def test_a_compiled_kernel_takes_tuples():
    signature = {"arrays": ("*fp32", "*fp32"), "strides": ("i32", "constexpr")}
    source = SimpleNamespace(signature=signature, constants={(1, 1): 1})
    src, dst = F32([3, 4, 5]), np.zeros(2, F32)
    gfxlds.run(SimpleNamespace(asm={"ttgir": STRIDED_COPY}, src=source), 2, [(src, dst), (2, 1)])
    assert dst.tolist() == [3, 5]


def test_the_gaps_of_a_view_are_out_of_bounds():
    with pytest.raises(gfxlds.KernelFault, match="element 1 of 'src', in a gap"):
        gfxlds.run(STRIDED_COPY, 4, [np.zeros(12, F32)[::3], np.zeros(4, F32), 1])


def test_arguments_that_share_memory_alias():
    x = np.arange(1, 7, dtype=F32)
    gfxlds.run(STRIDED_COPY, 4, [x, x[1:], 1])
    assert x.tolist() == [1, 1, 1, 1, 1, 6]


def test_a_read_only_array_may_be_read_but_not_written():
    frozen, free = np.frombuffer(F32([1, 2]).tobytes(), F32), np.zeros(2, F32)
    gfxlds.run(STRIDED_COPY, 2, [frozen, free, 1])
    assert free.tolist() == [1, 2]
    with pytest.raises(gfxlds.KernelFault, match="'dst', which is a read-only array"):
        gfxlds.run(STRIDED_COPY, 2, [free, frozen, 1])


def test_none_is_a_null_pointer():
    with pytest.raises(gfxlds.KernelFault, match="address 0x0, which lies in no argument"):
        gfxlds.run(STRIDED_COPY, 1, [None, np.zeros(1, F32), 1])


def test_a_list_of_arrays_is_a_table_of_pointers():
    body = """%i = tt.make_range {start = 0 : i32, end = 2 : i32} : [2xi32]
        %addresses = amdg.buffer_load %table[%i] : !tt.ptr<i64> -> [2xi64]
        %pointers = tt.int_to_ptr %addresses : [2xi64] -> [2x!tt.ptr<i32>]
        tt.store %pointers, %i : [2x!tt.ptr<i32>]"""
    table = [np.int32([9, 9]), np.int32([9])]
    gfxlds.run(kernel("%table: !tt.ptr<i64>", body), 1, [table])
    assert [array.tolist() for array in table] == [[0, 9], [1]]


def test_a_misaligned_word_is_read_from_its_bytes():
    body = """%one = arith.constant 1 : i32
        %odd = tt.addptr %bytes, %one : !tt.ptr<i8>, i32
        %word = tt.bitcast %odd : !tt.ptr<i8> -> !tt.ptr<i32>
        %x = tt.load %word : !tt.ptr<i32>
        tt.store %out, %x : !tt.ptr<i32>"""
    out = np.zeros(1, np.int32)
    text = kernel("%bytes: !tt.ptr<i8>, %out: !tt.ptr<i32>", body)
    gfxlds.run(text, 1, [np.uint8([1, 2, 3, 4, 5]), out])
    assert out[0] == 0x05040302


def test_an_empty_array_has_no_elements_to_read():
    with pytest.raises(gfxlds.KernelFault, match="element 0 of 'src', which has 0 elements"):
        gfxlds.run(STRIDED_COPY, 1, [np.zeros((0, 3), F32), np.zeros(1, F32), 1])


def test_an_empty_grid_does_nothing():
    assert gfxlds.run(STRIDED_COPY, (4, 0), [None, None, 1]).lines == ()


X = np.zeros(4, F32)


@pytest.mark.parametrize(
    ("grid", "args", "message"),
    [
        (1, [X, X], r"takes 3 arguments \(src, dst, stride\), but 2 were given"),
        (1, {"src": X, "dst": X, "step": 1}, "'stride' is missing and 'step' is not one of them"),
        (1, X, "args is a ndarray"),
        (1, [[1.0], X, 1], "'src' must be a numpy array, not list"),
        (1, [X, np.zeros(4), 1], "'dst' points to f32, but is float64"),
        (1, [X.view(np.int32), X, 1], "'src' points to f32, but is int32"),
        (1, [X.astype(">f4"), X, 1], "'src' points to f32, but is >f4"),
        (1, [X, X, 1.5], "'stride' must be an integer, not float"),
        (1, [X, X, 2**32], "does not fit in i32"),
        ((1, 1, 1, 1), [X, X, 1], "one to three sizes"),
        (-1, [X, X, 1], "one to three sizes"),
        (lambda meta: (1,), [X, X, 1], "one to three sizes"),
    ],
)
def test_bad_arguments(grid, args, message):
    with pytest.raises(gfxlds.InputError, match=message):
        gfxlds.run(STRIDED_COPY, grid, args)


def test_a_size_that_the_kernel_was_not_compiled_for_is_a_fault():
    case = launch("softmax_rows")
    with pytest.raises(gfxlds.KernelFault, match=r"'cols' is 100, but .* multiples of 16"):
        gfxlds.run(dump("softmax_rows"), 1, case.args | {"cols": 100})


def test_progress(capsys):
    calls = []
    gfxlds.run(STRIDED_COPY, 3, [X, X, 1], progress=lambda *counts: calls.append(counts))
    assert calls == [(1, 3), (2, 3), (3, 3)]
    gfxlds.run(STRIDED_COPY, 3, [X, X, 1], progress=True)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "executions"),
    [("blog_gemm_swizzled_partitioned", 2 * 3), ("naive_gemm_wrong_order", 2 * 2)],
)
def test_totals_are_the_report_times_the_iterations(name, executions):
    lines = {line.line: line for line in check(name).lines}
    rows = gfxlds.analyze(dump(name)).to_dict()["accesses"]
    in_loop = [row for row in rows if row["op"] != "ttg.convert_layout"]
    assert len(in_loop) == 4
    for row in in_loop:
        total = lines[row["line"]]
        assert total.instructions == {k: n * executions for k, n in row["instructions"].items()}
        if "local" in row["op"].split("_")[0]:
            assert total.bank_cycles == row["bank_cycles"] * executions
            assert total.cycles == row["cycles"] * executions


def test_global_bytes_are_charged_to_the_op_that_asks_for_them():
    text, totals = dump("naive_gemm_no_padding").read_text(), check("naive_gemm_no_padding")
    read = {line.line: line.global_bytes_read for line in totals.lines if line.global_bytes_read}
    tile_bytes, copies = 128 * 64 * 2, [line_of(text, "async_tdm_copy", n) for n in range(4)]
    assert read == {line: 2 * tile_bytes * tiles for line, tiles in zip(copies, (1, 1, 5, 5))}
    assert totals.global_bytes_written == 256 * 128 * 2


def test_multicast_reads_global_memory_once():
    assert check("tdm_cluster_of_four").global_bytes_read == (64 + 16) * 128 * 2


def test_totals_as_text_json_and_source_lines():
    totals = check("transpose_fp32")
    assert json.loads(json.dumps(totals.to_dict()))["global_bytes_read"] == 128 * 256 * 4
    (line,) = totals.by_source().values()
    assert (line.source, line.cycles) == ("triton_misc.py:31", totals.cycles)
    assert "131,072" in str(totals)
    assert "model" in str(totals)
