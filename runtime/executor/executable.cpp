#include "runtime/executor/executable.h"

#include <fmt/ranges.h>

#include <cstring>

#include "runtime/cpu/steps.h"
#include "runtime/cpu/threads.h"
#include "runtime/executor/arena.h"
#include "runtime/executor/communication.h"
#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

/// How many sets of sizes stay bound.
constexpr std::size_t kMostBindings = 32;

void requireFeatures(const plan::Function &function) {
  std::map<std::string, bool> present = hostFeatures();
  std::vector<std::string> missing;
  for (const std::string &feature : function.cpu_features()) {
    if (!present[feature]) missing.push_back(feature);
  }
  if (missing.empty()) return;
  fail("the plan was compiled for a processor with {}, which this one lacks; emit it again here",
       fmt::join(missing, ", "));
}

bool fits(const Tensor &tensor, const plan::Operand &feed) {
  const Shape &shape = tensor.shape();
  if (tensor.dtype() != toDType(feed.dtype()) || std::ssize(shape) != feed.shape_size())
    return false;
  const Sizes sizes{.batch = shape.empty() ? 0 : shape.front()};
  return std::ranges::equal(shape, feed.shape(), {}, {},
                            [&](const plan::Extent &extent) { return sizes.of(extent); });
}

void runAll(std::span<const Action> actions, const Peers &peers) {
  for (const Action &action : actions) action(peers);
}

}  // namespace

Shape declaredShape(const plan::Port &feed) { return Sizes{.batch = -1}.of(feed.operand()); }

Executable::Executable(plan::Function function, Scope scope, int threads)
    : function_(std::move(function)),
      scope_(std::move(scope)),
      threads_(threads),
      team_(threads),
      attachments_(function_.buffers_size()) {
  requireFeatures(function_);
  for (const plan::Kernel &kernel : function_.kernels()) {
    kernels_.push_back(loader_.load(kernel.object(), kernel.name()));
  }
}

std::vector<const Tensor *> Executable::order(const std::map<std::string, Tensor> &feeds) const {
  std::vector<std::string> names;
  for (const plan::Port &port : function_.feeds()) names.push_back(port.name());
  std::vector<const Tensor *> ordered(names.size());
  for (const auto &[name, tensor] : feeds) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      fail("the program has no input '{}' to feed; its inputs are [{}]", name,
           fmt::join(names, ", "));
    }
    ordered[found - names.begin()] = &tensor;
  }
  return ordered;
}

std::int64_t Executable::check(std::span<const Tensor *const> feeds) {
  if (std::ssize(feeds) != function_.feeds_size()) {
    fail("the program has {} inputs, but is fed {}", function_.feeds_size(), feeds.size());
  }
  const plan::Port *first = nullptr;
  std::int64_t batch = 0;
  for (int index = 0; index < function_.feeds_size(); ++index) {
    const plan::Port &port = function_.feeds(index);
    const Tensor *tensor = feeds[index];
    if (tensor == nullptr && port.unused()) continue;
    if (tensor == nullptr || !fits(*tensor, port.operand())) {
      fail("input '{}' needs {} {}, but is {}", port.name(),
           to_string(toDType(port.operand().dtype())), to_string(declaredShape(port)),
           tensor ? fmt::format("fed {} {}", to_string(tensor->dtype()), to_string(tensor->shape()))
                  : "not fed");
    }
    if (!uses(port.operand(), plan::BATCH)) continue;
    if (first != nullptr && tensor->shape().front() != batch) {
      fail("input '{}' is fed {} samples, but '{}' is fed {}", port.name(), tensor->shape().front(),
           first->name(), batch);
    }
    first = &port;
    batch = tensor->shape().front();
  }
  attachVariables();
  return batch;
}

void Executable::attachVariables() {
  for (int index = 0; index < function_.buffers_size(); ++index) {
    if (!function_.buffers(index).has_variable()) continue;
    auto &[variable, bound] = attachments_[index];
    // Assigning a tensor to a variable gives it other memory.
    if (variable != nullptr && variable->bytes().data() == bound.bytes().data()) continue;
    const plan::Variable &wanted = function_.buffers(index).variable();
    if (wanted.must_exist() && scope_.find_var(wanted.name()) == nullptr) {
      fail("variable '{}' is not in the scope; run the startup program first", wanted.name());
    }
    variable = &scope_.var(wanted.name(), toDType(wanted.dtype()),
                           Shape(wanted.shape().begin(), wanted.shape().end()));
    bound = *variable;
    bindings_.clear();
  }
}

View Executable::viewOf(const plan::Operand &operand, const Binding &binding) {
  Shape shape = binding.sizes.of(operand);
  std::size_t bytes = elementBytes(operand.dtype());
  for (const std::int64_t extent : shape) bytes *= extent;
  return {{binding.buffers[operand.buffer()] + operand.offset(), bytes}, std::move(shape)};
}

Executable::Binding Executable::bind(const Sizes &sizes) {
  attachVariables();
  const ArenaLayout layout = layOutArena(function_, sizes);
  if (layout.bytes > arena_.bytes().size()) {
    bindings_.clear();
    arena_ = Tensor();
    arena_ = Tensor(DType::Bool, {static_cast<std::int64_t>(layout.bytes)});
  }
  Binding binding{.sizes = sizes};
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
  const ComputeThreads threads(threads_);  // oneDNN chooses its kernels by their number.
  const Steps &steps = function_.steps();
  const auto shared = std::ranges::find_if(steps, communicates);
  binding.alone = bindSteps(steps.begin(), shared, binding);
  binding.rest = bindSteps(shared, steps.end(), binding);
  return binding;
}

std::vector<Action> Executable::bindSteps(Steps::const_iterator next, Steps::const_iterator end,
                                          const Binding &binding) {
  std::vector<Action> actions;
  while (next != end) {
    if (!next->has_launch() || partsOf(next->launch(), binding.sizes, threads_) == 1) {
      actions.push_back(bindStep(*next++, binding));
      continue;
    }
    // The team stays together until a step needs the threads for itself, or may wait or throw.
    std::vector<Action> stretch;
    while (next != end && (next->has_launch() || next->has_copy())) {
      stretch.push_back(bindStep(*next++, binding));
    }
    actions.emplace_back([this, stretch = std::move(stretch)](const Peers &peers) {
      team_.lead([&] { runAll(stretch, peers); });
    });
  }
  return actions;
}

Action Executable::bindStep(const plan::Step &step, const Binding &binding) {
  BoundStep bound{.step = step, .sizes = binding.sizes, .scratch = scratch_, .threads = threads_};
  for (const plan::Operand &input : step.inputs()) bound.inputs.push_back(viewOf(input, binding));
  for (const plan::Operand &output : step.outputs())
    bound.outputs.push_back(viewOf(output, binding));

  const auto bindAll = [&](const Steps &steps) {
    return bindSteps(steps.begin(), steps.end(), binding);
  };

  switch (step.action_case()) {
    case plan::Step::kLaunch:
      return bindLaunch(bound, kernels_.at(step.launch().kernel()), team_);
    case plan::Step::kMatmul:
      return bindMatmul(bound);
    case plan::Step::kConvolution:
      return bindConvolution(bound);
    case plan::Step::kCheckIndices:
      return bindCheckIndices(bound);
    case plan::Step::kMergeRows:
      return bindMergeRows(bound);
    case plan::Step::kTopK:
      return bindTopK(bound);
    case plan::Step::kCopy:
      return [from = bound.inputs[0].bytes, to = bound.outputs[0].bytes](const Peers &) {
        std::memmove(to.data(), from.data(), from.size());
      };
    case plan::Step::kBranch:
      return
          [condition = bound.inputs[0].bytes.data(), ifTrue = bindAll(step.branch().then_steps()),
           ifFalse = bindAll(step.branch().else_steps())](const Peers &peers) {
            runAll(*condition != std::byte{0} ? ifTrue : ifFalse, peers);
          };
    default:
      return bindCommunication(bound);
  }
}

void Executable::load(std::span<const Tensor *const> feeds, const Sizes &sizes,
                      std::int64_t firstSample) {
  const auto known = std::ranges::find(bindings_, sizes, &Binding::sizes);
  if (known != bindings_.end()) {
    std::rotate(known, known + 1, bindings_.end());
  } else {
    if (bindings_.size() == kMostBindings) bindings_.erase(bindings_.begin());
    Binding binding = bind(sizes);
    bindings_.push_back(std::move(binding));
  }
  for (int index = 0; index < std::ssize(feeds); ++index) {
    const plan::Port &port = function_.feeds(index);
    if (port.unused()) continue;
    std::span<const std::byte> bytes = feeds[index]->bytes();
    if (!bytes.empty() && uses(port.operand(), plan::BATCH)) {
      const std::size_t perSample = bytes.size() / feeds[index]->shape().front();
      bytes = bytes.subspan(firstSample * perSample, sizes.batch * perSample);
    }
    std::ranges::copy(bytes, bindings_.back().buffers[port.operand().buffer()]);
  }
  ranAlone_ = false;
}

void Executable::runAlone() {
  const ComputeThreads threads(threads_);
  runAll(bindings_.back().alone, {});
  ranAlone_ = true;
}

void Executable::refresh() {
  const Sizes sizes = bindings_.back().sizes;
  attachVariables();
  if (bindings_.empty()) bindings_.push_back(bind(sizes));
}

void Executable::run(const Peers &peers) {
  const ComputeThreads threads(threads_);
  if (!ranAlone_) runAll(bindings_.back().alone, peers);
  runAll(bindings_.back().rest, peers);
}

Tensor Executable::fetch(int index) const {
  const plan::Operand &operand = function_.fetches(index).operand();
  const View view = viewOf(operand, bindings_.back());
  Tensor result(toDType(operand.dtype()), view.shape);
  std::ranges::copy(view.bytes, result.bytes().begin());
  return result;
}

}  // namespace fleet::runtime
