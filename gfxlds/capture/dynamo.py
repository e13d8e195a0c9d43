"""Makes Dynamo, the tracer of `torch.compile`, show the program a GPU while it traces on the CPU.

Its fake tensors cannot be put on a GPU that is absent: autograd asks the device for a stream, and
torch aborts. So they stay on the CPU and only claim the GPU, as real tensors do in `placement`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

from gfxlds.capture import placement
from gfxlds.capture.callers import calling_line
from gfxlds.capture.journal import Uncompiled, settings
from gfxlds.support.diagnostics import Diagnostic, Position

_RAN_EAGERLY = "torch.compile ran this function eagerly, so its kernels were not captured"


def set_up(dynamo: Any) -> None:
    """Patch a freshly imported Dynamo, or turn it off if this version of torch is too different."""
    torch: Any = import_module("torch")
    try:
        _trace_only_for_inductor(dynamo, torch)
        _pretend_in_fake_tensors(torch)
        _survive_failures(dynamo, torch)
    except (AttributeError, ImportError) as error:
        dynamo.config.disable = True
        message = f"torch.compile runs eagerly, as gfxlds cannot patch torch {torch.__version__}"
        _tell(message, Position(dynamo.__file__), error)


def _trace_only_for_inductor(dynamo: Any, torch: Any) -> None:
    """Make `torch.compile` run eagerly with any other backend, which would not see the GPU."""
    optimize, other_backend = dynamo.optimize, torch._TorchCompileWrapper

    @wraps(optimize)
    def optimize_or_not(*args: Any, **keywords: Any) -> Any:
        backend: Any = keywords.get("backend")
        if isinstance(backend, other_backend):
            keywords["disable"] = True
            # Those that come with torch, such as "eager", generate no kernels anyway.
            if not str(getattr(backend.compiler_fn, "__module__", "")).startswith("torch."):
                reason = NotImplementedError("the backend is not Inductor")
                _tell(_RAN_EAGERLY, calling_line() or Position(), reason)
        return optimize(*args, **keywords)

    dynamo.optimize = optimize_or_not


def _pretend_in_fake_tensors(torch: Any) -> None:
    fake, gpu = torch._subclasses.FakeTensor, torch.device("cuda", 0)
    tracing, variable = torch._guards.TracingContext, torch._dynamo.variables.TensorVariable
    create, specialize, real_device = fake.__new__, variable.specialize, fake.device.fget

    def on_cpu(device: Any) -> Any:
        return torch.device("cpu") if placement.is_gpu(device) else device

    def create_on_cpu(cls: Any, mode: Any, elem: Any, *args: Any, **keywords: Any) -> Any:
        if args:
            args = (on_cpu(args[0]), *args[1:])
        elif "device" in keywords:
            keywords["device"] = on_cpu(keywords["device"])
        return create(cls, mode, elem, *args, **keywords)

    def claimed_device(tensor: Any, depth: int = 1) -> Any:
        device = real_device(tensor)
        caller = sys._getframe(depth)  # pyright: ignore[reportPrivateUsage]
        is_pretended = device.type == "cpu" and tracing.try_get()
        return gpu if is_pretended and not placement.is_torchs(caller) else device

    def specialize_on_gpu(tensor: Any) -> dict[str, Any]:
        known = specialize(tensor)
        return known | {"device": gpu} if known["device"].type == "cpu" else known

    fake.__new__ = staticmethod(create_on_cpu)
    fake.device = fake.device.getter(claimed_device)
    fake.is_cuda = property(lambda tensor: claimed_device(tensor, 2).type == "cuda")
    fake.is_cpu = property(lambda tensor: claimed_device(tensor, 2).type == "cpu")
    variable.specialize = staticmethod(specialize_on_gpu)


def _survive_failures(dynamo: Any, torch: Any) -> None:
    """Make a function run eagerly if it cannot be compiled, and keep Dynamo out of gfxlds."""
    types, converter = dynamo.types, dynamo.convert_frame.CatchErrorsWrapper
    convert: Callable[..., Any] = converter.__call__
    eager, skip = types.ConvertFrameReturn, types.FrameAction.SKIP
    with_callees = types.FrameExecStrategy(skip, skip)

    def convert_or_skip(self: Any, frame: Any, *args: Any) -> Any:
        if str(frame.f_globals.get("__name__")).startswith("gfxlds."):
            return eager(with_callees)
        try:
            return convert(self, frame, *args)
        except Exception as error:
            if torch.compiler.is_exporting():
                raise
            code = frame.f_code
            _tell(_RAN_EAGERLY, Position(code.co_filename, code.co_firstlineno), error)
            return eager()

    converter.__call__ = convert_or_skip
    # Under `fullgraph=True`, torch would raise an error on finding that nothing was compiled.
    dynamo.eval_frame.set_fullgraph_compiled_frame_count = lambda count: 1


def _tell(message: str, position: Position, error: Exception) -> None:
    cause = getattr(error, "inner_exception", error)
    kind = "" if isinstance(cause, NotImplementedError) else f"{type(cause).__name__}: "
    reason = f"{kind}{cause}".partition("\n")[0]
    found = Diagnostic("warning", "not-captured", message, position, notes=(reason,))
    settings().record(Uncompiled(found))
