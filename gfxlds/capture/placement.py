"""Keeps all torch tensors on the CPU, but lets those sent to the GPU claim to be there.

Libraries test `is_cuda` to choose between a kernel and a reference implementation. So each storage
remembers the device that the program asked for, and a result takes the device of its operands.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from importlib import import_module
from types import FrameType
from typing import Any

_MARK = "_gfxlds_is_on_gpu"
_PRODUCTS = frozenset({"matmul", "__matmul__", "mm", "bmm", "addmm", "baddbmm", "linear", "einsum"})
"""The names of torch's matrix products, which are computed in 32 bits for 16-bit inputs.

A GPU accumulates in 32 bits too, and on a CPU it is far quicker.
"""
_REENTERED = frozenset({"backward", "grad"})
_SEES_THE_GPU = (
    "torch._inductor.",
    "torch._dynamo.device_interface.",
    "torch._dynamo.variables.torch.",
    "torch.nn.attention.flex_attention.",
)


def is_torchs(frame: FrameType | None) -> bool:
    """Return whether a frame runs code of torch's that must not see the GPU.

    That is all of it but the parts that generate Triton kernels.
    """
    module = f"{frame.f_globals.get('__name__')}." if frame else ""
    return module.startswith("torch.") and not module.startswith(_SEES_THE_GPU)


def is_gpu(device: Any) -> bool:
    return isinstance(device, int) or str(device).partition(":")[0] == "cuda"


def gpu_answers(torch: Any) -> dict[Any, Any]:
    """Return what a tensor on the GPU answers to each function that asks where it is."""
    tensor = torch.Tensor
    return {
        tensor.device.__get__: torch.device("cuda", 0),
        tensor.is_cuda.__get__: True,
        tensor.is_cpu.__get__: False,
        tensor.get_device: 0,
    }


def is_on_host(tensor: Any) -> bool:
    """Return whether the program is known to have left a tensor on the CPU."""
    storage = _storage(tensor)
    return storage is not None and vars(storage).get(_MARK) is False


def _storage(tensor: Any) -> Any:
    try:
        with sys.modules["torch"]._C.DisableTorchFunction():
            return tensor.untyped_storage() if tensor.is_cpu else None
    except (RuntimeError, NotImplementedError):  # sparse, or under vmap
        return None


def call_on_cpu(torch: Any, func: Any, args: Any, kwargs: Any) -> Any:
    """Call a torch function with the CPU in place of the GPU, and track no devices.

    This serves `torch.compile`, in whose graphs every tensor counts as being on the GPU.
    """
    if func is torch.Tensor.cuda:
        return args[0]
    destination = args[1] if func is torch.Tensor.to and len(args) > 1 else None
    if isinstance(destination, (str, int, torch.device)) and is_gpu(destination):
        args = (args[0], "cpu", *args[2:])
    if kwargs.get("device") is not None and is_gpu(kwargs["device"]):
        kwargs = {**kwargs, "device": torch.device("cpu")}
    if kwargs.get("pin_memory"):
        kwargs = {**kwargs, "pin_memory": False}
    return func(*args, **kwargs)


def _moves_to_host(torch: Any, func: Any, args: Any, kwargs: Any) -> bool:
    if func is not torch.Tensor.to:
        return func is torch.Tensor.cpu
    device = args[1] if len(args) > 1 else kwargs.get("device")
    return isinstance(device, (str, torch.device)) and str(device) == "cpu"


def set_up(torch: Any) -> None:
    """Intercept every torch call, in every thread, to run it on the CPU and track devices."""
    placer = _Placer(torch)

    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if torch.compiler.is_dynamo_compiling():  # Dynamo traces through this method
                if _moves_to_host(torch, func, args, kwargs or {}):
                    torch._dynamo.graph_break()  # the op then runs eagerly, and is tracked
                return call_on_cpu(torch, func, args, kwargs or {})
            # These call back into the program, which must still find the mode on.
            name = getattr(func, "__name__", "")
            calls_back = name in _REENTERED or isinstance(func, placer.operators)
            if calls_back and hasattr(torch.overrides, "redispatch_function"):

                def call(*args: Any, **kwargs: Any) -> Any:
                    with self:
                        return torch.overrides.redispatch_function(func, types, args, kwargs)
            else:
                call = func
            return placer.call(func, call, args, dict(kwargs or {}))

    Mode().__enter__()
    thread: Any = threading.Thread
    start = thread._bootstrap_inner

    def start_in_mode(self: Any) -> None:  # modes belong to a thread
        Mode().__enter__()
        start(self)

    thread._bootstrap_inner = start_in_mode


class _Placer:
    """Runs torch functions on the CPU, and tracks which tensors pretend to be on the GPU."""

    def __init__(self, torch: Any) -> None:
        self._torch, self._defaults = torch, import_module("torch.utils._device")
        self._factories = self._defaults._device_constructors()
        self._halves = torch.float16, torch.bfloat16
        self.operators = torch._ops.OpOverload, torch._ops.OpOverloadPacket
        tensor = torch.Tensor
        self._on_gpu = gpu_answers(torch)
        self._special: dict[Any, Callable[..., Any]] = {
            tensor.to: self._to,
            tensor.cuda: lambda x, *args, **kwargs: self._moved(x, True, x),
            tensor.cpu: lambda x, *args, **kwargs: self._moved(x, False, x),
            tensor.type_as: lambda x, other: self._to(x, other),
            tensor.pin_memory: lambda x, *args: x,
            tensor.record_stream: lambda x, stream: None,
        }

    def call(self, func: Any, call: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Run a torch function on the CPU, and record which device its results claim to be on.

        `func` identifies the function, and `call` is the callable that runs it.
        """
        if func in self._on_gpu:
            caller = sys._getframe(2)  # pyright: ignore[reportPrivateUsage]
            is_pretended = not is_torchs(caller) and self._is_on_gpu(args[0])
            return self._on_gpu[func] if is_pretended else func(*args)
        if func in self._special:
            return self._special[func](*args, **kwargs)
        if func is self._torch.device:
            is_index = len(args) == 1 and isinstance(args[0], int)
            return func("cuda", *args) if is_index else func(*args, **kwargs)
        device = kwargs.get("device")
        if device is None and func in self._factories:
            device = self._defaults.CURRENT_DEVICE
        operands = list(self._tensors([*args, *kwargs.values()]))
        sides = [self._is_on_gpu(tensor) for tensor in operands]
        is_on_gpu = any(sides) if device is None else is_gpu(device)
        if is_on_gpu and device is not None:
            kwargs["device"] = "cpu"
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        if is_on_gpu and getattr(func, "__name__", "") in _PRODUCTS and self._can_widen(operands):
            result = self._widened(call, args, kwargs, operands[0].dtype)
        else:
            result = call(*args, **kwargs)
        if device is not None and operands and result is operands[0]:  # as from `as_tensor`
            return self._moved(result, is_on_gpu, result)
        for tensor in self._tensors([result]):
            self._mark(tensor, is_on_gpu)
        return result

    def _to(self, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        """Stand in for `Tensor.to`, whose first argument is a device, a dtype or a tensor."""
        torch, is_on_gpu = self._torch, self._is_on_gpu(tensor)
        if args and isinstance(args[0], torch.Tensor):
            is_on_gpu = self._is_on_gpu(args[0])
        elif args and isinstance(args[0], str | int | torch.device):
            is_on_gpu = is_gpu(args[0])
            args = ("cpu" if is_on_gpu else args[0], *args[1:])
        elif kwargs.get("device") is not None and (is_on_gpu := is_gpu(kwargs["device"])):
            kwargs["device"] = "cpu"
        return self._moved(tensor, is_on_gpu, tensor.to(*args, **kwargs))

    def _moved(self, tensor: Any, is_on_gpu: bool, converted: Any) -> Any:
        """Return `converted`, made from `tensor`, after recording the device that it claims.

        If the device changes, the result is a copy, so that a kernel's stores leave the host's
        tensor alone.
        """
        if converted is tensor and self._is_on_gpu(tensor) != is_on_gpu:
            converted = tensor.clone()
        self._mark(converted, is_on_gpu)
        return converted

    def _is_on_gpu(self, tensor: Any) -> bool:
        """Return whether the program believes that a tensor is on the GPU.

        A tensor with no recorded device was made inside torch. It is assumed to be a gradient on
        the GPU, unless its memory belongs to numpy or to a file.
        """
        if (storage := _storage(tensor)) is None:
            return False
        return vars(storage).setdefault(_MARK, storage.resizable())

    def _mark(self, tensor: Any, is_on_gpu: bool) -> None:
        if (storage := _storage(tensor)) is not None:
            vars(storage).setdefault(_MARK, is_on_gpu)

    def _tensors(self, values: Any) -> Iterator[Any]:
        for value in values:
            if isinstance(value, self._torch.Tensor):
                yield value
            elif (
                isinstance(value, list | tuple) and value and not isinstance(value[0], int | float)
            ):
                yield from self._tensors(value)

    def _can_widen(self, operands: list[Any]) -> bool:
        kinds, is_autocast = (
            {operand.dtype for operand in operands},
            self._torch.is_autocast_enabled(),
        )
        return len(kinds) == 1 and kinds.pop() in self._halves and not is_autocast

    def _widened(self, call: Callable[..., Any], args: Any, kwargs: Any, dtype: Any) -> Any:
        """Compute a product of 16-bit tensors in 32 bits, and round the result."""
        if kwargs or any(isinstance(arg, list | tuple | self._torch.dtype) for arg in args):
            return call(*args, **kwargs)
        wide = [arg.float() if isinstance(arg, self._torch.Tensor) else arg for arg in args]
        return call(*wide).to(dtype)
