// RUN: fleet-opt %s -split-input-file -fleet-lower-scans | %reparse | FileCheck %s
// RUN: fleet-opt %s -split-input-file -fleet-set-target=cpu=x86-64-v3 -fleet-lower-scans \
// RUN:   -fleet-choose-algorithms -fleet-generate-products | %reparse | FileCheck %s --check-prefix=PACKED

!rows = tensor<?x32xf32>
!all = tensor<?x?x32xf32, "length0, batch">
!weights = tensor<32x32xf32>

// Only the product with the state stays in the step. A stack that nothing uses goes.
// CHECK-LABEL: @main
// CHECK:      fleet.exp
// CHECK:      fleet.matmul {{.*}} -> tensor<?x32xf32, "batch*length0">
// CHECK:      fleet.scan "length0" {{.*}} -> tensor<?x32xf32> {
// CHECK-NEXT: ^bb0(%[[H:.*]]: tensor<?x32xf32>, %[[X:.*]]: tensor<?x32xf32>):
// CHECK-NEXT:   %[[P:.*]] = fleet.matmul %[[H]]
// CHECK-NEXT:   %[[NEXT:.*]] = fleet.add %[[X]], %[[P]]
// CHECK-NEXT:   fleet.yield %[[NEXT]] :
// CHECK-NOT:  fleet.empty

// Its weights are packed before the loop.
// PACKED-LABEL: @main
// PACKED:      %[[PANELS:[0-9]+]] = fleet.transpose {{.*}} -> tensor<2x32x16xf32>
// PACKED-NEXT: fleet.scan
// PACKED-NEXT: ^bb0(%[[H:[^:]*]]:
// PACKED-NEXT:   fleet.launch @kernels::@product_0(%[[H]], %[[PANELS]]){{.*}}algorithm = "prepacked"
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x?x32xf32, "batch, length0">
  %first = fleet.feed "first" : !rows
  %w = fleet.feed "w" : !weights
  %xs = fleet.transpose %x order [1, 0, 2] : tensor<?x?x32xf32, "batch, length0"> -> !all
  %last, %unused = fleet.scan "length0" carry(%first) over(%xs) : (!rows, !all) -> (!rows, !all) {
  ^step(%h: !rows, %one: !rows):
    %u = fleet.exp %w : !weights
    %a = fleet.matmul %one, %w : !rows, !weights -> !rows
    %b = fleet.matmul %h, %u : !rows, !weights -> !rows
    %next = fleet.add %a, %b : !rows
    fleet.yield %next, %b : !rows, !rows
  }
  fleet.name "last" = %last : !rows
}

// -----

!rows = tensor<?x4xf32>
!all = tensor<3x?x4xf32>
!weights = tensor<4x4xf32>

// A sum of products over the rows is one product after the loop. Another sum is carried.
// CHECK-LABEL: @main
// CHECK:     %[[SCAN:.*]]:2 = fleet.scan "3" carry(%{{[0-9]+}})
// CHECK-NOT: fleet.matmul
// CHECK:     fleet.yield
// CHECK:     fleet.matmul {{.*}} : tensor<?x4xf32, "3*batch">, tensor<?x4xf32, "3*batch">
// CHECK:     fleet.name "total" = %[[SCAN]]#0
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x3x4xf32>
  %xs = fleet.transpose %x order [1, 0, 2] : tensor<?x3x4xf32> -> !all
  %outer, %total = fleet.scan "3" carry() over(%xs) sums 2 : (!all) -> (!weights, !rows) {
  ^step(%one: !rows):
    %y = fleet.tanh %one : !rows
    %p = fleet.matmul %one transposed, %y : !rows, !rows -> !weights
    fleet.yield %p, %y : !weights, !rows
  }
  fleet.name "outer" = %outer : !weights
  fleet.name "total" = %total : !rows
}
