def GatherSamples : Fleet_Pass<"gather-samples"> {
  let summary = "Gives the ops that relate samples to each other the samples of all trainers";
  let description = [{
    Runs before `fleet-autodiff`. Such an op pairs samples, as in-batch negatives do, or sorts,
    slices or numbers them. Every trainer then computes it for the whole batch, and keeps its own
    samples of the first results that have a row for each sample again.

    ```mlir
    // Before
    %scores = fleet.matmul %q, %d transposed : tensor<?x8xf32>, tensor<?x8xf32> -> tensor<?x?xf32>
    %sums = fleet.reduce sum %scores dims [1] : tensor<?x?xf32> -> tensor<?xf32>
    // After, with `global_batch` in the types between the first two ops and the last
    %qs = fleet.all_samples %q : tensor<?x8xf32>
    %ds = fleet.all_samples %d : tensor<?x8xf32>
    %scores = fleet.matmul %qs, %ds transposed : ...
    %all = fleet.reduce sum %scores dims [1] : ...
    %sums = fleet.own_samples %all : tensor<?xf32, "global_batch">
    ```

    A tensor that has a length or an open size cannot be gathered, since those differ between
    trainers.
  }];
}

def InsertAllReduce : Fleet_Pass<"insert-allreduce"> {
  let summary = "Makes N trainers with parts of a batch compute what one does with all of it";
  let description = [{
    A reduction over the batch leaves each trainer with a partial result. That stays partial
    through linear ops and conditionals, and gets a `fleet.sum_terms` where something needs the
    whole. So gradients and the reported loss are summed, while a term of the loss that depends on
    no sample counts once. A strategy's pass may lower a sum in its own way, and
    `fleet-split-roles` makes all-reduces of the sums that are left. A maximum is all-reduced here.

    ```mlir
    // Before
    %g = fleet.reduce sum %dy dims [0] : tensor<?x4xf32> -> tensor<4xf32>
    %new = fleet.sgd %w, %g, %rate : ...
    // After
    %whole = fleet.sum_terms over @trainers ("w@GRAD" = %g : tensor<4xf32> as gradient of @w)
    %new = fleet.sgd %w, %whole, %rate : ...
    ```

    Runs after `fleet-apply-optimizer`. A `fleet.extent` of `batch` becomes one of `global_batch`.
    A `fleet.batch_norm` that `fleet-sync-batch-norm` has not replaced keeps each trainer's own
    statistics. Each `fleet.all_samples` becomes a `fleet.all_gather`. An op that relates samples to
    each other is refused unless `fleet-gather-samples` has given it those of all trainers.
  }];
  let options = [
    Option<"trainers", "trainers", "int", "1", "Number of trainers">,
    Option<"lockstep", "lockstep", "int", "0", "For an asynchronous job or a lone process, the devices of each trainer, which share a batch; 0 means that all ranks do">,
    Option<"hierarchical", "hierarchical", "bool", DistributedStrategy.use_hierarchical_allreduce, "Sum inside each host first">,
  ];
}

def SplitRoles : Fleet_Pass<"split-roles"> {
  let summary = "Gives the trainers and each server a startup and a main of their own";
  let description = [{
    Runs after `fleet-insert-allreduce`. With servers, each updated parameter is cut into blocks of
    rows, which go to the servers in turn. The ops that initialise and update it move with the
    blocks, whatever they are, and a reduction over it becomes an all-reduce among the servers.
    Trainers send their partial gradients and receive the new values. A server that gets no block
    still takes part in the all-reduces.

    ```mlir
    // Before
    %whole = fleet.sum_terms over @trainers ("w@GRAD" = %g : tensor<4xf32> as gradient of @w)
    %new = fleet.sgd %w, %whole, %rate : ... {optimize @w}
    fleet.write @w, %new : tensor<4xf32> {optimize @w}
    // After, in @trainer
    fleet.send to @server0 ("w@GRAD" = %g : tensor<4xf32> as gradient of @w)
    %new = fleet.recv from @server0 ("w" : tensor<4xf32> as value of @w)
    fleet.write @w, %new : tensor<4xf32>
    // After, in @server0
    %whole = fleet.recv from @trainer ("w@GRAD" : tensor<4xf32> as gradient of @w)
    %new = fleet.sgd %w, %whole, %rate : ...
    fleet.write @w, %new : tensor<4xf32>
    %sent = fleet.read @w : tensor<4xf32>
    fleet.send to @trainer ("w" = %sent : tensor<4xf32> as value of @w)
    ```

    Each `fleet.sum_terms` that the trainers still need becomes an all-reduce, or for a sparse
    gradient an all-gather. Their `@startup` broadcasts rank 0's values of the parameters and buffers
    that no server holds, unless a mesh divides the model.

    The pass refuses an op that needs all rows of a parameter that is cut, a reduction over one
    that is in `@startup` or a conditional, and a variable other than a parameter that both sides
    use and either changes.

    A parameter that the model only looks up, with sparse gathers, becomes a `remote` table on the
    trainers. One that is a `table` has a block on every server, for the ids with that remainder.

    | `mode` | The servers update | The trainers' `@main` |
    |---|---|---|
    | `sync` | Everything | Sends gradients, and receives parameters |
    | `sync` with `hybrid` | The tables | Sends their gradients, and updates the rest itself |
    | `async`, `half_async` | Everything. A parameter whose update has a reduction stays whole | Sends gradients |
    | `geo` | Nothing: they add the trainers' changes | Updates everything itself |

    In the asynchronous modes, the parameters come back through the further functions that
    `fleet.func` lists, and `fleet-desynchronize` must follow.

    ```mlir
    // After, in @server0
    fleet.func @reply {
      %w = fleet.read @w : tensor<4xf32>
      fleet.send to @trainer ("w" = %w : tensor<4xf32> as value of @w)
    }
    // After, in @trainer
    fleet.func @on_reply_0 {
      %served = fleet.recv from @server0 ("w" : tensor<4xf32> as value of @w)
      fleet.write @w, %served : tensor<4xf32>
    }
    ```

    Under geo, a trainer keeps the servers' values in variables with the purpose `last_served`:

    | Function | Computes |
    |---|---|
    | The trainers' `@exchange` | `delta = (w - last) / trainers` and `last += delta`, and sends `delta` |
    | A server's `@main` | `w += delta` |
    | The trainers' `@on_reply_K` | `w = served + (w - last)` and `last = served`, for dense parameters |
  }];
  let options = [
    Option<"mode", "mode", "::fleet::JobMode", "::fleet::JobMode::Sync", "sync, half_async, async or geo",
           [{::llvm::cl::values(
             clEnumValN(::fleet::JobMode::Sync, "sync", "All trainers step together"),
             clEnumValN(::fleet::JobMode::HalfAsync, "half_async", "A trainer waits for its own update"),
             clEnumValN(::fleet::JobMode::Async, "async", "A trainer sends its gradients and goes on"),
             clEnumValN(::fleet::JobMode::Geo, "geo", "A trainer updates its own copy"))}]>,
    Option<"hybrid", "hybrid", "bool", "false", "The servers of a synchronous job hold only the tables">,
    Option<"hashNames", "hash-names", "bool", "false", "Start each parameter's blocks at the server that its name gives">,
    Option<"servers", "servers", "int", "0", "Number of parameter servers">,
    Option<"sliceVars", "slice-var-up", "bool", DistributedStrategy.slice_var_up, "Cut large parameters into blocks">,
    Option<"minBlockSize", "min-block-size", "int64_t", DistributedStrategy.min_block_size, "Fewest elements worth a block">,
  ];
}

def Desynchronize : Fleet_Pass<"desynchronize"> {
  let summary = "Lets each trainer exchange with the servers at its own pace";
  let description = [{
    Runs after `fleet-split-roles` in an asynchronous mode, on a program whose `@trainers` have the
    `lockstep` that `fleet-insert-allreduce` was given. The module's `fleet.async` takes the options
    to the runtime, which decides when the roles' functions run. `geo-steps` is for the mode `geo` alone.

    A server's `@main` then runs once for each message, and its schedule advances by the feed
    `"steps"`. With `dc-asgd`, a dense gradient `g` becomes `g + g * g * (p - pulled)`, where
    `pulled` is the parameter as the feed `"sender"` last got it. The server's `@reply` records that value.

    ```mlir
    // Before, in the server's @main, without the types
    %g = fleet.recv from @trainer ("w@GRAD" as gradient of @w)
    %new = fleet.sgd %w, %g, %rate
    // After, with dc-asgd
    %sender = fleet.feed "sender"
    %g = fleet.recv from @trainer ("w@GRAD" as gradient of @w)
    %backups = fleet.read @w.trainer_bak
    %row = fleet.gather %backups[%sender]
    %pulled = fleet.reshape %row
    %drift = fleet.sub %w, %pulled
    %square = fleet.mul %g, %g
    %correction = fleet.mul %square, %drift
    %corrected = fleet.add %g, %correction
    %new = fleet.sgd %w, %corrected, %rate
    ```
  }];
  let options = [
    Option<"geoSteps", "geo-steps", "int64_t", "0", "Steps between geo's exchanges, or 0">,
    Option<"maxStaleness", "max-staleness", "int64_t", AsyncConfig.max_staleness, "The bound on staleness, or 0">,
    Option<"queue", "queue", "int64_t", AsyncConfig.send_queue_size, "The most steps that may wait to be sent">,
    Option<"merge", "merge", "int64_t", AsyncConfig.max_merge_var_num, "The most steps to sum into one message">,
    Option<"waits", "waits", "bool", AsyncConfig.half_async, "A trainer waits for its own update">,
    Option<"dcAsgd", "dc-asgd", "bool", AsyncConfig.enable_dc_asgd, "Compensate for delay">,
  ];
}

def CoalesceCollectives : Fleet_Pass<"coalesce-collectives"> {
  let summary = "Delays the trainers' collectives until they are needed, and merges those that meet";
  let description = [{
    Each all-reduce and broadcast sinks to just before the first op that needs the result of any
    that are waiting, or to the end of its block. Those of one kind then become one op.
    Before the split, the pass first lowers each `fleet.sum_terms` to a collective.

    ```mlir
    // Before
    %a = fleet.all_reduce sum over @trainers ("a" = %x : tensor<4xf32>)
    %b = fleet.all_reduce sum over @trainers ("b" = %y : tensor<2xf32>)
    // After
    %a, %b = fleet.all_reduce sum over @trainers ("a" = %x : tensor<4xf32>, "b" = %y : tensor<2xf32>)
    ```
  }];
  let options = [Option<"bucketMegabytes", "bucket-megabytes", "int", DistributedStrategy.fuse_grad_size_in_MB,
                        "The waiting collectives go once they hold this much">];
}

def AssignRings : Fleet_Pass<"assign-rings"> {
  let summary = "Puts buckets of gradients on rings, where they run beside the backward pass";
  let description = [{
    Runs after `fleet-coalesce-collectives`. Buckets take the rings in turn, and `@startup` opens
    those. With one ring, a bucket that is needed at once stays where it is.
  }];
  let options = [Option<"rings", "rings", "int", DistributedStrategy.nccl_comm_num, "How many rings to use at most">];
}

def VerifyRoles : Fleet_Pass<"verify-roles"> {
  let summary = "Refuses roles whose communication does not match, or could deadlock";
  let description = [{
    Plays `@startup`, then `@main`, of all roles against each other. It is the last pass of
    `--fleet-minimize="strategy=FILE trainers=N servers=M"`, which first runs
    `fleet-simplify-forward`, `fleet-autodiff`, `fleet-apply-optimizer`, `fleet-insert-allreduce`,
    `fleet-split-roles` and `fleet-coalesce-collectives`, and among them the strategy's passes.

    - (R1) The roles of a group cover its ranks, each once. Nothing is outside a role.
    - (R2) A collective runs over the role's own group. A message goes to a role of another.
    - (R3) A message, or a collective among several roles, may be conditional only if every
      process must find the same condition: one that follows in the same way from constants,
      `global_batch` and variables that follow from those alone. Under `fleet.async`, a server takes
      messages as they come, and any condition will do.
    - (R4) The roles of a group run the same collectives, by kind, payload and type, in one order.
    - (R5) Each `fleet.recv` expects the payloads and types of the next message from its peer.
    - (R6) Every message is received, and no role waits for ever.
    - (R7) A role opens each ring that it uses, once.
    - (R8) The roles have the further functions of their mode, and no others. A server's `@main` is
      played against the trainers' `@main` and `@exchange`, and its `@reply` against their
      `@on_reply_K`. A `@reply` communicates only by one `fleet.send`.
  }];
}
