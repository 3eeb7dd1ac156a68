// Two products with a ReLU between them. The test puts `#settings = {...}` in front.

fleet.var parameter @first : tensor<3x8xf32>
fleet.var parameter @second : tensor<8x5xf32>

fleet.func @startup {
  %first = fleet.constant 0.5 : tensor<3x8xf32>
  fleet.write @first, %first : tensor<3x8xf32>
  %second = fleet.constant 0.5 : tensor<8x5xf32>
  fleet.write @second, %second : tensor<8x5xf32>
}

fleet.func @main {
  %x = fleet.feed "x" : tensor<?x3xf32>
  %target = fleet.feed "target" : tensor<?x5xf32>
  %first = fleet.read @first : tensor<3x8xf32>
  %product = fleet.matmul %x, %first : tensor<?x3xf32>, tensor<3x8xf32> -> tensor<?x8xf32>
  %hidden = fleet.relu %product : tensor<?x8xf32>
  fleet.name "hidden" = %hidden : tensor<?x8xf32>
  %second = fleet.read @second : tensor<8x5xf32>
  %y = fleet.matmul %hidden, %second : tensor<?x8xf32>, tensor<8x5xf32> -> tensor<?x5xf32>
  %each = fleet.mul %y, %target : tensor<?x5xf32>
  %loss = fleet.reduce sum %each dims [0, 1] : tensor<?x5xf32> -> tensor<f32>
  fleet.name "loss" = %loss : tensor<f32>
  fleet.minimize %loss with #settings
}
