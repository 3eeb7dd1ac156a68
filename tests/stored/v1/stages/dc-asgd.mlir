module attributes {fleet.async = {geo_steps = 0 : i64, max_staleness = 0 : i64, merge = 1 : i64, queue = 16 : i64, waits = 1 : i64}, fleet.loss = "loss_0", fleet.version = 1 : i64} {
  fleet.group @trainers size 2
  fleet.group @servers size 2
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.var parameter @table : tensor<12x2xf32> table <of = "table", remote = true>
    fleet.var parameter @w : tensor<8x2xf32>
    fleet.var parameter @out.block0 : tensor<2x1xf32>
    fleet.func @startup {
      %0:2 = fleet.recv from @server0 (
        "out.block0" : tensor<2x1xf32>,
        "w.block1" : tensor<4x2xf32>) {rpc}
      %1 = fleet.recv from @server1 ("w.block0" : tensor<4x2xf32>) {rpc}
      fleet.write @out.block0, %0#0 : tensor<2x1xf32> {rpc}
      %2 = fleet.concat %1, %0#1 dim 0 : tensor<4x2xf32>, tensor<4x2xf32> -> tensor<8x2xf32> {rpc}
      fleet.write @w, %2 : tensor<8x2xf32> {rpc}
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
      %31 = fleet.slice %27 dim 0 from 0 to 4 : tensor<8x2xf32> -> tensor<4x2xf32> {rpc}
      %32 = fleet.slice %27 dim 0 from 4 to 8 : tensor<8x2xf32> -> tensor<4x2xf32> {rpc}
      fleet.send to @server0 (
        "table@GRAD.block1" = %30 : !fleet.sparse<tensor<12x2xf32>, "4*batch">,
        "out.block0@GRAD" = %25 : tensor<2x1xf32>,
        "w@GRAD.block1" = %32 : tensor<4x2xf32>) {rpc}
      fleet.send to @server1 (
        "table@GRAD.block0" = %30 : !fleet.sparse<tensor<12x2xf32>, "4*batch">,
        "w@GRAD.block0" = %31 : tensor<4x2xf32>) {rpc}
    }
  }
  fleet.role @server0 of @servers ranks 0 to 1 {
    fleet.var state @"@LR_DECAY_COUNTER@" : tensor<i64>
    fleet.var state @learning_rate_0 : tensor<f32>
    fleet.var parameter @out.block0 : tensor<2x1xf32>
    fleet.var state @out.block0_velocity_0 : tensor<2x1xf32>
    fleet.var parameter @table.block1 : tensor<6x2xf32>
    fleet.var state @table_velocity_0.block1 : tensor<6x2xf32>
    fleet.var parameter @w.block1 : tensor<4x2xf32>
    fleet.var state @w_velocity_0.block1 : tensor<4x2xf32>
    fleet.var state @out.block0.trainer_bak : tensor<2x2xf32>
    fleet.var state @w.block1.trainer_bak : tensor<2x8xf32>
    fleet.func @startup {
      %0 = fleet.random_key "table"
      %1 = fleet.random %0 from "12" : tensor<6x2xf32>
      fleet.write @table.block1, %1 : tensor<6x2xf32>
      %2 = fleet.random_key "w"
      %3 = fleet.random %2 from "8" : tensor<4x2xf32>
      fleet.write @w.block1, %3 : tensor<4x2xf32>
      %4 = fleet.constant 0.25 : tensor<2x1xf32>
      fleet.write @out.block0, %4 : tensor<2x1xf32>
      %5 = fleet.constant 0.0 : tensor<i64> {lr_sched}
      fleet.write @"@LR_DECAY_COUNTER@", %5 : tensor<i64> {lr_sched}
      %6 = fleet.constant 0.0 : tensor<f32> {lr_sched}
      fleet.write @learning_rate_0, %6 : tensor<f32> {lr_sched}
      %7 = fleet.constant 0.0 : tensor<2x1xf32> {optimize @out.block0}
      fleet.write @out.block0_velocity_0, %7 : tensor<2x1xf32> {optimize @out.block0}
      %8 = fleet.constant 0.0 : tensor<6x2xf32> {optimize @table}
      fleet.write @table_velocity_0.block1, %8 : tensor<6x2xf32> {optimize @table}
      %9 = fleet.constant 0.0 : tensor<4x2xf32> {optimize @w}
      fleet.write @w_velocity_0.block1, %9 : tensor<4x2xf32> {optimize @w}
      %10 = fleet.read @out.block0 : tensor<2x1xf32> {rpc}
      %11 = fleet.read @w.block1 : tensor<4x2xf32> {rpc}
      fleet.send to @trainer (
        "out.block0" = %10 : tensor<2x1xf32>,
        "w.block1" = %11 : tensor<4x2xf32>) {rpc}
      %12 = fleet.constant 0.0 : tensor<2x2xf32> {optimize @out.block0}
      fleet.write @out.block0.trainer_bak, %12 : tensor<2x2xf32> {optimize @out.block0}
      %13 = fleet.constant 0.0 : tensor<2x8xf32> {optimize @w.block1}
      fleet.write @w.block1.trainer_bak, %13 : tensor<2x8xf32> {optimize @w.block1}
    }
    fleet.func @main {
      %0 = fleet.feed "sender" : tensor<1xi64> {rpc}
      %1 = fleet.feed "steps" : tensor<i64> {rpc}
      %2:3 = fleet.recv from @trainer (
        "table@GRAD.block1" : !fleet.sparse<tensor<12x2xf32>, "4*global_batch">,
        "out.block0@GRAD" : tensor<2x1xf32>,
        "w@GRAD.block1" : tensor<4x2xf32>) {rpc}
      %3 = fleet.read @w.block1.trainer_bak : tensor<2x8xf32> {optimize @w.block1}
      %4 = fleet.gather %3[%0] : tensor<2x8xf32>, tensor<1xi64> -> tensor<1x8xf32> {optimize @w.block1}
      %5 = fleet.reshape %4 : tensor<1x8xf32> -> tensor<4x2xf32> {optimize @w.block1}
      %6 = fleet.read @w.block1 : tensor<4x2xf32> {optimize @w.block1}
      %7 = fleet.sub %6, %5 : tensor<4x2xf32> {optimize @w.block1}
      %8 = fleet.mul %2#2, %2#2 : tensor<4x2xf32> {optimize @w.block1}
      %9 = fleet.mul %8, %7 : tensor<4x2xf32> {optimize @w.block1}
      %10 = fleet.add %2#2, %9 : tensor<4x2xf32> {optimize @w.block1}
      %11 = fleet.read @out.block0.trainer_bak : tensor<2x2xf32> {optimize @out.block0}
      %12 = fleet.gather %11[%0] : tensor<2x2xf32>, tensor<1xi64> -> tensor<1x2xf32> {optimize @out.block0}
      %13 = fleet.reshape %12 : tensor<1x2xf32> -> tensor<2x1xf32> {optimize @out.block0}
      %14 = fleet.read @out.block0 : tensor<2x1xf32> {optimize @out.block0}
      %15 = fleet.sub %14, %13 : tensor<2x1xf32> {optimize @out.block0}
      %16 = fleet.mul %2#1, %2#1 : tensor<2x1xf32> {optimize @out.block0}
      %17 = fleet.mul %16, %15 : tensor<2x1xf32> {optimize @out.block0}
      %18 = fleet.add %2#1, %17 : tensor<2x1xf32> {optimize @out.block0}
      %19 = fleet.sparse_slice %2#0 from 6 to 12 : !fleet.sparse<tensor<12x2xf32>, "4*global_batch"> {rpc}
      %20 = fleet.read @"@LR_DECAY_COUNTER@" : tensor<i64> {lr_sched}
      %21 = fleet.constant 2.0 : tensor<i64> {lr_sched}
      %22 = fleet.compare lt %20, %21 : tensor<i64> {lr_sched}
      %23 = fleet.if %22 -> tensor<f32> {
        %36 = fleet.constant 0.05 : tensor<f32> {lr_sched}
        fleet.yield %36 : tensor<f32> {lr_sched}
      } else {
        %36 = fleet.constant 0.02 : tensor<f32> {lr_sched}
        fleet.yield %36 : tensor<f32> {lr_sched}
      } {lr_sched}
      fleet.write @learning_rate_0, %23 : tensor<f32> {lr_sched}
      %24 = fleet.add %20, %1 : tensor<i64> {lr_sched}
      fleet.write @"@LR_DECAY_COUNTER@", %24 : tensor<i64> {lr_sched}
      %25 = fleet.sparse_merge %19 : !fleet.sparse<tensor<6x2xf32>, "4*global_batch"> {optimize @table}
      %26 = fleet.read @out.block0 : tensor<2x1xf32> {optimize @out.block0}
      %27 = fleet.read @out.block0_velocity_0 : tensor<2x1xf32> {optimize @out.block0}
      %28:2 = fleet.momentum %26, %18, %23, %27 momentum 0.5 : tensor<2x1xf32>, tensor<2x1xf32>, tensor<f32>, tensor<2x1xf32> {optimize @out.block0}
      fleet.write @out.block0, %28#0 : tensor<2x1xf32> {optimize @out.block0}
      fleet.write @out.block0_velocity_0, %28#1 : tensor<2x1xf32> {optimize @out.block0}
      %29 = fleet.read @table.block1 : tensor<6x2xf32> {optimize @table}
      %30 = fleet.densify %25 : !fleet.sparse<tensor<6x2xf32>, "4*global_batch"> {optimize @table}
      %31 = fleet.read @table_velocity_0.block1 : tensor<6x2xf32> {optimize @table}
      %32:2 = fleet.momentum %29, %30, %23, %31 momentum 0.5 : tensor<6x2xf32>, tensor<6x2xf32>, tensor<f32>, tensor<6x2xf32> {optimize @table}
      fleet.write @table.block1, %32#0 : tensor<6x2xf32> {optimize @table}
      fleet.write @table_velocity_0.block1, %32#1 : tensor<6x2xf32> {optimize @table}
      %33 = fleet.read @w.block1 : tensor<4x2xf32> {optimize @w}
      %34 = fleet.read @w_velocity_0.block1 : tensor<4x2xf32> {optimize @w}
      %35:2 = fleet.momentum %33, %10, %23, %34 momentum 0.5 : tensor<4x2xf32>, tensor<4x2xf32>, tensor<f32>, tensor<4x2xf32> {optimize @w}
      fleet.write @w.block1, %35#0 : tensor<4x2xf32> {optimize @w}
      fleet.write @w_velocity_0.block1, %35#1 : tensor<4x2xf32> {optimize @w}
    }
  }
  fleet.role @server1 of @servers ranks 1 to 2 {
    fleet.var state @"@LR_DECAY_COUNTER@" : tensor<i64>
    fleet.var state @learning_rate_0 : tensor<f32>
    fleet.var parameter @table.block0 : tensor<6x2xf32>
    fleet.var state @table_velocity_0.block0 : tensor<6x2xf32>
    fleet.var parameter @w.block0 : tensor<4x2xf32>
    fleet.var state @w_velocity_0.block0 : tensor<4x2xf32>
    fleet.var state @w.block0.trainer_bak : tensor<2x8xf32>
    fleet.func @startup {
      %0 = fleet.random_key "table"
      %1 = fleet.random %0 from "0" : tensor<6x2xf32>
      fleet.write @table.block0, %1 : tensor<6x2xf32>
      %2 = fleet.random_key "w"
      %3 = fleet.random %2 from "0" : tensor<4x2xf32>
      fleet.write @w.block0, %3 : tensor<4x2xf32>
      %4 = fleet.constant 0.0 : tensor<i64> {lr_sched}
      fleet.write @"@LR_DECAY_COUNTER@", %4 : tensor<i64> {lr_sched}
      %5 = fleet.constant 0.0 : tensor<f32> {lr_sched}
      fleet.write @learning_rate_0, %5 : tensor<f32> {lr_sched}
      %6 = fleet.constant 0.0 : tensor<6x2xf32> {optimize @table}
      fleet.write @table_velocity_0.block0, %6 : tensor<6x2xf32> {optimize @table}
      %7 = fleet.constant 0.0 : tensor<4x2xf32> {optimize @w}
      fleet.write @w_velocity_0.block0, %7 : tensor<4x2xf32> {optimize @w}
      %8 = fleet.read @w.block0 : tensor<4x2xf32> {rpc}
      fleet.send to @trainer ("w.block0" = %8 : tensor<4x2xf32>) {rpc}
      %9 = fleet.constant 0.0 : tensor<2x8xf32> {optimize @w.block0}
      fleet.write @w.block0.trainer_bak, %9 : tensor<2x8xf32> {optimize @w.block0}
    }
    fleet.func @main {
      %0 = fleet.feed "sender" : tensor<1xi64> {rpc}
      %1 = fleet.feed "steps" : tensor<i64> {rpc}
      %2:2 = fleet.recv from @trainer (
        "table@GRAD.block0" : !fleet.sparse<tensor<12x2xf32>, "4*global_batch">,
        "w@GRAD.block0" : tensor<4x2xf32>) {rpc}
      %3 = fleet.read @w.block0.trainer_bak : tensor<2x8xf32> {optimize @w.block0}
      %4 = fleet.gather %3[%0] : tensor<2x8xf32>, tensor<1xi64> -> tensor<1x8xf32> {optimize @w.block0}
      %5 = fleet.reshape %4 : tensor<1x8xf32> -> tensor<4x2xf32> {optimize @w.block0}
      %6 = fleet.read @w.block0 : tensor<4x2xf32> {optimize @w.block0}
      %7 = fleet.sub %6, %5 : tensor<4x2xf32> {optimize @w.block0}
      %8 = fleet.mul %2#1, %2#1 : tensor<4x2xf32> {optimize @w.block0}
      %9 = fleet.mul %8, %7 : tensor<4x2xf32> {optimize @w.block0}
      %10 = fleet.add %2#1, %9 : tensor<4x2xf32> {optimize @w.block0}
      %11 = fleet.sparse_slice %2#0 from 0 to 6 : !fleet.sparse<tensor<12x2xf32>, "4*global_batch"> {rpc}
      %12 = fleet.read @"@LR_DECAY_COUNTER@" : tensor<i64> {lr_sched}
      %13 = fleet.constant 2.0 : tensor<i64> {lr_sched}
      %14 = fleet.compare lt %12, %13 : tensor<i64> {lr_sched}
      %15 = fleet.if %14 -> tensor<f32> {
        %25 = fleet.constant 0.05 : tensor<f32> {lr_sched}
        fleet.yield %25 : tensor<f32> {lr_sched}
      } else {
        %25 = fleet.constant 0.02 : tensor<f32> {lr_sched}
        fleet.yield %25 : tensor<f32> {lr_sched}
      } {lr_sched}
      fleet.write @learning_rate_0, %15 : tensor<f32> {lr_sched}
      %16 = fleet.add %12, %1 : tensor<i64> {lr_sched}
      fleet.write @"@LR_DECAY_COUNTER@", %16 : tensor<i64> {lr_sched}
      %17 = fleet.sparse_merge %11 : !fleet.sparse<tensor<6x2xf32>, "4*global_batch"> {optimize @table}
      %18 = fleet.read @table.block0 : tensor<6x2xf32> {optimize @table}
      %19 = fleet.densify %17 : !fleet.sparse<tensor<6x2xf32>, "4*global_batch"> {optimize @table}
      %20 = fleet.read @table_velocity_0.block0 : tensor<6x2xf32> {optimize @table}
      %21:2 = fleet.momentum %18, %19, %15, %20 momentum 0.5 : tensor<6x2xf32>, tensor<6x2xf32>, tensor<f32>, tensor<6x2xf32> {optimize @table}
      fleet.write @table.block0, %21#0 : tensor<6x2xf32> {optimize @table}
      fleet.write @table_velocity_0.block0, %21#1 : tensor<6x2xf32> {optimize @table}
      %22 = fleet.read @w.block0 : tensor<4x2xf32> {optimize @w}
      %23 = fleet.read @w_velocity_0.block0 : tensor<4x2xf32> {optimize @w}
      %24:2 = fleet.momentum %22, %10, %15, %23 momentum 0.5 : tensor<4x2xf32>, tensor<4x2xf32>, tensor<f32>, tensor<4x2xf32> {optimize @w}
      fleet.write @w.block0, %24#0 : tensor<4x2xf32> {optimize @w}
      fleet.write @w_velocity_0.block0, %24#1 : tensor<4x2xf32> {optimize @w}
    }
  }
}

