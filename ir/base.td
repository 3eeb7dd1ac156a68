// The dialect, with the types, attributes, traits and interfaces that its ops share.

#ifndef FLEET_IR_BASE_TD
#define FLEET_IR_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Fleet_Dialect : Dialect {
  let name = "fleet";
  let summary = "Static training programs, from one model to one program per role";
  let description = [{
    A program is a module with variables, a `@startup` and a `@main`. After `fleet-split-roles`,
    each `fleet.role` has its own.

    ```mlir
    fleet.var parameter @w : tensor<4x1xf32>
    fleet.func @startup {
      %0 = fleet.constant 0.5 : tensor<4x1xf32>
      fleet.write @w, %0 : tensor<4x1xf32>
    }
    fleet.func @main {
      %x = fleet.feed "x" : tensor<?x4xf32>
      %w = fleet.read @w : tensor<4x1xf32>
      %y = fleet.matmul %x, %w : tensor<?x4xf32>, tensor<4x1xf32> -> tensor<?x1xf32>
      fleet.name "y" = %y : tensor<?x1xf32>
    }
    ```

    **Extents.** A size is a sum of products of whole numbers and these, such as `26*batch + 4` or
    `length0 - 1`:

    | Dimension | Counts |
    |---|---|
    | `batch` | The samples of this trainer, in this step |
    | `global_batch` | Those of all trainers |
    | `batch_offset` | Those of the trainers of lower rank |
    | `length0`, `length1`, ... | The positions of this trainer's padded sequences, from 1 to 2^20 |
    | `size0`, `size1`, ... | An input's size that has no padding, such as a height, from 1 to 2^20 |
    | `rank` | The trainers before this one. No type may use it |
    | `floor((size0 + 1)/2)` | An extent over a positive number, rounded down |
    | `min(length0, 512)` | The lesser of two extents |

    A step fails before it computes anything if one of its sizes would be negative, or would be zero
    although it does not count samples.

    **Elements** are `f32`, `i32`, `i64` and `i1`. The types `bf16`, `f16` and `i8`, which is an
    unsigned byte, are for storage: they are cast to `f32` or `i32` for arithmetic, except that
    products take half floats.

    In a tensor type, `?` means `batch`. Other extents are spelled in the encoding, one for each
    `?`, as in `tensor<?x8xf32, "26*batch">`. They are valid if they are spelled as Fleet prints
    them, none is zero, and the tensor has at most 2^40 elements for each sample.

    **Tags.** An op may end with its part of the step (`forward`, the default, `backward`,
    `optimize`, `lr_sched` or `rpc`) and the parameter that it serves, as in `{optimize @w}`. The
    `optimize` and `lr_sched` ops move to the servers that hold that parameter, or to all servers
    if they name none.

    **The module's attributes** are all optional.

    | Attribute | Meaning |
    |---|---|
    | `fleet.version` | The version of the text, which is 2. Text of version 1 is migrated as it is read |
    | `fleet.seed` | The seed of every `fleet.random_key` |
    | `fleet.loss` | The name of the loss |
    | `fleet.accuracy` | The name of a mean over the samples that testing reports |
    | `fleet.auc` | The name of a score for each sample, whose AUC testing reports against the last feed |
    | `fleet.reading` | The reader's `seq_len`, `max_length`, `vocab_size` and `batch_tokens`, each if it has one |
    | `fleet.measures` | More that testing reports. Each has a `name`, a `kind` and the names that it is computed `from`. Those named `loss` replace the test's loss, and add up |
    | `fleet.architecture` | A model's config.json, head and embeddings, as JSON, against which saved weights are checked |
    | `fleet.count` | The name of the number of terms in the loss's mean, if those are not the samples |
    | `fleet.output` | The name of what the model predicts for each sample |
    | `fleet.feeds`, `fleet.fetches` | The names of what a saved inference model takes and gives, in order |
    | `fleet.async` | The trainers do not wait for each other. `fleet-desynchronize` describes it |
    | `fleet.closing_step` | When all trainers have stopped, the job takes one more step, with no samples |
    | `fleet.hierarchical` | All-reduces sum inside each host first |
    | `fleet.mesh` | A `#fleet.mesh`: the named axes along which the trainers divide the model |
    | `fleet.reader` | The format of the files that the program trains on, such as `"idx"` |

    **Reading the syntax below.** C1, C2 and so on are the constraints that an op's verifier checks.

    | Directive | Text |
    |---|---|
    | `custom<Tags>` | The tags, if any, then any other attributes, as `attributes {...}` |
    | `custom<Number>` | A number with a decimal point, or the bits of an f64 in hexadecimal |
    | `custom<Position>` | A whole number, or an extent in quotes |
    | `custom<TypePair>` | Two types, or one if they are equal |
    | `custom<Body>` | Ops in braces |
    | `custom<Payload>` | `("name" = %value : type, ...)`. A `#fleet.payload` may follow each type, as in `as gradient of @w block 0` |
    | `custom<Expected>` | `("name" : type, ...)`, likewise |
  }];
  let cppNamespace = "::fleet::ir";
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
   private:
    void addProgramOps();
    void addMathOps();
    void addTensorOps();
    void addIndexOps();
    void addNetworkOps();
    void addUpdateOps();
    void addDistributedOps();
    void addTableOps();
    void addSequenceOps();
    void addControlOps();
    void addMeshOps();
  }];
}

//===-- Types -------------------------------------------------------------------------------===//

class Fleet_TensorOf<list<Type> elements> : ConfinedType<
    RankedTensorOf<elements>, [CPred<"::fleet::ir::hasValidExtents($_self)">],
    RankedTensorOf<elements>.summary # " with valid extents", "::mlir::RankedTensorType">;

def Fleet_Tensor : Fleet_TensorOf<[F32, BF16, F16, I8, I32, I64, I1]>;
def Fleet_Floats : Fleet_TensorOf<[F32]>;
// Half floats are only stored, moved and multiplied. All other arithmetic is in f32.
def Fleet_Reals : Fleet_TensorOf<[F32, BF16, F16]>;
defvar Fleet_Stored = Fleet_Tensor;
def Fleet_Integers : Fleet_TensorOf<[I32, I64]>;
def Fleet_WideNumbers : Fleet_TensorOf<[F32, I64]>;
def Fleet_Numbers : Fleet_TensorOf<[F32, I32, I64]>;
def Fleet_Indices : Fleet_TensorOf<[I64]>;
def Fleet_Positions : Fleet_TensorOf<[I32]>;
def Fleet_Mask : Fleet_TensorOf<[I1]>;

class Fleet_ScalarOf<Type element> : 0DTensorOf<[element]>,
    BuildableType<"::mlir::RankedTensorType::get({}, " # element.builderCall # ")">;

def Fleet_FloatScalar : Fleet_ScalarOf<F32>;
def Fleet_IndexScalar : Fleet_ScalarOf<I64>;
def Fleet_Condition : Fleet_ScalarOf<I1>;

def Fleet_SparseType : TypeDef<Fleet_Dialect, "Sparse"> {
  let mnemonic = "sparse";
  let summary = "sparse gradient";
  let description = [{
    A few rows of a table whose other rows are zero: a list of row numbers and a row of values for
    each. The list has `capacity` entries. Entries for the same row add up, and row -1 marks an
    unused entry.

    ```mlir
    !fleet.sparse<tensor<1000x8xf32>, "26*batch">
    ```

    - (C1) The table holds f32, and has a static shape of rank 1 or more.
    - (C2) `capacity` is an extent other than 0, spelled as Fleet prints it.
  }];
  let parameters = (ins "::mlir::RankedTensorType":$dense, StringRefParameter<>:$capacity);
  let assemblyFormat = "`<` $dense `,` $capacity `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static SparseType get(::mlir::RankedTensorType dense, const Extent &capacity);
    Extent getEntries() const;
    ::mlir::RankedTensorType getRowsType() const;
    ::mlir::RankedTensorType getValuesType() const;
  }];
}

def Fleet_Gradient : AnyTypeOf<[Fleet_Floats, Fleet_SparseType]>;
def Fleet_Value : AnyTypeOf<[Fleet_Tensor, Fleet_SparseType]>;

//===-- Attributes --------------------------------------------------------------------------===//

class Fleet_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::fleet::ir";
}

def Fleet_OpRole : Fleet_Enum<"OpRole", "part of the training step", [
  I32EnumAttrCase<"Forward", 0, "forward">, I32EnumAttrCase<"Backward", 1, "backward">,
  I32EnumAttrCase<"Optimize", 2, "optimize">, I32EnumAttrCase<"Rpc", 4, "rpc">,
  I32EnumAttrCase<"LrSched", 16, "lr_sched">]>;

def Fleet_VarKind : Fleet_Enum<"VarKind", "kind of variable", [
  I32EnumAttrCase<"Parameter", 0, "parameter">, I32EnumAttrCase<"Buffer", 1, "buffer">,
  I32EnumAttrCase<"State", 2, "state">]>;

def Fleet_Reduction : Fleet_Enum<"Reduction", "way to combine values", [
  I32EnumAttrCase<"Sum", 0, "sum">, I32EnumAttrCase<"Max", 1, "max">]>;

def Fleet_Cumulation : Fleet_Enum<"Cumulation", "way to combine a value with those before it", [
  I32EnumAttrCase<"Sum", 0, "sum">, I32EnumAttrCase<"Product", 1, "product">,
  I32EnumAttrCase<"Max", 2, "max">, I32EnumAttrCase<"LogSumExp", 3, "log_sum_exp">]>;

def Fleet_ConvResult : Fleet_Enum<"ConvResult", "result of a convolution or of its gradients", [
  I32EnumAttrCase<"Output", 0, "output">, I32EnumAttrCase<"InputGrad", 1, "input_grad">,
  I32EnumAttrCase<"FilterGrad", 2, "filter_grad">]>;

def Fleet_Predicate : Fleet_Enum<"Predicate", "comparison", [
  I32EnumAttrCase<"Eq", 0, "eq">, I32EnumAttrCase<"Ne", 1, "ne">, I32EnumAttrCase<"Lt", 2, "lt">,
  I32EnumAttrCase<"Le", 3, "le">, I32EnumAttrCase<"Gt", 4, "gt">, I32EnumAttrCase<"Ge", 5, "ge">]>;

def Fleet_ExtentAttr : ConfinedAttr<StrAttr, [AttrConstraint<
    CPred<"::fleet::ir::Extent::parse(::llvm::cast<::mlir::StringAttr>($_self)).has_value()">,
    "that spells an extent">]>;

def Fleet_Number : TypedAttrBase<F64, "FloatAttr", F64Attr.predicate, "number"> {
  let returnType = "double";
  let convertFromStorage = "$_self.getValueAsDouble()";
}

def Fleet_WindowAttr : AttrDef<Fleet_Dialect, "Window"> {
  let mnemonic = "window";
  let summary = "how a window slides over images";
  let description = [{
    Each list gives the height's value, then the width's. Padding applies to both ends. With
    `ceil`, a last window may hang over the end. Images are NCHW, or NHWC with `channels_last`. A
    convolution cuts its channels and its outputs into `groups`, which do not mix.

    ```mlir
    #fleet.window<size = [3, 3], strides = [2, 2], padding = [1, 1], dilations = [1, 1], ceil = true>
    ```

    - (C1) Each list has two numbers of at most 65536. Only padding may be 0.
    - (C2) There is at least one group.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$size, "::mlir::DenseI64ArrayAttr":$strides,
                        "::mlir::DenseI64ArrayAttr":$padding,
                        "::mlir::DenseI64ArrayAttr":$dilations,
                        DefaultValuedParameter<"bool", "false">:$ceil,
                        DefaultValuedParameter<"bool", "false">:$channels_last,
                        DefaultValuedParameter<"int64_t", "1">:$groups);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    unsigned getChannelDim() const { return getChannelsLast() ? 3 : 1; }
    /// The dimension of the height (axis 0) or the width (axis 1).
    unsigned getSpatialDim(unsigned axis) const { return (getChannelsLast() ? 1 : 2) + axis; }
    /// How many windows fit along `axis` in an image of that size.
    int64_t getOutputSize(unsigned axis, int64_t inputSize) const;
    Extent getOutputExtent(unsigned axis, const Extent &inputSize) const;
  }];
}

def Fleet_RealParameter : DefaultValuedParameter<"Real", "0"> {
  let cppAccessorType = "double";
}

def Fleet_TableAttr : AttrDef<Fleet_Dialect, "Table"> {
  let mnemonic = "table";
  let summary = "makes a variable a column of a table that finds rows by id";
  let description = [{
    Any 64-bit id but -1 may have a row, whatever the first size in the variable's type. All
    variables `of` one name share their ids: a parameter, and the optimizer's state for it. Only
    `fleet.gather` and `fleet.scatter` may use them, and `@startup` does not write them.

    A row is made by the `admit`-th update that has its id. It starts from `mean`, plus uniform or
    `normal` noise of that standard `deviation`. A table with `max_bytes` evicts rows to stay below.

    The rows of a `remote` table are on the servers, and its type is that of the whole.

    ```mlir
    #fleet.table<of = "emb", deviation = 0.01, admit = 3, max_bytes = 1000000000>
    ```

    - (C1) The numbers are finite, `admit` is from 1 to 65535, and only `mean` may be negative.
  }];
  let parameters = (ins StringRefParameter<>:$of, Fleet_RealParameter:$mean,
                        Fleet_RealParameter:$deviation,
                        DefaultValuedParameter<"bool", "false">:$normal,
                        DefaultValuedParameter<"int64_t", "1">:$admit,
                        DefaultValuedParameter<"int64_t", "0">:$max_bytes,
                        DefaultValuedParameter<"bool", "false">:$remote);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// A column whose rows all start from `mean`.
    static TableAttr filled(::mlir::MLIRContext *context, ::llvm::StringRef of, double mean) {
      return get(context, of, mean, 0, false, 1, 0, false);
    }
    TableAttr with(int64_t maxBytes, bool remote) const {
      return get(getContext(), getOf(), getMean(), getDeviation(), getNormal(), getAdmit(), maxBytes,
                 remote);
    }
  }];
}

def Fleet_MeshAxisAttr : AttrDef<Fleet_Dialect, "MeshAxis"> {
  let mnemonic = "axis";
  let summary = "the name and the size of an axis of a mesh";
  let parameters = (ins StringRefParameter<>:$name, "int64_t":$size);
  let assemblyFormat = "`` $name `=` $size";
}

def Fleet_MeshAttr : AttrDef<Fleet_Dialect, "Mesh"> {
  let mnemonic = "mesh";
  let summary = "the trainers as a grid with named axes";
  let description = [{
    Ranks count through the last axis first. An axis that is not listed has size 1.

    | Axis | The trainers along the axis have |
    |---|---|
    | `stages` | Different layers of the model |
    | `data` | Different samples |
    | `sharding` | Different samples, and different parts of each update |
    | `tensor` | Different parts of each product |

    ```mlir
    // Ranks 0 to 5 are the first stage. Ranks 0 and 1 divide the products of the same samples.
    #fleet.mesh<"stages" = 2, "data" = 3, "tensor" = 2>
    ```

    - (C1) The axes are among those of the table, and in its order.
    - (C2) The sizes are positive, and their product is at most 4096.
  }];
  let parameters = (ins ArrayRefParameter<"MeshAxisAttr">:$axes);
  let assemblyFormat = "`<` $axes `>`";
  let genVerifyDecl = 1;
}

def Fleet_CutAttr : AttrDef<Fleet_Dialect, "Cut"> {
  let mnemonic = "cut";
  let summary = "how the ranks of an axis divide a variable";
  let description = [{
    Seen as `[outer, extent, inner]`, the variable is padded with zeros and cut along the middle into
    a `chunk` for each rank of `axis`. A variable's `fleet.cuts` lists its cuts in the order in which
    they were made, and `fleet.whole` is its type before them.

    ```mlir
    #fleet.cut<axis = "tensor", outer = 768, extent = 10, inner = 1, chunk = 4>
    ```

    - (C1) The numbers are positive.
  }];
  let parameters = (ins StringRefParameter<>:$axis, "int64_t":$outer, "int64_t":$extent,
                        "int64_t":$inner, "int64_t":$chunk);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

//===-- Traits and interfaces ---------------------------------------------------------------===//

// Each element of a result depends only on the operands' elements at the same place. An operand
// of rank 0 applies everywhere.
def Fleet_Pointwise : NativeOpTrait<"Pointwise"> { let cppNamespace = "::fleet::ir"; }

// The op has a `window` attribute, and its images are laid out as that says.
def Fleet_Windowed : NativeOpTrait<"Windowed"> { let cppNamespace = "::fleet::ir"; }

// The op exchanges data with other processes.
def Fleet_Communicates : NativeOpTrait<"Communicates"> { let cppNamespace = "::fleet::ir"; }

// The op is linear in all its operands together, as a sum is. `LinearInSome` covers other cases.
def Fleet_Linear : NativeOpTrait<"IsLinear"> { let cppNamespace = "::fleet::ir"; }

// The result holds all the elements of the one operand, and no others.
def Fleet_Rearranges : NativeOpTrait<"Rearranges"> { let cppNamespace = "::fleet::ir"; }

// The op is a matrix product or a convolution. AMP gives it operands of half floats, and tensor
// parallelism divides the parameters that it multiplies.
def Fleet_Product : NativeOpTrait<"IsProduct"> { let cppNamespace = "::fleet::ir"; }

// AMP may store the op's results as half floats, if an operand has that precision already.
def Fleet_HalfSafe : NativeOpTrait<"HalfSafe"> { let cppNamespace = "::fleet::ir"; }

// An element takes about one instruction, so a kernel rather computes it again than loads it.
def Fleet_Cheap : NativeOpTrait<"IsCheap"> { let cppNamespace = "::fleet::ir"; }

// The op's results without samples are statistics of the samples at hand. No pass adds them up
// over trainers or micro-batches.
def Fleet_LocalStatistics : NativeOpTrait<"LocalStatistics"> { let cppNamespace = "::fleet::ir"; }

def Fleet_ShardingRuleInterface : OpInterface<"HasShardingRule"> {
  let cppNamespace = "::fleet::ir";
  let description = [{
    An op that says how the dimensions of its operands and results relate; see
    `ir/sharding_rule.h`. A pointwise op has a rule without this interface.
  }];
  let methods = [InterfaceMethod<"Adds the op's factors to an empty rule.", "void", "addFactors",
                                 (ins "::fleet::ir::ShardingRule &":$rule)>];
}

def Fleet_NarrowableInterface : OpInterface<"Narrowable"> {
  let cppNamespace = "::fleet::ir";
  let description = "An op that can be changed to work on a part of a factor that is not `Plain`.";
  let methods = [InterfaceMethod<"Changes the op, whose types are those of the part already.",
                                 "void", "narrow",
                                 (ins "::fleet::ir::Builder &":$b,
                                      "const ::fleet::ir::FactorPart &":$part)>];
}

def Fleet_LinearInSomeInterface : OpInterface<"LinearInSome"> {
  let cppNamespace = "::fleet::ir";
  let description = "An op that is linear in some operands while the others are fixed.";
  let methods = [InterfaceMethod<"Each group of operands in which the op is linear.",
                                 "::fleet::ir::OperandGroups", "getLinearOperands">];
}

def Fleet_CostInterface : OpInterface<"HasCost"> {
  let cppNamespace = "::fleet::ir";
  let description = "An op that does not take one multiplication for each element of its result.";
  let methods = [InterfaceMethod<"The multiplications for each element of the first result.",
                                 "::fleet::ir::Extent", "getCostPerElement">];
}

def Fleet_GradientInterface : OpInterface<"GradientOfOp"> {
  let cppNamespace = "::fleet::ir";
  let description = "An op that computes gradients of another op, whose settings apply to both.";
  let methods = [InterfaceMethod<"The name of the other op.", "::llvm::StringRef",
                                 "getForwardName">];
}

def Fleet_DifferentiableInterface : OpInterface<"Differentiable"> {
  let cppNamespace = "::fleet::ir";
  let description = [{
    An op with a reverse-mode derivative. A pointwise composite op needs none: `fleet-autodiff`
    then differentiates its decomposition.
  }];
  let methods = [InterfaceMethod<"Gives the operands their share of the results' gradients.",
                                 "void", "differentiate", (ins "::fleet::ir::Pullback &":$pullback)>];
}

def Fleet_CompositeInterface : OpInterface<"Composite"> {
  let cppNamespace = "::fleet::ir";
  let description = "An op that is defined by simpler ones. No back end knows it.";
  let methods = [InterfaceMethod<"Builds the values that replace the results.",
                                 "::llvm::SmallVector<::mlir::Value>", "decompose",
                                 (ins "::fleet::ir::Builder &":$b)>];
}

def Fleet_TestModeInterface : OpInterface<"HasTestMode"> {
  let cppNamespace = "::fleet::ir";
  let description = "An op that acts one way in training and another in testing.";
  let methods = [InterfaceMethod<"", "void", "setIsTest", (ins "bool":$isTest)>];
}

defvar Differentiable = DeclareOpInterfaceMethods<Fleet_DifferentiableInterface>;
defvar Composite = DeclareOpInterfaceMethods<Fleet_CompositeInterface>;
defvar Sharded = DeclareOpInterfaceMethods<Fleet_ShardingRuleInterface>;
defvar Narrowable = DeclareOpInterfaceMethods<Fleet_NarrowableInterface>;
defvar LinearInSome = DeclareOpInterfaceMethods<Fleet_LinearInSomeInterface>;
defvar Costed = DeclareOpInterfaceMethods<Fleet_CostInterface>;
defvar GradientOfOp = DeclareOpInterfaceMethods<Fleet_GradientInterface>;
defvar Inferred = InferTypeOpAdaptor;

//===-- Base classes ------------------------------------------------------------------------===//

class Fleet_Op<string mnemonic, list<Trait> traits = []> : Op<Fleet_Dialect, mnemonic, traits> {
  // Every op's text is its `format`, then its tags, as in `{optimize @fc_0.w_0}`.
  string format = "";
  string signature = " `:` type(operands) `->` type(results)";
  let assemblyFormat = format # " `` custom<Tags>(attr-dict)";
}

class Fleet_PureOp<string mnemonic, list<Trait> traits = []>
    : Fleet_Op<mnemonic, traits # [Pure]>;

#endif  // FLEET_IR_BASE_TD
