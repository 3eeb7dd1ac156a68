// The descriptors of the stand-in for cuDNN: attributes, checked against their documentation.
#pragma once

#include <cudnn.h>

#include <map>
#include <memory>
#include <optional>

#include "tests/runtime/cuda/standins/cudnn_convolution.h"

namespace fleet::standin {

using Attribute = cudnnBackendAttributeName_t;

struct Descriptor {
  /// A violation unless `handle` is a descriptor that has not been destroyed.
  static std::shared_ptr<Descriptor> find(cudnnBackendDescriptor_t handle);

  /// The same, and it must also be of `type` and be finalized or not as `finalized` says.
  static std::shared_ptr<Descriptor> find(cudnnBackendDescriptor_t handle,
                                          cudnnBackendDescriptorType_t type, bool finalized);

  void set(Attribute attribute, cudnnBackendAttributeType_t given, std::int64_t count,
           const void *elements);

  /// A violation if a required attribute is missing.
  void checkComplete() const;

  /// A violation if a descriptor set into this one, however indirectly, has been destroyed. cuDNN
  /// promises no copies, and only a finalized plan is known to stand alone.
  void checkParts() const;

  std::int64_t integer(Attribute attribute) const { return integers.at(attribute).front(); }
  const Descriptor &part(Attribute attribute) const { return *parts.at(attribute); }

  cudnnBackendDescriptorType_t type;
  bool finalized = false, destroyed = false;
  std::map<Attribute, std::vector<std::int64_t>> integers;  ///< Enums and pointers too.
  std::map<Attribute, double> reals;
  std::map<Attribute, std::shared_ptr<Descriptor>> parts;
  std::optional<Convolution> convolution;  ///< Of a finalized operation or plan.
  int device = -1;                         ///< Of a finalized graph or plan.
  std::int64_t engine = -1;                ///< Of a finalized plan.
};

}  // namespace fleet::standin
