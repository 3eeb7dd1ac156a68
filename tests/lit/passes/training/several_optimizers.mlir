// RUN: fleet-opt %s -split-input-file -fleet-autodiff -fleet-apply-optimizer -verify-diagnostics | %reparse | FileCheck %s

// @a and @b minimize the product, and @c minimizes its negative. @d is not listed.
// CHECK-NOT: fleet.write @d
// CHECK:     fleet.read @learning_rate_0
// CHECK:     fleet.momentum {{.*}} momentum 0.9 {{.*}}{optimize @a}
// CHECK:     fleet.constant 0.25 {{.*}}{optimize @b}
// CHECK:     fleet.momentum {{.*}} momentum 0.5 {{.*}}{optimize @b}
// CHECK:     fleet.read @learning_rate_1
// CHECK:     fleet.sgd {{.*}}{optimize @c}
// CHECK-NOT: fleet.write @d
// CHECK:     fleet.write @a_ema_0
// CHECK-NOT: fleet.write @b_ema_0
// CHECK:     fleet.write @c_ema_0
fleet.var parameter @a : tensor<f32>
fleet.var parameter @b : tensor<f32> attributes {unaveraged}
fleet.var parameter @c : tensor<f32>
fleet.var parameter @d : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %a = fleet.read @a : tensor<f32>
  %b = fleet.read @b : tensor<f32>
  %c = fleet.read @c : tensor<f32>
  %d = fleet.read @d : tensor<f32>
  %ab = fleet.mul %a, %b : tensor<f32>
  %cd = fleet.mul %c, %d : tensor<f32>
  %loss = fleet.mul %ab, %cd : tensor<f32>
  %other = fleet.sub %d, %loss : tensor<f32>
  fleet.name "other" = %other : tensor<f32>
  fleet.minimize %loss with {
    optimizer = {kind = "momentum"}, schedule = {kind = "constant", rate = 0.1}, parameters = ["a", "b"],
    groups = [{parameters = ["b"], rate = 0.25, optimizer = {momentum = 0.5}}],
    others = [{optimizer = {kind = "sgd"}, schedule = {kind = "constant", rate = 0.2, number = 1},
               parameters = ["c"], loss = "other"}],
    average = {decay = 0.9}}
}

// -----

fleet.var parameter @a : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %a = fleet.read @a : tensor<f32>
  // expected-error @below {{gives 'a' to two optimizers}}
  fleet.minimize %a with {parameters = ["a"], others = [{parameters = ["a"]}]}
}

// -----

fleet.var parameter @a : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %a = fleet.read @a : tensor<f32>
  // expected-error @below {{the optimizer needs 'absent', which the program does not compute}}
  fleet.minimize %a with {others = [{parameters = ["a"], loss = "absent"}]}
}
