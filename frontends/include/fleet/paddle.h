#pragma once

// Models that Paddle has saved for inference. docs/reference/exchange.md lists the files and the
// ops.

#include <filesystem>

#include "fleet/executor.h"

namespace fleet {

struct PaddleOptions {
  /// The shape of one sample, by input, in place of the one that the file declares. -1 is open.
  std::map<std::string, Shape> input_shapes;
  /// Gives inputs with a LoD this many positions, rather than any number. Sparse embeddings stay
  /// sparse only if this is set.
  std::optional<std::int64_t> max_length;
  /// The file that holds all the parameters, if that file has neither of the usual names.
  std::filesystem::path params_path;
  /// Leaves the parameters at random values, so that their files are not needed.
  bool from_scratch = false;
};

struct PaddleModel {
  std::vector<Variable> inputs;
  std::vector<Variable> outputs;
  std::map<std::string, Tensor> weights;
  /// The path of the parameters' file, set only if that file does not exist. The startup program
  /// then throws, unless `from_scratch` is set.
  std::optional<std::filesystem::path> missing_file;
};

/// Adds a model's layers to the default main program, in training mode and under Paddle's names.
/// The startup program, and init_server(), give the parameters their saved values. `path` is the
/// program's file, its folder or the prefix of a `.pdmodel`. If the call throws, it has added
/// nothing. Buffers, frozen parameters and tables of sinusoids are not trained. To predict only,
/// `load_inference_model` takes such a path too.
///
///   PaddleModel model = import_paddle("mobilenet", {.input_shapes = {{"x", {3, 96, 96}}}});
///   Variable loss = layers::mean(layers::cross_entropy(model.outputs[0], label));
[[nodiscard]] PaddleModel import_paddle(const std::filesystem::path &path,
                                        const PaddleOptions &options = {});

}  // namespace fleet
