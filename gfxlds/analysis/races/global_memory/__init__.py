"""Proves that no warp loads from global memory what another may still be storing.

Only stores and loads of one program through one pointer argument are compared. For each store,
dataflow finds the loads that it may reach with nothing to order them. For each such pair, the
addresses and the layouts decide whether two different warps can touch one element. A plain
store that follows a copy from LDS is treated as a load.

accesses     the address, the mask and the warp of each element of a load or a store
steps        the waits and barriers that order global stores
loops        the program's loops, with their counters as formulas of the iteration's number
pairs        the loads that each store reaches unordered, and under which conditions
strides      when two addresses with run-time strides are equal
overlap      rules out the common pairs without a solver
search       puts those together, and asks the solver and the prover about the rest
witnesses    finds inputs for a pair, and replays them
interpreter  runs the addresses on a witness
check        the verdict, with a fix for each race
"""
