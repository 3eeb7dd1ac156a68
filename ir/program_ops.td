// The structure of a program: variables, functions, names, control flow and compiled kernels.

include "ir/facts.td"

def Fleet_VarOp : Fleet_Op<"var", [Symbol, ParentOneOf<["::mlir::ModuleOp", "RoleOp"]>]> {
  let summary = "Declares a variable, which keeps its value between steps";
  let description = [{
    A `parameter` is trained. A `buffer` belongs to the model but is not trained, like a running
    mean. `state` belongs to the training, like a momentum, and is not saved with the model.
    A parameter's `rate` multiplies the learning rate, and its `regularizer` overrides the
    optimizer's.

    ```mlir
    fleet.var parameter @fc_0.w_0 : tensor<800x10xf32> rate 0.5
    fleet.var state @learning_rate_0 : tensor<f32> purpose learning_rate
    fleet.var parameter @fc_0.w_0.block1 : tensor<400x10xf32> block 1 of "fc_0.w_0"
    ```

    When servers divide a parameter, each server's copy of the parameter and of its optimizer's
    state says which `block` of which variable it is. State that passes or checkpoints treat
    specially has a `purpose`:

    | Purpose | The variable holds |
    |---|---|
    | `learning_rate` | A learning rate, constant or scheduled |
    | `step_counter` | The steps that a schedule has counted |
    | `epoch_counter` | The epochs that a scheduler outside the program has counted |
    | `window_sum` | A sum over the steps of gradient merge's open window |
    | `window_steps` | The number of those steps |
    | `micro_batch_sum` | A sum over the micro-batches of one step, which no later step needs |
    | `last_served` | The servers' values as a trainer last got them, for geo or DC-ASGD. No checkpoint has them |

    - (C1) The shape is static.
    - (C2) A parameter holds f32.
    - (C3) A column of a `table` is a matrix of f32.
    - (C4) Only state has a `purpose`.
    - (C5) A block has both its number and the name of the whole.
  }];
  let arguments = (ins Fleet_VarKind:$kind, SymbolNameAttr:$sym_name,
                       TypeAttrOf<Fleet_Tensor>:$type, OptionalAttr<Fleet_Number>:$rate,
                       OptionalAttr<DictionaryAttr>:$regularizer,
                       OptionalAttr<Fleet_TableAttr>:$table, OptionalAttr<Fleet_Purpose>:$purpose,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$block_number,
                       OptionalAttr<StrAttr>:$block_of);
  let builders = [OpBuilder<(ins "VarKind":$kind, "::llvm::StringRef":$name,
                                 "::mlir::RankedTensorType":$type, "::mlir::FloatAttr":$rate,
                                 "::mlir::DictionaryAttr":$regularizer,
                                 CArg<"TableAttr", "{}">:$table),
      [{ build($_builder, $_state, kind, name, type, rate, regularizer, table, PurposeAttr(),
               ::mlir::IntegerAttr(), ::mlir::StringAttr()); }]>];
  let format = [{
    $kind $sym_name `:` $type (`rate` custom<Number>($rate)^)? (`regularizer` $regularizer^)?
    (`table` $table^)? (`purpose` $purpose^)? (`block` $block_number^ `of` $block_of)?
  }];
  let extraClassDeclaration = [{
    /// The name of the variable of which this one is a block, or else this one's own name.
    ::llvm::StringRef getWholeName() { return getBlockOf().value_or(getName()); }
    void makeBlockOf(::llvm::StringRef whole, uint64_t number) {
      setBlockOf(whole);
      setBlockNumber(number);
    }
    /// Whether gradient merge keeps its open window in this variable.
    bool isOfWindow() {
      return getPurpose() == Purpose::WindowSum || getPurpose() == Purpose::WindowSteps;
    }
  }];
  let hasVerifier = 1;
}

def Fleet_FuncOp : Fleet_Op<"func", [Symbol, IsolatedFromAbove, NoTerminator, SingleBlock,
    NoRegionArguments, ParentOneOf<["::mlir::ModuleOp", "RoleOp"]>]> {
  let summary = "A part of the program that can be run";
  let description = [{
    `@startup` runs once and initialises the variables. `@main` runs once per step.

    The roles of an asynchronous job have further functions, which the runtime calls between steps:

    | Function | Role | Runs | Feeds |
    |---|---|---|---|
    | `@reply` | Server | After each message of a trainer. Its one `fleet.send` goes to that trainer alone | Under DC-ASGD, that trainer's rank |
    | `@on_reply_K` | Trainer | On the latest reply of server `K` | Under geo, whether the trainer keeps its unsent changes |
    | `@exchange` | Trainer, under geo | Every `geo_steps` steps. A server's `@main` receives what it sends | Under each table's name, the ids of the updated rows, padded with -1 |

    - (C1) The name is one of these.
    - (C2) The function holds only ops of this dialect.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let format = "$sym_name custom<Body>($region)";
  let hasVerifier = 1;
}

def Fleet_RoleOp : Fleet_Op<"role", [Symbol, SymbolTable, IsolatedFromAbove, NoTerminator,
    SingleBlock, NoRegionArguments, HasParent<"::mlir::ModuleOp">]> {
  let summary = "The variables and functions of some of a job's processes";
  let description = [{
    Ranks `begin` up to, but not including, `end` of `group` all run this one program.

    ```mlir
    fleet.role @server1 of @servers ranks 1 to 2 { ... }
    ```

    - (C1) `group` is declared, and has these ranks.
    - (C2) The role has a `@startup` and a `@main`.
    - (C3) It holds only variables and functions.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, FlatSymbolRefAttr:$group, I64Attr:$begin,
                       I64Attr:$end);
  let regions = (region SizedRegion<1>:$region);
  let format = "$sym_name `of` $group `ranks` $begin `to` $end custom<Body>($region)";
  let hasVerifier = 1;
}

def Fleet_GroupOp : Fleet_Op<"group", [Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "Declares the processes of one kind, or an axis of the trainers";
  let description = [{
    With a `stride`, each trainer is in a group of its own: those `size` trainers, `stride` ranks
    apart, among which it is number `rank / stride % size`.

    ```mlir
    fleet.group @trainers size 8
    fleet.group @sharding size 2 stride 2  // Ranks 0 and 2, 1 and 3, 4 and 6, and 5 and 7.
    ```

    In an asynchronous job, only the devices of one trainer share a batch and step together.
    `lockstep` is their number, and a collective over the group covers only those ranks.

    ```mlir
    fleet.group @trainers size 6 lockstep 2  // Three trainers with two devices each.
    ```

    - (C1) The name is `trainers` or `servers` unless there is a stride.
    - (C2) Only `@trainers` has a `lockstep`, which divides its size.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, ConfinedAttr<I64Attr, [IntPositive]>:$size,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$stride,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$lockstep);
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name, "uint64_t":$size,
                                 CArg<"::mlir::IntegerAttr", "{}">:$stride),
      [{ build($_builder, $_state, name, size, stride, ::mlir::IntegerAttr()); }]>];
  let format = "$sym_name `size` $size (`stride` $stride^)? (`lockstep` $lockstep^)?";
  let extraClassDeclaration = [{
    /// The number of ranks that share a batch.
    uint64_t getLockstepSize() { return getLockstep().value_or(getSize()); }
  }];
  let hasVerifier = 1;
}

def Fleet_ReadOp : Fleet_Op<"read", [MemoryEffects<[MemRead]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The value that a variable has now";
  let description = "- (C1) The variable is declared with this type.";
  let arguments = (ins FlatSymbolRefAttr:$var);
  let results = (outs Fleet_Tensor:$result);
  let format = "$var `:` type($result)";
}

def Fleet_WriteOp : Fleet_Op<"write", [MemoryEffects<[MemWrite]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Gives a variable a new value";
  let description = [{
    Values that were read before keep theirs. The plan updates in place wherever that holds.

    - (C1) The variable is declared with this type.
  }];
  let arguments = (ins FlatSymbolRefAttr:$var, Fleet_Tensor:$value);
  let format = "$var `,` $value `:` type($value)";
}

def Fleet_FeedOp : Fleet_Op<"feed", [HasParent<"FuncOp">]> {
  let summary = "An input that the caller gives at each step";
  let description = [{
    A reader's slots go to the feeds in the order of these ops. A `ragged` feed has a list of ids
    for each sample, padded with -1.

    - (C1) Each dimension is static, a length or an open size. The first may also be `batch`.
    - (C2) A ragged feed is a matrix of i64.
  }];
  let arguments = (ins StrAttr:$label, UnitAttr:$ragged);
  let results = (outs Fleet_Tensor:$result);
  let format = "$label (`ragged` $ragged^)? `:` type($result)";
  let hasVerifier = 1;
}

def Fleet_NameOp : Fleet_Op<"name"> {
  let summary = "Names a value, so that it can be fetched";
  let description = [{
    With `stop_gradient`, no gradient flows back through the value. With `clip_error`, its
    gradient is clamped first. Compiling keeps only the names that the caller fetches.
    `gradient_of` marks the finished gradient of a parameter. `part_of` marks this trainer's part of
    a value that tensor parallelism divides, and gives the name that the whole had.

    ```mlir
    fleet.name "fc_0.tmp_1" = %4 : tensor<?x10xf32> clip_error [-0.1, 0.1]
    fleet.name "w@GRAD" = %9 : tensor<4xf32> gradient_of @w
    ```

    - (C1) `clip_error` is a minimum and a maximum, in that order.
  }];
  let arguments = (ins StrAttr:$label, Fleet_Value:$value, UnitAttr:$stop_gradient,
                       OptionalAttr<DenseF64ArrayAttr>:$clip_error,
                       OptionalAttr<FlatSymbolRefAttr>:$gradient_of, OptionalAttr<StrAttr>:$part_of);
  let builders = [OpBuilder<(ins "::llvm::StringRef":$label, "::mlir::Value":$value,
                                 CArg<"bool", "false">:$stopGradient,
                                 CArg<"::mlir::DenseF64ArrayAttr", "{}">:$clipError),
      [{ build($_builder, $_state, label, value, stopGradient, clipError,
               ::mlir::FlatSymbolRefAttr(), ::mlir::StringAttr()); }]>];
  let format = [{
    $label `=` $value `:` type($value) (`stop_gradient` $stop_gradient^)?
    (`clip_error` $clip_error^)? (`gradient_of` $gradient_of^)? (`part_of` $part_of^)?
  }];
  let hasVerifier = 1;
}

def Fleet_MinimizeOp : Fleet_Op<"minimize", [HasParent<"FuncOp">]> {
  let summary = "Asks for a loss to be minimized, and says how";
  let description = [{
    `fleet-autodiff` and `fleet-apply-optimizer` replace it. See the latter for the settings. A
    program has one such op, whose settings may list further optimizers and name their losses.

    ```mlir
    fleet.minimize %loss with {optimizer = {kind = "sgd"}, schedule = {kind = "constant", rate = 0.1}}
    ```
  }];
  let arguments = (ins Fleet_FloatScalar:$loss, DictionaryAttr:$settings);
  let format = "$loss `with` $settings";
}

def Fleet_GradOp : Fleet_Op<"grad", [HasParent<"FuncOp">,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Marks the finished gradient of a parameter";
  let description = [{
    With `mean`, it is the gradient of only one of the means that `fleet-find-means` has named.

    - (C1) The variable is declared with the gradient's dense type.
  }];
  let arguments = (ins FlatSymbolRefAttr:$var, Fleet_Gradient:$value, OptionalAttr<I64Attr>:$mean);
  let builders = [OpBuilder<(ins "::llvm::StringRef":$var, "::mlir::Value":$value),
      [{ build($_builder, $_state, var, value, ::mlir::IntegerAttr()); }]>];
  let format = "$var `=` $value (`of` `mean` $mean^)? `:` qualified(type($value))";
}

def Fleet_YieldOp : Fleet_PureOp<"yield", [Terminator,
    ParentOneOf<["IfOp", "KernelOp", "ScanOp", "WhileOp", "CustomGradientOp"]>]> {
  let summary = "Ends a region with the results of its op";
  let description = "- (C1) The values have the types of those results, unless the op says otherwise.";
  let arguments = (ins Variadic<Fleet_Stored>:$values);
  let format = "($values^ `:` type($values))?";
  let hasVerifier = 1;
}

def Fleet_IfOp : Fleet_Op<"if", [RecursiveMemoryEffects, NoRegionArguments, SingleBlock]> {
  let summary = "Runs one of two regions";
  let description = [{
    ```mlir
    %rate = fleet.if %early -> tensor<f32> {
      fleet.yield %high : tensor<f32>
    } else {
      fleet.yield %low : tensor<f32>
    }
    ```

    - (C1) Both regions end with `fleet.yield`.
  }];
  let arguments = (ins Fleet_Condition:$condition);
  let results = (outs Variadic<Fleet_Stored>:$outputs);
  let regions = (region SizedRegion<1>:$then_region, SizedRegion<1>:$else_region);
  let format = "$condition (`->` type($outputs)^)? $then_region `else` $else_region";
  let hasVerifier = 1;
}

def Fleet_KernelOp : Fleet_PureOp<"kernel", [NoRegionArguments, SingleBlock]> {
  let summary = "Ops that run as one loop nest";
  let description = [{
    `fleet-fuse` makes these. Only the yielded values reach memory.

    - (C1) The region ends with `fleet.yield`.
    - (C2) There is a result, and the region's ops have neither effects nor regions.
  }];
  let results = (outs Variadic<Fleet_Stored>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let format = "`->` type($outputs) $region";
  let hasVerifier = 1;
}

def Fleet_LaunchOp : Fleet_PureOp<"launch"> {
  let summary = "Calls a generated kernel";
  let description = [{
    The kernel is a function in `module @kernels`. It takes the operands' buffers, then the
    results'. `sizes` gives their dynamic extents in order, then the kernel's index arguments.
    The runtime may cut `range`, the outermost loop, into parts for its threads; `work` estimates
    the whole cost in elements. `stores` has an entry for each result:

    | Entry | Meaning |
    |---|---|
    | A list of operand numbers | Every element is written. The result may overwrite any of these operands |
    | An operand number | The result is this operand with some elements changed |
    | `"sum"` or `"max"` | Each part adds into a copy of its own, and the runtime combines them |

    With a `call_limit` attribute, a part calls the kernel for at most so many iterations at a time,
    and adds up the calls' sums of floats in f64.

    On a GPU, `range` counts the items that threads compute apart and `work` the terms of each
    item's sums. A `grid` attribute then holds the fields of the plan's `Grid`.

    For profiles, a `flops` attribute may hold an extent: the operations on floats.

    - (C1) `stores` has a valid entry for each result.
  }];
  let arguments = (ins SymbolRefAttr:$kernel, Variadic<Fleet_Stored>:$inputs,
                       TypedArrayAttrBase<Fleet_ExtentAttr, "extents">:$sizes,
                       Fleet_ExtentAttr:$range, Fleet_ExtentAttr:$work, ArrayAttr:$stores);
  let results = (outs Variadic<Fleet_Stored>:$outputs);
  let format = [{
    $kernel `(` $inputs `)` `sizes` $sizes `range` $range `work` $work `stores` $stores
    `:` functional-type($inputs, $outputs)
  }];
  let hasVerifier = 1;
}
