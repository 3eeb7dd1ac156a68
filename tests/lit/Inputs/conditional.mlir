// A parameter that only one branch uses.

fleet.var parameter @w : tensor<10x4xf32>

fleet.func @startup {
  %ones = fleet.constant 1.0 : tensor<10x4xf32>
  fleet.write @w, %ones : tensor<10x4xf32>
}

fleet.func @main {
  %x = fleet.feed "x" : tensor<?x10xf32>
  %active = fleet.feed "active" : tensor<i1>
  %y = fleet.if %active -> tensor<?x4xf32> {
    %w = fleet.read @w : tensor<10x4xf32>
    %product = fleet.matmul %x, %w : tensor<?x10xf32>, tensor<10x4xf32> -> tensor<?x4xf32>
    fleet.yield %product : tensor<?x4xf32>
  } else {
    %zeros = fleet.constant 0.0 : tensor<?x4xf32>
    fleet.yield %zeros : tensor<?x4xf32>
  }
  %loss = fleet.reduce sum %y dims [0, 1] : tensor<?x4xf32> -> tensor<f32>
  fleet.minimize %loss with {optimizer = {kind = "sgd"}, schedule = {kind = "constant", rate = 0.1}}
}
