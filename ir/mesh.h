#pragma once

#include "ir/program.h"

namespace fleet::ir {

/// The trainers as a grid with named axes, like JAX's `Mesh`. `#fleet.mesh` describes the axes.
struct Mesh {
  struct Axis {
    StringRef name;
    int64_t size;
  };
  /// Ranks count through the last axis first.
  SmallVector<Axis, 4> axes;

  /// The mesh whose `data` axis has the trainers that the other degrees leave. Null unless the
  /// degrees are positive and divide the trainers.
  static std::optional<Mesh> withDegrees(int64_t trainers, int64_t pipeline, int64_t sharding,
                                         int64_t tensor);
  /// Null if the program has no mesh.
  static std::optional<Mesh> of(ModuleOp program);
  [[nodiscard]] MeshAttr toAttribute(mlir::MLIRContext *context) const;
  /// Sets the program's attribute, and declares the groups over which collectives run.
  void declareIn(ModuleOp program) const;

  /// Whether the mesh meets the constraints of `#fleet.mesh`.
  [[nodiscard]] bool isValid() const;
  /// An axis that is not listed has size 1.
  [[nodiscard]] int64_t sizeOf(StringRef axis) const;
  /// How many ranks apart two neighbours along the axis are.
  [[nodiscard]] int64_t strideOf(StringRef axis) const;

  [[nodiscard]] int64_t trainers() const;
  [[nodiscard]] int64_t pipeline() const { return sizeOf(kStagesAxis); }
  [[nodiscard]] int64_t sharding() const { return sizeOf(kShardingAxis); }
  [[nodiscard]] int64_t tensor() const { return sizeOf(kTensorAxis); }
  [[nodiscard]] bool dividesModel() const { return trainers() > sizeOf(kDataAxis); }
  /// How many parts a global batch has.
  [[nodiscard]] int64_t replicas() const { return sizeOf(kDataAxis) * sharding(); }
};

/// The mesh that text of version 1 gives as a dictionary of degrees. Null for any other attribute.
std::optional<Mesh> meshOfVersion1(Attribute attribute);
/// Replaces such a dictionary in `program` with a `#fleet.mesh`.
void migrateMesh(ModuleOp program);

}  // namespace fleet::ir
