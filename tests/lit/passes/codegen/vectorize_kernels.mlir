// RUN: fleet-opt %s -fleet-fuse -fleet-generate-kernels -fleet-vectorize-kernels | %reparse \
// RUN:   | FileCheck %s --implicit-check-not=linalg.generic

// Pointwise arithmetic becomes vector ops that are free neither to reorder nor to contract.
// CHECK: fleet.launch @kernels::@[[NAME:.*]](%
// CHECK: func @[[NAME]](
// CHECK:   scf.for
// CHECK:     arith.mulf %{{[^ ]*}}, %{{[^ ]*}} : vector<{{[0-9]+}}xf32>
// CHECK:     arith.addf %{{[^ ]*}}, %{{[^ ]*}} : vector<{{[0-9]+}}xf32>
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x64xf32>
  %square = fleet.mul %x, %x : tensor<?x64xf32>
  %y = fleet.add %square, %x : tensor<?x64xf32>
  fleet.name "y" = %y : tensor<?x64xf32>
}
