#include "runtime/cpu/executable.h"

#include <oneapi/dnnl/dnnl.h>

#include <cstring>

#include "runtime/base/fail.h"
#include "runtime/communication/communication.h"
#include "runtime/core/arena.h"
#include "runtime/cpu/share_items.h"
#include "runtime/cpu/steps.h"
#include "runtime/cpu/threads.h"
#include "runtime/profile/track.h"
#include "runtime/x86/processor.h"

namespace fleet::runtime {
namespace {

/// A scan of up to so many positions is bound once for each, which spares a loop's copies.
constexpr std::int64_t kMostUnrolled = 256;

/// The build has checked oneDNN's headers, but the loader may have found another copy of it.
void requireOpenMpInOneDnn() {
  if (dnnl_version()->cpu_runtime == DNNL_RUNTIME_OMP) return;
  fail(
      "the oneDNN that this process has loaded does not use OpenMP, so Fleet cannot set its number "
      "of threads; put a libdnnl that does first in LD_LIBRARY_PATH");
}

/// Whether oneDNN may use the threads itself.
bool needsThreads(const plan::Step &step) {
  return step.has_convolution() || (step.has_matmul() && (step.inputs(0).dtype() != plan::FLOAT32 ||
                                                          step.inputs(0).shape_size() > 2));
}

/// Whether a step can run inside the team's parallel region: it neither lets oneDNN use the threads
/// nor waits for a peer.
bool staysInTeam(const plan::Step &step) {
  if (step.has_scan()) return std::ranges::all_of(step.scan().body(), staysInTeam);
  return step.has_launch() || step.has_copy() || step.has_attention() || step.has_check_indices() ||
         step.has_merge_rows() || step.has_top_k() || step.has_tree_sample() ||
         worksAlongAxis(step) || (step.has_matmul() && !needsThreads(step));
}

Action bindCopy(const BoundStep &bound) {
  const std::span<std::byte> from = bound.inputs[0].bytes;
  std::byte *to = bound.outputs[0].bytes.data();
  const auto copy = [=](std::int64_t begin, std::int64_t end, std::byte *) {
    std::memmove(to + begin, from.data() + begin, end - begin);
  };
  // One thread is faster while the bytes fit in its own cache.
  constexpr std::size_t kLeastShared = 256 << 10;
  if (from.size() >= kLeastShared && std::abs(to - from.data()) >= std::ssize(from))
    return shareItems(bound, std::ssize(from), 0, copy);
  return [=](const Peers &) { copy(0, std::ssize(from), nullptr); };
}

void runAll(std::span<const Action> actions, const Peers &peers) {
  for (const Action &action : actions) action(peers);
}

}  // namespace

CpuExecutable::CpuExecutable(plan::Function function, Scope scope, int threads)
    : Executable(std::move(function), std::move(scope)),
      threads_(threads),
      team_(threads),
      attachments_(function_.buffers_size()) {
  x86::requireHostRuns(
      {function_.cpu(), {function_.cpu_features().begin(), function_.cpu_features().end()}});
  requireOpenMpInOneDnn();
  if (function_.has_nan_check()) nanCheck_.emplace(function_);
  for (const plan::Kernel &kernel : function_.kernels()) {
    kernels_.push_back(loader_.load(kernel.object(), kernel.name()));
  }
}

void CpuExecutable::attachVariables() {
  for (int index = 0; index < function_.buffers_size(); ++index) {
    if (!function_.buffers(index).has_variable()) continue;
    auto &[tensor, bound] = attachments_[index];
    // Assigning a tensor to a variable gives it other memory.
    if (tensor != nullptr && tensor->bytes().data() == bound.bytes().data()) continue;
    tensor = &variable(function_.buffers(index).variable());
    bound = *tensor;
    bindings_.clear();
  }
}

CpuExecutable::Binding CpuExecutable::bind(const Sizes &sizes) {
  const ArenaLayout layout = layOutArena(function_, sizes);
  if (layout.bytes > arena_.bytes().size()) {
    bindings_.clear();
    arena_ = Tensor();
    arena_ = allocateArena(sizes, layout.bytes);
  }
  if (bindings_.empty()) requireRoomForVariables(function_, sizes, layout.bytes);
  Binding binding{{.sizes = sizes}};
  for (int index = 0; index < function_.buffers_size(); ++index) {
    plan::Buffer &buffer = *function_.mutable_buffers(index);
    if (buffer.has_variable()) {
      binding.buffers.push_back(attachments_[index].bound.bytes().data());
    } else if (buffer.has_constant()) {
      binding.buffers.push_back(reinterpret_cast<std::byte *>(buffer.mutable_constant()->data()));
    } else {
      binding.buffers.push_back(arena_.bytes().data() + layout.offsets[index]);
    }
  }
  const ComputeThreads threads(
      threads_, /*forLibrary=*/false);  // oneDNN chooses its kernels by their number.
  const Steps &steps = function_.steps();
  const auto shared = std::ranges::find_if(steps, communicates);
  binding.alone = bindSteps(steps.begin(), shared, binding);
  binding.rest = bindSteps(shared, steps.end(), binding);
  return binding;
}

std::vector<Action> CpuExecutable::bindSteps(Steps::const_iterator first,
                                             Steps::const_iterator last,
                                             const Placement &placement) {
  // The check for NaNs follows values by their addresses, and so cannot see through a loop's
  // copies.
  const std::vector<Placed> steps =
      unroll(first, last, placement, nanCheck_ ? INT64_MAX : kMostUnrolled);
  std::vector<Action> actions;
  for (auto next = steps.begin(); next != steps.end();) {
    if (threads_ == 1 || !staysInTeam(*next->step)) {
      actions.push_back(bindStep(*next++));
      continue;
    }
    std::vector<Action> together;
    while (next != steps.end() && staysInTeam(*next->step)) together.push_back(bindStep(*next++));
    actions.emplace_back([this, together = std::move(together)](const Peers &peers) {
      team_.lead([&] { runAll(together, peers); });
    });
  }
  return actions;
}

Action CpuExecutable::bindStep(const Placed &placed) {
  const plan::Step &step = *placed.step;
  const Placement &binding = *placed.placement;
  if (step.has_scan()) {
    return bindScanAsLoop(step.scan(), binding, [&](const Placement &inner) -> Action {
      const Steps &body = step.scan().body();
      return std::bind_front(runAll, bindSteps(body.begin(), body.end(), inner));
    });
  }
  const BoundStep bound{.step = step,
                        .sizes = binding.sizes,
                        .inputs = binding.viewsOf(step.inputs()),
                        .outputs = binding.viewsOf(step.outputs()),
                        .scratch = scratch_,
                        .team = &team_,
                        .scope = &scope()};
  lendsThreads_ = lendsThreads_ || needsThreads(step);
  Action action = bindAction(bound, binding);
  if (track_ != nullptr) {
    action = [this, item = track_->itemOf(step, function_, bound.sizes),
              timed = std::move(action)](const Peers &peers) {
      const profile::Track::Span span(track_, item);
      timed(peers);
    };
  }
  return nanCheck_ ? nanCheck_->watch(bound, std::move(action)) : action;
}

Action CpuExecutable::bindAction(const BoundStep &bound, const Placement &placement) {
  const plan::Step &step = bound.step;
  const auto bindAll = [&](const Steps &steps) {
    return bindSteps(steps.begin(), steps.end(), placement);
  };

  switch (step.action_case()) {
    case plan::Step::kLaunch:
      return bindLaunch(bound, kernels_.at(step.launch().kernel()));
    case plan::Step::kMatmul:
    case plan::Step::kConvolution:
      return bindProduct(bound);
    case plan::Step::kAttention:
      return bindAttention(bound);
    case plan::Step::kCopy:
      return bindCopy(bound);
    case plan::Step::kBranch:
      return
          [condition = bound.inputs[0].bytes.data(), ifTrue = bindAll(step.branch().then_steps()),
           ifFalse = bindAll(step.branch().else_steps())](const Peers &peers) {
            runAll(*condition != std::byte{0} ? ifTrue : ifFalse, peers);
          };
    case plan::Step::kLoop:
      if (!runsLoops(function_, bound.sizes)) return [](const Peers &) {};
      return [condition = bound.inputs[0].bytes.data(),
              body = bindAll(step.loop().body())](const Peers &peers) {
        while (*condition != std::byte{0}) runAll(body, peers);
      };
    default:
      return worksAlongAxis(step) ? bindAlongAxis(bound) : bindOnHost(bound);
  }
}

void CpuExecutable::load(std::span<const Tensor *const> feeds, const Sizes &samples,
                         std::int64_t firstSample) {
  const Sizes sizes = withLengths(samples, feeds);
  attachVariables();
  const auto known = std::ranges::find(bindings_, sizes, &Binding::sizes);
  if (known != bindings_.end()) {
    std::rotate(known, known + 1, bindings_.end());
  } else {
    while (bindings_.size() >= mostBindings(sizes)) bindings_.erase(bindings_.begin());
    Binding binding = bind(sizes);
    bindings_.push_back(std::move(binding));
  }
  for (int index = 0; index < std::ssize(feeds); ++index) {
    const plan::Port &port = function_.feeds(index);
    if (port.unused()) continue;
    std::ranges::copy(samplesOf(*feeds[index], port, firstSample, sizes.batch),
                      bindings_.back().buffers[port.operand().buffer()]);
  }
  ranAlone_ = false;
}

void CpuExecutable::runAlone() {
  const ComputeThreads threads(threads_, lendsThreads_);
  runAll(bindings_.back().alone, {});
  ranAlone_ = true;
}

void CpuExecutable::refresh() {
  const Sizes sizes = bindings_.back().sizes;
  attachVariables();
  if (bindings_.empty()) bindings_.push_back(bind(sizes));
}

void CpuExecutable::run(const Peers &peers) {
  const ComputeThreads threads(threads_, lendsThreads_);
  if (nanCheck_) nanCheck_->begin(bindings_.back());
  if (!ranAlone_) runAll(bindings_.back().alone, peers);
  runAll(bindings_.back().rest, peers);
  if (nanCheck_) nanCheck_->end(bindings_.back());
}

Tensor CpuExecutable::fetch(int index) {
  const plan::Operand &operand = function_.fetches(index).operand();
  const View view = bindings_.back().viewOf(operand);
  Tensor result(toDType(operand.dtype()), view.shape);
  std::ranges::copy(view.bytes, result.bytes().begin());
  return result;
}

}  // namespace fleet::runtime
