// RUN: ROUNDTRIP
// RUN: FileCheck %s < %t.generic

module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func @strays(%flag: i1) {
    %poison = ub.poison : i32
    llvm.intr.assume %flag : i1
    gpu.barrier
    rocdl.s.barrier
    // CHECK: "rocdl.s.setprio"() <{priority = 3 : i16}>
    rocdl.s.setprio 3
    rocdl.sched.barrier none
    rocdl.sched.barrier valu|salu
    rocdl.sched.group.barrier mfma_wmma, 1, 0
    %lane = rocdl.workitem.id.x : i32
    tt.return
  }
}
