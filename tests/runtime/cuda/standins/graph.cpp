// Capture, conditional nodes and replay.

#include "tests/runtime/cuda/standins/graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <span>
#include <utility>

#include "tests/runtime/cuda/standins/memory.h"

namespace fleet::standin {
namespace {

struct Condition {
  CUgraph graph;
  int device;
  std::optional<unsigned> initial;
  std::optional<unsigned> value = std::nullopt;
  bool hasNode = false;

  Interval place() const { return {addressOf(this), addressOf(this) + 1}; }
};
using Conditions = std::deque<Condition>;  // A handle is an index plus one.

}  // namespace

/// A node as it is replayed.
struct Step {
  std::vector<bool> follows;  ///< For each earlier node, whether a path leads from it to this one.
  Operation operation;
  uint64_t condition = 0;
  std::vector<std::vector<Step>> branches;
};

}  // namespace fleet::standin

using namespace fleet::standin;

struct CUgraphNode_st {
  CUgraph graph;
  Step step;
  std::vector<CUgraph> bodies;
};

struct CUgraph_st : Handle {
  CUgraph parent = nullptr;
  bool capturing = false;
  std::deque<CUgraphNode_st> nodes;
  std::vector<uint64_t> conditions;
  CUgraphExec instance = nullptr;
};

struct CUgraphExec_st : Handle {
  std::vector<Step> steps;
  std::vector<uint64_t> conditions;
  size_t nodeCount = 0;
  Clock lastLaunch;
};

namespace {

thread_local CUgraphExec launching = nullptr;

Condition &conditionOf(uint64_t handle, std::string_view call) {
  auto lock = lockDriver();
  auto &conditions = global<Conditions>();
  require(handle - 1 < conditions.size(), call, "not a conditional handle");
  return conditions[handle - 1];
}

/// For each node of the graph, whether it is one of `nodes` or precedes one.
std::vector<bool> reach(CUgraph graph, std::span<const CUgraphNode> nodes, std::string_view call) {
  std::vector<bool> reached(graph->nodes.size());
  for (CUgraphNode node : nodes) {
    require(node && node->graph == graph, call, "a dependency is not a node of this graph");
    const std::vector<bool> &follows = node->step.follows;
    reached[follows.size()] = true;
    for (size_t i = 0; i < follows.size(); ++i) reached[i] = reached[i] || follows[i];
  }
  return reached;
}

CUgraphNode addNode(CUgraph graph, std::span<const CUgraphNode> after, Operation operation) {
  std::vector<bool> follows = reach(graph, after, operation.name);
  graph->nodes.push_back({graph, {std::move(follows), std::move(operation)}});
  return &graph->nodes.back();
}

void destroy(CUgraph graph) {
  require(!use(graph, "cuGraphDestroy").capturing, "cuGraphDestroy", "the graph is being captured");
  for (const CUgraphNode_st &node : graph->nodes) std::ranges::for_each(node.bodies, destroy);
  graph->nodes.clear();
  graph->destroyed = true;
}

std::vector<Step> instantiate(CUgraph graph, CUgraphExec_st &exec) {
  constexpr std::string_view kCall = "cuGraphInstantiateWithFlags";
  require(!graph->capturing, kCall, "the graph is being captured");
  for (uint64_t handle : graph->conditions) {
    require(conditionOf(handle, kCall).hasNode, kCall, "a conditional handle has no node");
    exec.conditions.push_back(handle);
  }
  std::vector<Step> steps;
  for (const CUgraphNode_st &node : graph->nodes) {
    steps.push_back(node.step);
    for (CUgraph body : node.bodies) steps.back().branches.push_back(instantiate(body, exec));
  }
  exec.nodeCount += steps.size();
  return steps;
}

Footprints replay(const std::vector<Step> &steps);

Footprints replayConditional(const Step &step) {
  const Condition &condition = conditionOf(step.condition, "cuGraphLaunch");
  require(condition.value.has_value(), "cuGraphLaunch", "a condition is read before it is set");
  const size_t taken = *condition.value ? 0 : 1;
  Footprints touched = taken < step.branches.size() ? replay(step.branches[taken]) : Footprints();
  touched.push_back({step.operation.name, {condition.place()}, {}});
  return touched;
}

/// Runs the nodes in the order of their capture, and checks those that no path orders.
Footprints replay(const std::vector<Step> &steps) {
  std::vector<Footprints> touched;
  for (const Step &step : steps) {
    touched.push_back(step.condition ? replayConditional(step) : step.operation());
    for (size_t i = 0; i < step.follows.size(); ++i) {
      if (!step.follows[i]) checkUnordered(touched[i], touched.back());
    }
  }
  Footprints all;
  for (Footprints &each : touched) std::ranges::move(each, std::back_inserter(all));
  return all;
}

}  // namespace

void fleet::standin::capture(CUstream stream, Operation operation) {
  auto lock = lockDriver();
  CUgraph graph = stream->capture->graph;
  if (graph->parent) {
    require(!operation.copiesHostMemory, operation.name, "a conditional body copies host memory");
    require(graph->device == stream->device, operation.name, "the body is another context's");
  }
  stream->frontier = {addNode(graph, stream->frontier, std::move(operation))};
}

void fleet::standin::setCondition(uint64_t handle, unsigned value, Footprint &touched) {
  require(launching && std::ranges::count(launching->conditions, handle) > 0, touched.name,
          "the conditional handle does not belong to a running graph");
  Condition &condition = conditionOf(handle, touched.name);
  condition.value = value;
  touched.writes.push_back(condition.place());
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  *graph = create<CUgraph_st>(-1);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  auto lock = lockDriver();
  require(!use(graph, __func__).parent, __func__, "a body belongs to its conditional node");
  destroy(graph);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode *after,
                                     const CUgraphEdgeData *edges, size_t count,
                                     CUstreamCaptureMode mode) {
  static uint64_t captures = 0;
  auto lock = lockDriver();
  require(!edges && mode == CU_STREAM_CAPTURE_MODE_RELAXED, __func__,
          "only relaxed capture with plain edges is emulated");
  require(!use(stream, __func__).capture, __func__, "the stream is already capturing");
  require(!use(graph, __func__).capturing, __func__, "the graph is already being captured");
  graph->capturing = true;
  stream->capture = std::make_shared<Capture>(Capture{graph, ++captures, {stream}});
  stream->frontier.assign(after, after + count);
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  auto lock = lockDriver();
  const std::shared_ptr<Capture> capture = use(stream, __func__).capture;
  require(capture && capture->streams[0] == stream, __func__, "the stream began no capture");
  const std::vector<bool> joined = reach(capture->graph, stream->frontier, __func__);
  for (CUstream member : std::exchange(capture->streams, {})) {
    for (CUgraphNode node : std::exchange(member->frontier, {})) {
      require(capture->isInvalid || joined[node->step.follows.size()], __func__,
              fmt::format("a forked stream is not joined after {}", node->step.operation.name));
    }
    member->capture.reset();
  }
  capture->graph->capturing = false;
  if (capture->isInvalid) {
    destroy(capture->graph);
    if (graph) *graph = nullptr;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  }
  if (graph) *graph = capture->graph;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                CUgraph *graph, const CUgraphNode **frontier,
                                const CUgraphEdgeData **edges, size_t *count) {
  auto lock = lockDriver();
  const auto &capture = use(stream, __func__).capture;
  if (!status || (edges && !frontier)) return CUDA_ERROR_INVALID_VALUE;
  *status = capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  if (!capture) return CUDA_SUCCESS;
  if (id) *id = capture->id;
  if (graph) *graph = capture->graph;
  if (frontier) *frontier = stream->frontier.data();
  if (edges) *edges = nullptr;
  if (count) *count = stream->frontier.size();
  return CUDA_SUCCESS;
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode *nodes,
                                           const CUgraphEdgeData *edges, size_t count,
                                           unsigned flags) {
  auto lock = lockDriver();
  require(use(stream, __func__).capture != nullptr, __func__, "the stream is not capturing");
  require(!edges, __func__, "only plain edges are emulated");
  const std::vector<CUgraphNode> added(nodes, nodes + count);
  if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) stream->frontier.clear();
  stream->dependOn(added);
  return CUDA_SUCCESS;
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *handle, CUgraph graph,
                                        CUcontext context, unsigned initial, unsigned flags) {
  auto lock = lockDriver();
  if (flags > CU_GRAPH_COND_ASSIGN_DEFAULT) return CUDA_ERROR_INVALID_VALUE;
  auto &conditions = global<Conditions>();
  conditions.push_back(
      {graph, deviceOf(context, __func__), flags ? std::optional(initial) : std::nullopt});
  *handle = conditions.size();
  use(graph, __func__).conditions.push_back(*handle);
  return CUDA_SUCCESS;
}

CUresult cuGraphAddNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                        const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *params) {
  auto lock = lockDriver();
  use(graph, __func__);
  CUDA_CONDITIONAL_NODE_PARAMS &wanted = params->conditional;
  require(!edges && params->type == CU_GRAPH_NODE_TYPE_CONDITIONAL &&
              wanted.type == CU_GRAPH_COND_TYPE_IF,
          __func__, "only IF nodes with plain edges are emulated");
  require(wanted.size == 1 || wanted.size == 2, __func__, "an IF node has one or two bodies");
  Condition &condition = conditionOf(wanted.handle, __func__);
  require(!std::exchange(condition.hasNode, true), __func__, "the handle already has a node");
  require(condition.device == deviceOf(wanted.ctx, __func__), __func__,
          "the handle is another context's");
  CUgraph owner = graph;
  while (owner && owner != condition.graph) owner = owner->parent;
  require(owner, __func__, "the handle is another graph's");

  *node = addNode(graph, {after, count}, {"a conditional node"});
  (*node)->step.condition = wanted.handle;
  for (unsigned i = 0; i < wanted.size; ++i) {
    (*node)->bodies.emplace_back(create<CUgraph_st>(condition.device))->parent = graph;
  }
  wanted.phGraph_out = (*node)->bodies.data();
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *result, CUgraph graph,
                                     unsigned long long /*flags*/) {
  auto lock = lockDriver();
  require(!use(graph, __func__).parent, __func__, "the graph is a conditional body");
  auto *exec = create<CUgraphExec_st>(currentDevice(__func__));
  exec->steps = instantiate(graph, *exec);
  require(exec->conditions.empty() || !graph->instance || graph->instance->destroyed, __func__,
          "a graph with conditional nodes has one instance at a time");
  *result = graph->instance = exec;
  record(fmt::format("{} {}", __func__, exec->nodeCount));
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream) {
  currentDevice(__func__);
  require(use(exec, __func__).device == use(stream, __func__).device, __func__,
          "the graph and the stream belong to different contexts");
  require(!isCapturing(stream), __func__, "the stream is capturing");
  record(fmt::format("{} {}", __func__, exec->nodeCount));
  runInStream(stream, [&] {
    advance(stream->clock, exec->lastLaunch);  // Launches of one instance run in order.
    exec->lastLaunch = stream->clock;
    ++exec->lastLaunch[stream->number];
    for (uint64_t handle : exec->conditions) {
      Condition &condition = conditionOf(handle, "cuGraphLaunch");
      condition.value = condition.initial;
    }
    launching = exec;
    Footprints touched = replay(exec->steps);
    launching = nullptr;
    return touched;
  });
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec exec) {
  auto lock = lockDriver();
  use(exec, __func__).destroyed = true;
  exec->steps.clear();
  return CUDA_SUCCESS;
}
