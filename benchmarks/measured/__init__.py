"""Scores `gfxlds.estimate` against other people's measurements of GEMMs.

gemm     a plain Triton GEMM, and its builds
tables   reads the measurements, and pairs each problem with the configs that compete for it
scores   the figures for one table
"""
