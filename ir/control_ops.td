// Loops whose length depends on the data, and what a user defines: gradients and host functions.

include "ir/base.td"

def Fleet_WhileOp : Fleet_Op<"while", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Runs a region for as long as a condition holds";
  let description = [{
    The region takes the carried values, which start as `initial`. It yields their next values, and
    then whether to run again. `condition` says whether to run at all. The results are the last
    values. A step without samples, such as a job's closing step, runs no loop.

    ```mlir
    %last = fleet.while %is_small carry(%first) : (tensor<f32>) -> (tensor<f32>) {
    ^step(%x: tensor<f32>):
      %next = fleet.add %x, %x : tensor<f32>
      %again = fleet.compare lt %next, %limit : tensor<f32>
      fleet.yield %next, %again : tensor<f32>, tensor<i1>
    }
    ```

    The backward pass keeps none of the `n` rounds. It computes each again from one of about `√n`
    earlier ones, which takes about `n √n` rounds in all.

    - (C1) The region's arguments, the values that it yields and the results have the types of
      `initial`, and it yields one boolean more.
    - (C2) The region neither reads nor writes a variable.
  }];
  let arguments = (ins Variadic<Fleet_Tensor>:$initial, Fleet_Condition:$condition);
  let results = (outs Variadic<Fleet_Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let format = [{
    $condition `carry` `` `(` $initial `)` `:` `(` type($initial) `)` `->` `(` type($outputs) `)`
    $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The next values that the region yields, without the condition.
    ::mlir::ValueRange getNext() { return getBody()->back().getOperands().drop_back(); }
  }];
}

def Fleet_CustomGradientOp : Fleet_Op<"custom_gradient",
    [NoMemoryEffect, SingleBlock, AttrSizedOperandSegments, Composite]> {
  let summary = "`values` themselves, with a region that gives the gradients of `inputs`";
  let description = [{
    The region takes the gradients of the results, and yields one for each of the `inputs`. No
    gradient goes to `values`. The region runs only as a part of a backward pass.

    ```mlir
    // Rounds down, and passes the gradient on as it is.
    %low = fleet.floor %x : tensor<4xf32>
    %y = fleet.custom_gradient(%low) of(%x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
    ^backward(%dy: tensor<4xf32>):
      fleet.yield %dy : tensor<4xf32>
    }
    ```

    - (C1) The results and the region's arguments have the types of `values`, and what it yields
      has the types of `inputs`.
    - (C2) The region neither reads nor writes a variable.
  }];
  let arguments = (ins Variadic<Fleet_Floats>:$values, Variadic<Fleet_Floats>:$inputs);
  let results = (outs Variadic<Fleet_Floats>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let format = [{
    `` `(` $values `)` `of` `` `(` $inputs `)` `:` functional-type(operands, results) $region
  }];
  let hasRegionVerifier = 1;
}

def Fleet_CallOp : Fleet_Op<"call", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Calls a function of the process that has built the program";
  let description = [{
    `function` is the function's number in that process, so a program with this op cannot be saved.
    A call without results runs in every step. Any other runs only if its results are needed, and
    perhaps more than once. If an input has no elements, there is no call, and the results are zeros.

    ```mlir
    %y = fleet.call "tanh" function 0 (%x) : (tensor<?x4xf32>) -> tensor<?x4xf32>
    ```
  }];
  let arguments = (ins StrAttr:$label, ConfinedAttr<I64Attr, [IntNonNegative]>:$function,
                       Variadic<Fleet_Tensor>:$inputs);
  let results = (outs Variadic<Fleet_Tensor>:$outputs);
  let format = "$label `function` $function ` ` `(` $inputs `)` `:` functional-type($inputs, $outputs)";
}
