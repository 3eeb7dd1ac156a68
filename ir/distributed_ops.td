// Communication. Each value has a name, by which `fleet-verify-roles` matches the two ends.

include "ir/base.td"

class Fleet_CommunicationOp<string mnemonic, list<Trait> traits = []>
    : Fleet_Op<mnemonic, traits # [Fleet_Communicates]> {
  string payload = " custom<Payload>($names, $inputs, type($inputs))";
  let hasVerifier = 1;
}

def Fleet_AllReduceOp : Fleet_CommunicationOp<"all_reduce", [Inferred]> {
  let summary = "Combines tensors over a group, in rank order";
  let description = [{
    ```mlir
    // Two ranks hold [1, 2] and [10, 20]; both receive [11, 22].
    %sum = fleet.all_reduce sum over @trainers ("w@GRAD" = %g : tensor<2xf32>)
    ```

    - (C1) The group is declared.
    - (C2) The values have the same shape on every rank: none depends on `batch`.
  }];
  let arguments = (ins Fleet_Reduction:$kind, FlatSymbolRefAttr:$group, StrArrayAttr:$names,
                       Variadic<Fleet_Floats>:$inputs);
  let results = (outs Variadic<Fleet_Floats>:$outputs);
  let format = "$kind `over` $group" # payload;
}

def Fleet_BroadcastOp : Fleet_CommunicationOp<"broadcast", [Inferred]> {
  let summary = "Gives every rank of a group the tensors of rank 0";
  let description = "The constraints are those of `fleet.all_reduce`.";
  let arguments = (ins FlatSymbolRefAttr:$group, StrArrayAttr:$names, Variadic<Fleet_Tensor>:$inputs);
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
  let arguments = (ins FlatSymbolRefAttr:$group, StrArrayAttr:$names, Variadic<Fleet_Value>:$inputs);
  let results = (outs Variadic<Fleet_Value>:$outputs);
  let format = "`over` $group" # payload;
}

def Fleet_AllStackOp : Fleet_CommunicationOp<"all_stack"> {
  let summary = "Gives every rank the tensors of all, along a new first dimension";
  let description = [{
    ```mlir
    // Two ranks hold [1, 2] and [10, 20]; both receive [[1, 2], [10, 20]].
    %all = fleet.all_stack over @trainers ("x" = %x : tensor<2xf32>) -> tensor<2x2xf32>
    ```

    - (C1) The group is declared.
    - (C2) Each value has a static shape, and its result has one of them for each rank.
  }];
  let arguments = (ins FlatSymbolRefAttr:$group, StrArrayAttr:$names, Variadic<Fleet_Tensor>:$inputs);
  let results = (outs Variadic<Fleet_Tensor>:$outputs);
  let format = "`over` $group" # payload # " `->` type($outputs)";
}

def Fleet_SendOp : Fleet_CommunicationOp<"send"> {
  let summary = "Sends one message to each process of a role, without waiting";
  let description = [{
    ```mlir
    fleet.send to @server0 ("w@GRAD.block0" = %g : tensor<334x64xf32>)
    ```

    - (C1) There is a name for each value.
  }];
  let arguments = (ins FlatSymbolRefAttr:$peer, StrArrayAttr:$names, Variadic<Fleet_Value>:$inputs);
  let format = "`to` $peer" # payload;
}

def Fleet_RecvOp : Fleet_CommunicationOp<"recv"> {
  let summary = "Waits for one message from each process of a role";
  let description = [{
    Values that depend on the batch are joined as by `fleet.all_gather`. The others are summed in
    rank order.

    ```mlir
    %g = fleet.recv from @trainer ("w@GRAD.block0" : tensor<334x64xf32>)
    ```

    - (C1) There is a name for each value.
  }];
  let arguments = (ins FlatSymbolRefAttr:$peer, StrArrayAttr:$names);
  let results = (outs Variadic<Fleet_Value>:$outputs);
  let format = "`from` $peer custom<Expected>($names, type($outputs))";
}
