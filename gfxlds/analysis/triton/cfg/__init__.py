"""A function's control-flow graph, as Triton's allocator and barrier analysis see it.

By then Triton has run scf-to-cf, the inliner and the canonicalizer, and each of these can change
a lifetime or a barrier. `flatten` and `simplify` do the same to a light copy of the function, so
that the user's IR stays as it came.
"""
