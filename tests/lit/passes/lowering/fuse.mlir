// RUN: fleet-opt %s -split-input-file -fleet-fuse | %reparse | FileCheck %s --implicit-check-not=fleet.kernel
// RUN: fleet-opt %s -split-input-file -fleet-fuse=enabled=false | %reparse | FileCheck %s --check-prefix=APART

// A chain and the reduction that ends it share a kernel. Only what is used outside is stored.
// CHECK-LABEL: "chain"
// CHECK:      fleet.kernel -> tensor<?xf32> {
// CHECK:        fleet.exp
// CHECK:        fleet.expand
// CHECK:        fleet.mul
// CHECK:        fleet.reduce sum
// APART-LABEL: "chain"
// APART-COUNT-3: fleet.kernel
fleet.func @main {
  %x = fleet.feed "chain" : tensor<?x4xf32>
  %w = fleet.feed "w" : tensor<4xf32>
  %exp = fleet.exp %x : tensor<?x4xf32>
  %weights = fleet.expand %w dims [1] : tensor<4xf32> -> tensor<?x4xf32>
  %product = fleet.mul %exp, %weights : tensor<?x4xf32>
  %y = fleet.reduce sum %product dims [1] : tensor<?x4xf32> -> tensor<?xf32>
  fleet.name "y" = %y : tensor<?xf32>
}

// -----

// CHECK-LABEL: "siblings"
// CHECK:      fleet.kernel -> tensor<?xf32>, tensor<?xf32> {
// CHECK-NEXT:   fleet.exp %0
// CHECK-NEXT:   fleet.tanh %0
// APART-LABEL: "siblings"
// APART-COUNT-2: fleet.kernel
fleet.func @main {
  %x = fleet.feed "siblings" : tensor<?xf32>
  %a = fleet.exp %x : tensor<?xf32>
  %b = fleet.tanh %x : tensor<?xf32>
  fleet.name "a" = %a : tensor<?xf32>
  fleet.name "b" = %b : tensor<?xf32>
}

// -----

// A reduction must be complete before its user starts.
// CHECK-LABEL: "after_reduction"
// CHECK:      %[[SUM:.*]] = fleet.kernel -> tensor<f32> {
// CHECK-NEXT:   fleet.reduce sum
// CHECK:      fleet.kernel -> tensor<?xf32> {
// CHECK-NEXT:   fleet.div %0, %[[SUM]]
fleet.func @main {
  %x = fleet.feed "after_reduction" : tensor<?xf32>
  %sum = fleet.reduce sum %x dims [0] : tensor<?xf32> -> tensor<f32>
  %y = fleet.div %x, %sum : tensor<?xf32>, tensor<f32>
  fleet.name "y" = %y : tensor<?xf32>
}

// -----

// Products and views are not generated, and no kernel reaches across one that depends on it.
// CHECK-LABEL: "around_matmul"
// CHECK:      %[[EXP:.*]] = fleet.kernel
// CHECK:      }
// CHECK-NEXT: %[[PRODUCT:.*]] = fleet.matmul %[[EXP]], %0
// CHECK-NEXT: fleet.kernel
// CHECK-NEXT:   fleet.add %[[PRODUCT]], %[[EXP]]
// CHECK:      }
// CHECK-NEXT: fleet.reshape
fleet.func @main {
  %x = fleet.feed "around_matmul" : tensor<4x4xf32>
  %exp = fleet.exp %x : tensor<4x4xf32>
  %product = fleet.matmul %exp, %x : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
  %sum = fleet.add %product, %exp : tensor<4x4xf32>
  %y = fleet.reshape %sum : tensor<4x4xf32> -> tensor<16xf32>
  fleet.name "y" = %y : tensor<16xf32>
}
