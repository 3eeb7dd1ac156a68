// The layers of neural networks, and their gradients.

include "ir/base.td"

class Fleet_WindowedOp<string mnemonic, list<Trait> traits = []>
    : Fleet_PureOp<mnemonic, traits # [Fleet_Windowed]> {
  let format = "operands `window` $window" # signature;
}

def Fleet_Conv2dOp : Fleet_WindowedOp<"conv2d",
    [Differentiable, Sharded, Costed, Fleet_Product, Inferred]> {
  let summary = "Two-dimensional convolution";
  let description = [{
    `filter` is [outputs, channels of a group, height, width] in either layout of the images.

    - (C1) `input` has four dimensions, of which the channels are static, and the window fits.
    - (C2) The groups divide the channels and the outputs, and `filter` has the window's size.
    - (C3) Both have one element type.
    - (C4) The window does not use `ceil`.
  }];
  let arguments = (ins Fleet_Reals:$input, Fleet_Reals:$filter, Fleet_WindowAttr:$window);
  let results = (outs Fleet_Reals:$result);
}

def Fleet_Conv2dGradInputOp : Fleet_WindowedOp<"conv2d_grad_input",
    [GradientOfOp, Differentiable, Sharded, Fleet_Product]> {
  let summary = "The gradient of a convolution's input, which is also the transposed convolution";
  let description = "- (C1) Convolving the result with `filter` gives the type of `gradient`.";
  let arguments = (ins Fleet_Reals:$gradient, Fleet_Reals:$filter, Fleet_WindowAttr:$window);
  let results = (outs Fleet_Reals:$result);
  let hasVerifier = 1;
}

def Fleet_Conv2dGradFilterOp : Fleet_WindowedOp<"conv2d_grad_filter",
    [GradientOfOp, Differentiable, Sharded, Fleet_Product]> {
  let summary = "The gradient of a convolution's filter";
  let description = "- (C1) Convolving `input` with the result gives the type of `gradient`.";
  let arguments = (ins Fleet_Reals:$input, Fleet_Reals:$gradient, Fleet_WindowAttr:$window);
  let results = (outs Fleet_Floats:$result);
  let hasVerifier = 1;
}

def Fleet_CudnnConvOp : Fleet_PureOp<"cudnn_conv"> {
  let summary = "A convolution, or one of its gradients, in the form that cuDNN computes";
  let description = [{
    The operands are those of `fleet.conv2d`, `fleet.conv2d_grad_input` or
    `fleet.conv2d_grad_filter`, but the filter is [outputs, height, width, channels].

    - (C1) The images are channels-last, and the shapes are those of a convolution.
    - (C2) The operands and the result have one element type.
  }];
  let arguments = (ins Fleet_ConvResult:$kind, Fleet_Reals:$lhs, Fleet_Reals:$rhs,
                       Fleet_WindowAttr:$window);
  let results = (outs Fleet_Reals:$result);
  let format = "$kind operands `window` $window" # signature;
  let hasVerifier = 1;
}

def Fleet_CublasLinearOp : Fleet_PureOp<"cublas_linear"> {
  let summary = "A matrix product plus a bias for each column, and with `relu` no less than zero";
  let description = "- (C1) The shapes are [m, k], [k, n] and [n], and the result's is [m, n].";
  let arguments = (ins Fleet_Floats:$lhs, Fleet_Floats:$rhs, Fleet_Floats:$bias, UnitAttr:$relu);
  let results = (outs Fleet_Floats:$result);
  let format = "operands (`relu` $relu^)?" # signature;
  let hasVerifier = 1;
}

def Fleet_MaxPoolOp : Fleet_WindowedOp<"max_pool", [Differentiable, Fleet_HalfSafe, Inferred]> {
  let summary = "The largest element of each window, and its first position there";
  let description = [{
    - (C1) `input` has four dimensions, of which the channels are static, and the window fits.
    - (C2) The window is not dilated, is larger than its padding, and has at most 1024 elements.
  }];
  let arguments = (ins Fleet_Floats:$input, Fleet_WindowAttr:$window);
  let results = (outs Fleet_Floats:$output, Fleet_Positions:$positions);
}

def Fleet_MaxPoolGradOp : Fleet_WindowedOp<"max_pool_grad", [GradientOfOp, Fleet_HalfSafe]> {
  let summary = "Returns each window's gradient to the position of its maximum";
  let description = "- (C1) Pooling the result gives the shape of both operands.";
  let arguments = (ins Fleet_Floats:$gradient, Fleet_Positions:$positions,
                       Fleet_WindowAttr:$window);
  let results = (outs Fleet_Floats:$result);
  let hasVerifier = 1;
}

def Fleet_AvgPoolOp : Fleet_WindowedOp<"avg_pool", [Differentiable, Fleet_HalfSafe, Inferred]> {
  let summary = "The mean of each window";
  let description = [{
    With `inclusive`, padding counts as zeros. The constraints are those of `fleet.max_pool`.
  }];
  let arguments = (ins Fleet_Floats:$input, Fleet_WindowAttr:$window, UnitAttr:$inclusive);
  let results = (outs Fleet_Floats:$result);
  let format = "$input `window` $window (`inclusive` $inclusive^)?" # signature;
}

def Fleet_AvgPoolGradOp : Fleet_WindowedOp<"avg_pool_grad", [GradientOfOp, Fleet_HalfSafe]> {
  let summary = "Spreads each window's gradient over its elements";
  let description = "- (C1) Pooling the result gives the shape of `gradient`.";
  let arguments = (ins Fleet_Floats:$gradient, Fleet_WindowAttr:$window, UnitAttr:$inclusive);
  let results = (outs Fleet_Floats:$result);
  let format = "$gradient `window` $window (`inclusive` $inclusive^)?" # signature;
  let hasVerifier = 1;
}

def Fleet_BatchNormOp : Fleet_PureOp<"batch_norm",
    [Differentiable, Composite, Inferred, Fleet_TestModeInterface, Fleet_LocalStatistics,
     Fleet_HalfSafe]> {
  let summary = "Normalises each channel, and returns the new running mean and variance";
  let description = [{
    Training uses the mean and the biased variance of this trainer's samples. With `is_test`, the
    running ones are used and returned unchanged; an empty batch also leaves them.

    - (C1) Dimension 1 of `input` holds the channels. The other operands have a value for each.
  }];
  let arguments = (ins Fleet_Floats:$input, Fleet_Floats:$scale, Fleet_Floats:$bias,
                       Fleet_Floats:$mean, Fleet_Floats:$variance, Fleet_Number:$momentum,
                       Fleet_Number:$epsilon, UnitAttr:$is_test);
  let results = (outs Fleet_Floats:$output, Fleet_Floats:$new_mean, Fleet_Floats:$new_variance);
  let format = [{
    operands `momentum` custom<Number>($momentum) `epsilon` custom<Number>($epsilon)
    (`is_test` $is_test^)? `:` type(operands)
  }];
}

def Fleet_BatchNormGradOp : Fleet_PureOp<"batch_norm_grad",
    [GradientOfOp, Composite, Sharded, Fleet_HalfSafe, Inferred]> {
  let summary = "The gradients of a training batch norm's input, scale and bias";
  let description = "- (C1) `gradient` has `input`'s type, and `scale` a value for each channel.";
  let arguments = (ins Fleet_Floats:$input, Fleet_Floats:$scale, Fleet_Floats:$gradient,
                       Fleet_Number:$epsilon);
  let results = (outs Fleet_Floats:$input_grad, Fleet_Floats:$scale_grad, Fleet_Floats:$bias_grad);
  let format = "operands `epsilon` custom<Number>($epsilon) `:` type(operands)";
}

def Fleet_LayerNormOp : Fleet_PureOp<"layer_norm", [Differentiable, Composite, Sharded,
                                                    AllTypesMatch<["input", "result"]>]> {
  let summary = "Normalises along the last dimension, by its mean and biased variance";
  let description = "- (C1) That dimension is static, and `scale` and `bias` are vectors of its size.";
  let arguments = (ins Fleet_Floats:$input, Fleet_Floats:$scale, Fleet_Floats:$bias,
                       Fleet_Number:$epsilon);
  let results = (outs Fleet_Floats:$result);
  let format = "operands `epsilon` custom<Number>($epsilon)" # signature;
  let hasVerifier = 1;
}

def Fleet_DropoutOp : Fleet_PureOp<"dropout",
    [Differentiable, Composite, Fleet_TestModeInterface, Fleet_HalfSafe,
     AllTypesMatch<["input", "result"]>]> {
  let summary = "Zeroes each element with probability `rate`";
  let description = [{
    The mask depends on `key` and on the element's place in the global batch, not on the padding. With `upscale`,
    training divides by 1 - `rate`; without, testing multiplies by it.

    - (C1) `rate` lies in [0, 1].
  }];
  let arguments = (ins Fleet_Floats:$input, Fleet_IndexScalar:$key, Fleet_Number:$rate,
                       UnitAttr:$upscale, UnitAttr:$is_test);
  let results = (outs Fleet_Floats:$result);
  let format = [{
    $input `,` $key `rate` custom<Number>($rate) (`upscale` $upscale^)? (`is_test` $is_test^)?
    `:` type($input)
  }];
  let hasVerifier = 1;
}

class Fleet_SoftmaxBase<string mnemonic, string what>
    : Fleet_PureOp<mnemonic,
                   [Differentiable, Composite, Sharded, AllTypesMatch<["input", "result"]>]> {
  let summary = what # " along `dim`, by default the last";
  let description = "- (C1) `input` has that dimension.";
  let arguments = (ins Fleet_Floats:$input, OptionalAttr<I64Attr>:$dim);
  let results = (outs Fleet_Floats:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input),
      [{ build($_builder, $_state, input, ::mlir::IntegerAttr()); }]>];
  let format = "$input (`dim` $dim^)? `:` type($input)";
  let extraClassDeclaration = [{
    int64_t getClassDim() { return getDimAttr() ? getDimAttr().getInt() : getType().getRank() - 1; }
  }];
  let hasVerifier = 1;
}

def Fleet_SoftmaxOp : Fleet_SoftmaxBase<"softmax", "Softmax">;
def Fleet_LogSoftmaxOp : Fleet_SoftmaxBase<"log_softmax", "The logarithm of the softmax">;

class Fleet_LabelledOp<string mnemonic, list<Trait> traits = []>
    : Fleet_PureOp<mnemonic, traits # [Composite, Differentiable, Sharded, Inferred]> {
  let description = [{
    The result has the shape of `label`. A sample whose label is -1 gets 0.

    - (C1) `label` has `input`'s shape, but for a last dimension of 1.
  }];
  let arguments = (ins Fleet_Floats:$input, Fleet_Indices:$label);
  let results = (outs Fleet_Floats:$result);
  let format = "operands" # signature;
}

def Fleet_CrossEntropyOp : Fleet_LabelledOp<"cross_entropy"> {
  let summary = "-log of the probability that `input` gives to the label, at most 1e20";
}

def Fleet_SoftmaxCrossEntropyOp : Fleet_LabelledOp<"softmax_cross_entropy"> {
  let summary = "The cross-entropy of the softmax of `input`";
}

def Fleet_InTopKOp : Fleet_LabelledOp<"in_top_k"> {
  let summary = "1 if the label is among the `k` best classes, the first winning a tie; else 0";
  let arguments = (ins Fleet_Floats:$input, Fleet_Indices:$label,
                       ConfinedAttr<I64Attr, [IntPositive]>:$k);
  let format = "operands `k` $k" # signature;
}

def Fleet_ByModeOp : Fleet_PureOp<"by_mode",
    [Fleet_TestModeInterface, Composite, Differentiable, Fleet_Pointwise,
     AllTypesMatch<["training", "testing", "result"]>]> {
  let summary = "`testing` with `is_test`, and otherwise `training`";
  let arguments = (ins Fleet_Floats:$training, Fleet_Floats:$testing, UnitAttr:$is_test);
  let results = (outs Fleet_Floats:$result);
  let format = "$training `,` $testing (`is_test` $is_test^)? `:` type($result)";
}
