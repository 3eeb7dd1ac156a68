#pragma once

// What generated CPU code and the runtime agree on.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace fleet::runtime {

/// Runs iterations `begin` up to, but not including, `end` of a kernel's outermost loop.
using KernelFunction = void (*)(void *const *buffers, const std::int64_t *sizes, std::int64_t begin,
                                std::int64_t end);

constexpr std::string_view kKernelSymbol = "fleet_kernel";

/// Whether this processor has each feature that LLVM knows. With FLEET_NO_AVX512=1 in the
/// environment, it counts as having none beyond AVX2.
std::map<std::string, bool> hostFeatures();

/// Links object files into this process. Their functions live as long as it does.
class KernelLoader {
 public:
  KernelLoader();
  ~KernelLoader();
  KernelLoader(const KernelLoader &) = delete;
  KernelLoader &operator=(const KernelLoader &) = delete;

  /// `name` is for error messages.
  KernelFunction load(std::string_view object, std::string_view name);

 private:
  struct Memory;
  std::unique_ptr<Memory> memory_;
};

}  // namespace fleet::runtime
