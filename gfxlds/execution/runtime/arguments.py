"""Checks the user's grid and arguments, and turns them into the kernel's values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, NameLoc, i1, i32, i64
from xdsl.ir import Attribute, BlockArgument

from gfxlds.dialects import tt
from gfxlds.dialects.common import error_at, position_of
from gfxlds.execution.runtime.numbers import DType, round_to_nearest, wrap
from gfxlds.execution.simulator.descriptor import Descriptor
from gfxlds.execution.simulator.dtypes import Array, numpy_dtype
from gfxlds.execution.simulator.global_memory import GlobalMemory
from gfxlds.support.diagnostics import Diagnostic, InputError, KernelFault

Arguments = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Pointer:
    """A place in some bytes, all of which the kernel may use, as on a GPU."""

    memory: Array
    offset_bytes: int


@dataclass(frozen=True, eq=False)
class HostDescriptor:
    """One whose shape and strides need not be its array's."""

    base: Array | Pointer | None
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    nan_padding: bool = False


def checked_grid(kernel: tt.FuncOp, grid: Any) -> tuple[int, ...]:
    """The grid's three sizes."""
    sizes: list[Any] = list(grid) if isinstance(grid, tuple | list) else [grid]
    if not 1 <= len(sizes) <= 3 or not all(
        isinstance(size, Integral) and 0 <= int(size) < 1 << 31 for size in sizes
    ):
        message = f"the grid must be one to three sizes from 0 to 2**31 - 1, not {grid!r}"
        raise error_at(kernel, message, code="bad-argument")
    return (*map(int, sizes), 1, 1)[:3]


@dataclass(frozen=True)
class _Parameter:
    kernel: tt.FuncOp
    value: BlockArgument
    with_bounds: bool = False
    """A host-side descriptor, whose shape and strides follow as further parameters."""
    flat_rank: int = 0
    """That of a descriptor which, on a chip without TDM, Triton has made a pointer and fields."""

    @property
    def name(self) -> str:
        if isinstance(location := self.value.location, NameLoc):
            return location.desc.data
        return self.value.name_hint or f"arg{self.value.index}"

    def error(self, message: str, fix: str | None = None) -> InputError:
        return error_at(self.kernel, f"argument '{self.name}' {message}", "bad-argument", fix)


def bind(kernel: tt.FuncOp, args: Any, memory: GlobalMemory) -> list[Any]:
    """The value of each of the kernel's parameters. Arrays are mapped into `memory`."""
    is_spelt_out = isinstance(args, list | tuple) and len(args) == len(kernel.body.blocks[0].args)
    parameters = _parameters(kernel, is_spelt_out)
    given = list(zip(parameters, _in_order(kernel, parameters, args)))
    brought = [_arrays_in(parameter, arg) for parameter, arg in given]
    named = [(each.name, array) for each, arrays in zip(parameters, brought) for array in arrays]
    mapped = iter(memory.map_together(named))
    values: list[Any] = []
    for (parameter, arg), arrays in zip(given, brought):
        kind, addresses = parameter.value.type, [next(mapped) for _ in arrays]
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


def _parameters(kernel: tt.FuncOp, is_spelt_out: bool) -> list[_Parameter]:
    values, found, at = kernel.body.blocks[0].args, list[_Parameter](), 0
    while at < len(values):
        kind = values[at].type
        rank = len(kind.shape) if isinstance(kind, tt.TensorDescType) else 0
        following = [value.type for value in values[at + 1 : at + 1 + 2 * rank]]
        with_bounds = rank > 0 and following == [i32] * rank + [i64] * rank
        flat_rank = 0 if is_spelt_out else _flat_rank([value.type for value in values[at:]])
        found.append(_Parameter(kernel, values[at], with_bounds, flat_rank))
        at += 1 + 2 * rank * with_bounds + (4 * flat_rank + 2 if flat_rank else 0)
    return found


def _flat_rank(types: list[Attribute]) -> int:
    """A pointer, its shape and strides, two flags, and the shape and strides again."""
    for rank in range(1, 6) if isinstance(types[0], tt.PointerType) else ():
        if types[1 : 4 * rank + 3] == [i64] * 2 * rank + [i1, i1] + [i32] * rank + [i64] * rank:
            return rank
    return 0


def _in_order(kernel: tt.FuncOp, parameters: Sequence[_Parameter], args: Any) -> list[Any]:
    names = [parameter.name for parameter in parameters]
    if isinstance(args, Mapping):
        problems = [f"'{name}' is missing" for name in names if name not in args]
        strays = [name for name in args if name not in names]
        if not problems:
            strays = [name for name in strays if not _is_specialised(args[name])]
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


def _is_specialised(arg: Any) -> bool:
    """Triton drops the parameter of such an argument."""
    return arg is None or (isinstance(arg, Integral) and arg == 1)


def _arrays_in(parameter: _Parameter, arg: Any) -> list[Array]:
    """The arrays that an argument brings. A list of them stands for a table of their addresses."""
    kind = parameter.value.type
    if isinstance(kind, tt.TensorDescType):
        element, arg = kind.element_type, arg.base if isinstance(arg, HostDescriptor) else arg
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
    if isinstance(arg, Pointer):  # faults count elements from the first of these
        dtype, onward = _dtype(parameter, element), arg.memory[arg.offset_bytes :]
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


def _holds(given: DType, wanted: DType) -> bool:
    """Integers are signless, bytes may hold any 8-bit format, and integers any exotic float."""
    if given.itemsize != wanted.itemsize or not given.isnative or given.hasobject:
        return False
    if wanted.kind in "ib":
        return given.kind in "iub" or wanted.itemsize == 1
    return given == wanted or (given.kind in "iu" and wanted.type.__module__ != "numpy")


def _descriptor(
    parameter: _Parameter, kind: tt.TensorDescType, arg: Array | HostDescriptor, address: int
) -> list[Any]:
    size = _dtype(parameter, kind.element_type).itemsize
    arg = _described(parameter, arg, len(kind.shape))
    shape, strides = arg.shape, arg.strides
    bounds = [*map(np.int32, shape), *map(np.int64, strides)] if parameter.with_bounds else []
    return [Descriptor(address, shape, strides, size, nan_padding=arg.nan_padding), *bounds]


def _flat_descriptor(parameter: _Parameter, arg: Array | HostDescriptor, address: int) -> list[Any]:
    arg = _described(parameter, arg, parameter.flat_rank)
    strides, flags = list(map(np.int64, arg.strides)), (np.bool_(arg.nan_padding), np.False_)
    wide, narrow = (map(kind, arg.shape) for kind in (np.int64, np.int32))
    return [np.int64(address), *wide, *strides, *flags, *narrow, *strides]


def _described(parameter: _Parameter, arg: Array | HostDescriptor, rank: int) -> HostDescriptor:
    if not isinstance(arg, HostDescriptor):
        arg = HostDescriptor(arg, arg.shape, tuple(each // arg.itemsize for each in arg.strides))
    if len(arg.shape) != rank:
        raise parameter.error(f"must have rank {rank}, not {len(arg.shape)}")
    if arg.strides[-1] != 1 and arg.shape[-1] > 1 and all(arg.shape):
        raise parameter.error("must be contiguous in its last dimension")
    return arg


def _scalar(parameter: _Parameter, arg: Any) -> Any:
    kind = parameter.value.type
    if kind.name == "tensor":
        raise parameter.error("is a tensor in registers, which no launch can pass")
    dtype = _dtype(parameter, kind)
    if dtype.kind not in "ib":
        if not isinstance(arg, Real | dtype.type):
            raise parameter.error(f"must be a number, not {type(arg).__name__}")
        return round_to_nearest(np.array(arg, np.float64), dtype)[()]
    if not isinstance(arg, Integral | np.bool_):
        raise parameter.error(f"must be an integer, not {type(arg).__name__}")
    number, bits = int(arg), 1 if dtype == np.bool_ else 8 * dtype.itemsize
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
