// RUN: gfxlds-opt %s --allocate-lds --no-locations | FileCheck %s

#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!Big = !ttg.memdesc<512xi32, #shared, #ttg.shared_memory, mutable>
!Small = !ttg.memdesc<256xi32, #shared, #ttg.shared_memory, mutable>
!Data = tensor<256xi32, #blocked>

module attributes {"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32, ttg.target = "hip:gfx1250"} {

// Offsets in a callee count from the start of its frame.
// CHECK-LABEL: @framed
tt.func private @framed(%x: !Data) attributes {noinline = true} {
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
  %own = ttg.local_alloc : () -> !Small
  ttg.local_store %x, %own : !Data -> !Small
  tt.return
}

// An inlined one shares its caller's frame.
// CHECK-LABEL: @inlined
tt.func private @inlined(%x: !Data) {
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 2048 : i32
  %own = ttg.local_alloc : () -> !Small
  ttg.local_store %x, %own : !Data -> !Small
  tt.return
}

// CHECK-LABEL: @caller
tt.func @caller(%x: !Data) {
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
  %a = ttg.local_alloc : () -> !Big
  // CHECK: tt.call @framed(%x) {allocation.offset = 2048 : i32, allocation.size = 1024 : i32}
  tt.call @framed(%x) : (!Data) -> ()
  // CHECK: tt.call @inlined(%x) :
  tt.call @inlined(%x) : (!Data) -> ()
  ttg.local_dealloc %a : !Big
  tt.return
}

// The regions run at once. The function keeps a byte for each worker warp.
// CHECK-LABEL: @specialized
// CHECK-SAME: allocation.offset = 3072 : i32
tt.func @specialized(%n: i32, %given: !Small) {
  // CHECK: ttg.warp_specialize{{.*}}allocation.offset = 0 : i32, allocation.size = 16 : i32
  ttg.warp_specialize(%n, %given)
  default {
    // CHECK: ttg.local_alloc {{.*}}allocation.offset = 2048 : i32
    %a = ttg.local_alloc : () -> !Small
    ttg.local_dealloc %a : !Small
    ttg.warp_yield
  }
  partition0(%count: i32, %passed: !Small) num_warps(2) {
    // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
    %b = ttg.local_alloc : () -> !Big
    ttg.local_dealloc %b : !Big
    ttg.warp_return
  } : (i32, !Small) -> ()
  tt.return
}
}
