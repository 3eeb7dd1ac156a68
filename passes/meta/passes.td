// docs/reference/strategies.md gives the rules that these carry out.

def DensifyGradients : Fleet_Pass<"densify-gradients"> {
  let summary = "Makes sparse gradients dense, for a strategy that adds them up or keeps them local";
  let description = "Runs after `fleet-autodiff`. It refuses a table, which has no dense form.";
  let options = [Option<"strategy", "strategy", "std::string", [{"a dense gradient"}],
                        "The strategy that errors name">];
}

def Amp : Fleet_Pass<"amp"> {
  let summary = "Multiplies in half precision, and scales the loss";
  let description = [{
    Runs after `fleet-autodiff`. Matrix products and convolutions, forward and backward, take and
    give half floats. The gray ops between them compute in f32, and a result that has several
    users is rounded, so that it is stored in half. The backward pass starts from
    `@loss_scaling_0`, and gradients are divided by it. `@OVERFLOW@` names a number that is NaN if
    one of them is not finite; `fleet-skip-overflow` acts on it.
  }];
  let options = [
    Option<"dtype", "dtype", "std::string", AmpConfig.dtype, "bfloat16 or float16">,
    Option<"initialScale", "init-loss-scaling", "double", AmpConfig.init_loss_scaling, "The first scale">,
    Option<"dynamicScale", "dynamic", "bool", AmpConfig.use_dynamic_loss_scaling, "Adapt the scale">,
    Option<"incrEvery", "incr-every", "int", AmpConfig.incr_every_n_steps, "Finite steps in a row that raise it">,
    Option<"decrEvery", "decr-every", "int", AmpConfig.decr_every_n_nan_or_inf, "Overflows in a row that lower it">,
    Option<"incrRatio", "incr-ratio", "double", AmpConfig.incr_ratio, "The factor that raises it">,
    Option<"decrRatio", "decr-ratio", "double", AmpConfig.decr_ratio, "The factor that lowers it">,
    ListOption<"white", "white", "std::string", "More ops whose results are rounded">,
    ListOption<"black", "black", "std::string", "More ops that stay in f32">,
    ListOption<"blackNames", "black-names", "std::string", "Variables whose ops stay in f32">,
  ];
}

def SkipOverflow : Fleet_Pass<"skip-overflow"> {
  let summary = "Makes the update change no variable in a step whose gradients overflowed";
  let description = [{
    Runs before `fleet-split-roles`, when the update is complete and all trainers have the same
    `@OVERFLOW@`. A program without that name is left alone.
  }];
}

def SyncBatchNorm : Fleet_Pass<"sync-batch-norm"> {
  let summary = "Makes batch norm take its statistics over the samples of all trainers";
  let description = [{
    Runs after `fleet-autodiff`. It spells out each batch norm in training and its gradient, so
    that `fleet-insert-allreduce` completes their sums like any other.
  }];
}

def Recompute : Fleet_Pass<"recompute"> {
  let summary = "Makes the backward pass compute activations again, from checkpoints";
  let description = [{
    Runs after `fleet-autodiff`. Activations after the last checkpoint, and the results of
    conditionals, are kept. Without checkpoints, the pass chooses among the places that a single
    activation passes through, for the lowest peak of memory.
  }];
  let options = [ListOption<"checkpoints", "checkpoints", "std::string", "The names to keep">];
}

def Lars : Fleet_Pass<"lars"> {
  let summary = "Replaces Momentum with LARS in the settings of `fleet.minimize`";
  let options = [
    Option<"coefficient", "coefficient", "double", LarsConfig.lars_coeff, "Scales the trust ratio">,
    Option<"weightDecay", "weight-decay", "double", LarsConfig.lars_weight_decay, "The weight decay">,
    Option<"epsilon", "epsilon", "double", LarsConfig.epsilon, "Added to the ratio's denominator">,
    ListOption<"exclude", "exclude", "std::string", "No decay for names that contain one of these">,
  ];
}

def Lamb : Fleet_Pass<"lamb"> {
  let summary = "Replaces Adam with LAMB in the settings of `fleet.minimize`";
  let options = [
    Option<"weightDecay", "weight-decay", "double", LambConfig.lamb_weight_decay, "The weight decay">,
    ListOption<"exclude", "exclude", "std::string", "No decay for names that end in one of these">,
  ];
}

def Dgc : Fleet_Pass<"dgc"> {
  let summary = "Exchanges only the largest elements of each large gradient";
  let description = [{
    Runs after `fleet-insert-allreduce`, on each `fleet.momentum` of 16384 elements or more whose
    gradient is dense. Each sparsity of the ramp is a branch with messages of its own size.

    ```mlir
    // Before
    %whole = fleet.sum_terms over @trainers ("w@GRAD" = %g : tensor<16384xf32> as gradient of @w)
    %new:2 = fleet.momentum %w, %whole, ...
    // After: %residue adds up what this trainer's own %g has contributed and not yet sent.
    %top:2 = fleet.top_k %residue k 16 : tensor<16384xf32>
    %all:2 = fleet.all_stack over @trainers ("w@GRAD.indices" = ..., "w@GRAD.values" = ...)
    ```
  }];
  let options = [
    Option<"rampupBegin", "rampup-begin-step", "int64_t", DgcConfig.rampup_begin_step, "Updates of plain Momentum">,
    Option<"rampupSteps", "rampup-step", "int64_t", DgcConfig.rampup_step, "Updates over which the ramp runs">,
    ListOption<"sparsity", "sparsity", "double", "The ramp (default: 0.999)">,
  ];
}

def LocalSgd : Fleet_Pass<"localsgd"> {
  let summary = "Lets each trainer update alone, and averages the parameters now and then";
  let description = [{
    Runs after `fleet-insert-allreduce`. The job's closing step averages too.

    ```mlir
    // Before
    %whole = fleet.sum_terms over @trainers ("w@GRAD" = %g : tensor<4xf32> as gradient of @w)
    %new = fleet.sgd %w, %whole, %rate : ...
    // After: %own is %g, scaled to the mean over this trainer's samples.
    %new = fleet.sgd %w, %own, %rate : ...
    fleet.if %due {
      %sum = fleet.all_reduce sum over @trainers ("w" = %current : tensor<4xf32>)
      ...
    }
    ```
  }];
  let options = [
    Option<"steps", "k-steps", "int64_t", LocalSgdConfig.k_steps, "Updates between averages">,
    Option<"beginStep", "begin-step", "int64_t", LocalSgdConfig.begin_step, "Average after every update up to this one">,
    Option<"adaptive", "adaptive", "bool", "false", "Adapt the period to the loss and the rate">,
  ];
}

def Fp16AllReduce : Fleet_Pass<"fp16-allreduce"> {
  let summary = "Makes the all-reduces of gradients `half`";
  let description = [{
    Runs before `fleet-coalesce-collectives`, so that the loss stays in f32. Before the split, the
    pass first lowers each `fleet.sum_terms` to a collective.
  }];
}

def GradientMerge : Fleet_Pass<"gradient-merge"> {
  let summary = "Adds up the gradients of several steps for each update";
  let description = [{
    Runs after `fleet-split-roles`. In each role, the update and the communication that serves it
    move into a `fleet.if`, and what they took from the backward pass is added up in variables. The
    job's closing step applies a window that is not full. With `avg`, the steps are weighed as
    `fleet-find-means` has found, or else by `fleet.count`, or else by their samples.
  }];
  let options = [
    Option<"steps", "k-steps", "int64_t", GradientMergeConfig.k_steps, "Steps in a window">,
    Option<"average", "avg", "bool", GradientMergeConfig.avg, "Give the gradient of one large batch, not the steps' sum">,
  ];
}
