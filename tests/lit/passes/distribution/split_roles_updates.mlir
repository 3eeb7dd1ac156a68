// RUN: fleet-opt %s -split-input-file -fleet-autodiff -fleet-apply-optimizer -fleet-insert-allreduce=trainers=4 \
// RUN:   -fleet-split-roles="servers=2 min-block-size=1" | %reparse -fleet-verify-roles | FileCheck %s

// Two scalars with one gradient, which every trainer has whole: each sends its share. The scalars
// are on different servers, yet have a global norm.
// CHECK-LABEL: fleet.var parameter @a
// CHECK:      %[[FOUR:.*]] = fleet.constant 4.0
// CHECK-NEXT: %[[SHARE:.*]] = fleet.div %{{.*}}, %[[FOUR]]
// CHECK:      fleet.send to @server0 ("a@GRAD" = %[[SHARE]]
// CHECK-NEXT: fleet.send to @server1 ("b@GRAD"
// CHECK:      fleet.role @server1
// CHECK:        fleet.all_reduce sum over @servers (
// CHECK-NEXT:     "a.reduce_0"
// CHECK-NEXT:     "b.reduce_0"
fleet.var parameter @a : tensor<f32>
fleet.var parameter @b : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %a = fleet.read @a : tensor<f32>
  %b = fleet.read @b : tensor<f32>
  %loss = fleet.add %a, %b : tensor<f32>
  fleet.minimize %loss with {optimizer = {kind = "sgd"}, schedule = {kind = "constant", rate = 0.1},
                             clip = {kind = "global_norm", clip_norm = 1}}
}

// -----

// Trainers keep what only they use, and an initial value that another is made from.
// CHECK-LABEL: fleet.var parameter @copied
// CHECK-NEXT: fleet.var buffer @copy
// CHECK:      fleet.write @copied
// CHECK-NEXT: fleet.read @copied
// CHECK:      fleet.broadcast over @trainers ("copy"
// CHECK:      fleet.role @server0
// CHECK-NOT:    @copy
fleet.var parameter @copied : tensor<2xf32>
fleet.var buffer @copy : tensor<2xf32>
fleet.func @startup {
  %ones = fleet.constant 1.0 : tensor<2xf32>
  fleet.write @copied, %ones : tensor<2xf32>
  %first = fleet.read @copied : tensor<2xf32>
  fleet.write @copy, %first : tensor<2xf32>
}
fleet.func @main {
  %w = fleet.read @copied : tensor<2xf32>
  %loss = fleet.reduce sum %w dims [0] : tensor<2xf32> -> tensor<f32>
  fleet.minimize %loss with {optimizer = {kind = "sgd"}, schedule = {kind = "constant", rate = 0.1}}
}
