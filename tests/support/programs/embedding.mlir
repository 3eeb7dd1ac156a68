// A regression on four rows of a table, which is large enough to be cut between two servers.
// Fake integers are only 0 or 1, so the rows come from the floats.
module attributes {fleet.version = 1 : i64} {
  fleet.var parameter @table : tensor<300x64xf32>
  fleet.var parameter @w : tensor<256x1xf32>
  fleet.var state @step : tensor<i64>

  fleet.func @startup {
    %half = fleet.constant 0.5 : tensor<f32>
    %key = fleet.random_key "table"
    %uniform = fleet.random %key from "0" : tensor<300x64xf32>
    %table = fleet.sub %uniform, %half : tensor<300x64xf32>, tensor<f32>
    fleet.write @table, %table : tensor<300x64xf32>
    %w = fleet.constant 0.05 : tensor<256x1xf32>
    fleet.write @w, %w : tensor<256x1xf32>
    %zero = fleet.constant 0.0 : tensor<i64>
    fleet.write @step, %zero : tensor<i64>
  }

  fleet.func @main {
    %x = fleet.feed "x" : tensor<?x4xf32>
    %y = fleet.feed "y" : tensor<?x1xf32>
    %middle = fleet.constant 150.0 : tensor<f32>
    %spread = fleet.mul %x, %middle : tensor<?x4xf32>, tensor<f32>
    %shifted = fleet.add %spread, %middle : tensor<?x4xf32>, tensor<f32>
    %ids = fleet.cast %shifted : tensor<?x4xf32> -> tensor<?x4xi64>
    %rows = fleet.reshape %ids : tensor<?x4xi64> -> tensor<?xi64, "4*batch">

    %table = fleet.read @table : tensor<300x64xf32>
    %found = fleet.gather %table[%rows] sparse
        : tensor<300x64xf32>, tensor<?xi64, "4*batch"> -> tensor<?x64xf32, "4*batch">
    %features = fleet.reshape %found : tensor<?x64xf32, "4*batch"> -> tensor<?x256xf32>

    // Dropout, with a new mask at each step. Tests raise its rate.
    %step = fleet.read @step : tensor<i64>
    %one = fleet.constant 1.0 : tensor<i64>
    %next = fleet.add %step, %one : tensor<i64>
    fleet.write @step, %next : tensor<i64>
    %stream = fleet.random_key "dropout"
    %key = fleet.add %stream, %step : tensor<i64>
    %kept = fleet.dropout %features, %key rate 0.0 upscale : tensor<?x256xf32>

    %w = fleet.read @w : tensor<256x1xf32>
    %guess = fleet.matmul %kept, %w : tensor<?x256xf32>, tensor<256x1xf32> -> tensor<?x1xf32>
    %error = fleet.sub %guess, %y : tensor<?x1xf32>
    %square = fleet.mul %error, %error : tensor<?x1xf32>
    %sum = fleet.reduce sum %square dims [0, 1] : tensor<?x1xf32> -> tensor<f32>
    %samples = fleet.extent "global_batch" : tensor<f32>
    %loss = fleet.div %sum, %samples : tensor<f32>
    fleet.minimize %loss with {optimizer = {kind = "sgd"}, schedule = {kind = "constant", rate = 0.01}}
  }
}
