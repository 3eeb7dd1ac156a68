// RUN: fleet-opt %s -split-input-file -verify-diagnostics -fleet-use-gpu-libraries \
// RUN:   | %reparse | FileCheck %s

#window = #fleet.window<size = [3, 3], strides = [1, 1], padding = [1, 1], dilations = [1, 1],
                        channels_last = true>
!images = tensor<?x8x8x4xbf16>
!outputs = tensor<?x8x8x6xbf16>

// A filter is moved before it is rounded, and its gradient is moved back and widened.
// CHECK-LABEL: @main
// CHECK:      %[[MOVED:.*]] = fleet.transpose %{{.*}} -> tensor<6x3x3x4xf32>
// CHECK-NEXT: %[[HALF:.*]] = fleet.cast %[[MOVED]]
// CHECK-NEXT: fleet.cudnn_conv output %{{.*}}, %[[HALF]]
// CHECK-NEXT: fleet.cudnn_conv filter_grad {{.*}} -> tensor<6x3x3x4xbf16>
// CHECK-NEXT: fleet.transpose {{.*}} -> tensor<6x4x3x3xbf16>
// CHECK-NEXT: fleet.cast {{.*}} -> tensor<6x4x3x3xf32>
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x8x8x4xf32>
  %w = fleet.feed "w" : tensor<6x4x3x3xf32>
  %images = fleet.cast %x : tensor<?x8x8x4xf32> -> !images
  %filter = fleet.cast %w : tensor<6x4x3x3xf32> -> tensor<6x4x3x3xbf16>
  %y = fleet.conv2d %images, %filter window #window : !images, tensor<6x4x3x3xbf16> -> !outputs
  %dw = fleet.conv2d_grad_filter %images, %y window #window : !images, !outputs -> tensor<6x4x3x3xf32>
  fleet.name "dw" = %dw : tensor<6x4x3x3xf32>
}

// -----

// The ReLU joins only where nothing else needs the sum.
// CHECK-LABEL: @main
// CHECK:      fleet.cublas_linear %{{.*}} relu :
// CHECK:      %[[SUM:.*]] = fleet.cublas_linear %{{[^ ]*}}, %{{[^ ]*}}, %{{[^ ]*}} :
// CHECK-NEXT: fleet.max %[[SUM]]
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x4xf32>
  %w = fleet.feed "w" : tensor<4x4xf32>
  %b = fleet.feed "b" : tensor<4xf32>
  %zero = fleet.constant 0.0 : tensor<f32>
  %bias = fleet.expand %b dims [1] : tensor<4xf32> -> tensor<?x4xf32>
  %0 = fleet.matmul %x, %w : tensor<?x4xf32>, tensor<4x4xf32> -> tensor<?x4xf32>
  %1 = fleet.add %0, %bias : tensor<?x4xf32>
  %2 = fleet.max %1, %zero : tensor<?x4xf32>, tensor<f32>
  %3 = fleet.matmul %2, %w : tensor<?x4xf32>, tensor<4x4xf32> -> tensor<?x4xf32>
  %4 = fleet.add %3, %bias : tensor<?x4xf32>
  %5 = fleet.max %4, %zero : tensor<?x4xf32>, tensor<f32>
  fleet.name "before" = %4 : tensor<?x4xf32>
  fleet.name "after" = %5 : tensor<?x4xf32>
}

// -----

fleet.func @main {
  %x = fleet.feed "x" : tensor<4x4xf32>
  %b = fleet.feed "b" : tensor<3xf32>
  // expected-error @below {{needs shapes [m, k], [k, n] and [n]}}
  %y = fleet.cublas_linear %x, %x, %b : tensor<4x4xf32>, tensor<4x4xf32>, tensor<3xf32> -> tensor<4x4xf32>
}

// -----

#window = #fleet.window<size = [1, 1], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>

fleet.func @main {
  %x = fleet.feed "x" : tensor<1x1x1x1xf32>
  // expected-error @below {{needs channels-last images}}
  %y = fleet.cudnn_conv output %x, %x window #window
      : tensor<1x1x1x1xf32>, tensor<1x1x1x1xf32> -> tensor<1x1x1x1xf32>
}
