// Reading and writing by positions, and finding positions.

include "ir/base.td"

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

def Fleet_TakeOp : Fleet_PureOp<"take", [Differentiable, Sharded, LinearInSome, Inferred]> {
  let summary = "Picks positions along the dimension that is the last of `positions`";
  let description = [{
    For a matrix of positions, `result[i, j, ...]` is `input[i, positions[i, j], ...]`, or zero if
    there is no such position. Other ranks have more or fewer dimensions in the place of `i`.

    - (C1) `input` has at least the rank of `positions`, and begins with all its sizes but the last.
  }];
  let arguments = (ins Fleet_Tensor:$input, Fleet_Indices:$positions);
  let results = (outs Fleet_Tensor:$result);
  let format = "$input `[` $positions `]`" # signature;
}

def Fleet_SegmentOp : Fleet_PureOp<"segment", [Differentiable, Sharded]> {
  let summary = "Combines the values that have equal positions";
  let description = [{
    Each value goes where `fleet.take` would read it, so the sum is that op's gradient. Positions
    outside the result are skipped. An element that gets no value is what `fleet.reduce` gives for
    none. Values are combined in their order, so a run repeats bit for bit.

    ```mlir
    %totals = fleet.segment sum %values[%ids] : tensor<?x8xf32>, tensor<?xi64> -> tensor<100x8xf32>
    ```

    - (C1) `values` has the type of `fleet.take` on the result and `positions`.
  }];
  let arguments = (ins Fleet_Reduction:$kind, Fleet_WideNumbers:$values, Fleet_Indices:$positions);
  let results = (outs Fleet_WideNumbers:$result);
  let format = "$kind $values `[` $positions `]`" # signature;
  let hasVerifier = 1;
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

def Fleet_SortOp : Fleet_PureOp<"sort", [Sharded]> {
  let summary = "The first positions of the order that sorts the last dimension";
  let description = [{
    Equal elements keep their order, and NaN counts as the largest. The result's last size says how
    many positions are wanted.

    ```mlir
    %best = fleet.sort %scores descending : tensor<?x20000xf32> -> tensor<?x50xi64>
    ```

    - (C1) The result has the shape of `input`, but for a last size that is no larger.
  }];
  let arguments = (ins Fleet_WideNumbers:$input, UnitAttr:$descending);
  let results = (outs Fleet_Indices:$result);
  let format = "$input (`descending` $descending^)?" # signature;
  let hasVerifier = 1;
}
