#pragma once

#include "tests/support/fixture.h"

namespace fleet {

/// The number of samples in each check.
constexpr std::int64_t kBatch = 3;

/// Numbers in (-1, 1) that lie further from each other and from 0 than a nudge, so that none
/// crosses a kink.
Tensor spaced(const Shape &shape, int seed);

/// Compares the gradient of each given parameter with finite differences of a weighted sum of `y`:
/// both as it is fetched, unless it is sparse, and as SGD applies it.
void expectGradients(Fixture &fixture, const Variable &y, bool fetchable = true);

using Operands = const std::vector<Variable> &;

/// Checks a function of parameters named a, b, ... of these shapes, in which -1 is the batch.
void check(const std::vector<Shape> &shapes, const std::function<Variable(Operands)> &function,
           Where where = Where::current());

}  // namespace fleet
