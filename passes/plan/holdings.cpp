#include "passes/plan/holdings.h"

#include "passes/analysis/tables.h"
#include "passes/plan/buffers.h"
#include "passes/plan/job.h"

namespace fleet::passes {
namespace {

using Blocks = llvm::StringMap<SmallVector<plan::Block>>;

bool isSummed(Value value) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    if (auto total = dyn_cast<AllReduceOp>(user)) return total.getKind() == Reduction::Sum;
    // A whole value becomes a term through a division by the number of trainers.
    auto mean = dyn_cast<DivOp>(user);
    const bool passesOn =
        isa<SliceOp, ReshapeOp, CastOp, AddOp>(user) ||
        (mean && mean.getLhs() == value && !mean.getRhs().getDefiningOp<ConstantOp>());
    return isa<SendOp>(user) || (passesOn && isSummed(user->getResult(0)));
  });
}

/// The value of a learning rate that no schedule overwrites.
std::optional<float> declaredRate(VarOp var) {
  std::optional<float> rate;
  var->getParentOp()->walk([&](WriteOp write) {
    if (write.getVar() != var.getName()) return;
    auto constant = write.getValue().getDefiningOp<ConstantOp>();
    const bool isFirst = constant && write->getParentOfType<FuncOp>().getName() == kStartup;
    rate = isFirst ? std::optional(static_cast<float>(constant.getValue())) : std::nullopt;
  });
  return rate;
}

bool isRate(VarOp var) { return var.getPurpose() == Purpose::LearningRate; }

/// Whether each step, or each reply of a server, sets the variable, so that no checkpoint needs it.
bool isTransient(VarOp var) {
  return var.getPurpose() == Purpose::MicroBatchSum || var.getPurpose() == Purpose::LastServed ||
         (isRate(var) && !declaredRate(var));
}

plan::Holding::Purpose purposeOf(VarOp var) {
  if (var.getPurpose() == Purpose::EpochCounter) return plan::Holding::EPOCH_COUNTER;
  if (var.getPurpose() == Purpose::WindowSteps) return plan::Holding::WINDOW_STEPS;
  return var.getPurpose() == Purpose::WindowSum ? plan::Holding::WINDOW_SUM : plan::Holding::OTHER;
}

/// The parameter whose update uses each variable of a role, or of a program without roles.
llvm::StringMap<StringRef> ownersIn(Operation *program) {
  llvm::StringMap<StringRef> owners;
  for (VarOp var : program->getRegion(0).getOps<VarOp>()) {
    if (var.getTable()) owners[var.getName()] = var.getTableAttr().getOf();
  }
  program->walk([&](Operation *access) {
    const mlir::FlatSymbolRefAttr serves = Tags::of(access).serves;
    if (serves && !accessedVar(access).empty())
      owners.try_emplace(accessedVar(access), serves.getValue());
  });
  return owners;
}

plan::Holding wholeOf(VarOp var, const llvm::StringMap<StringRef> &owners) {
  plan::Holding holding;
  holding.set_name(var.getName().str());
  holding.set_local(holding.name());
  if (var.getKind() != VarKind::State)
    holding.set_kind(var.getKind() == VarKind::Parameter ? plan::Holding::PARAMETER
                                                         : plan::Holding::BUFFER);
  holding.set_purpose(purposeOf(var));
  if (var.getKind() == VarKind::State && !var.getPurpose())
    holding.set_parameter(owners.lookup(var.getName()).str());
  holding.set_dtype(dtypeOf(var.getType()));
  if (isRate(var)) holding.set_declared(declaredRate(var).value_or(0));
  const auto whole = var->getAttrOfType<mlir::TypeAttr>(kWholeAttr);
  const ArrayRef<int64_t> shape =
      cast<RankedTensorType>(whole ? whole.getValue() : var.getType()).getShape();
  holding.mutable_shape()->Add(shape.begin(), shape.end());
  holding.set_count(var.getType().getNumElements());
  if (const TableAttr table = var.getTableAttr()) {
    holding.set_table(table.getOf().str());
    holding.set_parts(table.getRemote() ? 0 : 1);
  }
  return holding;
}

plan::Holdings holdingsOfMesh(ModuleOp program) {
  plan::Holdings holdings;
  for (RoleOp role : program.getOps<RoleOp>()) {
    const llvm::StringMap<StringRef> owners = ownersIn(role);
    for (VarOp var : role.getOps<VarOp>()) {
      // Each stage merges its own gradients.
      const bool isOfStage = var->hasAttr(kStageAttr) || var.isOfWindow();
      if (isTransient(var) || (!isOfStage && role.getBegin() != 0)) continue;
      plan::Holding &holding = holdings.emplace_back(wholeOf(var, owners));
      if (isOfStage) holding.set_stage(numberOfStage(role));
      const auto cuts = var->getAttrOfType<mlir::ArrayAttr>(kCutsAttr);
      for (const Attribute entry : cuts ? cuts.getValue() : ArrayRef<Attribute>()) {
        const auto made = cast<CutAttr>(entry);
        plan::Cut &cut = *holding.add_cuts();
        *cut.mutable_axis() = axisOf(findGroup(var, made.getAxis())).value_or(plan::Axis());
        cut.set_outer(made.getOuter());
        cut.set_extent(made.getExtent());
        cut.set_inner(made.getInner());
        cut.set_chunk(made.getChunk());
      }
    }
  }
  return holdings;
}

/// Makes a server's variable a part of its whole, if it belongs to a parameter of these blocks.
void placeIn(ArrayRef<plan::Block> blocks, VarOp var, plan::Holding &holding) {
  const auto *own = llvm::find_if(
      blocks, [&](const plan::Block &block) { return block.server() == holding.server(); });
  if (own == blocks.end()) return;
  // State that a pass added after the split, such as a window's sum, is no block of anything.
  if (findVar(var, own->name()).getBlockNumber() != var.getBlockNumber()) return;
  holding.set_name(var.getWholeName().str());
  holding.set_embedding(own->kind() != plan::Block::DENSE && var.getKind() == VarKind::Parameter);
  if (isHashed(holding)) {
    holding.set_part(static_cast<int>(std::distance(blocks.begin(), own)));
    holding.set_parts(static_cast<int>(blocks.size()));
  } else if (blocks.size() > 1 && var.getType() == findVar(var, own->name()).getType()) {
    holding.set_shape(0, blocks.back().end());
    holding.set_first(own->begin() * own->width());
  }
}

}  // namespace

bool isTerm(VarOp var) {
  auto role = dyn_cast<RoleOp>(var->getParentOp());
  if (!role || role.getGroup() != kTrainers || !var.isOfWindow()) return false;
  const auto sums = [&](ReadOp read) {
    return read.getVar() == var.getName() && isSummed(read) ? mlir::WalkResult::interrupt()
                                                            : mlir::WalkResult::advance();
  };
  return role.walk(sums).wasInterrupted();
}

plan::Holdings describeHoldings(ModuleOp program) {
  if (program->hasAttr(kMeshAttr)) return holdingsOfMesh(program);
  if (program.getOps<RoleOp>().empty()) {
    plan::Holdings holdings;
    const llvm::StringMap<StringRef> owners = ownersIn(program);
    for (VarOp var : program.getOps<VarOp>()) holdings.push_back(wholeOf(var, owners));
    return holdings;
  }
  Blocks blocks;
  const plan::Job job = describeJob(program);
  for (const plan::Block &block : job.blocks()) blocks[block.variable()].push_back(block);
  plan::Holdings holdings;
  for (RoleOp role : program.getOps<RoleOp>()) {
    const bool isServer = role.getGroup() == kServers;
    if (!isServer && role.getBegin() != 0) continue;
    const llvm::StringMap<StringRef> owners = ownersIn(role);
    const llvm::StringSet<> lookedUp = lookedUpIn(role);
    for (VarOp var : role.getOps<VarOp>()) {
      const StringRef name = var.getName();
      if (isTransient(var) || (!isServer && blocks.contains(name))) continue;
      plan::Holding &holding = holdings.emplace_back(wholeOf(var, owners));
      if (isServer) {
        holding.set_server(static_cast<int>(role.getBegin()));
        const StringRef whole = var.getWholeName();
        placeIn(blocks.lookup(blocks.contains(whole) ? whole : owners.lookup(name)), var, holding);
      } else {
        holding.set_term(isTerm(var));
        holding.set_embedding(lookedUp.contains(name));
      }
    }
  }
  return holdings;
}

}  // namespace fleet::passes
