// RUN: fleet-opt %s -split-input-file -fleet-bind-axes -verify-diagnostics | %reparse | FileCheck %s

// Reductions over samples cover the replicas, and those over parts cover @tensor.
// CHECK-LABEL: parameter @w
// CHECK:      state @velocity : tensor<4xf32> {{.*}}fleet.cuts
// CHECK:      %[[X:.*]] = fleet.feed
// CHECK-NEXT: %[[Y:.*]] = fleet.all_reduce sum over @tensor ("combine_0" = %[[X]]
// CHECK-NEXT: %[[OWN:.*]] = fleet.reduce max %[[Y]]
// CHECK-NEXT: fleet.all_reduce max over @replicas ("most" = %[[OWN]]
// CHECK:      %[[TERM:.*]] = fleet.reduce sum
// CHECK-NEXT: fleet.all_reduce sum over @tensor ("w.reduce_0" = %[[TERM]]
module attributes {fleet.mesh = #fleet.mesh<"data" = 2, "tensor" = 2>} {
  fleet.group @trainers size 4
  fleet.group @tensor size 2 stride 1
  fleet.group @replicas size 2 stride 2
  fleet.var parameter @w : tensor<4xf32> attributes {
    fleet.cuts = [#fleet.cut<axis = "tensor", outer = 1, extent = 8, inner = 1, chunk = 4>],
    fleet.whole = tensor<8xf32>}
  fleet.var state @velocity : tensor<4xf32>
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.feed "x" : tensor<?xf32>
    %shared = fleet.fan_out %x : tensor<?xf32>
    %y = fleet.combine sum %shared : tensor<?xf32>
    %own = fleet.reduce max %y dims [0] : tensor<?xf32> -> tensor<f32>
    %most = fleet.all_reduce max over @trainers ("most" = %own : tensor<f32>)
    %w = fleet.read @w : tensor<4xf32> {optimize @w}
    %sum = fleet.reduce sum %w dims [0] : tensor<4xf32> -> tensor<f32> {optimize @w}
    %new = fleet.div %w, %sum : tensor<4xf32>, tensor<f32> {optimize @w}
    fleet.write @velocity, %new : tensor<4xf32> {optimize @w}
  }
}

// -----

// With one replica, there is nothing to reduce over.
// CHECK-LABEL: #fleet.mesh<"stages" = 2>
// CHECK-NOT:  fleet.all_reduce
// CHECK:      fleet.name "most"
module attributes {fleet.mesh = #fleet.mesh<"stages" = 2>} {
  fleet.group @trainers size 2
  fleet.func @startup {}
  fleet.func @main {
    %own = fleet.feed "own" : tensor<f32>
    %most = fleet.all_reduce max over @trainers ("most" = %own : tensor<f32>)
    fleet.name "most" = %most : tensor<f32>
  }
}

// -----

module attributes {fleet.mesh = #fleet.mesh<"tensor" = 2>} {
  fleet.group @trainers size 2
  fleet.group @tensor size 2 stride 1
  fleet.var parameter @w : tensor<4x4xf32> attributes {
    fleet.cuts = [#fleet.cut<axis = "tensor", outer = 1, extent = 8, inner = 4, chunk = 4>],
    fleet.whole = tensor<8x4xf32>}
  fleet.func @startup {}
  fleet.func @main {
    %w = fleet.read @w : tensor<4x4xf32> {optimize @w}
    // expected-error @below {{needs all of @w, which tensor_parallel divides}}
    %new = fleet.matmul %w transposed, %w : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32> {optimize @w}
    fleet.write @w, %new : tensor<4x4xf32> {optimize @w}
  }
}
