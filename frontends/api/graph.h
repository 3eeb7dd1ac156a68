#pragma once

// The MLIR module and the state behind a Program and its Variables.

#include <filesystem>
#include <set>

#include "fleet/executor.h"
#include "fleet/file_dataset.h"
#include "fleet/optimizer.h"
#include "fleet/strategy.h"
#include "fleet/training_loop.h"
#include "frontends/api/claims.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "passes/pipeline/pipeline.h"

namespace fleet::frontend {

using namespace ir;  // NOLINT(google-build-using-namespace): layers are written in the dialect.

using ir::Block;  // These hide the public API's types of the same names.
using ir::OpRole;

class Member;

/// The job that a program is split for.
struct Distribution {
  DistributedStrategy strategy;
  passes::JobSize size;
  /// The user's line of a plain `minimize`, which is for a trainer without peers. Empty for a
  /// distributed `minimize`.
  std::string plainPlace;
};

/// Where a program and its copies train.
struct Site {
  std::weak_ptr<Engine> engine;
  int devices = 1;  ///< The number of devices; 0 uses all of them.
};

/// A main program and its startup, as the user built them. The passes work on copies, so layers
/// can still be added after `minimize`.
class Graph {
 public:
  Graph();
  /// Reads a program's text. Throws a CompileError that names the place at fault.
  explicit Graph(const std::filesystem::path &file);

  [[nodiscard]] std::shared_ptr<Graph> clone(bool forTest) const;

  [[nodiscard]] ModuleOp source() const { return *source_; }
  /// Drops the results of the passes and raises the revision. Call it after each change of the
  /// source.
  void touch();
  [[nodiscard]] std::int64_t revision() const { return revision_; }
  [[nodiscard]] bool isForTest() const { return forTest_; }

  [[nodiscard]] Location locate(const Where &where) const;
  /// Returns an unused name made of `stem` and a number, such as `fc_0`.
  std::string uniqueName(StringRef stem);
  /// Reserves a name as uniqueName() does, and returns only its number.
  int uniqueNumber(StringRef stem);
  /// Whether the numbers come from this program's own series, and not from a `unique_name::Guard`.
  [[nodiscard]] static bool numbersFromZero();
  [[nodiscard]] size_t namesGiven() const { return given_.size(); }
  /// Makes all but the first `kept` unique names available again.
  void takeNamesBack(size_t kept);
  /// Returns null if no value has this name.
  [[nodiscard]] NameOp findName(StringRef name) const { return names_.lookup(name); }
  void addName(NameOp name) { names_[name.getLabel()] = name; }
  void removeName(NameOp name) { names_.erase(name.getLabel()); }

  /// Returns a string attribute of the module, which is empty if the program has none.
  [[nodiscard]] std::string text(StringRef attribute) const;
  void setText(StringRef attribute, StringRef text);
  /// Returns a default of the program's reader, or 0 if the program sets none.
  [[nodiscard]] std::int64_t reading(StringRef setting) const;

  void setSeed(std::uint64_t seed);
  [[nodiscard]] std::uint64_t seed() const;

  /// Whether the name of a parameter or a buffer begins with `prefix`.
  [[nodiscard]] bool hasModelVariable(StringRef prefix) const;
  /// Makes buffers of the parameters whose names begin with `prefix`, and counts them.
  std::int64_t freeze(StringRef prefix);
  /// Returns the program's `fleet.minimize`, or null if there is none.
  [[nodiscard]] MinimizeOp findMinimize() const;
  [[nodiscard]] const std::optional<Distribution> &distribution() const { return distribution_; }
  void distribute(const std::optional<Distribution> &distribution);
  /// Applies `change` to a copy of the runnable program, which then becomes the source. If `change`
  /// fails, the graph stays as it was.
  void edit(llvm::function_ref<LogicalResult(ModuleOp)> change);
  /// Has the source, and the result of each pass, written to `directory`.
  void dumpTo(const std::filesystem::path &directory);
  /// Whether the program's steps change the model.
  [[nodiscard]] bool trains() const;

  /// The program that runs: split into roles, if it has been given a distribution.
  ModuleOp runnable();
  /// Whether the runnable program has a mesh, so that no trainer has all of the model and its
  /// state.
  bool isDivided() { return runnable()->hasAttr(kMeshAttr); }
  /// Returns this program split for `count` devices in each trainer, or this graph itself for one
  /// device. The servers' programs and the startup program still come from this graph.
  Graph &onDevices(int count);
  /// The variables that make a trainer's model: all but the optimizer's state and counters.
  std::vector<std::string> modelVariables(int rank);
  plan::Function compile(passes::Entry entry, passes::LoweringOptions options = {});
  /// The role of a process in the runnable program. Empty if the program has no roles.
  std::string roleOf(StringRef group, int rank);

  /// Runs `work`. If that fails, throws a CompileError with the diagnostics that it reported.
  /// Warnings go to standard error.
  void check(llvm::function_ref<LogicalResult()> work) const;
  bool printsWarnings = true;

  /// Where layers go: the main function, or a branch of a conditional. Null for a loaded program
  /// that is already split.
  Block *block = nullptr;
  /// This process's place in the job, after a distributed `minimize`.
  std::shared_ptr<Member> member;
  /// The numbers of the startup programs that initialise this program.
  std::set<int> startups;
  std::shared_ptr<Site> site = std::make_shared<Site>();
  /// What each role does once its startup program has run, such as loading imported weights.
  std::vector<std::function<void(const Graph &, const Scope &)>> afterStartup;
  /// Whether dumpTo() has been called since the program was last minimized.
  bool isDumped = false;
  Claims claims;
  /// The initializer of each variable of a layer, for later layers that share the variable.
  llvm::StringMap<Initializer> initializers;
  /// The buffers that are parameters which are not trained.
  llvm::StringSet<> frozen;
  /// The variables to which a layer has assigned.
  llvm::StringSet<> assigned;
  /// The size that a script stated for the first dimension of each input, which became the batch.
  llvm::StringMap<int64_t> statedSizes;
  /// A line that has used such a size as a plain number, which a later layer may then have taken.
  std::string batchAsNumber;
  /// The last such line, until a layer follows. So far it can only have served to make feeds.
  std::string idleBatchAsNumber;

 private:
  Graph(std::shared_ptr<mlir::MLIRContext> context, mlir::OwningOpRef<ModuleOp> source);
  void index();
  /// Whether a batch is fed in parts, by several trainers or in several steps.
  [[nodiscard]] bool isFedInParts(ModuleOp distributed) const;
  /// Throws if dividing the model has cost the program a value of this name.
  void requireUndivided(const std::string &fetch);

  std::shared_ptr<mlir::MLIRContext> context_;
  mlir::OwningOpRef<ModuleOp> source_;
  mlir::OwningOpRef<ModuleOp> runnable_;
  std::optional<Distribution> distribution_;
  std::map<int, std::shared_ptr<Graph>> onDevices_;
  bool forTest_ = false;
  std::int64_t revision_ = 0;
  llvm::StringMap<int> counts_;
  /// For each unique name, the count of its stem and the value that the count had before.
  std::vector<std::pair<int *, int>> given_;
  llvm::StringMap<NameOp> names_;
  passes::Dumper dumper_;
  mutable llvm::StringSet<> warnings_;  ///< The warnings so far, so that each is printed once.
};

/// A main program has a `graph`. A startup program has the graphs that it `starts`.
struct ProgramState {
  std::shared_ptr<Graph> graph;
  std::vector<std::shared_ptr<Graph>> starts;
  std::optional<std::uint64_t> seed;  ///< The seed for the graphs that the program gets later.
  int number = 0;  ///< Tells a startup program from all others, once it starts a graph.
};

/// The private parts of the public handles.
struct Access {
  static Variable variable(std::shared_ptr<Graph> graph, std::string name) {
    return {std::move(graph), std::move(name)};
  }
  static const std::shared_ptr<Graph> &graph(const Variable &variable) { return variable.graph_; }
  static Size size(const Extent &extent);
  static Extent extent(const Size &size);
  static ProgramState &state(const Program &program) { return *program.state_; }
  static ScriptLoop &state(const TrainingLoop &loop) { return *loop.loop_; }
  static DatasetState &state(const DatasetBase &dataset) { return *dataset.state_; }
  static const std::shared_ptr<Engine> &engine(const Executor &executor) {
    return executor.engine_;
  }
  static void setEngine(Executor &executor, std::shared_ptr<Engine> engine) {
    executor.engine_ = std::move(engine);
  }
};

/// Returns the graph of `program`. Throws unless `program` is a main program.
[[nodiscard]] const std::shared_ptr<Graph> &mainGraphOf(const Program &program);

/// The declaration of the variable `name`, or null. In a split program, it is the trainers'.
[[nodiscard]] VarOp findVariable(const Graph &graph, StringRef name);

[[nodiscard]] Program programOf(std::shared_ptr<Graph> graph);

[[nodiscard]] SizeList sizesOf(ArrayRef<Extent> extents);
[[nodiscard]] Extents extentsOf(const SizeList &sizes);

[[nodiscard]] Type elementType(mlir::MLIRContext *context, DType dtype);
[[nodiscard]] DType dtypeOf(Type type);
[[nodiscard]] inline DType dtypeOf(Value value) { return dtypeOf(value.getType()); }

/// Throws if `program` calls a function of the process that has built it. `what` is refused.
void refuseHostCalls(ModuleOp program, std::string_view what);

/// Throws if this process's job has other trainers, whose models a plain `minimize` ignores.
void requireLoneTrainer(const std::string &place);
/// Formats a line of the user's code, such as `main.cpp:12`.
[[nodiscard]] std::string placeOf(const Where &where);
/// Adds an optimizer to the `fleet.minimize` of the loss's program, and compiles nothing.
void requestMinimize(const Optimizer &optimizer, const Variable &loss, const Where &where);
/// Calls `change`, which makes or changes the `fleet.minimize`, and splits the program. If either
/// throws, the program stays as it was.
void changeMinimize(Graph &graph, const Where &where, llvm::function_ref<void()> change);
/// Adds an optimizer and splits the program, or throws and leaves the program as it was.
void minimize(const Optimizer &optimizer, const Variable &loss, const Distribution &distribution,
              const Where &where);

[[nodiscard]] mlir::DictionaryAttr toAttribute(mlir::MLIRContext *context, const Rule &rule);
[[nodiscard]] Rule toRule(const Regularizer &regularizer);
[[nodiscard]] proto::DistributedStrategy toProto(const DistributedStrategy &strategy);
/// Throws if `message` has a field that Fleet does not support.
[[nodiscard]] DistributedStrategy fromProto(const proto::DistributedStrategy &message);

}  // namespace fleet::frontend
