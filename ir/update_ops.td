// Sparse gradients and the optimizers' update rules.

include "ir/base.td"

def Fleet_SparseOp : Fleet_PureOp<"sparse"> {
  let summary = "Makes a sparse gradient from row numbers and their values";
  let description = "- (C1) The operands have an entry for each of the result's capacity.";
  let arguments = (ins Fleet_Indices:$rows, Fleet_Floats:$values);
  let results = (outs Fleet_SparseType:$result);
  let format = "operands `:` type(operands) `->` qualified(type($result))";
  let hasVerifier = 1;
}

class Fleet_SparseUserOp<string mnemonic, string what, Type output>
    : Fleet_PureOp<mnemonic, [Composite, Sharded, Inferred]> {
  let summary = what;
  let arguments = (ins Fleet_SparseType:$input);
  let results = (outs output:$result);
  let format = "operands `:` type(operands)";
}

def Fleet_SparseRowsOp
    : Fleet_SparseUserOp<"sparse_rows", "The row numbers of a sparse gradient", Fleet_Indices>;
def Fleet_SparseValuesOp
    : Fleet_SparseUserOp<"sparse_values", "The values of a sparse gradient", Fleet_Floats>;
def Fleet_DensifyOp
    : Fleet_SparseUserOp<"densify", "A sparse gradient as a whole table", Fleet_Floats>;

def Fleet_SparseMergeOp
    : Fleet_SparseUserOp<"sparse_merge", "Sums the entries of each row", Fleet_SparseType> {
  let description = [{
    The sum covers the samples of all trainers, so the capacity is in terms of `global_batch`.
    Unused entries hold zeros.
  }];
}

def Fleet_SparseAddOp
    : Fleet_SparseUserOp<"sparse_add", "The entries of several sparse gradients", Fleet_SparseType> {
  let description = "- (C1) There are two or more, all gradients of the same type of table.";
  let arguments = (ins Variadic<Fleet_SparseType>:$terms);
}

def Fleet_SparseReplaceOp
    : Fleet_SparseUserOp<"sparse_replace", "The same rows with other values", Fleet_SparseType> {
  let description = "- (C1) `values` has the type of `input`'s values.";
  let arguments = (ins Fleet_SparseType:$input, Fleet_Floats:$values);
}

def Fleet_SparseSliceOp : Fleet_SparseUserOp<"sparse_slice",
    "The gradient of the table's rows `begin` up to, but not including, `end`", Fleet_SparseType> {
  let description = "- (C1) The table has these rows.";
  let arguments = (ins Fleet_SparseType:$input, I64Attr:$begin, I64Attr:$end);
  let format = "operands `from` $begin `to` $end `:` type(operands)";
}

def Fleet_MergeRowsOp : Fleet_PureOp<"merge_rows"> {
  let summary = "Sums the values of equal row numbers, in their given order";
  let description = [{
    Each device has its own order for the rows of the result. Row -1 is dropped, and the results are
    padded with it and with zeros.

    - (C1) Operands and results are the two halves of sparse gradients of one table. The results'
      capacity is the operands', or that over the global batch.
  }];
  let arguments = (ins Fleet_Indices:$rows, Fleet_Floats:$values);
  let results = (outs Fleet_Indices:$merged_rows, Fleet_Floats:$merged_values);
  let format = "operands" # signature;
  let hasVerifier = 1;
}

// An update takes a parameter, its gradient, the learning rate and the optimizer's state. It
// returns the new parameter and the new state. `slots` counts the state of the parameter's shape.
// Each op's arithmetic is in its optimizer's file in ir/optimizers. An optimizer needs no op of its
// own: it may build its update from plain arithmetic.
class Fleet_UpdateOp<string mnemonic, string what, dag state, int slots, string settings>
    : Fleet_PureOp<mnemonic, [Fleet_Pointwise, Composite, Inferred]> {
  let summary = what;
  let arguments = !con((ins Fleet_Floats:$param, Fleet_Floats:$grad, Fleet_FloatScalar:$rate), state);
  let results = (outs Variadic<Fleet_Floats>:$outputs);
  let format = "operands " # settings # " `:` type(operands)";
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext *, std::optional<::mlir::Location> loc, Adaptor op,
        ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      return inferUpdate(loc, op.getOperands(), }] # slots # [{, types);
    }
  }];
  let description = [{
    The results are the new parameter, then each new tensor of state of the parameter's shape.

    - (C1) The gradient and that state have the parameter's type.
  }];
}

def Fleet_SgdOp : Fleet_UpdateOp<"sgd", "`param -= rate * grad`", (ins), 0, "">;

def Fleet_MomentumOp : Fleet_UpdateOp<"momentum",
    "`velocity = momentum * velocity + grad`, then `param -= rate * velocity`; with `nesterov`, "
    # "`param -= rate * (grad + momentum * velocity)`",
    (ins Fleet_Floats:$velocity, Fleet_Number:$momentum, UnitAttr:$nesterov), 1,
    "`momentum` custom<Number>($momentum) (`nesterov` $nesterov^)?">;

def Fleet_AdamOp : Fleet_UpdateOp<"adam",
    "Adam, given the powers of its betas for this step; `param` shrinks by `rate * decay` first",
    (ins Fleet_Floats:$moment1, Fleet_Floats:$moment2, Fleet_FloatScalar:$beta1_pow,
         Fleet_FloatScalar:$beta2_pow, Fleet_Number:$beta1, Fleet_Number:$beta2,
         Fleet_Number:$epsilon, Fleet_Number:$decay), 2,
    [{`beta1` custom<Number>($beta1) `beta2` custom<Number>($beta2)
      `epsilon` custom<Number>($epsilon) `decay` custom<Number>($decay)}]>;

def Fleet_AdagradOp : Fleet_UpdateOp<"adagrad",
    "`moment += grad * grad`, then `param -= rate * grad / (sqrt(moment) + epsilon)`",
    (ins Fleet_Floats:$moment, Fleet_Number:$epsilon), 1, "`epsilon` custom<Number>($epsilon)">;

def Fleet_RmsPropOp : Fleet_UpdateOp<"rmsprop", "RMSProp; `mean_grad` changes only if `centered`",
    (ins Fleet_Floats:$velocity, Fleet_Floats:$mean_square, Fleet_Floats:$mean_grad,
         Fleet_Number:$rho, Fleet_Number:$epsilon, Fleet_Number:$momentum, UnitAttr:$centered), 3,
    [{`rho` custom<Number>($rho) `epsilon` custom<Number>($epsilon)
      `momentum` custom<Number>($momentum) (`centered` $centered^)?}]>;

def Fleet_WindowSumOp : Fleet_PureOp<"window_sum",
    [Composite, Fleet_Linear, AllTypesMatch<["input", "result"]>]> {
  let summary = "The sum of a value over the steps that one update covers";
  let description = [{
    `fleet-gradient-merge` adds it up in the variable `accumulator`, and defers what uses it to the
    update. Without that pass an update covers one step, and the result is `input`.

    ```mlir
    %tokens = fleet.window_sum %count in "@MERGED_SAMPLES@" : tensor<f32>
    ```
  }];
  let arguments = (ins Fleet_Numbers:$input, StrAttr:$accumulator);
  let results = (outs Fleet_Numbers:$result);
  let format = "$input `in` $accumulator `:` type($input)";
  let extraClassDefinition = [{
    ::llvm::SmallVector<::mlir::Value> $cppClass::decompose(Builder &) { return {getInput()}; }
  }];
}
