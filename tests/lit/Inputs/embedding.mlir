// A table with a sparse gradient. The test puts `#settings = {...}` in front.

fleet.var parameter @table : tensor<10x4xf32>

fleet.func @startup {
  %zeros = fleet.constant 0.0 : tensor<10x4xf32>
  fleet.write @table, %zeros : tensor<10x4xf32>
}

fleet.func @main {
  %ids = fleet.feed "ids" : tensor<?xi64>
  %table = fleet.read @table : tensor<10x4xf32>
  %rows = fleet.gather %table[%ids] sparse : tensor<10x4xf32>, tensor<?xi64> -> tensor<?x4xf32>
  %loss = fleet.reduce sum %rows dims [0, 1] : tensor<?x4xf32> -> tensor<f32>
  fleet.minimize %loss with #settings
}
