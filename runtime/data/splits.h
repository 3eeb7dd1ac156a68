#pragma once

// Which files are for training, and which for testing.

#include "fleet/reader.h"

namespace fleet::runtime {

/// Throws if there is none for the split.
[[nodiscard]] std::filesystem::path pathOf(const ReaderOptions &options, Split split);
/// That file or, in a folder, those whose names say that they are for the split.
[[nodiscard]] std::vector<std::filesystem::path> textFilesOf(const ReaderOptions &options,
                                                             Split split);
/// Throws unless the data have the program's slots.
void requireSlots(const Dataset &data, const ReaderOptions &options, Split split);

}  // namespace fleet::runtime
