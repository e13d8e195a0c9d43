"""A compiler for the LDS path of AMD MI450 (gfx1250) kernels."""

__version__ = "0.1.0"
