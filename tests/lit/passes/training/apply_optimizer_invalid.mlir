// RUN: fleet-opt %s -split-input-file -fleet-apply-optimizer -verify-diagnostics

fleet.var parameter @w : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %w = fleet.read @w : tensor<f32>
  // expected-error @below {{has no gradients to apply; run fleet-autodiff first}}
  fleet.minimize %w with {}
}

// -----

fleet.var parameter @w : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %w = fleet.read @w : tensor<f32>
  // expected-note @below {{the first is here; add the two}}
  fleet.grad @w = %w : tensor<f32>
  // expected-error @below {{gives @w a second gradient}}
  fleet.grad @w = %w : tensor<f32>
  fleet.minimize %w with {}
}

// -----

// A parameter's own setting is reported at the parameter.
// expected-error @below {{the regularizer needs one of these kinds: l1, l2}}
fleet.var parameter @w : tensor<f32> regularizer {kind = "l3"}
fleet.func @startup {}
fleet.func @main {
  %w = fleet.read @w : tensor<f32>
  fleet.grad @w = %w : tensor<f32>
  fleet.minimize %w with {optimizer = {kind = "sgd"}, schedule = {kind = "constant", rate = 0.1}}
}

// -----

// expected-note @below {{see existing symbol definition here}}
fleet.var buffer @learning_rate_0 : tensor<f32>
fleet.var parameter @w : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %w = fleet.read @w : tensor<f32>
  fleet.grad @w = %w : tensor<f32>
  // expected-error @below {{redefinition of symbol named 'learning_rate_0'}}
  fleet.minimize %w with {optimizer = {kind = "sgd"}, schedule = {kind = "constant", rate = 0.1}}
}
