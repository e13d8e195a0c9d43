"""Finds the synchronisation that a proved kernel can do without: strict waits and barriers.

Each change is tried on the graph of the kernel's proof, and is kept only if the kernel stays safe.
Read the modules in this order:

relax              makes the three kinds of change in turn, so that they are safe together
variants           checks a proved kernel again after a change, without a solver
looser_waits       the first kind: the highest safe count of each wait that the author wrote
written_barriers   the second kind: the author's barriers that can be deleted
inserted_barriers  the third kind: the barriers that Triton inserts although no race needs them
global_order       the waits and barriers that must stay, because they may order global memory
in_flight          the copies that may be in flight at each wait
fresh_proofs       proves higher counts with the solver, where `variants` cannot
lowered_waits      stands apart: the waits that Triton makes stricter than they were written
"""
