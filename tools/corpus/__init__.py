"""The kernels behind tests/corpus. `python -m tools.corpus` regenerates their dumps."""

from pathlib import Path

CORPUS = Path(__file__).parents[2] / "tests" / "corpus"
