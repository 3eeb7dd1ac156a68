module attributes {fleet.async = {geo_steps = 2 : i64, max_staleness = 0 : i64, merge = 1 : i64, queue = 16 : i64, waits = 1 : i64}, fleet.loss = "loss_0", fleet.version = 1 : i64} {
  fleet.group @trainers size 2
  fleet.group @servers size 2
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.var parameter @table : tensor<12x2xf32> table <of = "table", remote = true>
    fleet.var parameter @w : tensor<8x2xf32>
    fleet.var parameter @out.block0 : tensor<2x1xf32>
    fleet.var state @"@LR_DECAY_COUNTER@" : tensor<i64>
    fleet.var state @learning_rate_0 : tensor<f32>
    fleet.var state @out.block0_moment_0 : tensor<2x1xf32>
    fleet.var state @table_moment_0 : tensor<12x2xf32> table <of = "table", remote = true>
    fleet.var state @w_moment_0 : tensor<8x2xf32>
    fleet.func @startup {
      %0 = fleet.constant 0.0 : tensor<i64> {lr_sched}
      fleet.write @"@LR_DECAY_COUNTER@", %0 : tensor<i64> {lr_sched}
      %1 = fleet.constant 0.0 : tensor<f32> {lr_sched}
      fleet.write @learning_rate_0, %1 : tensor<f32> {lr_sched}
      %2 = fleet.constant 0.0 : tensor<2x1xf32> {optimize @out.block0}
      fleet.write @out.block0_moment_0, %2 : tensor<2x1xf32> {optimize @out.block0}
      %3 = fleet.constant 0.0 : tensor<8x2xf32> {optimize @w}
      fleet.write @w_moment_0, %3 : tensor<8x2xf32> {optimize @w}
      %4:2 = fleet.recv from @server0 (
        "out.block0" : tensor<2x1xf32>,
        "w.block1" : tensor<4x2xf32>) {rpc}
      %5 = fleet.recv from @server1 ("w.block0" : tensor<4x2xf32>) {rpc}
      fleet.write @out.block0, %4#0 : tensor<2x1xf32> {rpc}
      %6 = fleet.concat %5, %4#1 dim 0 : tensor<4x2xf32>, tensor<4x2xf32> -> tensor<8x2xf32> {rpc}
      fleet.write @w, %6 : tensor<8x2xf32> {rpc}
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
      fleet.name "out.block0@GRAD" = %25 : tensor<2x1xf32> {backward @out.block0}
      %26 = fleet.matmul %24, %12 transposed : tensor<?x1xf32>, tensor<2x1xf32> -> tensor<?x2xf32> {backward}
      %27 = fleet.matmul %9 transposed, %26 : tensor<?x8xf32>, tensor<?x2xf32> -> tensor<8x2xf32> {backward @w}
      fleet.name "w@GRAD" = %27 : tensor<8x2xf32> {backward @w}
      %28 = fleet.matmul %26, %10 transposed : tensor<?x2xf32>, tensor<8x2xf32> -> tensor<?x8xf32> {backward}
      %29 = fleet.reshape %28 : tensor<?x8xf32> -> tensor<?x2xf32, "4*batch"> {backward}
      %30 = fleet.sparse %6, %29 : tensor<?xi64, "4*batch">, tensor<?x2xf32, "4*batch"> -> !fleet.sparse<tensor<12x2xf32>, "4*batch"> {backward @table}
      %31 = fleet.read @"@LR_DECAY_COUNTER@" : tensor<i64> {lr_sched}
      %32 = fleet.constant 2.0 : tensor<i64> {lr_sched}
      %33 = fleet.compare lt %31, %32 : tensor<i64> {lr_sched}
      %34 = fleet.if %33 -> tensor<f32> {
        %53 = fleet.constant 0.05 : tensor<f32> {lr_sched}
        fleet.yield %53 : tensor<f32> {lr_sched}
      } else {
        %53 = fleet.constant 0.02 : tensor<f32> {lr_sched}
        fleet.yield %53 : tensor<f32> {lr_sched}
      } {lr_sched}
      fleet.write @learning_rate_0, %34 : tensor<f32> {lr_sched}
      %35 = fleet.constant 1.0 : tensor<i64> {lr_sched}
      %36 = fleet.add %31, %35 : tensor<i64> {lr_sched}
      fleet.write @"@LR_DECAY_COUNTER@", %36 : tensor<i64> {lr_sched}
      %37 = fleet.sparse_merge %30 : !fleet.sparse<tensor<12x2xf32>, "4*batch"> {optimize @table}
      %38 = fleet.read @out.block0 : tensor<2x1xf32> {optimize @out.block0}
      %39 = fleet.read @out.block0_moment_0 : tensor<2x1xf32> {optimize @out.block0}
      %40:2 = fleet.adagrad %38, %25, %34, %39 epsilon 1.0e-06 : tensor<2x1xf32>, tensor<2x1xf32>, tensor<f32>, tensor<2x1xf32> {optimize @out.block0}
      fleet.write @out.block0, %40#0 : tensor<2x1xf32> {optimize @out.block0}
      fleet.write @out.block0_moment_0, %40#1 : tensor<2x1xf32> {optimize @out.block0}
      %41 = fleet.sparse_rows %37 : !fleet.sparse<tensor<12x2xf32>, "4*global_batch"> {optimize @table}
      %42 = fleet.read @table : tensor<12x2xf32> {optimize @table}
      %43 = fleet.gather %42[%41] : tensor<12x2xf32>, tensor<?xi64, "4*global_batch"> -> tensor<?x2xf32, "4*global_batch"> {optimize @table}
      %44 = fleet.sparse_values %37 : !fleet.sparse<tensor<12x2xf32>, "4*global_batch"> {optimize @table}
      %45 = fleet.read @table_moment_0 : tensor<12x2xf32> {optimize @table}
      %46 = fleet.gather %45[%41] : tensor<12x2xf32>, tensor<?xi64, "4*global_batch"> -> tensor<?x2xf32, "4*global_batch"> {optimize @table}
      %47:2 = fleet.adagrad %43, %44, %34, %46 epsilon 1.0e-06 : tensor<?x2xf32, "4*global_batch">, tensor<?x2xf32, "4*global_batch">, tensor<f32>, tensor<?x2xf32, "4*global_batch"> {optimize @table}
      %48 = fleet.scatter %47#0 into %42[%41] : tensor<?x2xf32, "4*global_batch">, tensor<12x2xf32>, tensor<?xi64, "4*global_batch"> {optimize @table}
      fleet.write @table, %48 : tensor<12x2xf32> {optimize @table}
      %49 = fleet.scatter %47#1 into %45[%41] : tensor<?x2xf32, "4*global_batch">, tensor<12x2xf32>, tensor<?xi64, "4*global_batch"> {optimize @table}
      fleet.write @table_moment_0, %49 : tensor<12x2xf32> {optimize @table}
      %50 = fleet.read @w : tensor<8x2xf32> {optimize @w}
      %51 = fleet.read @w_moment_0 : tensor<8x2xf32> {optimize @w}
      %52:2 = fleet.adagrad %50, %27, %34, %51 epsilon 1.0e-06 : tensor<8x2xf32>, tensor<8x2xf32>, tensor<f32>, tensor<8x2xf32> {optimize @w}
      fleet.write @w, %52#0 : tensor<8x2xf32> {optimize @w}
      fleet.write @w_moment_0, %52#1 : tensor<8x2xf32> {optimize @w}
    }
  }
  fleet.role @server0 of @servers ranks 0 to 1 {
    fleet.var parameter @out.block0 : tensor<2x1xf32>
    fleet.var parameter @table.block1 : tensor<6x2xf32>
    fleet.var parameter @w.block1 : tensor<4x2xf32>
    fleet.func @startup {
      %0 = fleet.random_key "table"
      %1 = fleet.random %0 from "12" : tensor<6x2xf32>
      fleet.write @table.block1, %1 : tensor<6x2xf32>
      %2 = fleet.random_key "w"
      %3 = fleet.random %2 from "8" : tensor<4x2xf32>
      fleet.write @w.block1, %3 : tensor<4x2xf32>
      %4 = fleet.constant 0.25 : tensor<2x1xf32>
      fleet.write @out.block0, %4 : tensor<2x1xf32>
      %5 = fleet.read @out.block0 : tensor<2x1xf32> {rpc}
      %6 = fleet.read @w.block1 : tensor<4x2xf32> {rpc}
      fleet.send to @trainer (
        "out.block0" = %5 : tensor<2x1xf32>,
        "w.block1" = %6 : tensor<4x2xf32>) {rpc}
    }
    fleet.func @main {
    }
  }
  fleet.role @server1 of @servers ranks 1 to 2 {
    fleet.var parameter @table.block0 : tensor<6x2xf32>
    fleet.var parameter @w.block0 : tensor<4x2xf32>
    fleet.func @startup {
      %0 = fleet.random_key "table"
      %1 = fleet.random %0 from "0" : tensor<6x2xf32>
      fleet.write @table.block0, %1 : tensor<6x2xf32>
      %2 = fleet.random_key "w"
      %3 = fleet.random %2 from "0" : tensor<4x2xf32>
      fleet.write @w.block0, %3 : tensor<4x2xf32>
      %4 = fleet.read @w.block0 : tensor<4x2xf32> {rpc}
      fleet.send to @trainer ("w.block0" = %4 : tensor<4x2xf32>) {rpc}
    }
    fleet.func @main {
    }
  }
}

