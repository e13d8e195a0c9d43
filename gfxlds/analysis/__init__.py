"""Facts about the IR that the passes and the report build on.

traversal, flow, calls, loops           the shape of the code
integers, first_iteration, contiguity   what its integers and pointers are
aliases, routes                         where a memdesc points
accesses, copies, scratch, waits        what each op asks of LDS
cfg, frames                             when buffers live, and where they go
offsets, choices                        the attributes that hold the passes' decisions

Writing those attributes is the only change that anything here makes to the IR.
"""
