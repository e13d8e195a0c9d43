"""Feeds the whole pipeline damaged kernels and very large ones. See docs/input.md."""
