// RUN: fleet-opt %s -fleet-split-roles | %reparse -fleet-verify-roles \
// RUN:   | FileCheck %s --implicit-check-not=sum_terms --implicit-check-not="over @"
// RUN: fleet-opt %s -fleet-split-roles=servers=1 | %reparse -fleet-verify-roles \
// RUN:   | FileCheck %s --check-prefix=SERVER --implicit-check-not=sum_terms --implicit-check-not="over @"
// RUN: fleet-opt %s -fleet-split-roles -fleet-fp16-allreduce | FileCheck %s --check-prefix=HALF

// Without servers, trainers start from rank 0's model, and make the training's state for themselves.
// CHECK:      %[[W:.*]] = fleet.broadcast over @trainers ("w" = %{{.*}} : tensor<4xf32>) {rpc @w}
// CHECK-NEXT: fleet.read @mean
// CHECK-NEXT: %[[MEAN:.*]] = fleet.broadcast over @trainers ("mean" =
// CHECK-NEXT: fleet.write @w, %[[W]]
// CHECK-NEXT: fleet.write @mean, %[[MEAN]]
// CHECK:      fleet.all_reduce sum over @trainers ("loss@GRAD"
// CHECK:      %[[G:.*]] = fleet.all_reduce sum over @trainers ("step" = %{{.*}} as gradient of @w)
// CHECK:      fleet.sgd %{{.*}}, %[[G]],

// A server takes the terms of the gradient, and supplies the parameter's first value.
// SERVER:      fleet.broadcast over @trainers ("mean" =
// SERVER:      %[[TERM:.*]] = fleet.reduce sum
// SERVER:      fleet.all_reduce sum over @trainers ("loss@GRAD"
// SERVER:      fleet.send to @server0 ("w@GRAD" = %[[TERM]] : tensor<4xf32> as gradient of @w)

// The payload says what is a gradient, whatever the names are.
// HALF: fleet.all_reduce sum over @trainers ("loss@GRAD"
// HALF: fleet.all_reduce sum half over @trainers ("step"
module attributes {fleet.version = 2} {
  fleet.group @trainers size 2
  fleet.var parameter @w : tensor<4xf32>
  fleet.var buffer @mean : tensor<f32>
  fleet.var state @velocity : tensor<f32>
  fleet.func @startup {}
  fleet.func @main {
    %x = fleet.feed "x" : tensor<?x4xf32>
    %term = fleet.reduce sum %x dims [0] : tensor<?x4xf32> -> tensor<4xf32> {backward @w}
    %loss = fleet.sum_terms over @trainers ("loss@GRAD" = %term : tensor<4xf32>)
    fleet.name "loss" = %loss : tensor<4xf32>
    %g = fleet.sum_terms over @trainers ("step" = %term : tensor<4xf32> as gradient of @w) {backward @w}
    %w = fleet.read @w : tensor<4xf32> {optimize @w}
    %rate = fleet.constant 0.1 : tensor<f32> {optimize @w}
    %new = fleet.sgd %w, %g, %rate : tensor<4xf32>, tensor<4xf32>, tensor<f32> {optimize @w}
    fleet.write @w, %new : tensor<4xf32> {optimize @w}
  }
}
