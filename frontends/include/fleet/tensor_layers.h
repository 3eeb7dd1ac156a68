#pragma once

// The general operations on tensors, of which the other layers are composed. Any size may be open
// unless a comment says otherwise, and a negative axis counts from the end. Where two open sizes
// must be equal and the compiler cannot tell that they are, each step checks it.

#include "fleet/layers.h"
#include "fleet/size.h"

namespace fleet::layers {

//===-- Sizes -------------------------------------------------------------------------------===//

/// The value that `size` has in each step, as an int64 scalar. In a job, `batch` counts the samples
/// of all trainers.
Variable size_value(const Size &size, Where where = Where::current());
/// The sizes of `x` as an int64 vector.
Variable shape_of(const Variable &x, Where where = Where::current());
/// The elements of a small integer tensor, if the compiler can work them out from constants and
/// sizes. So it is for `shape_of(x)`, and for slices of that and arithmetic on them.
[[nodiscard]] std::optional<SizeList> known_sizes(const Variable &x);

//===-- Making tensors ----------------------------------------------------------------------===//

Variable full(const SizeList &sizes, double value, DType dtype = DType::Float32,
              Where where = Where::current());
/// An int64 tensor in which each element is its own index along `axis`.
Variable iota(const SizeList &sizes, int axis, Where where = Where::current());
/// A tensor that holds a copy of `values`, which becomes a part of the program.
Variable constant(const Tensor &values, Where where = Where::current());
/// random_uniform() draws from [0, 1), and random_normal() with mean 0 and deviation 1. Each step
/// draws again. A sample's numbers do not depend on how a job divides the batch.
Variable random_uniform(const SizeList &sizes, Where where = Where::current());
Variable random_normal(const SizeList &sizes, Where where = Where::current());

//===-- Variables ---------------------------------------------------------------------------===//

/// Creates a variable that keeps its value between steps, is saved with the model, and is not
/// trained. By default its name is like `create_variable_0.w_0`. If the name is that of such a
/// variable, the result is that variable.
Variable create_variable(const Shape &shape, DType dtype, const Initializer &initializer,
                         const std::string &name = {}, Where where = Where::current());
/// Gives a new value to the result of create_variable() or create_parameter(). Later layers, and
/// later steps, see that value. A clone for testing assigns nothing.
void assign(const Variable &variable, const Variable &value, Where where = Where::current());
/// `x`, with no gradient flowing back through the result.
Variable detach(const Variable &x, Where where = Where::current());
/// `training`, or in a clone for testing `testing`. Both are float32, and have one shape.
Variable by_mode(const Variable &training, const Variable &testing, Where where = Where::current());

//===-- Integers and booleans ---------------------------------------------------------------===//
// These broadcast, as the arithmetic operators do.

/// The quotient rounded down, and what then remains, which has the sign of `y`. Both also take
/// floats. An integer that is divided by 0 gives 0.
Variable floor_divide(const Operand &x, const Operand &y);
Variable remainder(const Operand &x, const Operand &y);
/// On booleans, these are the logical operations.
Variable bitwise_and(const Operand &x, const Operand &y);
Variable bitwise_or(const Operand &x, const Operand &y);
Variable bitwise_xor(const Operand &x, const Operand &y);
Variable bitwise_not(const Variable &x, Where where = Where::current());

//===-- Shapes ------------------------------------------------------------------------------===//

/// One of `sizes` may be -1, for what is left.
Variable reshape_to(const Variable &x, const SizeList &sizes, Where where = Where::current());
/// Repeats `x` along new first dimensions and along those of size 1, as NumPy does.
Variable broadcast_to(const Variable &x, const SizeList &sizes, Where where = Where::current());
/// Gives all `inputs` the one shape to which they broadcast.
std::vector<Variable> broadcast_together(const std::vector<Variable> &inputs,
                                         Where where = Where::current());
/// The positions from `begin` up to, but not including, `end` along `axis`. Unlike slice(), it
/// takes open sizes as bounds, and neither clamps them nor counts them from the end.
Variable narrow(const Variable &x, int axis, const Size &begin, const Size &end,
                Where where = Where::current());

//===-- Indexing ----------------------------------------------------------------------------===//
// Positions are int32 or int64. All of these have gradients for their float operands.

/// What a position outside the axis does.
enum class Bounds : std::uint8_t {
  Check,  ///< It stops the step.
  Wrap,   ///< A negative position counts from the end, and any other stops the step.
  Skip,   ///< It reads as zero, or writes nothing.
};
/// How a value that is scattered meets the element in its place, and other values for that place.
/// Under `Assign`, the last one wins.
enum class Combine : std::uint8_t { Assign, Add, Max, Min };

/// NumPy's `take`: the dimensions of `positions` take the place of `axis`.
Variable gather(const Variable &x, const Variable &positions, int axis,
                Bounds bounds = Bounds::Wrap, Where where = Where::current());
/// NumPy's `take_along_axis`: `positions` has the rank of `x`, and their other dimensions
/// broadcast.
Variable gather_along(const Variable &x, const Variable &positions, int axis,
                      Bounds bounds = Bounds::Wrap, Where where = Where::current());
/// `target` with `values` put where gather() would read them. They broadcast to gather()'s shape.
Variable scatter(const Variable &target, const Variable &positions, const Variable &values,
                 int axis, Combine combine = Combine::Assign, Bounds bounds = Bounds::Wrap,
                 Where where = Where::current());
/// `target` with `values` put where gather_along() would read them.
Variable scatter_along(const Variable &target, const Variable &positions, const Variable &values,
                       int axis, Combine combine = Combine::Assign, Bounds bounds = Bounds::Wrap,
                       Where where = Where::current());
/// The rows of `table`, as embedding() finds them in a table of its own, with the width as a new
/// last dimension. `is_sparse` needs a table that is a parameter.
Variable lookup(const Variable &table, const Variable &ids, bool is_sparse = false,
                std::optional<std::int64_t> padding_idx = {}, Where where = Where::current());

//===-- Along an axis -----------------------------------------------------------------------===//

/// The int64 positions that sort `x` along `axis`, or the first `count` of them. Equal elements
/// keep their order, and NaN is the largest number. gather_along() gives the sorted elements.
Variable argsort(const Variable &x, int axis, bool descending = false,
                 const std::optional<Size> &count = {}, Where where = Where::current());

enum class Cumulation : std::uint8_t { Sum, Product, Max, LogSumExp };
/// Combines each element with all before it along `axis`, or with `reverse` all after it. Sums and
/// products of integers are int64.
Variable cumulate(const Variable &x, int axis, Cumulation kind, bool reverse = false,
                  Where where = Where::current());

/// Sums of products in Einstein's notation, as NumPy reads it, such as "bij,bjk->bik".
Variable einsum(const std::string &equation, const std::vector<Variable> &operands,
                Where where = Where::current());

//===-- Windows -----------------------------------------------------------------------------===//
// Inputs are [batch, channels, ...] with 1, 2 or 3 further dimensions, and each list has a number
// for each of those. An empty list means ones, or for a padding zeros.

struct ConvolutionOptions {
  Shape strides;
  Shape padding_before, padding_after;
  Shape dilations;
  std::int64_t groups = 1;
};
/// `filter` is [outputs, channels / groups, ...].
Variable convolution(const Variable &x, const Variable &filter,
                     const ConvolutionOptions &options = {}, Where where = Where::current());
/// The gradient, with respect to its input, of a convolution() with these options. `filter` is
/// [channels, outputs / groups, ...]. The result grows at its ends by `output_padding`.
Variable transposed_convolution(const Variable &x, const Variable &filter,
                                const ConvolutionOptions &options = {},
                                const Shape &output_padding = {}, Where where = Where::current());

struct PoolOptions {
  Shape strides;
  Shape padding;           ///< For both ends.
  bool ceil_mode = false;  ///< A last window may hang over the end.
  bool exclusive = true;   ///< Averages leave the padding out.
};
/// A window that is larger than the padded input covers all of it.
Variable pool(const Variable &x, PoolType type, const Shape &window,
              const PoolOptions &options = {}, Where where = Where::current());

//===-- Norms and attention -----------------------------------------------------------------===//

/// batch_norm() with given parameters. Unless `is_test`, it assigns to `mean` and `variance`, which
/// come from create_variable() or create_parameter().
Variable normalize_batch(const Variable &x, const Variable &scale, const Variable &bias,
                         const Variable &mean, const Variable &variance, double momentum,
                         double epsilon, bool is_test, Where where = Where::current());
/// layer_norm() with given parameters, along the last dimension.
Variable normalize_rows(const Variable &x, const std::optional<Variable> &scale,
                        const std::optional<Variable> &bias, double epsilon,
                        Where where = Where::current());

/// softmax(queries × keysᵀ × scale + bias) × values, for each head. The three, and the result, are
/// [batch, positions, heads, features]. Keys and values may have fewer heads, each of which then
/// serves a run of the queries' heads. `mask` broadcasts to [batch, heads, queries, keys]. If it is
/// bool, a query sees the keys where it is true, and one that sees none gives zeros. Otherwise it
/// is the bias. `scale` is by default 1 / √features.
Variable attend(const Variable &queries, const Variable &keys, const Variable &values,
                const std::optional<Variable> &mask = {}, bool causal = false,
                double dropout_rate = 0, std::optional<double> scale = {},
                Where where = Where::current());

}  // namespace fleet::layers
