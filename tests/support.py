"""What tests of every kind share: the dumps, and the size of seeded sweeps."""

import importlib.util
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CORPUS = ROOT / "tests" / "corpus"

HAS_TRITON = importlib.util.find_spec("triton") is not None
needs_triton = pytest.mark.skipif(not HAS_TRITON, reason="needs the `oracle` extra")


def sweep(quick, full):
    """How many seeds a random sweep tries: all of them under GFXLDS_FULL=1."""
    return full if os.environ.get("GFXLDS_FULL") == "1" else quick


def dumps(group="core"):
    """The dumps of one folder of the corpus: core, cases, extra, cdna/gfx950 or cdna/gfx942."""
    return sorted((CORPUS / group).glob("*.ttgir"))


def cdna_dumps():
    return dumps("cdna/gfx950") + dumps("cdna/gfx942")


def dump(name):
    """The corpus dump with this name, whichever folder holds it. A CDNA one is `gfx950/NAME`."""
    (path,) = CORPUS.glob(f"*/{name}.ttgir")
    return path
