def SimplifyForward : Fleet_Pass<"simplify-forward"> {
  let summary = "Rewrites the forward pass into one that is cheaper to run and to differentiate";
  let description = [{
    - `cross_entropy(softmax(x))` => `softmax_cross_entropy(x)`, which cannot overflow.
    - `max_pool(relu(x))` => `relu(max_pool(x))`, and likewise for adding a bias to each channel.
      These keep the order of a window's elements, and then touch only the pooled ones.
    - What a scan's step computes from parameters alone moves before the scan. Its gradient then
      follows the sum over the steps, where trainers can complete it.
    - A dropout of a flattened time-major tensor works on its transpose, where each sample's
      elements lie together. A sample's mask is then the same on any number of trainers.

    No rewrite bypasses a value whose gradient is stopped or clipped. Pooling does not move past a
    value that has other users.
  }];
}

def Autodiff : Fleet_Pass<"autodiff"> {
  let summary = "Adds the backward pass of the loss that `fleet.minimize` names";
  let description = [{
    Each parameter that the loss depends on gets one `fleet.grad`, summed over its uses. Other
    parameters get none and are not updated. A gradient stays sparse if every use is a sparse
    `fleet.gather` outside a conditional, and the rows of all or of none depend on the batch.
    If `fleet-find-means` has named several means, each gets a backward pass and gradients of its own.
    So does each further loss that an optimizer names, for that optimizer's parameters.

    The backward pass of a `fleet.if` computes the chosen region again, without its writes. A
    region that reads a variable after writing it is refused, as is an op with no derivative.
    That of a `fleet.while` computes its rounds again. Each `fleet.custom_gradient` gives its region
    to the backward pass, and is then replaced with its values.
  }];
}

def ApplyOptimizer : Fleet_Pass<"apply-optimizer"> {
  let summary = "Replaces `fleet.minimize` and each `fleet.grad` with the update";
  let description = [{
    The update is ordinary IR: the schedule, then clipping, the regularizer and the optimizer's
    rule. Its state is declared, and initialised in `@startup`. Each setting is a dictionary with
    a `kind`. Keys without a default are required.

    | Setting | `kind` | Keys |
    |---|---|---|
    | `optimizer` | The name of an optimizer of the API in lower case, such as `sgd` or `adamw` | The optimizer's own arguments, such as `beta1`, with their names and defaults in Python |
    | | `lars` | `momentum`, `lars_coeff`, `weight_decay`, `epsilon`, `exclude_from_weight_decay` |
    | | `lamb` | `adam`'s betas and `epsilon`, `weight_decay`, `exclude_from_weight_decay`, `adapts_only_decayed` = false |
    | `schedule` | `constant` | `rate`; `epoch` (optional) starts a count `@learning_rate_N@EPOCH` for a scheduler outside the program |
    | | `exponential`, `natural_exp`, `inverse_time` | `rate`, `decay_steps`, `decay_rate`, `staircase` = false |
    | | `polynomial` | `rate`, `decay_steps`, `end_rate` = 1e-4, `power` = 1, `cycle` = false |
    | | `piecewise` | `boundaries`, `values` |
    | | `cosine` | `rate`, `steps_per_epoch`, `epochs` |
    | | `annealing`, half a cosine that stays at 0 | `rate`, `decay_steps` = the updates in `@LR_DECAY_STEPS@` steps; that variable starts at 1000 |
    | | `noam` | `d_model`, `warmup_steps`, `rate` = 1 |
    | | `warmup` | `steps`, `start_rate`, `end_rate`, `then` (a schedule) |
    | | `computed` | `name`, that of a float in the forward pass |
    | `clip` (optional) | `value` | `max`, `min` = -`max` |
    | | `norm`, `global_norm` | `clip_norm` |
    | `regularizer` (optional) | `l1`, `l2` | `coeff` |

    These settings are optional, and have no `kind`:

    | Setting | Holds |
    |---|---|
    | `parameters` | The names of the parameters to train. By default, all that no other optimizer lists |
    | `no_grad_set` | The names of values through which no gradient flows |
    | `groups` | A list of changes for some `parameters`: a `rate` that multiplies the schedule's, a `clip`, a `regularizer`, and keys of the `optimizer` |
    | `others` | A list of further optimizers, each with the settings above. Each needs `parameters`, and may name another `loss`. Different schedules need different `number`s |
    | `average` | The `decay` of the parameters' moving averages, and perhaps the name of a count of `steps` that lowers it |

    A parameter with the attribute `unclipped` is not clipped, one with a `clip` has that unless its
    optimizer has one, and one that is `unaveraged` gets no moving average.

    SGD, Adagrad, FTRL and lazy Adam update only the rows that a sparse gradient has. Other optimizers,
    and regularizers, make the gradient dense. For a variable that is a `table`, every optimizer
    and regularizer touches only the gradient's rows.

    Each optimizer is defined by one file in `ir/optimizers`. Its update is an op such as
    `fleet.adam`, or else plain arithmetic, and then the `fleet.write` of the parameter has the
    optimizer's kind as its attribute `optimizer`.
  }];
  let options = [Option<"localNorms", "local-norms", "bool", "false",
                        "Tag clipping by norm as `rpc`, so that it stays with the trainers">];
}

def Prune : Fleet_Pass<"prune"> {
  let summary = "Drops what the fetched values and the updates do not need";
  let description = [{
    While the program has a `fleet.minimize`, names that stop or clip a gradient stay.

    With `test`, the result is the forward pass alone, for one process: it changes no variable,
    batch norm and dropout are in test mode, and roles are gone.
  }];
  let options = [
    ListOption<"fetch", "fetch", "std::string", "The names to keep">,
    Option<"keepNames", "keep-names", "bool", "false", "Keep every name that can be kept">,
    Option<"test", "test", "bool", "false", "Keep only the forward pass, in test mode">,
    Option<"keepFeeds", "keep-feeds", "bool", "false", "Keep feeds that nothing uses">,
  ];
}

def FindMeans : Fleet_Pass<"find-means"> {
  let summary = "Finds the divisor of each mean in the loss, for `fleet-gradient-merge`";
  let description = [{
    Runs before `fleet-autodiff`. It follows the loss back through linear ops to sums over the
    samples, and notes what divides each. It names that divisor twice: for one step, and for a window.

    ```mlir
    // Before
    %tokens = fleet.max %count, %one : tensor<f32>
    %loss = fleet.div %sum, %tokens : tensor<f32>
    // Added
    %counts = fleet.window_sum %count in "@MERGED_SAMPLES@" : tensor<f32>
    %divisor = fleet.max %counts, %one : tensor<f32>
    fleet.name "@WEIGHT@" = %tokens : tensor<f32>
    fleet.name "@DIVISOR@" = %divisor : tensor<f32>
    ```

    Means with different divisors are named apart, as `@MEAN0@` and so on, and
    `fleet-apply-optimizer` joins their gradients. A loss that is no sum of means is refused, unless
    the module's `fleet.count` says how to weigh its steps.
  }];
}
