#pragma once

#include <filesystem>

#include "fleet/dataset.h"
#include "fleet/tokenizer.h"

namespace fleet::training {

/// Throws unless predictions can be written to `file`.
void requirePredictable(const std::filesystem::path &file);

/// A line of JSON for each row of `output`. `samples` are the rows' indices in `data`. With a
/// `tokenizer`, rows of ids get their text too.
[[nodiscard]] std::string linesOfPredictions(const Tensor &output,
                                             std::span<const std::int64_t> samples,
                                             const Dataset &data, const Tokenizer *tokenizer);

}  // namespace fleet::training
