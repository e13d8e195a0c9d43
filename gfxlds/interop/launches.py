"""Converts the arguments of a Triton launch for `run`. It imports neither Triton nor torch."""

from __future__ import annotations

import ctypes
import gc
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gfxlds.execution.runtime.arguments import HostDescriptor, HostPointer
from gfxlds.execution.simulator.dtypes import Array, dtype_named
from gfxlds.interop.sizes import descriptor_bounds, is_descriptor, passed_arguments
from gfxlds.support.diagnostics import Diagnostic, InputError, Position

_WRAPPERS = 5
"""How many levels of wrapper objects to search for a pointer argument's tensor."""


def given_arguments(compiled: Any, args: Any) -> Any:
    """Convert the arguments that a user passed to `gfxlds.run`, turning tensors into arrays.

    Each array covers only its tensor's elements, so an access to the rest of the storage faults.
    """
    args = _without_constants(compiled, args)
    if isinstance(args, Mapping):
        return {name: _as_arrays(arg) for name, arg in args.items()}
    return [_as_arrays(arg) for arg in args] if isinstance(args, list | tuple) else args


def launched_arguments(source: Any, metadata: Any, args: Iterable[Any]) -> list[Any]:
    """Convert the arguments of an intercepted Triton launch into those of `gfxlds.run`.

    As on a GPU, the kernel may use a pointer to reach all of its tensor's storage.
    """
    has_descriptors = bool(getattr(metadata, "tensordesc_meta", None))
    values: list[Any] = []
    for kind, arg in passed_arguments(source.signature.values(), args):
        if not kind.startswith("tensordesc"):
            values.append(_pointer(arg) if kind.startswith("*") else arg)
        elif has_descriptors:
            bounds = tuple(arg.shape), tuple(arg.strides)
            values.append(HostDescriptor(_pointer(arg.base), *bounds, arg.padding == "nan"))
        else:
            values += _pointer(arg.base), *descriptor_bounds(arg, is_flat=True)
    return values


def memory_at(address: int) -> Array | None:
    """Return the bytes of the live tensor or array that holds an address, or None.

    This serves addresses that a kernel loads, as from a table of pointers.
    """
    objects = gc.get_objects()  # it leaves out numpy's arrays
    memory = _holder(address, objects)
    return _holder(address, gc.get_referents(*objects)) if memory is None else memory


def _pointer(arg: Any) -> HostPointer | None:
    """Convert a pointer argument, which is an address or anything with a `data_ptr`."""
    if not (address := arg.data_ptr() if hasattr(arg, "data_ptr") else arg):
        return None
    near = [arg]
    for _ in range(_WRAPPERS):
        if (memory := _holder(address, near)) is not None:
            break
        near = gc.get_referents(*(holder for holder in near if not isinstance(holder, type)))
    else:
        memory = memory_at(address)
    if memory is None:
        raise _error(f"no tensor or array holds the address of this {type(arg).__name__}")
    return HostPointer(memory, address - memory.ctypes.data)


def _holder(address: int, objects: Iterable[Any]) -> Array | None:
    """Return the bytes of the first tensor or array among these objects that holds an address."""
    kinds = np.ndarray, *_tensor_types()
    for candidate in objects:
        if issubclass(type(candidate), kinds):  # isinstance would wake lazy modules
            memory = _whole_memory(candidate)
            if memory is not None and 0 <= address - memory.ctypes.data < memory.size:
                return memory
    return None


def _whole_memory(owner: Any) -> Array | None:
    """Return all the storage behind a tensor or array as bytes, or None if that fails."""
    if isinstance(owner, np.ndarray):
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        is_plain = owner.flags.forc and not owner.dtype.hasobject
        return np.asarray(owner).ravel("K").view(np.uint8) if is_plain else None
    try:
        storage = owner.untyped_storage()
        address = storage.data_ptr() if storage.device.type == "cpu" else 0
    except (RuntimeError, NotImplementedError):  # a sparse or a fake tensor
        return None
    if not address:
        return None
    cells = (ctypes.c_uint8 * storage.nbytes()).from_address(address)
    vars(cells)["storage"] = storage  # keeps it alive
    return np.frombuffer(cells, np.uint8)


def _tensor_types() -> tuple[type, ...]:
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    return (tensor,) if isinstance(tensor, type) else ()


def _as_arrays(arg: Any) -> Any:
    if isinstance(arg, list):
        return [_as_arrays(member) for member in arg]
    if is_descriptor(arg):
        bounds = tuple(arg.shape), tuple(arg.strides)
        return HostDescriptor(_as_arrays(arg.base), *bounds, arg.padding == "nan")
    if hasattr(arg, "data_ptr") and hasattr(arg, "base"):  # as from `triton.reinterpret`
        array = _as_arrays(arg.base)
        return array.view(f"u{array.itemsize}" if _is_exotic(arg.dtype) else _dtype(arg))
    return _view_of(arg) if isinstance(arg, _tensor_types()) else arg


def _is_exotic(dtype: Any) -> bool:
    """Return whether a Triton dtype is bf16 or an fp8 type, whose names numpy does not know."""
    return str(dtype).startswith(("fp8", "bf"))


def _dtype(tensor: Any) -> np.dtype[Any]:
    """Return the numpy dtype of a tensor's elements; bfloat16 and fp8 come from `ml_dtypes`."""
    name = str(tensor.dtype).removeprefix("torch.").replace("fp", "float")
    try:
        return dtype_named(name)
    except TypeError:  # packed, such as float4_e2m1fn_x2
        return np.dtype(f"u{tensor.element_size()}")


def _view_of(tensor: Any) -> Array:
    dtype = _dtype(tensor)
    if not tensor.numel():
        return np.empty(tensor.shape, dtype)
    if (memory := _whole_memory(tensor)) is None:
        raise _error(f"run takes dense tensors on the CPU, and this one is on {tensor.device}")
    strides = [stride * dtype.itemsize for stride in tensor.stride()]
    return np.ndarray(tensor.shape, dtype, memory, tensor.data_ptr() - memory.ctypes.data, strides)


def _error(message: str) -> InputError:
    return InputError(Diagnostic("error", "bad-argument", message, Position()))


def _without_constants(compiled: Any, args: Any) -> Any:
    """Return a launch's arguments without those that Triton compiled in as constants.

    An argument that differs from the compiled-in value is kept, so `gfxlds.run` then rejects it as
    surplus. Tuples in an argument list are flattened, since Triton makes a parameter of each
    member.
    """
    source = getattr(compiled, "src", None)
    signature: Mapping[str, Any] = getattr(source, "signature", {})
    constants: Mapping[tuple[int, ...], Any] = getattr(source, "constants", {})
    paths = {name: (number,) for number, name in enumerate(signature)}

    def is_fixed(path: Any, arg: Any) -> bool:
        return path in constants and not getattr(arg, "ndim", 0) and bool(constants[path] == arg)

    def flattened(path: tuple[int, ...], kind: Any, arg: Any) -> list[Any]:
        if is_fixed(path, arg):
            return []
        if not (isinstance(kind, tuple) and isinstance(arg, tuple) and len(kind) == len(arg)):
            return [arg]
        return [
            leaf for i, pair in enumerate(zip(kind, arg)) for leaf in flattened((*path, i), *pair)
        ]

    if isinstance(args, Mapping):
        return {name: arg for name, arg in args.items() if not is_fixed(paths.get(name), arg)}
    if not isinstance(args, list | tuple) or len(args) > len(signature):
        return args
    variables = sum(path not in constants for path in paths.values())
    if len(args) <= variables and not any(isinstance(arg, tuple) for arg in args):
        return args
    given = zip(paths.values(), signature.values(), args)
    return [leaf for argument in given for leaf in flattened(*argument)]
