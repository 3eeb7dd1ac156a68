#include "runtime/cuda/step_sequence.h"

#include "runtime/communication/axes.h"
#include "runtime/core/device_group.h"
#include "runtime/cpu/steps.h"
#include "runtime/cuda/collectives.h"
#include "runtime/distributed/cluster/ring.h"
#include "runtime/plan/mesh.h"

namespace fleet::runtime::cuda {
namespace {

enum StreamNumber : std::uint8_t { kCompute, kCommunication, kStreamCount };

void awaitGpu(CUstream stream, NcclLink *link) {
  synchronize(stream);
  if (link) link->failure()->check();
}

/// Returns a function that waits for the GPU, and tells whether the step's first input is true.
auto bindCondition(Gpu &gpu, const PlacedStep &placed) {
  return [condition = placed.inputs[0].bytes, answer = gpu.allocatePinned(1),
          stream = gpu.compute()](NcclLink *link) {
    copy(answer.get(), condition, stream);
    awaitGpu(stream, link);
    return *answer != std::byte{0};
  };
}

/// Moves `views` to the places from `next` on.
std::vector<View> relocate(std::vector<View> views, std::byte *&next) {
  for (View &view : views) {
    view.bytes = {next, view.bytes.size()};
    next += Scratch::align(view.bytes.size());
  }
  return views;
}

}  // namespace

StepSequence::Command StepSequence::bindHostStep(const Context &context, const PlacedStep &placed) {
  std::size_t bytes = 0;
  for (const auto *views : {&placed.inputs, &placed.outputs}) {
    for (const View &view : *views) bytes += Scratch::align(view.bytes.size());
  }
  const Memory pinned = context.gpu.allocatePinned(bytes);
  std::byte *next = pinned.get();
  const BoundStep host{.step = placed.step,
                       .sizes = placed.sizes,
                       .inputs = relocate(placed.inputs, next),
                       .outputs = relocate(placed.outputs, next),
                       .scratch = context.hostScratch,
                       .scope = &context.scope};
  return [placed, pinned, host, action = bindOnHost(host), stream = context.gpu.compute()](
             const Peers &peers, NcclLink *link) {
    for (std::size_t i = 0; i < host.inputs.size(); ++i)
      copy(host.inputs[i].bytes.data(), placed.inputs[i].bytes, stream);
    awaitGpu(stream, link);
    action(peers);
    const unsigned number = ringOf(placed.step);
    Ring *ring = number != 0 && peers.cluster ? peers.cluster->ring(number) : nullptr;
    if (ring && !peers.devices) ring->wait();
    for (std::size_t i = 0; i < host.outputs.size(); ++i)
      copy(placed.outputs[i].bytes.data(), host.outputs[i].bytes, stream);
  };
}

StepSequence StepSequence::bindInner(const Context &context, const PlacedStep &placed,
                                     const Steps &steps) {
  const Context inner{context.gpu,   context.graphs,    context.hostScratch,
                      context.scope, *placed.placement, context.peers,
                      context.link,  context.function,  context.track};
  return {inner, steps.begin(), steps.end()};
}

StepSequence::Command StepSequence::bindBranch(const Context &context, const PlacedStep &placed) {
  return [holds = bindCondition(context.gpu, placed),
          ifTrue = bindInner(context, placed, placed.step.branch().then_steps()),
          ifFalse = bindInner(context, placed, placed.step.branch().else_steps())](
             const Peers &peers, NcclLink *link) {
    (holds(link) ? ifTrue : ifFalse).run(peers, link);
  };
}

StepSequence::Command StepSequence::bindLoop(const Context &context, const PlacedStep &placed) {
  if (!runsLoops(context.function, placed.sizes)) return [](const Peers &, NcclLink *) {};
  return [holds = bindCondition(context.gpu, placed),
          body = bindInner(context, placed, placed.step.loop().body())](const Peers &peers,
                                                                        NcclLink *link) {
    while (holds(link)) body.run(peers, link);
  };
}

StepSequence::StepSequence(const Context &context, Steps::const_iterator begin,
                           Steps::const_iterator end)
    : compute_(context.gpu.compute()) {
  std::vector<Task> tasks;
  profile::Track::Item item;  // Describes the current step to the profiler.
  const auto add = [&](Command command, Footprint footprint, StreamNumber stream) {
    if (context.track != nullptr) {
      command = [track = context.track, item, timed = std::move(command), stream,
                 compute = compute_](const Peers &peers, NcclLink *link) {
        const profile::Track::Span span(track, item);
        timed(peers, link);
        awaitGpu(stream == kCompute ? compute : link->stream(), link);
      };
    }
    commands_.push_back(std::move(command));
    tasks.push_back({std::move(footprint), stream});
  };
  std::vector<Placed> run;  // The steps of the next graph.
  Footprint touched;        // The memory that the steps in `run` touch.
  const auto endGraph = [&] {
    if (run.empty()) return;
    add([graph = context.graphs.build(std::exchange(run, {})), stream = compute_](
            const Peers &, NcclLink *) { graph.launch(stream); },
        std::exchange(touched, {}), kCompute);
  };

  // The footprints of the collectives that no graph waits for yet.
  std::vector<Footprint> inFlight;
  for (const Placed &next : unroll(begin, end, context.placement)) {
    const plan::Step &step = *next.step;
    if (step.has_await()) continue;
    const PlacedStep placed(next);
    if (context.track != nullptr)
      item = context.track->itemOf(step, context.function, placed.sizes);
    const Footprint footprint = placed.footprint();
    const auto isNeeded = [&](const Footprint &other) { return other.conflicts(footprint); };
    // A graph waits as a whole, so the steps before this one make a graph of their own.
    if (std::erase_if(inFlight, isNeeded) > 0 || !needsNoHost(step)) endGraph();

    if (needsNoHost(step)) {
      run.push_back(next);
      touched.add(footprint);
      if (context.track != nullptr) endGraph();
    } else if (isCollective(step) && context.link->connect(ringOf(step), context.peers)) {
      int rank = context.peers.group ? context.peers.group->rank() : 0;
      if (step.has_axis()) rank = coordinateOf(rank, step.axis());
      const auto start = [collective = bindCollective(context.gpu, placed, context.peers.batches,
                                                      rank)](const Peers &peers, NcclLink *link) {
        // No device starts a collective that another of this process has failed to reach.
        if (peers.devices) peers.devices->allReduce({}, Reduction::Sum);
        collective(*link);
      };
      add(start, footprint, kCommunication);
      inFlight.push_back(footprint);
    } else if (step.has_loop()) {
      add(bindLoop(context, placed), footprint, kCompute);
    } else {
      add((step.has_branch() ? bindBranch : bindHostStep)(context, placed), footprint, kCompute);
    }
  }
  endGraph();
  schedule_.emplace(context.gpu, std::move(tasks), kStreamCount);
}

void StepSequence::run(const Peers &peers, NcclLink *link) const {
  const std::array streams = {compute_, link ? link->stream() : nullptr};
  const auto enqueue = [&](int command) { commands_[command](peers, link); };
  schedule_->issue(streams, std::cref(enqueue));
}

}  // namespace fleet::runtime::cuda
