// RUN: fleet-opt %s -split-input-file -verify-diagnostics

// scan (C1): the steps.
// expected-error @below {{needs a positive number of steps or a length, not batch}}
fleet.scan "batch" carry() over() : () -> () {
  fleet.yield
}

// -----

// scan (C1): a sequence.
%x = fleet.empty : tensor<4xf32>
// expected-error @below {{must take one of the 3 positions of each sequence}}
fleet.scan "3" carry() over(%x) : (tensor<4xf32>) -> () {
^step(%one: tensor<f32>):
  fleet.yield
}

// -----

// scan (C2): a carried value.
%x = fleet.empty : tensor<4xf32>
%other = fleet.empty : tensor<5xf32>
// expected-error @below {{must keep the types of the values that it carries}}
%y = fleet.scan "3" carry(%x) over() : (tensor<4xf32>) -> tensor<4xf32> {
^step(%state: tensor<4xf32>):
  fleet.yield %other : tensor<5xf32>
}

// -----

// scan (C3)
%x = fleet.empty : tensor<3xi64>
// expected-error @below {{has a result that is neither the stack nor the sum of what it yields}}
%y = fleet.scan "3" carry() over(%x) sums 1 : (tensor<3xi64>) -> tensor<i64> {
^step(%one: tensor<i64>):
  fleet.yield %one : tensor<i64>
}

// -----

// scan (C4)
fleet.var parameter @w : tensor<f32>
fleet.func @main {
  fleet.scan "3" carry() over() : () -> () {
    // expected-error @below {{cannot be part of a scan}}
    %w = fleet.read @w : tensor<f32>
    fleet.yield
  }
}

// -----

// attention (C1)
%x = fleet.empty : tensor<?x5x6xf32>
%values = fleet.empty : tensor<?x4x6xf32>
%mask = fleet.empty : tensor<?x5xi1>
%key = fleet.empty : tensor<i64>
// expected-error @below {{as many keys as values}}
%y:2 = fleet.attention %x, %x, %values, %mask, %key heads 2 dropout 0.0
    : tensor<?x5x6xf32>, tensor<?x5x6xf32>, tensor<?x4x6xf32>, tensor<?x5xi1>, tensor<i64>

// -----

// attention (C2)
%x = fleet.empty : tensor<?x5x6xf32>
%values = fleet.empty : tensor<?x5x6xf32>
%mask = fleet.empty : tensor<?x4xi1>
%key = fleet.empty : tensor<i64>
// expected-error @below {{need a mask of [batch, 5], not [batch, 4]}}
%y:2 = fleet.attention %x, %x, %values, %mask, %key heads 2 dropout 0.0
    : tensor<?x5x6xf32>, tensor<?x5x6xf32>, tensor<?x5x6xf32>, tensor<?x4xi1>, tensor<i64>

// -----

// attention (C3)
%x = fleet.empty : tensor<?x5x6xf32>
%values = fleet.empty : tensor<?x5x6xf32>
%mask = fleet.empty : tensor<?x5xi1>
%key = fleet.empty : tensor<i64>
// expected-error @below {{cannot cut 6 features into 4 heads}}
%y:2 = fleet.attention %x, %x, %values, %mask, %key heads 4 dropout 0.0
    : tensor<?x5x6xf32>, tensor<?x5x6xf32>, tensor<?x5x6xf32>, tensor<?x5xi1>, tensor<i64>

// -----

// attention (C4)
%x = fleet.empty : tensor<?x5x6xf32>
%values = fleet.empty : tensor<?x5x6xf32>
%mask = fleet.empty : tensor<?x5xi1>
%key = fleet.empty : tensor<i64>
// expected-error @below {{dropout must be at least 0 and below 1}}
%y:2 = fleet.attention %x, %x, %values, %mask, %key heads 2 dropout 1.0
    : tensor<?x5x6xf32>, tensor<?x5x6xf32>, tensor<?x5x6xf32>, tensor<?x5xi1>, tensor<i64>
