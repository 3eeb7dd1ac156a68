// RUN: fleet-opt %s -fleet-split-roles="servers=2 min-block-size=1" -verify-diagnostics \
// RUN:   | %reparse -fleet-verify-roles | FileCheck %s

// Servers cut a parameter into blocks if each op of its update works by rows. Any other parameter
// stays whole, and a large one is named.
// CHECK-LABEL: fleet.role @server0
// CHECK-NEXT:    parameter @mixed : tensor<1024x1024xf32>
// CHECK-NEXT:    parameter @rows.block1 : tensor<2x6xf32>
// CHECK:         fleet.reshape {{.*}} -> tensor<2x2x3xf32>
// CHECK-NEXT:    fleet.softmax {{.*}} : tensor<2x2x3xf32>
fleet.group @trainers size 2
fleet.var parameter @mixed : tensor<1024x1024xf32>
fleet.var parameter @rows : tensor<4x6xf32>
fleet.func @startup {}
fleet.func @main {
  %mixed = fleet.read @mixed : tensor<1024x1024xf32> {optimize @mixed}
  // expected-warning @below {{slice_var_up leaves @mixed (1048576 elements) whole: 'fleet.transpose' needs all the rows on one server}}
  %turned = fleet.transpose %mixed order [1, 0] : tensor<1024x1024xf32> -> tensor<1024x1024xf32> {optimize @mixed}
  fleet.write @mixed, %turned : tensor<1024x1024xf32> {optimize @mixed}

  %rows = fleet.read @rows : tensor<4x6xf32> {optimize @rows}
  %groups = fleet.reshape %rows : tensor<4x6xf32> -> tensor<4x2x3xf32> {optimize @rows}
  %shares = fleet.softmax %groups : tensor<4x2x3xf32> {optimize @rows}
  %new = fleet.reshape %shares : tensor<4x2x3xf32> -> tensor<4x6xf32> {optimize @rows}
  fleet.write @rows, %new : tensor<4x6xf32> {optimize @rows}
}
