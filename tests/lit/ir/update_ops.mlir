// RUN: fleet-opt %s | fleet-opt | FileCheck %s
// RUN: fleet-opt %s -mlir-print-op-generic | fleet-opt | FileCheck %s

fleet.func @main {
  %rows = fleet.empty : tensor<?xi64>
  %values = fleet.empty : tensor<?x4xf32>
  // CHECK: fleet.sparse %{{.*}} : tensor<?xi64>, tensor<?x4xf32> -> !fleet.sparse<tensor<8x4xf32>, "batch">
  %g = fleet.sparse %rows, %values : tensor<?xi64>, tensor<?x4xf32> -> !fleet.sparse<tensor<8x4xf32>, "batch">
  // CHECK: fleet.sparse_rows %{{.*}} : !fleet.sparse<tensor<8x4xf32>, "batch">
  %r = fleet.sparse_rows %g : !fleet.sparse<tensor<8x4xf32>, "batch">
  // CHECK: fleet.sparse_values %{{.*}} : !fleet.sparse<tensor<8x4xf32>, "batch">
  %v = fleet.sparse_values %g : !fleet.sparse<tensor<8x4xf32>, "batch">
  // CHECK: fleet.densify %{{.*}} : !fleet.sparse<tensor<8x4xf32>, "batch">
  %dense = fleet.densify %g : !fleet.sparse<tensor<8x4xf32>, "batch">
  // CHECK: fleet.sparse_replace %{{.*}} : !fleet.sparse<tensor<8x4xf32>, "batch">, tensor<?x4xf32>
  %replaced = fleet.sparse_replace %g, %v : !fleet.sparse<tensor<8x4xf32>, "batch">, tensor<?x4xf32>
  // CHECK: fleet.sparse_add %{{.*}} : !fleet.sparse<tensor<8x4xf32>, "batch">, !fleet.sparse<tensor<8x4xf32>, "batch">
  %twice = fleet.sparse_add %g, %g : !fleet.sparse<tensor<8x4xf32>, "batch">, !fleet.sparse<tensor<8x4xf32>, "batch">
  // CHECK: fleet.sparse_merge %{{.*}} : !fleet.sparse<tensor<8x4xf32>, "2*batch">
  %merged = fleet.sparse_merge %twice : !fleet.sparse<tensor<8x4xf32>, "2*batch">
  // CHECK: fleet.sparse_slice %{{.*}} from 2 to 5 : !fleet.sparse<tensor<8x4xf32>, "2*global_batch">
  %part = fleet.sparse_slice %merged from 2 to 5 : !fleet.sparse<tensor<8x4xf32>, "2*global_batch">
  // CHECK: fleet.name "part" = %{{.*}} : !fleet.sparse<tensor<3x4xf32>, "2*global_batch">
  fleet.name "part" = %part : !fleet.sparse<tensor<3x4xf32>, "2*global_batch">
  // CHECK: fleet.merge_rows %{{.*}} : tensor<?xi64>, tensor<?x4xf32> -> tensor<?xi64>, tensor<?x4xf32>
  %m:2 = fleet.merge_rows %r, %v : tensor<?xi64>, tensor<?x4xf32> -> tensor<?xi64>, tensor<?x4xf32>

  %p = fleet.empty : tensor<4xf32>
  %s = fleet.empty : tensor<f32>
  // CHECK: fleet.sgd %{{.*}} : tensor<4xf32>, tensor<4xf32>, tensor<f32>
  %sgd = fleet.sgd %p, %p, %s : tensor<4xf32>, tensor<4xf32>, tensor<f32>
  // CHECK: fleet.momentum %{{.*}} momentum 0.9 nesterov
  %momentum:2 = fleet.momentum %p, %p, %s, %p momentum 0.9 nesterov
      : tensor<4xf32>, tensor<4xf32>, tensor<f32>, tensor<4xf32>
  // CHECK: fleet.adam %{{.*}} beta1 0.9 beta2 0.999 epsilon 1.0e-08 decay 0.0
  %adam:3 = fleet.adam %p, %p, %s, %p, %p, %s, %s beta1 0.9 beta2 0.999 epsilon 1.0e-08 decay 0.0
      : tensor<4xf32>, tensor<4xf32>, tensor<f32>, tensor<4xf32>, tensor<4xf32>, tensor<f32>, tensor<f32>
  // CHECK: fleet.adagrad %{{.*}} epsilon 1.0e-06
  %adagrad:2 = fleet.adagrad %p, %p, %s, %p epsilon 1.0e-06
      : tensor<4xf32>, tensor<4xf32>, tensor<f32>, tensor<4xf32>
  // CHECK: fleet.rmsprop %{{.*}} rho 0.95 epsilon 1.0e-06 momentum 0.0 centered
  %rmsprop:4 = fleet.rmsprop %p, %p, %s, %p, %p, %p rho 0.95 epsilon 1.0e-06 momentum 0.0 centered
      : tensor<4xf32>, tensor<4xf32>, tensor<f32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}
