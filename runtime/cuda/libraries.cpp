#include "runtime/cuda/libraries.h"

#include <dlfcn.h>

#include <array>

#include "runtime/base/fail.h"
#include "runtime/cuda/gpus.h"

#define FLEET_QUOTE(name) #name
#define FLEET_FIND(name) .name = library.find<decltype(&::name)>(FLEET_QUOTE(name)),

namespace fleet::runtime::cuda {
namespace {

constexpr std::string_view kWhereToFind = "install it, or add its folder to LD_LIBRARY_PATH";

/// A shared library, which stays loaded.
class Library {
 public:
  Library(std::string_view title, const char *file, std::string_view advice = kWhereToFind)
      : title_(title), handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) fail("cannot load {}: {}; {}", title, dlerror(), advice);
  }

  template <typename Function>
  Function find(const char *name) const {
    void *address = dlsym(handle_, name);
    if (address == nullptr) fail("{} is too old: it has no {}", title_, name);
    return reinterpret_cast<Function>(address);
  }

  /// Throws if `version` is below `least`. Both encode a major number times `major`, plus a minor
  /// number times `minor`.
  void require(std::size_t version, std::size_t least, std::size_t major, std::size_t minor) const {
    if (version >= least) return;
    fail("{} is too old: it is version {}.{}, and Fleet needs {}.{} or later", title_,
         version / major, version % major / minor, least / major, least % major / minor);
  }

 private:
  std::string_view title_;
  void *handle_;
};

/// What follows a status in a message: the library's own reason, if it gives one.
std::string inBrackets(std::string_view reason) {
  return reason.empty() ? "" : fmt::format(" ({})", reason);
}

}  // namespace

const Driver &driver() {
  static const Driver calls = [] {
    const Library library("the CUDA driver", "libcuda.so.1",
                          "install NVIDIA's driver, or use the CPU");
    int version = 0;
    library.find<decltype(&cuDriverGetVersion)>("cuDriverGetVersion")(&version);
    // The built-in kernels are in the PTX of the toolkit that built them.
    library.require(version, CUDA_VERSION, 1000, 10);
    return Driver{FLEET_DRIVER_CALLS(FLEET_FIND)};
  }();
  return calls;
}

const Cublas &cublas() {
  static const Cublas calls = [] {
    const Library library("cuBLASLt", "libcublasLt.so.13");
    library.require(library.find<decltype(&cublasLtGetVersion)>("cublasLtGetVersion")(), 130000,
                    10000, 100);
    return Cublas{FLEET_CUBLAS_CALLS(FLEET_FIND)};
  }();
  return calls;
}

const Cudnn &cudnn() {
  static const Cudnn calls = [] {
    const Library library("cuDNN", "libcudnn.so.9");
    library.require(library.find<decltype(&cudnnGetVersion)>("cudnnGetVersion")(), 91200, 10000,
                    100);
    return Cudnn{FLEET_CUDNN_CALLS(FLEET_FIND)};
  }();
  return calls;
}

const Nccl &nccl() {
  static const Nccl calls = [] {
    const Library library("NCCL", "libnccl.so.2");
    int version = 0;
    library.find<decltype(&ncclGetVersion)>("ncclGetVersion")(&version);
    library.require(version, NCCL_VERSION(2, 27, 0), 10000, 100);
    return Nccl{FLEET_NCCL_CALLS(FLEET_FIND)};
  }();
  return calls;
}

void check(CUresult status, std::string_view doing) {
  if (status == CUDA_SUCCESS) return;
  const char *text = nullptr;
  driver().cuGetErrorString(status, &text);
  fail("cannot {}: CUDA reports '{}'", doing, text ? text : "an unknown error");
}

void check(cublasStatus_t status, std::string_view doing) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("cannot {}: cuBLASLt reports '{}'", doing, cublas().cublasLtGetStatusString(status));
}

void check(cudnnStatus_t status, std::string_view doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 1024> reason{};
  cudnn().cudnnGetLastErrorString(reason.data(), reason.size() - 1);
  fail("cannot {}: cuDNN reports {}{}", doing, cudnn().cudnnGetErrorString(status),
       inBrackets(reason.data()));
}

void check(ncclResult_t status, std::string_view doing) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  // NCCL keeps one message for the whole process, and so needs no communicator.
  fail("cannot {}: NCCL reports '{}'{}", doing, nccl().ncclGetErrorString(status),
       inBrackets(nccl().ncclGetLastError(nullptr)));
}

}  // namespace fleet::runtime::cuda

int fleet::runtime::countGpus() {
  try {
    int count = 0;
    const cuda::Driver &calls = cuda::driver();
    if (calls.cuInit(0) == CUDA_SUCCESS) calls.cuDeviceGetCount(&count);
    return count;
  } catch (const Error &) {
    return 0;
  }
}
