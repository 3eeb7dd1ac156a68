#include "runtime/cuda/gpu.h"

#include <array>

#include "runtime/base/fail.h"
#include "runtime/cuda/back_end.h"
#include "runtime/kernels/convention.h"

namespace fleet::runtime::cuda {
namespace {

#include "runtime/cuda/kernels.ptx.inc"

/// Streams with lower numbers run first, and the driver clamps a priority to its range.
constexpr int kUrgentPriority = -100;

std::string visibleNote() {
  const char *visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible ? fmt::format(" with CUDA_VISIBLE_DEVICES='{}'", visible) : "";
}

CUdevice findDevice(int id) {
  int count = 0;
  if (const CUresult status = driver().cuInit(0); status != CUDA_ERROR_NO_DEVICE) {
    check(status, "start the CUDA driver");
    check(driver().cuDeviceGetCount(&count), "count the GPUs");
  }
  if (count == 0) fail("this process sees no GPU{}; use the CPU", visibleNote());
  if (id < 0 || id >= count) {
    fail("there is no GPU {}: this process sees {}{}, numbered from 0", id, count, visibleNote());
  }
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, id), "find the GPU");

  int major = 0;
  check(driver().cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device),
        "query the GPU");
  if (major * 10 < kOldestCapability) {
    std::array<char, 256> name{};
    driver().cuDeviceGetName(name.data(), name.size() - 1, device);
    fail("GPU {} ({}) has compute capability {}, and Fleet needs {} or later", id, name.data(),
         major, kOldestCapability / 10);
  }
  return device;
}

std::size_t mebibytes(std::size_t bytes) { return (bytes + (1 << 20) - 1) >> 20; }

}  // namespace

std::shared_ptr<Gpu> openGpu(int id) { return std::make_shared<Gpu>(id); }

Gpu::Gpu(int id) : id_(id) {
  const CUdevice device = findDevice(id);
  check(driver().cuDeviceGetUuid(&uuid_, device), "query the GPU");
  CUcontext context = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&context, device), fmt::format("open GPU {}", id));
  context_ = {context, [device](CUcontext) { driver().cuDevicePrimaryCtxRelease(device); }};
  enter();
  compute_ = makeStream();
}

void Gpu::enter() const { check(driver().cuCtxSetCurrent(context()), "select the GPU"); }

Memory Gpu::allocate(std::size_t bytes, std::string_view what, std::string_view advice) const {
  CUdeviceptr address = 0;
  const CUresult status = driver().cuMemAlloc(&address, std::max<std::size_t>(bytes, 1));
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    fail("GPU {} is out of memory: {} needs {} MiB, but {} MiB are free; {}{}{}", id_, what,
         mebibytes(bytes), freeBytes() >> 20, advice, advice.empty() ? "" : ", or ",
         "end other programs that use this GPU");
  }
  check(status, "allocate GPU memory");
  return own(reinterpret_cast<std::byte *>(address),  // NOLINT(performance-no-int-to-ptr)
             [](std::byte *pointer) { driver().cuMemFree(addressOf(pointer)); });
}

std::size_t Gpu::freeBytes() const {
  std::size_t free = 0;
  std::size_t total = 0;
  check(driver().cuMemGetInfo(&free, &total), "query the GPU's memory");
  return free;
}

Memory Gpu::allocatePinned(std::size_t bytes) const {
  void *address = nullptr;
  check(driver().cuMemHostAlloc(&address, std::max<std::size_t>(bytes, 1), 0),
        fmt::format("allocate {} MiB of pinned memory", mebibytes(bytes)));
  return own(static_cast<std::byte *>(address), driver().cuMemFreeHost);
}

Memory Gpu::upload(std::span<const std::byte> bytes, std::string_view what) const {
  Memory memory = allocate(bytes.size(), what);
  copy(memory.get(), bytes, compute());
  synchronize(compute());
  return memory;
}

Stream Gpu::makeStream(bool urgent) const {
  CUstream stream = nullptr;
  check(driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING,
                                            urgent ? kUrgentPriority : 0),
        "make a stream");
  return own(stream, driver().cuStreamDestroy);
}

Event Gpu::makeEvent(bool timed) const {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING),
        "make an event");
  return own(event, driver().cuEventDestroy);
}

Gpu::Module Gpu::loadModule(const char *ptx, std::string_view name) const {
  std::array<char, 1024> log{};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes numbers as pointers.
  std::array<void *, 2> values = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
  CUmodule module = nullptr;
  const CUresult status =
      driver().cuModuleLoadDataEx(&module, ptx, options.size(), options.data(), values.data());
  check(status, fmt::format("load kernel {}{}{}", name, log[0] ? ": " : "", log.data()));
  return own(module, driver().cuModuleUnload);
}

Kernel Gpu::loadKernel(const std::string &ptx, const std::string &symbol) const {
  const Module module = loadModule(ptx.c_str(), symbol);
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, module.get(), symbol.c_str()), "find a kernel");
  return {module, function};
}

CUfunction Gpu::builtin(const std::string &symbol) {
  if (!builtins_) builtins_ = loadModule(reinterpret_cast<const char *>(kBuiltinPtx), symbol);
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, builtins_.get(), symbol.c_str()), "find a kernel");
  return function;
}

cublasLtHandle_t Gpu::cublasHandle() {
  if (!cublas_) {
    cublasLtHandle_t handle = nullptr;
    check(cublas().cublasLtCreate(&handle), "start cuBLASLt");
    cublas_ = own(handle, cublas().cublasLtDestroy);
  }
  return cublas_.get();
}

cudnnHandle_t Gpu::cudnnHandle() {
  if (!cudnn_) {
    cudnnHandle_t handle = nullptr;
    check(cudnn().cudnnCreate(&handle), "start cuDNN");
    cudnn_ = own(handle, cudnn().cudnnDestroy);
  }
  return cudnn_.get();
}

void copy(std::byte *to, std::span<const std::byte> from, CUstream stream) {
  if (from.empty() || to == from.data()) return;
  check(driver().cuMemcpyAsync(addressOf(to), addressOf(from.data()), from.size(), stream),
        "copy memory");
}

void fillWithZeros(std::span<std::byte> bytes, CUstream stream) {
  if (bytes.empty()) return;
  check(driver().cuMemsetD8Async(addressOf(bytes.data()), 0, bytes.size(), stream), "clear memory");
}

void synchronize(CUstream stream) {
  check(driver().cuStreamSynchronize(stream), "finish the GPU's work");
}

void order(CUstream earlier, const Event &event, CUstream later) {
  check(driver().cuEventRecord(event.get(), earlier), "record an event");
  check(driver().cuStreamWaitEvent(later, event.get(), 0), "wait for an event");
}

void launch(CUfunction kernel, Blocks blocks, std::span<const std::uint64_t> arguments,
            CUstream stream, std::int64_t sharedBytes) {
  if (blocks.x == 0) return;
  std::vector<void *> pointers;
  for (const std::uint64_t &value : arguments)
    pointers.push_back(const_cast<std::uint64_t *>(&value));
  check(driver().cuLaunchKernel(kernel, blocks.x, blocks.y, blocks.z, kThreadsPerBlock, 1, 1,
                                sharedBytes, stream, pointers.data(), nullptr),
        "launch a kernel");
}

}  // namespace fleet::runtime::cuda
