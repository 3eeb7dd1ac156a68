// RUN: fleet-opt %s -split-input-file -fleet-generate-kernels -verify-diagnostics

// A result that the kernel does not compute.
fleet.func @main {
  %x = fleet.feed "x" : tensor<4x4xf32>
  %k = fleet.kernel -> tensor<4x4xf32> {
    // expected-error @below {{must give results of its kernel's ops}}
    fleet.yield %x : tensor<4x4xf32>
  }
}

// -----

// An op that a library runs.
fleet.func @main {
  %x = fleet.feed "x" : tensor<4x4xf32>
  %k = fleet.kernel -> tensor<4x4xf32> {
    // expected-error @below {{cannot be generated; it must stay outside kernels}}
    %y = fleet.matmul %x, %x : tensor<4x4xf32>, tensor<4x4xf32> -> tensor<4x4xf32>
    fleet.yield %y : tensor<4x4xf32>
  }
}

// -----

// A use of a sum that is not complete.
fleet.func @main {
  %x = fleet.feed "x" : tensor<4x4xf32>
  %k = fleet.kernel -> tensor<4xf32> {
    // expected-error @below {{works on a whole tensor}}
    %sum = fleet.reduce sum %x dims [0] : tensor<4x4xf32> -> tensor<4xf32>
    %y = fleet.exp %sum : tensor<4xf32>
    fleet.yield %y : tensor<4xf32>
  }
}

// -----

// A store into a tensor that is not in memory.
fleet.func @main {
  %x = fleet.feed "x" : tensor<4x4xf32>
  %rows = fleet.feed "rows" : tensor<4xi64>
  %k = fleet.kernel -> tensor<4x4xf32> {
    %table = fleet.exp %x : tensor<4x4xf32>
    // expected-error @below {{works on a whole tensor}}
    %y = fleet.scatter %x into %table[%rows] : tensor<4x4xf32>, tensor<4x4xf32>, tensor<4xi64>
    fleet.yield %y : tensor<4x4xf32>
  }
}

// -----

// Sums along different dimensions.
fleet.func @main {
  %x = fleet.feed "x" : tensor<4x4xf32>
  %k:2 = fleet.kernel -> tensor<4xf32>, tensor<4xf32> {
    %a = fleet.reduce sum %x dims [0] : tensor<4x4xf32> -> tensor<4xf32>
    // expected-error @below {{needs other loops than the rest of its kernel}}
    %b = fleet.reduce sum %x dims [1] : tensor<4x4xf32> -> tensor<4xf32>
    fleet.yield %a, %b : tensor<4xf32>, tensor<4xf32>
  }
}

// -----

// Results of different shapes.
fleet.func @main {
  %x = fleet.feed "x" : tensor<4x4xf32>
  %v = fleet.feed "v" : tensor<4xf32>
  %k:2 = fleet.kernel -> tensor<4x4xf32>, tensor<4xf32> {
    %a = fleet.exp %x : tensor<4x4xf32>
    // expected-error @below {{needs other loops than the rest of its kernel}}
    %b = fleet.exp %v : tensor<4xf32>
    fleet.yield %a, %b : tensor<4x4xf32>, tensor<4xf32>
  }
}
