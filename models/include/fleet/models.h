#pragma once

// Predefined models. Each adds its layers to the default main program.

#include <string>

#include "fleet/optimizer.h"

namespace fleet::models {

struct Model {
  Variable loss;
  Variable accuracy;
  Optimizer optimizer;  ///< The one that the model is usually trained with.
  std::string reader;   ///< The format of its data: "idx" or "cifar10".
};

/// Two convolutions and a classifier. Inputs: `pixel` [1, 28, 28] and `label` [1], of 10 classes.
[[nodiscard]] Model mnist();

/// He et al.'s residual network for CIFAR-10, of depth 6n + 2. Inputs: `pixel` [3, 32, 32] and
/// `label` [1].
[[nodiscard]] Model resnet_cifar10(int depth = 32);

}  // namespace fleet::models
