// RUN: fleet-opt %s | fleet-opt | FileCheck %s
// RUN: fleet-opt %s -mlir-print-op-generic | fleet-opt | FileCheck %s

// CHECK: module attributes {fleet.loss = "loss", fleet.reader = "idx", fleet.seed = 7 : i64, fleet.version = 2 : i64} {
module attributes {fleet.loss = "loss", fleet.reader = "idx", fleet.seed = 7 : i64, fleet.version = 2 : i64} {
  // CHECK: fleet.var parameter @fc_0.w_0 : tensor<4x2xf32> rate 0.5 regularizer {coeff = 1 : i64, kind = "l2"}
  fleet.var parameter @fc_0.w_0 : tensor<4x2xf32> rate 0.5 regularizer {coeff = 1 : i64, kind = "l2"}
  // CHECK: fleet.var buffer @mean : tensor<f32>
  fleet.var buffer @mean : tensor<f32>
  // CHECK: fleet.var state @"@LR_DECAY_COUNTER@" : tensor<i64>
  fleet.var state @"@LR_DECAY_COUNTER@" : tensor<i64>
  // CHECK: fleet.func @startup {
  fleet.func @startup {
  }
  fleet.func @main {
    // CHECK: fleet.feed "x" : tensor<?x4xf32>
    %x = fleet.feed "x" : tensor<?x4xf32>
    // CHECK: fleet.feed "early" : tensor<i1>
    %early = fleet.feed "early" : tensor<i1>
    // CHECK: fleet.read @fc_0.w_0 : tensor<4x2xf32>
    %w = fleet.read @fc_0.w_0 : tensor<4x2xf32>
    // CHECK: fleet.read @mean : tensor<f32> {lr_sched}
    %mean = fleet.read @mean : tensor<f32> {lr_sched}
    // CHECK: fleet.write @fc_0.w_0, %{{.*}} : tensor<4x2xf32> {optimize @fc_0.w_0}
    fleet.write @fc_0.w_0, %w : tensor<4x2xf32> {optimize @fc_0.w_0}
    // CHECK: fleet.write @mean, %{{.*}} : tensor<f32> {forward @mean} attributes {other.note = "kept"}
    fleet.write @mean, %mean : tensor<f32> {forward @mean} attributes {other.note = "kept"}
    // CHECK: fleet.name "plain" = %{{.*}} : tensor<?x4xf32>
    fleet.name "plain" = %x : tensor<?x4xf32>
    // CHECK: fleet.name "cut" = %{{.*}} : tensor<?x4xf32> stop_gradient clip_error [-5.000000e-01, 5.000000e-01]
    fleet.name "cut" = %x : tensor<?x4xf32> stop_gradient clip_error [-5.000000e-01, 5.000000e-01]
    // CHECK: fleet.grad @fc_0.w_0 = %{{.*}} : tensor<4x2xf32> {backward @fc_0.w_0}
    fleet.grad @fc_0.w_0 = %w : tensor<4x2xf32> {backward @fc_0.w_0}
    // CHECK: fleet.minimize %{{.*}} with {optimizer = {kind = "sgd"}} {backward}
    fleet.minimize %mean with {optimizer = {kind = "sgd"}} {backward}

    // CHECK: fleet.if %{{.*}} -> tensor<f32> {
    %chosen = fleet.if %early -> tensor<f32> {
      // CHECK: fleet.yield %{{.*}} : tensor<f32> {lr_sched}
      fleet.yield %mean : tensor<f32> {lr_sched}
    // CHECK: } else {
    } else {
      fleet.yield %mean : tensor<f32>
    // CHECK: } {lr_sched}
    } {lr_sched}
    // CHECK: fleet.if %{{.*}} {
    fleet.if %early {
      // CHECK: fleet.yield {optimize}
      fleet.yield {optimize}
    } else {
      fleet.yield
    }

    // CHECK: fleet.kernel -> tensor<?x4xf32>, tensor<f32> {
    %both:2 = fleet.kernel -> tensor<?x4xf32>, tensor<f32> {
      // CHECK: fleet.yield %{{.*}} : tensor<?x4xf32>, tensor<f32>
      fleet.yield %x, %mean : tensor<?x4xf32>, tensor<f32>
    }
    // CHECK: fleet.launch @kernels::@k(%{{.*}}) sizes ["batch"] range "batch" work "4*batch" stores [0, [0], "sum"]
    %r:3 = fleet.launch @kernels::@k(%x) sizes ["batch"] range "batch" work "4*batch" stores [0, [0], "sum"]
        : (tensor<?x4xf32>) -> (tensor<?x4xf32>, tensor<?x4xf32>, tensor<f32>)
  }
}
