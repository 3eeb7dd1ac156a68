#pragma once

// Which trainer of a mesh has what.

#include <functional>
#include <span>

#include "runtime/plan/plan.pb.h"

namespace fleet::plan {

[[nodiscard]] inline int coordinateOf(int rank, const Axis &axis) {
  return rank / axis.stride() % axis.size();
}

/// A trainer's place in its job, which need have no mesh.
struct Place {
  Place(const Job &job, int rank);

  int stage;
  int stageSize;  ///< The trainers of each stage.
  /// Those of one replica make one copy of the model, and read the same samples.
  int replica;
  int replicas;
};

/// Whether the trainer has a part of the variable.
[[nodiscard]] bool isHeldBy(const Holding &holding, const Job &job, int rank);
/// The first trainer that has the same part as one that holds it.
[[nodiscard]] int firstHolderLike(const Holding &holding, const Job &job, int rank);

/// Whether the numbers fit each other, so that the calls above and below are safe.
[[nodiscard]] bool isValidMesh(const Job &job);
[[nodiscard]] bool hasValidCuts(const Holding &holding);

/// Copies a trainer's part out of the whole. Its padding becomes zeros.
void takePart(const Holding &holding, int rank, std::span<const std::byte> whole,
              std::span<std::byte> part);
void placePart(const Holding &holding, int rank, std::span<const std::byte> part,
               std::span<std::byte> whole);

}  // namespace fleet::plan
