#include "passes/plan/job.h"

#include <fmt/format.h>

#include <set>

#include "ir/async_functions.h"
#include "ir/mesh.h"
#include "llvm/Support/xxhash.h"
#include "runtime/plan/mesh.h"

namespace fleet::passes {
namespace {

std::string fingerprintOf(ModuleOp program, const plan::Job &job) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  VarIndex vars;
  program.walk<mlir::WalkOrder::PreOrder>([&](Operation *op) {
    auto function = dyn_cast<FuncOp>(op);
    // Printing any op but a function would number the values of its whole role first.
    if (op->hasTrait<Communicates>() || isa<VarOp, GroupOp>(op))
      stream << op->getName() << op->getAttrDictionary();
    // Nothing gives the processes one learning rate or one first momentum, so they must have them.
    auto write = dyn_cast<WriteOp>(op);
    if (write && vars.find(op, write.getVar()).getKind() == VarKind::State) {
      auto first = write.getValue().getDefiningOp<ConstantOp>();
      if (first) stream << write.getVar() << first.getValueAttr();
    }
    if (function && function.getName() != kStartup) {
      op->print(stream, mlir::OpPrintingFlags().useLocalScope().assumeVerified());
    }
  });
  // Nobody broadcasts the first values of a model that is divided.
  if (const Attribute seed = program->getAttr(kSeedAttr); seed && job.has_mesh()) stream << seed;
  stream << job.SerializeAsString();
  return fmt::format("{:016x}", llvm::xxh3_64bits(text));
}

void describeAsync(ModuleOp program, plan::Async &async) {
  const auto number = [&](StringRef key, int64_t least) {
    return std::max(asyncSetting(program, key).value_or(0), least);
  };
  async.set_geo_steps(number("geo_steps", 0));
  async.set_max_staleness(number("max_staleness", 0));
  async.set_queue(number("queue", 1));
  async.set_merge(number("merge", 1));
  async.set_waits(number("waits", 0) != 0);
}

void describeBlock(ServedBlock served, plan::Block &block) {
  const RankedTensorType type = served.parameter.getType();
  block.set_variable(served.parameter.getName().str());
  block.set_name(served.part.getName().str());
  block.set_server(static_cast<int>(served.server().getBegin()));
  block.set_width(type.getRank() == 0 ? 1 : type.getNumElements() / type.getDimSize(0));
  block.set_begin(served.begin);
  block.set_end(served.end);
  const auto kind = served.parameter.getTable() ? plan::Block::ROWS : plan::Block::DENSE;
  block.set_kind(served.part.getTable() ? plan::Block::HASHED : kind);
}

void describeMesh(ModuleOp program, const Mesh &degrees, plan::Mesh &mesh) {
  for (const auto &[name, size] : degrees.axes) plan::addAxis(mesh, name, static_cast<int>(size));
  std::set<std::pair<int, int>> axes;
  std::set<std::pair<int, int>> channels;
  program.walk([&](Operation *op) {
    if (const auto axis = axisOf(op); axis && axes.emplace(axis->size(), axis->stride()).second)
      *mesh.add_groups() = *axis;
    if (const auto way = handOverOf(op);
        way && channels.emplace(way->source(), way->target()).second)
      *mesh.add_channels() = *way;
  });
}

}  // namespace

std::optional<plan::Axis> axisOf(Operation *op) {
  auto group = dyn_cast<GroupOp>(op);
  if (op->hasTrait<Communicates>() && op->hasAttr("group"))
    group = findGroup(op, op->getAttrOfType<mlir::FlatSymbolRefAttr>("group").getValue());
  if (!group || !group.getStride()) return std::nullopt;
  plan::Axis axis;
  axis.set_size(static_cast<int>(group.getSize()));
  axis.set_stride(static_cast<int>(group.getStrideAttr().getInt()));
  return axis;
}

std::optional<plan::HandOver> handOverOf(Operation *op) {
  if (!isa<SendOp, RecvOp>(op)) return std::nullopt;
  auto own = op->getParentOfType<RoleOp>();
  auto peer = op->getParentOfType<ModuleOp>().lookupSymbol<RoleOp>(
      op->getAttrOfType<mlir::FlatSymbolRefAttr>("peer"));
  if (!own || !peer || own.getGroup() != peer.getGroup()) return std::nullopt;
  if (isa<RecvOp>(op)) std::swap(own, peer);
  plan::HandOver way;
  way.set_source(numberOfStage(own));
  way.set_target(numberOfStage(peer));
  return way;
}

int numberOfStage(RoleOp role) {
  return static_cast<int>(role.getBegin() / (role.getEnd() - role.getBegin()));
}

plan::Job describeJob(ModuleOp program) {
  const auto sizeOf = [&](StringRef name) {
    GroupOp group = findGroup(program, name);
    return group ? static_cast<int>(group.getSize()) : 0;
  };
  plan::Job job;
  job.set_trainers(std::max(sizeOf(kTrainers), 1));
  job.set_servers(sizeOf(kServers));
  job.set_closing_step(program->hasAttr(kClosingStepAttr));
  job.set_hierarchical(program->hasAttr(kHierarchicalAttr));
  if (program->hasAttr(kAsyncAttr)) describeAsync(program, *job.mutable_async());

  if (const std::optional<Mesh> mesh = Mesh::of(program))
    describeMesh(program, *mesh, *job.mutable_mesh());

  for (const ServedBlock &block : servedBlocks(program)) describeBlock(block, *job.add_blocks());
  job.set_fingerprint(fingerprintOf(program, job));
  return job;
}

}  // namespace fleet::passes
