def DeclareMesh : Fleet_Pass<"declare-mesh"> {
  let summary = "Says how the trainers divide the model";
  let description = "Runs before `fleet-autodiff`. It sets `fleet.mesh`, and declares the axes.";
  let options = [
    Option<"trainers", "trainers", "int64_t", "1", "All of them">,
    Option<"pipeline", "pipeline", "int64_t", "1", "The stages">,
    Option<"sharding", "sharding", "int64_t", "1", "The trainers that divide an update">,
    Option<"tensor", "tensor", "int64_t", "1", "The trainers that divide a product">,
  ];
}

def TensorParallel : Fleet_Pass<"tensor-parallel"> {
  let summary = "Divides products, attention, embeddings and the loss among the ranks of `@tensor`";
  let description = [{
    Runs before `fleet-autodiff`. It follows each dimension of a parameter through the ops that can
    do with a part of it, and cuts those that reach no other op, the largest first. A whole value
    enters such ops through `fleet.fan_out`, and their sums leave through `fleet.combine`.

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
  }];
}

def Sharding : Fleet_Pass<"sharding"> {
  let summary = "Gives each rank of `@sharding` a run of every parameter to update";
  let description = [{
    Runs after `fleet-skip-overflow`. A gradient's all-reduce becomes a reduce-scatter, and the
    optimizer's state shrinks. Below stage 3 the update ends by gathering the parameter. At stage 3
    the parameter shrinks too, and each pass gathers it. A sparse update stays whole.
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
    goes to the stage of its operands. One that has them in several, as a global norm does, runs in
    all, after an all-reduce over `@stages`. Only the names of scalars stay.
  }];
  let options = [
    Option<"microBatches", "micro-batches", "int64_t", PipelineConfig.accumulate_steps, "The parts of a step's batch">,
    Option<"forwardFirst", "forward-first", "bool", "false", "All forward passes come first">,
    Option<"largest", "largest", "int64_t", PipelineConfig.micro_batch_size, "If positive, the most samples of a part">,
  ];
}
