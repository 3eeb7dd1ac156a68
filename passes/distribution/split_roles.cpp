#include "ir/async_functions.h"
#include "passes/analysis/gradients.h"
#include "passes/analysis/sums.h"
#include "passes/analysis/tables.h"
#include "passes/analysis/whole_parameters.h"
#include "passes/distribution/collectives.h"
#include "passes/distribution/server.h"

namespace fleet::passes {

#define GEN_PASS_DEF_SPLITROLES
#include "passes/passes.h.inc"

namespace {

bool isUpdate(Operation &op) { return Tags::of(&op).isUpdate(); }

StringRef servedBy(Operation *op) {
  const mlir::FlatSymbolRefAttr serves = Tags::of(op).serves;
  return serves ? serves.getValue() : "";
}

std::string serverName(int index) { return "server" + std::to_string(index); }

/// Whether each server's copy of `value` covers only its own block of a parameter of `shape`.
bool isCutLike(Value value, ArrayRef<Extent> shape) {
  if (isa<SparseType>(value.getType()) || llvm::equal(shapeOf(value), shape)) return true;
  Operation *producer = value.getDefiningOp();
  return !shapeOf(value).empty() && isUpdate(*producer) &&
         llvm::any_of(producer->getOperands(), [&](Value x) { return isCutLike(x, shape); });
}

RoleOp addRole(ModuleOp module, StringRef name, StringRef group, uint64_t begin, uint64_t end) {
  auto role = Builder(module.getBody(), module.getLoc()).make<RoleOp>(name, group, begin, end);
  role.getRegion().emplaceBlock();
  return role;
}

/// Gives all trainers rank 0's values of the parameters and buffers that no server holds. Writes
/// come last, so that nothing keeps the broadcasts from merging.
void broadcastModel(ModuleOp module, const Placement &onServers) {
  // In a mesh, each trainer draws its own parts from the seed, which the job's fingerprint covers.
  if (findGroup(module, kTrainers).getLockstepSize() == 1 || module->hasAttr(kMeshAttr)) return;
  Builder b(findFunc(module, kStartup).getBody(), module.getLoc());
  SmallVector<std::pair<VarOp, Value>> received;
  const auto select = [&](VarOp var) {
    b.loc = var.getLoc();
    b.tags = {OpRole::Rpc, mlir::FlatSymbolRefAttr::get(var.getSymNameAttr())};
  };
  for (VarOp var : module.getOps<VarOp>()) {
    if (var.getKind() == VarKind::State || var.getTable() || onServers.contains(var.getName()))
      continue;
    select(var);
    const Value own = b.read(var);
    received.emplace_back(var,
                          b.apply<BroadcastOp>(kTrainers, b.getStrArrayAttr({var.getName()}), own));
  }
  for (auto [var, value] : received) {
    select(var);
    b.write(var, value);
  }
}

/// Moves the update of a program, or that of its tables, from its trainers to servers.
class ServerSplit {
 public:
  ServerSplit(ModuleOp module, const SplitRolesOptions &options)
      : module_(module),
        main_(*findFunc(module, kMain).getBody()),
        isHybrid_(options.hybrid),
        isGeo_(options.mode == JobMode::Geo),
        appliesEachMessage_(options.mode == JobMode::Async || options.mode == JobMode::HalfAsync),
        servers_(options.servers) {
    work_.startup = findFunc(module, kStartup);
    work_.sendsEachStep = options.mode == JobMode::Sync && !isHybrid_;
    const llvm::StringSet<> lookedUp = lookedUpIn(module);
    for (VarOp var : module.getOps<VarOp>()) {
      const bool isTable = lookedUp.contains(var.getName()) && (!isGeo_ || !columnsOf(var).empty());
      if (isTable && !gradientsOf(main_, var.getName()).empty()) work_.tables.insert(var.getName());
    }
    findKept();
    findOwners();
    SmallVector<VarOp> parameters;
    for (auto [var, owner] : work_.owners) {
      if (VarOp(var).getName() == owner) parameters.push_back(var);
    }
    llvm::sort(parameters, [](VarOp lhs, VarOp rhs) { return lhs.getName() < rhs.getName(); });
    // Asynchronous servers take messages in different orders, and so cannot share a reduction.
    const auto isShared = [&](Operation &op) {
      auto reduce = dyn_cast<ReduceOp>(op);
      return !appliesEachMessage_ && reduce && reduce.getType().getRank() == 0;
    };
    llvm::StringMap<Operation *> obstacles;
    for (Operation &op : main_) {
      Operation *obstacle = moves(op) && !isShared(op) ? findOpThatMixesRows(&op) : nullptr;
      if (obstacle != nullptr) obstacles.try_emplace(servedBy(&op), obstacle);
    }
    WholeParameters whole;
    const auto staysWhole = [&](VarOp parameter) {
      if (!options.sliceVars || servers_ == 1) return true;
      Operation *obstacle = obstacles.lookup(parameter.getName());
      if (obstacle != nullptr) whole.add(parameter, obstacle, "needs all the rows on one server");
      return obstacle != nullptr;
    };
    work_.placement =
        place(parameters, {servers_, options.minBlockSize, options.hashNames, staysWhole});
    whole.warn("slice_var_up");
  }

  LogicalResult run() {
    if (work_.placement.empty()) {
      return mlir::emitError(module_.getLoc(), "the program updates no ")
             << (isHybrid_ ? "sparse embedding" : "parameter") << " for servers to hold";
    }
    for (const StringRef name : work_.tables) {
      VarOp var = findVar(module_, name);
      if (!isGeo_ || !var.getTable() || var.getTableAttr().getAdmit() == 1) continue;
      return mlir::emitError(var.getLoc(),
                             "geo cannot be combined with admit_after: trainers update "
                             "their own rows before any server has counted them");
    }
    if (!isGeo_ && failed(findSharedVars())) return failure();
    if (!appliesEachMessage_) shareReductions();
    if (failed(findUploads())) return failure();
    for (int index = 0; index < servers_; ++index) {
      RoleOp role = addRole(module_, serverName(index), kServers, index, index + 1);
      Builder b(role.getBody(), role.getLoc());
      for (const StringRef name : {kStartup, kMain})
        b.make<FuncOp>(name).getRegion().emplaceBlock();
      if (failed(buildServer(work_, role, index))) return failure();
    }
    broadcastModel(module_, work_.placement);
    return rewriteTrainer();
  }

 private:
  bool moves(Operation &op) const { return isUpdate(op) && !kept_.contains(&op); }

  /// Finds the ops of the update that stay with the trainers. What both sides need is copied.
  void findKept() {
    if (!isHybrid_ && !isGeo_) return;
    mlir::IRMapping copies;
    for (Operation &op : llvm::make_early_inc_range(main_)) {
      if (!isUpdate(op) || (isHybrid_ && work_.tables.contains(servedBy(&op)))) continue;
      if (isHybrid_ && servedBy(&op).empty()) {
        kept_.insert(Builder(&op).clone(op, copies));
        continue;
      }
      kept_.insert(&op);
      op.walk([&](Operation *user) {
        for (mlir::OpOperand &use : user->getOpOperands())
          use.set(copies.lookupOrDefault(use.get()));
      });
    }
  }

  void findOwners() {
    for (Operation &op : llvm::make_filter_range(main_, isUpdate)) {
      op.walk([&](Operation *access) {
        const StringRef name = accessedVar(access);
        if (name.empty() || (isGeo_ ? name != servedBy(&op) : !moves(op))) return;
        if (isa<WriteOp>(access)) updated_.insert(name);
        const auto [entry, isNew] = work_.owners.try_emplace(findVar(&op, name), servedBy(&op));
        if (!isNew && entry->second != servedBy(&op)) entry->second = "";
      });
    }
  }

  /// Finds the variables, other than the placed parameters, that both sides use. Each side keeps
  /// a copy, which is sound only if neither changes it.
  LogicalResult findSharedVars() {
    for (Operation *op : kept_)
      op->walk([&](Operation *access) { shared_.insert(accessedVar(access)); });
    const auto check = [&](Operation *access) -> mlir::WalkResult {
      const StringRef name = accessedVar(access);
      if (name.empty() || !work_.owners.contains(findVar(access, name))) return success();
      const bool isPlaced = work_.placement.contains(name);
      if (isa<WriteOp>(access) || (!isPlaced && updated_.contains(name))) {
        return access->emitOpError("uses @") << name
                                             << " on the trainers, but the update uses it on the "
                                                "servers, and one of them changes it";
      }
      if (!isPlaced) shared_.insert(name);
      return success();
    };
    return failure(llvm::any_of(
        main_, [&](Operation &op) { return !isUpdate(op) && op.walk(check).wasInterrupted(); }));
  }

  /// Completes each reduction over a parameter among the servers. This is done before they get
  /// their copies, so that all of them merge the same collectives.
  void shareReductions() {
    llvm::StringMap<int> counts;
    for (ReduceOp reduce : llvm::to_vector(main_.getOps<ReduceOp>())) {
      const StringRef parameter = servedBy(reduce);
      const auto *placed = work_.placement.find(parameter);
      if (!moves(*reduce) || placed == work_.placement.end() || reduce.getType().getRank() > 0)
        continue;
      Shard first = placed->second.front();
      if (!first.isWhole() && !isCutLike(reduce.getInput(), shapeOf(first.parameter.getType())))
        continue;
      Builder b(reduce);
      b.setInsertionPointAfter(reduce);
      const std::string name = (parameter + ".reduce_" + llvm::Twine(counts[parameter]++)).str();
      auto total = b.make<AllReduceOp>(reduce.getKind(), kServers, b.getStrArrayAttr({name}),
                                       reduce.getResult());
      reduce.getResult().replaceAllUsesExcept(total.getResult(0), total);
    }
    coalesceCollectives(main_, kServers);
  }

  LogicalResult findUploads() {
    DenseSet<std::pair<Value, StringRef>> seen;
    for (Operation &op : main_) {
      if (!moves(op)) continue;
      work_.update.push_back(&op);
      const StringRef parameter = servedBy(&op);
      if (!parameter.empty() && !work_.placement.contains(parameter)) {
        return op.emitOpError("serves @")
               << parameter << ", which must be used by its own update and by no other";
      }
      for (const Value value : valuesUsedBy(&op)) {
        if (moves(*value.getDefiningOp()) || !seen.insert({value, parameter}).second) continue;
        if (parameter.empty() &&
            value.getType() != tensorType({}, mlir::Float32Type::get(op.getContext()))) {
          return op.emitOpError("takes a tensor from the trainers, but serves no parameter");
        }
        // Two parameters can have one gradient. Each gets a copy of its own.
        Builder b(value.getDefiningOp());
        b.setInsertionPointAfterValue(value);
        b.tags = {.role = OpRole::Rpc};
        auto own = b.make<mlir::UnrealizedConversionCastOp>(value.getType(), value);
        work_.uploads.push_back({own.getResult(0), parameter});
        Value(value).replaceUsesWithIf(own.getResult(0), [&](mlir::OpOperand &use) {
          Operation *user = main_.findAncestorOpInBlock(*use.getOwner());
          return user != own && moves(*user) && servedBy(user) == parameter;
        });
        seen.insert({own.getResult(0), parameter});
      }
    }
    return success();
  }

  /// Lowers the sums that the update takes: each trainer sends its term, and the servers add them.
  void sendUploads(Builder &b) {
    SmallVector<SmallVector<Attribute>> payloads(servers_);
    SmallVector<SmallVector<Value>> values(servers_);
    llvm::SetVector<SumTermsOp> sent;
    for (const Upload &upload : work_.uploads) {
      Operation *copy = upload.value.getDefiningOp();
      const Value term = termOf(b, copy->getOperand(0));
      if (auto sum = copy->getOperand(0).getDefiningOp<SumTermsOp>()) sent.insert(sum);
      copy->erase();
      if (upload.parameter.empty()) {
        for (auto &list : payloads) list.push_back(b.getStringAttr(kCommonUpload));
        for (auto &list : values) list.push_back(term);
        continue;
      }
      for (const Shard &shard : work_.placement[upload.parameter]) {
        const auto dense = dyn_cast<RankedTensorType>(term.getType());
        const bool isCut = dense && shard.cut(dense) != dense;
        payloads[shard.server].push_back(shard.payload(PayloadKind::Gradient));
        values[shard.server].push_back(isCut ? b.slice(term, 0, shard.begin, shard.end) : term);
      }
    }
    for (int server = 0; server < servers_; ++server) {
      if (values[server].empty()) continue;
      b.make<SendOp>(serverName(server), b.getArrayAttr(payloads[server]), values[server]);
    }
    for (const SumTermsOp sum : sent) eraseIfOnlyNamed(sum);
  }

  void receiveParameters(Builder &b) {
    DenseMap<const Shard *, Value> received;
    for (int server = 0; server < servers_; ++server) {
      SmallVector<const Shard *> shards;
      SmallVector<Attribute> payloads;
      SmallVector<Type> types;
      for (const auto &[parameter, all] : work_.placement) {
        for (const Shard &shard : all) {
          if (shard.server != server || work_.tables.contains(parameter)) continue;
          shards.push_back(&shard);
          payloads.push_back(shard.payload(PayloadKind::Value));
          types.push_back(shard.cut(VarOp(shard.parameter).getType()));
        }
      }
      if (shards.empty()) continue;
      auto recv = b.make<RecvOp>(types, serverName(server), b.getArrayAttr(payloads));
      for (auto [shard, value] : llvm::zip_equal(shards, recv.getOutputs()))
        received[shard] = value;
    }
    for (const auto &[parameter, shards] : work_.placement) {
      if (work_.tables.contains(parameter)) continue;
      SmallVector<Value> blocks;
      for (const Shard &shard : shards) blocks.push_back(received.at(&shard));
      b.write(shards.front().parameter,
              blocks.size() == 1 ? blocks.front() : b.apply<ConcatOp>(blocks, uint64_t{0}));
    }
  }

  LogicalResult rewriteTrainer() {
    for (Operation *op : llvm::reverse(work_.update)) {
      if (!op->use_empty())
        return op->emitOpError("moves to the servers, but trainers use its result");
      op->erase();
    }
    Builder b(&main_, module_.getLoc(), {.role = OpRole::Rpc});
    sendUploads(b);
    if (work_.sendsEachStep) receiveParameters(b);

    dropServersVars();
    for (const StringRef name : work_.tables) {
      const VarOp table = findVar(module_, name);
      for (const VarOp column : isGeo_ ? columnsOf(table) : SmallVector{table})
        makeRemote(column, table);
    }
    b.setInsertionPointToEnd(work_.startup.getBody());
    receiveParameters(b);
    eraseDeadOps(module_);
    return success();
  }

  /// Takes from the trainers the state that only servers need, and the parameters' initial values.
  void dropServersVars() {
    work_.startup.walk([&](ReadOp read) { shared_.insert(read.getVar()); });
    DenseSet<StringRef> dropped;
    for (auto [key, owner] : work_.owners) {
      VarOp var = key;
      const bool isPlaced = work_.placement.contains(var.getName());
      if (shared_.contains(var.getName()) || (!isPlaced && var.getKind() != VarKind::State))
        continue;
      dropped.insert(var.getName());
      if (!isPlaced) var.erase();
    }
    work_.startup.walk([&](WriteOp write) {
      if (dropped.contains(write.getVar())) write.erase();
    });
  }

  ModuleOp module_;
  Block &main_;
  bool isHybrid_, isGeo_;
  bool appliesEachMessage_;  ///< Whether the servers apply one trainer's gradients at a time.
  int servers_;
  ServerWork work_;
  DenseSet<Operation *> kept_;
  DenseSet<StringRef> updated_;  ///< The variables that the update writes.
  DenseSet<StringRef> shared_;   ///< The variables that trainers need to initialise for themselves.
};

struct SplitRoles : impl::SplitRolesBase<SplitRoles> {
  using SplitRolesBase::SplitRolesBase;

  void runOnOperation() override {
    if (failed(split())) signalPassFailure();
  }

  LogicalResult split() {
    ModuleOp module = getOperation();
    GroupOp trainers = findGroup(module, kTrainers);
    if (!trainers || !findFunc(module, kStartup) || !findFunc(module, kMain)) {
      return mlir::emitError(module.getLoc(), "expected the result of fleet-insert-allreduce");
    }
    if (servers < 0 || minBlockSize < 1) {
      return mlir::emitError(module.getLoc(),
                             "servers cannot be negative, nor min_block_size below 1");
    }
    if (hybrid && mode != JobMode::Sync)
      return mlir::emitError(module.getLoc(), "hybrid needs the mode sync");
    const bool isAsync = servers > 0 && mode != JobMode::Sync;
    if (trainers.getLockstepSize() != trainers.getSize() && !isAsync) {
      return mlir::emitError(module.getLoc(),
                             "the trainers are not in lockstep, so the program needs servers and "
                             "the mode async or geo");
    }
    if (Operation *taken = module.lookupSymbol(kServers)) {
      return taken->emitOpError("takes the name @servers, which fleet-split-roles declares");
    }
    RoleOp role = addRole(module, kTrainerRole, kTrainers, 0, trainers.getSize());
    if (servers > 0) {
      Builder b(trainers);
      b.setInsertionPointAfter(trainers);
      b.make<GroupOp>(kServers, servers);
      const SplitRolesOptions options{.mode = mode,
                                      .hybrid = hybrid,
                                      .hashNames = hashNames,
                                      .servers = servers,
                                      .sliceVars = sliceVars,
                                      .minBlockSize = minBlockSize};
      if (failed(ServerSplit(module, options).run())) return failure();
    } else {
      broadcastModel(module, Placement());
    }
    lowerSumsToCollectives(module);
    for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
      if (isa<VarOp, FuncOp>(op)) op.moveBefore(role.getBody(), role.getBody()->end());
    }
    if (isAsync && mode == JobMode::Geo) {
      addGeoFunctions(module,
                      static_cast<int64_t>(trainers.getSize() / trainers.getLockstepSize()));
    } else if (isAsync) {
      addReplies(module);
    }
    return success();
  }
};

}  // namespace
}  // namespace fleet::passes
