// RUN: fleet-opt %s -split-input-file -verify-diagnostics

// There is no f64.
// expected-error @below {{result #0 must be ranked tensor of}}
%x = fleet.empty : tensor<4xf64>

// -----

// A tensor has elements.
// expected-error @below {{with valid extents}}
%x = fleet.empty : tensor<0x4xf32>

// -----

// A tensor has at most 2^40 elements.
// expected-error @below {{with valid extents}}
%x = fleet.empty : tensor<2000000x2000000xf32>

// -----

// The limit holds if the count overflows.
// expected-error @below {{with valid extents}}
%x = fleet.empty : tensor<4294967296x4294967296xf32>

// -----

// The encoding has one extent for each `?`.
// expected-error @below {{with valid extents}}
%x = fleet.empty : tensor<?x?xf32, "2*batch">

// -----

// An extent uses known dimensions.
// expected-error @below {{with valid extents}}
%x = fleet.empty : tensor<?xf32, "length">

// -----

// An extent has one spelling, so that equal shapes have equal types.
// expected-error @below {{with valid extents}}
%x = fleet.empty : tensor<?xf32, "batch*2">

// -----

// An extent in an attribute is a polynomial in the known dimensions.
// expected-error @below {{that spells an extent}}
%x = fleet.extent "batch - width" : tensor<f32>

// -----

// Its factors do not overflow.
// expected-error @below {{that spells an extent}}
%x = fleet.extent "9223372036854775807 + 9223372036854775807" : tensor<f32>

// -----

// sparse (C1): the table is static.
// expected-error @below {{a sparse gradient needs a static f32 table, not 'tensor<?x4xf32>'}}
!g = !fleet.sparse<tensor<?x4xf32>, "batch">

// -----

// sparse (C1): it has rows.
// expected-error @below {{a sparse gradient needs a static f32 table, not 'tensor<f32>'}}
!g = !fleet.sparse<tensor<f32>, "batch">

// -----

// sparse (C1): it holds f32.
// expected-error @below {{a sparse gradient needs a static f32 table, not 'tensor<8xi64>'}}
!g = !fleet.sparse<tensor<8xi64>, "batch">

// -----

// sparse (C2)
// expected-error @below {{'many' is not a capacity such as '26*batch'}}
!g = !fleet.sparse<tensor<8x4xf32>, "many">

// -----

// window (C1): a height and a width.
// expected-error @below {{a window's size must be two numbers from 1 to 65536, not [2]}}
#w = #fleet.window<size = [2], strides = [1, 1], padding = [0, 0], dilations = [1, 1]>

// -----

// window (C1): the strides.
// expected-error @below {{a window's strides must be two numbers from 1 to 65536, not [0, 1]}}
#w = #fleet.window<size = [2, 2], strides = [0, 1], padding = [0, 0], dilations = [1, 1]>

// -----

// window (C1): the padding.
// expected-error @below {{a window's padding must be two numbers from 0 to 65536, not [0, -1]}}
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, -1], dilations = [1, 1]>

// -----

// window (C1): the dilations.
// expected-error @below {{a window's dilations must be two numbers from 1 to 65536, not [0, 0]}}
#w = #fleet.window<size = [2, 2], strides = [1, 1], padding = [0, 0], dilations = [0, 0]>

// -----

// A program's version is this build's or an earlier one's.
// expected-error @below {{the program has version 3, but this Fleet reads versions 1 to 2}}
module attributes {fleet.version = 3} {}

// -----

// It is an i64.
// expected-error @below {{unknown attribute or bad value: fleet.version}}
module attributes {fleet.version = 100000000000000000000 : i128} {}

// -----

// The dialect's attributes are known.
// expected-error @below {{unknown attribute or bad value: fleet.sead = 1}}
module attributes {fleet.sead = 1} {}

// -----

// They have values of the right kind.
// expected-error @below {{unknown attribute or bad value: fleet.seed = "seven"}}
module attributes {fleet.seed = "seven"} {}

// -----

// A tag names a part of the step.
// expected-error @below {{expected forward, backward, optimize, rpc or lr_sched}}
%x = fleet.empty : tensor<f32> {sideways}
