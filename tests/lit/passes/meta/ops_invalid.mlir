// RUN: fleet-opt %s -split-input-file -verify-diagnostics

// top_k (C1): enough elements.
%x = fleet.empty : tensor<4xf32>
// expected-error @below {{cannot take the 5 largest of shape [4]}}
%y:2 = fleet.top_k %x k 5 : tensor<4xf32>

// -----

// top_k (C1): at least one.
%x = fleet.empty : tensor<4xf32>
// expected-error @below {{cannot take the 0 largest}}
%y:2 = fleet.top_k %x k 0 : tensor<4xf32>

// -----

// top_k (C1): a vector.
%x = fleet.empty : tensor<4x4xf32>
// expected-error @below {{cannot take the 1 largest of shape [4, 4]}}
%y:2 = fleet.top_k %x k 1 : tensor<4x4xf32>

// -----

// top_k (C1): static.
%x = fleet.empty : tensor<?xf32>
// expected-error @below {{cannot take the 1 largest}}
%y:2 = fleet.top_k %x k 1 : tensor<?xf32>

// -----

// all_stack (C1)
fleet.func @main {
  %x = fleet.empty : tensor<4xf32>
  // expected-error @below {{@trainers}}
  %y = fleet.all_stack over @trainers ("x" = %x : tensor<4xf32>) -> tensor<2x4xf32>
}

// -----

// all_stack (C2): one for each rank.
fleet.group @trainers size 2
fleet.func @main {
  %x = fleet.empty : tensor<4xf32>
  // expected-error @below {{results with a first dimension of 2}}
  %y = fleet.all_stack over @trainers ("x" = %x : tensor<4xf32>) -> tensor<3x4xf32>
}

// -----

// all_stack (C2): the same elements.
fleet.group @trainers size 2
fleet.func @main {
  %x = fleet.empty : tensor<4xf32>
  // expected-error @below {{results with a first dimension of 2}}
  %y = fleet.all_stack over @trainers ("x" = %x : tensor<4xf32>) -> tensor<2x4xi32>
}

// -----

// recall keeps the type.
%x = fleet.empty : tensor<4xf32>
// expected-error @below {{have same type}}
%y = "fleet.recall"(%x) : (tensor<4xf32>) -> tensor<2xf32>

// -----

// by_mode chooses between values of one type.
%x = fleet.empty : tensor<4xf32>
%y = fleet.empty : tensor<2xf32>
// expected-error @below {{have same type}}
%z = "fleet.by_mode"(%x, %y) : (tensor<4xf32>, tensor<2xf32>) -> tensor<4xf32>

// -----

// cast (C2): from a half float.
%x = fleet.empty : tensor<4xf32>
%h = fleet.cast %x : tensor<4xf32> -> tensor<4xbf16>
// expected-error @below {{can convert half floats only to and from f32}}
%y = fleet.cast %h : tensor<4xbf16> -> tensor<4xf16>

// -----

// cast (C2): to a half float.
%x = fleet.empty : tensor<4xi32>
// expected-error @below {{can convert half floats only to and from f32}}
%y = fleet.cast %x : tensor<4xi32> -> tensor<4xbf16>

// -----

// Arithmetic is in f32.
%x = fleet.empty : tensor<4xf32>
%h = fleet.cast %x : tensor<4xf32> -> tensor<4xbf16>
// expected-error @below {{operand #0 must be}}
%y = fleet.exp %h : tensor<4xbf16>

// -----

// matmul (C2)
%x = fleet.empty : tensor<4x4xf32>
%h = fleet.cast %x : tensor<4x4xf32> -> tensor<4x4xbf16>
// expected-error @below {{cannot combine elements of 'f32' and 'bf16'}}
// expected-error @below {{failed to infer returned types}}
%y = fleet.matmul %x, %h : tensor<4x4xf32>, tensor<4x4xbf16> -> tensor<4x4xf32>

// -----

// conv2d (C3)
%x = fleet.empty : tensor<1x1x1x1xf32>
%h = fleet.cast %x : tensor<1x1x1x1xf32> -> tensor<1x1x1x1xf16>
// expected-error @below {{cannot combine elements of 'f32' and 'f16'}}
// expected-error @below {{failed to infer returned types}}
%y = fleet.conv2d %x, %h window <size = [1, 1], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>
    : tensor<1x1x1x1xf32>, tensor<1x1x1x1xf16> -> tensor<1x1x1x1xf32>
