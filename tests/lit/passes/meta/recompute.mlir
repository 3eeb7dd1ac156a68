// DEFINE: %{recompute} = fleet-opt %s -fleet-autodiff -fleet-recompute
// RUN: %{recompute}="checkpoints=second,fourth" | %reparse -cse | FileCheck %s
// RUN: %{recompute} | FileCheck %s --check-prefix CHOSEN
// RUN: not %{recompute}="checkpoints=fifth" 2>&1 | FileCheck %s --check-prefix UNKNOWN
// RUN: not %{recompute}="checkpoints=w@GRAD" 2>&1 | FileCheck %s --check-prefix UNKNOWN
// RUN: not fleet-opt %s -fleet-recompute 2>&1 | FileCheck %s --check-prefix EARLY

// Each segment is computed again where it is first needed, and stays apart from the forward pass.
// CHECK:      fleet.name "second" = %[[SECOND:[0-9]+]]
// CHECK:      fleet.name "@LOSS@GRAD"
// CHECK:      %[[START:.*]] = fleet.recall %[[SECOND]]
// CHECK-NEXT: fleet.tanh %[[START]] {{.*}} {backward}
// CHECK:      %[[X:.*]] = fleet.recall %0
// CHECK-NEXT: %[[PRODUCT:.*]] = fleet.matmul %[[X]], %1 {{.*}} {backward}
// CHECK-NEXT: fleet.tanh %[[PRODUCT]] {{.*}} {backward}
// CHECK-NOT:  fleet.tanh

// CHOSEN: fleet.recall
// UNKNOWN: error: recompute's checkpoint '{{.*}}' is not a variable of the forward pass
// EARLY: error: fleet-recompute must run between fleet-autodiff and fleet-apply-optimizer

fleet.var parameter @w : tensor<4x4xf32>
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x4xf32>
  %w = fleet.read @w : tensor<4x4xf32>
  %product = fleet.matmul %x, %w : tensor<?x4xf32>, tensor<4x4xf32> -> tensor<?x4xf32>
  %first = fleet.tanh %product : tensor<?x4xf32>
  %second = fleet.tanh %first : tensor<?x4xf32>
  fleet.name "second" = %second : tensor<?x4xf32>
  %third = fleet.tanh %second : tensor<?x4xf32>
  %fourth = fleet.tanh %third : tensor<?x4xf32>
  fleet.name "fourth" = %fourth : tensor<?x4xf32>
  %fifth = fleet.tanh %fourth : tensor<?x4xf32>
  %sixth = fleet.tanh %fifth : tensor<?x4xf32>
  %loss = fleet.reduce sum %sixth dims [0, 1] : tensor<?x4xf32> -> tensor<f32>
  fleet.minimize %loss with {}
}
