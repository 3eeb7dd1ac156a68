// RUN: fleet-opt %s -split-input-file -fleet-fuse -fleet-generate-kernels | %reparse \
// RUN:   | FileCheck %s --implicit-check-not=fleet.kernel

// Loops that every access allows are joined, so these two kernels are equal and stored once.
// CHECK-LABEL: "shared"
// CHECK:     fleet.launch @kernels::@[[NAME:.*]](%0) {{.*}} range "4*batch"
// CHECK:     fleet.launch @kernels::@[[NAME]](%1) {{.*}} range "6*batch"
// CHECK:     func.func @[[NAME]](
// CHECK:       linalg.generic {{.*}} iterator_types = ["parallel"]
// CHECK-NOT: func.func
fleet.func @main {
  %x = fleet.feed "shared" : tensor<?x4xf32>
  %y = fleet.feed "y" : tensor<?x2x3xf32>
  %a = fleet.mul %x, %x : tensor<?x4xf32>
  fleet.name "a" = %a : tensor<?x4xf32>
  %b = fleet.mul %y, %y : tensor<?x2x3xf32>
  fleet.name "b" = %b : tensor<?x2x3xf32>
}

// -----

// Threads that share a sum over the samples each add into a copy of their own.
// CHECK-LABEL: "reduction"
// CHECK: fleet.launch {{.*}} range "batch" {{.*}} stores ["sum"]
// CHECK: linalg.generic {{.*}} iterator_types = ["reduction", "parallel"]
fleet.func @main {
  %x = fleet.feed "reduction" : tensor<?x4xf32>
  %sum = fleet.reduce sum %x dims [0] : tensor<?x4xf32> -> tensor<4xf32>
  fleet.name "sum" = %sum : tensor<4xf32>
}

// -----

// A scatter changes its target in place.
// CHECK-LABEL: "scatter"
// CHECK: fleet.launch {{.*}} stores [{{[0-9]}}]
// CHECK: linalg.generic
// CHECK:   memref.store
fleet.func @main {
  %table = fleet.feed "scatter" : tensor<8x4xf32>
  %rows = fleet.feed "rows" : tensor<?xi64>
  %part = fleet.feed "part" : tensor<?x4xf32>
  %new = fleet.scatter %part into %table[%rows] : tensor<?x4xf32>, tensor<8x4xf32>, tensor<?xi64>
  fleet.name "new" = %new : tensor<8x4xf32>
}
