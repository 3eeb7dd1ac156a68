#include "runtime/cuda/graph.h"

#include <future>
#include <thread>

#include "llvm/ADT/StringExtras.h"
#include "runtime/base/fail.h"
#include "runtime/cuda/stream_schedule.h"
#include "runtime/kernels/kernel.h"

namespace fleet::runtime::cuda {
namespace {

/// How many chains of steps may run side by side.
constexpr int kStreams = 8;
constexpr std::size_t kMostTensors = 1024;
constexpr std::size_t kCounterBytes = StreamResources::kCounters * sizeof(std::uint32_t);

/// Loads the kernels on several threads, because the driver takes long to compile PTX that it has
/// not seen before.
std::vector<Kernel> loadKernels(const Gpu &gpu, const plan::Function &function) {
  std::vector<Kernel> kernels(function.kernels_size());
  std::atomic<int> next = 0;
  const auto loadSome = [&] {
    gpu.enter();
    for (int index = next++; index < function.kernels_size(); index = next++) {
      const plan::Kernel &kernel = function.kernels(index);
      // NVIDIA's profilers know a kernel by its symbol.
      const std::string symbol = "fleet_" + kernel.name();
      kernels[index] =
          gpu.loadKernel(llvm::join(llvm::split(kernel.object(), kKernelSymbol), symbol), symbol);
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 <
         std::min<std::size_t>({std::thread::hardware_concurrency(), kernels.size(), kStreams}))
    helpers.push_back(std::async(std::launch::async, loadSome));
  loadSome();
  for (std::future<void> &helper : helpers) helper.get();
  return kernels;
}

bool canShareLaunch(const PlacedStep &one, const PlacedStep &other) {
  const plan::Launch &first = one.step.launch();
  const plan::Launch &second = other.step.launch();
  // The tensors of a launch would leave their partial sums in the same scratch memory.
  return second.grid().multi_tensor() && second.grid().partial_bytes() == 0 &&
         first.kernel() == second.kernel() &&
         one.sizes.of(first.range()) == other.sizes.of(second.range());
}

}  // namespace

bool needsNoHost(const plan::Step &step) {
  return step.has_launch() || step.has_copy() || step.has_matmul() || step.has_convolution() ||
         step.has_merge_rows() || step.has_top_k() || step.has_attention() ||
         worksAlongAxis(step) ||
         (step.has_scan() && std::ranges::all_of(step.scan().body(), needsNoHost)) ||
         (step.has_branch() && std::ranges::all_of(step.branch().then_steps(), needsNoHost) &&
          std::ranges::all_of(step.branch().else_steps(), needsNoHost));
}

void Graph::launch(CUstream stream) const {
  check(driver().cuGraphLaunch(executable_.get(), stream), "start a step");
}

GraphBuilder::GraphBuilder(Gpu &gpu, const plan::Function &function)
    : gpu_(gpu),
      function_(function),
      kernels_(loadKernels(gpu, function)),
      scratch_(kStreams),
      counters_(gpu.upload(std::vector<std::byte>(kStreams * kCounterBytes), "a step")) {
  while (streams_.size() < kStreams) streams_.push_back(gpu.makeStream());
}

// Groups steps into nodes. A multi-tensor launch joins an earlier launch of the same kernel, unless
// it conflicts with a step between them.
std::vector<GraphBuilder::Node> GraphBuilder::batch(const std::vector<Placed> &steps) {
  std::vector<Node> nodes;
  for (const Placed &step : steps) {
    const PlacedStep placed(step);
    const Footprint footprint = placed.footprint();
    Node *equal = nullptr;
    for (auto node = nodes.rbegin(); placed.step.launch().grid().multi_tensor() && !equal &&
                                     node != nodes.rend() && !node->footprint.conflicts(footprint);
         ++node) {
      if (node->steps.size() < kMostTensors && canShareLaunch(placed, node->steps.front()))
        equal = &*node;
    }
    Node &node = equal ? *equal : nodes.emplace_back();
    node.steps.push_back(placed);
    node.footprint.add(footprint);
  }
  return nodes;
}

Work GraphBuilder::bindBranch(const PlacedStep &placed, CUgraph into, std::vector<Body> &bodies) {
  CUgraphConditionalHandle handle = 0;
  check(driver().cuGraphConditionalHandleCreate(&handle, into, gpu_.context(), 0, 0), kCapturing);
  const plan::If &branch = placed.step.branch();
  const std::array<std::uint64_t, 2> arguments = {handle, addressOf(placed.inputs[0].bytes.data())};
  const auto listOf = [placement = placed.placement](const Steps &steps) {
    return unroll(steps.begin(), steps.end(), *placement);
  };
  return {[=, &branch, &bodies, decide = gpu_.builtin("set_condition"),
           context = gpu_.context()](const StreamResources &resources) {
    launch(decide, {}, arguments, resources.stream);
    CUstreamCaptureStatus status{};
    const CUgraphNode *before = nullptr;
    const CUgraphEdgeData *edges = nullptr;
    std::size_t count = 0;
    check(driver().cuStreamGetCaptureInfo(resources.stream, &status, nullptr, nullptr, &before,
                                          &edges, &count),
          kCapturing);
    CUgraphNodeParams settings{.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
    settings.conditional = {.handle = handle,
                            .type = CU_GRAPH_COND_TYPE_IF,
                            .size = branch.else_steps().empty() ? 1U : 2U,
                            .ctx = context};
    CUgraphNode node = nullptr;
    check(driver().cuGraphAddNode(&node, into, before, edges, count, &settings), kCapturing);
    check(driver().cuStreamUpdateCaptureDependencies(resources.stream, &node, nullptr, 1,
                                                     CU_STREAM_SET_CAPTURE_DEPENDENCIES),
          kCapturing);
    bodies.push_back({settings.conditional.phGraph_out[0], listOf(branch.then_steps())});
    if (settings.conditional.size == 2)
      bodies.push_back({settings.conditional.phGraph_out[1], listOf(branch.else_steps())});
  }};
}

Work GraphBuilder::bind(const Node &node, CUgraph into, std::vector<Body> &bodies) {
  const PlacedStep &placed = node.steps.front();
  const plan::Step &step = placed.step;
  if (step.has_launch())
    return bindLaunch(gpu_, node.steps, kernels_.at(step.launch().kernel()).get());
  if (step.has_branch()) return bindBranch(placed, into, bodies);
  if (step.has_merge_rows()) return bindMergeRows(gpu_, placed);
  if (step.has_top_k()) return bindTopK(gpu_, placed);
  if (worksAlongAxis(step)) return bindAlongAxis(gpu_, placed);
  if (step.has_attention()) return bindAttention(gpu_, placed);
  const std::span<std::byte> input = placed.inputs[0].bytes;
  const std::span<std::byte> output = placed.outputs[0].bytes;
  if (step.has_copy())
    return {
        [=](const StreamResources &resources) { copy(output.data(), input, resources.stream); }};
  // The libraries refuse empty tensors. A sum of no terms is zero.
  if (input.empty() || placed.inputs[1].bytes.empty())
    return {[=](const StreamResources &resources) { fillWithZeros(output, resources.stream); }};
  return (step.has_matmul() ? bindMatmul : bindConvolution)(gpu_, placed, function_.gpu());
}

void GraphBuilder::capture(const Body &body, GraphCapture &whole, Graph &graph) {
  std::vector<Body> bodies;
  std::vector<Task> tasks;
  std::vector<Work> works;
  for (const Node &node : batch(body.steps)) {
    tasks.push_back({node.footprint});
    works.push_back(bind(node, body.graph, bodies));
  }
  const StreamSchedule streamSchedule(gpu_, std::move(tasks), kStreams);

  std::vector<std::size_t> needs(kStreams);
  for (int task = 0; task < std::ssize(works); ++task) {
    std::size_t &need = needs[streamSchedule.streamOf(task)];
    need = std::max(need, works[task].scratchBytes);
  }
  std::vector<CUstream> streams;
  for (int stream = 0; stream < kStreams; ++stream) {
    if (needs[stream] > scratch_[stream].bytes) {
      scratch_[stream] = {gpu_.allocate(needs[stream], "the scratch memory of a step",
                                        "lower conv_workspace_size_limit or the batch size"),
                          needs[stream]};
    }
    graph.scratch_.push_back(scratch_[stream].memory);
    streams.push_back(streams_[stream].get());
  }

  whole.capture(body.graph, streams[0], [&] {
    streamSchedule.issue(streams, [&](int task) {
      const int stream = streamSchedule.streamOf(task);
      works[task].enqueue({streams[stream], scratch_[stream].memory.get(),
                           counters_.get() + stream * kCounterBytes});
    });
  });
  std::ranges::move(works, std::back_inserter(graph.works_));
  for (const Body &inner : bodies) capture(inner, whole, graph);
}

std::size_t GraphBuilder::scratchBytes() const {
  std::size_t bytes = 0;
  for (const Scratch &scratch : scratch_) bytes += scratch.bytes;
  return bytes;
}

Graph GraphBuilder::build(const std::vector<Placed> &steps) {
  GraphCapture whole(gpu_);
  Graph graph;
  capture({whole.root(), steps}, whole, graph);
  graph.executable_ = whole.instantiate();
  return graph;
}

}  // namespace fleet::runtime::cuda
