// RUN: fleet-opt %s -split-input-file -fleet-decompose | %reparse | FileCheck %s \
// RUN:   --implicit-check-not='!fleet.sparse' --implicit-check-not='{backward'

// Composite ops go, in regions too, and so do the tags. Primitives stay.
// CHECK-LABEL: "pointwise"
// CHECK:      fleet.if
// CHECK-NEXT:   %[[ZERO:.*]] = fleet.constant 0.0
// CHECK-NEXT:   fleet.max %0, %[[ZERO]]
// CHECK:      } else {
// CHECK-NEXT:   fleet.tanh %0
fleet.func @main {
  %x = fleet.feed "pointwise" : tensor<?xf32>
  %c = fleet.feed "c" : tensor<i1>
  %y = fleet.if %c -> tensor<?xf32> {
    %relu = fleet.relu %x : tensor<?xf32> {backward}
    fleet.yield %relu : tensor<?xf32>
  } else {
    %tanh = fleet.tanh %x : tensor<?xf32> {backward}
    fleet.yield %tanh : tensor<?xf32>
  }
  fleet.name "y" = %y : tensor<?xf32>
}

// -----

// The maximum is subtracted first, so that nothing overflows.
// CHECK-LABEL: "softmax"
// CHECK:      fleet.reduce max %0 dims [1]
// CHECK:      %[[SHIFTED:.*]] = fleet.sub %0,
// CHECK-NEXT: %[[POWERS:.*]] = fleet.exp %[[SHIFTED]]
// CHECK-NEXT: fleet.reduce sum %[[POWERS]] dims [1]
// CHECK:      fleet.div %[[POWERS]],
fleet.func @main {
  %x = fleet.feed "softmax" : tensor<?x3xf32>
  %y = fleet.softmax %x : tensor<?x3xf32>
  fleet.name "y" = %y : tensor<?x3xf32>
}

// -----

// A mask is drawn from the samples' place in the global batch. Testing draws none.
// CHECK-LABEL: "dropout"
// CHECK:     fleet.random %1 from "3*batch_offset"
// CHECK:     fleet.name "training"
// CHECK-NEXT: fleet.name "testing" = %0
fleet.func @main {
  %x = fleet.feed "dropout" : tensor<?x3xf32>
  %key = fleet.random_key "mask"
  %training = fleet.dropout %x, %key rate 0.5 upscale : tensor<?x3xf32>
  fleet.name "training" = %training : tensor<?x3xf32>
  %testing = fleet.dropout %x, %key rate 0.5 upscale is_test : tensor<?x3xf32>
  fleet.name "testing" = %testing : tensor<?x3xf32>
}

// -----

// A sparse gradient becomes its two halves, on the wire as well.
// CHECK-LABEL: fleet.recv from @trainer (
// CHECK-NEXT:   "g.rows" : tensor<?xi64>,
// CHECK-NEXT:   "g.values" : tensor<?x4xf32>)
// CHECK:      fleet.insert %0#0 into %{{.*}} dim 0 at "batch"
// CHECK:      %[[ROWS:.*]], %[[VALUES:.*]] = fleet.merge_rows
// CHECK:      %[[DENSE:.*]] = fleet.scatter %[[VALUES]] into %{{.*}}[%[[ROWS]]]
// CHECK-NEXT: fleet.send to @trainer (
// CHECK-NEXT:   "g.rows" = %0#0
// CHECK-NEXT:   "g.values" = %0#1
// CHECK-NEXT:   "dense" = %[[DENSE]]
!g = !fleet.sparse<tensor<8x4xf32>, "batch">
fleet.func @main {
  %g = fleet.recv from @trainer ("g" : !g)
  %twice = fleet.sparse_add %g, %g : !g, !g
  %dense = fleet.densify %twice : !fleet.sparse<tensor<8x4xf32>, "2*batch">
  fleet.send to @trainer ("g" = %g : !g, "dense" = %dense : tensor<8x4xf32>)
}
