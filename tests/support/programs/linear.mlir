// Fits 256 outputs of 8 x 8 pixels to the label. @fc.w is just large enough to be compressed by DGC
// and to be cut between two servers.
module attributes {fleet.reader = "idx", fleet.version = 1 : i64} {
  fleet.var parameter @fc.w : tensor<64x256xf32>
  fleet.var parameter @fc.bias : tensor<256xf32>

  fleet.func @startup {
    %half = fleet.constant 0.5 : tensor<f32>
    %key = fleet.random_key "w"
    %uniform = fleet.random %key from "0" : tensor<64x256xf32>
    %w = fleet.sub %uniform, %half : tensor<64x256xf32>, tensor<f32>
    fleet.write @fc.w, %w : tensor<64x256xf32>
    %bias = fleet.constant 0.0 : tensor<256xf32>
    fleet.write @fc.bias, %bias : tensor<256xf32>
  }

  fleet.func @main {
    %pixel = fleet.feed "pixel" : tensor<?x1x8x8xf32>
    %label = fleet.feed "label" : tensor<?x1xi64>
    %x = fleet.reshape %pixel : tensor<?x1x8x8xf32> -> tensor<?x64xf32>
    %column = fleet.cast %label : tensor<?x1xi64> -> tensor<?x1xf32>
    %y = fleet.reshape %column : tensor<?x1xf32> -> tensor<?xf32>
    %target = fleet.expand %y dims [0] : tensor<?xf32> -> tensor<?x256xf32>

    %w = fleet.read @fc.w : tensor<64x256xf32>
    %bias = fleet.read @fc.bias : tensor<256xf32>
    %product = fleet.matmul %x, %w : tensor<?x64xf32>, tensor<64x256xf32> -> tensor<?x256xf32>
    %biases = fleet.expand %bias dims [1] : tensor<256xf32> -> tensor<?x256xf32>
    %guess = fleet.add %product, %biases : tensor<?x256xf32>
    %error = fleet.sub %guess, %target : tensor<?x256xf32>
    %square = fleet.mul %error, %error : tensor<?x256xf32>
    %sum = fleet.reduce sum %square dims [0, 1] : tensor<?x256xf32> -> tensor<f32>
    %elements = fleet.extent "256*global_batch" : tensor<f32>
    %loss = fleet.div %sum, %elements : tensor<f32>
    fleet.minimize %loss with {optimizer = {kind = "momentum", momentum = 0.9},
                               schedule = {kind = "constant", rate = 0.25}}
  }
}
