#include "ir/mesh.h"

namespace fleet::ir {
namespace {

constexpr int64_t kMostTrainers = 1 << 12;

constexpr std::array kDegrees = {
    std::pair("trainers", &Mesh::trainers), std::pair("pipeline", &Mesh::pipeline),
    std::pair("sharding", &Mesh::sharding), std::pair("tensor", &Mesh::tensor)};

}  // namespace

std::optional<Mesh> Mesh::from(Attribute attribute) {
  const auto fields = llvm::dyn_cast_if_present<mlir::DictionaryAttr>(attribute);
  if (!fields || fields.size() != kDegrees.size()) return std::nullopt;
  Mesh mesh;
  for (const auto &[name, member] : kDegrees) {
    const auto number = fields.getAs<mlir::IntegerAttr>(name);
    if (!number || !number.getType().isSignlessInteger(64)) return std::nullopt;
    mesh.*member = number.getInt();
  }
  return mesh.isValid() ? std::optional(mesh) : std::nullopt;
}

bool Mesh::isValid() const {
  const auto [least, most] = std::minmax({trainers, pipeline, sharding, tensor});
  return least >= 1 && most <= kMostTrainers && trainers % (pipeline * sharding * tensor) == 0;
}

void Mesh::declareIn(ModuleOp program) const {
  auto b = mlir::OpBuilder::atBlockBegin(program.getBody());
  mlir::NamedAttrList fields;
  for (const auto &[name, member] : kDegrees) fields.set(name, b.getI64IntegerAttr(this->*member));
  program->setAttr(kMeshAttr, fields.getDictionary(b.getContext()));
  const auto declare = [&](StringRef axis, int64_t size, int64_t stride) {
    if (size > 1) GroupOp::create(b, program.getLoc(), axis, size, b.getI64IntegerAttr(stride));
  };
  declare(kTensorAxis, tensor, 1);
  declare(kShardingAxis, sharding, tensor);
  if (sharding > 1) declare(kDataAxis, replicas() / sharding, tensor * sharding);
  if (replicas() < trainers) declare(kReplicasAxis, replicas(), tensor);
  declare(kStagesAxis, pipeline, trainers / pipeline);
}

}  // namespace fleet::ir
