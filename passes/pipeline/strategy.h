#pragma once

// From a strategy to the passes that carry it out.

#include <filesystem>

#include "fleet/job_mode.h"
#include "llvm/Support/Error.h"
#include "mlir/Pass/PassManager.h"
#include "passes/passes.h"
#include "passes/pipeline/strategy.pb.h"

namespace fleet::passes {

/// Merges a file of protobuf text into `message`. The error names the line.
llvm::Error readText(const std::filesystem::path &file, google::protobuf::Message &message);
/// Merges a strategy's file into `strategy`. The error names the line, or a field that Fleet does
/// not support.
llvm::Error readStrategy(const std::filesystem::path &file, proto::DistributedStrategy &strategy);

/// The error names a field that Fleet does not support.
llvm::Error checkSupport(const proto::DistributedStrategy &strategy);

/// The mode that the strategy asks for.
[[nodiscard]] JobMode modeOf(const proto::DistributedStrategy &strategy);

struct JobSize {
  int trainers = 1;
  int servers = 0;
  int devices = 1;  ///< The devices of each trainer.
};

/// Adds the passes that turn a program at stage `from` into verified roles. The error names the
/// fields that cannot be combined, or cannot apply at that stage.
llvm::Error buildMinimizePipeline(mlir::OpPassManager &pm,
                                  const proto::DistributedStrategy &strategy, JobSize size,
                                  Stage from = Stage::Forward);

}  // namespace fleet::passes
