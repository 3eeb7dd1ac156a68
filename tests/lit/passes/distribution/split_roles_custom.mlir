// RUN: fleet-opt %s -fleet-insert-allreduce=trainers=2 -fleet-split-roles="servers=2 min-block-size=1" \
// RUN:   | %reparse -fleet-verify-roles | FileCheck %s

// An update that no optimizer of Fleet's makes: it is conditional, it scales by the largest weight,
// and it reads a buffer that the forward pass reads too.

fleet.var parameter @w : tensor<4xf32>
fleet.var buffer @limit : tensor<f32>
fleet.func @startup {
  %limit = fleet.constant 3.0 : tensor<f32>
  fleet.write @limit, %limit : tensor<f32>
}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x4xf32>
  %seen = fleet.read @limit : tensor<f32>
  fleet.name "limit" = %seen : tensor<f32>
  %g = fleet.reduce sum %x dims [0] : tensor<?x4xf32> -> tensor<4xf32> {backward @w}

  %limit = fleet.read @limit : tensor<f32> {optimize}
  %w = fleet.read @w : tensor<4xf32> {optimize @w}
  %largest = fleet.reduce max %w dims [0] : tensor<4xf32> -> tensor<f32> {optimize @w}
  %small = fleet.compare lt %largest, %limit : tensor<f32> {optimize}
  fleet.if %small {
    %new = fleet.sgd %w, %g, %largest : tensor<4xf32>, tensor<4xf32>, tensor<f32> {optimize @w}
    fleet.write @w, %new : tensor<4xf32> {optimize @w}
    fleet.yield
  } else {
    fleet.yield
  } {optimize @w}
}

// CHECK-LABEL: fleet.role @trainer
// CHECK:       %[[LIMIT:.*]] = fleet.constant 3.0
// CHECK-NEXT:  fleet.write @limit, %[[LIMIT]]
// CHECK-NOT:   fleet.if

// CHECK-LABEL: fleet.role @server0
// CHECK:       %[[LIMIT:.*]] = fleet.constant 3.0
// CHECK-NEXT:  fleet.write @limit, %[[LIMIT]]
// CHECK:       %[[G:.*]] = fleet.recv from @trainer ("w@GRAD.block0" : tensor<2xf32> as gradient of @w block 0)
// CHECK:       %[[LARGEST:.*]] = fleet.all_reduce max over @servers ("w.reduce_0"
// CHECK:       fleet.if
// CHECK-NEXT:    %[[NEW:.*]] = fleet.sgd %{{.*}}, %[[G]], %[[LARGEST]] : tensor<2xf32>
// CHECK-NEXT:    fleet.write @w.block0, %[[NEW]]
