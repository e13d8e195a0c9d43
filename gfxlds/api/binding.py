"""Checks the grid and the arguments that a user gives, and makes a `Launch` of them."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from math import prod
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any

from gfxlds.interop.sizes import descriptor_bounds, is_descriptor, tensor_bytes
from gfxlds.support.captures import recorded_constant, unwrap_constexpr
from gfxlds.support.diagnostics import InputError
from gfxlds.support.launches import LARGEST_GRID, Launch, Parameter, Signature
from gfxlds.support.phrases import counted

_ADDRESS_BYTES = 8
_CLOSE_ENOUGH = 0.6
"""How similar two names must be, from 0 to 1, for one to be taken as a typo for the other."""


def checked_grid(signature: Signature, grid: Any) -> tuple[int, int, int]:
    """Return a grid as three sizes, or raise `InputError`."""
    sizes: list[Any] = list(grid) if isinstance(grid, tuple | list) else [grid]
    if not 1 <= len(sizes) <= 3 or not all(_is_count(n) and 0 < n <= LARGEST_GRID for n in sizes):
        message = f"the grid must be one to three sizes from 1 to 2**31 - 1, not {_shown(grid)}"
        raise signature.error(message, "give the number of programs, such as 256 or (32, 8)")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z


def with_arguments(launch: Launch, signature: Signature, args: Any) -> Launch:
    """Return a launch in which `args`, a sequence or a mapping, replace the arguments they name."""
    binding = _Binding(signature)
    if isinstance(args, Mapping):
        named = list(args.items())
    elif isinstance(args, list | tuple):
        named = list(zip(binding.names_in_order(args), args))
    else:
        message = f"args must be a list or a dict, not {type(args).__name__}"
        raise signature.error(message, "pass a value for each parameter, or a dict of some by name")
    for name, arg in named:
        binding.bind(str(name), str(name), arg)
    binding.check_strays()
    scalars = {**launch.args, **binding.scalars}
    return Launch(launch.grid, scalars, {**launch.array_bytes, **binding.array_bytes})


class _Binding:
    """The values that the user's arguments have given to a kernel's parameters so far."""

    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self._parameters = {parameter.name: parameter for parameter in signature.parameters}
        self._constants = signature.constants or {}
        self._strays: dict[str, Any] = {}
        """The arguments that name neither a parameter nor a known constant."""
        self.scalars: dict[str, int | float] = {}
        self.array_bytes: dict[str, int] = {}

    @cached_property
    def _arguments(self) -> list[str]:
        """The names of the arguments, where a host descriptor is one."""
        bounds = {name for parameter in self._signature.parameters for name in parameter.bounds}
        return [name for name in self._parameters if name not in bounds]

    @cached_property
    def _tuples(self) -> set[str]:
        """The names of the tuples whose members are parameters or constants."""
        names = (*self._arguments, *self._constants)
        return {name[: at.start()] for name in names for at in re.finditer(r"[.\[]", name)}

    def names_in_order(self, args: Sequence[Any]) -> Sequence[str]:
        """Return the names that a sequence of arguments stands for, judging by its length."""
        in_python = self._signature.python_names
        variables = [name for name in in_python if name not in self._constants]
        orders: list[Sequence[str]] = []
        if all(name in self._parameters or name in self._tuples for name in variables):
            # Constexprs that come last are often passed by keyword, and so left out.
            is_prefix = set(variables) <= set(in_python[: len(args)])
            orders += [in_python[: len(args)] if is_prefix else in_python, variables]
        orders = [order for order in orders if in_python and self._has_tuples(order, args)]
        orders += [self._arguments, [parameter.name for parameter in self._signature.parameters]]
        for order in orders:
            if len(order) == len(args):
                return order
        raise self._signature.error(
            f"@{self._signature.name} takes {counted(len(self._arguments), 'argument')} "
            f"({', '.join(self._arguments)}), but got {len(args)}",
            "leave out constexprs and what Triton specialised to 1 or None, or pass a dict by name",
        )

    def _has_tuples(self, names: Sequence[str], args: Sequence[Any]) -> bool:
        return all(isinstance(arg, tuple) for name, arg in zip(names, args) if name in self._tuples)

    def bind(self, name: str, constant_name: str, arg: Any) -> None:
        """Take one argument. A tuple's member is `t.0` as a parameter, and `t[0]` as a constant."""
        arg = unwrap_constexpr(arg)
        if parameter := self._parameters.get(name):
            if parameter.kind == "array":
                self._bind_array(parameter, arg)
            else:
                self.scalars[name] = self._scalar(parameter, arg)
        elif constant_name in self._constants:
            self._check_constant(constant_name, arg)
        elif isinstance(arg, tuple) and not self._tuples.isdisjoint((name, constant_name)):
            labels = getattr(arg, "_fields", range(len(arg)))
            for index, (label, member) in enumerate(zip(labels, arg)):
                self.bind(f"{name}.{label}", f"{constant_name}[{index}]", member)
        else:
            self._strays[name] = arg

    def _scalar(self, parameter: Parameter, arg: Any) -> int | float:
        name, number = parameter.name, _unboxed(arg)
        if parameter.kind == "other":
            raise self._error(name, "has a type that no launch can pass", "leave it out")
        if parameter.kind == "float":
            is_huge = type(number) is int and number.bit_length() > 1023
            if is_huge or not isinstance(number, Real):
                raise self._error(name, f"must be a number, not {_shown(arg)}", "give its value")
            return float(number)
        if not isinstance(number, int):
            fix = "give a whole number, such as 4096"
            raise self._error(name, f"must be an integer, not {_shown(arg)}", fix)
        if not -(1 << parameter.bits - 1) <= number < 1 << parameter.bits:
            fix = "give a smaller value, or compile the kernel for this one"
            raise self._error(name, f"does not fit in its {parameter.bits} bits", fix)
        return int(number)

    def _bind_array(self, parameter: Parameter, arg: Any) -> None:
        size = _array_bytes(arg, -(-parameter.bits // 8))
        if size is None or size >> 64:
            message = f"must be an array, its shape or its number of elements, not {_shown(arg)}"
            raise self._error(parameter.name, message, "give a size such as (4096, 4096)")
        self.array_bytes[parameter.name] = size
        if not parameter.rank or (descriptor := _as_descriptor(arg)) is None:
            return
        if len(descriptor.shape) != parameter.rank:
            message = f"must have rank {parameter.rank}, not {len(descriptor.shape)}"
            raise self._error(parameter.name, message, "give the shape of the descriptor's tensor")
        flag_count = len(parameter.bounds) - 4 * parameter.rank
        bounds = descriptor_bounds(descriptor, flag_count > 0, flag_count)
        self.scalars.update(zip(parameter.bounds, map(int, bounds)))

    def _check_constant(self, name: str, arg: Any) -> None:
        compiled_in, given = self._constants[name], recorded_constant(_unboxed(arg))
        # Anything but a number or None is recorded as text, which two equal values need not share.
        if given != compiled_in and not (isinstance(compiled_in, str) and isinstance(given, str)):
            message = f"is {_shown(arg)}, but the kernel was compiled for {_shown(compiled_in)}"
            raise self._error(name, message, "leave it out, or compile the kernel for this value")

    def check_strays(self) -> None:
        """Raise `InputError` for an unknown name, unless it can only be that of a constant."""
        if not self._strays:
            return
        given = self.scalars.keys() | self.array_bytes.keys()
        absent = [name for name in self._arguments if name not in given]
        for name, arg in self._strays.items():
            if self._signature.constants is None and self._is_constant(name, arg, absent):
                continue
            near = _similar(name, [*self._parameters, *self._constants])
            fix = f"did you mean {near}?" if near else f"it has {', '.join(self._arguments)}"
            if not self._constants:
                fix += " (leave out constexprs, which are compiled into the dump)"
            message = f"@{self._signature.name} has no parameter {_shown(name)}"
            raise self._signature.error(message, fix)

    def _is_constant(self, name: str, arg: Any, absent: Sequence[str]) -> bool:
        """Return whether an unknown name cannot be a typo for one of the `absent` parameters."""
        arg = _unboxed(arg)
        if tensor_bytes(arg) is not None or name.lower() in map(str.lower, absent):
            return False
        if not isinstance(arg, Real | tuple) or arg == 1:  # Triton compiles in None and 1
            return True
        lacks_scalar = any(self._parameters[other].kind != "array" for other in absent)
        return not lacks_scalar and not _similar(name, absent)

    def _error(self, name: str, message: str, fix: str) -> InputError:
        return self._signature.error(f"argument '{name}' {message}", fix)


def _array_bytes(arg: Any, element_bytes: int) -> int | None:
    """Return the size of what was given for a pointer or a descriptor, or None if it has none."""
    if arg is None:
        return 0
    if isinstance(arg, list | tuple):
        if arg and all(map(_is_count, arg)):
            return prod(map(int, arg)) * element_bytes
        # As for `run`, a list of arrays is a table of their addresses.
        is_table = arg and all(tensor_bytes(_unboxed(member)) is not None for member in arg)
        return len(arg) * _ADDRESS_BYTES if is_table else None
    return int(arg) * element_bytes if _is_count(arg) else tensor_bytes(_unboxed(arg))


def _as_descriptor(arg: Any) -> Any:
    """Return an object with an array's `shape` and `strides` in elements, or None if unknown."""
    if is_descriptor(arg):
        return arg
    if hasattr(arg, "stride"):
        return SimpleNamespace(shape=arg.shape, strides=arg.stride())
    is_shape = isinstance(arg, list | tuple) and _is_count(arg[0])
    if not (shape := arg if is_shape else getattr(arg, "shape", None)):
        return None
    array: Any = arg
    if hasattr(array, "strides") and all(array.strides):  # a broadcast view counts as dense
        strides = [step // array.itemsize for step in array.strides]
        return SimpleNamespace(shape=shape, strides=strides)
    row_major = [prod(shape[dimension + 1 :]) for dimension in range(len(shape))]
    return SimpleNamespace(shape=shape, strides=row_major)


def _is_count(value: Any) -> bool:
    return isinstance(value, int | Integral) and not isinstance(value, bool) and int(value) >= 0


def _unboxed(arg: Any) -> Any:
    """Return a numpy scalar as a Python number, and anything else as it is."""
    return arg.item() if hasattr(arg, "item") and not hasattr(arg, "__len__") else arg


def _similar(name: str, names: Sequence[str]) -> str | None:
    by_lower_case = {other.lower(): other for other in names}
    near = get_close_matches(name.lower(), by_lower_case, 1, _CLOSE_ENOUGH)
    return by_lower_case[near[0]] if near else None


def _shown(value: Any) -> str:
    """Return a short text for a bad value, without printing the data of an array."""
    if hasattr(value, "shape") and hasattr(value, "__len__"):
        return "an array"
    if isinstance(value, int) and abs(value) >> 128:
        return "a number so large"
    return reprlib.repr(value)
