#include "ir/mesh.h"

namespace fleet::ir {
namespace {

constexpr int64_t kMostTrainers = 1 << 12;

/// A stage's trainers are a range of ranks, and those that exchange the most are neighbours.
constexpr auto kAxisOrder =
    std::to_array<StringRef>({kStagesAxis, kDataAxis, kShardingAxis, kTensorAxis});

/// The axes after `axis` in that order.
ArrayRef<StringRef> axesAfter(StringRef axis) {
  return ArrayRef(kAxisOrder).drop_until([&](StringRef name) { return name == axis; }).drop_front();
}

Mesh meshWith(ArrayRef<MeshAxisAttr> axes) {
  Mesh mesh;
  for (const MeshAxisAttr axis : axes) mesh.axes.push_back({axis.getName(), axis.getSize()});
  return mesh;
}

}  // namespace

LogicalResult MeshAttr::verify(llvm::function_ref<mlir::InFlightDiagnostic()> emitError,
                               ArrayRef<MeshAxisAttr> axes) {
  if (meshWith(axes).isValid()) return success();
  return emitError() << "a mesh has up to " << kMostTrainers
                     << " trainers, along axes of positive size in the order "
                     << ArrayRef(kAxisOrder);
}

std::optional<Mesh> Mesh::withDegrees(int64_t trainers, int64_t pipeline, int64_t sharding,
                                      int64_t tensor) {
  int64_t data = trainers;
  for (const int64_t degree : {pipeline, sharding, tensor}) {
    if (degree < 1 || data < 1 || data % degree != 0) return std::nullopt;
    data /= degree;
  }
  Mesh mesh{{{kStagesAxis, pipeline},
             {kDataAxis, data},
             {kShardingAxis, sharding},
             {kTensorAxis, tensor}}};
  llvm::erase_if(mesh.axes, [](Axis axis) { return axis.size == 1 && axis.name != kDataAxis; });
  return mesh;
}

std::optional<Mesh> Mesh::of(ModuleOp program) {
  const auto attribute = program->getAttrOfType<MeshAttr>(kMeshAttr);
  return attribute ? std::optional(meshWith(attribute.getAxes())) : std::nullopt;
}

MeshAttr Mesh::toAttribute(mlir::MLIRContext *context) const {
  return MeshAttr::get(context, llvm::map_to_vector(axes, [&](Axis axis) {
                         return MeshAxisAttr::get(context, axis.name, axis.size);
                       }));
}

bool Mesh::isValid() const {
  ArrayRef<StringRef> allowed = kAxisOrder;
  int64_t count = 1;
  for (const auto &[name, size] : axes) {
    if (!llvm::is_contained(allowed, name) || size < 1 || size > kMostTrainers / count)
      return false;
    allowed = axesAfter(name);
    count *= size;
  }
  return true;
}

int64_t Mesh::sizeOf(StringRef axis) const {
  const Axis *found = llvm::find_if(axes, [&](Axis own) { return own.name == axis; });
  return found == axes.end() ? 1 : found->size;
}

int64_t Mesh::strideOf(StringRef axis) const {
  int64_t stride = 1;
  for (const StringRef later : axesAfter(axis)) stride *= sizeOf(later);
  return stride;
}

int64_t Mesh::trainers() const {
  int64_t count = 1;
  for (const Axis &axis : axes) count *= axis.size;
  return count;
}

void Mesh::declareIn(ModuleOp program) const {
  program->setAttr(kMeshAttr, toAttribute(program.getContext()));
  auto b = mlir::OpBuilder::atBlockBegin(program.getBody());
  const auto declare = [&](StringRef group, int64_t size, int64_t stride) {
    if (size > 1) GroupOp::create(b, program.getLoc(), group, size, b.getI64IntegerAttr(stride));
  };
  for (const auto &[name, size] : llvm::reverse(axes)) {
    // Without sharding, the data axis is all the replicas.
    if (name != kDataAxis || sharding() > 1) declare(name, size, strideOf(name));
  }
  if (replicas() < trainers()) declare(kReplicasAxis, replicas(), strideOf(kShardingAxis));
}

}  // namespace fleet::ir
