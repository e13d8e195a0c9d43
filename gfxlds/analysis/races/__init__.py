"""Checks a kernel's synchronisation without input data, by tracing it for sample arguments.

relevance        finds the ops and values that affect synchronisation
scenarios        chooses arguments that reuse every ring slot and take every branch
interpreter      executes the relevant ops for one choice of arguments
recorder         turns the executed ops into a trace
happens_before   finds the races and deadlocks in a trace
check            runs all of these, and lists the errors, the warnings and what went unchecked
needless         finds the barriers that no trace needs
"""
