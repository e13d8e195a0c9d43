// Older syntax is read as the newest, which the generic form shows.
// RUN: gfxlds-opt %s --mlir-print-op-generic | gfxlds-opt | FileCheck %s

// CHECK: ctaLayout = {register = {{\[\[}}1, 0]], warp = {{\[\[}}0, 1], [2, 0]]}
#mma = #ttg.amd_wmma<{version = 3, isTranspose = true, warpsPerCTA = [2, 2], tilesPerWarp = [2, 1], instrShape = [16, 16, 32]}>
// CHECK: order = [1, 0]}>
#rows = #ttg.blocked<{sizePerThread = [1, 8], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0],
                      CTAsPerCGA = [1, 1], CTASplitNum = [1, 1], CTAOrder = [1, 0]}>
#plain = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
!buffer = !ttg.memdesc<32x64xf16, #plain, #ttg.shared_memory, mutable>
!picks = tensor<32xi32, #ttg.slice<{dim = 1, parent = #rows}>>

// CHECK: %p: !tt.ptr<f16>,
tt.func @older(%acc: tensor<64x32xf32, #mma>, %p: !tt.ptr<f16, 1>, %at: tensor<32x64xi32, #rows>, %buffer: !buffer,
               %desc: !tt.tensordesc<tensor<32x64xf16, #plain>>, %n: i32, %flag: i1, %picks: !picks) {
  // CHECK: amdg.buffer_load %p[%at] stride = %n {cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_normal>, contiguity = 8 : i32} : !tt.ptr<f16> -> tensor
  %x = amdg.buffer_load %p[%at] cacheModifier = cg stride = %n {contiguity = 8 : i32} : tensor<32x64xf16, #rows>

  // CHECK: amdg.buffer_load_to_local %p[%at] cachePolicy = #tt.cache_policy<cache_modifier = cg, eviction_policy = evict_normal> into %buffer : !tt.ptr<f16>[
  %in = amdg.buffer_load_to_local %p[%at] cacheModifier = cg into %buffer : <f16>[tensor<32x64xi32, #rows>]  -> !buffer

  // CHECK: [[PRED:%[^ ]+]] = arith.extui %flag : i1 to i32
  // CHECK: [[DESC:%[^ ]+]] = amdg.update_tensor_descriptor %desc add_offsets = [%n, %n] pred = [[PRED]] {clamp_bounds}
  // CHECK: %from36 = amdg.async_tdm_copy_global_to_local [[DESC]] into %buffer :
  %from36 = amdg.async_tdm_copy_global_to_local %desc[%n, %n] into %buffer, %flag : !tt.tensordesc<tensor<32x64xf16, #plain>> -> !buffer

  // CHECK: amdg.update_tensor_descriptor %desc add_offsets = [%n, %n] pred = %n {clamp_bounds}
  %from37 = amdg.async_tdm_copy_global_to_local %desc[%n, %n] into %buffer, %n : !tt.tensordesc<tensor<32x64xf16, #plain>> -> !buffer

  // CHECK: [[ZERO:%[^ ]+]] = arith.constant 0 : i32
  // CHECK: [[COLUMN:%[^ ]+]] = amdg.update_tensor_descriptor %desc add_offsets = {{.}}[[ZERO]], %n]
  // CHECK: amdg.async_tdm_gather [[COLUMN]][%picks] to %buffer
  %gather = amdg.async_tdm_gather %desc[%picks, %n] to %buffer : !picks, !buffer -> !tt.tensordesc<tensor<32x64xf16, #plain>>

  // CHECK: ttg.barrier local
  ttg.local_barrier
  tt.return
}
