"""The happens-before model that `verify`, `report` and `run` use to find races and deadlocks.

The input is a *trace*: the list of steps that a group of warps takes, with loops unrolled and
addresses known. A step is a memory access or a synchronisation, such as a wait or a barrier.

Two accesses *race* if they touch the same bytes, one of them writes, and neither happens before
the other. An access happens before another only if the second one's warp *knows* that the first
has finished. Issuing an access does not finish it, and a warp gains that knowledge in two stages:

1. It learns that its own access has finished by waiting for it. Each kind of instruction has a
   queue, which finishes in order, so a wait with a count of n covers all but the last n.
2. It passes what it knows to other warps at a barrier, or by arriving at an mbarrier on which
   they wait. Most barriers first wait for DS instructions, but none waits for a copy.

Here is a ring buffer, in which each warp copies part of a tile and then reads all of it:

    copy -> slot 0      number 1 in the warp's TENSOR queue
    copy -> slot 1      number 2
    wait, count 1       each warp knows that its own copy 1 has finished
    barrier             each warp knows that every warp's copy 1 has finished
    load <- slot 0      safe; without the wait or the barrier, it would race with copy 1
    load <- slot 1      a race, since no warp knows that copy 2 has finished

What a warp knows is a vector clock: for each queue, how many of its accesses have finished. Warps
that take the same steps form a *cohort*, and share one clock. `schedule.play` runs each cohort
until it blocks, and compares each new access with the earlier ones that the clock does not cover.
Clocks record only what synchronisation guarantees, so one run stands for every interleaving. If
all the remaining warps wait on mbarriers whose phases cannot end, the trace deadlocks.

trace      the kinds of step, and `WarpTrace`, which lists them
steps      builds the steps that do not depend on run-time values
clocks     cohorts, and their queues and clocks
mbarriers  what a wait on an mbarrier guarantees
schedule   `play`, which finds races and deadlocks
cluster    finds races in global memory between the workgroups of a cluster
snapshots  a finite summary of a schedule's state, from which the prover resumes it
faults     the records of faults, and the check for accesses to the wrong buffer
witness    turns a fault into a diagnostic
"""
