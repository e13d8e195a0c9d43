// RUN: gfxlds-opt %examples/article/toy.ttgir -p lds-pipeline --no-locations | FileCheck %s

// The 32x8 toy's addrLayout has the lane bases 32, 64, 128, 8 and 16, in elements of two bytes.

// CHECK: %[[LANE:.*]] = gfx1250.lane_id
// CHECK-DAG: %[[LOW:.*]] = gfx1250.v_and_b32 7, %[[LANE]]
// CHECK-DAG: %[[COLUMN:.*]] = gfx1250.v_lshlrev_b32 5, %[[LOW]]
// CHECK-DAG: %[[ROW:.*]] = gfx1250.v_and_b32 24, %[[LANE]]
// CHECK: %[[OFFSET:.*]] = gfx1250.v_xor_b32 %[[COLUMN]], %[[ROW]]
// CHECK: %[[ADDRESS:.*]] = gfx1250.v_lshlrev_b32 1, %[[OFFSET]]
// CHECK: gfx1250.ds_load_tr16_b128 %[[ADDRESS]] offset:0
// CHECK-NOT: gfx1250.ds_load
