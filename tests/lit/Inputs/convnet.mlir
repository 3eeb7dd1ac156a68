// Convolution, batch norm, pooling, dropout and a classifier, trained with Adam.

#conv = #fleet.window<size = [3, 3], strides = [1, 1], padding = [1, 1], dilations = [1, 1]>
#pool = #fleet.window<size = [2, 2], strides = [2, 2], padding = [0, 0], dilations = [1, 1]>
!images = tensor<?x8x4x4xf32>
!channels = tensor<8xf32>

fleet.var parameter @filter : tensor<8x3x3x3xf32>
fleet.var parameter @scale : !channels
fleet.var parameter @shift : !channels
fleet.var buffer @mean : !channels
fleet.var buffer @variance : !channels
fleet.var parameter @w : tensor<32x10xf32>

fleet.func @startup {
  %key = fleet.random_key "filter"
  %filter = fleet.random %key from "0" : tensor<8x3x3x3xf32>
  fleet.write @filter, %filter : tensor<8x3x3x3xf32>
  %zeros = fleet.constant 0.0 : !channels
  %ones = fleet.constant 1.0 : !channels
  fleet.write @scale, %ones : !channels
  fleet.write @shift, %zeros : !channels
  fleet.write @mean, %zeros : !channels
  fleet.write @variance, %ones : !channels
  %w = fleet.constant 0.1 : tensor<32x10xf32>
  fleet.write @w, %w : tensor<32x10xf32>
}

fleet.func @main {
  %image = fleet.feed "image" : tensor<?x3x4x4xf32>
  %label = fleet.feed "label" : tensor<?x1xi64>
  %filter = fleet.read @filter : tensor<8x3x3x3xf32>
  %conv = fleet.conv2d %image, %filter window #conv
      : tensor<?x3x4x4xf32>, tensor<8x3x3x3xf32> -> !images
  %scale = fleet.read @scale : !channels
  %shift = fleet.read @shift : !channels
  %mean = fleet.read @mean : !channels
  %variance = fleet.read @variance : !channels
  %norm:3 = fleet.batch_norm %conv, %scale, %shift, %mean, %variance momentum 0.9 epsilon 1.0e-05
      : !images, !channels, !channels, !channels, !channels
  fleet.write @mean, %norm#1 : !channels
  fleet.write @variance, %norm#2 : !channels
  %relu = fleet.relu %norm#0 : !images
  %pool:2 = fleet.max_pool %relu window #pool : !images -> tensor<?x8x2x2xf32>, tensor<?x8x2x2xi32>
  %flat = fleet.reshape %pool#0 : tensor<?x8x2x2xf32> -> tensor<?x32xf32>
  %key = fleet.random_key "dropout"
  %kept = fleet.dropout %flat, %key rate 0.25 : tensor<?x32xf32>
  %w = fleet.read @w : tensor<32x10xf32>
  %logits = fleet.matmul %kept, %w : tensor<?x32xf32>, tensor<32x10xf32> -> tensor<?x10xf32>
  %chances = fleet.softmax %logits : tensor<?x10xf32>
  fleet.name "chances" = %chances : tensor<?x10xf32>
  %losses = fleet.cross_entropy %chances, %label : tensor<?x10xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
  %total = fleet.reduce sum %losses dims [0, 1] : tensor<?x1xf32> -> tensor<f32>
  %samples = fleet.extent "global_batch" : tensor<f32>
  %loss = fleet.div %total, %samples : tensor<f32>
  fleet.name "loss" = %loss : tensor<f32>
  fleet.minimize %loss with {optimizer = {kind = "adam"}, schedule = {kind = "constant", rate = 0.001}}
}
