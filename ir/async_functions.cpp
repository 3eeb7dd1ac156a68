#include "ir/async_functions.h"

#include "ir/builder.h"

namespace fleet::ir {
namespace {

Builder atEndOf(FuncOp function) {
  return {function.getBody(), function.getLoc(), {.role = OpRole::Rpc}};
}

FuncOp addFunction(RoleOp role, StringRef name) {
  auto function = Builder(role.getBody(), role.getLoc()).make<FuncOp>(name);
  function.getRegion().emplaceBlock();
  return function;
}

SmallVector<RoleOp> rolesOf(ModuleOp program, StringRef group) {
  return llvm::filter_to_vector(program.getOps<RoleOp>(),
                                [&](RoleOp role) { return role.getGroup() == group; });
}

bool isTable(ServedBlock block) { return block.parameter.getTable().has_value(); }

bool isWhole(ServedBlock block) { return block.part.getType() == block.parameter.getType(); }

PayloadAttr payloadOf(ServedBlock block, PayloadKind kind) {
  std::string name = block.parameter.getName().str();
  if (kind == PayloadKind::Delta) name += "@DELTA";
  const std::optional<uint64_t> number = block.part.getBlockNumber();
  if (number) name += ".block" + std::to_string(*number);
  return PayloadAttr::get(block.part.getContext(), name, kind, block.parameter.getName(), number);
}

/// The trainer's own values in the rows of a dense block.
Expr readOwn(Builder &b, const ServedBlock &block) {
  const Expr whole = b.read(block.parameter);
  return isWhole(block) ? whole : b.slice(whole, 0, block.begin, block.end);
}

void writeOwn(Builder &b, const ServedBlock &block, Value values) {
  if (!isWhole(block)) {
    values =
        b.apply<InsertOp>(values, b.read(block.parameter), uint64_t{0}, Extent(block.begin).str());
  }
  b.write(block.parameter, values);
}

/// Builds the functions of one role of trainers and of its servers.
class AsyncRoles {
 public:
  explicit AsyncRoles(ModuleOp program)
      : trainer_(rolesOf(program, kTrainers).front()),
        servers_(rolesOf(program, kServers)),
        blocks_(servedBlocks(program)) {}

  /// Declares geo's record of the servers' values: a variable for each dense block, and a column
  /// for each table.
  void declareLastServed() {
    FuncOp startup = findFunc(trainer_, kStartup);
    Builder declarations(startup);
    Builder b = atEndOf(startup);
    for (const ServedBlock &block : blocks_) {
      VarOp source = isTable(block) ? block.parameter : block.part;
      VarOp &last = lastServed_[source];
      if (last) continue;
      last = declarations.make<VarOp>(VarKind::State, (source.getName() + "@LAST_SERVED").str(),
                                      source.getType(), mlir::FloatAttr(), mlir::DictionaryAttr());
      last.setPurpose(Purpose::LastServed);
      if (const TableAttr table = source.getTableAttr()) {
        last.setTableAttr(TableAttr::filled(b.getContext(), table.getOf(), 0)
                              .with(table.getMaxBytes(), /*remote=*/true));
      } else {
        b.write(last, readOwn(b, block));
      }
    }
  }

  void addExchange(int64_t trainers) {
    Builder b = atEndOf(addFunction(trainer_, kExchange));
    DenseMap<Operation *, Value> deltasOfTables;
    for (const RoleOp server : servers_) {
      const SmallVector<ServedBlock> blocks = blocksOn(server);
      SmallVector<Value> deltas;
      for (const ServedBlock &block : blocks) {
        if (!isTable(block)) {
          deltas.push_back(takeDelta(b, block, trainers));
          continue;
        }
        // Each server is sent the whole sparse delta, of which only its own rows travel.
        Value &delta = deltasOfTables[block.parameter];
        if (!delta) delta = takeDeltaOfRows(b, block.parameter, trainers);
        deltas.push_back(delta);
      }
      if (blocks.empty()) continue;
      const mlir::ArrayAttr payloads = payloadsOf(blocks, PayloadKind::Delta);
      b.make<SendOp>(RoleOp(server).getName(), payloads, deltas);
      addDeltas(server, blocks, payloads, ValueRange(deltas).getTypes());
    }
  }

  void addReplies() {
    for (RoleOp server : servers_) {
      Builder reply = atEndOf(addFunction(server, kReply));
      Builder onReply = atEndOf(addFunction(trainer_, onReplyName(server.getBegin())));
      SmallVector<ServedBlock> blocks = blocksOn(server);
      llvm::erase_if(blocks, isTable);
      if (blocks.empty()) continue;
      const mlir::ArrayAttr payloads = payloadsOf(blocks, PayloadKind::Value);
      SmallVector<Value> values;
      for (const ServedBlock &block : blocks) values.push_back(reply.read(block.part));
      reply.make<SendOp>(trainer_.getName(), payloads, values);

      Value keep;
      if (!lastServed_.empty())
        keep = onReply.apply<FeedOp>(tensorType({}, onReply.getI1Type()), "keep_unsent");
      auto recv = onReply.make<RecvOp>(ValueRange(values).getTypes(), server.getName(), payloads);
      for (auto [block, served] : llvm::zip_equal(blocks, recv.getOutputs()))
        writeOwn(onReply, block, keep ? rebase(onReply, block, served, keep) : Value(served));
    }
  }

 private:
  [[nodiscard]] SmallVector<ServedBlock> blocksOn(RoleOp server) const {
    return llvm::filter_to_vector(
        blocks_, [&](const ServedBlock &block) { return block.server() == server; });
  }

  mlir::ArrayAttr payloadsOf(ArrayRef<ServedBlock> blocks, PayloadKind kind) {
    SmallVector<Attribute> payloads;
    for (const ServedBlock &block : blocks) payloads.push_back(payloadOf(block, kind));
    return mlir::ArrayAttr::get(trainer_.getContext(), payloads);
  }

  /// The trainer's share of its change to a dense block, which from then on counts as sent.
  Value takeDelta(Builder &b, const ServedBlock &block, int64_t trainers) const {
    const VarOp last = lastServed_.at(block.part);
    const Expr old = b.read(last);
    const Expr delta = (readOwn(b, block) - old) / static_cast<double>(trainers);
    b.write(last, old + delta);
    return delta;
  }

  /// Does what takeDelta() does, for the rows of a table whose ids are fed under the table's name.
  Value takeDeltaOfRows(Builder &b, VarOp table, int64_t trainers) const {
    const VarOp last = lastServed_.at(table);
    const Expr ids = b.apply<FeedOp>(tensorType({Dim::Batch}, b.getI64Type()), table.getName());
    const Expr own = b.apply<GatherOp>(b.read(table), ids);
    const Expr column = b.read(last);
    const Expr old = b.apply<GatherOp>(column, ids);
    const Expr delta = (own - old) / static_cast<double>(trainers);
    b.write(last, b.apply<ScatterOp>(old + delta, column, ids));
    return b.apply<SparseOp>(SparseType::get(table.getType(), Extent(Dim::Batch)), ids, delta);
  }

  /// Has the server's `@main` receive the deltas of its blocks, and add them.
  void addDeltas(RoleOp server, ArrayRef<ServedBlock> blocks, mlir::ArrayAttr payloads,
                 mlir::TypeRange sent) {
    Builder b = atEndOf(findFunc(server, kMain));
    SmallVector<Type> types;
    for (const Type type : sent) types.push_back(joinedType(type));
    auto recv = b.make<RecvOp>(types, trainer_.getName(), payloads);
    for (auto [block, received] : llvm::zip_equal(blocks, recv.getOutputs())) {
      Value delta = received;
      const Expr values = b.read(block.part);
      if (!isTable(block)) {
        b.write(block.part, values + b(delta));
        continue;
      }
      if (!isWhole(block)) delta = b.apply<SparseSliceOp>(delta, block.begin, block.end);
      const Expr ids = b.apply<SparseRowsOp>(delta);
      const Expr rows = b.apply<GatherOp>(values, ids);
      b.write(block.part, b.apply<ScatterOp>(rows + b.apply<SparseValuesOp>(delta), values, ids));
    }
  }

  /// The `served` values of a dense block, plus the trainer's unsent change if `keep` is true.
  Value rebase(Builder &b, const ServedBlock &block, Value served, Value keep) const {
    const VarOp last = lastServed_.at(block.part);
    const Expr own = readOwn(b, block);
    const Expr rebased = b.select(keep, b(served) + (own - b.read(last)), b(served));
    b.write(last, served);
    return rebased;
  }

  RoleOp trainer_;
  SmallVector<RoleOp> servers_;
  SmallVector<ServedBlock> blocks_;
  /// Under geo, by the server's variable of a dense block, or by the trainers' table.
  DenseMap<Operation *, VarOp> lastServed_;
};

}  // namespace

SmallVector<ServedBlock> servedBlocks(ModuleOp program) {
  llvm::StringMap<SmallVector<VarOp>> partsByName;
  for (RoleOp server : rolesOf(program, kServers)) {
    for (VarOp var : server.getOps<VarOp>()) {
      if (var.getKind() != VarKind::Parameter) continue;
      // Every server has a copy of a parameter that several updates read. The first one counts.
      SmallVector<VarOp> &parts = partsByName[var.getWholeName()];
      if (parts.empty() || var.getBlockNumber()) parts.push_back(var);
    }
  }
  SmallVector<ServedBlock> blocks;
  for (RoleOp trainer : rolesOf(program, kTrainers)) {
    if (trainer.getBegin() != 0) continue;
    for (VarOp var : trainer.getOps<VarOp>()) {
      if (var.getKind() != VarKind::Parameter) continue;
      SmallVector<VarOp> parts = partsByName.lookup(var.getName());
      llvm::stable_sort(
          parts, [](VarOp lhs, VarOp rhs) { return lhs.getBlockNumber() < rhs.getBlockNumber(); });
      int64_t begin = 0;
      for (VarOp part : parts) {
        const int64_t rows = part.getType().getRank() == 0 ? 1 : part.getType().getDimSize(0);
        blocks.push_back({var, part, begin, begin + rows});
        begin += rows;
      }
    }
  }
  return blocks;
}

void addReplies(ModuleOp program) { AsyncRoles(program).addReplies(); }

void addGeoFunctions(ModuleOp program, int64_t trainers) {
  AsyncRoles roles(program);
  roles.declareLastServed();
  roles.addExchange(trainers);
  roles.addReplies();
}

void keepBackups(VarOp block, VarOp backups) {
  backups.setPurpose(Purpose::LastServed);
  const Extents rows = shapeOf(backups.getType());
  FuncOp startup = findFunc(block->getParentOp(), kStartup);
  for (WriteOp write : llvm::make_early_inc_range(startup.getOps<WriteOp>())) {
    if (write.getVar() == backups.getName()) write.erase();
  }
  eraseDeadOps(startup);
  // This comes after the send of `@startup`, and so sees the weights that the server has loaded.
  Builder first = atEndOf(startup);
  first.write(backups, first.expand(first.reshape(first.read(block), {rows[1]}), rows, {1}));

  FuncOp reply = findFunc(block->getParentOp(), kReply);
  Builder b = atEndOf(reply);
  const auto feeds = reply.getOps<FeedOp>();
  const Value sender = feeds.empty()
                           ? Value(b.apply<FeedOp>(tensorType({1}, b.getI64Type()), "sender"))
                           : Value((*feeds.begin()).getResult());
  const Expr row = b.reshape(b.read(block), {1, rows[1]});
  b.write(backups, b.apply<ScatterOp>(row, b.read(backups), sender));
}

}  // namespace fleet::ir
