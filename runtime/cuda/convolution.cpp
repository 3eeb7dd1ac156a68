// Convolutions by cuDNN's graph API, on channels-last images and filters.

#include <fmt/ranges.h>

#include "runtime/base/fail.h"
#include "runtime/cuda/capture.h"
#include "runtime/cuda/cudnn_descriptor.h"
#include "runtime/cuda/steps.h"
#include "runtime/kernels/convention.h"

namespace fleet::runtime::cuda {
namespace {

/// The input, the filter and the output of the forward convolution, or their gradients.
template <typename T>
using Three = std::array<T, 3>;

constexpr Three<std::int64_t> kIds = {'x', 'w', 'y'};
constexpr std::uint32_t kMostAlignment = 32;
/// An exhaustive search times this many engines, each over this many runs.
constexpr std::size_t kMostTimed = 24;
constexpr int kTimedRuns = 4;

struct Operation {
  cudnnBackendDescriptorType_t kind;
  Three<CudnnDescriptor::Name> tensors;
  CudnnDescriptor::Name window, alpha, beta;
};

#define FLEET_OPERATION(kind, stem, x, w, y)                                              \
  Operation {                                                                             \
    CUDNN_BACKEND_OPERATION_CONVOLUTION_##kind##_DESCRIPTOR, {stem##x, stem##w, stem##y}, \
        stem##CONV_DESC, stem##ALPHA, stem##BETA                                          \
  }
/// cuDNN's names for each operation, indexed by plan::Convolution::Kind.
constexpr std::array kOperations = {
    FLEET_OPERATION(FORWARD, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y),
    FLEET_OPERATION(BACKWARD_DATA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DX, W, DY),
    FLEET_OPERATION(BACKWARD_FILTER, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DW, DY)};
#undef FLEET_OPERATION

Three<View> tensorsOf(const PlacedStep &placed) {
  Three<View> tensors = {placed.inputs[0], placed.inputs[1], placed.outputs[0]};
  const plan::Convolution::Kind kind = placed.step.convolution().kind();
  if (kind == plan::Convolution::GRAD_INPUT) std::swap(tensors[0], tensors[2]);
  if (kind == plan::Convolution::GRAD_FILTER) std::swap(tensors[1], tensors[2]);
  return tensors;
}

Three<std::byte *> pointersTo(const Three<View> &tensors) {
  return {tensors[0].bytes.data(), tensors[1].bytes.data(), tensors[2].bytes.data()};
}

std::int64_t cudnnAlignmentOf(const View &view) {
  return std::min(alignmentOf(view.bytes.data()), kMostAlignment);
}

cudnnDataType_t typeOf(const plan::Operand &operand) {
  if (operand.dtype() == plan::BFLOAT16) return CUDNN_DATA_BFLOAT16;
  return operand.dtype() == plan::FLOAT16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

CudnnDescriptor describeTensor(const View &view, std::int64_t id, cudnnDataType_t type) {
  const auto [count, height, width, channels] =
      std::array{view.shape[0], view.shape[1], view.shape[2], view.shape[3]};
  return CudnnDescriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64,
           std::array{count, channels, height, width})
      .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64,
           std::array{height * width * channels, std::int64_t{1}, width * channels, channels})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, cudnnAlignmentOf(view))
      .finalize();
}

CudnnDescriptor describeWindow(const plan::Convolution &window) {
  const auto pair = [](const auto &values) { return std::array{values[0], values[1]}; };
  return CudnnDescriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, std::int64_t{2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, pair(window.padding()))
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, pair(window.padding()))
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, pair(window.dilations()))
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, pair(window.strides()))
      .finalize();
}

CudnnDescriptor describeGraph(cudnnHandle_t handle, const PlacedStep &placed) {
  const Operation &names = kOperations.at(placed.step.convolution().kind());
  const Three<View> tensors = tensorsOf(placed);
  CudnnDescriptor operation(names.kind);
  for (std::size_t i = 0; i < tensors.size(); ++i)
    operation.set(names.tensors[i],
                  describeTensor(tensors[i], kIds[i], typeOf(placed.step.inputs(0))));
  operation.set(names.window, describeWindow(placed.step.convolution()))
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
  return CudnnDescriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .finalize();
}

/// The engines that a heuristic suggests, best first.
std::vector<CudnnDescriptor> suggest(const CudnnDescriptor &graph, cudnnBackendHeurMode_t mode) {
  CudnnDescriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (heuristic.tryToFinalize() != CUDNN_STATUS_SUCCESS) return {};
  const std::int64_t count =
      heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                     std::span<cudnnBackendDescriptor_t>());
  return heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
}

constexpr std::array kLooserThanFloat = {CUDNN_NUMERICAL_NOTE_TENSOR_CORE, CUDNN_NUMERICAL_NOTE_FFT,
                                         CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13};

/// Whether an engine keeps the precision that was asked for and, unless the search is exhaustive,
/// is deterministic.
bool isExact(const CudnnDescriptor &config, bool isFloat, const plan::Gpu &settings) {
  const CudnnDescriptor engine =
      config.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(
      engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::span(notes)));
  return std::ranges::none_of(notes, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (std::ranges::count(kLooserThanFloat, note) > 0 && isFloat && !settings.tf32()) ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && !settings.exhaustive_search());
  });
}

}  // namespace

/// An engine that is ready to compute one shape of convolution.
class ConvolutionPlan {
 public:
  /// Returns null if the engine cannot compute the convolution.
  static std::shared_ptr<ConvolutionPlan> make(Gpu &gpu, const CudnnDescriptor &config) {
    auto made =
        gpu.own(new ConvolutionPlan(gpu.cudnnHandle()), std::default_delete<ConvolutionPlan>());
    made->plan_.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, made->handle_)
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
    if (made->plan_.tryToFinalize() != CUDNN_STATUS_SUCCESS) return nullptr;
    made->plan_.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                     std::span(&made->scratchBytes_, 1));
    return made;
  }

  [[nodiscard]] std::size_t scratchBytes() const { return scratchBytes_; }

  [[nodiscard]] cudnnStatus_t run(const Three<std::byte *> &tensors,
                                  const StreamResources &resources) const {
    CudnnDescriptor pointers(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pointers.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, tensors)
        .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kIds)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, resources.scratch)
        .finalize();
    check(cudnn().cudnnSetStream(handle_, resources.stream), "give cuDNN a stream");
    return cudnn().cudnnBackendExecute(handle_, plan_.get(), pointers.get());
  }

 private:
  explicit ConvolutionPlan(cudnnHandle_t handle) : handle_(handle) {}

  cudnnHandle_t handle_;
  CudnnDescriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  std::int64_t scratchBytes_ = 0;
};

namespace {

using Plans = std::vector<std::shared_ptr<ConvolutionPlan>>;

/// The milliseconds that kTimedRuns runs take as a CUDA graph, which leaves out the host's
/// overhead. The time is infinite if the plan does not run.
float timeOf(const Gpu &gpu, const ConvolutionPlan &plan, const Three<std::byte *> &tensors,
             const StreamResources &resources) {
  constexpr std::string_view kDoing = "time a convolution";
  if (plan.run(tensors, resources) != CUDNN_STATUS_SUCCESS)
    return std::numeric_limits<float>::infinity();
  GraphCapture runs(gpu);
  runs.capture(runs.root(), resources.stream, [&] {
    for (int run = 0; run < kTimedRuns; ++run) check(plan.run(tensors, resources), kDoing);
  });
  const GraphExecutable graph = runs.instantiate();
  // The first launch uploads the graph, and keeps the GPU busy while the host starts the second.
  const std::array ends = {gpu.makeEvent(/*timed=*/true), gpu.makeEvent(/*timed=*/true)};
  for (const Event &end : ends) {
    check(driver().cuGraphLaunch(graph.get(), resources.stream), kDoing);
    check(driver().cuEventRecord(end.get(), resources.stream), kDoing);
  }
  synchronize(resources.stream);
  float time = 0;
  check(driver().cuEventElapsedTime(&time, ends[0].get(), ends[1].get()), kDoing);
  return time;
}

/// Times the plans and returns the fastest. It uses new tensors, since the step's tensors may hold
/// values that are still needed. Their values are random, because a GPU multiplies zeros faster
/// than real data.
std::shared_ptr<ConvolutionPlan> fastest(Gpu &gpu, const Plans &plans, Three<View> tensors) {
  constexpr std::string_view kWhat = "the search for a convolution";
  constexpr std::string_view kAdvice = "turn off cudnn_exhaustive_search";
  synchronize(gpu.compute());
  const Stream stream = gpu.makeStream();
  std::vector<Memory> memory;
  for (View &tensor : tensors) {
    memory.push_back(gpu.allocate(tensor.bytes.size(), kWhat, kAdvice));
    tensor.bytes = {memory.back().get(), tensor.bytes.size()};
    const std::uint64_t halves = tensor.bytes.size() / 2;
    launch(gpu.builtin("fill_randomly"), {divideUp(halves, kThreadsPerBlock)},
           std::array{addressOf(tensor.bytes.data()), halves}, stream.get());
  }
  const std::size_t scratchBytes =
      std::ranges::max(plans, {}, &ConvolutionPlan::scratchBytes)->scratchBytes();
  memory.push_back(gpu.allocate(scratchBytes, kWhat, kAdvice));
  const StreamResources resources{.stream = stream.get(), .scratch = memory.back().get()};
  std::vector<float> times;
  for (const std::shared_ptr<ConvolutionPlan> &plan : plans)
    times.push_back(timeOf(gpu, *plan, pointersTo(tensors), resources));
  synchronize(resources.stream);
  return plans[std::ranges::min_element(times) - times.begin()];
}

std::shared_ptr<ConvolutionPlan> choose(Gpu &gpu, const PlacedStep &placed,
                                        const plan::Gpu &settings) {
  const CudnnDescriptor graph = describeGraph(gpu.cudnnHandle(), placed);
  const bool isFloat = placed.step.inputs(0).dtype() == plan::FLOAT32;
  const auto mostScratch = static_cast<std::size_t>(settings.workspace_mib()) << 20;
  const std::size_t wanted = settings.exhaustive_search() ? kMostTimed : 1;
  Plans plans;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (plans.size() == wanted) break;
    for (const CudnnDescriptor &config : suggest(graph, mode)) {
      if (plans.size() == wanted || !isExact(config, isFloat, settings)) continue;
      std::shared_ptr<ConvolutionPlan> plan = ConvolutionPlan::make(gpu, config);
      if (plan && plan->scratchBytes() <= mostScratch) plans.push_back(std::move(plan));
    }
  }
  if (plans.empty()) {
    fail("cuDNN has no engine for the convolution at {} within conv_workspace_size_limit, {} MiB",
         placed.step.source(), settings.workspace_mib());
  }
  return plans.size() == 1 ? plans.front() : fastest(gpu, plans, tensorsOf(placed));
}

}  // namespace

Work bindConvolution(Gpu &gpu, const PlacedStep &placed, const plan::Gpu &settings) {
  const Three<View> tensors = tensorsOf(placed);
  std::string problem =
      fmt::format("{} {} {}", placed.step.convolution().ShortDebugString(),
                  settings.ShortDebugString(), static_cast<int>(placed.step.inputs(0).dtype()));
  for (const View &tensor : tensors)
    problem += fmt::format(" {} {}", tensor.shape, cudnnAlignmentOf(tensor));
  std::shared_ptr<ConvolutionPlan> &plan = gpu.convolution(problem);
  if (!plan) plan = choose(gpu, placed, settings);
  return {[plan, pointers = pointersTo(tensors),
           source = placed.step.source()](const StreamResources &resources) {
            check(plan->run(pointers, resources), "run the convolution at " + source);
          },
          plan->scratchBytes()};
}

}  // namespace fleet::runtime::cuda
