// RUN: fleet-opt %s -split-input-file -fleet-insert-allreduce=trainers=2 -verify-diagnostics

// Pairs of samples.
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x4xf32>
  // expected-error @below {{relates samples to each other, so trainers cannot share its batch}}
  %y = fleet.matmul %x, %x transposed : tensor<?x4xf32>, tensor<?x4xf32> -> tensor<?x?xf32>
}

// -----

// A reshape that deals the elements out anew.
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x4xf32>
  // expected-error @below {{relates samples to each other, so trainers cannot share its batch}}
  %y = fleet.reshape %x : tensor<?x4xf32> -> tensor<4x?xf32>
}

// -----

// A sample's number.
fleet.func @startup {}
fleet.func @main {
  // expected-error @below {{relates samples to each other, so trainers cannot share its batch}}
  %y = fleet.iota dim 0 : tensor<?xi64>
}

// -----

// Rows that every trainer would count.
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x4xf32>
  %more = fleet.constant 1.0 : tensor<2x4xf32>
  // expected-error @below {{relates samples to each other, so trainers cannot share its batch}}
  %y = fleet.concat %x, %more dim 0 : tensor<?x4xf32>, tensor<2x4xf32> -> tensor<?x4xf32, "batch + 2">
}

// -----

// Samples that overwrite one table.
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x4xf32>
  %ids = fleet.feed "ids" : tensor<?xi64>
  %table = fleet.constant 0.0 : tensor<8x4xf32>
  // expected-error @below {{relates samples to each other, so trainers cannot share its batch}}
  %y = fleet.scatter %x into %table[%ids] : tensor<?x4xf32>, tensor<8x4xf32>, tensor<?xi64>
}

// -----

fleet.func @startup {}
fleet.func @main {
  %loss = fleet.feed "loss" : tensor<f32>
  // expected-error @below {{has no update yet; run fleet-apply-optimizer first}}
  fleet.minimize %loss with {}
}

// -----

fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<f32>
  // expected-error @below {{is lowered; run fleet-insert-allreduce first}}
  %y = fleet.kernel -> tensor<f32> {
    fleet.yield %x : tensor<f32>
  }
}

// -----

// expected-error @below {{expected at least one trainer, and a program for one process}}
module {
  fleet.group @trainers size 2
  fleet.func @startup {}
  fleet.func @main {}
}

// -----

// A sum that keeps the positions apart.
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x?xf32, "batch, length0">
  // expected-error @below {{combines samples position by position}}
  %y = fleet.reduce sum %x dims [0] : tensor<?x?xf32, "batch, length0"> -> tensor<?xf32, "length0">
}

// -----

// The padded length, as a mean over it would divide by.
fleet.var buffer @count : tensor<f32>
fleet.func @startup {}
fleet.func @main {
  // expected-error @below {{depends on the padded length}}
  %n = fleet.extent "batch*length0" : tensor<f32>
  fleet.write @count, %n : tensor<f32>
}

// -----

// A sum over positions of no sample.
fleet.func @startup {}
fleet.func @main {
  %x = fleet.iota dim 0 : tensor<?xi64, "length0">
  %y = fleet.cast %x : tensor<?xi64, "length0"> -> tensor<?xf32, "length0">
  // expected-error @below {{depends on the padded length}}
  %sum = fleet.reduce sum %y dims [0] : tensor<?xf32, "length0"> -> tensor<f32>
  fleet.name "sum" = %sum : tensor<f32>
}

// -----

fleet.func @startup {}
fleet.func @main {
  %x = fleet.empty : tensor<1x5x6xf32>
  %mask = fleet.empty : tensor<1x5xi1>
  %key = fleet.empty : tensor<i64>
  // expected-error @below {{its first dimension must be the batch}}
  %y:2 = fleet.attention %x, %x, %x, %mask, %key heads 2 dropout 0.5
      : tensor<1x5x6xf32>, tensor<1x5x6xf32>, tensor<1x5x6xf32>, tensor<1x5xi1>, tensor<i64>
}

// -----

// Attention between the samples.
fleet.func @startup {}
fleet.func @main {
  %x = fleet.feed "x" : tensor<?x6xf32>
  %all = fleet.reshape %x : tensor<?x6xf32> -> tensor<1x?x6xf32>
  %mask = fleet.constant 1.0 : tensor<1x?xi1>
  %key = fleet.random_key "attention"
  // expected-error @below {{relates samples to each other, so trainers cannot share its batch}}
  %y:2 = fleet.attention %all, %all, %all, %mask, %key heads 2 dropout 0.0
      : tensor<1x?x6xf32>, tensor<1x?x6xf32>, tensor<1x?x6xf32>, tensor<1x?xi1>, tensor<i64>
}
