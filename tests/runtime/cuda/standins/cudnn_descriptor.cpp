#include "tests/runtime/cuda/standins/cudnn_descriptor.h"

#include <algorithm>
#include <mutex>

namespace fleet::standin {
namespace {

constexpr int kAnyCount = 0;

/// An attribute that can be set.
struct Rule {
  cudnnBackendDescriptorType_t owner;
  Attribute attribute;
  const char *name;
  cudnnBackendAttributeType_t type;
  int count;
  bool required;
  std::optional<cudnnBackendDescriptorType_t> part;  ///< If empty, any operation.
};

// clang-format off
#define KIND(name) CUDNN_BACKEND_##name##_DESCRIPTOR
#define VALUE(owner, name, type, count, required) \
  Rule{KIND(owner), CUDNN_ATTR_##name, #name, CUDNN_TYPE_##type, count, required}
#define PART(owner, name, part) \
  Rule{KIND(owner), CUDNN_ATTR_##name, #name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, true, KIND(part)}
#define OPERATION(owner, prefix, x, w, y) \
  VALUE(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_ALPHA, FLOAT, 1, true), \
  VALUE(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_BETA, FLOAT, 1, true), \
  PART(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_CONV_DESC, CONVOLUTION), \
  PART(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_##x, TENSOR), \
  PART(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_##w, TENSOR), \
  PART(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_##y, TENSOR)
// clang-format on

// The counts are those of one convolution in two dimensions.
constexpr std::array kRules = {
    VALUE(TENSOR, TENSOR_UNIQUE_ID, INT64, 1, true),
    VALUE(TENSOR, TENSOR_DATA_TYPE, DATA_TYPE, 1, true),
    VALUE(TENSOR, TENSOR_BYTE_ALIGNMENT, INT64, 1, true),
    VALUE(TENSOR, TENSOR_DIMENSIONS, INT64, 4, true),
    VALUE(TENSOR, TENSOR_STRIDES, INT64, 4, true),
    VALUE(CONVOLUTION, CONVOLUTION_COMP_TYPE, DATA_TYPE, 1, true),
    VALUE(CONVOLUTION, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 1, true),
    VALUE(CONVOLUTION, CONVOLUTION_SPATIAL_DIMS, INT64, 1, true),
    VALUE(CONVOLUTION, CONVOLUTION_DILATIONS, INT64, 2, true),
    VALUE(CONVOLUTION, CONVOLUTION_FILTER_STRIDES, INT64, 2, true),
    VALUE(CONVOLUTION, CONVOLUTION_PRE_PADDINGS, INT64, 2, true),
    VALUE(CONVOLUTION, CONVOLUTION_POST_PADDINGS, INT64, 2, true),
    OPERATION(FORWARD, FORWARD, X, W, Y),
    OPERATION(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    OPERATION(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),
    VALUE(OPERATIONGRAPH, OPERATIONGRAPH_HANDLE, HANDLE, 1, true),
    VALUE(OPERATIONGRAPH, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, 1, true),
    PART(ENGINEHEUR, ENGINEHEUR_OPERATION_GRAPH, OPERATIONGRAPH),
    VALUE(ENGINEHEUR, ENGINEHEUR_MODE, HEUR_MODE, 1, true),
    PART(ENGINE, ENGINE_OPERATION_GRAPH, OPERATIONGRAPH),
    VALUE(ENGINE, ENGINE_GLOBAL_INDEX, INT64, 1, true),
    PART(ENGINECFG, ENGINECFG_ENGINE, ENGINE),
    VALUE(EXECUTION_PLAN, EXECUTION_PLAN_HANDLE, HANDLE, 1, true),
    PART(EXECUTION_PLAN, EXECUTION_PLAN_ENGINE_CONFIG, ENGINECFG),
    VALUE(VARIANT_PACK, VARIANT_PACK_UNIQUE_IDS, INT64, kAnyCount, true),
    VALUE(VARIANT_PACK, VARIANT_PACK_DATA_POINTERS, VOID_PTR, kAnyCount, true),
    VALUE(VARIANT_PACK, VARIANT_PACK_WORKSPACE, VOID_PTR, 1, false),
};

#undef OPERATION
#undef PART
#undef VALUE
#undef KIND

const Rule &ruleOf(Attribute attribute) {
  const auto *rule = std::ranges::find(kRules, attribute, &Rule::attribute);
  expect(rule != kRules.end(), "cuDNN: attribute {} is read-only or has no stand-in",
         int{attribute});
  return *rule;
}

struct Registry {
  std::mutex mutex;
  std::map<void *, std::shared_ptr<Descriptor>> live;
};

/// Never destroyed, since the program's own static objects may hold descriptors.
Registry &registry() {
  static auto *const instance = new Registry;
  return *instance;
}

}  // namespace

std::shared_ptr<Descriptor> Descriptor::find(cudnnBackendDescriptor_t handle) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().live.find(handle);
  expect(found != registry().live.end(), "cuDNN: a descriptor was never created, or is destroyed");
  return found->second;
}

std::shared_ptr<Descriptor> Descriptor::find(cudnnBackendDescriptor_t handle,
                                             cudnnBackendDescriptorType_t type, bool finalized) {
  auto found = find(handle);
  expect(found->type == type, "cuDNN: a descriptor has type {}, not {}", int{found->type},
         int{type});
  expect(found->finalized == finalized, "cuDNN: a descriptor of type {} is {} finalized", int{type},
         finalized ? "not" : "already");
  return found;
}

void Descriptor::set(Attribute attribute, cudnnBackendAttributeType_t given, std::int64_t count,
                     const void *elements) {
  const Rule &rule = ruleOf(attribute);
  expect(rule.owner == type, "cuDNN: a descriptor of type {} has no {}", int{type}, rule.name);
  expect(!finalized, "cuDNN: {} is set after finalizing", rule.name);
  expect(given == rule.type || (given == CUDNN_TYPE_DOUBLE && rule.type == CUDNN_TYPE_FLOAT),
         "cuDNN: {} has type {}, not {}", rule.name, int{rule.type}, int{given});
  expect(elements && count > 0 && (rule.count == kAnyCount || count == rule.count),
         "cuDNN: {} cannot take {} elements at {}", rule.name, count, elements);

  if (given == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    auto *const handle = *static_cast<const cudnnBackendDescriptor_t *>(elements);
    parts[attribute] = rule.part ? find(handle, *rule.part, true) : find(handle);
    expect(rule.part || part(attribute).convolution, "cuDNN: {} takes a finalized operation",
           rule.name);
  } else if (given == CUDNN_TYPE_FLOAT) {
    reals[attribute] = *static_cast<const float *>(elements);
  } else if (given == CUDNN_TYPE_DOUBLE) {
    reals[attribute] = *static_cast<const double *>(elements);
  } else if (given == CUDNN_TYPE_INT64 || given == CUDNN_TYPE_VOID_PTR ||
             given == CUDNN_TYPE_HANDLE) {
    integers[attribute].resize(count);
    std::memcpy(integers[attribute].data(), elements, count * sizeof(std::int64_t));
  } else {
    integers[attribute] = {*static_cast<const int *>(elements)};
  }
}

void Descriptor::checkComplete() const {
  for (const Rule &rule : kRules) {
    if (rule.owner != type || !rule.required) continue;
    expect(integers.contains(rule.attribute) || reals.contains(rule.attribute) ||
               parts.contains(rule.attribute),
           "cuDNN: {} is not set", rule.name);
  }
}

void Descriptor::checkParts() const {
  for (const auto &[attribute, descriptor] : parts) {
    expect(!descriptor->destroyed, "cuDNN: {} was destroyed before the plan was finalized",
           ruleOf(attribute).name);
    descriptor->checkParts();
  }
}

}  // namespace fleet::standin

using namespace fleet::standin;

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *handle) {
  expect(std::ranges::count(kRules, type, &Rule::owner) > 0,
         "cuDNN: descriptor type {} has no stand-in", int{type});
  const auto descriptor = std::make_shared<Descriptor>(Descriptor{.type = type});
  const std::scoped_lock lock(registry().mutex);
  *handle = descriptor.get();
  registry().live[*handle] = descriptor;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  Descriptor::find(handle)->destroyed = true;
  const std::scoped_lock lock(registry().mutex);
  registry().live.erase(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, Attribute attribute,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *elements) {
  Descriptor::find(handle)->set(attribute, type, count, elements);
  return CUDNN_STATUS_SUCCESS;
}
