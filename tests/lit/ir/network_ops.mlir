// RUN: fleet-opt %s | fleet-opt | FileCheck %s
// RUN: fleet-opt %s -mlir-print-op-generic | fleet-opt | FileCheck %s

#conv = #fleet.window<size = [3, 3], strides = [1, 1], padding = [1, 0], dilations = [1, 2]>
#pool = #fleet.window<size = [2, 2], strides = [2, 2], padding = [0, 0], dilations = [1, 1],
                      ceil = true, channels_last = true>

fleet.func @main {
  %x = fleet.empty : tensor<?x3x7x7xf32>
  %f = fleet.empty : tensor<8x3x3x3xf32>
  // CHECK: fleet.conv2d %0, %1 window <size = [3, 3], strides = [1, 1], padding = [1, 0], dilations = [1, 2]>
  // CHECK-SAME: -> tensor<?x8x7x3xf32>
  %y = fleet.conv2d %x, %f window #conv : tensor<?x3x7x7xf32>, tensor<8x3x3x3xf32> -> tensor<?x8x7x3xf32>
  // CHECK: fleet.conv2d_grad_input %2, %1 window {{.*}} -> tensor<?x3x7x7xf32>
  %dx = fleet.conv2d_grad_input %y, %f window #conv
      : tensor<?x8x7x3xf32>, tensor<8x3x3x3xf32> -> tensor<?x3x7x7xf32>
  // CHECK: fleet.conv2d_grad_filter %0, %2 window {{.*}} -> tensor<8x3x3x3xf32>
  %df = fleet.conv2d_grad_filter %x, %y window #conv
      : tensor<?x3x7x7xf32>, tensor<?x8x7x3xf32> -> tensor<8x3x3x3xf32>

  // CHECK: fleet.max_pool %0 window <{{.*}}, ceil = true, channels_last = true>
  // CHECK-SAME: -> tensor<?x2x4x7xf32>, tensor<?x2x4x7xi32>
  %max, %at = fleet.max_pool %x window #pool
      : tensor<?x3x7x7xf32> -> tensor<?x2x4x7xf32>, tensor<?x2x4x7xi32>
  // CHECK: fleet.max_pool_grad {{.*}} -> tensor<?x3x7x7xf32>
  %dmax = fleet.max_pool_grad %max, %at window #pool
      : tensor<?x2x4x7xf32>, tensor<?x2x4x7xi32> -> tensor<?x3x7x7xf32>
  // CHECK: fleet.avg_pool %0 window <{{.*}}> inclusive : tensor<?x3x7x7xf32> -> tensor<?x2x4x7xf32>
  %avg = fleet.avg_pool %x window #pool inclusive : tensor<?x3x7x7xf32> -> tensor<?x2x4x7xf32>
  // CHECK: fleet.avg_pool_grad {{.*}}> : tensor<?x2x4x7xf32> -> tensor<?x3x7x7xf32>
  %davg = fleet.avg_pool_grad %avg window #pool : tensor<?x2x4x7xf32> -> tensor<?x3x7x7xf32>

  %h = fleet.empty : tensor<?x3xf32>
  %c = fleet.empty : tensor<3xf32>
  %key = fleet.empty : tensor<i64>
  %label = fleet.empty : tensor<?x1xi64>
  // CHECK: fleet.batch_norm %{{.*}} momentum 0.9 epsilon 1.0e-05 is_test
  %norm:3 = fleet.batch_norm %h, %c, %c, %c, %c momentum 0.9 epsilon 1.0e-05 is_test
      : tensor<?x3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>
  // CHECK: fleet.batch_norm_grad %{{.*}} epsilon 1.0e-05
  %dnorm:3 = fleet.batch_norm_grad %h, %c, %h epsilon 1.0e-05
      : tensor<?x3xf32>, tensor<3xf32>, tensor<?x3xf32>
  // CHECK: fleet.dropout %{{.*}} rate 0.25 upscale is_test : tensor<?x3xf32>
  %dropout = fleet.dropout %h, %key rate 0.25 upscale is_test : tensor<?x3xf32>
  // CHECK: fleet.softmax %{{.*}} : tensor<?x3xf32>
  %softmax = fleet.softmax %h : tensor<?x3xf32>
  // CHECK: fleet.log_softmax %{{.*}} : tensor<?x3xf32>
  %log_softmax = fleet.log_softmax %h : tensor<?x3xf32>
  // CHECK: fleet.cross_entropy %{{.*}} : tensor<?x3xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
  %loss = fleet.cross_entropy %h, %label : tensor<?x3xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
  // CHECK: fleet.softmax_cross_entropy %{{.*}} : tensor<?x3xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
  %fused = fleet.softmax_cross_entropy %h, %label : tensor<?x3xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
  // CHECK: fleet.in_top_k %{{.*}} k 2 : tensor<?x3xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
  %hit = fleet.in_top_k %h, %label k 2 : tensor<?x3xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
}
