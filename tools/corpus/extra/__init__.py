"""Kernels that reach the ops the core ones do not: tests/corpus/extra."""
