#pragma once

#include "passes/passes.h"
#include "runtime/plan/plan.pb.h"
#include "runtime/x86/processor.h"

namespace fleet::passes {

/// What a function is compiled for: by default, this machine's processor. Passes learn about the
/// hardware from a Target alone.
struct Target {
  /// A processor by LLVM's name, such as "znver3" or "x86-64-v3"; "native" is this machine's. The
  /// error for an unknown name lists the known ones.
  static llvm::Expected<Target> named(StringRef name);

  /// Whether the processor's vectors are wide enough for Fleet's own products and convolutions.
  [[nodiscard]] bool hasWideVectors() const { return cpu.has("avx2") && cpu.has("fma"); }
  [[nodiscard]] bool multipliesBf16() const { return cpu.has("avx512bf16"); }
  /// Whether the processor multiplies matrices of this element type without widening them.
  [[nodiscard]] bool multiplies(Type element) const {
    return element.isF32() || (element.isBF16() && multipliesBf16());
  }

  runtime::x86::Processor cpu = runtime::x86::hostProcessor();
  std::optional<plan::Gpu> gpu;  ///< If set, the code is for a GPU and `cpu` has no effect.
};

/// `fleet-set-target` for a Target that need not have a name.
std::unique_ptr<mlir::Pass> createSetTargetTo(Target target);

/// The target that `fleet-set-target` recorded, without a GPU's settings. Reports an error if the
/// program has none.
FailureOr<Target> targetOf(ModuleOp program);

}  // namespace fleet::passes
