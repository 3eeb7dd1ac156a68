// Communication. Each value has a payload, by which `fleet-verify-roles` matches the two ends.

include "ir/facts.td"

class Fleet_CommunicationOp<string mnemonic, list<Trait> traits = []>
    : Fleet_Op<mnemonic, traits # [Fleet_Communicates]> {
  string payload = " custom<Payload>($payloads, $inputs, type($inputs))";
  let hasVerifier = 1;
}

def Fleet_SumTermsOp : Fleet_CommunicationOp<"sum_terms", [Inferred, Composite]> {
  let summary = "The sum of a value of which each rank holds one term";
  let description = [{
    The op says that a whole value is needed, and leaves open where and how it is added up. The
    strategy lowers it:

    | Strategy | The terms go into |
    |---|---|
    | Parameter servers | A `fleet.send` to the servers that update the parameter |
    | Sharding | A `fleet.reduce_scatter` |
    | DGC, LocalSGD | The trainer's own update |
    | Any other, and a sum that the trainers need themselves | A `fleet.all_reduce`, or for a sparse gradient a `fleet.all_gather` |

    ```mlir
    // Two ranks hold [1, 2] and [10, 20]; the sum is [11, 22].
    %sum = fleet.sum_terms over @trainers ("w@GRAD" = %g : tensor<2xf32> as gradient of @w)
    ```

    - (C1) The group is declared, and there is one value.
    - (C2) A tensor meets the constraints of `fleet.all_reduce`, and a sparse gradient those of
      `fleet.all_gather`.
  }];
  let arguments = (ins FlatSymbolRefAttr:$group, Fleet_Payloads:$payloads,
                       Variadic<AnyTypeOf<[Fleet_Numbers, Fleet_SparseType]>>:$inputs);
  let results = (outs Variadic<AnyTypeOf<[Fleet_Numbers, Fleet_SparseType]>>:$outputs);
  let format = "`over` $group" # payload;
  let extraClassDeclaration = [{
    ::mlir::Value getTerm() { return getInputs().front(); }
  }];
}

def Fleet_AllReduceOp : Fleet_CommunicationOp<"all_reduce", [Inferred]> {
  let summary = "Combines tensors over a group, in rank order";
  let description = [{
    Integers are combined exactly, as by `fleet.reduce`. With `half`, floats travel and add up as
    f16. On a `ring` other than 0, the op runs beside the step until something needs a result, and
    a rank outside the ring keeps its own values.

    ```mlir
    // Two ranks hold [1, 2] and [10, 20]; both receive [11, 22].
    %sum = fleet.all_reduce sum over @trainers ("w@GRAD" = %g : tensor<2xf32> as gradient of @w)
    ```

    - (C1) The group is declared.
    - (C2) The values have the same shape on every rank: none depends on `batch`, unless the group
      is `@tensor`, whose ranks have the same samples.
    - (C3) Only a sum of floats may be `half`.
  }];
  let arguments = (ins Fleet_Reduction:$kind, FlatSymbolRefAttr:$group, Fleet_Payloads:$payloads,
                       Variadic<Fleet_Numbers>:$inputs,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$ring, UnitAttr:$half);
  let results = (outs Variadic<Fleet_Numbers>:$outputs);
  let format = "$kind (`half` $half^)? `over` $group (`ring` $ring^)?" # payload;
}

def Fleet_OpenRingOp : Fleet_CommunicationOp<"open_ring"> {
  let summary = "Connects some `ranks` of a group, by default all, for all-reduces of their own";
  let description = [{
    ```mlir
    fleet.open_ring 1 over @trainers ranks [0, 2]
    ```

    - (C1) The group is declared, and `ranks` lists some of its ranks in rising order.
    - (C2) The op is in `@startup`, outside any conditional, and the ring's number is from 1 to 65535.
  }];
  let arguments = (ins I64Attr:$ring, FlatSymbolRefAttr:$group, OptionalAttr<DenseI64ArrayAttr>:$ranks);
  let format = "$ring `over` $group (`ranks` $ranks^)?";
}

def Fleet_BarrierOp : Fleet_CommunicationOp<"barrier"> {
  let summary = "Waits until every rank of a group has come here";
  let description = "- (C1) The group is declared.";
  let arguments = (ins FlatSymbolRefAttr:$group);
  let format = "`over` $group";
}

def Fleet_ReduceScatterOp : Fleet_CommunicationOp<"reduce_scatter"> {
  let summary = "Sums tensors over a group, and keeps one slice of rows for each rank";
  let description = [{
    ```mlir
    // Two ranks hold [1, 2] and [10, 20]; they receive [11] and [22].
    %part = fleet.reduce_scatter over @trainers ("x" = %x : tensor<2xf32>) -> tensor<1xf32>
    ```

    Between hosts, it moves as many bytes as an all-reduce.

    - (C1) The group is declared.
    - (C2) Each value has a static shape, which is its result's with as many rows for each rank.
  }];
  let arguments = (ins FlatSymbolRefAttr:$group, Fleet_Payloads:$payloads, Variadic<Fleet_Floats>:$inputs);
  let results = (outs Variadic<Fleet_Floats>:$outputs);
  let format = "`over` $group" # payload # " `->` type($outputs)";
}

def Fleet_BroadcastOp : Fleet_CommunicationOp<"broadcast", [Inferred]> {
  let summary = "Gives every rank of a group the tensors of rank 0";
  let description = "The constraints are those of `fleet.all_reduce`.";
  let arguments = (ins FlatSymbolRefAttr:$group, Fleet_Payloads:$payloads, Variadic<Fleet_Tensor>:$inputs);
  let results = (outs Variadic<Fleet_Tensor>:$outputs);
  let format = "`over` $group" # payload;
}

def Fleet_AllGatherOp : Fleet_CommunicationOp<"all_gather", [Inferred]> {
  let summary = "Joins the trainers' samples, or their sparse gradients' entries, in rank order";
  let description = [{
    In the results' types, `global_batch` takes the place of `batch`.

    - (C1) The group is declared.
    - (C2) Each value's first dimension or capacity, and no other, is a multiple of `batch`.
  }];
  let arguments = (ins FlatSymbolRefAttr:$group, Fleet_Payloads:$payloads, Variadic<Fleet_Value>:$inputs);
  let results = (outs Variadic<Fleet_Value>:$outputs);
  let format = "`over` $group" # payload;
}

def Fleet_AllSamplesOp : Fleet_PureOp<"all_samples", [Differentiable, Composite, Inferred]> {
  let summary = "The samples of all trainers, on each of them";
  let description = [{
    All trainers compute the same from the result, so its gradient is whole on each, and each takes
    `fleet.own_samples` of that. `fleet-insert-allreduce` makes the op a `fleet.all_gather`.

    - (C1) The first dimension is `batch`, and the others are static.
  }];
  let arguments = (ins Fleet_Tensor:$input);
  let results = (outs Fleet_Tensor:$result);
  let format = "$input `:` type($input)";
}

def Fleet_OwnSamplesOp : Fleet_PureOp<"own_samples", [Differentiable, Composite, Inferred]> {
  let summary = "This trainer's samples among those of all";
  let description = "- (C1) The first dimension is `global_batch`, and the others are static.";
  let arguments = (ins Fleet_Tensor:$input);
  let results = (outs Fleet_Tensor:$result);
  let format = "$input `:` type($input)";
}

def Fleet_AllStackOp : Fleet_CommunicationOp<"all_stack"> {
  let summary = "Gives every rank the tensors of all, along a new first dimension";
  let description = [{
    ```mlir
    // Two ranks hold [1, 2] and [10, 20]; both receive [[1, 2], [10, 20]].
    %all = fleet.all_stack over @trainers ("x" = %x : tensor<2xf32>) -> tensor<2x2xf32>
    ```

    Over an axis, it runs beside the ops that follow, until one of them needs a result.

    - (C1) The group is declared.
    - (C2) Each value has a static shape, and its result has one of them for each rank.
  }];
  let arguments = (ins FlatSymbolRefAttr:$group, Fleet_Payloads:$payloads, Variadic<Fleet_Tensor>:$inputs);
  let results = (outs Variadic<Fleet_Tensor>:$outputs);
  let format = "`over` $group" # payload # " `->` type($outputs)";
}

def Fleet_SendOp : Fleet_CommunicationOp<"send"> {
  let summary = "Sends one message to each process of a role, without waiting";
  let description = [{
    If that is a role of trainers too, the message goes only to the process that has the sender's
    place in it.

    ```mlir
    fleet.send to @server0 ("w@GRAD.block0" = %g : tensor<334x64xf32> as gradient of @w block 0)
    ```

    - (C1) There is a name for each value.
  }];
  let arguments = (ins FlatSymbolRefAttr:$peer, Fleet_Payloads:$payloads, Variadic<Fleet_Value>:$inputs);
  let format = "`to` $peer" # payload;
}

def Fleet_RecvOp : Fleet_CommunicationOp<"recv"> {
  let summary = "Waits for one message from each process of a role";
  let description = [{
    Values that depend on the batch are joined as by `fleet.all_gather`. The others are summed in
    rank order. From another role of trainers there is one message, which is taken as it is.

    ```mlir
    %g = fleet.recv from @trainer ("w@GRAD.block0" : tensor<334x64xf32> as gradient of @w block 0)
    ```

    - (C1) There is a name for each value.
  }];
  let arguments = (ins FlatSymbolRefAttr:$peer, Fleet_Payloads:$payloads);
  let results = (outs Variadic<Fleet_Value>:$outputs);
  let format = "`from` $peer custom<Expected>($payloads, type($outputs))";
}
