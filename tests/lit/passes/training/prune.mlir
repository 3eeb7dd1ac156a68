// RUN: fleet-opt %s -fleet-prune=fetch=y | %reparse | FileCheck %s --check-prefix=FETCH
// RUN: fleet-opt %s -fleet-prune="fetch=y keep-feeds" | %reparse | FileCheck %s --check-prefix=FEEDS
// RUN: fleet-opt %s -fleet-prune=keep-names | %reparse | FileCheck %s --check-prefix=NAMES
// RUN: not fleet-opt %s -fleet-prune=fetch=z 2>&1 | FileCheck %s --check-prefix=ABSENT -DNAME=z
// RUN: not fleet-opt %s -fleet-prune=fetch=inner 2>&1 | FileCheck %s --check-prefix=ABSENT -DNAME=inner

fleet.var buffer @last : tensor<f32>
fleet.func @main {
  %x = fleet.feed "x" : tensor<f32>
  %c = fleet.feed "c" : tensor<i1>
  %y = fleet.exp %x : tensor<f32>
  fleet.name "y" = %y : tensor<f32>
  %stored = fleet.sqrt %x : tensor<f32>
  fleet.write @last, %stored : tensor<f32>
  fleet.if %c {
    %inner = fleet.log %x : tensor<f32>
    fleet.name "inner" = %inner : tensor<f32>
    fleet.yield
  } else {
    fleet.yield
  }
  %frozen = fleet.tanh %x : tensor<f32>
  fleet.name "frozen" = %frozen : tensor<f32> stop_gradient
  fleet.minimize %frozen with {}
}

// FETCH:      fleet.feed "x"
// FETCH-NEXT: fleet.exp
// FETCH-NEXT: fleet.name "y"
// FETCH-NEXT: fleet.sqrt
// FETCH-NEXT: fleet.write @last
// FETCH-NEXT: fleet.tanh
// FETCH-NEXT: fleet.name "frozen"
// FETCH-NEXT: fleet.minimize

// FEEDS: fleet.feed "c"
// FEEDS-NOT: fleet.if

// NAMES: fleet.name "y"
// NAMES: fleet.name "inner"

// ABSENT: error: cannot fetch '[[NAME]]': the program computes no tensor of that name outside a conditional
