// Modules and kernel launches.

#include <fmt/core.h>

#include <cstring>

#include "tests/runtime/cuda/standins/memory.h"
#include "tests/runtime/cuda/standins/ptx_program.h"
#include "tests/runtime/cuda/standins/streams.h"

using namespace fleet::standin;

struct CUmod_st : Handle {
  ptx::Program program;
  std::map<std::string, CUfunction> functions;
};

struct CUfunc_st : Handle {
  const ptx::Kernel *kernel = nullptr;
};

namespace {

void checkLimits(const ptx::Kernel &kernel, const ptx::Launch &launch, std::string_view name) {
  const auto &grid = launch.grid, &block = launch.block;
  const uint64_t threads = ptx::volume(block);
  require(ptx::volume(grid) > 0 && threads > 0, name, "the grid or the block is empty");
  require(grid[0] < 1U << 31 && grid[1] < 1U << 16 && grid[2] < 1U << 16, name,
          "the grid is too large");
  require(threads <= kernel.maxThreads && block[2] <= 64, name, "the block is too large");
  require(!kernel.requiredBlock || kernel.requiredBlock == block, name,
          "the block is not the one that the kernel requires");
  require(kernel.sharedBytes + launch.sharedBytes <= 48 << 10, name,
          "the block needs more than 48 KiB of shared memory");
}

}  // namespace

CUresult cuModuleLoadDataEx(CUmodule *result, const void *image, unsigned /*optionCount*/,
                            CUjit_option * /*options*/, void ** /*values*/) {
  const int device = currentDevice(__func__);
  const std::string_view text = static_cast<const char *>(image);
  if (text.find(".version") == std::string_view::npos) return CUDA_ERROR_INVALID_PTX;
  record(__func__);
  auto *module = *result = create<CUmod_st>(device);
  module->program = ptx::parse(text, device);
  for (const ptx::Kernel &kernel : module->program.kernels) {
    (module->functions[kernel.name] = create<CUfunc_st>(device))->kernel = &kernel;
  }
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  auto lock = lockDriver();
  use(module, __func__).destroyed = true;
  for (auto &[name, function] : module->functions) function->destroyed = true;
  for (uint64_t variable : module->program.variables) release(variable, false, __func__);
  module->program = {};
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  const auto found = use(module, __func__).functions.find(name);
  if (found == module->functions.end()) return CUDA_ERROR_NOT_FOUND;
  *function = found->second;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                        unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void **arguments, void **extra) {
  const ptx::Kernel &kernel = *use(function, __func__).kernel;
  std::string name = fmt::format("{} {}", __func__, kernel.name);
  const int device = currentDevice(name);
  require(function->device == device && use(stream, name).device == device, name,
          "the kernel or the stream is not the current context's");
  require(!extra && (arguments || kernel.parameters.empty()), name, "kernelParams is missing");

  ptx::Launch launch{{gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes, device};
  checkLimits(kernel, launch, name);
  for (auto [offset, bytes] : kernel.parameters) {
    launch.arguments.resize(offset + bytes);
    std::memcpy(&launch.arguments[offset], *arguments++, bytes);
  }
  submit(stream, {std::move(name), [function, launch](Footprint &touched) {
                    ptx::run(*use(function, touched.name).kernel, launch, touched);
                  }});
  return CUDA_SUCCESS;
}
