"""Finds the causes of a kernel's faults, and for each a fix with which the kernel is proved.

causes      sorts the faults that the search met into independent causes
search      tries the cheapest edits first, until the kernel is proved
trials      an edited copy of the kernel, as Triton would compile it
edits       each kind of edit: how it changes the IR, and how it is told to the user
editor      the copy of the IR that edits change
formulas    the integer expressions that edits give to slots and phases
waits       proposes edits to waits, commits and barriers
mbarriers   proposes edits to counts, phases and arrivals
rings       proposes edits to slot indices and ring sizes
tiles       finds the tiles that are lost or read twice, which show a wrong slot index
"""
