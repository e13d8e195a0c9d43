"""The kernels behind tests/corpus. `python -m tools.corpus` regenerates their dumps."""
