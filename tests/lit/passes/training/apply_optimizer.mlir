// RUN: fleet-opt %s -fleet-apply-optimizer | %reparse \
// RUN:   | FileCheck %s --implicit-check-not=fleet.grad --implicit-check-not=fleet.minimize

// CHECK-NOT: @frozen_velocity_0
// CHECK:      fleet.var state @learning_rate_0 : tensor<f32>
// CHECK-NEXT: fleet.var state @a_velocity_0 : tensor<4xf32>
// CHECK-NEXT: fleet.var state @b_velocity_0 : tensor<4xf32>
// CHECK-NEXT: fleet.func @startup
// CHECK-NEXT:   %[[RATE:.*]] = fleet.constant 0.1
// CHECK-NEXT:   fleet.write @learning_rate_0, %[[RATE]] : tensor<f32> {lr_sched}
// CHECK-NEXT:   %[[ZEROS:.*]] = fleet.constant 0.0
// CHECK-NEXT:   fleet.write @a_velocity_0, %[[ZEROS]] : tensor<4xf32> {optimize @a}
fleet.var parameter @b : tensor<4xf32> rate 0.5 regularizer {kind = "l1", coeff = 0.25}
fleet.var parameter @a : tensor<4xf32>
fleet.var parameter @frozen : tensor<4xf32>
fleet.func @startup {}

// CHECK-LABEL: fleet.func @main
fleet.func @main {
  %loss = fleet.feed "loss" : tensor<f32>
  %ga = fleet.feed "ga" : tensor<4xf32>
  %gb = fleet.feed "gb" : tensor<4xf32>
  // CHECK:      fleet.name "b@GRAD" = %2
  // CHECK-NEXT: fleet.name "a@GRAD" = %1
  fleet.grad @b = %gb : tensor<4xf32>
  fleet.grad @a = %ga : tensor<4xf32>
  fleet.minimize %loss with {
    optimizer = {kind = "momentum", momentum = 0.9},
    schedule = {kind = "constant", rate = 0.1},
    clip = {kind = "value", max = 5},
    regularizer = {kind = "l2", coeff = 0.125}}

  // What follows `fleet.minimize` still sees the old parameters.
  // CHECK-NEXT: fleet.read @a
  // CHECK-NEXT: fleet.name "old"
  %old = fleet.read @a : tensor<4xf32>
  fleet.name "old" = %old : tensor<4xf32>

  // The schedule comes first, then clipping, in the order of the parameters' names.
  // CHECK-NEXT: %[[RATE:.*]] = fleet.read @learning_rate_0
  // CHECK:      fleet.max %1,
  // CHECK:      %[[CLIPPED:.*]] = fleet.min {{.*}} {optimize @a}
  // CHECK:      fleet.min {{.*}} {optimize @b}

  // CHECK:      fleet.constant 0.125
  // CHECK-NEXT: %[[PENALTY:.*]] = fleet.mul
  // CHECK-NEXT: %[[G:.*]] = fleet.add %[[CLIPPED]], %[[PENALTY]]
  // CHECK-NEXT: %[[A:.*]] = fleet.read @a :
  // CHECK-NEXT: %[[V:.*]] = fleet.read @a_velocity_0
  // CHECK-NEXT: %[[NEW:.*]]:2 = fleet.momentum %[[A]], %[[G]], %[[RATE]], %[[V]] momentum 0.9 :
  // CHECK-NEXT: fleet.write @a, %[[NEW]]#0
  // CHECK-NEXT: fleet.write @a_velocity_0, %[[NEW]]#1

  // @b has a regularizer and a rate of its own.
  // CHECK:      fleet.sign
  // CHECK-NEXT: fleet.constant 0.25
  // CHECK:      %[[HALF:.*]] = fleet.constant 0.5
  // CHECK-NEXT: %[[OWN:.*]] = fleet.mul %[[RATE]], %[[HALF]]
  // CHECK:      fleet.momentum %{{.*}}, %[[OWN]],
}
