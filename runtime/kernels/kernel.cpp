#include "runtime/kernels/kernel.h"

#include <dlfcn.h>

#include "llvm/ExecutionEngine/JITLink/JITLink.h"
#include "llvm/Support/Process.h"
#include "runtime/base/fail.h"

namespace fleet::runtime {
namespace {

namespace jitlink = llvm::jitlink;
using Allocation = jitlink::JITLinkMemoryManager::FinalizedAlloc;

/// What linking one object file gives.
struct LinkedKernel {
  KernelFunction function = nullptr;
  Allocation allocation;
  std::string problem;
};

/// Answers JITLink's questions about one object file at once, so the link is synchronous.
class KernelLinkContext final : public jitlink::JITLinkContext {
 public:
  KernelLinkContext(jitlink::JITLinkMemoryManager &memory, LinkedKernel &result)
      : JITLinkContext(nullptr), memory_(memory), result_(result) {}

  jitlink::JITLinkMemoryManager &getMemoryManager() override { return memory_; }

  /// Kernels call a few functions of the C library, such as powf.
  void lookup(const LookupMap &symbols,
              std::unique_ptr<jitlink::JITLinkAsyncLookupContinuation> next) override {
    jitlink::AsyncLookupResult found;
    for (const auto &[name, flags] : symbols) {
      void *address = dlsym(RTLD_DEFAULT, (*name).str().c_str());
      if (address == nullptr)
        return next->run(llvm::createStringError("this process has no function " + *name));
      found[name] = llvm::orc::ExecutorSymbolDef::fromPtr(address);
    }
    next->run(std::move(found));
  }

  llvm::Error notifyResolved(jitlink::LinkGraph &graph) override {
    const jitlink::Symbol *entry = graph.findDefinedSymbolByName(graph.intern(kKernelSymbol));
    if (entry == nullptr) return llvm::createStringError("it has no entry point");
    result_.function = entry->getAddress().toPtr<KernelFunction>();
    return llvm::Error::success();
  }

  void notifyFinalized(Allocation allocation) override {
    result_.allocation = std::move(allocation);
  }
  void notifyFailed(llvm::Error error) override {
    result_.problem = llvm::toString(std::move(error));
  }

 private:
  jitlink::JITLinkMemoryManager &memory_;
  LinkedKernel &result_;
};

}  // namespace

struct KernelLoader::Memory {
  /// The manager maps one block for each object. So the constants and the table of external
  /// addresses are within a 32-bit offset of the code, wherever the block lies.
  jitlink::InProcessMemoryManager manager{llvm::sys::Process::getPageSizeEstimate()};
  std::vector<Allocation> allocations;
  std::shared_ptr<llvm::orc::SymbolStringPool> names =
      std::make_shared<llvm::orc::SymbolStringPool>();
};

KernelLoader::KernelLoader() : memory_(std::make_unique<Memory>()) {}

KernelLoader::~KernelLoader() {
  llvm::consumeError(memory_->manager.deallocate(std::move(memory_->allocations)));
}

KernelFunction KernelLoader::load(std::string_view object, std::string_view name) {
  auto graph =
      jitlink::createLinkGraphFromObject(llvm::MemoryBufferRef(object, name), memory_->names);
  if (!graph) fail("cannot load kernel {}: {}", name, llvm::toString(graph.takeError()));
  LinkedKernel kernel;
  jitlink::link(std::move(*graph), std::make_unique<KernelLinkContext>(memory_->manager, kernel));
  if (!kernel.allocation) fail("cannot link kernel {}: {}", name, kernel.problem);
  memory_->allocations.push_back(std::move(kernel.allocation));
  return kernel.function;
}

}  // namespace fleet::runtime
