#include "passes/plan/job.h"

#include <fmt/format.h>

#include <set>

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
    if (function && function.getName() == kMain) {
      op->print(stream, mlir::OpPrintingFlags().useLocalScope().assumeVerified());
    }
  });
  // Nobody broadcasts the first values of a model that is divided.
  if (const Attribute seed = program->getAttr(kSeedAttr); seed && job.has_mesh()) stream << seed;
  stream << job.SerializeAsString();
  return fmt::format("{:016x}", llvm::xxh3_64bits(text));
}

void describeAsync(mlir::DictionaryAttr settings, plan::Async &async) {
  const auto number = [&](StringRef key, int64_t least) {
    const auto value = settings.getAs<mlir::IntegerAttr>(key);
    return std::max(value ? value.getInt() : 0, least);
  };
  async.set_geo_steps(number("geo_steps", 0));
  async.set_max_staleness(number("max_staleness", 0));
  async.set_queue(number("queue", 1));
  async.set_merge(number("merge", 1));
  async.set_waits(number("waits", 0) != 0);
}

/// The servers' copies of each parameter, or its blocks in order, by the parameter's name.
llvm::StringMap<SmallVector<VarOp>> blocksOnServers(ModuleOp program) {
  llvm::StringMap<SmallVector<VarOp>> blocks;
  for (RoleOp role : program.getOps<RoleOp>()) {
    if (role.getGroup() != kServers) continue;
    for (VarOp var : role.getOps<VarOp>()) {
      if (var.getKind() != VarKind::Parameter) continue;
      // Every server has a copy of a parameter that several updates read. The first one counts.
      SmallVector<VarOp> &parts = blocks[var.getWholeName()];
      if (parts.empty() || var.getBlockNumber()) parts.push_back(var);
    }
  }
  for (auto &entry : blocks) {
    llvm::stable_sort(entry.second, [](VarOp lhs, VarOp rhs) {
      return lhs.getBlockNumber() < rhs.getBlockNumber();
    });
  }
  return blocks;
}

void describeBlocks(VarOp parameter, ArrayRef<VarOp> parts, plan::Job &job) {
  const ArrayRef<int64_t> shape = parameter.getType().getShape();
  int64_t begin = 0;
  for (VarOp part : parts) {
    plan::Block &block = *job.add_blocks();
    block.set_variable(parameter.getName().str());
    block.set_name(part.getName().str());
    block.set_server(static_cast<int>(part->getParentOfType<RoleOp>().getBegin()));
    block.set_width(shape.empty() ? 1 : parameter.getType().getNumElements() / shape[0]);
    block.set_begin(begin);
    block.set_end(begin += part.getType().getNumElements() / block.width());
    const auto kind = parameter.getTable() ? plan::Block::ROWS : plan::Block::DENSE;
    block.set_kind(part.getTable() ? plan::Block::HASHED : kind);
  }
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
  if (const auto settings = program->getAttrOfType<mlir::DictionaryAttr>(kAsyncAttr))
    describeAsync(settings, *job.mutable_async());

  if (const std::optional<Mesh> mesh = Mesh::of(program))
    describeMesh(program, *mesh, *job.mutable_mesh());

  const llvm::StringMap<SmallVector<VarOp>> blocks = blocksOnServers(program);
  for (RoleOp role : program.getOps<RoleOp>()) {
    if (role.getGroup() != kTrainers || role.getBegin() != 0) continue;
    for (VarOp var : role.getOps<VarOp>()) {
      if (var.getKind() == VarKind::Parameter)
        describeBlocks(var, blocks.lookup(var.getName()), job);
    }
  }
  job.set_fingerprint(fingerprintOf(program, job));
  return job;
}

}  // namespace fleet::passes
