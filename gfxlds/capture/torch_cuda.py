"""Patches `torch.cuda` to behave like ROCm's torch on a machine that has the target GPU.

Tensors that claim to be on that GPU are handled in `placement`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ContextDecorator
from functools import wraps
from math import nan
from types import SimpleNamespace
from typing import Any

from gfxlds.capture import placement, rocm
from gfxlds.capture.journal import settings
from gfxlds.interop.driver import device_properties
from gfxlds.target import Target, target_named

_L2_BYTES = 4 << 20
"""A placeholder for programs that ask for the L2 cache's size, which gfxlds does not model."""
_IDLE = """
    init synchronize set_device set_stream empty_cache ipc_collect reset_peak_memory_stats
    reset_max_memory_allocated reset_accumulated_memory_stats set_per_process_memory_fraction
    set_sync_debug_mode _sleep _lazy_init
""".split()  # noqa: SIM905
_ZERO = """
    current_device memory_allocated max_memory_allocated memory_reserved max_memory_reserved
    _exchange_device _maybe_exchange_device
""".split()  # noqa: SIM905


class _Idle(ContextDecorator):
    """A no-op stand-in for a CUDA stream, event or device context.

    Nothing needs to be synchronised, since no work is asynchronous.
    """

    cuda_stream = stream_id = device_index = priority = 0

    def __init__(self, *args: object, **keywords: object) -> None:
        pass

    def __enter__(self) -> _Idle:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def query(self) -> bool:
        return True

    def elapsed_time(self, end: object) -> float:
        return nan

    def record_event(self, event: object = None) -> object:
        return event or _Idle()

    def _nothing(self, *args: object, **keywords: object) -> None:
        pass

    record = synchronize = wait = wait_event = wait_stream = _nothing
    capture_begin = capture_end = reset = _nothing


class _Graph(_Idle):
    """A stand-in for `torch.cuda.CUDAGraph` that cannot be replayed.

    Launches execute immediately instead of being recorded in the graph.
    """

    def replay(self) -> None:
        if settings().run:
            raise NotImplementedError(
                "gfxlds cannot replay a CUDA graph; --no-run only compiles the kernels"
            )


class _Uuid:
    """A stand-in for the `uuid` among a device's properties."""

    bytes = (0,) * 16

    def __str__(self) -> str:
        return rocm.UUID


def set_up(torch: Any) -> None:
    """Replace the parts of a freshly imported torch that ask for a GPU."""
    target, cuda, stream = target_named(settings().target), torch.cuda, _Idle()
    properties = _properties(target)
    vars(stream)["device"] = torch.device("cuda", 0)
    answers = {
        **dict.fromkeys(_IDLE),
        **dict.fromkeys(_ZERO, 0),
        **dict.fromkeys(("current_stream", "default_stream"), stream),
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "get_device_name": properties.name,
        "get_device_properties": properties,
        "get_device_capability": target.version,
        "get_arch_list": [target.arch],
        "mem_get_info": (properties.total_memory,) * 2,
    }
    for name, answer in answers.items():
        setattr(cuda, name, _always(answer))
    for name in ("Stream", "ExternalStream", "Event", "stream", "device", "device_of", "graph"):
        setattr(cuda, name, type(name, (_Idle,), {}))
    cuda.CUDAGraph = _Graph
    torch._C._cuda_getCurrentRawStream = _always(stream.cuda_stream)
    for name in ("range_push", "range_pop", "mark"):
        setattr(cuda.nvtx, name, _always(None))
    _set_up_generators(torch)
    _set_up_autocast(torch)

    accelerator = getattr(torch, "accelerator", SimpleNamespace())
    present = {"is_available": True, "is_initialized": True, "device_count": 1}
    present |= {"current_accelerator": torch.device("cuda"), "current_device_index": 0}
    present |= {"_is_compiled": True, "_device_count_amdsmi": 1}
    for module in (cuda, accelerator):
        for name, answer in (present | answers).items():
            if hasattr(module, name) and (name in present or module is accelerator):
                setattr(module, name, _for_program(getattr(module, name), _always(answer)))
    version = torch.version
    version.hip, version.cuda = version.hip or rocm.VERSION, None
    version.rocm = getattr(version, "rocm", None) or version.hip
    placement.set_up(torch)


def _set_up_generators(torch: Any) -> None:
    """Make the CPU's random generator serve torch's ops on both devices."""
    real, cuda = torch.Generator, torch.cuda
    meta: Any = type(real)

    class Meta(meta):
        def __instancecheck__(self, instance: object) -> bool:
            return isinstance(instance, real)

    class Generator(real, metaclass=Meta):
        _offset = 0
        """The position in the random stream, kept for kernels that generate their own numbers."""

        def __new__(cls, device: object = None) -> Any:
            return super().__new__(cls)

        def get_offset(self) -> int:
            return self._offset

        def set_offset(self, offset: int) -> None:
            self._offset = offset

    def manual_seed(seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        cuda.default_generators[0].manual_seed(seed)
        cuda.default_generators[0].set_offset(0)

    torch.Generator, cuda.default_generators = Generator, (Generator(),)
    cuda.manual_seed = cuda.manual_seed_all = manual_seed
    cuda.initial_seed = torch.initial_seed
    cuda.get_rng_state = lambda device=None: torch.get_rng_state()
    cuda.set_rng_state = lambda state, device=None: torch.set_rng_state(state)


def _set_up_autocast(torch: Any) -> None:
    """Make the CPU's autocast serve for CUDA's."""
    begin, is_enabled, dtype_for = (
        torch.autocast.__init__,
        torch.is_autocast_enabled,
        torch.get_autocast_dtype,
    )

    @wraps(begin)
    def on_cpu(self: Any, device_type: str, dtype: Any = None, *args: Any, **keywords: Any) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or dtype_for("cuda")
        begin(self, device_type, dtype, *args, **keywords)

    def side(device_type: str) -> str:
        caller = sys._getframe(2)  # pyright: ignore[reportPrivateUsage]
        if caller.f_globals.get("__name__") == "torch._dynamo.output_graph":
            return device_type  # it saves each device's state, and restores it
        return "cpu" if device_type == "cuda" and is_enabled("cpu") else device_type

    torch.autocast.__init__ = on_cpu
    torch.is_autocast_enabled = lambda device_type="cuda": is_enabled(side(device_type))
    torch.get_autocast_dtype = lambda device_type: dtype_for(side(device_type))
    torch.get_autocast_gpu_dtype = lambda: dtype_for(side("cuda"))


def _always(answer: object) -> Callable[..., Any]:
    return lambda *args, **keywords: answer


def _for_program(real: Callable[..., Any], pretended: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that calls `real` if torch is the caller, and otherwise `pretended`.

    The program then sees a GPU, while torch's own code sees none and stays on the CPU.
    """

    @wraps(real)
    def chosen(*args: Any, **keywords: Any) -> Any:
        is_torch = placement.is_torchs(sys._getframe(1))  # pyright: ignore[reportPrivateUsage]
        return (real if is_torch else pretended)(*args, **keywords)

    return chosen


def _properties(target: Target) -> SimpleNamespace:
    known, (major, minor) = device_properties(target), target.version
    shared = ("per_block", "per_block_optin", "per_multiprocessor")
    return SimpleNamespace(
        name=rocm.device_name(target),
        uuid=_Uuid(),
        pci_domain_id=0,
        pci_bus_id=0,
        pci_device_id=0,
        gcnArchName=target.arch,
        major=major,
        minor=minor,
        warp_size=target.lanes,
        multi_processor_count=target.units,
        max_threads_per_block=target.max_workgroup_warps * target.lanes,
        max_threads_per_multi_processor=known["max_threads_per_sm"],
        regs_per_multiprocessor=known["max_num_regs"],
        clock_rate=known["sm_clock_rate"],
        memory_clock_rate=known["mem_clock_rate"],
        memory_bus_width=known["mem_bus_width"],
        total_memory=rocm.memory_bytes(),
        L2_cache_size=_L2_BYTES,
        is_integrated=0,
        is_multi_gpu_board=0,
        **{f"shared_memory_{scope}": target.lds_bytes for scope in shared},
    )
