#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "runtime/cuda/libraries.h"

namespace fleet::runtime::cuda {

/// A descriptor of cuDNN's graph API. It keeps alive the descriptors that are set as its
/// attributes.
class CudnnDescriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit CudnnDescriptor(cudnnBackendDescriptorType_t kind) {
    cudnnBackendDescriptor_t handle = nullptr;
    check(cudnn().cudnnBackendCreateDescriptor(kind, &handle), kDoing);
    handle_ = {handle, cudnn().cudnnBackendDestroyDescriptor};
  }

  [[nodiscard]] cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <typename T, std::size_t Count>
  CudnnDescriptor &set(Name name, Type type, const std::array<T, Count> &values) {
    check(cudnn().cudnnBackendSetAttribute(get(), name, type, Count,
                                           static_cast<const void *>(values.data())),
          kDoing);
    return *this;
  }
  template <typename T>
  CudnnDescriptor &set(Name name, Type type, T value) {
    return set(name, type, std::array{value});
  }
  CudnnDescriptor &set(Name name, const CudnnDescriptor &part) {
    keep(part);
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
  }
  void keep(const CudnnDescriptor &part) { parts_.push_back(part); }

  [[nodiscard]] cudnnStatus_t tryToFinalize() const { return cudnn().cudnnBackendFinalize(get()); }
  CudnnDescriptor &finalize() {
    check(tryToFinalize(), kDoing);
    return *this;
  }

  /// Reads an attribute into `values`, and returns the number of elements that the attribute has.
  template <typename T>
  std::int64_t read(Name name, Type type, std::span<T> values) const {
    std::int64_t count = 0;
    check(cudnn().cudnnBackendGetAttribute(get(), name, type, std::ssize(values), &count,
                                           static_cast<void *>(values.data())),
          kDoing);
    return count;
  }

  /// Reads up to `most` descriptors of this `kind` from an attribute.
  [[nodiscard]] std::vector<CudnnDescriptor> parts(Name name, cudnnBackendDescriptorType_t kind,
                                                   std::int64_t most) const {
    std::vector<CudnnDescriptor> found;
    std::vector<cudnnBackendDescriptor_t> handles;
    while (std::ssize(found) < most) handles.push_back(found.emplace_back(kind).get());
    const std::int64_t count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::span(handles));
    found.erase(found.begin() + std::min(count, most), found.end());
    for (CudnnDescriptor &part : found) part.keep(*this);
    return found;
  }

 private:
  static constexpr std::string_view kDoing = "describe a convolution";

  std::vector<CudnnDescriptor> parts_;
  std::shared_ptr<void> handle_;
};

}  // namespace fleet::runtime::cuda
