#pragma once

// Reads the manifests of version 1, which kept facts in the names of variables. No other code of
// the runtime parses those names.

#include "runtime/checkpoint/manifest.h"

namespace fleet::checkpoint {

/// Gives the holdings of a manifest of version 1 the purposes that their names imply.
void migrate(Manifest &manifest);

/// Prepares a migrated manifest for the job that resumes from it, and leaves any other alone. A job
/// that holds the same variables in the same places counts as the job that wrote the checkpoint, so
/// each process gets back exactly what it had.
void matchToJob(Manifest &manifest, const Holder &holder);

}  // namespace fleet::checkpoint
