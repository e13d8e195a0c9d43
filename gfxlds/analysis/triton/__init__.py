"""Predictions of the decisions that Triton makes about LDS as it lowers TTGIR.

module        predicts                                  in Triton
cfg           the function that the allocator sees      scf-to-cf, the inliner, the canonicalizer
frames        when buffers live, and where they go      AllocationAnalysis
scratch       the LDS that an op borrows                the scratch-size functions of the allocator
axis_info     how wide a global access can be           AxisInfoAnalysis
wait_counts   what a wait leaves in flight              UpdateAsyncWaitCount
copies        what each copy moves                      the lowering of copies to LLVM
events        each op's accesses and instructions       the lowering of loads and stores to LLVM

`pricing` sums the cost of an op's events, and `early_dumps` recognises unfinished IR.
Barriers are predicted by the package `analysis.membar`.
"""
