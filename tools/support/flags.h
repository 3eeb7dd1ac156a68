#pragma once

#include "tools/support/command.h"

namespace fleet::training {

/// The flags that override how a program is optimized.
struct OptimizerFlags {
  std::string optimizer, decayMethod, regularizerMethod, clipMethod;
  std::optional<double> learningRate, momentum, decaySteps, decayRate, weightDecay, clip;
  std::vector<double> decayBoundaries;

  void declare(Command &command);
};

/// The flags that say what to compile.
struct ProgramFlags {
  std::string model, dataSet, program, strategy, syncMode, textFormat, emitProgram, emitPlan,
      dumpIr;
  std::optional<std::int64_t> seed, gradientMerge, gpus, parallel, maxStaleness, workerNum,
      serverNum;
  std::string modelSize, modelConfig, task, freeze;
  std::optional<std::int64_t> classNum, imageSize, vocabSize, beamSize;
  std::optional<double> dropout;
  std::string errorClipMethod;
  std::optional<double> errorClip;
  bool amp = false, tf32 = false, noSplitVar = false;
  bool asyncMode = false, hybrid = false, isDistributed = false, checkNanInf = false;
  OptimizerFlags optimizer;

  void declare(Command &command);
};

}  // namespace fleet::training
