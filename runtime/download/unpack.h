#pragma once

#include <filesystem>
#include <vector>

#include "runtime/download/local_folder.h"

namespace fleet::download {

/// Writes the members of a tar archive, compressed or not, into the new folder `staging` under
/// names of its own. Throws if a member's name or link leads outside the archive's folder.
[[nodiscard]] std::vector<StagedFile> unpack(const std::filesystem::path &archive,
                                             const std::filesystem::path &staging);

}  // namespace fleet::download
