#pragma once

#include <filesystem>
#include <span>

#include "runtime/profile/profile.pb.h"

namespace fleet::profile {

/// Makes the file's folder, and throws unless the file can be written.
void requireTraceable(const std::filesystem::path &file);

/// The file that FLEET_PROFILE names. Empty if that is not set.
[[nodiscard]] std::string fileFromEnvironment();

/// Prints the tables of a job's recordings, and writes its calls as Trace Event JSON, which
/// Perfetto opens. The trace's `otherData` has all totals. Does nothing without a recording.
void show(std::span<const Recording> processes, const std::filesystem::path &file,
          std::FILE *tables);

}  // namespace fleet::profile
