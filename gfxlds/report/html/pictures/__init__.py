"""The JSON data from which the HTML report's scripts draw their diagrams.

The data holds the bases of the layouts, and the scripts compute the addresses from them.

common      links to the pictures, buffer names, and other shared helpers
accesses    the lanes, elements and banks of each instruction
dots        the warps that compute a dot's result, and the partitions of its operands
buffers     the LDS map, and the allocator's steps
timelines   the order of copies, waits and barriers, and the races among them
"""
