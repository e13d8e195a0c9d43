"""Kernels for gfx950 and gfx942. A case is named `chip/name`."""
