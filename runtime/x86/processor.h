#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace fleet::runtime::x86 {

constexpr std::int64_t kLineFloats = 16;  ///< The floats in a cache line.

/// A processor as LLVM names it, like the value of a C compiler's `-march`.
struct Processor {
  std::string name;
  /// The processor's extensions of x86-64 that Fleet's code uses. The others, such as AES, are left
  /// out, so a plan does not demand them.
  std::set<std::string, std::less<>> features;

  [[nodiscard]] bool has(std::string_view feature) const { return features.contains(feature); }
  bool operator==(const Processor &) const = default;
};

/// The processor that runs this process. With FLEET_NO_AVX512=1 in the environment, it has no
/// features beyond AVX2.
[[nodiscard]] const Processor &hostProcessor();

/// Empty unless `name` is one of processorNames().
[[nodiscard]] std::optional<Processor> findProcessor(std::string_view name);
[[nodiscard]] std::vector<std::string> processorNames();

/// Throws unless the host has all the features of the processor that a plan was compiled for.
void requireHostRuns(const Processor &target);

}  // namespace fleet::runtime::x86
