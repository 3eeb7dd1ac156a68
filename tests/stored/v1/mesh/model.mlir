// A classifier with one hidden layer.
module attributes {fleet.accuracy = "accuracy", fleet.reader = "idx", fleet.version = 1 : i64} {
  fleet.var parameter @hidden : tensor<784x3xf32>
  fleet.var parameter @output : tensor<3x10xf32>

  fleet.func @startup {
    %half = fleet.constant 0.5 : tensor<f32>
    %width = fleet.constant 0.1 : tensor<f32>
    %key = fleet.random_key "hidden"
    %uniform = fleet.random %key from "0" : tensor<784x3xf32>
    %centered = fleet.sub %uniform, %half : tensor<784x3xf32>, tensor<f32>
    %hidden = fleet.mul %centered, %width : tensor<784x3xf32>, tensor<f32>
    fleet.write @hidden, %hidden : tensor<784x3xf32>
    %output = fleet.constant 0.0 : tensor<3x10xf32>
    fleet.write @output, %output : tensor<3x10xf32>
  }

  fleet.func @main {
    %pixel = fleet.feed "pixel" : tensor<?x1x28x28xf32>
    %label = fleet.feed "label" : tensor<?x1xi64>
    %x = fleet.reshape %pixel : tensor<?x1x28x28xf32> -> tensor<?x784xf32>
    %hidden = fleet.read @hidden : tensor<784x3xf32>
    %product = fleet.matmul %x, %hidden : tensor<?x784xf32>, tensor<784x3xf32> -> tensor<?x3xf32>
    %features = fleet.relu %product : tensor<?x3xf32>
    fleet.name "features" = %features : tensor<?x3xf32>
    %output = fleet.read @output : tensor<3x10xf32>
    %logits = fleet.matmul %features, %output : tensor<?x3xf32>, tensor<3x10xf32> -> tensor<?x10xf32>
    %chances = fleet.softmax %logits : tensor<?x10xf32>

    %samples = fleet.extent "global_batch" : tensor<f32>
    %hits = fleet.in_top_k %chances, %label k 1 : tensor<?x10xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
    %right = fleet.reduce sum %hits dims [0, 1] : tensor<?x1xf32> -> tensor<f32>
    %accuracy = fleet.div %right, %samples : tensor<f32>
    fleet.name "accuracy" = %accuracy : tensor<f32>
    %losses = fleet.cross_entropy %chances, %label : tensor<?x10xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
    %sum = fleet.reduce sum %losses dims [0, 1] : tensor<?x1xf32> -> tensor<f32>
    %loss = fleet.div %sum, %samples : tensor<f32>
    fleet.minimize %loss with {optimizer = {kind = "momentum", momentum = 0.9},
                               schedule = {kind = "constant", rate = 0.01}}
  }
}
