// RUN: fleet-opt %s -split-input-file -fleet-autodiff -verify-diagnostics

// expected-error @below {{expected a program with a @startup and a @main, not yet split into roles}}
module {
  fleet.func @main {}
}

// -----

fleet.func @startup {}
// expected-error @below {{@main needs one 'fleet.minimize', but has 0}}
fleet.func @main {}

// -----

fleet.var parameter @w : tensor<f32>
fleet.func @startup {}
// expected-error @below {{@main needs one 'fleet.minimize', but has 2}}
fleet.func @main {
  %w = fleet.read @w : tensor<f32>
  fleet.minimize %w with {}
  fleet.minimize %w with {}
}

// -----

fleet.var parameter @w : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %w = fleet.read @w : tensor<f32>
  fleet.grad @w = %w : tensor<f32>
  // expected-error @below {{is already differentiated}}
  fleet.minimize %w with {}
}

// -----

fleet.var parameter @w : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %w = fleet.read @w : tensor<f32>
  %loss = fleet.floor %w : tensor<f32>
  // expected-error @below {{has a loss that depends on no parameter}}
  fleet.minimize %loss with {}
}

// -----

fleet.var parameter @w : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %w = fleet.read @w : tensor<f32>
  // expected-error @below {{has no derivative; stop the gradient before it}}
  %loss = fleet.window_sum %w in "sum" : tensor<f32>
  fleet.minimize %loss with {}
}

// -----

// A gradient is not lost silently in a sparse value.
fleet.var parameter @w : tensor<2xf32>
fleet.func @startup {}
fleet.func @main {
  %w = fleet.read @w : tensor<2xf32>
  %rows = fleet.iota dim 0 : tensor<2xi64>
  %sparse = fleet.sparse %rows, %w : tensor<2xi64>, tensor<2xf32> -> !fleet.sparse<tensor<8xf32>, "2">
  // expected-error @below {{has no derivative}}
  %dense = fleet.densify %sparse : !fleet.sparse<tensor<8xf32>, "2">
  %loss = fleet.reduce sum %dense dims [0] : tensor<8xf32> -> tensor<f32>
  fleet.minimize %loss with {}
}

// -----

fleet.var parameter @w : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %c = fleet.feed "c" : tensor<i1>
  %one = fleet.constant 1.0 : tensor<f32>
  %loss = fleet.if %c -> tensor<f32> {
    fleet.write @w, %one : tensor<f32>
    // expected-error @below {{follows a write to @w in a conditional that the backward pass computes again}}
    %w = fleet.read @w : tensor<f32>
    fleet.yield %w : tensor<f32>
  } else {
    fleet.yield %one : tensor<f32>
  }
  fleet.minimize %loss with {}
}
