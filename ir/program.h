#pragma once

// Queries on a program: its functions, roles, variables and tags.

#include "ir/ops.h"

namespace fleet::ir {

/// The version of the text that this build reads and writes, in the attribute `fleet.version`.
constexpr int64_t kTextVersion = 2;

constexpr llvm::StringLiteral kVersionAttr = "fleet.version";
constexpr llvm::StringLiteral kSeedAttr = "fleet.seed";
/// What a program is being lowered for: `{cpu, features}` or `{gpu}`.
constexpr llvm::StringLiteral kTargetAttr = "fleet.target";
/// The name of the loss.
constexpr llvm::StringLiteral kLossAttr = "fleet.loss";
/// The name of a mean over the samples that testing reports, such as an accuracy.
constexpr llvm::StringLiteral kAccuracyAttr = "fleet.accuracy";
/// The name of a score for each sample. Testing reports its AUC against the last feed.
constexpr llvm::StringLiteral kAucAttr = "fleet.auc";
/// What else testing reports: a list of `{name, kind, from = [names]}`.
constexpr llvm::StringLiteral kMeasuresAttr = "fleet.measures";
/// The name of the number of terms in the loss's mean, if those are not the samples.
constexpr llvm::StringLiteral kCountAttr = "fleet.count";
/// The name of what the model predicts for each sample.
constexpr llvm::StringLiteral kOutputAttr = "fleet.output";
constexpr llvm::StringLiteral kArchitectureAttr = "fleet.architecture";
/// The names of what a saved inference model takes and gives, in order.
constexpr llvm::StringLiteral kFeedsAttr = "fleet.feeds";
constexpr llvm::StringLiteral kFetchesAttr = "fleet.fetches";
/// The settings of a job whose trainers do not wait for each other.
constexpr llvm::StringLiteral kAsyncAttr = "fleet.async";
/// The format of the files that the program trains on, such as "idx".
constexpr llvm::StringLiteral kReaderAttr = "fleet.reader";
/// The defaults of that reader: `{seq_len, max_length, vocab_size, batch_tokens}`, each optional.
constexpr llvm::StringLiteral kReadingAttr = "fleet.reading";
/// The job ends with a step that has no samples, in which the program finishes what is pending.
constexpr llvm::StringLiteral kClosingStepAttr = "fleet.closing_step";
constexpr llvm::StringLiteral kHierarchicalAttr = "fleet.hierarchical";
/// On a launch that has been mapped to a GPU.
constexpr llvm::StringLiteral kGridAttr = "grid";
/// On a launch: an extent that counts its operations on floats.
constexpr llvm::StringLiteral kFlopsAttr = "flops";
constexpr llvm::StringLiteral kMeshAttr = "fleet.mesh";
/// On a variable that is cut: a list of `#fleet.cut`, and its type before them.
constexpr llvm::StringLiteral kCutsAttr = "fleet.cuts";
constexpr llvm::StringLiteral kWholeAttr = "fleet.whole";
/// On a variable: the stage of a pipeline that holds it.
constexpr llvm::StringLiteral kStageAttr = "fleet.stage";
/// On an attention that has some of the heads: the number of all, and of the ranks that divide
/// them.
constexpr llvm::StringLiteral kHeadsAttr = "fleet.heads";
constexpr llvm::StringLiteral kRoleAttr = "fleet.role";
constexpr llvm::StringLiteral kServesAttr = "fleet.serves";

constexpr llvm::StringLiteral kStartup = "startup";
constexpr llvm::StringLiteral kMain = "main";
// The further functions of an asynchronous job. The number of a server follows `kOnReply`.
constexpr llvm::StringLiteral kReply = "reply";
constexpr llvm::StringLiteral kOnReply = "on_reply_";
constexpr llvm::StringLiteral kExchange = "exchange";
constexpr llvm::StringLiteral kTrainers = "trainers";
constexpr llvm::StringLiteral kServers = "servers";
// The axes of a mesh.
constexpr llvm::StringLiteral kTensorAxis = "tensor";
constexpr llvm::StringLiteral kShardingAxis = "sharding";
constexpr llvm::StringLiteral kDataAxis = "data";          ///< Those with the same shards.
constexpr llvm::StringLiteral kReplicasAxis = "replicas";  ///< Those with other samples.
constexpr llvm::StringLiteral kStagesAxis = "stages";
constexpr llvm::StringLiteral kKernels = "kernels";

/// Which part of the step an op belongs to, and the parameter that it serves, if one.
struct Tags {
  OpRole role = OpRole::Forward;
  mlir::FlatSymbolRefAttr serves;

  static Tags of(Operation *op);
  void applyTo(Operation *op) const;

  bool isUpdate() const { return role == OpRole::Optimize || role == OpRole::LrSched; }
};

/// How far a program has come on its way to roles.
enum class Stage : std::uint8_t { Forward, Differentiated, Optimized, Replicated, Split };
Stage stageOf(ModuleOp program);

/// `program` is a module that has not been split into roles, or a role. Null if absent.
FuncOp findFunc(Operation *program, StringRef name);
/// The name of the trainers' function that takes the replies of a server.
inline std::string onReplyName(uint64_t server) { return kOnReply.str() + std::to_string(server); }
/// A number in the program's `fleet.async`, such as "geo_steps". Empty if the program lacks it.
std::optional<int64_t> asyncSetting(ModuleOp program, StringRef key);
/// The variable as `user` sees it. Null if absent.
VarOp findVar(Operation *user, StringRef name);

/// Does what findVar() does in constant time, while no variable comes or goes.
class VarIndex {
 public:
  VarOp find(Operation *user, StringRef name) {
    return tables_.lookupNearestSymbolFrom<VarOp>(user,
                                                  mlir::StringAttr::get(user->getContext(), name));
  }

 private:
  mlir::SymbolTableCollection tables_;
};

GroupOp findGroup(Operation *user, StringRef name);
/// The first `fleet.name` of `value`. Null if it has none.
NameOp findName(Value value);

/// The variable that a `fleet.read` or a `fleet.write` names. Empty for any other op.
StringRef accessedVar(Operation *op);
/// The name under which users fetch the gradient of `parameter`.
inline std::string gradientName(StringRef parameter) { return (parameter + "@GRAD").str(); }

/// A sparse gradient's table, or the tensor type itself.
RankedTensorType denseType(Type type);

/// Whether each trainer has its own part of such a value: its shape depends on `batch`.
bool isPerSample(Type type);
/// The type of all trainers' parts together.
Type joinedType(Type type);

/// The operands of `op`, and the values that its regions take from outside.
llvm::SetVector<Value> valuesUsedBy(Operation *op);

/// Erases the ops under `root` that have no effect and no user. Feeds stay.
void eraseDeadOps(Operation *root);

/// Replaces each `fleet.custom_gradient` under `root` with its values.
void dropCustomGradients(Operation *root);

/// Sets the result types of `op` from its operands, if it can infer them. Reports a failure.
LogicalResult reinferTypes(Operation *op);

}  // namespace fleet::ir
