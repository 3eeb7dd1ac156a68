#pragma once

// Autodiff for a program that uses gradients in its own forward pass.

#include "passes/passes.h"

namespace fleet::passes {

struct GradientRequest {
  /// One value, or else every read of a variable.
  struct Source {
    Value value;
    StringRef var;
  };

  SmallVector<Value> targets;
  SmallVector<Value> seeds;  ///< The gradient of each target.
  SmallVector<Source> inputs;
  SmallVector<Source> stopped;  ///< No gradient flows through these.
};

/// Builds the dense gradient of each input at the end of the block of `b`. It is null for an input
/// that no target depends on. Reports an op that has no derivative.
FailureOr<SmallVector<Value>> buildGradients(Builder &b, const GradientRequest &request);

}  // namespace fleet::passes
