module attributes {fleet.loss = "loss_0", fleet.version = 1 : i64} {
  fleet.group @trainers size 2
  fleet.var parameter @table : tensor<12x2xf32>
  fleet.var parameter @w : tensor<8x2xf32>
  fleet.var parameter @out.block0 : tensor<2x1xf32>
  fleet.var state @"@LR_DECAY_COUNTER@" : tensor<i64>
  fleet.var state @learning_rate_0 : tensor<f32>
  fleet.var state @out.block0_velocity_0 : tensor<2x1xf32>
  fleet.var state @table_velocity_0 : tensor<12x2xf32>
  fleet.var state @w_velocity_0 : tensor<8x2xf32>
  fleet.func @startup {
    %0 = fleet.random_key "table"
    %1 = fleet.random %0 from "0" : tensor<12x2xf32>
    fleet.write @table, %1 : tensor<12x2xf32>
    %2 = fleet.random_key "w"
    %3 = fleet.random %2 from "0" : tensor<8x2xf32>
    fleet.write @w, %3 : tensor<8x2xf32>
    %4 = fleet.constant 0.25 : tensor<2x1xf32>
    fleet.write @out.block0, %4 : tensor<2x1xf32>
    %5 = fleet.constant 0.0 : tensor<i64> {lr_sched}
    fleet.write @"@LR_DECAY_COUNTER@", %5 : tensor<i64> {lr_sched}
    %6 = fleet.constant 0.0 : tensor<f32> {lr_sched}
    fleet.write @learning_rate_0, %6 : tensor<f32> {lr_sched}
    %7 = fleet.constant 0.0 : tensor<2x1xf32> {optimize @out.block0}
    fleet.write @out.block0_velocity_0, %7 : tensor<2x1xf32> {optimize @out.block0}
    %8 = fleet.constant 0.0 : tensor<12x2xf32> {optimize @table}
    fleet.write @table_velocity_0, %8 : tensor<12x2xf32> {optimize @table}
    %9 = fleet.constant 0.0 : tensor<8x2xf32> {optimize @w}
    fleet.write @w_velocity_0, %9 : tensor<8x2xf32> {optimize @w}
    %10 = fleet.read @table : tensor<12x2xf32> {rpc @table}
    %11 = fleet.broadcast over @trainers ("table" = %10 : tensor<12x2xf32>) {rpc @table}
    %12 = fleet.read @w : tensor<8x2xf32> {rpc @w}
    %13 = fleet.broadcast over @trainers ("w" = %12 : tensor<8x2xf32>) {rpc @w}
    %14 = fleet.read @out.block0 : tensor<2x1xf32> {rpc @out.block0}
    %15 = fleet.broadcast over @trainers ("out.block0" = %14 : tensor<2x1xf32>) {rpc @out.block0}
    fleet.write @table, %11 : tensor<12x2xf32> {rpc @table}
    fleet.write @w, %13 : tensor<8x2xf32> {rpc @w}
    fleet.write @out.block0, %15 : tensor<2x1xf32> {rpc @out.block0}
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
    %19 = fleet.all_reduce sum over @trainers ("loss_0" = %18 : tensor<f32>)
    fleet.name "loss_0" = %19 : tensor<f32>
    %20 = fleet.constant 1.0 : tensor<f32> {backward}
    fleet.name "@LOSS@GRAD" = %20 : tensor<f32> {backward}
    %21 = fleet.div %20, %17 : tensor<f32> {backward}
    %22 = fleet.expand %21 dims [] : tensor<f32> -> tensor<?x1xf32> {backward}
    %23 = fleet.mul %22, %14 : tensor<?x1xf32> {backward}
    %24 = fleet.mul %22, %14 : tensor<?x1xf32> {backward}
    %25 = fleet.add %23, %24 : tensor<?x1xf32> {backward}
    %26 = fleet.matmul %11 transposed, %25 : tensor<?x2xf32>, tensor<?x1xf32> -> tensor<2x1xf32> {backward @out.block0}
    %27 = fleet.all_reduce sum over @trainers ("out.block0@GRAD" = %26 : tensor<2x1xf32>) {backward @out.block0}
    fleet.name "out.block0@GRAD" = %27 : tensor<2x1xf32> {backward @out.block0}
    %28 = fleet.matmul %25, %12 transposed : tensor<?x1xf32>, tensor<2x1xf32> -> tensor<?x2xf32> {backward}
    %29 = fleet.matmul %9 transposed, %28 : tensor<?x8xf32>, tensor<?x2xf32> -> tensor<8x2xf32> {backward @w}
    %30 = fleet.all_reduce sum over @trainers ("w@GRAD" = %29 : tensor<8x2xf32>) {backward @w}
    fleet.name "w@GRAD" = %30 : tensor<8x2xf32> {backward @w}
    %31 = fleet.matmul %28, %10 transposed : tensor<?x2xf32>, tensor<8x2xf32> -> tensor<?x8xf32> {backward}
    %32 = fleet.reshape %31 : tensor<?x8xf32> -> tensor<?x2xf32, "4*batch"> {backward}
    %33 = fleet.sparse %6, %32 : tensor<?xi64, "4*batch">, tensor<?x2xf32, "4*batch"> -> !fleet.sparse<tensor<12x2xf32>, "4*batch"> {backward @table}
    %34 = fleet.read @"@LR_DECAY_COUNTER@" : tensor<i64> {lr_sched}
    %35 = fleet.constant 2.0 : tensor<i64> {lr_sched}
    %36 = fleet.compare lt %34, %35 : tensor<i64> {lr_sched}
    %37 = fleet.if %36 -> tensor<f32> {
      %52 = fleet.constant 0.05 : tensor<f32> {lr_sched}
      fleet.yield %52 : tensor<f32> {lr_sched}
    } else {
      %52 = fleet.constant 0.02 : tensor<f32> {lr_sched}
      fleet.yield %52 : tensor<f32> {lr_sched}
    } {lr_sched}
    fleet.write @learning_rate_0, %37 : tensor<f32> {lr_sched}
    %38 = fleet.constant 1.0 : tensor<i64> {lr_sched}
    %39 = fleet.add %34, %38 : tensor<i64> {lr_sched}
    fleet.write @"@LR_DECAY_COUNTER@", %39 : tensor<i64> {lr_sched}
    %40 = fleet.all_gather over @trainers ("table@GRAD" = %33 : !fleet.sparse<tensor<12x2xf32>, "4*batch">) {backward @table}
    %41 = fleet.sparse_merge %40 : !fleet.sparse<tensor<12x2xf32>, "4*global_batch"> {optimize @table}
    %42 = fleet.read @out.block0 : tensor<2x1xf32> {optimize @out.block0}
    %43 = fleet.read @out.block0_velocity_0 : tensor<2x1xf32> {optimize @out.block0}
    %44:2 = fleet.momentum %42, %27, %37, %43 momentum 0.5 : tensor<2x1xf32>, tensor<2x1xf32>, tensor<f32>, tensor<2x1xf32> {optimize @out.block0}
    fleet.write @out.block0, %44#0 : tensor<2x1xf32> {optimize @out.block0}
    fleet.write @out.block0_velocity_0, %44#1 : tensor<2x1xf32> {optimize @out.block0}
    %45 = fleet.read @table : tensor<12x2xf32> {optimize @table}
    %46 = fleet.densify %41 : !fleet.sparse<tensor<12x2xf32>, "4*global_batch"> {optimize @table}
    %47 = fleet.read @table_velocity_0 : tensor<12x2xf32> {optimize @table}
    %48:2 = fleet.momentum %45, %46, %37, %47 momentum 0.5 : tensor<12x2xf32>, tensor<12x2xf32>, tensor<f32>, tensor<12x2xf32> {optimize @table}
    fleet.write @table, %48#0 : tensor<12x2xf32> {optimize @table}
    fleet.write @table_velocity_0, %48#1 : tensor<12x2xf32> {optimize @table}
    %49 = fleet.read @w : tensor<8x2xf32> {optimize @w}
    %50 = fleet.read @w_velocity_0 : tensor<8x2xf32> {optimize @w}
    %51:2 = fleet.momentum %49, %30, %37, %50 momentum 0.5 : tensor<8x2xf32>, tensor<8x2xf32>, tensor<f32>, tensor<8x2xf32> {optimize @w}
    fleet.write @w, %51#0 : tensor<8x2xf32> {optimize @w}
    fleet.write @w_velocity_0, %51#1 : tensor<8x2xf32> {optimize @w}
  }
}

