// A linear model. The test puts `#settings = {...}` in front.

fleet.var parameter @w : tensor<10x4xf32>
fleet.var parameter @b : tensor<4xf32>

fleet.func @startup {
  %key = fleet.random_key "w"
  %w = fleet.random %key from "0" : tensor<10x4xf32>
  fleet.write @w, %w : tensor<10x4xf32>
  %b = fleet.constant 0.0 : tensor<4xf32>
  fleet.write @b, %b : tensor<4xf32>
}

fleet.func @main {
  %x = fleet.feed "x" : tensor<?x10xf32>
  %w = fleet.read @w : tensor<10x4xf32>
  %b = fleet.read @b : tensor<4xf32>
  %product = fleet.matmul %x, %w : tensor<?x10xf32>, tensor<10x4xf32> -> tensor<?x4xf32>
  %bias = fleet.expand %b dims [1] : tensor<4xf32> -> tensor<?x4xf32>
  %y = fleet.add %product, %bias : tensor<?x4xf32>
  %total = fleet.reduce sum %y dims [0, 1] : tensor<?x4xf32> -> tensor<f32>
  %samples = fleet.extent "global_batch" : tensor<f32>
  %loss = fleet.div %total, %samples : tensor<f32>
  fleet.name "loss" = %loss : tensor<f32>
  fleet.minimize %loss with #settings
}
