"""Proves that a kernel uses no byte that a masked copy with no `other` left as it was.

One element is followed backwards from each use, such as a store, through the tensor ops and LDS to
the write that gave it its value. A *lead* is the state of that search at one point: what holds the
element there, and the condition under which it goes on to be used.

The search runs twice. First it over-approximates, and so misses no use. If it finds one, it runs
again and keeps only the uses that do happen, to get a witness. Read the modules in this order:

check       the entry point: which copies need the proof, and what is reported
flows       which values may hold old data, and where they are used
search      carries leads backwards through branches and loops
leads       carries a lead backwards over one op
elements    which elements of an operand an element of a result depends on
places      which element of a buffer an access through a view touches
loops       the values of a loop's counters in a given iteration
"""
