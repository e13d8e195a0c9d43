"""Checks the user's grid, arguments and `inline_asm` functions, and converts them for a run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np
from msgspec import Struct
from xdsl.dialects.builtin import IntegerAttr, TensorType
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from gfxlds.dialects import tt, ttg
from gfxlds.dialects.common import error_at, name_of, parameter_name, position_of
from gfxlds.dialects.parameters import host_arguments
from gfxlds.execution.runtime.numbers import DType, round_to_nearest, wrap
from gfxlds.execution.runtime.tensors import is_numeric, shape_of
from gfxlds.execution.simulator.dtypes import Array, numpy_dtype
from gfxlds.execution.simulator.global_memory import Descriptor, GlobalMemory
from gfxlds.support.diagnostics import Diagnostic, InputError, KernelFault

Arguments = Sequence[Any] | Mapping[str, Any]


class HostPointer(Struct, frozen=True, eq=False):
    """A pointer into a host buffer. As on a GPU, the kernel may use the whole buffer."""

    memory: Array
    offset_bytes: int


class HostDescriptor(Struct, frozen=True, eq=False):
    """A tensor descriptor that is passed as a kernel argument.

    Its shape and strides may differ from those of the array `base`.
    """

    base: Array | HostPointer | None
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    nan_padding: bool = False


def checked_grid(kernel: tt.FuncOp, grid: Any) -> tuple[int, ...]:
    """Return the grid as three sizes, or raise an error if it is not a valid grid."""
    sizes: list[Any] = list(grid) if isinstance(grid, tuple | list) else [grid]
    if not 1 <= len(sizes) <= 3 or not all(
        isinstance(size, Integral) and 0 <= int(size) < 1 << 31 for size in sizes
    ):
        message = f"the grid must be one to three sizes from 0 to 2**31 - 1, not {grid!r}"
        raise error_at(kernel, message, code="bad-argument")
    return (*map(int, sizes), 1, 1)[:3]


def program_numbers(kernel: tt.FuncOp, grid: Sequence[int], program_id: Any) -> range:
    """Return the numbers of all a grid's programs, x first, or of `program_id` if it is given."""
    if program_id is None:
        return range(prod(grid))
    given = list(program_id) if isinstance(program_id, tuple | list) else [program_id]
    indices: list[Any] = [*given, 0, 0][:3]
    is_inside = (isinstance(n, Integral) and 0 <= int(n) < size for n, size in zip(indices, grid))
    if not 1 <= len(given) <= 3 or not all(is_inside):
        message = f"program_id must be a position in the grid {tuple(grid)}, not {program_id!r}"
        raise error_at(kernel, message, code="bad-argument")
    x, y, z = map(int, indices)
    number = (z * grid[1] + y) * grid[0] + x
    return range(number, number + 1)


class _Parameter(Struct, frozen=True):
    """One argument that the user passes, as `HostArgument` describes it, with its kernel."""

    kernel: tt.FuncOp
    value: BlockArgument
    with_bounds: bool
    flat_rank: int
    further_parameters: int

    @property
    def name(self) -> str:
        return parameter_name(self.value)

    def error(self, message: str, fix: str | None = None) -> InputError:
        return error_at(self.kernel, f"argument '{self.name}' {message}", "bad-argument", fix)


def bind(kernel: tt.FuncOp, args: Any, memory: GlobalMemory) -> list[Any]:
    """Return the value of each of the kernel's parameters, and map the arrays into `memory`."""
    is_one_per_parameter = isinstance(args, list | tuple) and len(args) == len(
        kernel.body.blocks[0].args
    )
    parameters = [
        _Parameter(kernel, found.value, found.with_bounds, found.flat_rank, len(found.bounds))
        for found in host_arguments(kernel, is_flat_allowed=not is_one_per_parameter)
    ]
    passed = [
        (parameter, arg, _arrays_in(parameter, arg))
        for parameter, arg in zip(parameters, _in_order(kernel, parameters, args))
    ]
    named = [(parameter.name, array) for parameter, _, arrays in passed for array in arrays]
    mapped = iter(memory.map_together(named))
    values: list[Any] = []
    for parameter, arg, arrays in passed:
        kind = parameter.value.type
        addresses = [next(mapped) for _ in arrays]
        if isinstance(kind, tt.TensorDescType):
            values += _descriptor(parameter, kind, arg, addresses[0])
        elif parameter.flat_rank:
            values += _flat_descriptor(parameter, arg, addresses[0])
        elif not isinstance(kind, tt.PointerType):
            values.append(_scalar(parameter, arg))
        elif isinstance(arg, list | tuple):
            values.append(np.int64(memory.map(parameter.name, np.array(addresses, np.int64))))
        else:
            values.append(np.int64(addresses[0] if addresses else 0))
    return values


def _in_order(kernel: tt.FuncOp, parameters: Sequence[_Parameter], args: Any) -> list[Any]:
    names = [parameter.name for parameter in parameters]
    if isinstance(args, Mapping):
        problems = [f"'{name}' is missing" for name in names if name not in args]
        strays = [name for name in args if name not in names]
        if not problems:
            strays = [name for name in strays if not _is_specialized(args[name])]
        problems += [f"{name!r} is not one of them" for name in strays]
        if not problems:
            return [args[name] for name in names]
    elif not isinstance(args, list | tuple):
        problems = [f"args is a {type(args).__name__}, not a list or a dict"]
    elif len(args) != len(names):
        problems = [f"{len(args)} were given"]
    else:
        return list(args)
    raise error_at(
        kernel,
        f"@{kernel.sym_name.data} takes {len(names)} arguments ({', '.join(names)}), "
        f"but {' and '.join(problems)}",
        "bad-argument",
        "leave out constexpr parameters, and any that Triton specialised to 1 or None",
    )


def _is_specialized(arg: Any) -> bool:
    """Return whether `arg` is None or 1, which Triton compiles in as a constant.

    The compiled kernel has no parameter for such an argument.
    """
    return arg is None or (isinstance(arg, Integral) and arg == 1)


def _arrays_in(parameter: _Parameter, arg: Any) -> list[Array]:
    """Return the arrays in an argument. A list of arrays stands for a table of their addresses."""
    kind = parameter.value.type
    if isinstance(kind, tt.TensorDescType):
        element = kind.element_type
        arg = arg.base if isinstance(arg, HostDescriptor) else arg
    elif not isinstance(kind, tt.PointerType) or (arg is None and not parameter.flat_rank):
        return []
    else:
        element = kind.pointee_type
        if parameter.flat_rank and isinstance(arg, HostDescriptor):
            arg = arg.base
        is_list = isinstance(arg, list | tuple) and not parameter.flat_rank
        is_table = is_list and _dtype(parameter, element) == np.int64
        table = list[Any](arg or ()) if is_table else []
        if is_table and all(isinstance(a, np.ndarray) and not a.dtype.hasobject for a in table):
            return table
    if isinstance(arg, HostPointer):  # faults count elements from the first of these
        dtype = _dtype(parameter, element)
        onward = arg.memory[arg.offset_bytes :]
        return [onward[: len(onward) & -dtype.itemsize].view(dtype), arg.memory]
    if not isinstance(arg, np.ndarray):
        raise parameter.error(
            f"must be a numpy array, not {type(arg).__name__}", "pass an array or a torch tensor"
        )
    if not _holds(arg.dtype, dtype := _dtype(parameter, element)):
        raise parameter.error(f"points to {element}, but is {arg.dtype}", f"use dtype {dtype}")
    return [arg]


def _dtype(parameter: _Parameter, type_: Attribute) -> DType:
    try:
        return numpy_dtype(type_)
    except TypeError as error:
        raise parameter.error(f"cannot be passed: {error}") from None


def _holds(actual: DType, wanted: DType) -> bool:
    """Return whether an array of dtype `actual` may be passed for a pointer to `wanted`.

    The sizes must match, but the signedness of integers need not. An i8 pointer accepts any 8-bit
    format. An integer array may stand for a float type that numpy lacks, such as bf16.
    """
    if actual.itemsize != wanted.itemsize or not actual.isnative or actual.hasobject:
        return False
    if wanted.kind in "ib":
        return actual.kind in "iub" or wanted.itemsize == 1
    return actual == wanted or (actual.kind in "iu" and wanted.type.__module__ != "numpy")


def _descriptor(
    parameter: _Parameter, kind: tt.TensorDescType, arg: Array | HostDescriptor, address: int
) -> list[Any]:
    size = _dtype(parameter, kind.element_type).itemsize
    arg = _as_descriptor(parameter, arg, len(kind.shape))
    shape, strides = arg.shape, arg.strides
    bounds = [*map(np.int32, shape), *map(np.int64, strides)] if parameter.with_bounds else []
    return [Descriptor(address, shape, strides, size, nan_padding=arg.nan_padding), *bounds]


def _flat_descriptor(parameter: _Parameter, arg: Array | HostDescriptor, address: int) -> list[Any]:
    arg = _as_descriptor(parameter, arg, parameter.flat_rank)
    strides = list(map(np.int64, arg.strides))
    flag_count = parameter.further_parameters - 4 * parameter.flat_rank
    flags = (np.bool_(arg.nan_padding), np.False_)[:flag_count]
    wide, narrow = (map(kind, arg.shape) for kind in (np.int64, np.int32))
    return [np.int64(address), *wide, *strides, *flags, *narrow, *strides]


def _as_descriptor(parameter: _Parameter, arg: Array | HostDescriptor, rank: int) -> HostDescriptor:
    if not isinstance(arg, HostDescriptor):
        arg = HostDescriptor(
            arg, arg.shape, tuple(stride // arg.itemsize for stride in arg.strides)
        )
    if len(arg.shape) != rank:
        raise parameter.error(f"must have rank {rank}, not {len(arg.shape)}")
    if arg.strides[-1] != 1 and arg.shape[-1] > 1 and all(arg.shape):
        raise parameter.error("must be contiguous in its last dimension")
    return arg


def _scalar(parameter: _Parameter, arg: Any) -> Any:
    kind = parameter.value.type
    if isinstance(kind, TensorType):
        raise parameter.error("is a tensor in registers, which no launch can pass")
    dtype = _dtype(parameter, kind)
    if dtype.kind not in "ib":
        if not isinstance(arg, Real | dtype.type):
            raise parameter.error(f"must be a number, not {type(arg).__name__}")
        return round_to_nearest(np.array(arg, np.float64), dtype)[()]
    if not isinstance(arg, Integral | np.bool_):
        raise parameter.error(f"must be an integer, not {type(arg).__name__}")
    number = int(arg)
    bits = 1 if dtype == np.bool_ else 8 * dtype.itemsize
    if not -(1 << bits - 1) <= number < 1 << bits:
        raise parameter.error(f"is {number}, which does not fit in {kind}")
    _check_divisibility(parameter, number)
    return wrap(np.array([number % (1 << 64)], np.uint64), dtype)[0]


def _check_divisibility(parameter: _Parameter, number: int) -> None:
    stated = parameter.kernel.arg_attrs
    divisor = stated.data[parameter.value.index].data.get("tt.divisibility") if stated else None
    if isinstance(divisor, IntegerAttr) and number % (divisor.value.data or 1):
        message = (
            f"argument '{parameter.name}' is {number}, but this kernel was compiled for "
            f"multiples of {divisor.value.data}, so the chip may give another result"
        )
        fix = "pass a multiple, or compile the kernel for this argument, as a launch would"
        where = position_of(parameter.kernel)
        raise KernelFault(Diagnostic("error", "argument-divisibility", message, where, fix))


InlineAsm = Mapping[str, Callable[..., Any]]
"""The user's Python stand-ins for inline assembly, keyed by a substring of the assembly."""
AsmOp = tt.ElementwiseInlineAsmOp | ttg.InlineAsmOp


def checked_functions(kernel: Operation, functions: Any) -> InlineAsm:
    if not isinstance(functions, Mapping) or not all(
        isinstance(text, str) and callable(function) for text, function in functions.items()
    ):
        message = "inline_asm must give a function for each piece of assembly text"
        raise error_at(kernel, message, "bad-argument", 'pass {"v_rcp_f32": lambda x: 1 / x}')
    return functions


def inline_asm_function(op: AsmOp, functions: InlineAsm) -> Callable[..., Any]:
    """Return a function that executes an inline assembly op with the user's Python stand-in.

    If several keys of `functions` occur in the assembly text, the longest is used.
    """
    text = op.asm_string.data
    matches = [piece for piece in functions if piece in text]
    if not matches or not all(is_numeric(operand.type) for operand in op.operands):
        message = f"cannot run {name_of(op)}: gfxlds cannot execute inline assembly"
        piece = text.strip().partition("\n")[0][:60]
        fix = f"give a Python function for it, as in inline_asm={{{piece!r}: function}}"
        raise error_at(op, message, "cannot-run", None if matches else fix)
    function = functions[max(matches, key=len)]

    def call(*operands: Array) -> Any:
        # Values share memory, so the function gets copies to do with as it likes.
        returned = function(*map(np.array, operands))
        if len(op.results) == 1:
            return _as_result(op, returned, op.results[0])
        if op.results and not (
            isinstance(returned, tuple | list) and len(returned) == len(op.results)
        ):
            raise _bad_result(op, f"a tuple of {len(op.results)} results")
        return [_as_result(op, returned[result.index], result) for result in op.results]

    return call


def _as_result(op: Operation, returned: Any, result: SSAValue) -> Array:
    shape, dtype = shape_of(result), numpy_dtype(result.type)
    array = np.asarray(returned)
    try:
        if array.dtype.kind in "OSU":
            raise ValueError
        return np.broadcast_to(array.astype(dtype), shape)[()]
    except (ValueError, TypeError):
        raise _bad_result(op, f"numbers of shape {shape}") from None


def _bad_result(op: Operation, wanted: str) -> Exception:
    return error_at(op, f"the function for this assembly must return {wanted}", "bad-argument")
