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

/// The text of each payload, with the type that its receiver sees.
SmallVector<std::string> describePayloads(Operation *op) {
  SmallVector<std::string> entries;
  for (const auto [index, payload] : llvm::enumerate(payloadsOf(op))) {
    Type type = (isa<SendOp>(op) ? op->getOperand(index) : Value(op->getResult(index))).getType();
    if (isa<SendOp>(op) && !isHandOver(op)) type = joinedType(type);
    llvm::raw_string_ostream(entries.emplace_back())
        << mlir::StringAttr::get(op->getContext(), payloadName(payload)) << " : " << type
        << describeRelation(payload);
  }
  return entries;
}

/// `@server0 receives "w" : tensor<4xf32> from @trainer`, for the value numbered `index`.
std::string describe(Operation *op, size_t index = 0) {
  const SmallVector<std::string> payload = describePayloads(op);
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
  const SmallVector<std::string> mine = describePayloads(op);
  const SmallVector<std::string> theirs = describePayloads(other);
  const bool sameKind =
      isa<RecvOp>(op) || (op->getName() == other->getName() && settingsOf(op) == settingsOf(other));
  if (sameKind && mine == theirs) return success();
  const size_t index = sameKind ? std::ranges::mismatch(mine, theirs).in1 - mine.begin() : 0;
  auto error = mlir::emitError(op->getLoc()) << "roles disagree: " << describe(op, index);
  error.attachNote(other->getLoc()) << "but at that point " << describe(other, index);
  return error;
}

/// Some functions of every role, simulated until all have ended or none can go on.
class Simulation {
 public:
  /// Each role runs those of the functions that `namesFor` lists which it has, in that order.
  Simulation(ModuleOp module, llvm::function_ref<SmallVector<std::string>(RoleOp)> namesFor) {
    for (RoleOp role : module.getOps<RoleOp>()) {
      RoleState &state = roles_[role.getName()];
      state.role = role;
      for (const std::string &name : namesFor(role)) {
        if (const FuncOp function = findFunc(role, name)) state.functions.push_back(function);
      }
    }
  }

  LogicalResult run() {
    for (auto &[name, state] : roles_) {
      if (failed(listCommunication(state))) return failure();
    }
    for (bool moved = true; std::exchange(moved, false);) {
      for (auto &[name, state] : roles_) {
        const size_t before = state.pending.size();
        if (before > 0 && failed(advance(state))) return failure();
        moved |= state.pending.size() < before;
      }
    }
    return reportLeftovers();
  }

 private:
  struct RoleState {
    RoleOp role;
    SmallVector<FuncOp> functions;
    std::deque<Operation *> pending;
    llvm::MapVector<StringRef, std::deque<Operation *>> inbox;  ///< By sender.
  };

  /// The roles that take part in `op`, a collective of this role.
  SmallVector<RoleState *> groupOf(RoleState &state, Operation *op) {
    GroupOp group = isa<SendOp, RecvOp>(op) ? nullptr : findGroup(op, symbolOf(op, "group"));
    if (group && group.getStride() && group.getName() != kStagesAxis) return {&state};
    SmallVector<RoleState *> members;
    for (auto &[name, other] : roles_) {
      if (other.role.getGroup() == state.role.getGroup()) members.push_back(&other);
    }
    return members;
  }

  LogicalResult listCommunication(RoleState &state) {
    const auto list = [&](Operation *op) -> mlir::WalkResult {
      if (!op->hasTrait<Communicates>()) return success();
      const bool isMessage = isa<SendOp, RecvOp>(op);
      auto *peer = roles_.find(symbolOf(op, "peer"));
      if (isMessage && !isHandOver(op) &&
          (peer == roles_.end() || peer->second.role.getGroup() == state.role.getGroup())) {
        return op->emitOpError("needs a role of another group as its peer");
      }
      const StringRef group = symbolOf(op, "group");
      const bool isAxis = !isMessage && findGroup(op, group).getStride();
      if (!isMessage && (isAxis ? StringRef(kTrainers) : group) != state.role.getGroup()) {
        return op->emitOpError("runs over a group that @") << state.role.getName() << " is not in";
      }
      if ((isMessage || groupOf(state, op).size() > 1) && !isAsync(op) && !conditionOf(op)) {
        return op->emitOpError("is conditional, so another role could wait for it in vain");
      }
      state.pending.push_back(op);
      return success();
    };
    return failure(llvm::any_of(
        state.functions, [&](FuncOp function) { return function.walk(list).wasInterrupted(); }));
  }

  /// Runs the role's next op, unless the op must wait.
  LogicalResult advance(RoleState &state) {
    Operation *op = state.pending.front();
    if (auto send = dyn_cast<SendOp>(op)) {
      roles_[send.getPeer()].inbox[state.role.getName()].push_back(op);
      state.pending.pop_front();
    } else if (auto recv = dyn_cast<RecvOp>(op)) {
      std::deque<Operation *> &messages = state.inbox[recv.getPeer()];
      if (messages.empty()) return success();
      if (failed(match(op, messages.front()))) return failure();
      messages.pop_front();
      state.pending.pop_front();
    } else if (!lateMember(state)) {
      for (RoleState *member : groupOf(state, op)) {
        if (failed(match(op, member->pending.front()))) return failure();
        member->pending.pop_front();
      }
    }
    return success();
  }

  /// A member of the role's group that has not reached a collective.
  RoleState *lateMember(RoleState &state) {
    for (RoleState *member : groupOf(state, state.pending.front())) {
      if (member->pending.empty() || isa<SendOp, RecvOp>(member->pending.front()) ||
          !llvm::is_contained(groupOf(*member, member->pending.front()), &state))
        return member;
    }
    return nullptr;
  }

  LogicalResult blame(Operation *op, StringRef problem, RoleState &culprit) {
    auto error = mlir::emitError(op->getLoc()) << problem << ": " << describe(op);
    if (culprit.functions.empty()) {
      error.attachNote(culprit.role.getLoc())
          << "but @" << culprit.role.getName() << " takes no part in that reply";
    } else if (culprit.pending.empty()) {
      FuncOp last = culprit.functions.back();
      error.attachNote(last.getLoc()) << "but @" << last.getName() << " of @"
                                      << culprit.role.getName() << " ends without its match";
    } else {
      error.attachNote(culprit.pending.front()->getLoc())
          << "but first " << describe(culprit.pending.front());
    }
    return error;
  }

  LogicalResult reportLeftovers() {
    for (auto &[name, state] : roles_) {
      if (state.pending.empty()) continue;
      auto recv = dyn_cast<RecvOp>(state.pending.front());
      return blame(state.pending.front(), "the job would hang",
                   recv ? roles_[recv.getPeer()] : *lateMember(state));
    }
    for (auto &[name, state] : roles_) {
      for (const auto &[sender, messages] : state.inbox) {
        if (!messages.empty()) return blame(messages.front(), "a message is never received", state);
      }
    }
    return success();
  }

  llvm::MapVector<StringRef, RoleState> roles_;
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

/// Checks that the role has the functions which the runtime calls in the job's mode, and no others.
LogicalResult verifyFunctions(RoleOp role) {
  auto module = role->getParentOfType<ModuleOp>();
  SmallVector<std::string> wanted = {kStartup.str(), kMain.str()};
  if (isAsync(role) && role.getGroup() == kServers) {
    wanted.push_back(kReply.str());
  } else if (isAsync(role)) {
    if (asyncSetting(module, "geo_steps") > 0) wanted.push_back(kExchange.str());
    GroupOp servers = findGroup(module, kServers);
    for (uint64_t server = 0; servers && server < servers.getSize(); ++server) {
      // Listing only up to the first missing function keeps a huge group from taking long.
      if (!findFunc(role, wanted.emplace_back(onReplyName(server)))) break;
    }
  }
  for (const std::string &name : wanted) {
    if (!findFunc(role, name))
      return role.emitOpError("needs a @") << name << " in this job's mode";
  }
  for (FuncOp function : role.getOps<FuncOp>()) {
    if (llvm::is_contained(wanted, function.getName())) continue;
    if (isAsync(role)) return function.emitOpError("is never run by this role in this job's mode");
    return mlir::emitError(function.getLoc())
           << "@" << function.getName()
           << " belongs to an asynchronous job; run fleet-desynchronize first";
  }
  bool hasSent = false;
  const auto check = [&](Operation *op) -> mlir::WalkResult {
    if (!op->hasTrait<Communicates>() || (isa<SendOp>(op) && !std::exchange(hasSent, true)))
      return success();
    return op->emitOpError("cannot be in @reply, which sends one message and waits for nobody");
  };
  FuncOp reply = findFunc(role, kReply);
  return failure(reply && reply.walk(check).wasInterrupted());
}

/// Plays the roles' functions against each other: the start, a step, and each server's reply.
LogicalResult simulate(ModuleOp module) {
  using Names = SmallVector<std::string>;
  const auto start = [](RoleOp) { return Names{kStartup.str()}; };
  const auto step = [](RoleOp) { return Names{kMain.str(), kExchange.str()}; };
  if (failed(Simulation(module, start).run()) || failed(Simulation(module, step).run()))
    return failure();
  for (RoleOp server : module.getOps<RoleOp>()) {
    if (!findFunc(server, kReply)) continue;
    for (uint64_t rank = server.getBegin(); rank < server.getEnd(); ++rank) {
      const auto reply = [&](RoleOp role) {
        return Names{role == server ? kReply.str() : onReplyName(rank)};
      };
      if (failed(Simulation(module, reply).run())) return failure();
    }
  }
  return success();
}

struct VerifyRoles : impl::VerifyRolesBase<VerifyRoles> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    markAllAnalysesPreserved();
    if (!findGroup(module, kTrainers)) {
      mlir::emitError(module.getLoc(), "the program has no @trainers; run fleet-minimize first");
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
      if (failed(verifyFunctions(role)) || failed(verifyRings(role))) return signalPassFailure();
    }
    if (failed(simulate(module))) signalPassFailure();
  }
};

}  // namespace
}  // namespace fleet::passes
