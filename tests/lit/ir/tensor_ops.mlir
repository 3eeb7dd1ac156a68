// RUN: fleet-opt %s | fleet-opt | FileCheck %s
// RUN: fleet-opt %s -mlir-print-op-generic | fleet-opt | FileCheck %s

fleet.func @main {
  // CHECK: fleet.empty : tensor<?x4xf32>
  %x = fleet.empty : tensor<?x4xf32>
  // CHECK: fleet.constant 0.1 : tensor<4xf32>
  %bias = fleet.constant 0.1 : tensor<4xf32>
  // CHECK: fleet.constant -3.0 : tensor<8x4xf32>
  %table = fleet.constant -3.0 : tensor<8x4xf32>
  // CHECK: fleet.constant 1.0e-08 : tensor<f32>
  %tiny = fleet.constant 1.0e-08 : tensor<f32>
  // CHECK: fleet.constant 0xFFF0000000000000 : tensor<f32>
  %infinite = fleet.constant 0xFFF0000000000000 : tensor<f32>
  // CHECK: fleet.extent "global_batch" : tensor<f32>
  %samples = fleet.extent "global_batch" : tensor<f32>
  // CHECK: fleet.iota dim 0 : tensor<?xi64>
  %ids = fleet.iota dim 0 : tensor<?xi64>
  // CHECK: fleet.random_key "dropout_0" {backward}
  %key = fleet.random_key "dropout_0" {backward}
  // CHECK: fleet.random %{{.*}} from "4*batch_offset" : tensor<?x4xf32>
  %draws = fleet.random %key from "4*batch_offset" : tensor<?x4xf32>
  // CHECK: fleet.expand %{{.*}} dims [1] : tensor<4xf32> -> tensor<?x4xf32>
  %expand = fleet.expand %bias dims [1] : tensor<4xf32> -> tensor<?x4xf32>
  // CHECK: fleet.reshape %{{.*}} : tensor<?x4xf32> -> tensor<?xf32, "4*batch">
  %reshape = fleet.reshape %x : tensor<?x4xf32> -> tensor<?xf32, "4*batch">
  // CHECK: fleet.transpose %{{.*}} order [1, 0] : tensor<?x4xf32> -> tensor<4x?xf32>
  %transpose = fleet.transpose %x order [1, 0] : tensor<?x4xf32> -> tensor<4x?xf32>
  // CHECK: fleet.slice %{{.*}} dim 1 from 1 to 3 : tensor<?x4xf32> -> tensor<?x2xf32>
  %slice = fleet.slice %x dim 1 from 1 to 3 : tensor<?x4xf32> -> tensor<?x2xf32>
  // CHECK: fleet.concat %{{.*}} dim 0 : tensor<?x4xf32>, tensor<8x4xf32> -> tensor<?x4xf32, "batch + 8">
  %concat = fleet.concat %x, %table dim 0 : tensor<?x4xf32>, tensor<8x4xf32> -> tensor<?x4xf32, "batch + 8">
  // CHECK: fleet.insert %{{.*}} into %{{.*}} dim 1 at "2" : tensor<?x2xf32>, tensor<?x4xf32>
  %insert = fleet.insert %slice into %x dim 1 at "2" : tensor<?x2xf32>, tensor<?x4xf32>
  // CHECK: fleet.reduce sum %{{.*}} dims [0] : tensor<?x4xf32> -> tensor<4xf32>
  %sum = fleet.reduce sum %x dims [0] : tensor<?x4xf32> -> tensor<4xf32>
  // CHECK: fleet.reduce max %{{.*}} dims [0, 1] : tensor<?x4xf32> -> tensor<f32>
  %max = fleet.reduce max %x dims [0, 1] : tensor<?x4xf32> -> tensor<f32>
  // CHECK: fleet.matmul %{{.*}} transposed, %{{.*}} : tensor<?x4xf32>, tensor<?x4xf32> -> tensor<4x4xf32>
  %left = fleet.matmul %x transposed, %x : tensor<?x4xf32>, tensor<?x4xf32> -> tensor<4x4xf32>
  // CHECK: fleet.matmul %{{.*}} transposed : tensor<?x4xf32>, tensor<8x4xf32> -> tensor<?x8xf32>
  %right = fleet.matmul %x, %table transposed : tensor<?x4xf32>, tensor<8x4xf32> -> tensor<?x8xf32>
  // CHECK: fleet.check_indices "id" %{{.*}} below 8 ignore -100 : tensor<?xi64>
  %ok = fleet.check_indices "id" %ids below 8 ignore -100 : tensor<?xi64>
  // CHECK: fleet.gather %{{.*}}[%{{.*}}] sparse : tensor<8x4xf32>, tensor<?xi64> -> tensor<?x4xf32>
  %rows = fleet.gather %table[%ok] sparse : tensor<8x4xf32>, tensor<?xi64> -> tensor<?x4xf32>
  // CHECK: fleet.scatter %{{.*}} into %{{.*}}[%{{.*}}] : tensor<?x4xf32>, tensor<8x4xf32>, tensor<?xi64>
  %scatter = fleet.scatter %x into %table[%ok] : tensor<?x4xf32>, tensor<8x4xf32>, tensor<?xi64>
}
