// RUN: fleet-opt %s -split-input-file -verify-diagnostics

// table (C1)
// expected-error @below {{admit}}
fleet.var parameter @emb : tensor<8x4xf32> table <of = "emb", admit = 0>

// -----

// var (C3)
// expected-error @below {{matrix}}
fleet.var parameter @emb : tensor<8xf32> table <of = "emb">

// -----

// feed (C2)
fleet.func @main {
  // expected-error @below {{ragged}}
  %ids = fleet.feed "ids" ragged : tensor<?x2xf32>
}

// -----

// make_table (C1)
fleet.var parameter @a : tensor<8x4xf32> table <of = "a">
fleet.var parameter @b : tensor<8x4xf32> table <of = "b">
// expected-error @below {{uses @b, which is not a column of its table}}
fleet.make_table [@a, @b]

// -----

// lookup (C2)
fleet.var parameter @a : tensor<8x4xf32> table <of = "a">
%ids = fleet.empty : tensor<5xi64>
// expected-error @below {{needs a vector of ids, and a row of @a for each}}
%rows = fleet.lookup [@a] %ids : (tensor<5xi64>) -> tensor<5x3xf32>

// -----

// store (C1)
fleet.var parameter @a : tensor<8x4xf32>
%ids = fleet.empty : tensor<5xi64>
%rows = fleet.empty : tensor<5x4xf32>
// expected-error @below {{uses @a, which is not a column of its table}}
fleet.store [@a] [%ids] %rows : tensor<5xi64>, tensor<5x4xf32>

// -----

// tree_sample (C2)
%paths = fleet.empty : tensor<?x2xi64>
%nodes = fleet.empty : tensor<6xi64>
%key = fleet.random_key "sampler"
// expected-error @below {{cannot draw 2 other nodes from layer 0, which has 2 of 6}}
%drawn = fleet.tree_sample %paths, %nodes, %key sizes [2, 4] others [2, 3] : tensor<?x2xi64>, tensor<6xi64>
