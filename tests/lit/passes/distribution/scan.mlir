// RUN: fleet-opt %s -fleet-minimize=trainers=2 | %reparse | FileCheck %s

// A step has a function of a parameter, and a state that counts. Neither needs a sum over the
// trainers inside the loop, whose length differs between them.
// CHECK:      fleet.tanh
// CHECK:      fleet.scan "length0" carry
// CHECK:      fleet.scan "length0" reverse carry(%{{[0-9]+}})
// CHECK-NOT:  fleet.all_reduce
// CHECK:      fleet.yield
// CHECK:      fleet.all_reduce
!row = tensor<?xf32>
!all = tensor<?x?xf32, "length0, batch">
fleet.var parameter @w : tensor<f32>
fleet.func @startup {
  %one = fleet.constant 1.0 : tensor<f32>
  fleet.write @w, %one : tensor<f32>
}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x?xf32, "batch, length0">
  %xs = fleet.transpose %x order [1, 0] : tensor<?x?xf32, "batch, length0"> -> !all
  %w = fleet.read @w : tensor<f32>
  %zeros = fleet.constant 0.0 : !row
  %one = fleet.constant 1.0 : tensor<f32>
  %last:2 = fleet.scan "length0" carry(%zeros, %one) over(%xs)
      : (!row, tensor<f32>, !all) -> (!row, tensor<f32>) {
  ^step(%sum: !row, %count: tensor<f32>, %term: !row):
    %gain = fleet.tanh %w : tensor<f32>
    %share = fleet.div %term, %count : !row, tensor<f32>
    %scaled = fleet.mul %share, %gain : !row, tensor<f32>
    %next = fleet.add %sum, %scaled : !row
    %more = fleet.add %count, %one : tensor<f32>
    fleet.yield %next, %more : !row, tensor<f32>
  }
  %loss = fleet.reduce sum %last#0 dims [0] : !row -> tensor<f32>
  fleet.minimize %loss with {optimizer = {kind = "sgd"}, schedule = {kind = "constant", rate = 0.1}}
}
