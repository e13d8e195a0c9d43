"""Proves that no warp loads from global memory what another may still be storing.

Only stores and loads of one program through one pointer argument are compared. For each store,
dataflow finds the loads that it may reach with nothing to order them. For each such pair, the
addresses and the layouts decide whether two different warps can touch one element. A plain
store that follows a copy from LDS is treated as a load.

A *pair* is a store and a load that may be unordered. An *overlap* is one element of each side
of a pair, whose addresses may be equal. Read the modules in this order:

check        the entry point: the verdict, with a fix for each race
search       finds the overlaps, and asks the solver and the prover about those that remain
pairs        the loads that each store reaches unordered, and under which conditions
steps        the waits and barriers that order global stores
loops        what is known of a loop's variables in a given iteration
accesses     the address, the mask and the warp of each element of a load or a store
overlap      rules out the common overlaps without a solver
strides      when two addresses with run-time strides are equal
witnesses    finds inputs for an overlap, and replays them
interpreter  computes the addresses for those inputs
"""
