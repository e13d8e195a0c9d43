"""Compiles, builds and launches kernels with Triton, which is imported only when asked for."""
