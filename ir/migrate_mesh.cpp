// The mesh in program text of version 1: `{trainers = 8, pipeline = 2, sharding = 1, tensor = 2}`.

#include "ir/mesh.h"

namespace fleet::ir {

std::optional<Mesh> meshOfVersion1(Attribute attribute) {
  const auto degrees = llvm::dyn_cast_if_present<mlir::DictionaryAttr>(attribute);
  if (!degrees || degrees.size() != 4) return std::nullopt;
  const auto degree = [&](StringRef name) -> int64_t {
    const auto number = degrees.getAs<mlir::IntegerAttr>(name);
    return number && number.getType().isSignlessInteger(64) ? number.getInt() : 0;
  };
  const std::optional<Mesh> mesh = Mesh::withDegrees(degree("trainers"), degree("pipeline"),
                                                     degree("sharding"), degree("tensor"));
  return mesh && mesh->isValid() ? mesh : std::nullopt;
}

void migrateMesh(ModuleOp program) {
  if (const std::optional<Mesh> mesh = meshOfVersion1(program->getAttr(kMeshAttr)))
    program->setAttr(kMeshAttr, mesh->toAttribute(program.getContext()));
}

}  // namespace fleet::ir
