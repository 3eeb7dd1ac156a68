// A function on a GPU: its variables, its arena, and the transfers of its feeds and fetches.

#include <list>
#include <ranges>

#include "runtime/base/fail.h"
#include "runtime/base/storage.h"
#include "runtime/core/arena.h"
#include "runtime/cpu/steps.h"
#include "runtime/cuda/back_end.h"
#include "runtime/cuda/collectives.h"
#include "runtime/cuda/step_sequence.h"

namespace fleet::runtime::cuda {
namespace {

/// A buffer below kSmallestShared shares no memory. A larger buffer's memory is reused only
/// kReuseDelaySteps after its last use, so that gradients of filters and small updates can run
/// beside the steps that follow them.
constexpr std::size_t kSmallestShared = std::size_t{1} << 20;
constexpr int kReuseDelaySteps = 12;

class GpuMirror final : public Mirror {
 public:
  GpuMirror(std::shared_ptr<Gpu> gpu, std::size_t bytes, std::string_view name)
      : gpu_(std::move(gpu)) {
    gpu_->enter();
    memory_ = gpu_->allocate(bytes, fmt::format("variable '{}'", name), "use a smaller model");
  }

  [[nodiscard]] std::byte *data() const { return memory_.get(); }

  void download(std::span<std::byte> host) override { move(host.data(), {data(), host.size()}); }
  void upload(std::span<const std::byte> host) override { move(data(), host); }

 private:
  void move(std::byte *to, std::span<const std::byte> from) {
    gpu_->enter();
    copy(to, from, gpu_->compute());
    synchronize(gpu_->compute());
  }

  std::shared_ptr<Gpu> gpu_;
  Memory memory_;
};

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(std::shared_ptr<Gpu> gpu, plan::Function function, Scope scope)
      : Executable(std::move(function), std::move(scope)),
        gpu_(std::move(gpu)),
        graphs_(*gpu_, function_),
        copyStream_(gpu_->makeStream()),
        uploaded_(gpu_->makeEvent()),
        hasCollective_(anyStep(function_.steps(), isCollective)),
        variables_(function_.buffers_size()),
        constants_(function_.buffers_size()) {
    for (int index = 0; index < function_.buffers_size(); ++index) {
      const plan::Buffer &buffer = function_.buffers(index);
      if (buffer.has_variable()) variables_[index].isWritten = writes(function_.steps(), index);
      if (buffer.has_constant())
        constants_[index] = gpu_->upload(std::as_bytes(std::span(buffer.constant())), "a constant");
    }
    for (Staging &staging : stagings_) staging.done = gpu_->makeEvent();
    findInputs();
  }

  ~GpuExecutable() override {
    driver().cuCtxSetCurrent(gpu_->context());
    driver().cuStreamSynchronize(gpu_->compute());
  }

  void load(std::span<const Tensor *const> feeds, const Sizes &samples,
            std::int64_t firstSample) override {
    const Sizes sizes = withLengths(samples, feeds);
    attachVariables();
    gpu_->enter();
    Staging &staging = stagings_[(steps_ + 1) % stagings_.size()];
    await(staging);
    if (staging.inputs.buffers.empty() || staging.inputs.sizes != sizes) prepare(staging, sizes);
    for (int index = 0; index < std::ssize(feeds); ++index) {
      const plan::Port &port = function_.feeds(index);
      if (port.unused()) continue;
      std::ranges::copy(samplesOf(*feeds[index], port, firstSample, sizes.batch),
                        staging.inputs.buffers[port.operand().buffer()]);
    }
  }

  void run(const Peers &peers) override {
    Staging &staging = stagings_[(steps_ + 1) % stagings_.size()];
    for (const Action &check : staging.checks) check(peers);
    gpu_->enter();
    NcclLink *link = hasCollective_ ? &NcclLink::of(gpu_, peers) : nullptr;
    failure_ = link ? link->failure() : nullptr;
    const Binding &binding = bindingFor(staging.inputs.sizes, peers, link);
    for (const MirroredVariable &each : variables_) {
      if (each.mirror) each.storage->use(*each.mirror, each.isWritten);
    }
    gpu_->enter();

    // The feeds travel while the last step may still be running.
    const std::span inputs(staging.pinned.memory.get(), staging.inputBytes);
    copy(staging.staged.memory.get(), inputs, copyStream_.get());
    cuda::order(copyStream_.get(), uploaded_, gpu_->compute());
    copy(arena_.memory.get(), {staging.staged.memory.get(), inputs.size()}, gpu_->compute());
    ++steps_;
    try {
      binding.sequence.run(peers, link);
    } catch (const Error &) {
      driver().cuEventRecord(staging.done.get(), gpu_->compute());
      throw;
    }
    for (int index = 0; index < function_.fetches_size(); ++index) {
      copy(staging.results[index].bytes.data(), binding.fetches[index].bytes, gpu_->compute());
    }
    cuda::check(driver().cuEventRecord(staging.done.get(), gpu_->compute()), "record an event");
  }

  Tensor fetch(int index) override { return fetchLater(index)(); }

  std::function<Tensor()> fetchLater(int index) override {
    return [this, index, &staging = stagings_[steps_ % stagings_.size()]] {
      gpu_->enter();
      await(staging);
      const View &view = staging.results[index];
      Tensor result(toDType(function_.fetches(index).operand().dtype()), view.shape);
      std::ranges::copy(view.bytes, result.bytes().begin());
      return result;
    };
  }

  [[nodiscard]] Workspace workspace() const override {
    return {arena_.bytes, graphs_.scratchBytes()};
  }

 private:
  struct Allocation {
    Memory memory;
    std::size_t bytes = 0;
  };

  /// The feeds and fetches of one step. Steps alternate between two of these, so that the host can
  /// fill one while the GPU uses the other.
  struct Staging {
    Allocation pinned;  ///< The inputs as they lie at the front of the arena, and then the results.
    Allocation staged;  ///< The inputs on the GPU.
    std::size_t inputBytes = 0;
    Placement inputs;
    std::vector<Action> checks;
    std::vector<View> results;
    Event done;
  };

  struct MirroredVariable {
    const Tensor *variable = nullptr;
    std::shared_ptr<Storage> storage;
    std::shared_ptr<GpuMirror> mirror;
    bool isWritten = false;
  };

  struct Binding {
    Sizes sizes;
    std::vector<std::int64_t> batches;
    StepSequence sequence;
    std::vector<View> fetches;
  };

  /// The host checks the fed indices, so that a bad batch is refused without waiting for the GPU.
  void findInputs() {
    const auto add = [&](const plan::Operand &operand) {
      if (std::ranges::count(inputs_, operand.buffer()) == 0) inputs_.push_back(operand.buffer());
    };
    for (const plan::Port &feed : function_.feeds()) {
      if (!feed.unused()) add(feed.operand());
    }
    for (const plan::Step &step : function_.steps()) {
      if (!step.has_check_indices() || std::ranges::count(inputs_, step.inputs(0).buffer()) == 0 ||
          function_.buffers(static_cast<int>(step.outputs(0).buffer())).has_variable()) {
        break;
      }
      add(step.outputs(0));
      ++hostChecks_;
    }
  }

  void await(const Staging &staging) const {
    cuda::check(driver().cuEventSynchronize(staging.done.get()), "finish a step");
    if (failure_) failure_->check();
  }

  void prepare(Staging &staging, const Sizes &sizes) {
    staging.inputs.buffers.clear();
    const auto aligned = [](std::size_t bytes) { return divideUp(bytes, kAlignment) * kAlignment; };
    const auto bytesOf = [&](std::uint32_t buffer) {
      return aligned(sizes.of(function_.buffers(static_cast<int>(buffer)).bytes()));
    };
    staging.inputBytes = 0;
    for (const std::uint32_t buffer : inputs_) staging.inputBytes += bytesOf(buffer);
    std::size_t bytes = staging.inputBytes;
    for (const plan::Port &fetch : function_.fetches()) bytes += bytesOf(fetch.operand().buffer());
    if (staging.inputBytes > staging.staged.bytes) {
      staging.staged = {gpu_->allocate(staging.inputBytes, "a batch", "lower the batch size"),
                        staging.inputBytes};
    }
    if (bytes > staging.pinned.bytes) staging.pinned = {gpu_->allocatePinned(bytes), bytes};

    Placement host{sizes, std::vector<std::byte *>(function_.buffers_size())};
    std::byte *next = staging.pinned.memory.get();
    for (const std::uint32_t buffer : inputs_)
      host.buffers[buffer] = std::exchange(next, next + bytesOf(buffer));
    staging.checks.clear();
    for (const plan::Step &step : function_.steps() | std::views::take(hostChecks_)) {
      staging.checks.push_back(bindOnHost(
          {step, sizes, host.viewsOf(step.inputs()), host.viewsOf(step.outputs()), hostScratch_}));
    }
    staging.inputs = host;
    staging.results.clear();
    for (const plan::Port &fetch : function_.fetches()) {
      const std::uint32_t buffer = fetch.operand().buffer();
      host.buffers[buffer] = std::exchange(next, next + bytesOf(buffer));
      staging.results.push_back(host.viewOf(fetch.operand()));
    }
  }

  void attachVariables() override {
    for (int index = 0; index < function_.buffers_size(); ++index) {
      MirroredVariable &each = variables_[index];
      // Assigning a tensor to a variable gives it other storage.
      if (each.variable != nullptr && Storage::of(*each.variable) == each.storage) continue;
      if (!function_.buffers(index).has_variable()) continue;
      const plan::Variable &wanted = function_.buffers(index).variable();
      const Tensor &tensor = variable(wanted);
      unbind();
      each.mirror = std::static_pointer_cast<GpuMirror>(
          Storage::of(tensor)->mirror(gpu_.get(), [&](std::size_t bytes) {
            return std::make_shared<GpuMirror>(gpu_, bytes, wanted.name());
          }));
      each.storage = Storage::of(tensor);
      each.variable = &tensor;
    }
  }

  /// Drops the first `count` bindings, by default all.
  void unbind(std::optional<std::size_t> count = {}) {
    if (bindings_.empty()) return;
    gpu_->enter();
    synchronize(gpu_->compute());
    bindings_.erase(bindings_.begin(),
                    std::next(bindings_.begin(), count.value_or(bindings_.size())));
  }

  Placement place(const Sizes &sizes) {
    const ArenaOptions packed{kAlignment, inputs_};
    const ArenaOptions loose{kAlignment, inputs_, kSmallestShared, kReuseDelaySteps};
    ArenaLayout layout = layOutArena(function_, sizes, isShortOfMemory_ ? packed : loose);
    if (layout.bytes > arena_.bytes) {
      unbind();
      arena_ = {};
      // Where memory is short, buffers are packed tightly, and steps wait for the memory that they
      // share.
      isShortOfMemory_ = isShortOfMemory_ || layout.bytes > gpu_->freeBytes() / 2;
      if (isShortOfMemory_) layout = layOutArena(function_, sizes, packed);
      arena_ = {gpu_->allocate(layout.bytes, fmt::format("a step on {} samples", sizes.batch),
                               "lower the batch size and merge gradients, use recompute or AMP"),
                layout.bytes};
    }
    Placement placement{sizes};
    for (int index = 0; index < function_.buffers_size(); ++index) {
      const MirroredVariable &each = variables_[index];
      std::byte *fixed = each.mirror ? each.mirror->data() : constants_[index].get();
      placement.buffers.push_back(fixed ? fixed : arena_.memory.get() + layout.offsets[index]);
    }
    return placement;
  }

  const Binding &bindingFor(const Sizes &sizes, const Peers &peers, NcclLink *link) {
    const auto known = std::ranges::find_if(bindings_, [&](const Binding &binding) {
      return binding.sizes == sizes && std::ranges::equal(binding.batches, peers.batches);
    });
    if (known != bindings_.end()) {
      bindings_.splice(bindings_.end(), bindings_, known);
      return bindings_.back();
    }
    if (const std::size_t most = mostBindings(sizes); bindings_.size() >= most)
      unbind(bindings_.size() + 1 - most);
    const Placement placement = place(sizes);
    std::vector<View> fetches;
    for (const plan::Port &fetch : function_.fetches())
      fetches.push_back(placement.viewOf(fetch.operand()));
    bindings_.push_back(
        {sizes,
         {peers.batches.begin(), peers.batches.end()},
         StepSequence(
             {*gpu_, graphs_, hostScratch_, scope(), placement, peers, link, function_, track_},
             function_.steps().begin() + hostChecks_, function_.steps().end()),
         std::move(fetches)});
    return bindings_.back();
  }

  std::shared_ptr<Gpu> gpu_;
  GraphBuilder graphs_;
  Stream copyStream_;
  Event uploaded_;
  bool hasCollective_;
  std::vector<MirroredVariable> variables_;  ///< Indexed by buffer.
  std::vector<Memory> constants_;            ///< Indexed by buffer.
  std::vector<std::uint32_t> inputs_;        ///< The buffers that the host fills.
  int hostChecks_ = 0;  ///< The number of leading steps, which check indices, that run on the host.
  Scratch hostScratch_;
  Allocation arena_;
  bool isShortOfMemory_ = false;
  std::list<Binding> bindings_;  ///< The binding that ran most recently is last.
  std::array<Staging, 2> stagings_;
  std::size_t steps_ = 0;
  /// Records a failure of the NCCL link that the last step used.
  std::shared_ptr<Monitor> failure_;
};

}  // namespace

std::unique_ptr<Executable> load(std::shared_ptr<Gpu> gpu, plan::Function function, Scope scope) {
  gpu->enter();
  return std::make_unique<GpuExecutable>(std::move(gpu), std::move(function), std::move(scope));
}

}  // namespace fleet::runtime::cuda
