// Making, moving, reducing and multiplying tensors.

include "ir/base.td"

def Fleet_ConstantOp : Fleet_PureOp<"constant", [Sharded]> {
  let summary = "A tensor filled with one number";
  let arguments = (ins Fleet_Number:$value);
  let results = (outs Fleet_Tensor:$result);
  let format = "custom<Number>($value) `:` type($result)";
}

def Fleet_ArrayOp : Fleet_PureOp<"array", [AllTypesMatch<["elements", "result"]>]> {
  let summary = "A tensor whose elements are written out";
  let description = [{
    ```mlir
    %weights = fleet.array dense<[0.25, 0.75]> : tensor<2xf32>
    ```

    - (C1) The elements are `dense`.
  }];
  let arguments = (ins ElementsAttr:$elements);
  let results = (outs Fleet_Tensor:$result);
  let format = "$elements";
  let extraClassDeclaration = [{
    /// The elements as they lie in memory.
    std::string getBytes();
  }];
  let hasVerifier = 1;
}

def Fleet_EmptyOp : Fleet_Op<"empty", [MemoryEffects<[MemAlloc]>]> {
  let summary = "A tensor of undefined elements, for `fleet.insert` to fill";
  let results = (outs Arg<Fleet_Tensor, "", [MemAlloc]>:$result);
  let format = "`:` type($result)";
}

def Fleet_ExtentOp : Fleet_PureOp<"extent"> {
  let summary = "The value that an extent has in this step";
  let description = [{
    ```mlir
    %samples = fleet.extent "global_batch" : tensor<f32>
    ```
  }];
  let arguments = (ins Fleet_ExtentAttr:$extent);
  let results = (outs 0DTensorOf<[F32, I64]>:$result);
  let format = "$extent `:` type($result)";
}

def Fleet_IotaOp : Fleet_PureOp<"iota", [Sharded, Narrowable]> {
  let summary = "Each element is its own index along `dim`";
  let description = "- (C1) `dim` is a dimension of the result.";
  let arguments = (ins I64Attr:$dim);
  let results = (outs Fleet_Indices:$result);
  let format = "`dim` $dim `:` type($result)";
  let hasVerifier = 1;
}

def Fleet_RandomKeyOp : Fleet_PureOp<"random_key"> {
  let summary = "The key of a named stream of random numbers";
  let description = "A hash of `stream` and the module's `fleet.seed`.";
  let arguments = (ins StrAttr:$stream);
  let results = (outs Fleet_IndexScalar:$result);
  let format = "$stream";
}

def Fleet_RandomOp : Fleet_PureOp<"random"> {
  let summary = "Uniform numbers in [0, 1)";
  let description = [{
    Element `i`, in row-major order, is the top 24 bits of the first word of Threefry-2x32-20 on
    `key` and the counter `first + i`. So a part of a tensor can be drawn without the rest.
    In that order, a dimension that is a length counts as 2^20 positions.
  }];
  let arguments = (ins Fleet_IndexScalar:$key, Fleet_ExtentAttr:$first);
  let results = (outs Fleet_Floats:$result);
  let format = "$key `from` $first `:` type($result)";
}

def Fleet_ExpandOp : Fleet_PureOp<"expand",
    [Differentiable, Sharded, Costed, Fleet_Linear, Fleet_Rearranges]> {
  let summary = "Repeats a tensor along new dimensions";
  let description = [{
    Dimension `i` of `input` becomes dimension `dims[i]` of the result.

    ```mlir
    %b = fleet.expand %bias dims [1] : tensor<10xf32> -> tensor<?x10xf32>
    ```

    - (C1) `dims` lists a dimension of the result for each of `input`, in rising order.
    - (C2) Those dimensions keep their extents, and the element type does not change.
  }];
  let arguments = (ins Fleet_Tensor:$input, DenseI64ArrayAttr:$dims);
  let results = (outs Fleet_Tensor:$result);
  let format = "$input `dims` $dims" # signature;
  let hasVerifier = 1;
}

def Fleet_ReshapeOp : Fleet_PureOp<"reshape",
    [Differentiable, Sharded, Costed, Fleet_Linear, Fleet_Rearranges, Fleet_HalfSafe]> {
  let summary = "The same elements, in row-major order, under another shape";
  let description = "- (C1) The number and the type of the elements do not change.";
  let arguments = (ins Fleet_Stored:$input);
  let results = (outs Fleet_Stored:$result);
  let format = "$input" # signature;
  let hasVerifier = 1;
}

def Fleet_AssumeOp : Fleet_PureOp<"assume",
    [Differentiable, Sharded, Costed, Fleet_Linear, Fleet_HalfSafe]> {
  let summary = "`input` itself, with some sizes stated in another way";
  let description = [{
    A step in which the two shapes differ fails before it computes anything.

    ```mlir
    %y = fleet.assume %x : tensor<?x?xf32, "batch, length1"> -> tensor<?x?xf32, "batch, length0">
    ```

    - (C1) The rank and the element type do not change, nor does a static size become another.
  }];
  let arguments = (ins Fleet_Tensor:$input);
  let results = (outs Fleet_Tensor:$result);
  let format = "$input" # signature;
  let hasVerifier = 1;
}

def Fleet_TransposeOp : Fleet_PureOp<"transpose",
    [Differentiable, Sharded, Fleet_Linear, Fleet_Rearranges, Fleet_HalfSafe, Inferred]> {
  let summary = "Reorders dimensions";
  let description = [{
    Dimension `i` of the result is dimension `order[i]` of `input`.

    - (C1) `order` lists each dimension once.
  }];
  let arguments = (ins Fleet_Stored:$input, DenseI64ArrayAttr:$order);
  let results = (outs Fleet_Stored:$result);
  let format = "$input `order` $order" # signature;
}

def Fleet_SliceOp : Fleet_PureOp<"slice",
    [Differentiable, Sharded, Narrowable, Fleet_Linear, Fleet_HalfSafe, Inferred]> {
  let summary = "Positions `begin` up to, but not including, `end` along `dim`";
  let description = [{
    ```mlir
    %y = fleet.slice %x dim 1 from 0 to "length0 - 1"
        : tensor<?x?xi64, "batch, length0"> -> tensor<?x?xi64, "batch, length0 - 1">
    ```

    - (C1) `dim` is a dimension of `input` that has these positions. Where the types cannot tell,
      each step checks it.
  }];
  let arguments = (ins Fleet_Tensor:$input, I64Attr:$dim, Fleet_ExtentAttr:$begin,
                       Fleet_ExtentAttr:$end);
  let results = (outs Fleet_Tensor:$result);
  let format =
      "$input `dim` $dim `from` custom<Position>($begin) `to` custom<Position>($end)" # signature;
  let extraClassDeclaration = [{
    Extent getFrom() { return Extent::of(getBegin()); }
    Extent getTo() { return Extent::of(getEnd()); }
  }];
}

def Fleet_ConcatOp : Fleet_PureOp<"concat",
    [Differentiable, Composite, Sharded, Narrowable, Fleet_Linear, Fleet_HalfSafe, Inferred]> {
  let summary = "Joins tensors along `dim`";
  let description = "- (C1) There is an input, and the inputs differ only in their extent of `dim`.";
  let arguments = (ins Variadic<Fleet_Tensor>:$inputs, I64Attr:$dim);
  let results = (outs Fleet_Tensor:$result);
  let format = "$inputs `dim` $dim" # signature;
}

def Fleet_InsertOp : Fleet_PureOp<"insert",
    [Differentiable, Sharded, AllTypesMatch<["target", "result"]>]> {
  let summary = "`target` with `part` written over it, from position `begin` along `dim`";
  let description = "- (C1) `part` differs from `target` only in its extent of `dim`, and fits, as for `fleet.slice`.";
  let arguments = (ins Fleet_Tensor:$part, Fleet_Tensor:$target, I64Attr:$dim,
                       Fleet_ExtentAttr:$begin);
  let results = (outs Fleet_Tensor:$result);
  let format =
      "$part `into` $target `dim` $dim `at` $begin `:` type($part) `,` type($target)";
  let hasVerifier = 1;
}

def Fleet_ReduceOp : Fleet_PureOp<"reduce", [Differentiable, Sharded, LinearInSome, Inferred]> {
  let summary = "Combines the elements along some dimensions, and drops those";
  let description = [{
    A sum of floats errs by about 1e-6 of the sum of its terms' magnitudes at most, however many
    they are. Integers are reduced exactly in their own type, and a sum that leaves its range wraps
    around. The maximum of no elements is minus infinity, or the least integer.

    Equal maxima share the gradient. With `whole_to_ties`, each gets all of it.

    ```mlir
    %g = fleet.reduce sum %dy dims [0] : tensor<?x10xf32> -> tensor<10xf32>
    ```

    - (C1) `dims` lists dimensions of `input` in rising order.
  }];
  let arguments = (ins Fleet_Reduction:$kind, Fleet_Numbers:$input, DenseI64ArrayAttr:$dims,
                       UnitAttr:$whole_to_ties);
  let results = (outs Fleet_Numbers:$result);
  let format = "$kind $input `dims` $dims (`whole_to_ties` $whole_to_ties^)?" # signature;
}

def Fleet_CumulateOp : Fleet_PureOp<"cumulate",
    [Differentiable, Sharded, LinearInSome, AllTypesMatch<["input", "result"]>]> {
  let summary = "Combines each element with all before it along `dim`, or with `reverse` all after it";
  let description = [{
    Floats are combined in f64.

    - (C1) `dim` is a dimension of `input`.
    - (C2) `log_sum_exp` takes floats.
  }];
  let arguments = (ins Fleet_Cumulation:$kind, Fleet_WideNumbers:$input, I64Attr:$dim,
                       UnitAttr:$reverse);
  let results = (outs Fleet_WideNumbers:$result);
  let format = "$kind $input `dim` $dim (`reverse` $reverse^)? `:` type($input)";
  let hasVerifier = 1;
}

def Fleet_MatmulOp : Fleet_PureOp<"matmul",
    [Differentiable, Sharded, LinearInSome, Costed, Fleet_Product, Inferred]> {
  let summary = "The product of two matrices, either of which may be transposed first";
  let description = [{
    Dimensions before the last two number the matrices of a stack, which are multiplied in pairs.

    ```mlir
    %dw = fleet.matmul %x transposed, %dy : tensor<?x8xf32>, tensor<?x4xf32> -> tensor<8x4xf32>
    ```

    - (C1) The operands are matrices, or stacks of one shape, and `lhs` has a column for each row of `rhs`.
    - (C2) They have one element type. Sums of half floats are kept in f32.
  }];
  let arguments = (ins Fleet_Reals:$lhs, Fleet_Reals:$rhs, UnitAttr:$transpose_lhs,
                       UnitAttr:$transpose_rhs);
  let results = (outs Fleet_Reals:$result);
  let format =
      "$lhs (`transposed` $transpose_lhs^)? `,` $rhs (`transposed` $transpose_rhs^)?" # signature;
  let extraClassDeclaration = [{
    bool isOfStacks() { return getType().getRank() > 2; }
  }];
}

def Fleet_RecallOp : Fleet_PureOp<"recall",
    [Fleet_Pointwise, Differentiable, AllTypesMatch<["input", "result"]>]> {
  let summary = "`input` itself, as a value of its own";
  let description = "Ops that are computed again from the result are not merged with their first copies.";
  let arguments = (ins Fleet_Stored:$input);
  let results = (outs Fleet_Stored:$result);
  let format = "$input `:` type($input)";
}
