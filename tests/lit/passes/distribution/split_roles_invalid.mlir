// RUN: fleet-opt %s -split-input-file -fleet-split-roles="servers=2 min-block-size=1" -verify-diagnostics

// expected-error @below {{expected the result of fleet-insert-allreduce}}
module {
  fleet.func @startup {}
  fleet.func @main {}
}

// -----

// expected-error @below {{the program updates no parameter for servers to hold}}
module {
  fleet.group @trainers size 2
  fleet.func @startup {}
  fleet.func @main {}
}

// -----

fleet.group @trainers size 2
fleet.var parameter @w : tensor<4x2xf32>
// expected-error @below {{takes the name @servers, which fleet-split-roles declares}}
fleet.var buffer @servers : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %w = fleet.read @w : tensor<4x2xf32> {optimize @w}
  fleet.write @w, %w : tensor<4x2xf32> {optimize @w}
}

// -----

// Only the reductions of @main become all-reduces.
fleet.group @trainers size 2
fleet.var parameter @w : tensor<4x2xf32>
fleet.func @startup {
  %ones = fleet.constant 1.0 : tensor<4x2xf32>
  // expected-error @below {{needs all of @w, which is cut into blocks; set slice_var_up to false}}
  %sum = fleet.reduce sum %ones dims [0, 1] : tensor<4x2xf32> -> tensor<f32>
  %w = fleet.div %ones, %sum : tensor<4x2xf32>, tensor<f32>
  fleet.write @w, %w : tensor<4x2xf32>
}
fleet.func @main {
  %w = fleet.read @w : tensor<4x2xf32> {optimize @w}
  fleet.write @w, %w : tensor<4x2xf32> {optimize @w}
}

// -----

fleet.group @trainers size 2
fleet.var parameter @w : tensor<4x2xf32>
fleet.var parameter @v : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  %w = fleet.read @w : tensor<4x2xf32> {optimize @w}
  %v = fleet.read @v : tensor<f32> {optimize @v}
  // expected-error @below {{uses a value of another parameter's update, which may be on another server}}
  %new = fleet.add %w, %v : tensor<4x2xf32>, tensor<f32> {optimize @w}
}

// -----

fleet.group @trainers size 2
fleet.var parameter @w : tensor<4x2xf32>
fleet.func @startup {}
fleet.func @main {
  %w = fleet.read @w : tensor<4x2xf32> {optimize @w}
  // expected-error @below {{serves @v, which must be used by its own update and by no other}}
  %new = fleet.exp %w : tensor<4x2xf32> {optimize @v}
}

// -----

fleet.group @trainers size 2
fleet.var parameter @w : tensor<4x2xf32>
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<2xf32>
  %w = fleet.read @w : tensor<4x2xf32> {optimize @w}
  // expected-error @below {{takes a tensor from the trainers, but serves no parameter}}
  %y = fleet.exp %x : tensor<2xf32> {optimize}
}

// -----

fleet.group @trainers size 2
fleet.var parameter @w : tensor<4x2xf32>
fleet.func @startup {}
fleet.func @main {
  // expected-error @below {{moves to the servers, but trainers use its result}}
  %w = fleet.read @w : tensor<4x2xf32> {optimize @w}
  fleet.name "w" = %w : tensor<4x2xf32>
}

// -----

// The trainers would see a count that never changes.
fleet.group @trainers size 2
fleet.var parameter @w : tensor<4x2xf32>
fleet.var state @count : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  // expected-error @below {{uses @count on the trainers, but the update uses it on the servers, and one of them changes it}}
  %seen = fleet.read @count : tensor<f32>
  %w = fleet.read @w : tensor<4x2xf32> {optimize @w}
  %one = fleet.constant 1.0 : tensor<f32> {lr_sched}
  fleet.write @count, %one : tensor<f32> {lr_sched}
}
