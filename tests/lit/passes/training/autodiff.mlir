// RUN: fleet-opt %s -split-input-file -fleet-autodiff | %reparse | FileCheck %s

// A parameter's gradient is summed over its reads. Unused parameters and buffers get none.
// CHECK-LABEL: parameter @twice
// CHECK:      fleet.constant 1.0 : tensor<f32> {backward}
// CHECK-NOT:  fleet.grad
// CHECK:      %[[G:.*]] = fleet.add %{{.*}} {backward @twice}
// CHECK-NEXT: fleet.grad @twice = %[[G]] : tensor<f32> {backward @twice}
// CHECK-NEXT: fleet.minimize
fleet.var parameter @twice : tensor<f32>
fleet.var parameter @unused : tensor<f32>
fleet.var buffer @fixed : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %a = fleet.read @twice : tensor<f32>
  %b = fleet.read @twice : tensor<f32>
  %fixed = fleet.read @fixed : tensor<f32>
  %square = fleet.mul %a, %b : tensor<f32>
  %loss = fleet.mul %square, %fixed : tensor<f32>
  fleet.minimize %loss with {}
}

// -----

// A scalar that applies to every element gets the sum of their gradients. The feed gets none.
// CHECK-LABEL: parameter @gain
// CHECK:      %[[DY:.*]] = fleet.expand {{.*}} {backward}
// CHECK-NEXT: %[[EACH:.*]] = fleet.mul %[[DY]], %0
// CHECK-NEXT: %[[G:.*]] = fleet.reduce sum %[[EACH]] dims [0]
// CHECK-NEXT: fleet.grad @gain = %[[G]]
fleet.var parameter @gain : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?xf32>
  %gain = fleet.read @gain : tensor<f32>
  %y = fleet.mul %x, %gain : tensor<?xf32>, tensor<f32>
  %loss = fleet.reduce sum %y dims [0] : tensor<?xf32> -> tensor<f32>
  fleet.minimize %loss with {}
}

// -----

// CHECK-LABEL: parameter @stopped
// CHECK-NOT:  fleet.grad
// CHECK:      fleet.name "@ERROR_UNIT@" = %[[UNIT:[0-9]+]]
// CHECK:      %[[LEAST:.*]] = fleet.constant -0.5
// CHECK-NEXT: %[[LOW:.*]] = fleet.mul %[[UNIT]], %[[LEAST]]
// CHECK-NEXT: fleet.max %{{.*}}, %[[LOW]]
// CHECK-NEXT: %[[MOST:.*]] = fleet.constant 0.25
// CHECK-NEXT: %[[HIGH:.*]] = fleet.mul %[[UNIT]], %[[MOST]]
// CHECK-NEXT: %[[G:.*]] = fleet.min %{{.*}}, %[[HIGH]]
// CHECK-NEXT: fleet.grad @clipped = %[[G]]
// CHECK-NEXT: fleet.minimize
fleet.var parameter @stopped : tensor<f32>
fleet.var parameter @clipped : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %a = fleet.read @stopped : tensor<f32>
  %b = fleet.read @clipped : tensor<f32>
  fleet.name "a" = %a : tensor<f32> stop_gradient
  fleet.name "b" = %b : tensor<f32> clip_error [-0.5, 0.25]
  %loss = fleet.mul %a, %b : tensor<f32>
  fleet.minimize %loss with {}
}

// -----

// CHECK-LABEL: parameter @sparse_twice
// CHECK-NOT:  fleet.densify
// CHECK:      %[[G:.*]] = fleet.sparse_add
// CHECK-NEXT: fleet.grad @sparse_twice = %[[G]] : !fleet.sparse<tensor<8xf32>, "2*batch">
fleet.var parameter @sparse_twice : tensor<8xf32>
fleet.func @startup {}
fleet.func @main {
  %ids = fleet.feed "ids" : tensor<?xi64>
  %table = fleet.read @sparse_twice : tensor<8xf32>
  %a = fleet.gather %table[%ids] sparse : tensor<8xf32>, tensor<?xi64> -> tensor<?xf32>
  %b = fleet.gather %table[%ids] sparse : tensor<8xf32>, tensor<?xi64> -> tensor<?xf32>
  %y = fleet.add %a, %b : tensor<?xf32>
  %loss = fleet.reduce sum %y dims [0] : tensor<?xf32> -> tensor<f32>
  fleet.minimize %loss with {}
}

// -----

// CHECK-LABEL: parameter @sparse_and_dense
// CHECK-COUNT-2: fleet.densify
// CHECK: fleet.grad @sparse_and_dense = %{{.*}} : tensor<8xf32>
fleet.var parameter @sparse_and_dense : tensor<8xf32>
fleet.func @startup {}
fleet.func @main {
  %ids = fleet.feed "ids" : tensor<?xi64>
  %table = fleet.read @sparse_and_dense : tensor<8xf32>
  %a = fleet.gather %table[%ids] sparse : tensor<8xf32>, tensor<?xi64> -> tensor<?xf32>
  %b = fleet.gather %table[%ids] : tensor<8xf32>, tensor<?xi64> -> tensor<?xf32>
  %y = fleet.add %a, %b : tensor<?xf32>
  %loss = fleet.reduce sum %y dims [0] : tensor<?xf32> -> tensor<f32>
  fleet.minimize %loss with {}
}

// -----

// Trainers could not join entries of which only some belong to their samples.
// CHECK-LABEL: parameter @fed_and_fixed_rows
// CHECK: fleet.grad @fed_and_fixed_rows = %{{.*}} : tensor<8xf32>
fleet.var parameter @fed_and_fixed_rows : tensor<8xf32>
fleet.func @startup {}
fleet.func @main {
  %ids = fleet.feed "ids" : tensor<?xi64>
  %first = fleet.iota dim 0 : tensor<2xi64>
  %table = fleet.read @fed_and_fixed_rows : tensor<8xf32>
  %a = fleet.gather %table[%ids] sparse : tensor<8xf32>, tensor<?xi64> -> tensor<?xf32>
  %b = fleet.gather %table[%first] sparse : tensor<8xf32>, tensor<2xi64> -> tensor<2xf32>
  %sum_a = fleet.reduce sum %a dims [0] : tensor<?xf32> -> tensor<f32>
  %sum_b = fleet.reduce sum %b dims [0] : tensor<2xf32> -> tensor<f32>
  %loss = fleet.add %sum_a, %sum_b : tensor<f32>
  fleet.minimize %loss with {}
}

// -----

// The backward pass computes the region again from the values that it read the first time, and
// repeats neither its writes nor its names.
// CHECK-LABEL: parameter @in_branch
// CHECK:      %[[W:.*]] = fleet.read @in_branch
// CHECK-NEXT: %[[SCALE:.*]] = fleet.read @scale
// CHECK-NEXT: fleet.if %0
// CHECK:      %[[ONE:.*]] = fleet.constant 1.0
// CHECK-NEXT: fleet.name "@LOSS@GRAD" = %[[ONE]]
// CHECK-NEXT: %[[G:.*]] = fleet.if %0
// CHECK-NEXT:   %[[PRODUCT:.*]] = fleet.mul %[[W]], %[[SCALE]] : tensor<f32> {backward}
// CHECK-NEXT:   %[[Y:.*]] = fleet.exp %[[PRODUCT]]
// CHECK-NEXT:   %[[DPRODUCT:.*]] = fleet.mul %[[ONE]], %[[Y]]
// CHECK-NEXT:   %[[DW:.*]] = fleet.mul %[[DPRODUCT]], %[[SCALE]]
// CHECK-NEXT:   fleet.yield %[[DW]]
// CHECK-NEXT: } else {
// CHECK-NEXT:   %[[ZERO:.*]] = fleet.constant 0.0
// CHECK-NEXT:   fleet.yield %[[ZERO]]
// CHECK:      fleet.grad @in_branch = %[[G]]
fleet.var parameter @in_branch : tensor<f32>
fleet.var buffer @scale : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %c = fleet.feed "c" : tensor<i1>
  %loss = fleet.if %c -> tensor<f32> {
    %w = fleet.read @in_branch : tensor<f32>
    %scale = fleet.read @scale : tensor<f32>
    %product = fleet.mul %w, %scale : tensor<f32>
    %y = fleet.exp %product : tensor<f32>
    fleet.name "y" = %y : tensor<f32>
    fleet.write @scale, %y : tensor<f32>
    fleet.yield %y : tensor<f32>
  } else {
    %two = fleet.constant 2.0 : tensor<f32>
    fleet.yield %two : tensor<f32>
  }
  fleet.minimize %loss with {}
}

// -----

// CHECK-LABEL: parameter @sparse_in_nested_branch
// CHECK: fleet.if {{.*}} -> tensor<8xf32>
// CHECK:   fleet.if {{.*}} -> tensor<8xf32>
// CHECK:     fleet.densify
// CHECK: fleet.grad @sparse_in_nested_branch = %{{.*}} : tensor<8xf32>
fleet.var parameter @sparse_in_nested_branch : tensor<8xf32>
fleet.func @startup {}
fleet.func @main {
  %c = fleet.feed "c" : tensor<i1>
  %ids = fleet.feed "ids" : tensor<?xi64>
  %zeros = fleet.constant 0.0 : tensor<?xf32>
  %y = fleet.if %c -> tensor<?xf32> {
    %inner = fleet.if %c -> tensor<?xf32> {
      %table = fleet.read @sparse_in_nested_branch : tensor<8xf32>
      %rows = fleet.gather %table[%ids] sparse : tensor<8xf32>, tensor<?xi64> -> tensor<?xf32>
      fleet.yield %rows : tensor<?xf32>
    } else {
      fleet.yield %zeros : tensor<?xf32>
    }
    fleet.yield %inner : tensor<?xf32>
  } else {
    fleet.yield %zeros : tensor<?xf32>
  }
  %loss = fleet.reduce sum %y dims [0] : tensor<?xf32> -> tensor<f32>
  fleet.minimize %loss with {}
}
