// Pointwise arithmetic. An operand of rank 0 applies to every element.

include "ir/base.td"

class Fleet_UnaryOp<string mnemonic, string what, list<Trait> traits = [Differentiable]>
    : Fleet_PureOp<mnemonic, traits # [Fleet_Pointwise, AllTypesMatch<["input", "result"]>]> {
  let summary = what;
  let arguments = (ins Fleet_Floats:$input);
  let results = (outs Fleet_Floats:$result);
  let format = "$input `:` type($input)";
}

// An activation that ir/decompositions.cpp defines. Unless it is `Differentiable`, its derivative
// is that of the decomposition.
class Fleet_ActivationOp<string mnemonic, string what, list<Trait> traits = []>
    : Fleet_UnaryOp<mnemonic, what, traits # [Composite, Fleet_HalfSafe]>;

class Fleet_BinaryOp<string mnemonic, string what, list<Trait> traits, Type operand = Fleet_Numbers,
                     list<Trait> derivative = [Differentiable]>
    : Fleet_PureOp<mnemonic, traits # derivative # [Fleet_Pointwise, Inferred]> {
  let summary = what;
  let description = "- (C1) The operands have one element type and, unless of rank 0, one shape.";
  let arguments = (ins operand:$lhs, operand:$rhs);
  let results = (outs operand:$result);
  let format = "$lhs `,` $rhs `:` custom<TypePair>(type($lhs), type($rhs))";
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::inferReturnTypes(
        ::mlir::MLIRContext *, std::optional<::mlir::Location> loc, Adaptor op,
        ::llvm::SmallVectorImpl<::mlir::Type> &types) {
      return inferPointwise(loc, op.getOperands(), types);
    }
  }];
}

def Fleet_AddOp : Fleet_BinaryOp<"add", "`lhs + rhs`", [Fleet_Linear, Fleet_HalfSafe, Fleet_Cheap]>;
def Fleet_SubOp : Fleet_BinaryOp<"sub", "`lhs - rhs`", [Fleet_Linear, Fleet_HalfSafe, Fleet_Cheap]>;
def Fleet_MulOp : Fleet_BinaryOp<"mul", "`lhs * rhs`", [LinearInSome, Fleet_HalfSafe, Fleet_Cheap]>;
def Fleet_DivOp : Fleet_BinaryOp<"div", "`lhs / rhs`", [LinearInSome, Fleet_HalfSafe], Fleet_Floats>;
def Fleet_PowOp : Fleet_BinaryOp<"pow", "`lhs` to the power of `rhs`", [], Fleet_Floats>;
def Fleet_MaxOp : Fleet_BinaryOp<"max", "`lhs`, or `rhs` if that is larger",
                                 [Fleet_HalfSafe, Fleet_Cheap]>;
def Fleet_MinOp : Fleet_BinaryOp<"min", "`lhs`, or `rhs` if that is smaller",
                                 [Fleet_HalfSafe, Fleet_Cheap]>;

def Fleet_FloorDivOp : Fleet_BinaryOp<"floor_div", "`lhs / rhs` rounded down, or 0 if `rhs` is 0", [],
                                      Fleet_Integers, []>;
def Fleet_AndOp : Fleet_BinaryOp<"and", "The bits that both have", [Fleet_Cheap], Fleet_Integers, []>;
def Fleet_OrOp : Fleet_BinaryOp<"or", "The bits that either has", [Fleet_Cheap], Fleet_Integers, []>;
def Fleet_XorOp : Fleet_BinaryOp<"xor", "The bits that only one has", [Fleet_Cheap], Fleet_Integers, []>;

def Fleet_ExpOp : Fleet_UnaryOp<"exp", "Exponential">;
def Fleet_LogOp : Fleet_UnaryOp<"log", "Natural logarithm">;
def Fleet_SqrtOp : Fleet_UnaryOp<"sqrt", "Square root">;
def Fleet_TanhOp : Fleet_UnaryOp<"tanh", "Hyperbolic tangent", [Differentiable, Fleet_HalfSafe]>;
def Fleet_ErfOp : Fleet_UnaryOp<"erf", "Gauss's error function">;
def Fleet_CosOp : Fleet_UnaryOp<"cos", "Cosine">;
def Fleet_SinOp : Fleet_UnaryOp<"sin", "Sine">;
def Fleet_AtanOp : Fleet_UnaryOp<"atan", "Inverse tangent", [Differentiable, Composite]>;
def Fleet_Expm1Op : Fleet_UnaryOp<"expm1", "`exp(input) - 1`, accurate near 0", [Differentiable, Composite]>;
def Fleet_Log1pOp : Fleet_UnaryOp<"log1p", "`log(1 + input)`, accurate near 0", [Differentiable, Composite]>;
def Fleet_FloorOp : Fleet_UnaryOp<"floor", "Rounds down">;
def Fleet_SignOp : Fleet_UnaryOp<"sign", "-1, 0 or 1", [Differentiable, Composite]>;
def Fleet_ReluOp : Fleet_ActivationOp<"relu", "`max(input, 0)`", [Differentiable]>;
def Fleet_SigmoidOp : Fleet_ActivationOp<"sigmoid", "`1 / (1 + exp(-input))`", [Differentiable]>;

def Fleet_GeluOp : Fleet_ActivationOp<"gelu", "`input` times its normal distribution function",
                                      [Differentiable]> {
  let description = "With `approximate`, that function is Hendrycks and Gimpel's hyperbolic tangent.";
  let arguments = (ins Fleet_Floats:$input, UnitAttr:$approximate);
  let format = "$input (`approximate` $approximate^)? `:` type($input)";
}

def Fleet_MishOp : Fleet_ActivationOp<"mish", "`input * tanh(softplus(input))`"> {
  let description = "Above `threshold`, the softplus is `input` itself.";
  let arguments = (ins Fleet_Floats:$input, Fleet_Number:$threshold);
  let format = "$input `threshold` custom<Number>($threshold) `:` type($input)";
}

def Fleet_CompareOp : Fleet_PureOp<"compare", [Fleet_Pointwise, Fleet_Cheap, Inferred]> {
  let summary = "Compares elements";
  let description = "- (C1) The operands have one element type and, unless of rank 0, one shape.";
  let arguments = (ins Fleet_Predicate:$predicate, Fleet_Numbers:$lhs, Fleet_Numbers:$rhs);
  let results = (outs Fleet_Mask:$result);
  let format =
      "$predicate $lhs `,` $rhs `:` custom<TypePair>(type($lhs), type($rhs))";
}

def Fleet_SelectOp : Fleet_PureOp<"select",
    [Fleet_Pointwise, Differentiable, LinearInSome, Fleet_HalfSafe, Fleet_Cheap, Inferred]> {
  let summary = "`condition ? lhs : rhs`";
  let description = [{
    - (C1) `lhs` and `rhs` have one element type. Operands not of rank 0 have one shape.
  }];
  let arguments = (ins Fleet_Mask:$condition, Fleet_Tensor:$lhs, Fleet_Tensor:$rhs);
  let results = (outs Fleet_Tensor:$result);
  let format = [{
    $condition `,` $lhs `,` $rhs `:` type($condition) `,` custom<TypePair>(type($lhs), type($rhs))
  }];
}

def Fleet_CastOp : Fleet_PureOp<"cast", [Fleet_Pointwise, Differentiable, LinearInSome, Fleet_Cheap]> {
  let summary = "Converts elements to another type";
  let description = [{
    Floats round toward zero to integers, and to the nearest half float.

    - (C1) The shape does not change.
    - (C2) Half floats convert only to and from f32, and bytes only to and from i32.
  }];
  let arguments = (ins Fleet_Stored:$input);
  let results = (outs Fleet_TensorOf<[F32, BF16, F16, I8, I32, I64]>:$result);
  let format = "$input" # signature;
  let hasVerifier = 1;
}
