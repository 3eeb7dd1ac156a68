// A regression on four rows of a table, with a dense layer, Momentum and a schedule.
module attributes {fleet.version = 1 : i64} {
  fleet.var parameter @table : tensor<12x2xf32>
  fleet.var parameter @w : tensor<8x2xf32>
  fleet.var parameter @out.block0 : tensor<2x1xf32>

  fleet.func @startup {
    %tableKey = fleet.random_key "table"
    %table = fleet.random %tableKey from "0" : tensor<12x2xf32>
    fleet.write @table, %table : tensor<12x2xf32>
    %wKey = fleet.random_key "w"
    %w = fleet.random %wKey from "0" : tensor<8x2xf32>
    fleet.write @w, %w : tensor<8x2xf32>
    %out = fleet.constant 0.25 : tensor<2x1xf32>
    fleet.write @out.block0, %out : tensor<2x1xf32>
  }

  fleet.func @main {
    %x = fleet.feed "x" : tensor<?x4xf32>
    %y = fleet.feed "y" : tensor<?x1xf32>
    %middle = fleet.constant 6.0 : tensor<f32>
    %spread = fleet.mul %x, %middle : tensor<?x4xf32>, tensor<f32>
    %shifted = fleet.add %spread, %middle : tensor<?x4xf32>, tensor<f32>
    %ids = fleet.cast %shifted : tensor<?x4xf32> -> tensor<?x4xi64>
    %rows = fleet.reshape %ids : tensor<?x4xi64> -> tensor<?xi64, "4*batch">
    %table = fleet.read @table : tensor<12x2xf32>
    %found = fleet.gather %table[%rows] sparse
        : tensor<12x2xf32>, tensor<?xi64, "4*batch"> -> tensor<?x2xf32, "4*batch">
    %features = fleet.reshape %found : tensor<?x2xf32, "4*batch"> -> tensor<?x8xf32>
    %w = fleet.read @w : tensor<8x2xf32>
    %hidden = fleet.matmul %features, %w : tensor<?x8xf32>, tensor<8x2xf32> -> tensor<?x2xf32>
    %out = fleet.read @out.block0 : tensor<2x1xf32>
    %guess = fleet.matmul %hidden, %out : tensor<?x2xf32>, tensor<2x1xf32> -> tensor<?x1xf32>
    %error = fleet.sub %guess, %y : tensor<?x1xf32>
    %square = fleet.mul %error, %error : tensor<?x1xf32>
    %sum = fleet.reduce sum %square dims [0, 1] : tensor<?x1xf32> -> tensor<f32>
    %samples = fleet.extent "global_batch" : tensor<f32>
    %loss = fleet.div %sum, %samples : tensor<f32>
    fleet.minimize %loss with {optimizer = {kind = "momentum", momentum = 0.5},
                               schedule = {kind = "piecewise", boundaries = [2], values = [0.05, 0.02]}}
  }
}
