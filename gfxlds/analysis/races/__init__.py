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
calls             names an op by its Python line and its Gluon call
masked_copies     a proof of its own, that no old data which a masked copy leaves is used
fixes             finds each cause of a failure, and a fix with which the kernel is proved
variants          checks a proved kernel again, with a change
global_memory     the same verdict for a load of what another warp stored to global memory
relaxation        what a proved kernel can do without, which the next three find
looser_waits      the highest safe count of each wait
written_barriers  the author's barriers that can be deleted
needless          Triton's barriers that a proof does not need
fresh_proofs      proves looser waits with the solver, where `variants` cannot
in_flight         the copies that may be in flight at each wait
global_order      the copies and barriers on which global accesses may rely
lowered_waits     the waits that Triton makes stricter than they were written
"""
