"""Measures gfxlds's speed, memory and gains. docs/evidence.md has the figures."""
