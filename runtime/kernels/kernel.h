#pragma once

// What generated CPU code and the runtime agree on.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace fleet::runtime {

/// Runs iterations `begin` up to, but not including, `end` of a kernel's outermost loop.
using KernelFunction = void (*)(void *const *buffers, const std::int64_t *sizes, std::int64_t begin,
                                std::int64_t end);

constexpr std::string_view kKernelSymbol = "fleet_kernel";

/// Links object files into this process. Their functions live as long as the loader.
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
