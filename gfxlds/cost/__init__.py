"""The cost model: from the byte addresses of DS instructions to conflicts and cycles.

The model assumes lockstep: all warps of a workgroup issue each instruction together. It counts
two kinds of conflict.

- A *bank conflict* is within a warp. LDS serves a warp in fixed groups of lanes, and a bank
  delivers one dword in a cycle. A group takes as long as its busiest bank.
- A *partition conflict* is between warps. Each warp uses one of the LDS ports. The ports work in
  parallel, unless two of them touch the same physical partition, when they take turns.

`model.price` is the entry point. The figures are modelled, not measured.
"""
