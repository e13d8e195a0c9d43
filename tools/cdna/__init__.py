"""gfxlds against Triton on gfx950 and gfx942: `python -m tools.cdna`."""
