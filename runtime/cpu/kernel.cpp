#include "runtime/cpu/kernel.h"

#include <dlfcn.h>

#include "llvm/ADT/StringMap.h"
#include "llvm/ExecutionEngine/RuntimeDyld.h"
#include "llvm/ExecutionEngine/SectionMemoryManager.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/TargetParser/Host.h"
#include "runtime/fail.h"

namespace fleet::runtime {

struct KernelLoader::Memory : llvm::SectionMemoryManager {
  // One block for each object keeps its constants within reach of its code.
  Memory() : SectionMemoryManager(nullptr, /*ReserveAlloc=*/true) {}

  /// Kernels call a few functions of the C library, such as powf.
  std::uint64_t getSymbolAddress(const std::string &name) override {
    return reinterpret_cast<std::uint64_t>(dlsym(RTLD_DEFAULT, name.c_str()));
  }
};

std::map<std::string, bool> hostFeatures() {
  const char *limit = std::getenv("FLEET_NO_AVX512");
  const bool narrow = limit != nullptr && std::string_view(limit) == "1";
  std::map<std::string, bool> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures()) {
    const llvm::StringRef name = feature.getKey();
    const bool isWide =
        name.starts_with("avx512") || name.starts_with("avx10") || name.starts_with("amx");
    features[name.str()] = feature.getValue() && !(narrow && isWide);
  }
  return features;
}

KernelLoader::KernelLoader() : memory_(std::make_unique<Memory>()) {}

KernelLoader::~KernelLoader() = default;

KernelFunction KernelLoader::load(std::string_view object, std::string_view name) {
  auto file = llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(object, "kernel"));
  if (!file) fail("cannot load kernel {}: {}", name, llvm::toString(file.takeError()));
  llvm::RuntimeDyld linker(*memory_, *memory_);
  linker.loadObject(**file);
  linker.finalizeWithMemoryManagerLocking();
  void *address = linker.getSymbolLocalAddress(kKernelSymbol);
  if (linker.hasError() || address == nullptr) {
    fail("cannot link kernel {}: {}", name, linker.getErrorString().str());
  }
  return reinterpret_cast<KernelFunction>(address);
}

}  // namespace fleet::runtime
