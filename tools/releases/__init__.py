"""Compares gfxlds with whichever release of Triton is installed."""
