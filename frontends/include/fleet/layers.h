#pragma once

// The layers of a model. Each adds to the default main program, and has Paddle's defaults. A layer
// that does not fit its inputs throws a CompileError that names the caller's line, and adds
// nothing.

#include <functional>
#include <optional>
#include <vector>

#include "fleet/elementwise.h"
#include "fleet/param_attr.h"
#include "fleet/program.h"

namespace fleet {

/// A variable or a number, and the line on which an operator uses it.
struct Operand {
  Operand(Variable variable, Where where = Where::current())
      : variable(std::move(variable)), where(where) {}
  Operand(double number, Where where = Where::current()) : number(number), where(where) {}

  std::optional<Variable> variable;
  double number = 0;
  Where where;
};

// The arithmetic operators broadcast as NumPy does.
Variable operator+(const Operand &x, const Operand &y);
Variable operator-(const Operand &x, const Operand &y);
Variable operator*(const Operand &x, const Operand &y);
Variable operator/(const Operand &x, const Operand &y);
Variable operator-(const Operand &x);

/// The activation that a layer applies to its result, with the default settings. Every op of
/// fleet/elementwise.h has an enumerator, such as `Relu`, `Sigmoid`, `Tanh` and `Gelu`.
enum class Act : std::uint8_t {
  None,
  LeakyRelu,
  Softmax,
#define FLEET_ENUMERATOR(name, Name, ...) Name,
  FLEET_ELEMENTWISE_OPS(FLEET_ENUMERATOR, FLEET_ENUMERATOR)
#undef FLEET_ENUMERATOR
};

namespace layers {

//===-- Inputs and parameters ---------------------------------------------------------------===//

/// Declares an input. `shape` is the shape of one sample, unless it begins with -1 for the batch.
Variable data(const std::string &name, const Shape &shape, DType dtype = DType::Float32,
              Where where = Where::current());

/// Declares an input with a list of up to `max_length` ids for each sample: int64
/// [batch, max_length], with -1 after a list's end.
Variable ragged_data(const std::string &name, std::int64_t max_length,
                     Where where = Where::current());

struct SequenceDataOptions {
  Shape shape;  ///< The shape of one position.
  DType dtype = DType::Int64;
  /// Another `sequence_data` input, which is always fed the same length as this input.
  std::optional<Variable> like;
};
/// Declares an input of [batch, length, ...], whose length may change from step to step with no new
/// compile. Ids are padded with -1, as for `ragged_data`.
Variable sequence_data(const std::string &name, const SequenceDataOptions &options = {},
                       Where where = Where::current());

/// Declares an input of exactly `shape`, in which -1 is a size that may change from step to step.
/// If `is_batched`, the first size is the batch. Such sizes have no padding, and in a job each
/// trainer has its own.
Variable open_data(const std::string &name, const Shape &shape, DType dtype = DType::Float32,
                   bool is_batched = true, Where where = Where::current());

/// Creates a parameter that belongs to no layer, by default with Xavier's initial values.
Variable create_parameter(const Shape &shape, const ParamAttr &attr = {},
                          Where where = Where::current());

/// Returns a tensor that is filled with `value`. In `shape`, -1 stands for the batch.
Variable fill_constant(const Shape &shape, double value, DType dtype = DType::Float32,
                       Where where = Where::current());

/// Returns an int64 tensor in the shape of `like`, in which each element is its own index along
/// `axis`.
Variable positions(const Variable &like, int axis, Where where = Where::current());

//===-- Networks ----------------------------------------------------------------------------===//

struct FcOptions {
  Act act = Act::None;
  int num_flatten_dims = 1;  ///< The dimensions from this one on are the features. -1 is the last.
  /// With several inputs, the weight's name gets the suffixes `_0`, `_1`, ...
  ParamAttr param_attr;
  std::optional<ParamAttr> bias_attr = ParamAttr();  ///< `std::nullopt` for no bias.
  bool transpose_weight =
      false;  ///< The weight is [size, features], as PyTorch and embeddings store it.
};
/// input × weight + bias. The weight is [features, size].
Variable fc(const Variable &input, std::int64_t size, const FcOptions &options = {},
            Where where = Where::current());
/// A fully connected layer of several inputs. Each input has a weight of its own, and the products
/// are summed.
Variable fc(const std::vector<Variable> &inputs, std::int64_t size, const FcOptions &options = {},
            Where where = Where::current());

/// One number for both directions, or `{height, width}`.
struct Size2d {
  Size2d(std::int64_t both) : height(both), width(both) {}
  Size2d(std::int64_t height, std::int64_t width) : height(height), width(width) {}

  std::int64_t height, width;
};

struct Conv2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  Act act = Act::None;
  ParamAttr param_attr;
  std::optional<ParamAttr> bias_attr = ParamAttr();  ///< `std::nullopt` for no bias.
  /// With as many groups as there are channels, the convolution is depthwise.
  std::int64_t groups = 1;
};
/// Images are [batch, channels, height, width]; the filter is [num_filters, channels / groups,
/// height, width].
Variable conv2d(const Variable &input, std::int64_t num_filters, Size2d filter_size,
                const Conv2dOptions &options = {}, Where where = Where::current());

enum class PoolType : std::uint8_t { Max, Avg };

struct Pool2dOptions {
  Size2d pool_size = 1;
  PoolType pool_type = PoolType::Max;
  Size2d pool_stride = 1;
  Size2d pool_padding = 0;
  bool global_pooling = false;  ///< The window is the whole image, whatever `pool_size` says.
  bool ceil_mode = false;
  bool exclusive = true;  ///< Averages leave the padding out.
};

Variable pool2d(const Variable &input, const Pool2dOptions &options,
                Where where = Where::current());

struct BatchNormOptions {
  Act act = Act::None;
  bool is_test = false;
  double momentum = 0.9;
  double epsilon = 1e-5;
  ParamAttr param_attr;
  ParamAttr bias_attr;
  std::string moving_mean_name;
  std::string moving_variance_name;
};

/// Normalises each channel, which is dimension 1, over the samples of all trainers. An asynchronous
/// job uses only each trainer's own samples, and a strategy whose `sync_batch_norm` is false uses
/// only each device's samples.
Variable batch_norm(const Variable &input, const BatchNormOptions &options = {},
                    Where where = Where::current());

struct LayerNormOptions {
  double epsilon = 1e-5;
  ParamAttr param_attr;
  ParamAttr bias_attr;
};
/// Normalises along the last dimension.
Variable layer_norm(const Variable &input, const LayerNormOptions &options = {},
                    Where where = Where::current());

struct EmbeddingOptions {
  bool is_sparse = false;  ///< The gradient holds only the rows that were looked up.
  /// Makes the table sparse, and lets any id but -1 have a row, which is made at its first update.
  /// The number of rows in `size` then only scales Xavier's and MSRA's initial values.
  bool is_distributed = false;
  /// This row reads as zeros and is not trained. A negative one counts from the end.
  std::optional<std::int64_t> padding_idx;
  ParamAttr param_attr;
  /// With `is_distributed`: an id reads as zeros, and has no row, until it has occurred in this
  /// many updates.
  int admit_after = 1;
  /// With `is_distributed`: rows that have not been updated lately are dropped to keep the table
  /// and its optimizer's state below this many bytes, over all servers. Zero means no limit.
  std::int64_t max_bytes = 0;
};

/// Looks up int64 ids in a table of `size`, which is {rows, width}. If the last dimension of `ids`
/// has size 1 and is not a ragged list, the width replaces it. Otherwise the width is added as a
/// new last dimension.
Variable embedding(const Variable &ids, const Shape &size, const EmbeddingOptions &options = {},
                   Where where = Where::current());

enum class SequencePool : std::uint8_t { Sum, Average, Sqrt, Max, First, Last };

/// Pools [batch, length, ...] over each sample's list, whose length comes from the `ragged_data` or
/// `sequence_data` that `input` was computed from. `Sqrt` is the sum divided by the square root of
/// the length. An empty list gives zeros.
Variable sequence_pool(const Variable &input, SequencePool pool_type,
                       Where where = Where::current());

struct DropoutOptions {
  bool is_test = false;
  /// If true, training divides the kept values by 1 - `dropout_prob`. If false, testing multiplies
  /// all values by 1 - `dropout_prob`.
  bool upscale_in_train = false;
};

Variable dropout(const Variable &x, double dropout_prob, const DropoutOptions &options = {},
                 Where where = Where::current());

//===-- Trees -------------------------------------------------------------------------------===//
// The tree layers read variables that `Tree::set_in` fills. All their results are int64.

struct TdmSamples {
  Variable nodes;   ///< [batch, samples], one layer after another.
  Variable labels;  ///< 1 for the nodes of the item's own path.
  Variable mask;    ///< 0 where the item's path has ended. The node and the label are 0 there too.
};

/// For each of `items` [batch, 1] and each layer of the tree, returns the node on the item's path,
/// and then distinct other nodes as negative samples.
TdmSamples tdm_sampler(const Variable &items, const std::vector<std::int64_t> &neg_samples_num_list,
                       const std::vector<std::int64_t> &layer_node_num_list,
                       std::int64_t leaf_node_num, bool output_positive = true,
                       Where where = Where::current());

struct TdmChildren {
  /// The nodes' children, in a new dimension of size `child_nums`, padded with 0. Node 0 has none.
  Variable children;
  Variable leaf_mask;  ///< 1 for the children that have no children of their own.
};

TdmChildren tdm_child(const Variable &nodes, std::int64_t node_nums, std::int64_t child_nums,
                      Where where = Where::current());

//===-- Activations and arithmetic ----------------------------------------------------------===//

// relu(x), tanh(x), exp(x), gelu(x, approximate) and the rest of fleet/elementwise.h.
#define FLEET_PLAIN(name, Name) Variable name(const Variable &x, Where where = Where::current());
#define FLEET_WITH(name, Name, Type, setting, usual) \
  Variable name(const Variable &x, Type setting = (usual), Where where = Where::current());
FLEET_ELEMENTWISE_OPS(FLEET_PLAIN, FLEET_WITH)
#undef FLEET_PLAIN
#undef FLEET_WITH

Variable leaky_relu(const Variable &x, double alpha = 0.02, Where where = Where::current());
Variable square(const Variable &x, Where where = Where::current());
Variable abs(const Variable &x, Where where = Where::current());
/// softmax() and log_softmax() work along the last dimension.
Variable softmax(const Variable &x, Where where = Where::current());
Variable log_softmax(const Variable &x, Where where = Where::current());
Variable softmax_along(const Variable &x, int axis, Where where = Where::current());
Variable log_softmax_along(const Variable &x, int axis, Where where = Where::current());

struct ElementwiseOptions {
  /// The dimension of `x` at which the dimensions of `y` begin. By default, the last dimensions of
  /// both line up.
  int axis = -1;
  Act act = Act::None;
};

Variable elementwise_add(const Operand &x, const Operand &y,
                         const ElementwiseOptions &options = {});
Variable elementwise_sub(const Operand &x, const Operand &y,
                         const ElementwiseOptions &options = {});
Variable elementwise_mul(const Operand &x, const Operand &y,
                         const ElementwiseOptions &options = {});
Variable elementwise_div(const Operand &x, const Operand &y,
                         const ElementwiseOptions &options = {});
Variable elementwise_max(const Operand &x, const Operand &y,
                         const ElementwiseOptions &options = {});
Variable elementwise_min(const Operand &x, const Operand &y,
                         const ElementwiseOptions &options = {});
Variable elementwise_pow(const Operand &x, const Operand &y,
                         const ElementwiseOptions &options = {});

Variable less_than(const Operand &x, const Operand &y);
Variable greater_than(const Operand &x, const Operand &y);
Variable less_equal(const Operand &x, const Operand &y);
Variable greater_equal(const Operand &x, const Operand &y);
Variable not_equal(const Operand &x, const Operand &y);
Variable equal(const Operand &x, const Operand &y);
/// Returns `x` where `condition` holds, and `y` elsewhere.
Variable where(const Operand &condition, const Operand &x, const Operand &y);
Variable cast(const Variable &x, DType dtype, Where where = Where::current());

struct MatmulOptions {
  bool transpose_x = false;
  bool transpose_y = false;
};

/// NumPy's `matmul`: the product of two matrices or vectors, or of stacks of matrices, which
/// broadcast.
Variable matmul(const Variable &x, const Variable &y, const MatmulOptions &options = {},
                Where where = Where::current());

//===-- Shapes and reductions ---------------------------------------------------------------===//
// A negative dimension counts from the end.

/// Joins `inputs` along `axis`.
Variable concat(const std::vector<Variable> &inputs, int axis = 0, Where where = Where::current());
/// In `shape`, 0 keeps the input's size, and one -1 takes what is left.
Variable reshape(const Variable &x, const Shape &shape, Where where = Where::current());
/// Adds a dimension of size 1, which becomes `axis`.
Variable unsqueeze(const Variable &x, int axis, Where where = Where::current());
/// Repeats each sample `times` in a row, as the hypotheses of a beam search need it.
Variable repeat_samples(const Variable &x, std::int64_t times, Where where = Where::current());
Variable transpose(const Variable &x, const std::vector<int> &perm, Where where = Where::current());
/// Returns the positions `start` up to, but not including, `end` along `axis`. As in Python, a
/// negative bound counts from the end, and one beyond the axis stops there.
Variable slice(const Variable &x, int axis, std::int64_t start, std::int64_t end,
               Where where = Where::current());

/// Picks along dimension 1 of `x`, by int64 `positions` [batch, count]. A position of -1 gives
/// zeros, and any other position that `x` lacks stops the step.
Variable take(const Variable &x, const Variable &positions, Where where = Where::current());

struct TopK {
  Variable values, indices;
};
/// Returns the `k` largest elements along the last dimension, in falling order. The first of equal
/// elements wins a tie.
TopK topk(const Variable &x, std::int64_t k, Where where = Where::current());

struct ReduceOptions {
  std::vector<int> dim;  ///< The dimensions to reduce; an empty list reduces all of them.
  bool keep_dim = false;
};

// A reduction over the batch covers the samples of all trainers. Reductions of integers and
// booleans are exact, and their sums are int64. A mean takes only floats.
Variable reduce_sum(const Variable &x, const ReduceOptions &options = {},
                    Where where = Where::current());
Variable reduce_mean(const Variable &x, const ReduceOptions &options = {},
                     Where where = Where::current());
Variable reduce_max(const Variable &x, const ReduceOptions &options = {},
                    Where where = Where::current());
Variable reduce_min(const Variable &x, const ReduceOptions &options = {},
                    Where where = Where::current());
Variable mean(const Variable &x, Where where = Where::current());

struct CumsumOptions {
  bool exclusive = false;  ///< Each sum leaves its own position out.
  bool reverse = false;    ///< The sums run from the end.
};
/// Returns the running sums along `axis`.
Variable cumsum(const Variable &x, int axis, const CumsumOptions &options = {},
                Where where = Where::current());

/// Builds both branches, of which a step runs one. `pred` is a single boolean.
Variable cond(const Variable &pred, const std::function<Variable()> &true_fn,
              const std::function<Variable()> &false_fn, Where where = Where::current());

//===-- Losses and metrics ------------------------------------------------------------------===//

struct CrossEntropyOptions {
  bool soft_label = false;           ///< The label is a probability for each class.
  std::int64_t ignore_index = -100;  ///< A sample with this label has no loss.
};

/// Returns each sample's loss, [batch, 1], from probabilities and int64 labels [batch, 1].
/// Sequences work likewise, and their labels need no last dimension of 1.
Variable cross_entropy(const Variable &input, const Variable &label,
                       const CrossEntropyOptions &options = {}, Where where = Where::current());
/// Returns each sample's loss as cross_entropy() does, but from logits.
Variable softmax_with_cross_entropy(const Variable &logits, const Variable &label,
                                    const CrossEntropyOptions &options = {},
                                    Where where = Where::current());
/// (input - label)², element by element.
Variable square_error_cost(const Variable &input, const Variable &label,
                           Where where = Where::current());
/// Returns the loss of each probability against its label, which is also a probability. Each
/// logarithm is clamped to at least -100.
Variable binary_cross_entropy(const Variable &input, const Variable &label,
                              Where where = Where::current());
/// Returns 1 for each label that is among the `k` best classes, and 0 for any other label, such as
/// the padding -1.
Variable in_top_k(const Variable &input, const Variable &label, std::int64_t k = 1,
                  Where where = Where::current());
/// The share of all trainers' samples whose label is among the `k` best classes. Every label must
/// be a class; `in_top_k` also accepts padding.
Variable accuracy(const Variable &input, const Variable &label, std::int64_t k = 1,
                  Where where = Where::current());

}  // namespace layers
}  // namespace fleet
