"""The dumps of tests/corpus, and their kernels. `python -m tools.corpus` regenerates the dumps."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
CORPUS = ROOT / "tests" / "corpus"


def dumps(group: str = "core") -> list[Path]:
    """Return the dumps of one folder: core, cases, extra, cdna/gfx950 or cdna/gfx942."""
    return sorted((CORPUS / group).glob("*.ttgir"))


def cdna_dumps() -> list[Path]:
    return dumps("cdna/gfx950") + dumps("cdna/gfx942")


def dump(name: str) -> Path:
    """Return the dump with this name, whichever folder holds it. A CDNA one is `gfx950/NAME`."""
    (path,) = CORPUS.glob(f"*/{name}.ttgir")
    return path
