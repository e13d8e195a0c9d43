"""A kernel's scalars and control flow as formulas, for proofs about every input.

ranges        sets of integers, each an interval with a stride
terms         formulas over the kernel's inputs and loop variables
signs         which integers a kernel expects to be negative
inputs        the symbols for arguments and loaded values, and what is assumed of them
semantics     the term that each op computes
relevance     the ops and values on which some chosen ops depend
program       a small control-flow graph of statements over terms
recurrences   what is evident of a loop-carried value
builder       adds blocks, loops and merges to a program
translation   turns a function into such a program
assumptions   reads the user's assumptions, such as `K >= 128`
allowances    limits on the solver's work
choosing      picks a small and natural launch for a witness
solver        asks z3 whether terms can hold, and for which inputs
"""
