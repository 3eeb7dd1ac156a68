// RUN: fleet-opt %s | fleet-opt | FileCheck %s
// RUN: fleet-opt %s -mlir-print-op-generic | fleet-opt | FileCheck %s

fleet.func @main {
  %x = fleet.empty : tensor<?x4xf32>
  %s = fleet.empty : tensor<f32>
  %i = fleet.empty : tensor<?x4xi64>
  // CHECK: fleet.add %{{.*}} : tensor<?x4xf32>
  %add = fleet.add %x, %x : tensor<?x4xf32>
  // CHECK: fleet.sub %{{.*}} : tensor<?x4xi64>
  %sub = fleet.sub %i, %i : tensor<?x4xi64>
  // CHECK: fleet.mul %{{.*}} : tensor<?x4xf32>, tensor<f32>
  %mul = fleet.mul %x, %s : tensor<?x4xf32>, tensor<f32>
  // CHECK: fleet.div %{{.*}} : tensor<f32>, tensor<?x4xf32> {backward}
  %div = fleet.div %s, %x : tensor<f32>, tensor<?x4xf32> {backward}
  // CHECK: fleet.pow %{{.*}} : tensor<f32>
  %pow = fleet.pow %s, %s : tensor<f32>
  // CHECK: fleet.max %{{.*}} : tensor<?x4xf32>
  %max = fleet.max %x, %x : tensor<?x4xf32>
  // CHECK: fleet.min %{{.*}} : tensor<?x4xf32>
  %min = fleet.min %x, %x : tensor<?x4xf32>
  // CHECK: fleet.exp %{{.*}} : tensor<?x4xf32>
  %exp = fleet.exp %x : tensor<?x4xf32>
  // CHECK: fleet.log %{{.*}} : tensor<?x4xf32>
  %log = fleet.log %x : tensor<?x4xf32>
  // CHECK: fleet.sqrt %{{.*}} : tensor<?x4xf32>
  %sqrt = fleet.sqrt %x : tensor<?x4xf32>
  // CHECK: fleet.tanh %{{.*}} : tensor<?x4xf32>
  %tanh = fleet.tanh %x : tensor<?x4xf32>
  // CHECK: fleet.cos %{{.*}} : tensor<?x4xf32>
  %cos = fleet.cos %x : tensor<?x4xf32>
  // CHECK: fleet.floor %{{.*}} : tensor<?x4xf32>
  %floor = fleet.floor %x : tensor<?x4xf32>
  // CHECK: fleet.sign %{{.*}} : tensor<?x4xf32>
  %sign = fleet.sign %x : tensor<?x4xf32>
  // CHECK: fleet.relu %{{.*}} : tensor<?x4xf32>
  %relu = fleet.relu %x : tensor<?x4xf32>
  // CHECK: fleet.sigmoid %{{.*}} : tensor<?x4xf32>
  %sigmoid = fleet.sigmoid %x : tensor<?x4xf32>
  // CHECK: fleet.compare lt %{{.*}} : tensor<?x4xf32>, tensor<f32>
  %less = fleet.compare lt %x, %s : tensor<?x4xf32>, tensor<f32>
  // CHECK: fleet.select %{{.*}} : tensor<?x4xi1>, tensor<f32>, tensor<?x4xf32>
  %select = fleet.select %less, %s, %x : tensor<?x4xi1>, tensor<f32>, tensor<?x4xf32>
  // CHECK: fleet.cast %{{.*}} : tensor<?x4xi1> -> tensor<?x4xf32>
  %cast = fleet.cast %less : tensor<?x4xi1> -> tensor<?x4xf32>
}
