"""The error about a kernel that needs too much LDS, and the values with which it would fit.

`stages` knows the rings that Triton's pipeliner makes, and `tiles` finds the block sizes. `fixes`
tries other values through the allocator, and `error` words the diagnostic.
"""
