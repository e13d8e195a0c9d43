"""Checks a kernel's synchronisation with no input data, by tracing it for chosen arguments.

scalars      the values of integers and masks, where they are known
relevance    which ops and values bear on synchronisation
accesses     the steps of an op that is given a memdesc
recorder     writes a trace down
interpreter  executes those ops, for one choice of arguments
inputs       the arguments, and values as functions of them
recurrence   how soon a loop repeats itself
scenarios    arguments that wrap every ring and take every branch
limits       what a trace of LDS cannot show
check        plays the traces, and sorts what they show
needless     the barriers that guard nothing
"""
