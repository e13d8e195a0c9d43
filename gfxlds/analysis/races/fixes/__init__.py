"""Finds the causes of a kernel's faults, and for each a fix with which the kernel is proved.

A fix is a list of *edits*, such as another count for one wait. A *proposal* is a few edits that
may remove one fault, with a cost. A *trial* is a copy of the kernel with some edits applied.
Read the modules in this order:

causes      the entry point, which sorts the faults that the search met into independent causes
search      tries the cheapest proposals first, until a trial is proved
trials      makes a trial, with the barriers and the wait counts that Triton would give it
edits       each kind of edit: how it changes the IR, and how it is told to the user
editor      the copy of the IR that edits change
formulas    the integer expressions that edits give to slots and phases
waits       proposes edits to waits, commits and barriers
mbarriers   proposes edits to counts, phases and arrivals
rings       proposes edits to slot indices and ring sizes
tiles       finds the tiles that are lost or read twice, which show a wrong slot index
"""
