#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "fleet/tensor.h"

namespace fleet {

/// How a parameter gets its first value. The functions in `initializer` make one.
struct Initializer {
  enum class Kind : std::uint8_t {
    Constant,
    Uniform,
    Normal,
    TruncatedNormal,
    Assign,
    Bilinear,
    Dirac,
    Orthogonal,
  };
  /// What the variance is divided by: nothing, the number of a unit's inputs, or the mean of the
  /// numbers of its inputs and its outputs.
  enum class Fan : std::uint8_t { None, In, Mean };
  /// Elements that are compared by their values.
  struct Array {
    Tensor tensor;
    [[nodiscard]] bool operator==(const Array &other) const;
  };

  Kind kind = Kind::Constant;
  double mean = 0;
  double variance = 0;
  Fan fan = Fan::None;
  /// The numbers of a unit's inputs and outputs. By default, they follow from the shape.
  std::optional<double> fan_in, fan_out;
  double gain = 1;             ///< Of `Orthogonal`.
  std::int64_t groups = 1;     ///< Of `Dirac`.
  std::optional<Array> array;  ///< Of `Assign`.
  /// Unless this is 0, it chooses the random numbers in place of the parameter's name.
  std::int64_t seed = 0;

  [[nodiscard]] bool operator==(const Initializer &) const = default;
};

namespace initializer {

[[nodiscard]] Initializer Constant(double value = 0);
[[nodiscard]] Initializer Uniform(double low = -1, double high = 1);
[[nodiscard]] Initializer Normal(double loc = 0, double scale = 1);
/// The part of Normal() that lies within two `scale`s of `loc`.
[[nodiscard]] Initializer TruncatedNormal(double loc = 0, double scale = 1);
/// Variance 2 / (inputs + outputs).
[[nodiscard]] Initializer Xavier(bool uniform = true, std::optional<double> fan_in = {},
                                 std::optional<double> fan_out = {});
/// Variance gain² / inputs, where the gain is by default √2.
[[nodiscard]] Initializer MSRA(bool uniform = true, std::optional<double> fan_in = {},
                               std::optional<double> gain = {});
/// A copy of `values`, which must have as many elements as the parameter.
[[nodiscard]] Initializer Assign(const Tensor &values);
/// Square filters with which a transposed convolution interpolates.
[[nodiscard]] Initializer Bilinear();
/// Filters with which a convolution passes on as many of its channels as it can.
[[nodiscard]] Initializer Dirac(std::int64_t groups = 1);
/// `gain` times a random matrix whose rows, or else columns, are orthonormal. The dimensions after
/// the first count as one.
[[nodiscard]] Initializer Orthogonal(double gain = 1);

/// The factor on a layer's deviation that makes up for its activation, such as "relu" or "tanh".
/// `slope` is that of "leaky_relu".
[[nodiscard]] double calculate_gain(const std::string &nonlinearity, double slope = 0.01);

/// From now on, these replace each layer's own initializers, but not one in a ParamAttr.
void set_global(const std::optional<Initializer> &weight,
                const std::optional<Initializer> &bias = {});
[[nodiscard]] std::optional<Initializer> global(bool is_bias);

}  // namespace initializer

/// A penalty that is added to the gradient, after clipping.
struct Regularizer {
  enum class Kind : std::uint8_t { L1, L2 };
  Kind kind = Kind::L2;
  double coeff = 0;
};

namespace regularizer {

[[nodiscard]] inline Regularizer L1Decay(double coeff) { return {Regularizer::Kind::L1, coeff}; }
[[nodiscard]] inline Regularizer L2Decay(double coeff) { return {Regularizer::Kind::L2, coeff}; }

}  // namespace regularizer

/// Trains a weight as a direction `NAME_v` and its length `NAME_g`.
struct WeightNorm {
  /// Each position along this dimension has its own length. By default, the whole has one.
  std::optional<int> dim;
};

/// The settings of one parameter.
struct ParamAttr {
  /// The parameter's name, by default a name like `fc_0.w_0`. Layers that give the same name share
  /// the parameter. The first layer decides its settings, and a later layer may leave them out or
  /// repeat them, but not change them.
  std::string name;
  std::optional<Initializer> initializer;  ///< By default, the layer's own initializer.
  std::optional<double> learning_rate;     ///< Multiplies the optimizer's rate. By default 1.
  std::optional<Regularizer> regularizer;  ///< Overrides the optimizer's regularizer.
  std::optional<bool> trainable;           ///< By default true.
  std::optional<bool> need_clip;           ///< If false, the optimizer's clipping leaves it out.
  bool do_model_average = true;            ///< An ExponentialMovingAverage covers it.
  std::optional<WeightNorm> weight_norm;
};

}  // namespace fleet
