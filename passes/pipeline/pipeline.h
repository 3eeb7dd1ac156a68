#pragma once

// The passes in order: from a model to roles, and from a role's function to a plan.

#include <filesystem>

#include "passes/pipeline/strategy.h"
#include "passes/plan/holdings.h"
#include "passes/plan/job.h"

namespace fleet::passes {

/// The dialects that a program may use at any stage.
mlir::DialectRegistry makeRegistry();

/// Makes the passes, `--fleet-minimize` and `--fleet-lower` known to an MLIR command line.
void registerPipelines();

struct LoweringOptions {
  bool fuse = true;
  /// Generate convolutions rather than call oneDNN. By default, where that is faster.
  std::optional<bool> generateConvolutions;
  std::optional<plan::Gpu> gpu;  ///< If set, the code is for a GPU.
  /// Variables that the scope holds as tables, though the program may not say so.
  std::vector<std::string> tables;
  bool checkNanInf = false;  ///< Leaves each op a step of its own, for the runtime to watch.
  bool withoutCode = false;  ///< The plan's kernels stay empty: it is only to be simulated.
};

/// Adds the passes that leave only launches of finished kernels and the runtime's own ops.
void buildLoweringPipeline(mlir::OpPassManager &pm, const LoweringOptions &options);

/// Writes programs to a folder, as `NN-name.mlir` in the order of writing.
class Dumper {
 public:
  /// An empty path writes nothing.
  explicit Dumper(std::filesystem::path directory = {}) : directory_(std::move(directory)) {}

  /// One that writes to a new subfolder.
  [[nodiscard]] Dumper inside(StringRef name) const;

  void write(Operation *op, const llvm::Twine &name);
  /// Writes each role's startup and main alone, as `ROLE.startup.mlir` and `ROLE.main.mlir`.
  void writeRoles(ModuleOp program) const;
  /// Writes the program after each of `pm`'s passes, as `prefix` and the pass's flag.
  void watch(mlir::PassManager &pm, std::string prefix);

 private:
  std::filesystem::path directory_;
  int count_ = 0;
};

/// The text of a program, by default with its source lines.
std::string printProgram(Operation *op, bool withLocations = true);

/// Which function to compile, and what it should hand back.
struct Entry {
  std::string role;  ///< Empty for a program that has not been split.
  std::string function = kMain.str();
  std::vector<std::string> fetches;
  bool test = false;  ///< The forward pass alone, in test mode.

  bool operator==(const Entry &) const = default;
};

/// Compiles one function for this processor or a GPU. `program` is not changed.
FailureOr<plan::Function> compileFunction(ModuleOp program, const Entry &entry,
                                          const LoweringOptions &options, Dumper &dumper);

}  // namespace fleet::passes
