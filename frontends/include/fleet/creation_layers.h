#pragma once

// Layers that make tensors from sizes and numbers, regular or random. Each step draws again.

#include "fleet/tensor_layers.h"

namespace fleet::layers {

/// A tensor in the shape of `x`, and by default of its type.
Variable full_like(const Variable &x, double value, std::optional<DType> dtype = {},
                   Where where = Where::current());
/// The vector of `count` numbers that begins with `start` and goes on by `step`.
Variable progression(const Operand &start, const Operand &step, const Size &count, DType dtype,
                     Where where = Where::current());
/// `count` evenly spaced float32 numbers, of which the first and the last are exact.
Variable linspace(const Operand &first, const Operand &last, const Size &count,
                  Where where = Where::current());
Variable eye(const Size &rows, const Size &columns, DType dtype = DType::Float32,
             Where where = Where::current());
/// For each vector, a grid with a dimension for every vector, along one of which it varies.
std::vector<Variable> meshgrid(const std::vector<Variable> &vectors,
                               Where where = Where::current());
/// The matrix whose columns are the powers of the vector `x`, from 0 to `columns` - 1.
Variable vandermonde(const Variable &x, const Size &columns, Where where = Where::current());

//===-- Random tensors ----------------------------------------------------------------------===//

/// Draws from [low, high).
Variable random_between(const SizeList &sizes, const Operand &low, const Operand &high,
                        Where where = Where::current());
/// Draws with a mean and a deviation, which broadcast to `sizes`.
Variable random_around(const SizeList &sizes, const Operand &mean, const Operand &deviation,
                       Where where = Where::current());
/// Draws int64 numbers from `low` up to, but not including, `high`.
Variable random_integers(const SizeList &sizes, std::int64_t low, std::int64_t high,
                         Where where = Where::current());
/// The int64 numbers below `count`, in a random order.
Variable random_permutation(const Size &count, Where where = Where::current());
/// 1 with each of the `probabilities`, and otherwise 0.
Variable random_bernoulli(const Variable &probabilities, Where where = Where::current());
/// Counts with the means `rates`, as floats.
Variable random_poisson(const Variable &rates, Where where = Where::current());
/// `count` int64 positions in the last dimension of `weights`, each as likely as its weight.
Variable random_choice(const Variable &weights, std::int64_t count, bool replacement,
                       Where where = Where::current());

}  // namespace fleet::layers
