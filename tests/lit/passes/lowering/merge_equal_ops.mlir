// RUN: fleet-opt %s -split-input-file -fleet-merge-equal-ops | %reparse | FileCheck %s

// What is computed again from a `fleet.recall` stays apart.
// CHECK-LABEL: fleet.feed "x"
// CHECK-NEXT: %[[E:.*]] = fleet.exp
// CHECK-NEXT: %[[SUM:.*]] = fleet.add %[[E]], %[[E]]
// CHECK-NEXT: %[[COPY:.*]] = fleet.recall
// CHECK-NEXT: %[[AGAIN:.*]] = fleet.exp %[[COPY]]
// CHECK-NEXT: fleet.mul %[[SUM]], %[[AGAIN]]
fleet.func @main {
  %x = fleet.feed "x" : tensor<?xf32>
  %one = fleet.exp %x : tensor<?xf32>
  %other = fleet.exp %x : tensor<?xf32>
  %sum = fleet.add %one, %other : tensor<?xf32>
  %copy = fleet.recall %x : tensor<?xf32>
  %again = fleet.exp %copy : tensor<?xf32>
  %y = fleet.mul %sum, %again : tensor<?xf32>
  fleet.name "y" = %y : tensor<?xf32>
}

// -----

// In a micro-batch, `batch` is another number.
// CHECK-LABEL: fleet.name "whole"
// CHECK-NEXT: fleet.micro_batches
// CHECK-NEXT:   %[[PART:.*]] = fleet.extent "batch" : tensor<f32>{{$}}
// CHECK-NEXT:   fleet.add %[[PART]], %[[PART]]
fleet.func @main {
  %whole = fleet.extent "batch" : tensor<f32>
  fleet.name "whole" = %whole : tensor<f32>
  fleet.micro_batches 2 in_flight 1 {
    %one = fleet.extent "batch" : tensor<f32>
    %other = fleet.extent "batch" : tensor<f32>
    %sum = fleet.add %one, %other : tensor<f32>
    fleet.name "parts" = %sum : tensor<f32>
    fleet.turn
  }
}
