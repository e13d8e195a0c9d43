"""What tests of every kind share: the dumps, and the size of seeded sweeps."""

import importlib.util
import os
from contextlib import contextmanager

import pytest
from msgspec.structs import force_setattr

from tools.corpus import CORPUS, ROOT, cdna_dumps, dump, dumps

__all__ = ["CORPUS", "HAS_TRITON", "ROOT", "cdna_dumps", "dump", "dumps", "needs_triton", "sweep"]

FIRST_COMMAND = "gfxlds report examples/naive_gemm.ttgir"
"""What the README runs first, after it has installed gfxlds."""
HAS_TRITON = importlib.util.find_spec("triton") is not None
needs_triton = pytest.mark.skipif(not HAS_TRITON, reason="needs the `oracle` extra")


def sweep(quick, full):
    """Return how many seeds a random sweep tries: all of them under GFXLDS_FULL=1."""
    return full if os.environ.get("GFXLDS_FULL") == "1" else quick


@contextmanager
def planted(value, field, wrong):
    """Give a field of a frozen `Struct` another value for a while."""
    right = getattr(value, field)
    force_setattr(value, field, wrong)
    try:
        yield
    finally:
        force_setattr(value, field, right)
