def DeclareMesh : Fleet_Pass<"declare-mesh"> {
  let summary = "Says how the trainers divide the model";
  let description = [{
    Runs before `fleet-autodiff`. The pass sets `fleet.mesh`, whose `data` axis has the trainers
    that the other degrees leave, and declares the groups over which collectives will run.

    ```mlir
    // Before
    module {
    // After, with trainers=6 tensor=3
    module attributes {fleet.mesh = #fleet.mesh<"data" = 2, "tensor" = 3>} {
      fleet.group @tensor size 3 stride 1
      fleet.group @replicas size 2 stride 3
    ```
  }];
  let options = [
    Option<"trainers", "trainers", "int64_t", "1", "The number of trainers">,
    Option<"pipeline", "pipeline", "int64_t", "1", "The stages">,
    Option<"sharding", "sharding", "int64_t", "1", "The trainers that divide an update">,
    Option<"tensor", "tensor", "int64_t", "1", "The trainers that divide a product">,
  ];
}

def TensorParallel : Fleet_Pass<"tensor-parallel"> {
  let summary = "Divides products, attention, embeddings and the loss among the ranks of `@tensor`";
  let description = [{
    Runs before `fleet-autodiff`. The pass follows each dimension of a parameter through the ops'
    sharding rules, and cuts the dimensions that no op needs whole, the largest first. A whole value
    enters an op on parts through `fleet.fan_out`, and a sum over the parts leaves through
    `fleet.combine`. A softmax or a loss over divided classes is replaced by its decomposition. If
    the ranks do not divide a dimension, the parts are padded, and the padding is masked around each
    op that is not linear. A parameter of 2^20 elements or more that stays whole gets a warning.

    ```mlir
    // Before
    %y = fleet.matmul %hidden, %w : tensor<?x64xf32>, tensor<64x8xf32> -> tensor<?x8xf32>
    // After
    %term = fleet.matmul %hidden, %w : tensor<?x32xf32>, tensor<32x8xf32> -> tensor<?x8xf32>
    %y = fleet.combine sum %term : tensor<?x8xf32>
    ```
  }];
  let options = [ListOption<"parameters", "parameters", "std::string",
                            "Cut only these, and what must be cut with them">];
}

def MarkStages : Fleet_Pass<"mark-stages"> {
  let summary = "Cuts the forward pass into the stages of a pipeline";
  let description = [{
    Runs before `fleet-autodiff`. Each variable gets the `fleet.stage` that first uses it, and each
    value that a later stage uses goes through a `fleet.hand_over`. Without `ends`, the stages get
    about equal numbers of multiplications, at places where little is handed over.

    ```mlir
    // Before
    %h = fleet.relu %x : tensor<?x8xf32>
    %y = fleet.matmul %h, %w : tensor<?x8xf32>, tensor<8x4xf32> -> tensor<?x4xf32>
    // After, if stage 0 ends at %h. The variable of %w gets `fleet.stage = 1`.
    %h = fleet.relu %x : tensor<?x8xf32>
    %sent = fleet.hand_over %h from 0 to 1 : tensor<?x8xf32>
    %y = fleet.matmul %sent, %w : tensor<?x8xf32>, tensor<8x4xf32> -> tensor<?x4xf32>
    ```
  }];
  let options = [
    ListOption<"ends", "ends", "std::string", "The name that ends each stage but the last">,
    Option<"localBatchNorm", "local-batch-norm", "bool", "false",
           "Let batch norm take its statistics from each micro-batch, and not be refused">,
  ];
}

def BindAxes : Fleet_Pass<"bind-axes"> {
  let summary = "Gives each collective of a mesh its axis";
  let description = [{
    Runs after `fleet-insert-allreduce`. Sums over samples then cover `@replicas`. `fleet.combine`,
    and the update's norms of a divided parameter, become all-reduces over `@tensor`.

    ```mlir
    // Before
    %y = fleet.combine sum %term : tensor<?x8xf32>
    %g = fleet.sum_terms over @trainers ("w@GRAD" = %own : tensor<32x8xf32>)
    // After
    %y = fleet.all_reduce sum over @tensor ("combine_0" = %term : tensor<?x8xf32>)
    %g = fleet.sum_terms over @replicas ("w@GRAD" = %own : tensor<32x8xf32>)
    ```
  }];
}

def Sharding : Fleet_Pass<"sharding"> {
  let summary = "Gives each rank of `@sharding` a run of every parameter to update";
  let description = [{
    Runs after `fleet-skip-overflow`. A gradient's all-reduce becomes a reduce-scatter, and the
    optimizer's state shrinks. Below stage 3 the update ends by gathering the parameter. At stage 3
    the parameter shrinks too, and each pass gathers it. So does a buffer, or a parameter without an
    update, that `@main` only reads. An update stays whole if one of its ops does
    not treat all elements alike, as in a sparse update; from 2^20 elements on, a warning says so.

    ```mlir
    // Before
    %g = fleet.sum_terms over @trainers ("w@GRAD" = %own : tensor<4x2xf32>)
    %new = fleet.sgd %w, %g, %rate : tensor<4x2xf32>, tensor<4x2xf32>, tensor<f32>
    fleet.write @w, %new : tensor<4x2xf32>
    // After, at stage 1 on two ranks, without the reshapes. %run is this rank's half of %w.
    %g = fleet.reduce_scatter over @sharding ("w@GRAD" = %own : tensor<8xf32>) -> tensor<4xf32>
    %new = fleet.sgd %run, %g, %rate : tensor<4xf32>, tensor<4xf32>, tensor<f32>
    %all = fleet.all_stack over @sharding ("w" = %new : tensor<4xf32>) -> tensor<2x4xf32>
    fleet.write @w, %all : tensor<4x2xf32>
    ```
  }];
  let options = [
    Option<"stage", "stage", "int", ShardingConfig.stage, "1 divides the state, 2 also gradients, 3 also parameters">,
    Option<"segmentMegabytes", "segment-mb", "double", ShardingConfig.segment_broadcast_MB, "How much stage 3 gathers at once">,
  ];
}

def SplitStages : Fleet_Pass<"split-stages"> {
  let summary = "Makes a role of each stage of a pipeline, which works through micro-batches";
  let description = [{
    Runs after `fleet-split-roles`. The work on samples moves into a `fleet.micro_batches`. An op
    goes to the stage of its operands. An op with operands in several stages, such as a global norm,
    runs in all stages, after an all-reduce over `@stages`. Only the names of scalars stay.

    ```mlir
    // Before
    fleet.role @trainer of @trainers ranks 0 to 2 {
      %sent = fleet.hand_over %h from 0 to 1 : tensor<?x8xf32>
      %back = fleet.hand_over %dsent from 1 to 0 : tensor<?x8xf32> {backward}
    }
    // After
    fleet.role @stage0 of @trainers ranks 0 to 1 {
      fleet.micro_batches 4 in_flight 2 (%x : tensor<?x8xf32>) {
        fleet.send to @stage1 ("hand_over_0" = %h : tensor<?x8xf32>)
        fleet.turn
        %back = fleet.recv from @stage1 ("hand_over_1" : tensor<?x8xf32>) {backward}
      }
    }
    fleet.role @stage1 of @trainers ranks 1 to 2 {
      fleet.micro_batches 4 in_flight 1 (%x : tensor<?x8xf32>) {
        %sent = fleet.recv from @stage0 ("hand_over_0" : tensor<?x8xf32>)
        fleet.turn
        fleet.send to @stage0 ("hand_over_1" = %dsent : tensor<?x8xf32>) {backward}
      }
    }
    ```
  }];
  let options = [
    Option<"microBatches", "micro-batches", "int64_t", PipelineConfig.accumulate_steps, "The parts of a step's batch">,
    Option<"forwardFirst", "forward-first", "bool", "false", "All forward passes come first">,
    Option<"largest", "largest", "int64_t", PipelineConfig.micro_batch_size, "If positive, the most samples of a part">,
  ];
}
