#pragma once

// A model as one safetensors file, whatever the processes that hold it. A table whose ids come and
// go is two tensors: its rows, and their ids under the name with "@IDS" after it.

#include <filesystem>

#include "fleet/scope.h"
#include "runtime/data/files/safetensors_stream.h"
#include "runtime/plan/plan.pb.h"
#include "runtime/saving/weight_matcher.h"

namespace fleet::runtime {

constexpr std::string_view kModelFile = "model.safetensors";

/// How much of a table is in memory at once, on its way to or from a file.
constexpr std::int64_t kPageElements = std::int64_t{1} << 22;

/// Creates the folder. Throws unless the model can be written there.
void requireSavable(const std::filesystem::path &directory);

/// Makes writing a tensor of floats throw at an element that is not finite.
void requireFinite(StreamedTensor &tensor, const std::string &name);

/// Writes these variables and tables, unless a value is NaN. It holds a few rows of a table at a
/// time, and all its ids.
void saveModel(const std::filesystem::path &directory, Scope scope,
               std::span<const std::string> names, std::string_view file = kModelFile);

/// Gives the variables and tables their values in a model, which is the file or its folder. Throws
/// if the model lacks one of them.
void loadModel(const std::filesystem::path &path, Scope scope, std::span<const std::string> names);
/// Gives a server's blocks their values in a model, as loadModel() does. A `pretrained` model need
/// not have them all.
void loadBlocks(const std::filesystem::path &path, Scope scope, const plan::Job &job, int server,
                bool pretrained = false);

struct PretrainedLoad {
  std::string summary;
  bool keepsEmbeddings;  ///< The result of WeightMatcher::keepsEmbeddings().
};
/// Starts from a model that another program may have saved, such as Hugging Face's. Rows that
/// servers hold are left to the servers. Throws before anything changes unless WeightMatcher finds
/// that the model fits.
PretrainedLoad loadPretrained(const std::filesystem::path &path, Scope scope,
                              std::span<const std::string> names,
                              const PretrainedOptions &options = {});
/// Loads a server's blocks from a pretrained model, as loadPretrained() does for a trainer.
void loadPretrainedBlocks(const std::filesystem::path &path, Scope scope, const plan::Job &job,
                          int server, const PretrainedOptions &options);

}  // namespace fleet::runtime
