"""Facts about a kernel, on which the passes, the report and the advice build.

kernel        `LdsKernel`, which computes the facts about one module on demand
ir            what follows from the IR alone: control flow, calls, scalars and memdescs
triton        what Triton decides: buffers and their lifetimes, copies, scratch and wait counts
membar        where Triton puts barriers
races         the static check for races and deadlocks
performance   bounds on cycles, registers and occupancy
findings      the warnings and remarks that follow from the rest

Nothing here changes the IR, except to write the attributes of `ir.decisions`.
"""
