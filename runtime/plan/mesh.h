#pragma once

// Which trainer of a mesh has what.

#include <functional>
#include <span>
#include <string_view>

#include "runtime/plan/plan.pb.h"

namespace fleet::plan {

// The axes of a mesh, as `#fleet.mesh` describes them.
constexpr std::string_view kStagesAxis = "stages";
constexpr std::string_view kDataAxis = "data";
constexpr std::string_view kShardingAxis = "sharding";
constexpr std::string_view kTensorAxis = "tensor";

/// Adds an axis through which ranks count before all the others.
void addAxis(Mesh &mesh, std::string_view name, int size);
/// An axis that the mesh lacks has size 1.
[[nodiscard]] int sizeOfAxis(const Mesh &mesh, std::string_view name);
/// Gives named axes to the mesh of a checkpoint of version 1. Any other mesh stays as it is.
void migrateMesh(Mesh &mesh, int trainers);

[[nodiscard]] inline int coordinateOf(int rank, const Axis &axis) {
  return rank / axis.stride() % axis.size();
}

/// A trainer's place in its job, which need have no mesh.
struct Place {
  Place(const Job &job, int rank);

  int stage;
  int stageSize;  ///< The trainers of each stage.
  /// The trainers of one replica make one copy of the model, and read the same samples.
  int replica;
  int replicas;
};

/// Whether the trainer has a part of the variable.
[[nodiscard]] bool isHeldBy(const Holding &holding, const Job &job, int rank);
/// The first trainer that has the same part of the variable as trainer `rank`.
[[nodiscard]] int firstHolderLike(const Holding &holding, const Job &job, int rank);

/// Whether the numbers fit each other, so that this header's other functions are safe to call.
[[nodiscard]] bool isValidMesh(const Job &job);
[[nodiscard]] bool hasValidCuts(const Holding &holding);

/// Copies a trainer's part out of the whole. Its padding becomes zeros.
void takePart(const Holding &holding, int rank, std::span<const std::byte> whole,
              std::span<std::byte> part);
void placePart(const Holding &holding, int rank, std::span<const std::byte> part,
               std::span<std::byte> whole);

}  // namespace fleet::plan
