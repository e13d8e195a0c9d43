"""Executes the pseudo-ISA with numpy, one op at a time, for all warps and lanes at once.

`run` moves real bytes on it. `verify` moves tags instead, which name the element of each byte.
Read it in this order:

1. `machine`: the state of a cluster, its warps and their registers. It is built on `lds`,
   `global_memory`, `spread` (which register holds which element), `dtypes` and `faults`.
   Global memory holds the user's `host_arrays`, and moves `patterns` of their bytes.
2. `dispatch`: finds an op's handler in `instructions`, `copies` or `barriers`.
3. `exchange`: how transposed loads move data between lanes.
4. `recording` and `replay`: record a sequence of ops once, so that `run` can repeat it quickly.
"""
