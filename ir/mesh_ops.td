// Models that are divided among trainers.

include "ir/base.td"

class Fleet_MarkOp<string mnemonic, Type type>
    : Fleet_PureOp<mnemonic, [Differentiable, AllTypesMatch<["input", "result"]>]> {
  let results = (outs type:$result);
}

def Fleet_CombineOp : Fleet_MarkOp<"combine", Fleet_Floats> {
  let summary = "The sum or the maximum of the terms that the ranks of `@tensor` have";
  let description = [{
    All ranks compute the same from the result, so each term gets the gradient of a sum. A maximum
    passes no gradient on. `fleet-bind-axes` makes the op an all-reduce.
  }];
  let arguments = (ins Fleet_Reduction:$kind, Fleet_Floats:$input);
  let format = "$kind $input `:` type($input)";
}

def Fleet_FanOutOp : Fleet_MarkOp<"fan_out", Fleet_Floats> {
  let summary = "A value that the ranks of `@tensor` all have, for each to use on its own part";
  let description = "The input's gradient is the `fleet.combine` of the ranks' gradients.";
  let arguments = (ins Fleet_Floats:$input);
  let format = "$input `:` type($input)";
}

def Fleet_HandOverOp : Fleet_MarkOp<"hand_over", Fleet_Tensor> {
  let summary = "A value of one stage of a pipeline, in another";
  let description = [{
    The gradient goes the other way. `fleet-split-stages` makes the op a send and a receive.

    ```mlir
    %y = fleet.hand_over %x from 0 to 1 : tensor<?x768xf32>
    ```
  }];
  let arguments = (ins Fleet_Tensor:$input, ConfinedAttr<I64Attr, [IntNonNegative]>:$source,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$target);
  let format = "$input `from` $source `to` $target `:` type($input)";
}

def Fleet_MicroBatchesOp : Fleet_Op<"micro_batches", [RecursiveMemoryEffects, SingleBlock,
                                                      NoTerminator, HasParent<"FuncOp">]> {
  let summary = "Runs a region on each of `count` even parts of the batch";
  let description = [{
    The region takes its samples of the `inputs`. In it, `batch` and `batch_offset` are those of the
    part. Up to `in_flight` parts wait at the region's `fleet.turn`. Then the oldest goes on to the
    end before the next begins: one forward pass, one backward. A step fails if a part would have
    more samples than `largest`.

    ```mlir
    fleet.micro_batches 8 in_flight 2 (%x : tensor<?x4xf32>) {
    ^part(%samples: tensor<?x4xf32>):
      ...
      fleet.turn
      ...
    }
    ```

    - (C1) `in_flight` is at most `count`, which is at most 4096.
    - (C2) The first dimension of each input is `batch`, and the region has arguments of their types.
    - (C3) The region has one `fleet.turn`, and takes no other value with samples from outside.
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$count,
                       ConfinedAttr<I64Attr, [IntPositive]>:$in_flight,
                       Variadic<Fleet_Tensor>:$inputs,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$largest);
  let regions = (region SizedRegion<1>:$region);
  let format = [{
    $count `in_flight` $in_flight (`largest` $largest^)?
    (` ` `(` $inputs^ `:` type($inputs) `)`)? $region
  }];
  let hasRegionVerifier = 1;
}

def Fleet_TurnOp : Fleet_Op<"turn", [HasParent<"MicroBatchesOp">]> {
  let summary = "Parts a micro-batch's forward pass from its backward pass";
}
