// Stands in for cuDNN's graph API, for graphs of one convolution.

#include <fmt/ranges.h>

#include <algorithm>

#include "tests/runtime/cuda/standins/cudnn_descriptor.h"

struct cudnnContext {
  int device;
  CUstream stream = nullptr;
};

namespace fleet::standin {
namespace {

using std::int64_t;

struct Engine {
  const char *name;
  int64_t workspace;
  std::optional<cudnnBackendNumericalNote_t> note;
};

/// By global index, which is also the heuristic's order.
enum { kNondeterministic, kUnsupported, kHugeWorkspace, kTensorCore, kPlain };
constexpr std::array kEngines = {
    Engine{"nondeterministic", 0, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC},
    Engine{"unsupported", 0},
    Engine{"huge_workspace", int64_t{1} << 40},
    Engine{"tensor_core", 8192, CUDNN_NUMERICAL_NOTE_TENSOR_CORE},
    Engine{"plain", 4096},
};

std::vector<int64_t> offeredEngines(int64_t mode) {
  if (mode == CUDNN_HEUR_MODE_FALLBACK) return {kNondeterministic, kPlain};
  if (setting("FLEET_STANDIN_CUDNN_FALLBACK_ONLY", 0) != 0) return {};
  return {kNondeterministic, kUnsupported, kHugeWorkspace, kTensorCore, kPlain};
}

int checkedDevice(cudnnHandle_t handle) {
  expect(handle && handle->device == currentDevice(),
         "cuDNN: the handle was not made for the current device");
  return handle->device;
}

template <std::size_t N>
std::array<int64_t, N> arrayOf(const Descriptor &descriptor, Attribute attribute) {
  std::array<int64_t, N> values;
  std::copy_n(descriptor.integers.at(attribute).begin(), N, values.begin());
  return values;
}

Tensor tensorOf(const Descriptor &descriptor) {
  const int64_t type = descriptor.integer(CUDNN_ATTR_TENSOR_DATA_TYPE);
  expect(type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16,
         "cuDNN: data type {} has no stand-in", type);
  const Tensor tensor{.id = descriptor.integer(CUDNN_ATTR_TENSOR_UNIQUE_ID),
                      .alignment = descriptor.integer(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
                      .format = type == CUDNN_DATA_FLOAT  ? Format::F32
                                : type == CUDNN_DATA_HALF ? Format::F16
                                                          : Format::Bf16,
                      .sizes = arrayOf<4>(descriptor, CUDNN_ATTR_TENSOR_DIMENSIONS),
                      .strides = arrayOf<4>(descriptor, CUDNN_ATTR_TENSOR_STRIDES)};
  expect(tensor.alignment > 0 && tensor.alignment % sizeOf(tensor.format) == 0,
         "cuDNN: {} cannot be aligned to {} bytes", nameOf(tensor.format), tensor.alignment);

  std::array order = {0, 1, 2, 3};
  std::ranges::sort(order, {}, [&](int i) { return tensor.strides[i]; });
  int64_t extent = 1;
  for (const int i : order) {
    expect(tensor.sizes[i] > 0 && tensor.strides[i] >= (tensor.sizes[i] > 1 ? extent : 1),
           "cuDNN: a {} tensor with strides {} is empty or overlaps itself",
           fmt::join(tensor.sizes, "x"), fmt::join(tensor.strides, ", "));
    extent += (tensor.sizes[i] - 1) * tensor.strides[i];
  }
  return tensor;
}

/// Each direction numbers its attributes alike: alpha, beta, the convolution, w, x and y.
Convolution convolutionOf(const Descriptor &operation, Convolution::Direction direction,
                          Attribute alpha) {
  const auto next = [&](int steps) { return static_cast<Attribute>(alpha + steps); };
  const Descriptor &window = operation.part(next(2));
  const Convolution convolution{
      .direction = direction,
      .tensors = {tensorOf(operation.part(next(4))), tensorOf(operation.part(next(3))),
                  tensorOf(operation.part(next(5)))},
      .strides = arrayOf<2>(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
      .dilations = arrayOf<2>(window, CUDNN_ATTR_CONVOLUTION_DILATIONS),
      .before = arrayOf<2>(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
      .after = arrayOf<2>(window, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS),
      .flipped = window.integer(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION,
      .alpha = operation.reals.at(alpha),
      .beta = operation.reals.at(next(1))};
  convolution.verify();
  return convolution;
}

int deviceOfHandle(const Descriptor &descriptor, Attribute attribute) {
  return checkedDevice(std::bit_cast<cudnnHandle_t>(descriptor.integer(attribute)));
}

cudnnStatus_t finalizePlan(Descriptor &plan) {
  const Descriptor &engine =
      plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).part(CUDNN_ATTR_ENGINECFG_ENGINE);
  const Descriptor &graph = engine.part(CUDNN_ATTR_ENGINE_OPERATION_GRAPH);
  plan.device = deviceOfHandle(plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
  expect(plan.device == graph.device, "cuDNN: the plan and its graph are for different devices");
  plan.engine = engine.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  if (plan.engine == kUnsupported) return CUDNN_STATUS_NOT_SUPPORTED;
  plan.convolution = graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS).convolution;
  plan.parts.clear();
  plan.finalized = true;
  return CUDNN_STATUS_SUCCESS;
}

/// The arguments of cudnnBackendGetAttribute that describe the answer.
struct Query {
  Attribute attribute;
  cudnnBackendAttributeType_t type;
  int64_t room;
  int64_t *count;
  void *elements;

  /// Reports that there are `available` elements, and returns how many are to be written.
  int64_t accept(cudnnBackendAttributeType_t actual, int64_t available) const {
    expect(type == actual, "cuDNN: attribute {} has type {}, not {}", int{attribute}, int{actual},
           int{type});
    expect(room == 0 || (room > 0 && elements), "cuDNN: there is no room for attribute {}",
           int{attribute});
    if (count) *count = available;
    return std::min(room, available);
  }

  void answer(int64_t value) const {
    if (accept(CUDNN_TYPE_INT64, 1) > 0) *static_cast<int64_t *>(elements) = value;
  }

  /// The caller creates the descriptors that receive an answer.
  Descriptor &blank(int64_t index, cudnnBackendDescriptorType_t kind) const {
    return *Descriptor::find(static_cast<cudnnBackendDescriptor_t *>(elements)[index], kind, false);
  }
};

void answerWithConfigurations(const Descriptor &heuristic, const Query &query) {
  const std::vector<int64_t> engines =
      offeredEngines(heuristic.integer(CUDNN_ATTR_ENGINEHEUR_MODE));
  const int64_t count = query.accept(CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(engines));
  for (int64_t i = 0; i < count; ++i) {
    Descriptor engine{.type = CUDNN_BACKEND_ENGINE_DESCRIPTOR, .finalized = true};
    engine.integers[CUDNN_ATTR_ENGINE_GLOBAL_INDEX] = {engines[i]};
    engine.parts[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] =
        heuristic.parts.at(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
    Descriptor &configuration = query.blank(i, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    configuration.parts[CUDNN_ATTR_ENGINECFG_ENGINE] = std::make_shared<Descriptor>(engine);
    configuration.finalized = true;
  }
}

}  // namespace
}  // namespace fleet::standin

using namespace fleet::standin;

size_t cudnnGetVersion() { return setting("FLEET_STANDIN_CUDNN_VERSION", CUDNN_VERSION); }

const char *cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_SUCCESS ? "CUDNN_STATUS_SUCCESS" : "CUDNN_STATUS_NOT_SUPPORTED";
}

void cudnnGetLastErrorString(char *message, size_t size) {
  std::snprintf(message, size, "the stand-in was told to fail");
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  *handle = new cudnnContext{currentDevice()};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  checkedDevice(handle);
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  expect(checkedDevice(handle) == deviceOf(stream), "cuDNN: the stream is of another device");
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  Descriptor &self = *Descriptor::find(handle);
  expect(!self.finalized, "cuDNN: a descriptor of type {} is finalized twice", int{self.type});
  self.checkComplete();
  self.checkParts();
  switch (self.type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      tensorOf(self);
      break;
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      expect(self.integer(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2 &&
                 self.integer(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
             "cuDNN: only convolutions in two dimensions that compute in f32 have a stand-in");
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      self.convolution = convolutionOf(self, Convolution::kForward,
                                       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA);
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
      self.convolution = convolutionOf(self, Convolution::kBackwardData,
                                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA);
      break;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
      self.convolution = convolutionOf(self, Convolution::kBackwardFilter,
                                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA);
      break;
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      self.device = deviceOfHandle(self, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
      break;
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
      expect(static_cast<size_t>(self.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)) < kEngines.size(),
             "cuDNN: the engine's index is out of range");
      break;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      return finalizePlan(self);
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      expect(self.integers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).size() ==
                 self.integers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).size(),
             "cuDNN: the variant pack needs one pointer for each id");
      break;
    default:
      break;
  }
  self.finalized = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, Attribute attribute,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t *count, void *elements) {
  const Query query{attribute, type, room, count, elements};
  const auto as = [&](cudnnBackendDescriptorType_t kind) -> const Descriptor & {
    const Descriptor &self = *Descriptor::find(handle, kind, true);
    self.checkParts();
    return self;
  };
  switch (attribute) {
    case CUDNN_ATTR_ENGINEHEUR_RESULTS:
      answerWithConfigurations(as(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR), query);
      break;
    case CUDNN_ATTR_ENGINECFG_ENGINE:
      if (query.accept(CUDNN_TYPE_BACKEND_DESCRIPTOR, 1) > 0) {
        query.blank(0, CUDNN_BACKEND_ENGINE_DESCRIPTOR) =
            as(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).part(attribute);
      }
      break;
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
      query.answer(as(CUDNN_BACKEND_ENGINE_DESCRIPTOR).integer(attribute));
      break;
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE: {
      const auto note =
          kEngines[as(CUDNN_BACKEND_ENGINE_DESCRIPTOR).integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)]
              .note;
      if (query.accept(CUDNN_TYPE_NUMERICAL_NOTE, note ? 1 : 0) > 0) {
        *static_cast<cudnnBackendNumericalNote_t *>(elements) = *note;
      }
      break;
    }
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
      query.answer(kEngines[as(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR).engine].workspace);
      break;
    default:
      violation(fmt::format("cuDNN: getting attribute {} has no stand-in", int{attribute}));
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack) {
  const auto plan = Descriptor::find(executionPlan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, true);
  const auto pack = Descriptor::find(variantPack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, true);
  expect(checkedDevice(handle) == plan->device, "cuDNN: the plan is for another device");
  if (setting("FLEET_STANDIN_CUDNN_BREAKS_CAPTURE", 0) != 0) {
    invalidateCapture(handle->stream);
    return CUDNN_STATUS_NOT_SUPPORTED;
  }
  const Convolution &convolution = *plan->convolution;
  const Engine &engine = kEngines[plan->engine];

  void *workspace = nullptr;
  if (pack->integers.contains(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)) {
    workspace = std::bit_cast<void *>(pack->integer(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
  }
  const Range scratch = {workspace, static_cast<size_t>(engine.workspace)};
  expect(scratch.bytes == 0 || (workspace && isAligned(workspace, 16)),
         "cuDNN: the plan needs an aligned workspace of {} bytes", scratch.bytes);

  const std::vector<int64_t> &ids = pack->integers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  std::array<void *, 3> data;
  std::vector<Range> reads;
  Range output{};
  for (int i = 0; i < 3; ++i) {
    const Tensor &tensor = convolution.tensors[i];
    expect(std::ranges::count(ids, tensor.id) == 1,
           "cuDNN: the variant pack must name tensor {} once", tensor.id);
    const auto position = std::ranges::find(ids, tensor.id) - ids.begin();
    data[i] =
        std::bit_cast<void *>(pack->integers.at(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)[position]);
    expect(isAligned(data[i], tensor.alignment),
           "cuDNN: tensor {} at {} is not aligned to {} bytes", tensor.id, data[i],
           tensor.alignment);
    const Range range = tensor.range(data[i]);
    expect(!overlap(range, scratch), "cuDNN: tensor {} overlaps the workspace", tensor.id);
    (i == convolution.result() ? output : reads.emplace_back()) = range;
  }
  expect(!overlap(reads[0], output) && !overlap(reads[1], output),
         "cuDNN: the result overlaps an input");
  if (convolution.beta != 0) reads.push_back(output);

  const bool tf32 = plan->engine == kTensorCore && convolution.tensors[0].format == Format::F32;
  record(fmt::format("cudnn {} engine={}", convolution.str(), engine.name));
  enqueue(handle->stream, "cudnnBackendExecute", reads, {output, scratch}, [=] {
    scribble(workspace, scratch.bytes);
    convolution.compute(data, tf32);
  });
  return CUDNN_STATUS_SUCCESS;
}
