// RUN: fleet-opt %s -split-input-file -fleet-simplify-forward | %reparse | FileCheck %s

// The softmax stays for its other user.
// CHECK-LABEL: "logits"
// CHECK:      %[[P:.*]] = fleet.softmax %0
// CHECK:      fleet.name "chances" = %[[P]]
// CHECK-NEXT: %[[LOSS:.*]] = fleet.softmax_cross_entropy %0, %1
// CHECK-NEXT: fleet.name "loss" = %[[LOSS]]
fleet.func @main {
  %x = fleet.feed "logits" : tensor<?x3xf32>
  %label = fleet.feed "label" : tensor<?x1xi64>
  %p = fleet.softmax %x : tensor<?x3xf32>
  fleet.name "chances" = %p : tensor<?x3xf32>
  %loss = fleet.cross_entropy %p, %label : tensor<?x3xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
  fleet.name "loss" = %loss : tensor<?x1xf32>
}

// -----

// CHECK-LABEL: "clipped_softmax"
// CHECK: fleet.cross_entropy
fleet.func @main {
  %x = fleet.feed "clipped_softmax" : tensor<?x3xf32>
  %label = fleet.feed "label" : tensor<?x1xi64>
  %p = fleet.softmax %x : tensor<?x3xf32>
  fleet.name "chances" = %p : tensor<?x3xf32> clip_error [-1.0, 1.0]
  %loss = fleet.cross_entropy %p, %label : tensor<?x3xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
  fleet.name "loss" = %loss : tensor<?x1xf32>
}

// -----

// CHECK-LABEL: "pooled_first"
// CHECK:      %[[POOLED:.*]], %{{.*}} = fleet.max_pool %0
// CHECK-NEXT: %[[BIAS:.*]] = fleet.expand %1 dims [1] : tensor<4xf32> -> tensor<?x4x2x2xf32>
// CHECK-NEXT: %[[SUM:.*]] = fleet.add %[[POOLED]], %[[BIAS]]
// CHECK-NEXT: fleet.relu %[[SUM]]
#w = #fleet.window<size = [2, 2], strides = [2, 2], padding = [0, 0], dilations = [1, 1]>
fleet.func @main {
  %x = fleet.feed "pooled_first" : tensor<?x4x4x4xf32>
  %b = fleet.feed "bias" : tensor<4xf32>
  %bias = fleet.expand %b dims [1] : tensor<4xf32> -> tensor<?x4x4x4xf32>
  %sum = fleet.add %x, %bias : tensor<?x4x4x4xf32>
  %relu = fleet.relu %sum : tensor<?x4x4x4xf32>
  %y:2 = fleet.max_pool %relu window #w : tensor<?x4x4x4xf32> -> tensor<?x4x2x2xf32>, tensor<?x4x2x2xi32>
  fleet.name "y" = %y#0 : tensor<?x4x2x2xf32>
}

// -----

// A bias along the width changes which element of a window is the largest.
// CHECK-LABEL: "bias_along_width"
// CHECK:      fleet.add
// CHECK-NEXT: fleet.max_pool
// CHECK-NEXT: fleet.relu
#w = #fleet.window<size = [2, 2], strides = [2, 2], padding = [0, 0], dilations = [1, 1]>
fleet.func @main {
  %x = fleet.feed "bias_along_width" : tensor<?x4x4x4xf32>
  %b = fleet.feed "bias" : tensor<4xf32>
  %bias = fleet.expand %b dims [3] : tensor<4xf32> -> tensor<?x4x4x4xf32>
  %sum = fleet.add %x, %bias : tensor<?x4x4x4xf32>
  %relu = fleet.relu %sum : tensor<?x4x4x4xf32>
  %y:2 = fleet.max_pool %relu window #w : tensor<?x4x4x4xf32> -> tensor<?x4x2x2xf32>, tensor<?x4x2x2xi32>
  fleet.name "y" = %y#0 : tensor<?x4x2x2xf32>
}

// -----

// CHECK-LABEL: "frozen_bias"
// CHECK:      fleet.add
// CHECK:      fleet.max_pool
// CHECK-NEXT: fleet.relu
#w = #fleet.window<size = [2, 2], strides = [2, 2], padding = [0, 0], dilations = [1, 1]>
fleet.func @main {
  %x = fleet.feed "frozen_bias" : tensor<?x4x4x4xf32>
  %b = fleet.feed "bias" : tensor<4xf32>
  %bias = fleet.expand %b dims [1] : tensor<4xf32> -> tensor<?x4x4x4xf32>
  %sum = fleet.add %x, %bias : tensor<?x4x4x4xf32>
  %relu = fleet.relu %sum : tensor<?x4x4x4xf32>
  fleet.name "frozen" = %bias : tensor<?x4x4x4xf32> stop_gradient
  %y:2 = fleet.max_pool %relu window #w : tensor<?x4x4x4xf32> -> tensor<?x4x2x2xf32>, tensor<?x4x2x2xi32>
  fleet.name "y" = %y#0 : tensor<?x4x2x2xf32>
}

// -----

// CHECK-LABEL: "relu_with_another_user"
// CHECK: %[[RELU:.*]] = fleet.relu
// CHECK: fleet.max_pool %[[RELU]]
#w = #fleet.window<size = [2, 2], strides = [2, 2], padding = [0, 0], dilations = [1, 1]>
fleet.func @main {
  %x = fleet.feed "relu_with_another_user" : tensor<?x4x4x4xf32>
  %b = fleet.feed "bias" : tensor<4xf32>
  %bias = fleet.expand %b dims [1] : tensor<4xf32> -> tensor<?x4x4x4xf32>
  %sum = fleet.add %x, %bias : tensor<?x4x4x4xf32>
  %relu = fleet.relu %sum : tensor<?x4x4x4xf32>
  %other = fleet.exp %relu : tensor<?x4x4x4xf32>
  %y:2 = fleet.max_pool %relu window #w : tensor<?x4x4x4xf32> -> tensor<?x4x2x2xf32>, tensor<?x4x2x2xi32>
  fleet.name "y" = %y#0 : tensor<?x4x2x2xf32>
}
