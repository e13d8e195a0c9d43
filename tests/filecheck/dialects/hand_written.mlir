// RUN: gfxlds-opt %s | FileCheck %s

// No module, no target, aliases after their uses, free spacing and fields in any order.
// The counts of warps and workgroups come from the encodings.

// CHECK: #two_warps = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [2], order = [0]}>
// CHECK-NOT: #unused
// CHECK: module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 2 : i32} {
// CHECK: tt.func @reads(%buffer: !ttg.memdesc<64xf32, #shared, #smem>)
// CHECK-NEXT: %x = ttg.local_load %buffer : !ttg.memdesc<64xf32, #shared, #smem> -> tensor<64xf32, #two_warps>
tt.func @reads(%buffer : !ttg.memdesc<64 x f32, #ttg.swizzled_shared<{vec=1,perPhase=1,maxPhase=1,order=[0]}>, #ttg.shared_memory>) {
  %x=ttg.local_load %buffer
      : <64xf32, #ttg.swizzled_shared<{vec=1,perPhase=1,maxPhase=1,order=[0]}>, #ttg.shared_memory> // a comment
      ->tensor<64xf32,#two_warps>
  tt.return
}

// CHECK: tt.func @clauses
// CHECK-NEXT: %0 = amdg.update_tensor_descriptor %desc add_offsets = [%n] pred = %n :
// CHECK-NEXT: arith.constant dense<[1.000000e+00, 0x7C00]> : tensor<2xf16>
// CHECK-NEXT: arith.constant 0x7C00 : f16
tt.func @clauses(%desc: !tt.tensordesc<64xf32>, %n: i32) {
  amdg.update_tensor_descriptor %desc pred=%n add_offsets=[%n] : !tt.tensordesc<64xf32>
  %packed = arith.constant dense<"0x003C007C"> : tensor<2xf16>
  %too_large = arith.constant 1.0e10 : f16
  tt.return
}

#two_warps = #ttg.blocked<{order=[0], warpsPerCTA=[2],
                           threadsPerWarp=[32], sizePerThread=[1]}>
#unused = #ttg.swizzled_shared<{vec = 2, perPhase = 1, maxPhase = 1, order = [0]}>
