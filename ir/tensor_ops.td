// Making, moving, reducing and indexing tensors.

include "ir/base.td"

def Fleet_ConstantOp : Fleet_PureOp<"constant", [Sharded]> {
  let summary = "A tensor filled with one number";
  let arguments = (ins Fleet_Number:$value);
  let results = (outs Fleet_Tensor:$result);
  let format = "custom<Number>($value) `:` type($result)";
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
  let description = "- (C1) `dim` is a static dimension of `input` that has these positions.";
  let arguments = (ins Fleet_Tensor:$input, I64Attr:$dim, I64Attr:$begin, I64Attr:$end);
  let results = (outs Fleet_Tensor:$result);
  let format = "$input `dim` $dim `from` $begin `to` $end" # signature;
}

def Fleet_ConcatOp : Fleet_PureOp<"concat",
    [Differentiable, Composite, Sharded, Narrowable, Fleet_Linear, Fleet_HalfSafe, Inferred]> {
  let summary = "Joins tensors along `dim`";
  let description = "- (C1) There is an input, and the inputs differ only in their extent of `dim`.";
  let arguments = (ins Variadic<Fleet_Tensor>:$inputs, I64Attr:$dim);
  let results = (outs Fleet_Tensor:$result);
  let format = "$inputs `dim` $dim" # signature;
}

def Fleet_InsertOp : Fleet_PureOp<"insert", [AllTypesMatch<["target", "result"]>]> {
  let summary = "`target` with `part` written over it, from position `begin` along `dim`";
  let description = "- (C1) `part` differs from `target` only in its extent of `dim`, and fits.";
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

    ```mlir
    %g = fleet.reduce sum %dy dims [0] : tensor<?x10xf32> -> tensor<10xf32>
    ```

    - (C1) `dims` lists dimensions of `input` in rising order.
  }];
  let arguments = (ins Fleet_Reduction:$kind, Fleet_Numbers:$input, DenseI64ArrayAttr:$dims);
  let results = (outs Fleet_Numbers:$result);
  let format = "$kind $input `dims` $dims" # signature;
}

def Fleet_MatmulOp : Fleet_PureOp<"matmul",
    [Differentiable, Sharded, LinearInSome, Costed, Fleet_Product, Inferred]> {
  let summary = "The product of two matrices, either of which may be transposed first";
  let description = [{
    ```mlir
    %dw = fleet.matmul %x transposed, %dy : tensor<?x8xf32>, tensor<?x4xf32> -> tensor<8x4xf32>
    ```

    - (C1) The operands are matrices, and `lhs` has a column for each row of `rhs`.
    - (C2) They have one element type. Sums of half floats are kept in f32.
  }];
  let arguments = (ins Fleet_Reals:$lhs, Fleet_Reals:$rhs, UnitAttr:$transpose_lhs,
                       UnitAttr:$transpose_rhs);
  let results = (outs Fleet_Reals:$result);
  let format =
      "$lhs (`transposed` $transpose_lhs^)? `,` $rhs (`transposed` $transpose_rhs^)?" # signature;
}

def Fleet_CheckIndicesOp : Fleet_PureOp<"check_indices", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Stops the step unless every index lies in [0, `limit`)";
  let description = [{
    The error names `what`, the index and the sample. An index equal to `ignore` passes, as -1.

    ```mlir
    %ok = fleet.check_indices "label" %label below 10 ignore -100 : tensor<?x1xi64>
    ```
  }];
  let arguments = (ins StrAttr:$what, Fleet_Indices:$input, I64Attr:$limit,
                       OptionalAttr<I64Attr>:$ignore);
  let results = (outs Fleet_Indices:$result);
  let format = "$what $input `below` $limit (`ignore` $ignore^)? `:` type($input)";
}

def Fleet_GatherOp : Fleet_PureOp<"gather",
    [Differentiable, Sharded, Narrowable, LinearInSome, Inferred]> {
  let summary = "Looks up rows of a table";
  let description = [{
    A row number outside the table gives zeros. With `sparse`, the table's gradient stays sparse.

    - (C1) `rows` is a vector, and `table` has a static shape of rank 1 or more.
  }];
  let arguments = (ins Fleet_Numbers:$table, Fleet_Indices:$rows, UnitAttr:$sparse);
  let results = (outs Fleet_Numbers:$result);
  let format = "$table `[` $rows `]` (`sparse` $sparse^)?" # signature;
}

def Fleet_TakeOp : Fleet_PureOp<"take", [Differentiable, Sharded, Inferred]> {
  let summary = "Picks positions along dimension 1, other ones for each sample";
  let description = [{
    `result[i, j, ...]` is `input[i, positions[i, j], ...]`, or zero if there is no such position.

    - (C1) `positions` is a matrix, and `input` has at least two dimensions and as many rows.
  }];
  let arguments = (ins Fleet_Tensor:$input, Fleet_Indices:$positions);
  let results = (outs Fleet_Tensor:$result);
  let format = "$input `[` $positions `]`" # signature;
}

def Fleet_ScatterOp : Fleet_PureOp<"scatter", [Sharded, AllTypesMatch<["target", "result"]>]> {
  let summary = "`target` with some of its rows replaced by those of `part`";
  let description = [{
    No row may be listed twice. Row numbers outside the table are skipped.

    - (C1) `part` has the type of `fleet.gather` on `target` and `rows`.
  }];
  let arguments = (ins Fleet_Floats:$part, Fleet_Floats:$target, Fleet_Indices:$rows);
  let results = (outs Fleet_Floats:$result);
  let format = [{
    $part `into` $target `[` $rows `]` `:` type($part) `,` type($target) `,` type($rows)
  }];
  let hasVerifier = 1;
}

def Fleet_TopKOp : Fleet_PureOp<"top_k", [Inferred]> {
  let summary = "The `k` elements of largest magnitude, in the order of their indices";
  let description = [{
    The lower index wins a tie, and NaN counts as the largest.

    - (C1) `input` is a static vector of `k` to 2^31 - 1 elements.
  }];
  let arguments = (ins Fleet_Floats:$input, ConfinedAttr<I64Attr, [IntPositive]>:$k);
  let results = (outs Fleet_Indices:$indices, Fleet_Floats:$values);
  let format = "$input `k` $k `:` type($input)";
}

def Fleet_RecallOp : Fleet_PureOp<"recall", [Fleet_Pointwise, AllTypesMatch<["input", "result"]>]> {
  let summary = "`input` itself, as a value of its own";
  let description = "Ops that are computed again from the result are not merged with their first copies.";
  let arguments = (ins Fleet_Stored:$input);
  let results = (outs Fleet_Stored:$result);
  let format = "$input `:` type($input)";
}
