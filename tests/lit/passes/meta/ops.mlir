// RUN: fleet-opt %s | fleet-opt | FileCheck %s
// RUN: fleet-opt %s -mlir-print-op-generic | fleet-opt | FileCheck %s

fleet.group @trainers size 3
fleet.func @main {
  %x = fleet.empty : tensor<8xf32>
  // CHECK: fleet.recall %{{.*}} : tensor<8xf32>
  %again = fleet.recall %x : tensor<8xf32>
  // CHECK: fleet.top_k %{{.*}} k 2 : tensor<8xf32>
  %indices, %values = fleet.top_k %x k 2 : tensor<8xf32>
  // CHECK: fleet.all_stack over @trainers (
  // CHECK: -> tensor<3x2xi64>, tensor<3x2xf32>
  %all:2 = fleet.all_stack over @trainers ("i" = %indices : tensor<2xi64>, "v" = %values : tensor<2xf32>)
      -> tensor<3x2xi64>, tensor<3x2xf32>
  // CHECK: fleet.by_mode %{{[0-9]+}}, %{{[0-9]+}} : tensor<8xf32>
  %training = fleet.by_mode %x, %again : tensor<8xf32>
  // CHECK: fleet.by_mode %{{.*}} is_test : tensor<8xf32>
  %testing = fleet.by_mode %x, %again is_test : tensor<8xf32>

  %matrix = fleet.empty : tensor<4x4xf32>
  // CHECK: fleet.cast %{{.*}} : tensor<4x4xf32> -> tensor<4x4xbf16>
  %half = fleet.cast %matrix : tensor<4x4xf32> -> tensor<4x4xbf16>
  // CHECK: fleet.matmul %{{.*}} -> tensor<4x4xbf16>
  %product = fleet.matmul %half, %half : tensor<4x4xbf16>, tensor<4x4xbf16> -> tensor<4x4xbf16>
}
