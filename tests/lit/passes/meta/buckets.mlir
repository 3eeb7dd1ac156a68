// RUN: fleet-opt %s -fleet-coalesce-collectives=bucket-megabytes=1 | %reparse | FileCheck %s
// RUN: fleet-opt %s -fleet-coalesce-collectives | FileCheck %s --check-prefix ONE
// RUN: not fleet-opt %s -fleet-coalesce-collectives=bucket-megabytes=0 2>&1 | FileCheck %s --check-prefix NONE

// A bucket goes as soon as it is full. Each of these tensors is half a megabyte.
// CHECK:      :2 = fleet.all_reduce sum over @trainers (
// CHECK-NEXT:   "a"
// CHECK-NEXT:   "b"
// CHECK-NEXT: fleet.exp
// CHECK-NEXT: fleet.all_reduce sum over @trainers ("c"

// ONE:      fleet.exp
// ONE-NEXT: :3 = fleet.all_reduce

// NONE: error: fuse_grad_size_in_MB must be 1 or more

fleet.group @trainers size 2
fleet.func @main {
  %x = fleet.feed "x" : tensor<131072xf32>
  %a = fleet.all_reduce sum over @trainers ("a" = %x : tensor<131072xf32>)
  %b = fleet.all_reduce sum over @trainers ("b" = %x : tensor<131072xf32>)
  %y = fleet.exp %x : tensor<131072xf32>
  %c = fleet.all_reduce sum over @trainers ("c" = %y : tensor<131072xf32>)
}
