"""Makes Inductor, the compiler of `torch.compile`, generate Triton kernels for the absent chip.

Its graphs were traced on the CPU (see `dynamo`), but it is told that every tensor is on the GPU.
The code that it generates then launches its kernels through `session`, like any other program.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from importlib import import_module
from math import inf
from pathlib import Path
from typing import Any

from gfxlds.capture import placement
from gfxlds.capture.journal import settings
from gfxlds.support.captures import digest

_CONFIG = {
    # These need the GPU's runtime.
    "use_static_cuda_launcher": False,
    "triton.cudagraphs": False,
    "cpp_wrapper": False,
    # Kernels must be compiled one at a time, by the process that launches them.
    "compile_threads": 1,
    "autotune_in_subproc": False,
    "precompilation_timeout_seconds": 0,
    # These decide by timing.
    "benchmark_epilogue_fusion": False,
    "benchmark_fusion": False,
    "benchmark_combo_kernel": False,
    "coordinate_descent_tuning": False,
    "shape_padding": False,
    "triton.multi_kernel": 0,
    # These would print a config's place as if it were a time.
    "autotune_num_choices_displayed": 0,
    "max_autotune_report_choices_stats": False,
    # Nothing is cached, here or on a server.
    "fx_graph_cache": False,
    "fx_graph_remote_cache": False,
    "autotune_local_cache": False,
    "autotune_remote_cache": False,
    "bundled_autotune_remote_cache": False,
}
_AUTOGRAD_CONFIG = {
    "enable_autograd_cache": False,
    "enable_remote_autograd_cache": False,
    # If the backward graph fails to compile, there is then still time to run eagerly.
    "force_non_lazy_backward_lowering": True,
}


def set_up(module: Any) -> None:
    """Wrap `compile_fx`, Inductor's entry point, in its freshly imported module."""
    torch: Any = import_module("torch")
    compile_fx, answers = module.compile_fx, placement.gpu_answers(torch)

    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            caller = sys._getframe(1)  # pyright: ignore[reportPrivateUsage]
            if func in answers and not placement.is_torchs(caller):
                return answers[func]
            return placement.call_on_cpu(torch, func, args, kwargs or {})

    @wraps(compile_fx)
    def compile_for_chip(graph: Any, inputs: Any, *args: Any, **keywords: Any) -> Any:
        tensors = (tensor for tensor in inputs if isinstance(tensor, torch.Tensor))
        if any(tensor.ndim and placement.is_on_host(tensor) for tensor in tensors):
            raise NotImplementedError("it takes a tensor that is not on the GPU")
        _patch_inductor(torch)
        programs_own = torch._inductor.config.patch(keywords.pop("config_patches", None) or {})
        ours = _patched(torch._inductor.config, _CONFIG)
        with programs_own, ours, _patched(torch._functorch.config, _AUTOGRAD_CONFIG), Mode():
            return compile_fx(graph, inputs, *args, **keywords)

    module.compile_fx = compile_for_chip


def _patched(config: Any, options: dict[str, Any]) -> Any:
    """Return a context that sets those of the options that this version of torch has."""
    return config.patch({name: value for name, value in options.items() if name in config._config})


@cache
def _patch_inductor(torch: Any) -> None:
    import_module("triton")  # without it, there is nothing to capture
    _lower_for_gpu(torch)
    _rank_configs()
    _keep_sources()
    # What the generated code calls.
    helpers: Any = import_module("torch._inductor.runtime.triton_helpers")
    helpers.set_driver_to_gpu = lambda: None
    guards = torch._C._dynamo.guards
    guards._empty_strided_cuda = guards._empty_strided_cpu


def _lower_for_gpu(torch: Any) -> None:
    """Make the ops that name a device, such as `torch.full`, name the GPU as they are lowered."""
    lowering = import_module("torch._inductor.graph").GraphLowering
    lower, gpu = lowering.call_function, torch.device("cuda", 0)

    def on_gpu(value: Any) -> Any:
        return gpu if isinstance(value, torch.device) and value.type == "cpu" else value

    def lower_on_gpu(self: Any, target: Any, args: Any, kwargs: Any) -> Any:
        kwargs = {name: on_gpu(value) for name, value in kwargs.items()}
        return lower(self, target, tuple(map(on_gpu, args)), kwargs)

    lowering.call_function = lower_on_gpu


def _rank_configs() -> None:
    """Make Inductor's two autotuners rank their configs, as Triton's does in `autotuning`."""
    from gfxlds.capture.autotuning import config_label, rank_trials

    tuner = import_module("torch._inductor.runtime.triton_heuristics").CachingAutotuner
    selection = import_module("torch._inductor.select_algorithm")
    selector = selection.AlgorithmSelectorCache
    time_choices = selector.benchmark_choices

    def call_once(function: Callable[[], object], *args: Any, **keywords: Any) -> float:
        function()
        return 1.0  # any finite time says that the launch worked

    def rank_launchers(self: Any, *args: Any, **keywords: Any) -> dict[Any, float]:
        def can_launch(launcher: Any) -> bool:
            return self.bench(launcher, *args, **keywords) < inf

        trials = [
            (config_label(launcher.config), partial(can_launch, launcher))
            for launcher in self.launchers
        ]
        name = self.inductor_meta.get("kernel_name", self.fn.__name__)
        return dict(zip(self.launchers, rank_trials(name, trials, settings())))

    def rank_choices(choices: Any, *args: Any, **keywords: Any) -> dict[Any, float]:
        """Rank a template's configs. A library's routine, such as for a matmul, comes last."""

        def can_launch(choice: Any) -> bool:
            return time_choices([choice], *args, **keywords)[choice] < inf

        places = dict.fromkeys(choices, len(choices) + 1.0)
        if templates := [c for c in choices if isinstance(c, selection.TritonTemplateCaller)]:
            trials = [(c.description.replace(",", ""), partial(can_launch, c)) for c in templates]
            name = templates[0].name.rpartition("_")[0]
            places.update(zip(templates, rank_trials(name, trials, settings())))
        return places

    import_module("torch._inductor.runtime.benchmarking").benchmarker.benchmark_gpu = call_once
    tuner.benchmark_all_configs = rank_launchers
    selector.benchmark_choices = staticmethod(rank_choices)


def _keep_sources() -> None:
    """Make Inductor load each kernel from the output folder, so that its lines can be quoted."""
    code_cache = import_module("torch._inductor.codecache").PyCodeCache
    load, drafts = code_cache.load_by_key_path, Path(settings().drafts or "")

    def keep_and_load(key: str, path: str, *args: Any, **keywords: Any) -> Any:
        source = Path(path).read_bytes()
        if b"@triton.jit" in source and b"async_compile" not in source:  # a kernel's own file
            kept = drafts.with_name("inductor") / f"{digest(source)[:12]}.py"
            if not kept.exists():
                for folder in (drafts, kept.parent):
                    folder.mkdir(parents=True, exist_ok=True)
                (draft := drafts / f"{os.getpid()}.py").write_bytes(source)
                draft.replace(kept)
            path = str(kept)
        return load(key, path, *args, **keywords)

    code_cache.load_by_key_path = staticmethod(keep_and_load)
