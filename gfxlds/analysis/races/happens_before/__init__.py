"""The one happens-before model, which `verify`, `report` and `run` all use.

trace       what the warps of one program do, as a list of steps
steps       the steps that follow from an op's text alone
clocks      what each warp knows to be finished
schedule    plays a trace, and finds the accesses that nothing orders
history     the order in which the steps were played
mbarriers   which arrivals a wait can rely on
ownership   accesses that leave their buffer, or meet another's data
faults      what was found
witness     a fault in words, with its fix
"""
