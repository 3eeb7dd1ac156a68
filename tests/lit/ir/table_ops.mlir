// RUN: fleet-opt %s | fleet-opt | FileCheck %s
// RUN: fleet-opt %s -mlir-print-op-generic | fleet-opt | FileCheck %s

// CHECK: table <of = "emb", deviation = 0.12345678901234{{[0-9]+}}, normal = true, admit = 3, max_bytes = 1000>
fleet.var parameter @emb : tensor<8x4xf32>
    table <of = "emb", deviation = 0.123456789012345, normal = true, admit = 3, max_bytes = 1000>
// CHECK: table <of = "emb", mean = -5.000000e-01>
fleet.var state @moment : tensor<8x4xf32> table <of = "emb", mean = -0.5>

fleet.func @main {
  // CHECK: fleet.make_table [@emb, @moment]
  fleet.make_table [@emb, @moment]
  // CHECK: fleet.feed "paths" ragged
  %paths = fleet.feed "paths" ragged : tensor<?x2xi64>
  %ids = fleet.feed "ids" : tensor<?xi64>
  // CHECK: fleet.lookup [@emb, @moment] %{{.*}} for_update
  %rows:2 = fleet.lookup [@emb, @moment] %ids, %ids for_update
      : (tensor<?xi64>, tensor<?xi64>) -> (tensor<?x4xf32>, tensor<?x4xf32>)
  // CHECK: fleet.store [@moment]
  fleet.store [@moment] [%ids] %rows#0 : tensor<?xi64>, tensor<?x4xf32>
  %nodes = fleet.empty : tensor<6xi64>
  %key = fleet.random_key "sampler"
  // CHECK: %[[DRAWN:.*]] = fleet.tree_sample %{{.*}} sizes [2, 4] others [1, 3]
  %drawn = fleet.tree_sample %paths, %nodes, %key sizes [2, 4] others [1, 3] : tensor<?x2xi64>, tensor<6xi64>
  // CHECK: fleet.name "drawn" = %[[DRAWN]] : tensor<?x6xi64>
  fleet.name "drawn" = %drawn : tensor<?x6xi64>
}
