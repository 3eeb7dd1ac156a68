// RUN: fleet-opt %s -fleet-autodiff | %reparse | FileCheck %s

// An op without a derivative of its own gets that of its decomposition. The forward pass keeps the
// op, and the backward pass starts again from a copy of the input.
// CHECK:      %[[W:.*]] = fleet.read @w
// CHECK-NEXT: fleet.mish %[[W]] threshold 20.0
// CHECK:      %[[COPY:.*]] = fleet.recall %[[W]] {{.*}} {backward}
// CHECK-NOT:  fleet.mish
// CHECK:      fleet.tanh {{.*}} {backward}
// CHECK:      fleet.grad @w
fleet.var parameter @w : tensor<4xf32>
fleet.func @startup {}
fleet.func @main {
  %w = fleet.read @w : tensor<4xf32>
  %y = fleet.mish %w threshold 20.0 : tensor<4xf32>
  %loss = fleet.reduce sum %y dims [0] : tensor<4xf32> -> tensor<f32>
  fleet.minimize %loss with {}
}
