module attributes {fleet.loss = "loss_0", fleet.version = 1 : i64} {
  fleet.var parameter @table : tensor<12x2xf32>
  fleet.var parameter @w : tensor<8x2xf32>
  fleet.var parameter @out.block0 : tensor<2x1xf32>
  fleet.func @startup {
    %0 = fleet.random_key "table"
    %1 = fleet.random %0 from "0" : tensor<12x2xf32>
    fleet.write @table, %1 : tensor<12x2xf32>
    %2 = fleet.random_key "w"
    %3 = fleet.random %2 from "0" : tensor<8x2xf32>
    fleet.write @w, %3 : tensor<8x2xf32>
    %4 = fleet.constant 0.25 : tensor<2x1xf32>
    fleet.write @out.block0, %4 : tensor<2x1xf32>
  }
  fleet.func @main {
    %0 = fleet.feed "x" : tensor<?x4xf32>
    %1 = fleet.feed "y" : tensor<?x1xf32>
    %2 = fleet.constant 6.0 : tensor<f32>
    %3 = fleet.mul %0, %2 : tensor<?x4xf32>, tensor<f32>
    %4 = fleet.add %3, %2 : tensor<?x4xf32>, tensor<f32>
    %5 = fleet.cast %4 : tensor<?x4xf32> -> tensor<?x4xi64>
    %6 = fleet.reshape %5 : tensor<?x4xi64> -> tensor<?xi64, "4*batch">
    %7 = fleet.read @table : tensor<12x2xf32>
    %8 = fleet.gather %7[%6] sparse : tensor<12x2xf32>, tensor<?xi64, "4*batch"> -> tensor<?x2xf32, "4*batch">
    %9 = fleet.reshape %8 : tensor<?x2xf32, "4*batch"> -> tensor<?x8xf32>
    %10 = fleet.read @w : tensor<8x2xf32>
    %11 = fleet.matmul %9, %10 : tensor<?x8xf32>, tensor<8x2xf32> -> tensor<?x2xf32>
    %12 = fleet.read @out.block0 : tensor<2x1xf32>
    %13 = fleet.matmul %11, %12 : tensor<?x2xf32>, tensor<2x1xf32> -> tensor<?x1xf32>
    %14 = fleet.sub %13, %1 : tensor<?x1xf32>
    %15 = fleet.mul %14, %14 : tensor<?x1xf32>
    %16 = fleet.reduce sum %15 dims [0, 1] : tensor<?x1xf32> -> tensor<f32>
    %17 = fleet.extent "global_batch" : tensor<f32>
    %18 = fleet.div %16, %17 : tensor<f32>
    fleet.name "loss_0" = %18 : tensor<f32>
    %19 = fleet.constant 1.0 : tensor<f32> {backward}
    fleet.name "@LOSS@GRAD" = %19 : tensor<f32> {backward}
    %20 = fleet.div %19, %17 : tensor<f32> {backward}
    %21 = fleet.expand %20 dims [] : tensor<f32> -> tensor<?x1xf32> {backward}
    %22 = fleet.mul %21, %14 : tensor<?x1xf32> {backward}
    %23 = fleet.mul %21, %14 : tensor<?x1xf32> {backward}
    %24 = fleet.add %22, %23 : tensor<?x1xf32> {backward}
    %25 = fleet.matmul %11 transposed, %24 : tensor<?x2xf32>, tensor<?x1xf32> -> tensor<2x1xf32> {backward @out.block0}
    fleet.grad @out.block0 = %25 : tensor<2x1xf32> {backward @out.block0}
    %26 = fleet.matmul %24, %12 transposed : tensor<?x1xf32>, tensor<2x1xf32> -> tensor<?x2xf32> {backward}
    %27 = fleet.matmul %9 transposed, %26 : tensor<?x8xf32>, tensor<?x2xf32> -> tensor<8x2xf32> {backward @w}
    fleet.grad @w = %27 : tensor<8x2xf32> {backward @w}
    %28 = fleet.matmul %26, %10 transposed : tensor<?x2xf32>, tensor<8x2xf32> -> tensor<?x8xf32> {backward}
    %29 = fleet.reshape %28 : tensor<?x8xf32> -> tensor<?x2xf32, "4*batch"> {backward}
    %30 = fleet.sparse %6, %29 : tensor<?xi64, "4*batch">, tensor<?x2xf32, "4*batch"> -> !fleet.sparse<tensor<12x2xf32>, "4*batch"> {backward @table}
    fleet.grad @table = %30 : !fleet.sparse<tensor<12x2xf32>, "4*batch"> {backward @table}
    fleet.minimize %18 with {optimizer = {kind = "momentum", momentum = 5.000000e-01 : f64}, schedule = {boundaries = [2], kind = "piecewise", values = [5.000000e-02, 2.000000e-02]}}
  }
}

