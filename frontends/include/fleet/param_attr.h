#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace fleet {

/// How a parameter gets its first value. The functions in `initializer` make one.
struct Initializer {
  enum class Kind : std::uint8_t { Constant, Uniform, Normal };
  /// What the variance is divided by: nothing, the number of a unit's inputs, or the mean of the
  /// numbers of its inputs and its outputs.
  enum class Fan : std::uint8_t { None, In, Mean };

  Kind kind = Kind::Constant;
  double mean = 0;
  double variance = 0;
  Fan fan = Fan::None;

  [[nodiscard]] bool operator==(const Initializer &) const = default;
};

namespace initializer {

[[nodiscard]] Initializer Constant(double value = 0);
[[nodiscard]] Initializer Uniform(double low = -1, double high = 1);
[[nodiscard]] Initializer Normal(double loc = 0, double scale = 1);
/// Variance 2 / (inputs + outputs).
[[nodiscard]] Initializer Xavier(bool uniform = true);
/// Variance 2 / inputs.
[[nodiscard]] Initializer MSRA(bool uniform = true);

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
};

}  // namespace fleet
