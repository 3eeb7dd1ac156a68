#pragma once

#include <filesystem>
#include <span>

#include "runtime/profile/profile.pb.h"

namespace fleet::training {

/// Makes the file's folder, and throws unless the file can be written.
void requireTraceable(const std::filesystem::path &file);

/// Writes a job's calls as Trace Event JSON, which Perfetto opens. `otherData` has all totals.
void writeTrace(const std::filesystem::path &file, std::span<const profile::Recording> processes);

}  // namespace fleet::training
