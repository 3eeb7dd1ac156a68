// RUN: fleet-opt %s -split-input-file -fleet-coalesce-collectives | %reparse | FileCheck %s

// Collectives sink to the first use of any of them. Their names follow.
// CHECK-LABEL: "merged"
// CHECK-NEXT: %[[Y:.*]] = fleet.exp
// CHECK-NEXT: %[[BOTH:.*]]:2 = fleet.all_reduce sum over @trainers (
// CHECK-NEXT:   "a" = %0 : tensor<f32>,
// CHECK-NEXT:   "b" = %[[Y]] : tensor<f32>) {backward}
// CHECK-NEXT: fleet.name "a" = %[[BOTH]]#0
// CHECK-NEXT: fleet.log %[[BOTH]]#1
fleet.group @trainers size 2
fleet.func @main {
  %x = fleet.feed "merged" : tensor<f32>
  %a = fleet.all_reduce sum over @trainers ("a" = %x : tensor<f32>) {backward @a}
  fleet.name "a" = %a : tensor<f32>
  %y = fleet.exp %x : tensor<f32>
  %b = fleet.all_reduce sum over @trainers ("b" = %y : tensor<f32>) {backward @b}
  %z = fleet.log %b : tensor<f32>
}

// -----

// Other kinds, other groups and collectives that wait for one another stay apart.
// CHECK-LABEL: "apart"
// CHECK-NEXT: fleet.all_reduce sum over @servers ("other_group"
// CHECK-NEXT: %[[A:.*]] = fleet.all_reduce sum over @trainers ("a"
// CHECK-NEXT: fleet.all_reduce max over @trainers ("max"
// CHECK-NEXT: fleet.broadcast over @trainers ("first"
// CHECK-NEXT: fleet.all_reduce sum over @trainers ("again" = %[[A]]
fleet.group @trainers size 2
fleet.group @servers size 2
fleet.func @main {
  %x = fleet.feed "apart" : tensor<f32>
  %a = fleet.all_reduce sum over @trainers ("a" = %x : tensor<f32>)
  %b = fleet.all_reduce max over @trainers ("max" = %x : tensor<f32>)
  %c = fleet.broadcast over @trainers ("first" = %x : tensor<f32>)
  %d = fleet.all_reduce sum over @servers ("other_group" = %x : tensor<f32>)
  %e = fleet.all_reduce sum over @trainers ("again" = %a : tensor<f32>)
}

// -----

// A use inside a region counts, and a collective does not leave its region.
// CHECK-LABEL: "regions"
// CHECK:      fleet.all_reduce sum over @trainers ("outer"
// CHECK-NEXT: fleet.if
// CHECK-NEXT:   fleet.all_reduce sum over @trainers ("inner"
// CHECK-NEXT:   fleet.yield
fleet.group @trainers size 2
fleet.func @main {
  %x = fleet.feed "regions" : tensor<f32>
  %a = fleet.all_reduce sum over @trainers ("outer" = %x : tensor<f32>)
  %c = fleet.feed "c" : tensor<i1>
  fleet.if %c {
    %b = fleet.all_reduce sum over @trainers ("inner" = %a : tensor<f32>)
    fleet.yield
  } else {
    fleet.yield
  }
}
