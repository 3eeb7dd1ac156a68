module attributes {fleet.closing_step, fleet.loss = "loss_0", fleet.version = 1 : i64} {
  fleet.group @trainers size 2
  fleet.group @servers size 2
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.var parameter @table : tensor<12x2xf32> table <of = "table", remote = true>
    fleet.var parameter @w : tensor<8x2xf32>
    fleet.var parameter @out.block0 : tensor<2x1xf32>
    fleet.var state @"@MERGED_STEPS@" : tensor<f32>
    fleet.var state @"table@GRAD@MERGED" : tensor<12x2xf32>
    fleet.var state @"w@GRAD@MERGED" : tensor<8x2xf32>
    fleet.var state @"out.block0@GRAD@MERGED" : tensor<2x1xf32>
    fleet.var state @"@MERGED_SAMPLES@" : tensor<f32>
    fleet.func @startup {
      %0:2 = fleet.recv from @server0 (
        "out.block0" : tensor<2x1xf32>,
        "w.block1" : tensor<4x2xf32>) {rpc}
      %1 = fleet.recv from @server1 ("w.block0" : tensor<4x2xf32>) {rpc}
      fleet.write @out.block0, %0#0 : tensor<2x1xf32> {rpc}
      %2 = fleet.concat %1, %0#1 dim 0 : tensor<4x2xf32>, tensor<4x2xf32> -> tensor<8x2xf32> {rpc}
      fleet.write @w, %2 : tensor<8x2xf32> {rpc}
      %3 = fleet.constant 0.0 : tensor<f32> {backward}
      fleet.write @"@MERGED_STEPS@", %3 : tensor<f32> {backward}
      %4 = fleet.constant 0.0 : tensor<12x2xf32> {backward}
      fleet.write @"table@GRAD@MERGED", %4 : tensor<12x2xf32> {backward}
      %5 = fleet.constant 0.0 : tensor<8x2xf32> {backward}
      fleet.write @"w@GRAD@MERGED", %5 : tensor<8x2xf32> {backward}
      %6 = fleet.constant 0.0 : tensor<2x1xf32> {backward}
      fleet.write @"out.block0@GRAD@MERGED", %6 : tensor<2x1xf32> {backward}
      %7 = fleet.constant 0.0 : tensor<f32> {backward}
      fleet.write @"@MERGED_SAMPLES@", %7 : tensor<f32> {backward}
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
      %19 = fleet.constant 1.0 : tensor<f32> {backward}
      %20 = fleet.constant 2.0 : tensor<f32> {backward}
      %21 = fleet.div %19, %20 : tensor<f32> {backward}
      fleet.name "@LOSS@GRAD" = %21 : tensor<f32> {backward}
      %22 = fleet.div %21, %17 : tensor<f32> {backward}
      %23 = fleet.expand %22 dims [] : tensor<f32> -> tensor<?x1xf32> {backward}
      %24 = fleet.mul %23, %14 : tensor<?x1xf32> {backward}
      %25 = fleet.mul %23, %14 : tensor<?x1xf32> {backward}
      %26 = fleet.add %24, %25 : tensor<?x1xf32> {backward}
      %27 = fleet.matmul %11 transposed, %26 : tensor<?x2xf32>, tensor<?x1xf32> -> tensor<2x1xf32> {backward @out.block0}
      %28 = fleet.matmul %26, %12 transposed : tensor<?x1xf32>, tensor<2x1xf32> -> tensor<?x2xf32> {backward}
      %29 = fleet.matmul %9 transposed, %28 : tensor<?x8xf32>, tensor<?x2xf32> -> tensor<8x2xf32> {backward @w}
      %30 = fleet.matmul %28, %10 transposed : tensor<?x2xf32>, tensor<8x2xf32> -> tensor<?x8xf32> {backward}
      %31 = fleet.reshape %30 : tensor<?x8xf32> -> tensor<?x2xf32, "4*batch"> {backward}
      %32 = fleet.sparse %6, %31 : tensor<?xi64, "4*batch">, tensor<?x2xf32, "4*batch"> -> !fleet.sparse<tensor<12x2xf32>, "4*batch"> {backward @table}
      %33 = fleet.densify %32 : !fleet.sparse<tensor<12x2xf32>, "4*batch"> {backward @table}
      %34 = fleet.extent "global_batch" : tensor<f32> {backward}
      %35 = fleet.constant 0.0 : tensor<f32> {backward}
      %36 = fleet.compare gt %34, %35 : tensor<f32> {backward}
      %37 = fleet.constant 1.0 : tensor<f32> {backward}
      %38 = fleet.constant 0.0 : tensor<f32> {backward}
      %39 = fleet.select %36, %37, %38 : tensor<i1>, tensor<f32> {backward}
      %40 = fleet.read @"@MERGED_STEPS@" : tensor<f32> {backward}
      %41 = fleet.add %40, %39 : tensor<f32> {backward}
      fleet.write @"@MERGED_STEPS@", %41 : tensor<f32> {backward}
      %42 = fleet.constant 2.0 : tensor<f32> {backward}
      %43 = fleet.mul %34, %42 : tensor<f32> {backward}
      %44 = fleet.mul %33, %43 : tensor<12x2xf32>, tensor<f32> {backward}
      %45 = fleet.constant 0.0 : tensor<f32> {backward}
      %46 = fleet.select %36, %44, %45 : tensor<i1>, tensor<12x2xf32>, tensor<f32> {backward}
      %47 = fleet.read @"table@GRAD@MERGED" : tensor<12x2xf32> {backward}
      %48 = fleet.add %47, %46 : tensor<12x2xf32> {backward}
      fleet.write @"table@GRAD@MERGED", %48 : tensor<12x2xf32> {backward}
      %49 = fleet.mul %29, %43 : tensor<8x2xf32>, tensor<f32> {backward}
      %50 = fleet.constant 0.0 : tensor<f32> {backward}
      %51 = fleet.select %36, %49, %50 : tensor<i1>, tensor<8x2xf32>, tensor<f32> {backward}
      %52 = fleet.read @"w@GRAD@MERGED" : tensor<8x2xf32> {backward}
      %53 = fleet.add %52, %51 : tensor<8x2xf32> {backward}
      fleet.write @"w@GRAD@MERGED", %53 : tensor<8x2xf32> {backward}
      %54 = fleet.mul %27, %43 : tensor<2x1xf32>, tensor<f32> {backward}
      %55 = fleet.constant 0.0 : tensor<f32> {backward}
      %56 = fleet.select %36, %54, %55 : tensor<i1>, tensor<2x1xf32>, tensor<f32> {backward}
      %57 = fleet.read @"out.block0@GRAD@MERGED" : tensor<2x1xf32> {backward}
      %58 = fleet.add %57, %56 : tensor<2x1xf32> {backward}
      fleet.write @"out.block0@GRAD@MERGED", %58 : tensor<2x1xf32> {backward}
      %59 = fleet.read @"@MERGED_SAMPLES@" : tensor<f32> {backward}
      %60 = fleet.add %59, %34 : tensor<f32> {backward}
      fleet.write @"@MERGED_SAMPLES@", %60 : tensor<f32> {backward}
      %61 = fleet.constant 2.0 : tensor<f32> {backward}
      %62 = fleet.constant 1.0 : tensor<f32> {backward}
      %63 = fleet.select %36, %61, %62 : tensor<i1>, tensor<f32> {backward}
      %64 = fleet.read @"@MERGED_STEPS@" : tensor<f32> {backward}
      %65 = fleet.compare ge %64, %63 : tensor<f32> {backward}
      fleet.if %65 {
        %67 = fleet.read @"@MERGED_SAMPLES@" : tensor<f32> {backward}
        %68 = fleet.constant 1.0 : tensor<f32> {backward}
        %69 = fleet.max %67, %68 : tensor<f32> {backward}
        %70 = fleet.read @"table@GRAD@MERGED" : tensor<12x2xf32> {backward}
        %71 = fleet.div %70, %69 : tensor<12x2xf32>, tensor<f32> {backward}
        %72 = fleet.read @"w@GRAD@MERGED" : tensor<8x2xf32> {backward}
        %73 = fleet.div %72, %69 : tensor<8x2xf32>, tensor<f32> {backward}
        %74 = fleet.read @"out.block0@GRAD@MERGED" : tensor<2x1xf32> {backward}
        %75 = fleet.div %74, %69 : tensor<2x1xf32>, tensor<f32> {backward}
        %76 = fleet.slice %71 dim 0 from 0 to 6 : tensor<12x2xf32> -> tensor<6x2xf32> {rpc}
        %77 = fleet.slice %71 dim 0 from 6 to 12 : tensor<12x2xf32> -> tensor<6x2xf32> {rpc}
        %78 = fleet.slice %73 dim 0 from 0 to 4 : tensor<8x2xf32> -> tensor<4x2xf32> {rpc}
        %79 = fleet.slice %73 dim 0 from 4 to 8 : tensor<8x2xf32> -> tensor<4x2xf32> {rpc}
        fleet.send to @server0 (
          "out.block0@GRAD" = %75 : tensor<2x1xf32>,
          "table@GRAD.block1" = %77 : tensor<6x2xf32>,
          "w@GRAD.block1" = %79 : tensor<4x2xf32>) {rpc}
        fleet.send to @server1 (
          "table@GRAD.block0" = %76 : tensor<6x2xf32>,
          "w@GRAD.block0" = %78 : tensor<4x2xf32>) {rpc}
        %80:2 = fleet.recv from @server0 (
          "out.block0" : tensor<2x1xf32>,
          "w.block1" : tensor<4x2xf32>) {rpc}
        %81 = fleet.recv from @server1 ("w.block0" : tensor<4x2xf32>) {rpc}
        fleet.write @out.block0, %80#0 : tensor<2x1xf32> {rpc}
        %82 = fleet.concat %81, %80#1 dim 0 : tensor<4x2xf32>, tensor<4x2xf32> -> tensor<8x2xf32> {rpc}
        fleet.write @w, %82 : tensor<8x2xf32> {rpc}
        %83 = fleet.constant 0.0 : tensor<f32> {backward}
        fleet.write @"@MERGED_STEPS@", %83 : tensor<f32> {backward}
        %84 = fleet.constant 0.0 : tensor<f32> {backward}
        fleet.write @"@MERGED_SAMPLES@", %84 : tensor<f32> {backward}
        %85 = fleet.constant 0.0 : tensor<12x2xf32> {backward}
        fleet.write @"table@GRAD@MERGED", %85 : tensor<12x2xf32> {backward}
        %86 = fleet.constant 0.0 : tensor<8x2xf32> {backward}
        fleet.write @"w@GRAD@MERGED", %86 : tensor<8x2xf32> {backward}
        %87 = fleet.constant 0.0 : tensor<2x1xf32> {backward}
        fleet.write @"out.block0@GRAD@MERGED", %87 : tensor<2x1xf32> {backward}
        fleet.yield {backward}
      } else {
        fleet.yield {backward}
      } {backward}
      %66 = fleet.all_reduce sum over @trainers ("loss_0" = %18 : tensor<f32>)
      fleet.name "loss_0" = %66 : tensor<f32>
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
    fleet.var state @"@MERGED_STEPS@" : tensor<f32>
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
      %12 = fleet.constant 0.0 : tensor<f32> {backward}
      fleet.write @"@MERGED_STEPS@", %12 : tensor<f32> {backward}
    }
    fleet.func @main {
      %0 = fleet.extent "global_batch" : tensor<f32> {backward}
      %1 = fleet.constant 0.0 : tensor<f32> {backward}
      %2 = fleet.compare gt %0, %1 : tensor<f32> {backward}
      %3 = fleet.constant 1.0 : tensor<f32> {backward}
      %4 = fleet.constant 0.0 : tensor<f32> {backward}
      %5 = fleet.select %2, %3, %4 : tensor<i1>, tensor<f32> {backward}
      %6 = fleet.read @"@MERGED_STEPS@" : tensor<f32> {backward}
      %7 = fleet.add %6, %5 : tensor<f32> {backward}
      fleet.write @"@MERGED_STEPS@", %7 : tensor<f32> {backward}
      %8 = fleet.constant 2.0 : tensor<f32> {backward}
      %9 = fleet.constant 1.0 : tensor<f32> {backward}
      %10 = fleet.select %2, %8, %9 : tensor<i1>, tensor<f32> {backward}
      %11 = fleet.read @"@MERGED_STEPS@" : tensor<f32> {backward}
      %12 = fleet.compare ge %11, %10 : tensor<f32> {backward}
      fleet.if %12 {
        %13:3 = fleet.recv from @trainer (
          "out.block0@GRAD" : tensor<2x1xf32>,
          "table@GRAD.block1" : tensor<6x2xf32>,
          "w@GRAD.block1" : tensor<4x2xf32>) {rpc}
        %14 = fleet.read @"@LR_DECAY_COUNTER@" : tensor<i64> {lr_sched}
        %15 = fleet.constant 2.0 : tensor<i64> {lr_sched}
        %16 = fleet.compare lt %14, %15 : tensor<i64> {lr_sched}
        %17 = fleet.if %16 -> tensor<f32> {
          %32 = fleet.constant 0.05 : tensor<f32> {lr_sched}
          fleet.yield %32 : tensor<f32> {lr_sched}
        } else {
          %32 = fleet.constant 0.02 : tensor<f32> {lr_sched}
          fleet.yield %32 : tensor<f32> {lr_sched}
        } {lr_sched}
        fleet.write @learning_rate_0, %17 : tensor<f32> {lr_sched}
        %18 = fleet.constant 1.0 : tensor<i64> {lr_sched}
        %19 = fleet.add %14, %18 : tensor<i64> {lr_sched}
        fleet.write @"@LR_DECAY_COUNTER@", %19 : tensor<i64> {lr_sched}
        %20 = fleet.read @out.block0 : tensor<2x1xf32> {optimize @out.block0}
        %21 = fleet.read @out.block0_velocity_0 : tensor<2x1xf32> {optimize @out.block0}
        %22:2 = fleet.momentum %20, %13#0, %17, %21 momentum 0.5 : tensor<2x1xf32>, tensor<2x1xf32>, tensor<f32>, tensor<2x1xf32> {optimize @out.block0}
        fleet.write @out.block0, %22#0 : tensor<2x1xf32> {optimize @out.block0}
        fleet.write @out.block0_velocity_0, %22#1 : tensor<2x1xf32> {optimize @out.block0}
        %23 = fleet.read @table.block1 : tensor<6x2xf32> {optimize @table}
        %24 = fleet.read @table_velocity_0.block1 : tensor<6x2xf32> {optimize @table}
        %25:2 = fleet.momentum %23, %13#1, %17, %24 momentum 0.5 : tensor<6x2xf32>, tensor<6x2xf32>, tensor<f32>, tensor<6x2xf32> {optimize @table}
        fleet.write @table.block1, %25#0 : tensor<6x2xf32> {optimize @table}
        fleet.write @table_velocity_0.block1, %25#1 : tensor<6x2xf32> {optimize @table}
        %26 = fleet.read @w.block1 : tensor<4x2xf32> {optimize @w}
        %27 = fleet.read @w_velocity_0.block1 : tensor<4x2xf32> {optimize @w}
        %28:2 = fleet.momentum %26, %13#2, %17, %27 momentum 0.5 : tensor<4x2xf32>, tensor<4x2xf32>, tensor<f32>, tensor<4x2xf32> {optimize @w}
        fleet.write @w.block1, %28#0 : tensor<4x2xf32> {optimize @w}
        fleet.write @w_velocity_0.block1, %28#1 : tensor<4x2xf32> {optimize @w}
        %29 = fleet.read @out.block0 : tensor<2x1xf32> {rpc}
        %30 = fleet.read @w.block1 : tensor<4x2xf32> {rpc}
        fleet.send to @trainer (
          "out.block0" = %29 : tensor<2x1xf32>,
          "w.block1" = %30 : tensor<4x2xf32>) {rpc}
        %31 = fleet.constant 0.0 : tensor<f32> {backward}
        fleet.write @"@MERGED_STEPS@", %31 : tensor<f32> {backward}
        fleet.yield {backward}
      } else {
        fleet.yield {backward}
      } {backward}
    }
  }
  fleet.role @server1 of @servers ranks 1 to 2 {
    fleet.var state @"@LR_DECAY_COUNTER@" : tensor<i64>
    fleet.var state @learning_rate_0 : tensor<f32>
    fleet.var parameter @table.block0 : tensor<6x2xf32>
    fleet.var state @table_velocity_0.block0 : tensor<6x2xf32>
    fleet.var parameter @w.block0 : tensor<4x2xf32>
    fleet.var state @w_velocity_0.block0 : tensor<4x2xf32>
    fleet.var state @"@MERGED_STEPS@" : tensor<f32>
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
      %9 = fleet.constant 0.0 : tensor<f32> {backward}
      fleet.write @"@MERGED_STEPS@", %9 : tensor<f32> {backward}
    }
    fleet.func @main {
      %0 = fleet.extent "global_batch" : tensor<f32> {backward}
      %1 = fleet.constant 0.0 : tensor<f32> {backward}
      %2 = fleet.compare gt %0, %1 : tensor<f32> {backward}
      %3 = fleet.constant 1.0 : tensor<f32> {backward}
      %4 = fleet.constant 0.0 : tensor<f32> {backward}
      %5 = fleet.select %2, %3, %4 : tensor<i1>, tensor<f32> {backward}
      %6 = fleet.read @"@MERGED_STEPS@" : tensor<f32> {backward}
      %7 = fleet.add %6, %5 : tensor<f32> {backward}
      fleet.write @"@MERGED_STEPS@", %7 : tensor<f32> {backward}
      %8 = fleet.constant 2.0 : tensor<f32> {backward}
      %9 = fleet.constant 1.0 : tensor<f32> {backward}
      %10 = fleet.select %2, %8, %9 : tensor<i1>, tensor<f32> {backward}
      %11 = fleet.read @"@MERGED_STEPS@" : tensor<f32> {backward}
      %12 = fleet.compare ge %11, %10 : tensor<f32> {backward}
      fleet.if %12 {
        %13:2 = fleet.recv from @trainer (
          "table@GRAD.block0" : tensor<6x2xf32>,
          "w@GRAD.block0" : tensor<4x2xf32>) {rpc}
        %14 = fleet.read @"@LR_DECAY_COUNTER@" : tensor<i64> {lr_sched}
        %15 = fleet.constant 2.0 : tensor<i64> {lr_sched}
        %16 = fleet.compare lt %14, %15 : tensor<i64> {lr_sched}
        %17 = fleet.if %16 -> tensor<f32> {
          %28 = fleet.constant 0.05 : tensor<f32> {lr_sched}
          fleet.yield %28 : tensor<f32> {lr_sched}
        } else {
          %28 = fleet.constant 0.02 : tensor<f32> {lr_sched}
          fleet.yield %28 : tensor<f32> {lr_sched}
        } {lr_sched}
        fleet.write @learning_rate_0, %17 : tensor<f32> {lr_sched}
        %18 = fleet.constant 1.0 : tensor<i64> {lr_sched}
        %19 = fleet.add %14, %18 : tensor<i64> {lr_sched}
        fleet.write @"@LR_DECAY_COUNTER@", %19 : tensor<i64> {lr_sched}
        %20 = fleet.read @table.block0 : tensor<6x2xf32> {optimize @table}
        %21 = fleet.read @table_velocity_0.block0 : tensor<6x2xf32> {optimize @table}
        %22:2 = fleet.momentum %20, %13#0, %17, %21 momentum 0.5 : tensor<6x2xf32>, tensor<6x2xf32>, tensor<f32>, tensor<6x2xf32> {optimize @table}
        fleet.write @table.block0, %22#0 : tensor<6x2xf32> {optimize @table}
        fleet.write @table_velocity_0.block0, %22#1 : tensor<6x2xf32> {optimize @table}
        %23 = fleet.read @w.block0 : tensor<4x2xf32> {optimize @w}
        %24 = fleet.read @w_velocity_0.block0 : tensor<4x2xf32> {optimize @w}
        %25:2 = fleet.momentum %23, %13#1, %17, %24 momentum 0.5 : tensor<4x2xf32>, tensor<4x2xf32>, tensor<f32>, tensor<4x2xf32> {optimize @w}
        fleet.write @w.block0, %25#0 : tensor<4x2xf32> {optimize @w}
        fleet.write @w_velocity_0.block0, %25#1 : tensor<4x2xf32> {optimize @w}
        %26 = fleet.read @w.block0 : tensor<4x2xf32> {rpc}
        fleet.send to @trainer ("w.block0" = %26 : tensor<4x2xf32>) {rpc}
        %27 = fleet.constant 0.0 : tensor<f32> {backward}
        fleet.write @"@MERGED_STEPS@", %27 : tensor<f32> {backward}
        fleet.yield {backward}
      } else {
        fleet.yield {backward}
      } {backward}
    }
  }
}

