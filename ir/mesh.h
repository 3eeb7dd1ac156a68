#pragma once

#include "ir/program.h"

namespace fleet::ir {

/// How the trainers divide a model. Ranks count through `tensor` first, then `sharding`, then the
/// copies of each shard, and last through the stages of `pipeline`.
struct Mesh {
  int64_t trainers = 1;
  int64_t pipeline = 1;
  int64_t sharding = 1;
  int64_t tensor = 1;

  /// Null unless it is a valid `fleet.mesh`.
  static std::optional<Mesh> from(Attribute attribute);
  /// Null if the program has none.
  static std::optional<Mesh> of(ModuleOp program) { return from(program->getAttr(kMeshAttr)); }
  /// Sets the attribute, and declares the axes.
  void declareIn(ModuleOp program) const;

  [[nodiscard]] bool isValid() const;
  [[nodiscard]] bool dividesModel() const { return pipeline * sharding * tensor > 1; }
  /// How many parts a global batch has.
  [[nodiscard]] int64_t replicas() const { return trainers / pipeline / tensor; }
};

}  // namespace fleet::ir
