"""Triton's AllocationAnalysis: the LDS buffers of each function, and their offsets.

A function's buffers are its frame. `inlining` and `liveness` say when buffers live, `buffers` lists
them, and `placement` places them with `gfxlds.allocation`.
"""
