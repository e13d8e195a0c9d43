"""The data behind the pictures. It holds the layouts' bases: the script computes the addresses.

common     names, shared records, and how a place becomes an address
accesses   each instruction's lanes, elements and banks
dots       warps over a dot's result, and the partitions of its operands
operands   the loads that a dot's operand comes from
buffers    the LDS map, and the allocator's steps
timelines  copies, waits and barriers, with the races among them
steps      how a timeline shows one step
"""
