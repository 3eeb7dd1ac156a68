// RUN: fleet-opt %s -fleet-insert-allreduce=trainers=2 | %reparse | FileCheck %s

// The condition is summed in each round. What a loop only adds up is summed once, after it.
// CHECK:      %[[RESULTS:.*]]:2 = fleet.while
// CHECK:        %[[TERM:.*]] = fleet.reduce sum
// CHECK:        fleet.sum_terms over @trainers ({{.*}} = %[[TERM]]
// CHECK-NOT:    fleet.sum_terms
// CHECK:        fleet.yield
// CHECK-NEXT: }
// CHECK-NEXT: fleet.sum_terms over @trainers ("total" = %[[RESULTS]]#1
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x4xf32>
  %go = fleet.constant 1.0 : tensor<i1>
  %zeros = fleet.constant 0.0 : tensor<4xf32>
  %limit = fleet.constant 100.0 : tensor<f32>
  %last, %total = fleet.while %go carry(%x, %zeros)
      : (tensor<?x4xf32>, tensor<4xf32>) -> (tensor<?x4xf32>, tensor<4xf32>) {
  ^round(%a: tensor<?x4xf32>, %sum: tensor<4xf32>):
    %next = fleet.add %a, %a : tensor<?x4xf32>
    %all = fleet.reduce sum %next dims [0, 1] : tensor<?x4xf32> -> tensor<f32>
    %again = fleet.compare lt %all, %limit : tensor<f32>
    %columns = fleet.reduce sum %a dims [0] : tensor<?x4xf32> -> tensor<4xf32>
    %more = fleet.add %sum, %columns : tensor<4xf32>
    fleet.yield %next, %more, %again : tensor<?x4xf32>, tensor<4xf32>, tensor<i1>
  }
  fleet.name "total" = %total : tensor<4xf32>
}
