module attributes {fleet.accuracy = "accuracy", fleet.loss = "loss_0", fleet.mesh = {pipeline = 2 : i64, sharding = 1 : i64, tensor = 2 : i64, trainers = 4 : i64}, fleet.reader = "idx", fleet.version = 1 : i64} {
  fleet.group @trainers size 4
  fleet.group @tensor size 2 stride 1
  fleet.group @stages size 2 stride 2
  fleet.role @stage0 of @trainers ranks 0 to 2 {
    fleet.var parameter @hidden : tensor<784x2xf32> attributes {fleet.cuts = [#fleet.cut<axis = "tensor", outer = 784, extent = 3, inner = 1, chunk = 2>], fleet.stage = 0 : i64, fleet.whole = tensor<784x3xf32>}
    fleet.var state @learning_rate_0 : tensor<f32>
    fleet.var state @hidden_velocity_0 : tensor<784x2xf32> attributes {fleet.cuts = [#fleet.cut<axis = "tensor", outer = 784, extent = 3, inner = 1, chunk = 2>], fleet.stage = 0 : i64, fleet.whole = tensor<784x3xf32>}
    fleet.var state @"@SUMMED3" : tensor<784x2xf32> attributes {fleet.stage = 0 : i64}
    fleet.func @startup {
      %0 = fleet.constant 0.5 : tensor<f32>
      %1 = fleet.constant 0.1 : tensor<f32>
      %2 = fleet.random_key "hidden"
      %3 = fleet.random %2 from "0" : tensor<784x3xf32>
      %4 = fleet.sub %3, %0 : tensor<784x3xf32>, tensor<f32>
      %5 = fleet.mul %4, %1 : tensor<784x3xf32>, tensor<f32>
      %6 = fleet.extent "rank" : tensor<f32>
      %7 = fleet.constant 0.5 : tensor<f32>
      %8 = fleet.add %6, %7 : tensor<f32>
      %9 = fleet.constant 2.0 : tensor<f32>
      %10 = fleet.div %8, %9 : tensor<f32>
      %11 = fleet.floor %10 : tensor<f32>
      %12 = fleet.constant 2.0 : tensor<f32>
      %13 = fleet.mul %11, %12 : tensor<f32>
      %14 = fleet.constant 1.0 : tensor<f32>
      %15 = fleet.div %8, %14 : tensor<f32>
      %16 = fleet.floor %15 : tensor<f32>
      %17 = fleet.sub %16, %13 : tensor<f32>
      %18 = fleet.cast %17 : tensor<f32> -> tensor<i64>
      %19 = fleet.expand %18 dims [] : tensor<i64> -> tensor<784x1xi64>
      %20 = fleet.constant 0.0 : tensor<784x1xf32>
      %21 = fleet.concat %5, %20 dim 1 : tensor<784x3xf32>, tensor<784x1xf32> -> tensor<784x4xf32>
      %22 = fleet.reshape %21 : tensor<784x4xf32> -> tensor<784x2x2xf32>
      %23 = fleet.take %22[%19] : tensor<784x2x2xf32>, tensor<784x1xi64> -> tensor<784x1x2xf32>
      %24 = fleet.reshape %23 : tensor<784x1x2xf32> -> tensor<784x2xf32>
      fleet.write @hidden, %24 : tensor<784x2xf32>
      %25 = fleet.constant 0.01 : tensor<f32> {lr_sched}
      fleet.write @learning_rate_0, %25 : tensor<f32> {lr_sched}
      %26 = fleet.constant 0.0 : tensor<784x2xf32> {optimize @hidden}
      fleet.write @hidden_velocity_0, %26 : tensor<784x2xf32> {optimize @hidden}
      %27 = fleet.constant 0.0 : tensor<784x2xf32> {backward @hidden}
      fleet.write @"@SUMMED3", %27 : tensor<784x2xf32> {backward @hidden}
    }
    fleet.func @main {
      %0 = fleet.feed "pixel" : tensor<?x1x28x28xf32>
      %1 = fleet.feed "label" : tensor<?x1xi64>
      %2 = fleet.read @hidden : tensor<784x2xf32>
      %3 = fleet.constant 1.0 : tensor<f32> {backward}
      fleet.name "@LOSS@GRAD" = %3 : tensor<f32> {backward}
      %4 = fleet.constant 0.0 : tensor<f32> {backward}
      %5 = fleet.constant 0.0 : tensor<f32> {backward}
      %6 = fleet.constant 0.0 : tensor<784x2xf32> {backward @hidden}
      fleet.write @"@SUMMED3", %6 : tensor<784x2xf32> {backward @hidden}
      fleet.micro_batches 2 in_flight 2 (%0, %1 : tensor<?x1x28x28xf32>, tensor<?x1xi64>) {
      ^bb0(%arg0: tensor<?x1x28x28xf32>, %arg1: tensor<?x1xi64>):
        %15 = fleet.reshape %arg0 : tensor<?x1x28x28xf32> -> tensor<?x784xf32>
        %16 = fleet.matmul %15, %2 : tensor<?x784xf32>, tensor<784x2xf32> -> tensor<?x2xf32>
        %17 = fleet.relu %16 : tensor<?x2xf32>
        fleet.send to @stage1 ("hand_over_0" = %17 : tensor<?x2xf32>)
        fleet.turn
        %18 = fleet.recv from @stage1 ("hand_over_1" : tensor<?x2xf32>) {backward}
        %19 = fleet.compare gt %17, %4 : tensor<?x2xf32>, tensor<f32> {backward}
        %20 = fleet.select %19, %18, %5 : tensor<?x2xi1>, tensor<?x2xf32>, tensor<f32> {backward}
        %21 = fleet.matmul %15 transposed, %20 : tensor<?x784xf32>, tensor<?x2xf32> -> tensor<784x2xf32> {backward @hidden}
        %22 = fleet.read @"@SUMMED3" : tensor<784x2xf32> {backward @hidden}
        %23 = fleet.add %22, %21 : tensor<784x2xf32> {backward @hidden}
        fleet.write @"@SUMMED3", %23 : tensor<784x2xf32> {backward @hidden}
      }
      %7 = fleet.read @"@SUMMED3" : tensor<784x2xf32> {backward @hidden}
      %8 = fleet.read @learning_rate_0 : tensor<f32> {lr_sched}
      %9 = fleet.read @hidden : tensor<784x2xf32> {optimize @hidden}
      %10 = fleet.read @hidden_velocity_0 : tensor<784x2xf32> {optimize @hidden}
      %11:2 = fleet.momentum %9, %7, %8, %10 momentum 0.9 : tensor<784x2xf32>, tensor<784x2xf32>, tensor<f32>, tensor<784x2xf32> {optimize @hidden}
      fleet.write @hidden, %11#0 : tensor<784x2xf32> {optimize @hidden}
      fleet.write @hidden_velocity_0, %11#1 : tensor<784x2xf32> {optimize @hidden}
      %12 = fleet.constant 0.0 : tensor<f32>
      %13 = fleet.constant 0.0 : tensor<f32>
      %14:2 = fleet.all_reduce sum over @stages (
        "shared_1" = %12 : tensor<f32>,
        "shared_2" = %13 : tensor<f32>)
      fleet.name "accuracy" = %14#0 : tensor<f32>
      fleet.name "loss_0" = %14#1 : tensor<f32>
    }
  }
  fleet.role @stage1 of @trainers ranks 2 to 4 {
    fleet.var parameter @output : tensor<2x10xf32> attributes {fleet.cuts = [#fleet.cut<axis = "tensor", outer = 1, extent = 3, inner = 10, chunk = 2>], fleet.stage = 1 : i64, fleet.whole = tensor<3x10xf32>}
    fleet.var state @learning_rate_0 : tensor<f32>
    fleet.var state @output_velocity_0 : tensor<2x10xf32> attributes {fleet.cuts = [#fleet.cut<axis = "tensor", outer = 1, extent = 3, inner = 10, chunk = 2>], fleet.stage = 1 : i64, fleet.whole = tensor<3x10xf32>}
    fleet.var state @"@SUMMED0" : tensor<f32> attributes {fleet.stage = 1 : i64}
    fleet.var state @"@SUMMED1" : tensor<f32> attributes {fleet.stage = 1 : i64}
    fleet.var state @"@SUMMED2" : tensor<2x10xf32> attributes {fleet.stage = 1 : i64}
    fleet.func @startup {
      %0 = fleet.constant 0.0 : tensor<2x10xf32>
      fleet.write @output, %0 : tensor<2x10xf32>
      %1 = fleet.constant 0.01 : tensor<f32> {lr_sched}
      fleet.write @learning_rate_0, %1 : tensor<f32> {lr_sched}
      %2 = fleet.constant 0.0 : tensor<2x10xf32> {optimize @output}
      fleet.write @output_velocity_0, %2 : tensor<2x10xf32> {optimize @output}
      %3 = fleet.constant 0.0 : tensor<f32>
      fleet.write @"@SUMMED0", %3 : tensor<f32>
      %4 = fleet.constant 0.0 : tensor<f32>
      fleet.write @"@SUMMED1", %4 : tensor<f32>
      %5 = fleet.constant 0.0 : tensor<2x10xf32> {backward @output}
      fleet.write @"@SUMMED2", %5 : tensor<2x10xf32> {backward @output}
    }
    fleet.func @main {
      %0 = fleet.feed "pixel" : tensor<?x1x28x28xf32>
      %1 = fleet.feed "label" : tensor<?x1xi64>
      %2 = fleet.read @output : tensor<2x10xf32>
      %3 = fleet.extent "rank" : tensor<f32>
      %4 = fleet.constant 0.5 : tensor<f32>
      %5 = fleet.add %3, %4 : tensor<f32>
      %6 = fleet.constant 2.0 : tensor<f32>
      %7 = fleet.div %5, %6 : tensor<f32>
      %8 = fleet.floor %7 : tensor<f32>
      %9 = fleet.constant 2.0 : tensor<f32>
      %10 = fleet.mul %8, %9 : tensor<f32>
      %11 = fleet.constant 1.0 : tensor<f32>
      %12 = fleet.div %5, %11 : tensor<f32>
      %13 = fleet.floor %12 : tensor<f32>
      %14 = fleet.sub %13, %10 : tensor<f32>
      %15 = fleet.cast %14 : tensor<f32> -> tensor<i64>
      %16 = fleet.constant 2.0 : tensor<i64>
      %17 = fleet.mul %15, %16 : tensor<i64>
      %18 = fleet.constant 3.0 : tensor<i64>
      %19 = fleet.constant 0.0 : tensor<f32>
      %20 = fleet.extent "global_batch" : tensor<f32>
      %21 = fleet.constant 1.0 : tensor<f32> {backward}
      fleet.name "@LOSS@GRAD" = %21 : tensor<f32> {backward}
      %22 = fleet.div %21, %20 : tensor<f32> {backward}
      %23 = fleet.constant 0.0 : tensor<i64> {backward}
      %24 = fleet.constant 0.0 : tensor<f32> {backward}
      %25 = fleet.constant 1.0 : tensor<f32> {backward}
      %26 = fleet.constant 0.0 : tensor<f32> {backward}
      %27 = fleet.constant 0.0 : tensor<f32> {backward}
      %28 = fleet.constant 0.0 : tensor<f32>
      fleet.write @"@SUMMED0", %28 : tensor<f32>
      %29 = fleet.constant 0.0 : tensor<f32>
      fleet.write @"@SUMMED1", %29 : tensor<f32>
      %30 = fleet.constant 0.0 : tensor<2x10xf32> {backward @output}
      fleet.write @"@SUMMED2", %30 : tensor<2x10xf32> {backward @output}
      fleet.micro_batches 2 in_flight 1 (%0, %1 : tensor<?x1x28x28xf32>, tensor<?x1xi64>) {
      ^bb0(%arg0: tensor<?x1x28x28xf32>, %arg1: tensor<?x1xi64>):
        %41 = fleet.iota dim 1 : tensor<?x2xi64>
        %42 = fleet.add %41, %17 : tensor<?x2xi64>, tensor<i64>
        %43 = fleet.compare lt %42, %18 : tensor<?x2xi64>, tensor<i64>
        %44 = fleet.recv from @stage0 ("hand_over_0" : tensor<?x2xf32>)
        %45 = fleet.select %43, %44, %19 : tensor<?x2xi1>, tensor<?x2xf32>, tensor<f32>
        %46 = fleet.matmul %45, %2 : tensor<?x2xf32>, tensor<2x10xf32> -> tensor<?x10xf32>
        %47 = fleet.all_reduce sum over @tensor ("combine_0" = %46 : tensor<?x10xf32>)
        %48 = fleet.softmax %47 : tensor<?x10xf32>
        %49 = fleet.in_top_k %48, %arg1 k 1 : tensor<?x10xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
        %50 = fleet.reduce sum %49 dims [0, 1] : tensor<?x1xf32> -> tensor<f32>
        %51 = fleet.read @"@SUMMED0" : tensor<f32>
        %52 = fleet.add %51, %50 : tensor<f32>
        fleet.write @"@SUMMED0", %52 : tensor<f32>
        %53 = fleet.softmax_cross_entropy %47, %arg1 : tensor<?x10xf32>, tensor<?x1xi64> -> tensor<?x1xf32>
        %54 = fleet.reduce sum %53 dims [0, 1] : tensor<?x1xf32> -> tensor<f32>
        %55 = fleet.read @"@SUMMED1" : tensor<f32>
        %56 = fleet.add %55, %54 : tensor<f32>
        fleet.write @"@SUMMED1", %56 : tensor<f32>
        fleet.turn
        %57 = fleet.expand %22 dims [] : tensor<f32> -> tensor<?x1xf32> {backward}
        %58 = fleet.compare ge %arg1, %23 : tensor<?x1xi64>, tensor<i64> {backward}
        %59 = fleet.select %58, %57, %24 : tensor<?x1xi1>, tensor<?x1xf32>, tensor<f32> {backward}
        %60 = fleet.reshape %arg1 : tensor<?x1xi64> -> tensor<?xi64> {backward}
        %61 = fleet.expand %60 dims [0] : tensor<?xi64> -> tensor<?x10xi64> {backward}
        %62 = fleet.iota dim 1 : tensor<?x10xi64> {backward}
        %63 = fleet.compare eq %62, %61 : tensor<?x10xi64> {backward}
        %64 = fleet.select %63, %25, %26 : tensor<?x10xi1>, tensor<f32> {backward}
        %65 = fleet.reshape %59 : tensor<?x1xf32> -> tensor<?xf32> {backward}
        %66 = fleet.expand %65 dims [0] : tensor<?xf32> -> tensor<?x10xf32> {backward}
        %67 = fleet.softmax %47 : tensor<?x10xf32> {backward}
        %68 = fleet.sub %67, %64 : tensor<?x10xf32> {backward}
        %69 = fleet.mul %68, %66 : tensor<?x10xf32> {backward}
        %70 = fleet.matmul %45 transposed, %69 : tensor<?x2xf32>, tensor<?x10xf32> -> tensor<2x10xf32> {backward @output}
        %71 = fleet.read @"@SUMMED2" : tensor<2x10xf32> {backward @output}
        %72 = fleet.add %71, %70 : tensor<2x10xf32> {backward @output}
        fleet.write @"@SUMMED2", %72 : tensor<2x10xf32> {backward @output}
        %73 = fleet.matmul %69, %2 transposed : tensor<?x10xf32>, tensor<2x10xf32> -> tensor<?x2xf32> {backward}
        %74 = fleet.select %43, %73, %27 : tensor<?x2xi1>, tensor<?x2xf32>, tensor<f32> {backward}
        fleet.send to @stage0 ("hand_over_1" = %74 : tensor<?x2xf32>) {backward}
      }
      %31 = fleet.read @"@SUMMED2" : tensor<2x10xf32> {backward @output}
      %32 = fleet.read @"@SUMMED1" : tensor<f32>
      %33 = fleet.read @"@SUMMED0" : tensor<f32>
      %34 = fleet.div %33, %20 : tensor<f32>
      %35 = fleet.div %32, %20 : tensor<f32>
      %36 = fleet.read @learning_rate_0 : tensor<f32> {lr_sched}
      %37 = fleet.read @output : tensor<2x10xf32> {optimize @output}
      %38 = fleet.read @output_velocity_0 : tensor<2x10xf32> {optimize @output}
      %39:2 = fleet.momentum %37, %31, %36, %38 momentum 0.9 : tensor<2x10xf32>, tensor<2x10xf32>, tensor<f32>, tensor<2x10xf32> {optimize @output}
      fleet.write @output, %39#0 : tensor<2x10xf32> {optimize @output}
      fleet.write @output_velocity_0, %39#1 : tensor<2x10xf32> {optimize @output}
      %40:2 = fleet.all_reduce sum over @stages (
        "shared_1" = %34 : tensor<f32>,
        "shared_2" = %35 : tensor<f32>)
      fleet.name "accuracy" = %40#0 : tensor<f32>
      fleet.name "loss_0" = %40#1 : tensor<f32>
    }
  }
}

