#include <deque>

#include "ir/mesh.h"
#include "llvm/ADT/SmallSet.h"
#include "passes/distribution/collectives.h"
#include "passes/distribution/conditions.h"

namespace fleet::passes {

#define GEN_PASS_DEF_VERIFYROLES
#include "passes/passes.h.inc"

namespace {

StringRef symbolOf(Operation *op, StringRef attribute) {
  const auto symbol = op->getAttrOfType<mlir::FlatSymbolRefAttr>(attribute);
  return symbol ? symbol.getValue() : "";
}

/// Whether `op` is a message between two stages of a pipeline.
bool isHandOver(Operation *op) {
  auto own = op->getParentOfType<RoleOp>();
  auto peer = own->getParentOfType<ModuleOp>().lookupSymbol<RoleOp>(symbolOf(op, "peer"));
  return peer && peer != own && peer.getGroup() == kTrainers && own.getGroup() == kTrainers &&
         findGroup(op, kStagesAxis);
}

/// Each value's name, with the type that its receiver sees.
SmallVector<std::string> payloadOf(Operation *op) {
  SmallVector<std::string> entries;
  if (!op->hasAttr("names")) return entries;
  for (const auto [index, name] : llvm::enumerate(op->getAttrOfType<mlir::ArrayAttr>("names"))) {
    Type type = (isa<SendOp>(op) ? op->getOperand(index) : Value(op->getResult(index))).getType();
    if (isa<SendOp>(op) && !isHandOver(op)) type = joinedType(type);
    llvm::raw_string_ostream(entries.emplace_back()) << name << " : " << type;
  }
  return entries;
}

/// `@server0 receives "w" : tensor<4xf32> from @trainer`, for the value numbered `index`.
std::string describe(Operation *op, size_t index = 0) {
  const SmallVector<std::string> payload = payloadOf(op);
  const std::string what = index < payload.size() ? payload[index] : "nothing more";
  const std::string who = "@" + op->getParentOfType<RoleOp>().getName().str();
  if (isa<SendOp>(op)) return who + " sends " + what + " to @" + symbolOf(op, "peer").str();
  if (isa<RecvOp>(op)) return who + " expects " + what + " from @" + symbolOf(op, "peer").str();
  std::string kind = op->getName().stripDialect().str();
  if (auto total = dyn_cast<AllReduceOp>(op)) kind += " " + stringifyEnum(total.getKind()).str();
  return who + " runs " + kind + " on " + what;
}

/// When `op` runs, in a form that can be compared across roles. Null if that may differ by process.
std::optional<std::string> conditionOf(Operation *op) {
  std::string text;
  for (; isa<IfOp>(op->getParentOp()); op = op->getParentOp()) {
    const std::optional<std::string> own = sharedCondition(op->getParentOp()->getOperand(0));
    if (!own) return std::nullopt;
    text += *own + std::to_string(op->getParentRegion()->getRegionNumber());
  }
  return text;
}

bool isAsync(Operation *op) { return op->getParentOfType<ModuleOp>()->hasAttr(kAsyncAttr); }

LogicalResult match(Operation *op, Operation *other) {
  if (op != other && !isAsync(op) && conditionOf(op) != conditionOf(other)) {
    auto error = mlir::emitError(op->getLoc())
                 << "roles disagree on when to communicate: " << describe(op);
    error.attachNote(other->getLoc()) << "but under another condition, " << describe(other);
    return error;
  }
  const SmallVector<std::string> mine = payloadOf(op);
  const SmallVector<std::string> theirs = payloadOf(other);
  const bool sameKind =
      isa<RecvOp>(op) || (op->getName() == other->getName() && settingsOf(op) == settingsOf(other));
  if (sameKind && mine == theirs) return success();
  const size_t index = sameKind ? std::ranges::mismatch(mine, theirs).in1 - mine.begin() : 0;
  auto error = mlir::emitError(op->getLoc()) << "roles disagree: " << describe(op, index);
  error.attachNote(other->getLoc()) << "but at that point " << describe(other, index);
  return error;
}

/// One function of every role, played until all have ended or none can go on.
class Rehearsal {
 public:
  Rehearsal(ModuleOp module, StringRef function) : function_(function) {
    for (RoleOp role : module.getOps<RoleOp>()) players_[role.getName()].role = role;
  }

  LogicalResult run() {
    for (auto &[name, player] : players_) {
      if (failed(learnPart(player))) return failure();
    }
    for (bool moved = true; std::exchange(moved, false);) {
      for (auto &[name, player] : players_) {
        const size_t before = player.todo.size();
        if (before > 0 && failed(advance(player))) return failure();
        moved |= player.todo.size() < before;
      }
    }
    return reportLeftovers();
  }

 private:
  struct Player {
    RoleOp role;
    std::deque<Operation *> todo;
    llvm::MapVector<StringRef, std::deque<Operation *>> inbox;  ///< By sender.
  };

  /// The players that take part in a collective of this one.
  SmallVector<Player *> groupOf(Player &player, Operation *op) {
    GroupOp group = isa<SendOp, RecvOp>(op) ? nullptr : findGroup(op, symbolOf(op, "group"));
    if (group && group.getStride() && group.getName() != kStagesAxis) return {&player};
    SmallVector<Player *> members;
    for (auto &[name, other] : players_) {
      if (other.role.getGroup() == player.role.getGroup()) members.push_back(&other);
    }
    return members;
  }

  LogicalResult learnPart(Player &player) {
    const auto learn = [&](Operation *op) -> mlir::WalkResult {
      if (!op->hasTrait<Communicates>()) return success();
      const bool isMessage = isa<SendOp, RecvOp>(op);
      auto *peer = players_.find(symbolOf(op, "peer"));
      if (isMessage && !isHandOver(op) &&
          (peer == players_.end() || peer->second.role.getGroup() == player.role.getGroup())) {
        return op->emitOpError("needs a role of another group as its peer");
      }
      const StringRef group = symbolOf(op, "group");
      const bool isAxis = !isMessage && findGroup(op, group).getStride();
      if (!isMessage && (isAxis ? StringRef(kTrainers) : group) != player.role.getGroup()) {
        return op->emitOpError("runs over a group that @") << player.role.getName() << " is not in";
      }
      if ((isMessage || groupOf(player, op).size() > 1) && !isAsync(op) && !conditionOf(op)) {
        return op->emitOpError("is conditional, so another role could wait for it in vain");
      }
      player.todo.push_back(op);
      return success();
    };
    return failure(findFunc(player.role, function_).walk(learn).wasInterrupted());
  }

  /// Plays the player's next op, if nothing holds it up.
  LogicalResult advance(Player &player) {
    Operation *op = player.todo.front();
    if (auto send = dyn_cast<SendOp>(op)) {
      players_[send.getPeer()].inbox[player.role.getName()].push_back(op);
      player.todo.pop_front();
    } else if (auto recv = dyn_cast<RecvOp>(op)) {
      std::deque<Operation *> &messages = player.inbox[recv.getPeer()];
      if (messages.empty()) return success();
      if (failed(match(op, messages.front()))) return failure();
      messages.pop_front();
      player.todo.pop_front();
    } else if (!absentee(player)) {
      for (Player *member : groupOf(player, op)) {
        if (failed(match(op, member->todo.front()))) return failure();
        member->todo.pop_front();
      }
    }
    return success();
  }

  /// A member of the player's group that has not reached a collective.
  Player *absentee(Player &player) {
    for (Player *member : groupOf(player, player.todo.front())) {
      if (member->todo.empty() || isa<SendOp, RecvOp>(member->todo.front()) ||
          !llvm::is_contained(groupOf(*member, member->todo.front()), &player))
        return member;
    }
    return nullptr;
  }

  LogicalResult blame(Operation *op, StringRef problem, Player &culprit) {
    auto error = mlir::emitError(op->getLoc()) << problem << ": " << describe(op);
    if (culprit.todo.empty()) {
      error.attachNote(findFunc(culprit.role, function_).getLoc())
          << "but @" << function_ << " of @" << culprit.role.getName() << " ends without its match";
    } else {
      error.attachNote(culprit.todo.front()->getLoc())
          << "but first " << describe(culprit.todo.front());
    }
    return error;
  }

  LogicalResult reportLeftovers() {
    for (auto &[name, player] : players_) {
      if (player.todo.empty()) continue;
      auto recv = dyn_cast<RecvOp>(player.todo.front());
      return blame(player.todo.front(), "the job would hang",
                   recv ? players_[recv.getPeer()] : *absentee(player));
    }
    for (auto &[name, player] : players_) {
      for (const auto &[sender, messages] : player.inbox) {
        if (!messages.empty())
          return blame(messages.front(), "a message is never received", player);
      }
    }
    return success();
  }

  StringRef function_;
  llvm::MapVector<StringRef, Player> players_;
};

LogicalResult verifyCoverage(ModuleOp module, GroupOp group) {
  SmallVector<std::pair<uint64_t, uint64_t>> spans;
  for (RoleOp role : module.getOps<RoleOp>()) {
    if (role.getGroup() == group.getName()) spans.emplace_back(role.getBegin(), role.getEnd());
  }
  llvm::sort(spans);
  spans.emplace_back(group.getSize(), group.getSize());
  uint64_t next = 0;
  for (const auto &[begin, end] : spans) {
    if (begin != next) {
      return group.emitOpError("needs exactly one role for rank ") << std::min(begin, next);
    }
    next = end;
  }
  return success();
}

LogicalResult verifyRings(RoleOp role) {
  llvm::SmallSet<uint64_t, 4> open;
  open.insert(0);
  const auto check = [&](Operation *op) -> mlir::WalkResult {
    if (auto ring = dyn_cast<OpenRingOp>(op); ring && !open.insert(ring.getRing()).second) {
      return op->emitOpError("opens ring ") << ring.getRing() << " a second time";
    }
    if (auto total = dyn_cast<AllReduceOp>(op); total && !open.contains(total.getRing())) {
      return op->emitOpError("uses ring ") << total.getRing() << ", which @startup has not opened";
    }
    return success();
  };
  return failure(findFunc(role, kStartup).walk(check).wasInterrupted() ||
                 findFunc(role, kMain).walk(check).wasInterrupted());
}

LogicalResult verifyMesh(ModuleOp module) {
  const std::optional<Mesh> mesh = Mesh::of(module);
  GroupOp trainers = findGroup(module, kTrainers);
  if (mesh && mesh->trainers() != trainers.getSizeAttr().getInt())
    return trainers.emitOpError("has another size than the mesh, which is for ")
           << mesh->trainers();
  const auto check = [&](Operation *op) -> mlir::WalkResult {
    if (isa<CombineOp, FanOutOp, HandOverOp>(op))
      return op->emitOpError("is left over: a program that is partly divided cannot be run");
    if (auto role = dyn_cast<RoleOp>(op); role && mesh) {
      const uint64_t size = mesh->trainers() / mesh->pipeline();
      if (role.getGroup() != kTrainers || role.getBegin() % size != 0 ||
          role.getEnd() != role.getBegin() + size)
        return op->emitOpError("must have the ") << size << " trainers of one stage of the mesh";
    }
    if (auto axis = dyn_cast<GroupOp>(op); axis && axis.getStride()) {
      const Extent span = Extent(axis.getSizeAttr().getInt()) * axis.getStrideAttr().getInt();
      if (!mesh || mesh->trainers() % span.constant() != 0)
        return op->emitOpError("is an axis that does not divide the trainers of a mesh");
    }
    return success();
  };
  return failure(module.walk(check).wasInterrupted());
}

struct VerifyRoles : impl::VerifyRolesBase<VerifyRoles> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    markAllAnalysesPreserved();
    if (!findGroup(module, kTrainers)) {
      mlir::emitError(module.getLoc(), "the program has no @trainers; run fleet-minimize first");
      return signalPassFailure();
    }
    if (const auto mode = module->getAttrOfType<mlir::DictionaryAttr>(kAsyncAttr);
        mode && !mode.contains("queue")) {
      mlir::emitError(module.getLoc(),
                      "the program is only half asynchronous; run fleet-desynchronize first");
      return signalPassFailure();
    }
    for (Operation &op : *module.getBody()) {
      if (isa<GroupOp, RoleOp, ModuleOp>(op)) continue;
      op.emitOpError("belongs to no role");
      return signalPassFailure();
    }
    for (const GroupOp group : module.getOps<GroupOp>()) {
      if (!GroupOp(group).getStride() && failed(verifyCoverage(module, group)))
        return signalPassFailure();
    }
    if (failed(verifyMesh(module))) return signalPassFailure();
    for (const RoleOp role : module.getOps<RoleOp>()) {
      if (failed(verifyRings(role))) return signalPassFailure();
    }
    for (const StringRef function : {kStartup, kMain}) {
      if (failed(Rehearsal(module, function).run())) return signalPassFailure();
    }
  }
};

}  // namespace
}  // namespace fleet::passes
