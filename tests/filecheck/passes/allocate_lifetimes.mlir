// RUN: gfxlds-opt %s --allocate-lds --no-locations | FileCheck %s

#shared = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
#blocked = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
!Big = !ttg.memdesc<512xi32, #shared, #ttg.shared_memory, mutable>
!Small = !ttg.memdesc<256xi32, #shared, #ttg.shared_memory, mutable>
!Data = tensor<256xi32, #blocked>
!Ring = !ttg.memdesc<2x256xi32, #shared, #ttg.shared_memory, mutable>
!Fixed = !ttg.memdesc<256xi32, #shared, #ttg.shared_memory>

// The module takes what its largest function does.
// CHECK: ttg.shared = 5120 : i32
module attributes {"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32, ttg.target = "hip:gfx1250"} {

// CHECK-LABEL: @one_after_another
tt.func @one_after_another(%x: !Data) {
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
  %a = ttg.local_alloc : () -> !Big
  ttg.local_dealloc %a : !Big
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
  %b = ttg.local_alloc {allocation.offset = 4096 : i32} : () -> !Small
  ttg.local_store %x, %b : !Data -> !Small
  tt.return
}

// CHECK-LABEL: @aligned
tt.func @aligned() {
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 4096 : i32
  %a = ttg.local_alloc {alignment = 4096 : i32} : () -> !Small
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
  %b = ttg.local_alloc : () -> !Big
  ttg.local_dealloc %a : !Small
  ttg.local_dealloc %b : !Big
  tt.return
}

// The next iteration uses %outer again, so %inner cannot take its place.
// CHECK-LABEL: @live_through_a_loop
tt.func @live_through_a_loop(%x: !Data, %n: i32) {
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 2048 : i32
  %outer = ttg.local_alloc : () -> !Small
  scf.for %i = %n to %n step %n : i32 {
    ttg.local_store %x, %outer : !Data -> !Small
    // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
    %inner = ttg.local_alloc : () -> !Big
    ttg.local_dealloc %inner : !Big
  }
  tt.return
}

// An `if` is branches by then: a buffer that only the first arm uses is free in the second.
// CHECK-LABEL: @free_in_the_other_arm
tt.func @free_in_the_other_arm(%x: !Data, %c: i1) {
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
  %a = ttg.local_alloc : () -> !Small
  scf.if %c {
    ttg.local_store %x, %a : !Data -> !Small
  } else {
    // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
    %b = ttg.local_alloc : () -> !Big
    ttg.local_dealloc %b : !Big
  }
  tt.return
}

// CHECK-LABEL: @kept_by_a_selected_view
tt.func @kept_by_a_selected_view(%x: !Data, %n: i32, %c: i1, %given: !Small) {
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
  %ring = ttg.local_alloc : () -> !Ring
  %slot = ttg.memdesc_index %ring[%n] : !Ring -> !Small
  %picked = arith.select %c, %slot, %given : !Small
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 2048 : i32
  %b = ttg.local_alloc : () -> !Small
  ttg.local_store %x, %b : !Data -> !Small
  ttg.local_store %x, %picked : !Data -> !Small
  tt.return
}

// CHECK-LABEL: @dead_code
tt.func @dead_code(%x: !Data, %n: i32) {
  // CHECK: ttg.local_alloc %x {allocation.dropped} :
  %unread = ttg.local_alloc %x {allocation.offset = 64 : i32} : (!Data) -> !Small
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
  %a = ttg.local_alloc : () -> !Small
  ttg.local_store %x, %a : !Data -> !Small
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
  %b = ttg.local_alloc : () -> !Big
  ttg.local_dealloc %b : !Big
  %never = arith.constant false
  scf.if %never {
    // CHECK: ttg.local_store {{.*}} {allocation.dropped, allocation.unreachable}
    ttg.local_store %x, %a : !Data -> !Small
  }
  %unused = scf.for %i = %n to %n step %n iter_args(%sum = %x) -> (!Data) : i32 {
    // CHECK: ttg.local_load %a {allocation.dropped}
    %loaded = ttg.local_load %a : !Small -> !Data
    %next = arith.addi %sum, %loaded : !Data
    scf.yield %next : !Data
  }
  tt.return
}

// CHECK-LABEL: @folded_away
tt.func @folded_away(%x: !Data, %out: !Small) {
  // CHECK: ttg.local_alloc %x {allocation.dropped} :
  %a = ttg.local_alloc %x : (!Data) -> !Small
  %loaded = ttg.local_load %a : !Small -> !Data
  %zero = arith.constant dense<0> : !Data
  %product = arith.muli %loaded, %zero : !Data
  ttg.local_store %product, %out : !Data -> !Small
  tt.return
}

// Triton merges the arms. Apart, the second buffer would take the place of %a.
// CHECK-LABEL: @twin_arms
tt.func @twin_arms(%x: !Data, %c: i1, %given: !Big) {
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
  %a = ttg.local_alloc : () -> !Big
  scf.if %c {
    // CHECK: ttg.local_alloc {{.*}}allocation.offset = 2048 : i32
    %b = ttg.local_alloc : () -> !Small
    ttg.local_store %x, %b : !Data -> !Small
    ttg.local_dealloc %a : !Big
  } else {
    // CHECK: ttg.local_alloc {{.*}}allocation.offset = 2048 : i32
    %b = ttg.local_alloc : () -> !Small
    ttg.local_store %x, %b : !Data -> !Small
    ttg.local_dealloc %given : !Big
  }
  tt.return
}

// CHECK-LABEL: @copy_of_an_immutable_buffer
tt.func @copy_of_an_immutable_buffer(%x: !Data, %out: !Small) {
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 0 : i32
  %a = ttg.local_alloc %x : (!Data) -> !Fixed
  %loaded = ttg.local_load %a : !Fixed -> !Data
  // CHECK: ttg.local_alloc %loaded {allocation.dropped, allocation.offset = 0 : i32}
  %copy = ttg.local_alloc %loaded : (!Data) -> !Fixed
  // CHECK: ttg.local_alloc {{.*}}allocation.offset = 1024 : i32
  %b = ttg.local_alloc : () -> !Small
  %again = ttg.local_load %copy : !Fixed -> !Data
  ttg.local_store %again, %b : !Data -> !Small
  tt.return
}
}
