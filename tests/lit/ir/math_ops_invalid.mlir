// RUN: fleet-opt %s -split-input-file -verify-diagnostics

// Binary ops (C1): one element type.
%a = fleet.empty : tensor<4xf32>
%b = fleet.empty : tensor<4xi64>
// expected-error @below {{cannot combine elements of 'f32' and 'i64'; cast one of them}}
%y = fleet.add %a, %b : tensor<4xf32>, tensor<4xi64>

// -----

// Binary ops (C1): one shape.
%a = fleet.empty : tensor<?x4xf32>
%b = fleet.empty : tensor<4xf32>
// expected-error @below {{cannot combine shapes [batch, 4] and [4]}}
%y = fleet.mul %a, %b : tensor<?x4xf32>, tensor<4xf32>

// -----

// Binary ops (C1): dynamic extents count as part of the shape.
%a = fleet.empty : tensor<?xf32>
%b = fleet.empty : tensor<?xf32, "2*batch">
// expected-error @below {{cannot combine shapes [batch] and [2*batch]}}
%y = fleet.sub %a, %b : tensor<?xf32>, tensor<?xf32, "2*batch">

// -----

// Division takes floats.
%a = fleet.empty : tensor<4xi64>
// expected-error @below {{operand #0 must be ranked tensor of 32-bit float values}}
%y = fleet.div %a, %a : tensor<4xi64>

// -----

// Arithmetic takes no sparse gradient.
%g = fleet.recv from @peer ("g" : !fleet.sparse<tensor<8xf32>, "batch">)
// expected-error @below {{expected a tensor with valid extents}}
%y = fleet.add %g, %g : !fleet.sparse<tensor<8xf32>, "batch">

// -----

// compare (C1)
%a = fleet.empty : tensor<4xf32>
%b = fleet.empty : tensor<5xf32>
// expected-error @below {{cannot combine shapes [4] and [5]}}
%y = fleet.compare lt %a, %b : tensor<4xf32>, tensor<5xf32>

// -----

// select (C1): one element type.
%c = fleet.empty : tensor<4xi1>
%a = fleet.empty : tensor<4xf32>
%b = fleet.empty : tensor<4xi32>
// expected-error @below {{cannot combine elements of 'f32' and 'i32'}}
%y = fleet.select %c, %a, %b : tensor<4xi1>, tensor<4xf32>, tensor<4xi32>

// -----

// select (C1): one shape.
%c = fleet.empty : tensor<5xi1>
%a = fleet.empty : tensor<4xf32>
// expected-error @below {{cannot combine shapes [5] and [4]}}
%y = fleet.select %c, %a, %a : tensor<5xi1>, tensor<4xf32>

// -----

// cast (C1)
%a = fleet.empty : tensor<4xf32>
// expected-error @below {{cannot change shape [4] to [2, 2]}}
%y = fleet.cast %a : tensor<4xf32> -> tensor<2x2xi64>
