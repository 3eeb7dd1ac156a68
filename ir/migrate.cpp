#include "ir/migrate.h"

#include "ir/async_functions.h"
#include "ir/builder.h"
#include "ir/mesh.h"
#include "ir/payload.h"
#include "llvm/ADT/StringSet.h"

namespace fleet::ir {
namespace {

/// Takes a suffix such as ".block3" off `name`, and returns its number.
std::optional<uint64_t> takeBlock(StringRef &name) {
  const auto [whole, digits] = name.rsplit(".block");
  uint64_t block = 0;
  if (digits.getAsInteger(10, block)) return std::nullopt;
  name = whole;
  return block;
}

std::optional<Purpose> purposeOf(StringRef name) {
  if (name == "@MERGED_STEPS@") return Purpose::WindowSteps;
  if (name.contains("@MERGED")) return Purpose::WindowSum;
  if (name.contains("@SUMMED")) return Purpose::MicroBatchSum;
  if (name.starts_with("@LR_DECAY_COUNTER@")) return Purpose::StepCounter;
  if (name.ends_with("@EPOCH")) return Purpose::EpochCounter;
  unsigned number = 0;
  if (name.consume_front("learning_rate_") && !name.getAsInteger(10, number))
    return Purpose::LearningRate;
  return std::nullopt;
}

bool isOnServer(VarOp var) {
  auto role = dyn_cast<RoleOp>(var->getParentOp());
  return role && role.getGroup() == kServers;
}

/// Turns the facts in the names of variables, values and payloads into attributes.
class NameReader {
 public:
  explicit NameReader(ModuleOp program) {
    program.walk([&](VarOp var) {
      if (!isOnServer(var)) trainerVars_.insert(var.getName());
    });
  }

  void visit(Operation *op) const {
    if (auto var = dyn_cast<VarOp>(op)) return visitVar(var);
    if (auto name = dyn_cast<NameOp>(op)) return visitName(name);
    // The pieces of a compressed gradient, which an all_stack carries, are not gradients.
    if (payloadsOf(op).empty() || isa<AllStackOp>(op)) return;
    const auto typed = llvm::map_to_vector(payloadsOf(op), [&](Attribute payload) {
      const auto name = dyn_cast<mlir::StringAttr>(payload);
      return name ? payloadOf(name, isa<SendOp, RecvOp>(op)) : payload;
    });
    op->setAttr(kPayloadsAttr, mlir::ArrayAttr::get(op->getContext(), typed));
  }

 private:
  /// The user's own name for a variable may end like that of a block.
  std::optional<uint64_t> takeBlockOfVariable(StringRef &name) const {
    return trainerVars_.contains(name) ? std::nullopt : takeBlock(name);
  }

  void visitVar(VarOp var) const {
    if (var.getKind() == VarKind::State && !var.getPurpose())
      var.setPurpose(purposeOf(var.getName()));
    if (!isOnServer(var) || var.getBlockNumber()) return;
    StringRef whole = var.getName();
    if (const std::optional<uint64_t> block = takeBlockOfVariable(whole))
      var.makeBlockOf(whole, *block);
  }

  void visitName(NameOp name) const {
    StringRef stem = name.getLabel();
    if (stem.consume_back("@PART")) {
      if (!name.getPartOf()) name.setPartOf(stem);
    } else if (stem.consume_back("@GRAD") && trainerVars_.contains(stem) && !name.getGradientOf()) {
      name.setGradientOf(stem);
    }
  }

  [[nodiscard]] Attribute payloadOf(mlir::StringAttr name, bool isMessage) const {
    StringRef stem = name.getValue();
    PayloadKind kind = PayloadKind::Gradient;
    if (stem.consume_back(".rows")) {
      kind = PayloadKind::GradientRows;
    } else if (stem.consume_back(".values")) {
      kind = PayloadKind::GradientValues;
    }
    std::optional<uint64_t> block = takeBlock(stem);
    if (!stem.consume_back("@GRAD") || stem.empty()) {
      stem = name.getValue();
      kind = PayloadKind::Value;
      block = takeBlockOfVariable(stem);
      if (!isMessage || !trainerVars_.contains(stem)) return name;
    }
    return PayloadAttr::get(name.getContext(), name.getValue(), kind, stem, block);
  }

  llvm::StringSet<> trainerVars_;
};

/// Erases the broadcasts of the model with which version 1 ended `@startup` before the split.
/// Returns whether there were any.
bool eraseBroadcasts(FuncOp startup) {
  const auto writesModel = [](Operation *user) {
    const Tags tags = Tags::of(user);
    return isa<WriteOp>(user) && tags.role == OpRole::Rpc && tags.serves;
  };
  bool found = false;
  for (BroadcastOp broadcast : llvm::to_vector(startup.getOps<BroadcastOp>())) {
    if (broadcast->use_empty() || !llvm::all_of(broadcast->getUsers(), writesModel)) continue;
    for (Operation *write : llvm::to_vector(broadcast->getUsers())) write->erase();
    broadcast.erase();
    found = true;
  }
  if (found) eraseDeadOps(startup);
  return found;
}

/// Whether version 1 used `op` where `fleet.sum_terms` stands.
bool completesSum(Operation &op) {
  if (auto total = dyn_cast<AllReduceOp>(op)) {
    return total.getKind() == Reduction::Sum && total.getRing() == 0 && !total.getHalf() &&
           (total.getGroup() == kTrainers || total.getGroup() == kReplicasAxis);
  }
  return isa<AllGatherOp>(op) && llvm::all_of(op.getOperandTypes(), llvm::IsaPred<SparseType>);
}

void raiseToSums(FuncOp main) {
  for (Operation &op : llvm::make_early_inc_range(*main.getBody())) {
    if (!completesSum(op)) continue;
    Builder b(&op);
    const StringRef group = op.getAttrOfType<mlir::FlatSymbolRefAttr>("group").getValue();
    for (auto [payload, term, whole] :
         llvm::zip_equal(payloadsOf(&op), op.getOperands(), op.getResults()))
      whole.replaceAllUsesWith(b.apply<SumTermsOp>(group, b.getArrayAttr(payload), term));
    op.erase();
  }
}

/// Whether the program is split for an asynchronous job, and lacks that job's further functions.
bool lacksAsyncFunctions(ModuleOp program) {
  bool hasTrainers = false;
  for (RoleOp role : program.getOps<RoleOp>()) {
    if (llvm::range_size(role.getOps<FuncOp>()) > 2) return false;
    hasTrainers |= role.getGroup() == kTrainers;
  }
  return hasTrainers && program->hasAttr(kAsyncAttr);
}

/// In version 1, the runtime did the work of these functions, and found DC-ASGD's backups by name.
void addAsyncFunctions(ModuleOp program) {
  if (asyncSetting(program, "geo_steps") > 0) {
    addGeoFunctions(program, findGroup(program, kTrainers).getSizeAttr().getInt());
  } else {
    addReplies(program);
  }
  program.walk([](VarOp backups) {
    StringRef name = backups.getName();
    if (!isOnServer(backups) || !name.consume_back(".trainer_bak")) return;
    VarOp block = findVar(backups, name);
    if (block && backups.getType().getRank() == 2) keepBackups(block, backups);
  });
  // Before fleet-desynchronize, the attribute of version 1 only told geo from the other modes.
  if (!asyncSetting(program, "queue")) program->removeAttr(kAsyncAttr);
}

}  // namespace

void migrate(ModuleOp program) {
  migrateMesh(program);
  const auto version = program->getAttrOfType<mlir::IntegerAttr>(kVersionAttr);
  if (version && version.getInt() == kTextVersion) return;
  const NameReader names(program);
  program.walk([&](Operation *op) { names.visit(op); });
  // With no version, only its broadcasts tell a program of version 1 from one written by hand.
  FuncOp startup = findFunc(program, kStartup);
  if (startup && stageOf(program) == Stage::Replicated && (eraseBroadcasts(startup) || version))
    raiseToSums(findFunc(program, kMain));
  if (lacksAsyncFunctions(program)) addAsyncFunctions(program);
  if (version)
    program->setAttr(kVersionAttr, mlir::Builder(program).getI64IntegerAttr(kTextVersion));
}

}  // namespace fleet::ir
