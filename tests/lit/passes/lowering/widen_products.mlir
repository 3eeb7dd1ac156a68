// RUN: fleet-opt %s -fleet-set-target=cpu=znver3 -fleet-widen-products 2>%t | %reparse \
// RUN:   | FileCheck %s --check-prefixes CHECK,WIDE
// RUN: FileCheck %s --check-prefix WARNING < %t
// RUN: fleet-opt %s -fleet-set-target=cpu=znver4 -fleet-widen-products | %reparse \
// RUN:   | FileCheck %s --check-prefixes CHECK,KEPT

// WARNING: warning: the code is for znver3, and this processor cannot multiply 'f16': values are rounded to it but multiplied as f32

fleet.func @main {
  %x = fleet.feed "x" : tensor<4x4xf32>
  // CHECK:      %[[BRAIN:.*]] = fleet.cast %0 {{.*}} -> tensor<4x4xbf16>
  // KEPT-NEXT:  fleet.matmul %[[BRAIN]], %[[BRAIN]]
  // WIDE:       %[[PRODUCT:.*]] = fleet.matmul {{.*}} -> tensor<4x4xf32>
  // WIDE-NEXT:  fleet.cast %[[PRODUCT]] {{.*}} -> tensor<4x4xbf16>
  %brain = fleet.cast %x : tensor<4x4xf32> -> tensor<4x4xbf16>
  %a = fleet.matmul %brain, %brain : tensor<4x4xbf16>, tensor<4x4xbf16> -> tensor<4x4xbf16>

  // CHECK:      %[[HALF:.*]] = fleet.cast %0 {{.*}} -> tensor<4x4xf16>
  // CHECK-NEXT: %[[LHS:.*]] = fleet.cast %[[HALF]] {{.*}} -> tensor<4x4xf32>
  // CHECK-NEXT: %[[RHS:.*]] = fleet.cast %[[HALF]]
  // CHECK-NEXT: %[[SUM:.*]] = fleet.matmul %[[LHS]], %[[RHS]] {{.*}} -> tensor<4x4xf32>
  // CHECK-NEXT: %[[ROUNDED:.*]] = fleet.cast %[[SUM]] {{.*}} -> tensor<4x4xf16>
  // CHECK-NEXT: fleet.cast %[[ROUNDED]]
  %half = fleet.cast %x : tensor<4x4xf32> -> tensor<4x4xf16>
  %b = fleet.matmul %half, %half : tensor<4x4xf16>, tensor<4x4xf16> -> tensor<4x4xf16>
  %y = fleet.cast %b : tensor<4x4xf16> -> tensor<4x4xf32>
}
