// RUN: fleet-opt %s -split-input-file -verify-diagnostics

// iota (C1)
// expected-error @below {{counts along a dimension that [4] lacks}}
%y = fleet.iota dim 1 : tensor<4xi64>

// -----

// expand (C1): rising order.
%x = fleet.empty : tensor<4x4xf32>
// expected-error @below {{needs a dimension of the result for each of the input, in rising order}}
%y = fleet.expand %x dims [2, 1] : tensor<4x4xf32> -> tensor<?x4x4xf32>

// -----

// expand (C1): one for each dimension.
%x = fleet.empty : tensor<4xf32>
// expected-error @below {{needs a dimension of the result for each of the input}}
%y = fleet.expand %x dims [] : tensor<4xf32> -> tensor<?x4xf32>

// -----

// expand (C2)
%x = fleet.empty : tensor<4xf32>
// expected-error @below {{cannot expand 'tensor<4xf32>' to 'tensor<?x5xf32>'}}
%y = fleet.expand %x dims [1] : tensor<4xf32> -> tensor<?x5xf32>

// -----

// reshape (C1): the number of elements.
%x = fleet.empty : tensor<?x4xf32>
// expected-error @below {{cannot view the elements of [batch, 4] as [batch]}}
%y = fleet.reshape %x : tensor<?x4xf32> -> tensor<?xf32>

// -----

// reshape (C1): their type.
%x = fleet.empty : tensor<?x4xf32>
// expected-error @below {{cannot change elements of 'f32' to 'i32'}}
%y = fleet.reshape %x : tensor<?x4xf32> -> tensor<?x4xi32>

// -----

// transpose (C1): no dimension twice.
%x = fleet.empty : tensor<?x4xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{order [1, 1] must list each dimension of [batch, 4] once}}
%y = fleet.transpose %x order [1, 1] : tensor<?x4xf32> -> tensor<4x4xf32>

// -----

// transpose (C1): no other dimension.
%x = fleet.empty : tensor<?x4xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{order [0, -1] must list each dimension of [batch, 4] once}}
%y = fleet.transpose %x order [0, -1] : tensor<?x4xf32> -> tensor<?x4xf32>

// -----

// slice (C1): bounds that fit in no step.
%x = fleet.empty : tensor<?x4xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{cannot take positions 0 to batch + 1 of dimension 0 of [batch, 4]}}
%y = fleet.slice %x dim 0 from 0 to "batch + 1" : tensor<?x4xf32> -> tensor<1x4xf32>

// -----

// slice (C1): it has the positions.
%x = fleet.empty : tensor<?x4xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{cannot take positions 3 to 5 of dimension 1 of [batch, 4]}}
%y = fleet.slice %x dim 1 from 3 to 5 : tensor<?x4xf32> -> tensor<?x2xf32>

// -----

// concat (C1): there is an input.
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{there is nothing to concatenate}}
%y = "fleet.concat"() <{dim = 0}> : () -> tensor<4xf32>

// -----

// concat (C1): the other extents agree.
%a = fleet.empty : tensor<2x4xf32>
%b = fleet.empty : tensor<2x5xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{cannot concatenate [2, 4] of 'f32' and [2, 5] of 'f32' along dimension 0}}
%y = fleet.concat %a, %b dim 0 : tensor<2x4xf32>, tensor<2x5xf32> -> tensor<4x4xf32>

// -----

// insert (C1): the other extents agree.
%part = fleet.empty : tensor<2x3xf32>
%target = fleet.empty : tensor<4x4xf32>
// expected-error @below {{cannot fit [2, 3] into [4, 4] at 0}}
%y = fleet.insert %part into %target dim 0 at "0" : tensor<2x3xf32>, tensor<4x4xf32>

// -----

// insert (C1): a part that fits in no step.
%part = fleet.empty : tensor<2xf32>
%target = fleet.empty : tensor<?xf32>
// expected-error @below {{cannot fit [2] into [batch] at batch}}
%y = fleet.insert %part into %target dim 0 at "batch" : tensor<2xf32>, tensor<?xf32>

// -----

// reduce (C1)
%x = fleet.empty : tensor<?x4xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{[2] must be dimensions of [batch, 4] in rising order}}
%y = fleet.reduce sum %x dims [2] : tensor<?x4xf32> -> tensor<?xf32>

// -----

// matmul (C1): matrices.
%x = fleet.empty : tensor<?x4xf32>
%w = fleet.empty : tensor<4xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{cannot multiply matrices of shapes [batch, 4] and [4]}}
%y = fleet.matmul %x, %w : tensor<?x4xf32>, tensor<4xf32> -> tensor<?xf32>

// -----

// matmul (C1): columns and rows, after transposing.
%x = fleet.empty : tensor<?x4xf32>
%w = fleet.empty : tensor<4x2xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{cannot multiply matrices of shapes [batch, 4] and [2, 4]}}
%y = fleet.matmul %x, %w transposed : tensor<?x4xf32>, tensor<4x2xf32> -> tensor<?x2xf32>

// -----

// A result has the type that its op infers.
%x = fleet.empty : tensor<?x4xf32>
%w = fleet.empty : tensor<4x2xf32>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{inferred type(s) 'tensor<?x2xf32>' are incompatible with return type(s) of operation 'tensor<?x3xf32>'}}
%y = fleet.matmul %x, %w : tensor<?x4xf32>, tensor<4x2xf32> -> tensor<?x3xf32>

// -----

// gather (C1): a vector of rows.
%table = fleet.empty : tensor<8x4xf32>
%rows = fleet.empty : tensor<?x1xi64>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{needs a table of static shape and a vector of rows, not [8, 4] and [batch, 1]}}
%y = fleet.gather %table[%rows] : tensor<8x4xf32>, tensor<?x1xi64> -> tensor<?x4xf32>

// -----

// gather (C1): a static table.
%table = fleet.empty : tensor<?x4xf32>
%rows = fleet.empty : tensor<?xi64>
// expected-error @below {{failed to infer returned types}}
// expected-error @below {{needs a table of static shape and a vector of rows, not [batch, 4] and [batch]}}
%y = fleet.gather %table[%rows] : tensor<?x4xf32>, tensor<?xi64> -> tensor<?x4xf32>

// -----

// scatter (C1)
%part = fleet.empty : tensor<?x3xf32>
%table = fleet.empty : tensor<8x4xf32>
%rows = fleet.empty : tensor<?xi64>
// expected-error @below {{needs rows of shape [batch, 4], not [batch, 3]}}
%y = fleet.scatter %part into %table[%rows] : tensor<?x3xf32>, tensor<8x4xf32>, tensor<?xi64>
