// RUN: fleet-opt %s -split-input-file -verify-diagnostics

// var (C1)
// expected-error @below {{must have a static shape}}
fleet.var buffer @v : tensor<?xf32>

// -----

// var (C2)
// expected-error @below {{declares a parameter of 'i64', not f32}}
fleet.var parameter @v : tensor<4xi64>

// -----

// func (C1)
// expected-error @below {{must be named @startup or @main}}
fleet.func @train {}

// -----

// func (C2)
fleet.func @main {
  // expected-error @below {{cannot be part of @main, which holds only fleet ops}}
  %x = builtin.unrealized_conversion_cast to tensor<f32>
}

// -----

// role (C1): the group is declared.
// expected-error @below {{belongs to @servers, which is not declared}}
fleet.role @server0 of @servers ranks 0 to 1 {}

// -----

// role (C1): the group has the ranks.
fleet.group @servers size 2
// expected-error @below {{has ranks 2 to 3, but @servers has 2}}
fleet.role @server2 of @servers ranks 2 to 3 {}

// -----

// role (C2)
fleet.group @servers size 1
// expected-error @below {{needs a @startup and a @main}}
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @main {}
}

// -----

// role (C3)
fleet.group @servers size 1
fleet.role @server0 of @servers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {}
  // expected-error @below {{must be inside @startup or @main}}
  %x = fleet.constant 0.0 : tensor<f32>
}

// -----

// group (C1)
// expected-error @below {{must be named @trainers or @servers}}
fleet.group @workers size 2

// -----

// A group has a member.
// expected-error @below {{whose value is positive}}
fleet.group @trainers size 0

// -----

// read (C1): the variable is declared.
fleet.func @main {
  // expected-error @below {{uses @w, which is not a declared variable}}
  %w = fleet.read @w : tensor<4xf32>
}

// -----

// read (C1): a role sees only its own variables.
fleet.group @trainers size 1
fleet.var parameter @w : tensor<4xf32>
fleet.role @trainer of @trainers ranks 0 to 1 {
  fleet.func @startup {}
  fleet.func @main {
    // expected-error @below {{uses @w, which is not a declared variable}}
    %w = fleet.read @w : tensor<4xf32>
  }
}

// -----

// write (C1)
// expected-note @below {{it is declared here as 'tensor<4xf32>'}}
fleet.var parameter @w : tensor<4xf32>
fleet.func @startup {
  %zeros = fleet.constant 0.0 : tensor<5xf32>
  // expected-error @below {{uses @w as 'tensor<5xf32>'}}
  fleet.write @w, %zeros : tensor<5xf32>
}

// -----

// grad (C1)
// expected-note @below {{it is declared here as 'tensor<8x4xf32>'}}
fleet.var parameter @w : tensor<8x4xf32>
fleet.func @main {
  %g = fleet.recv from @peer ("g" : !fleet.sparse<tensor<9x4xf32>, "batch">)
  // expected-error @below {{uses @w as 'tensor<9x4xf32>'}}
  fleet.grad @w = %g : !fleet.sparse<tensor<9x4xf32>, "batch">
}

// -----

// feed (C1): only the first dimension is dynamic.
fleet.func @main {
  // expected-error @below {{has shape [4, batch], but only its first dimension may be the batch}}
  %x = fleet.feed "x" : tensor<4x?xf32>
}

// -----

// feed (C1): it is `batch`.
fleet.func @main {
  // expected-error @below {{has shape [2*batch], but only its first dimension may be the batch}}
  %x = fleet.feed "x" : tensor<?xf32, "2*batch">
}

// -----

// name (C1)
%x = fleet.empty : tensor<f32>
// expected-error @below {{needs a minimum and a maximum to clip the error, in that order}}
fleet.name "x" = %x : tensor<f32> clip_error [1.0, -1.0]

// -----

// A loss is a scalar.
fleet.func @main {
  // expected-note @below {{prior use here}}
  %loss = fleet.empty : tensor<4xf32>
  // expected-error @below {{expects different type than prior uses: 'tensor<f32>' vs 'tensor<4xf32>'}}
  fleet.minimize %loss with {}
}

// -----

// yield (C1)
%x = fleet.empty : tensor<f32>
%y = fleet.kernel -> tensor<4xf32> {
  // expected-error @below {{gives ('tensor<f32>'), but its region must give ('tensor<4xf32>')}}
  fleet.yield %x : tensor<f32>
}

// -----

// if (C1)
%c = fleet.empty : tensor<i1>
// expected-error @below {{must end each region with 'fleet.yield'}}
fleet.if %c {
  fleet.yield
} else {
  fleet.name "c" = %c : tensor<i1>
}

// -----

// kernel (C1)
// expected-error @below {{must end each region with 'fleet.yield'}}
%y = fleet.kernel -> tensor<f32> {
  %x = fleet.constant 0.0 : tensor<f32>
}

// -----

// kernel (C2): there is a result.
// expected-error @below {{needs a result}}
"fleet.kernel"() ({
  fleet.yield
}) : () -> ()

// -----

// kernel (C2): no effects.
fleet.var buffer @v : tensor<f32>
%y = fleet.kernel -> tensor<f32> {
  // expected-error @below {{cannot be part of a kernel}}
  %x = fleet.read @v : tensor<f32>
  fleet.yield %x : tensor<f32>
}

// -----

// launch (C1): there is an entry for each result.
// expected-error @below {{needs a valid entry in 'stores' for each result}}
%y = fleet.launch @kernels::@k() sizes [] range "1" work "1" stores [] : () -> tensor<f32>

// -----

// launch (C1): a number is that of an operand.
// expected-error @below {{needs a valid entry in 'stores' for each result}}
%y = fleet.launch @kernels::@k() sizes [] range "1" work "1" stores [[0]] : () -> tensor<f32>

// -----

// launch (C1): a word is a reduction.
// expected-error @below {{needs a valid entry in 'stores' for each result}}
%y = fleet.launch @kernels::@k() sizes [] range "1" work "1" stores ["min"] : () -> tensor<f32>

// -----

// var (C4)
// expected-error @below {{has a purpose, which only state can have}}
fleet.var parameter @w : tensor<f32> purpose learning_rate

// -----

// var (C5)
// expected-error @below {{needs both the number of its block and the name of the whole}}
"fleet.var"() <{kind = 0 : i32, sym_name = "w", type = tensor<f32>, block_number = 0}> : () -> ()

// -----

// group (C2)
// expected-error @below {{the lockstep divides its size}}
fleet.group @trainers size 3 lockstep 2
