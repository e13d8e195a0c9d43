"""Proves a kernel's synchronisation for every input, or finds inputs that show a fault.

The kernel is first reduced to a `symbolic.Program`. Read `check` and `prover`, and then:

happens_before    the model of what orders accesses, which `run` shares
op_steps          the model's steps for each op
questions         what decides those steps: slots, predicates and phases
demands           how exactly each counter must be known to answer them
control           a finite automaton that has every path of one group of warps
search            the state space: automata and happens-before snapshots together
features          the quantities that loop invariants are about
invariants        the search with a solver, which removes impossible paths
counterexamples   finds the inputs that lead to a suspected fault
replay            runs the automaton on given inputs
sizes             which arguments are sizes, and how large they must be
premises          what a proof may assume of the inputs
loops             the program's loops, with their counters
findings          a fault with its witness, as it is reported
calls             names an op by its Python line and its Gluon call

Four packages build on these, and each says how to read it:

fixes             finds each cause of a failure, and a fix with which the kernel is proved
global_memory     proves that no warp loads from global memory what another may still be storing
masked_copies     proves that the old data which a masked copy leaves in LDS is never used
older_lowering    finds the copies that an older Triton lowers in a way that no proof follows
relaxation        finds the waits and barriers that a proved kernel can do without
"""
