// RUN: gfxlds-opt %s -p lds-pipeline --no-locations | FileCheck %s
// RUN: gfxlds-opt %s --allocate-lds --select-lds-instructions | gfxlds-opt --lower-to-isa --print-op-generic | gfxlds-opt --no-locations | FileCheck %s
// RUN: gfxlds-opt %s --lds-pipeline --no-locations | FileCheck %s

#regs = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [8, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#mma = #ttg.amd_mfma<{version = 4, warpsPerCTA = [2, 2], instrShape = [16, 16, 32], isTransposed = true}>
#swizzled = #ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}>
!tile = !ttg.memdesc<64x64xf16, #swizzled, #ttg.shared_memory, mutable>
!pointers = tensor<64x64x!tt.ptr<f16>, #regs>
!rhs = tensor<64x64xf16, #ttg.dot_op<{opIdx = 1, parent = #mma, kWidth = 8}>>

module attributes {"ttg.num-ctas" = 1 : i32, "ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx950", "ttg.threads-per-warp" = 64 : i32} {
  // CHECK-LABEL: @buffer
  // CHECK-COUNT-2: gfx950.ds_bpermute_b32 {{.*}} : !gfx950.vgpr<1>
  // CHECK-NEXT: gfx950.s_waitcnt_lgkmcnt 0
  // CHECK-COUNT-2: gfx950.buffer_load_dwordx4_lds %{{.*}}, %base :
  // CHECK-NEXT: gfx950.asyncmark
  // CHECK-NEXT: gfx950.s_waitcnt_vmcnt 0
  // CHECK-COUNT-8: gfx950.ds_read_b64_tr_b16
  // CHECK-NOT: gfx950.ds_read_b64_tr_b16
  tt.func @buffer(%base: !tt.ptr<f16>, %at: tensor<64x64xi32, #regs>, %m: !tile) -> !rhs {
    %0 = amdg.buffer_load_to_local %base[%at] into %m {contiguity = 8 : i32} : !tt.ptr<f16>[tensor<64x64xi32, #regs>] -> <64x64xf16, #swizzled, #ttg.shared_memory, mutable>
    %1 = ttg.async_commit_group
    %2 = ttg.async_wait {num = 0 : i32}
    %3 = ttg.local_load %m : !tile -> !rhs
    tt.return %3 : !rhs
  }

  // The mask is traded with the pointers; `other` goes straight to its swizzled place.
  // CHECK-LABEL: @masked
  // CHECK-COUNT-2: gfx950.ds_bpermute_b32 {{.*}} : !gfx950.vgpr<2>
  // CHECK-NOT: gfx950.ds_bpermute_b32 {{.*}} : !gfx950.vgpr<2>
  // CHECK-COUNT-2: gfx950.ds_bpermute_b32 {{.*}} : !gfx950.vgpr<1>
  // CHECK-NOT: gfx950.ds_bpermute_b32
  // CHECK-COUNT-2: gfx950.global_load_lds_dwordx4 {{.*}} exec:
  // CHECK-NOT: gfx950.global_load_lds_dwordx4
  // CHECK-COUNT-2: gfx950.ds_write_b128 {{.*}} exec:
  // CHECK-NOT: gfx950.ds_write_b128
  tt.func @masked(%p: !pointers, %on: tensor<64x64xi1, #regs>, %x: tensor<64x64xf16, #regs>, %m: !tile) {
    %0 = ttg.async_copy_global_to_local %p, %m mask %on other %x {contiguity = 8 : i32} : !pointers -> !tile
    tt.return
  }
}
