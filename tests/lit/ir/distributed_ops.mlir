// RUN: fleet-opt %s | fleet-opt | FileCheck %s
// RUN: fleet-opt %s -mlir-print-op-generic | fleet-opt | FileCheck %s

// CHECK: fleet.group @trainers size 2
fleet.group @trainers size 2
// CHECK: fleet.role @trainer of @trainers ranks 0 to 2 {
fleet.role @trainer of @trainers ranks 0 to 2 {
  fleet.func @startup {}
  fleet.func @main {
    %g = fleet.empty : tensor<4xf32>
    %x = fleet.empty : tensor<?x4xf32>
    // CHECK: fleet.all_reduce sum over @trainers ("g" = %{{.*}} : tensor<4xf32>)
    %sum = fleet.all_reduce sum over @trainers ("g" = %g : tensor<4xf32>)
    // CHECK:      fleet.all_reduce max over @trainers (
    // CHECK-NEXT:   "a" = %0 : tensor<4xf32>,
    // CHECK-NEXT:   "b" = %2 : tensor<4xf32>) {backward}
    %max:2 = fleet.all_reduce max over @trainers ("a" = %g : tensor<4xf32>, "b" = %sum : tensor<4xf32>) {backward}
    // CHECK: fleet.broadcast over @trainers ("w" = %{{.*}} : tensor<4xf32>) {rpc @w}
    %first = fleet.broadcast over @trainers ("w" = %g : tensor<4xf32>) {rpc @w}
    // CHECK: fleet.all_gather over @trainers ("x" = %{{.*}} : tensor<?x4xf32>)
    %all = fleet.all_gather over @trainers ("x" = %x : tensor<?x4xf32>)
    // CHECK: fleet.send to @server0 ("all" = %{{.*}} : tensor<?x4xf32, "global_batch">)
    fleet.send to @server0 ("all" = %all : tensor<?x4xf32, "global_batch">)
    // CHECK: fleet.recv from @server0 ("rows" : !fleet.sparse<tensor<8x4xf32>, "batch">)
    %rows = fleet.recv from @server0 ("rows" : !fleet.sparse<tensor<8x4xf32>, "batch">)
    // CHECK: fleet.all_gather over @trainers ("rows" = %{{.*}} : !fleet.sparse<tensor<8x4xf32>, "batch">)
    %joined = fleet.all_gather over @trainers ("rows" = %rows : !fleet.sparse<tensor<8x4xf32>, "batch">)
    // CHECK: fleet.name "joined" = %{{.*}} : !fleet.sparse<tensor<8x4xf32>, "global_batch">
    fleet.name "joined" = %joined : !fleet.sparse<tensor<8x4xf32>, "global_batch">
  }
}
