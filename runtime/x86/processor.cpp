#include "runtime/x86/processor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"
#include "runtime/base/fail.h"

namespace fleet::runtime::x86 {
namespace {

/// The compiler lets LLVM use no other extensions than these.
constexpr std::array kUsedFeatures = {"sse3",     "ssse3",    "sse4.1",   "sse4.2",    "popcnt",
                                      "avx",      "avx2",     "fma",      "f16c",      "bmi",
                                      "bmi2",     "lzcnt",    "movbe",    "avx512f",   "avx512cd",
                                      "avx512bw", "avx512dq", "avx512vl", "avx512bf16"};

Processor describe(std::string_view name, const llvm::StringMap<bool> &present) {
  Processor processor{.name = std::string(name)};
  for (const char *feature : kUsedFeatures) {
    if (present.lookup(feature)) processor.features.emplace(feature);
  }
  return processor;
}

std::vector<std::string> featuresThatHostLacks(const Processor &target) {
  std::vector<std::string> missing;
  std::ranges::set_difference(target.features, hostProcessor().features,
                              std::back_inserter(missing));
  return missing;
}

/// The host's own name may promise features that a virtual machine hides.
std::string nameThatHostRuns() {
  for (const char *name : {hostProcessor().name.c_str(), "x86-64-v4", "x86-64-v3", "x86-64-v2"}) {
    const std::optional<Processor> processor = findProcessor(name);
    if (processor && featuresThatHostLacks(*processor).empty()) return name;
  }
  return "x86-64";
}

}  // namespace

const Processor &hostProcessor() {
  static const Processor host = [] {
    llvm::StringMap<bool> present = llvm::sys::getHostCPUFeatures();
    if (llvm::StringRef(std::getenv("FLEET_NO_AVX512")) == "1") {
      present["avx512f"] = false;
      llvm::X86::updateImpliedFeatures("avx512f", /*Enabled=*/false, present);
    }
    return describe(llvm::sys::getHostCPUName(), present);
  }();
  return host;
}

std::optional<Processor> findProcessor(std::string_view name) {
  if (!llvm::is_contained(processorNames(), name)) return std::nullopt;
  llvm::SmallVector<llvm::StringRef> listed;
  llvm::X86::getFeaturesForCPU(name, listed);
  llvm::StringMap<bool> present;
  for (const llvm::StringRef feature : listed) {
    present[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, present);
  }
  return describe(name, present);
}

std::vector<std::string> processorNames() {
  llvm::SmallVector<llvm::StringRef> names;
  llvm::X86::fillValidCPUArchList(names, /*Only64Bit=*/true);
  return {names.begin(), names.end()};
}

void requireHostRuns(const Processor &target) {
  const std::vector<std::string> missing = featuresThatHostLacks(target);
  if (missing.empty()) return;
  fail(
      "the plan was compiled for {} and needs {}, which this processor lacks; "
      "'fleet-train --target_cpu {}' makes one for this processor",
      target.name, fmt::join(missing, ", "), nameThatHostRuns());
}

}  // namespace fleet::runtime::x86
