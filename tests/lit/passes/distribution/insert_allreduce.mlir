// RUN: fleet-opt %s -split-input-file -fleet-insert-allreduce=trainers=2 | %reparse | FileCheck %s

// One trainer communicates with nobody.
// RUN: fleet-opt %s -split-input-file -fleet-insert-allreduce | %reparse \
// RUN:   | FileCheck %s --check-prefix=ALONE --implicit-check-not="over @trainers"
// ALONE: fleet.group @trainers size 1

// Neither does an asynchronous trainer with one device.
// RUN: fleet-opt %s -split-input-file -fleet-insert-allreduce="trainers=3 lockstep=1" | %reparse \
// RUN:   | FileCheck %s --check-prefix=APART --implicit-check-not="over @trainers"
// APART: fleet.group @trainers size 3 lockstep 1

// RUN: not fleet-opt %s -split-input-file -fleet-insert-allreduce="trainers=3 lockstep=2" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNEVEN
// UNEVEN: lockstep must be 0, or divide the number of trainers

// The pass leaves the first values to fleet-split-roles, which knows who holds them.
// CHECK:      fleet.group @trainers size 2
// CHECK:      fleet.func @startup {
// CHECK-NEXT: }
fleet.var parameter @w : tensor<f32>
fleet.func @startup {}
fleet.func @main {}

// -----

// Linear ops work on each trainer's term, so there is one sum. The mean is over all samples.
// CHECK-LABEL: "average"
// CHECK-NEXT: fleet.reduce
// CHECK-NEXT: fleet.add
// CHECK-NEXT: fleet.extent "global_batch"
// CHECK-NEXT: %[[TERM:.*]] = fleet.div
// CHECK-NEXT: %[[LOSS:.*]] = fleet.sum_terms over @trainers ("loss" = %[[TERM]] : tensor<f32>)
// CHECK-NEXT: fleet.name "loss" = %[[LOSS]]
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "average" : tensor<?xf32>
  %sum = fleet.reduce sum %x dims [0] : tensor<?xf32> -> tensor<f32>
  %twice = fleet.add %sum, %sum : tensor<f32>
  %count = fleet.extent "batch" : tensor<f32>
  %loss = fleet.div %twice, %count : tensor<f32>
  fleet.name "loss" = %loss : tensor<f32>
}

// -----

// A term that depends on no sample counts once, and a completed sum is not completed again.
// CHECK-LABEL: "penalty"
// CHECK:      %[[WHOLE:.*]] = fleet.sum_terms over @trainers ("partial_0" =
// CHECK-NEXT: %[[PENALTY:.*]] = fleet.constant
// CHECK-NEXT: fleet.add %[[WHOLE]], %[[PENALTY]]
// CHECK-NEXT: %[[SCALED:.*]] = fleet.mul %[[WHOLE]], %[[PENALTY]]
// CHECK-NEXT: fleet.name "scaled" = %[[SCALED]]
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "penalty" : tensor<?xf32>
  %sum = fleet.reduce sum %x dims [0] : tensor<?xf32> -> tensor<f32>
  %penalty = fleet.constant 3.0 : tensor<f32>
  %loss = fleet.add %sum, %penalty : tensor<f32>
  %scaled = fleet.mul %sum, %penalty : tensor<f32>
  fleet.name "scaled" = %scaled : tensor<f32>
}

// -----

// CHECK-LABEL: "maximum"
// CHECK:      %[[MAX:.*]] = fleet.all_reduce max over @trainers
// CHECK-NEXT: fleet.sub %0, %[[MAX]]
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "maximum" : tensor<?xf32>
  %max = fleet.reduce max %x dims [0] : tensor<?xf32> -> tensor<f32>
  %shifted = fleet.sub %x, %max : tensor<?xf32>, tensor<f32>
}

// -----

// The update gets whole values, even for a linear op.
// CHECK-LABEL: "update"
// CHECK:      %[[WHOLE:.*]] = fleet.sum_terms
// CHECK-NEXT: fleet.add %[[WHOLE]], %[[WHOLE]]
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "update" : tensor<?xf32>
  %sum = fleet.reduce sum %x dims [0] : tensor<?xf32> -> tensor<f32>
  %twice = fleet.add %sum, %sum : tensor<f32> {optimize}
}

// -----

// Sparse entries are summed before they are merged. A dense copy is summed.
// CHECK-LABEL: "sparse"
// CHECK:      %[[G:.*]] = fleet.sparse %
// CHECK-NEXT: %[[ALL:.*]] = fleet.sum_terms over @trainers ("table@GRAD" = %[[G]] {{.*}} as gradient of @table) {backward @table}
// CHECK-NEXT: fleet.sparse_merge %[[ALL]] : !fleet.sparse<tensor<8xf32>, "global_batch">
// CHECK-NEXT: %[[DENSE:.*]] = fleet.densify %[[G]]
// CHECK-NEXT: fleet.sum_terms over @trainers ("dense" = %[[DENSE]]
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "sparse" : tensor<?xf32>
  %ids = fleet.feed "ids" : tensor<?xi64>
  %g = fleet.sparse %ids, %x : tensor<?xi64>, tensor<?xf32> -> !fleet.sparse<tensor<8xf32>, "batch">
  %merged = fleet.sparse_merge %g : !fleet.sparse<tensor<8xf32>, "batch"> {optimize @table}
  %dense = fleet.densify %g : !fleet.sparse<tensor<8xf32>, "batch">
  fleet.name "dense" = %dense : tensor<8xf32>
}

// -----

// Only a result that is a term in both regions can be completed outside them.
// CHECK-LABEL: "conditional"
// CHECK:      %[[Y:.*]]:2 = fleet.if
// CHECK-NEXT:   %[[TERM:.*]] = fleet.reduce
// CHECK-NEXT:   %[[WHOLE:.*]] = fleet.sum_terms over @trainers ("partial_0" = %[[TERM]]
// CHECK-NEXT:   fleet.yield %[[TERM]], %[[WHOLE]]
// CHECK:      fleet.sum_terms over @trainers ("or_zero" = %[[Y]]#0
// CHECK:      fleet.name "or_one" = %[[Y]]#1
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "conditional" : tensor<?xf32>
  %c = fleet.feed "c" : tensor<i1>
  %y:2 = fleet.if %c -> tensor<f32>, tensor<f32> {
    %sum = fleet.reduce sum %x dims [0] : tensor<?xf32> -> tensor<f32>
    fleet.yield %sum, %sum : tensor<f32>, tensor<f32>
  } else {
    %zero = fleet.constant 0.0 : tensor<f32>
    %one = fleet.constant 1.0 : tensor<f32>
    fleet.yield %zero, %one : tensor<f32>, tensor<f32>
  }
  fleet.name "or_zero" = %y#0 : tensor<f32>
  fleet.name "or_one" = %y#1 : tensor<f32>
}

// -----

// Batch norm's statistics stay each trainer's own, but its gradients are summed.
// CHECK-LABEL: "batch_norm"
// CHECK-NOT: fleet.sum_terms
// CHECK:     fleet.name "mean"
// CHECK:     fleet.sum_terms over @trainers ("scale@GRAD" = %scale_grad
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "batch_norm" : tensor<?x2xf32>
  %c = fleet.constant 1.0 : tensor<2xf32>
  %y:3 = fleet.batch_norm %x, %c, %c, %c, %c momentum 0.9 epsilon 0.1
      : tensor<?x2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
  fleet.name "mean" = %y#1 : tensor<2xf32>
  %g:3 = fleet.batch_norm_grad %x, %c, %x epsilon 0.1 : tensor<?x2xf32>, tensor<2xf32>, tensor<?x2xf32>
  fleet.name "scale@GRAD" = %g#1 : tensor<2xf32>
}
