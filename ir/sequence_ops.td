// Loops over the positions of sequences, and attention between them.

include "ir/base.td"

def Fleet_ScanOp : Fleet_Op<"scan", [RecursiveMemoryEffects, SingleBlock, AttrSizedOperandSegments]> {
  let summary = "Runs a region for each position along the first dimension of some sequences";
  let description = [{
    The region takes the carried values, which start as `initial`, and then one position of each
    sequence. It yields three kinds of value, which give the results in this order:

    | Kind | How many | Result |
    |---|---|---|
    | Carried | One for each of `initial` | What the last step yields |
    | Stacked | The rest | Those of all positions, along a new first dimension |
    | Summed | The last `sums` | The sum over all positions |

    With `reverse`, the last position comes first. The gradient is a scan in the other direction.

    ```mlir
    %total, %running = fleet.scan "length0" carry(%zero) over(%x)
        : (tensor<f32>, tensor<?xf32, "length0">) -> (tensor<f32>, tensor<?xf32, "length0">) {
    ^step(%sum: tensor<f32>, %term: tensor<f32>):
      %next = fleet.add %sum, %term : tensor<f32>
      fleet.yield %next, %next : tensor<f32>, tensor<f32>
    }
    ```

    - (C1) `steps` is a positive number or a length, and is the first size of each sequence.
    - (C2) The region's arguments, what it yields and the results have the types described above.
    - (C3) Summed values are f32.
    - (C4) The region neither reads nor writes a variable, and does not communicate.
  }];
  let arguments = (ins Fleet_ExtentAttr:$steps, Variadic<Fleet_Stored>:$initial,
                       Variadic<Fleet_Stored>:$sequences, UnitAttr:$reverse,
                       DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$sums);
  let results = (outs Variadic<Fleet_Stored>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let format = [{
    $steps (`reverse` $reverse^)? `carry` `` `(` $initial `)` `over` `` `(` $sequences `)`
    (`sums` $sums^)? `:` functional-type(operands, results) $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::ValueRange getCarriedArguments() {
      return getBody()->getArguments().take_front(getInitial().size());
    }
    ::mlir::ValueRange getSliceArguments() {
      return getBody()->getArguments().drop_front(getInitial().size());
    }
    ScanValues getYielded() { return split(getBody()->back().getOperands()); }
    ScanValues getGathered() { return split(getOutputs()); }

   private:
    ScanValues split(::mlir::ValueRange values);

   public:
  }];
}

class Fleet_AttentionBase<string mnemonic, list<Trait> traits> : Fleet_PureOp<mnemonic, traits> {
  dag inputs = (ins Fleet_Floats:$queries, Fleet_Floats:$keys, Fleet_Floats:$values,
                      Fleet_Mask:$mask, Fleet_IndexScalar:$random_key);
  dag settings = (ins ConfinedAttr<I64Attr, [IntPositive]>:$heads, UnitAttr:$causal,
                      Fleet_Number:$dropout);
  let format = [{
    operands `heads` $heads (`causal` $causal^)? `dropout` custom<Number>($dropout)
    `:` type(operands)
  }];
}

def Fleet_AttentionOp : Fleet_AttentionBase<"attention",
    [Differentiable, Sharded, Narrowable, Costed, Inferred, Fleet_TestModeInterface]> {
  let summary = "Scaled dot-product attention, which stores no weight for each pair of positions";
  let description = [{
    Queries, keys and values are [batch, positions, features], and each of the `heads` has a run of
    the features. A query sees the keys where `mask` is true and, if `causal`, only those up to its
    own position. One that sees none gives zeros. `dropout` zeroes that share of the weights, and
    scales up the rest. `totals` is [batch, heads, queries]: the logarithm of each softmax's sum.

    - (C1) The three have the same samples and features, and keys and values the same positions.
    - (C2) `mask` is [batch, keys].
    - (C3) The heads divide the features, into at most 256 each.
    - (C4) `dropout` lies in [0, 1).
  }];
  let arguments = !con(inputs, settings);
  let results = (outs Fleet_Floats:$output, Fleet_Floats:$totals);
  let extraClassDeclaration = [{
    void setIsTest(bool isTest) {
      if (isTest) setDropoutAttr(::mlir::Builder(getContext()).getF64FloatAttr(0));
    }
  }];
}

def Fleet_AttentionGradOp : Fleet_AttentionBase<"attention_grad", [GradientOfOp, Inferred]> {
  let summary = "The gradients of an attention's queries, keys and values";
  let description = [{
    - (C1) The first five operands are those of a `fleet.attention`, and the next two its results.
    - (C2) `gradient` has the type of `output`.
  }];
  let arguments = !con(inputs,
                       (ins Fleet_Floats:$output, Fleet_Floats:$totals, Fleet_Floats:$gradient),
                       settings);
  let results = (outs Fleet_Floats:$queries_grad, Fleet_Floats:$keys_grad, Fleet_Floats:$values_grad);
}
