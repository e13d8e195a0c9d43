"""Runs gfxlds inside the compiles that Triton makes in a user's program.

`switch` has `enable` and `disable`, and `startup` does the same for the variable `GFXLDS`. `stages`
has the hooks that analyse and tune. `caches` and `inductor` keep tuned and untuned results apart,
in Triton and in `torch.compile`.
"""
