"""Proves that a kernel uses no byte that a masked copy with no `other` left as it was.

One element is followed backwards from each use, such as a store, through the tensor ops and LDS to
the write that gave it its value. The search keeps the condition under which all that happens.

check       which copies need the proof, and what is reported
flows       which values may hold old data, and where they are used
elements    which elements of an operand an element of a result depends on
places      which element of a buffer an access through a view touches
loops       the values of a loop's counters in a given iteration
leads       what an element was before one op
search      carries leads through branches and loops
"""
