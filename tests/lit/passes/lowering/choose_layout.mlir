// RUN: fleet-opt %s -split-input-file -fleet-choose-layout | %reparse \
// RUN:   | FileCheck %s --implicit-check-not=fleet.transpose

// Images are transposed where they enter and where they leave. The filter keeps its layout.
// CHECK-LABEL: "chain"
// CHECK: fleet.transpose %0 order [0, 2, 3, 1]
// CHECK: fleet.conv2d {{.*}} channels_last = true> : tensor<?x4x4x3xf32>, tensor<8x3x2x2xf32> -> tensor<?x3x3x8xf32>
// CHECK: fleet.expand %{{.*}} dims [3]
// CHECK: fleet.add {{.*}} : tensor<?x3x3x8xf32>
// CHECK: fleet.reduce sum %{{.*}} dims [0, 1, 2]
// CHECK: fleet.avg_pool {{.*}} -> tensor<?x2x2x8xf32>
// CHECK: %[[Y:.*]] = fleet.transpose %{{.*}} order [0, 3, 1, 2]
// CHECK: fleet.name "y" = %[[Y]] : tensor<?x8x2x2xf32>
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
fleet.func @main {
  %x = fleet.feed "chain" : tensor<?x3x4x4xf32>
  %f = fleet.feed "filter" : tensor<8x3x2x2xf32>
  %b = fleet.feed "bias" : tensor<8xf32>
  %conv = fleet.conv2d %x, %f window #w : tensor<?x3x4x4xf32>, tensor<8x3x2x2xf32> -> tensor<?x8x3x3xf32>
  %bias = fleet.expand %b dims [1] : tensor<8xf32> -> tensor<?x8x3x3xf32>
  %sum = fleet.add %conv, %bias : tensor<?x8x3x3xf32>
  %totals = fleet.reduce sum %sum dims [0, 2, 3] : tensor<?x8x3x3xf32> -> tensor<8xf32>
  fleet.name "totals" = %totals : tensor<8xf32>
  %y = fleet.avg_pool %sum window #w : tensor<?x8x3x3xf32> -> tensor<?x8x2x2xf32>
  fleet.name "y" = %y : tensor<?x8x2x2xf32>
}

// -----

// With one channel, nothing moves in memory. Ops away from any window are left alone.
// CHECK-LABEL: "gray"
// CHECK: fleet.exp %0 : tensor<?x1x4x4xf32>
// CHECK: fleet.reshape {{.*}} -> tensor<?x4x4x1xf32>
// CHECK: fleet.avg_pool
// CHECK: fleet.reshape {{.*}} -> tensor<?x1x3x3xf32>
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
fleet.func @main {
  %x = fleet.feed "gray" : tensor<?x1x4x4xf32>
  %other = fleet.exp %x : tensor<?x1x4x4xf32>
  fleet.name "other" = %other : tensor<?x1x4x4xf32>
  %y = fleet.avg_pool %x window #w : tensor<?x1x4x4xf32> -> tensor<?x1x3x3xf32>
  fleet.name "y" = %y : tensor<?x1x3x3xf32>
}
