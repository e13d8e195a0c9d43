"""The search for a `triton.jit` kernel's launch options, behind `tune --launch-options`."""
