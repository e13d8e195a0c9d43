"""GEMMs, attention and row kernels: tests/corpus/core.

These files and `common.py` are not auto-formatted: the dumps record their lines and columns.
"""
