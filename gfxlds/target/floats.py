"""How narrow floats convert, on the chip or in the code that Triton emits in its place.

Types go by their MLIR names. docs/hardware.md has the sources.
"""

from __future__ import annotations

from dataclasses import dataclass

OCP_FP8 = ("f8E4M3FN", "f8E5M2")
FNUZ_FP8 = ("f8E4M3FNUZ", "f8E5M2FNUZ")


@dataclass(frozen=True)
class FloatRules:
    """Where the chips differ in what a conversion gives."""

    infinity_saturates_in: tuple[str, ...] = ()
    """The fp8 types in which infinity becomes the largest number. In the others it becomes NaN."""
    clamped_by_mode: tuple[str, ...] = ("f16",)
    """The 16-bit types whose overflows saturate while the mode bit FP16_OVFL is set."""
    narrows_ocp_in_software: bool = False
    """Triton's code for that turns an f16 between 464 and 480 into e4m3's NaN."""
    widens_ocp_in_software: bool = False
    """Triton's code for that reads an fp8 NaN or infinity as a number, if the result is bf16."""
