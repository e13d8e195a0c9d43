"""Stands in for the parts of ROCm that libraries ask about the GPU.

Those are a few commands, such as `rocminfo`, and the Python module `amdsmi`.
"""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from gfxlds.capture.journal import Settings, settings
from gfxlds.capture.placement import is_torchs
from gfxlds.target import Target, target_named

VERSION = "7.0.0"
"""A placeholder for the version of HIP and of ROCm, on which nothing in gfxlds depends."""
UUID = "00000000-0000-0000-0000-000000000000"


def device_name(target: Target) -> str:
    return f"AMD {target.name}"


def memory_bytes() -> int:
    """Return the size of the GPU's memory, which is the host's, since the tensors lie there."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def with_commands(given: Settings) -> dict[str, str]:
    """Write the commands to a temporary folder, and return an environment that has them on PATH."""
    environment, target = given.environment(), target_named(given.target)
    outputs = {"rocminfo": _rocminfo(target)}
    outputs |= dict.fromkeys(("rocm_agent_enumerator", "amdgpu-arch", "offload-arch"), target.name)
    path = environment.get("PATH", os.defpath)
    homes = environment.get("ROCM_HOME"), environment.get("ROCM_PATH"), "/opt/rocm"
    places = os.pathsep.join([path, *(f"{home}/bin" for home in homes if home)])
    if not shutil.which("hipconfig", path=places):  # a real one needs no GPU, and builds rely on it
        outputs["hipconfig"] = VERSION
    (commands := Path(given.folder, "bin")).mkdir(exist_ok=True)
    for name, output in outputs.items():
        (commands / name).write_text(f"#!/bin/sh\nprintf '%s\\n' {shlex.quote(output)}\n")
        (commands / name).chmod(0o700)
    return {**environment, "PATH": f"{commands}{os.pathsep}{path}"}


def _rocminfo(target: Target) -> str:
    """Return the lines of `rocminfo`'s output that libraries read, for one GPU."""
    fields = {
        "Name": target.name,
        "Uuid": "GPU-XX",  # as for a GPU that has none
        "Marketing Name": device_name(target),
        "Vendor Name": "AMD",
        "Device Type": "GPU",
        "Max Clock Freq. (MHz)": target.peak_mhz,
        "Compute Unit": target.units,
        "SIMDs per CU": target.simds,
        "Wavefront Size": target.lanes,
        "Workgroup Max Size": target.max_workgroup_warps * target.lanes,
        "Max Waves Per CU": target.max_warps,
    }
    lines = [f"  {f'{name}:':<25}{value}" for name, value in fields.items()]
    isa = f"      {'Name:':<25}amdgcn-amd-amdhsa--{target.name}"
    return "\n".join(["*******", "Agent 1", "*******", *lines, "  ISA Info:", "    ISA 1", isa])


def set_up(amdsmi: Any) -> None:
    """Fill an empty module with the functions of `amdsmi` by which vLLM finds and names its GPU."""
    target = target_named(settings().target)
    asic = {
        "market_name": device_name(target),
        "device_id": "0x0",
        "target_graphics_version": target.name,
        "num_compute_units": target.units,
    }

    def get_processor_handles() -> list[int]:
        is_torch = is_torchs(sys._getframe(1))  # pyright: ignore[reportPrivateUsage]
        return [] if is_torch else [0]

    def always(answer: object) -> Any:
        return lambda *args: answer

    vars(amdsmi).update(
        AmdSmiException=type("AmdSmiException", (Exception,), {}),
        AmdSmiMemoryType=type("AmdSmiMemoryType", (), {"VRAM": 0}),
        amdsmi_init=always(None),
        amdsmi_shut_down=always(None),
        amdsmi_get_processor_handles=get_processor_handles,
        amdsmi_get_gpu_asic_info=always(asic),
        amdsmi_get_gpu_device_uuid=always(UUID),
        amdsmi_get_gpu_memory_total=always(memory_bytes()),
        amdsmi_topo_get_link_type=always({"hops": 0, "type": 0}),
        amdsmi_topo_get_numa_node_number=always(0),
    )
