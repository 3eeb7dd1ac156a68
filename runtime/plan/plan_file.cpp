#include "runtime/plan/plan_file.h"

#include <algorithm>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/base/sealed.h"
#include "runtime/plan/mesh.h"

namespace fleet::runtime {
namespace {

constexpr Seal kSeal{"plan", 4};

/// Whether a function has the buffers, kernels and dimensions that it refers to.
class References {
 public:
  explicit References(const plan::Function &function) : function_(function) {}

  [[nodiscard]] bool hold() const {
    return std::ranges::all_of(function_.buffers(), isKnown, &plan::Buffer::bytes) &&
           all(function_.steps()) && all(function_.feeds()) && all(function_.fetches()) &&
           all(function_.conditions());
  }

 private:
  template <typename T>
  [[nodiscard]] bool all(const google::protobuf::RepeatedPtrField<T> &parts) const {
    return std::ranges::all_of(parts, [this](const T &part) { return holds(part); });
  }

  [[nodiscard]] bool has(std::int64_t buffer) const { return buffer < function_.buffers_size(); }

  static bool isKnown(const plan::Extent &extent) {
    return std::ranges::all_of(extent.terms(), [](const plan::Extent::Term &term) {
      constexpr int kMostDims = 1 << 18;
      const auto isDerived = [](const plan::Extent::Derived &derived) {
        return derived.divisor() >= 0 && isKnown(derived.first()) && isKnown(derived.second());
      };
      return std::ranges::all_of(term.dims(),
                                 [](int dim) { return dim >= 0 && dim < kMostDims; }) &&
             std::ranges::all_of(term.derived(), isDerived);
    });
  }
  static bool holds(const plan::Condition &condition) {
    return isKnown(condition.size()) && isKnown(condition.bound());
  }
  [[nodiscard]] bool holds(const plan::Operand &operand) const {
    return has(operand.buffer()) && std::ranges::all_of(operand.shape(), isKnown);
  }
  [[nodiscard]] bool holds(const plan::Port &port) const { return holds(port.operand()); }
  [[nodiscard]] bool holds(const plan::Scan::Carry &carry) const {
    return has(carry.before()) && has(carry.after()) && holds(carry.initial()) &&
           holds(carry.result()) && holds(carry.spare());
  }
  [[nodiscard]] bool holds(const plan::Scan::Slice &slice) const {
    return has(slice.window()) && holds(slice.whole());
  }
  [[nodiscard]] bool holds(const plan::Step &step) const {
    const std::int64_t kernel = step.launch().kernel();
    return (!step.has_launch() || kernel < function_.kernels_size()) && all(step.inputs()) &&
           all(step.outputs()) && all(step.branch().then_steps()) &&
           all(step.branch().else_steps()) && all(step.scan().carries()) &&
           all(step.scan().slices()) && all(step.scan().body()) && all(step.loop().body()) &&
           (!step.has_loop() || !step.inputs().empty()) && !step.has_call() &&
           (!step.has_micro_batches() || holds(step.micro_batches()));
  }
  [[nodiscard]] bool holds(const plan::MicroBatches &parts) const {
    constexpr std::int64_t kMostParts = 4096;
    return parts.in_flight() >= 1 && parts.in_flight() <= parts.count() &&
           parts.count() <= kMostParts && parts.first_buffer() <= parts.end_buffer() &&
           has(std::int64_t{parts.end_buffer()} - 1) && all(parts.slices()) && all(parts.kept()) &&
           all(parts.forward()) && all(parts.backward());
  }

  const plan::Function &function_;
};

void refuseCalls(const google::protobuf::RepeatedPtrField<plan::Step> &steps) {
  for (const plan::Step &step : steps) {
    if (step.has_call())
      fail(
          "{}: a plan cannot be saved while it calls a function of this process, as py_func and "
          "Print do",
          step.source());
    for (const auto *inner :
         {&step.branch().then_steps(), &step.branch().else_steps(), &step.scan().body(),
          &step.loop().body(), &step.micro_batches().forward(), &step.micro_batches().backward()})
      refuseCalls(*inner);
  }
}

bool isWhole(const plan::Plan &plan) {
  const auto isWholeRole = [](const plan::Role &role) {
    const auto holds = [](const plan::Function &function) { return References(function).hold(); };
    const plan::AsyncFunctions &async = role.async();
    return holds(role.startup()) && holds(role.main()) && holds(async.reply()) &&
           holds(async.exchange()) && std::ranges::all_of(async.on_reply(), holds);
  };
  const plan::Job &job = plan.job();
  if (job.has_async() && plan.trainer().async().on_reply_size() != job.servers()) return false;
  if (!isValidMesh(job) ||
      (job.has_mesh() &&
       (plan.later_stages_size() != sizeOfAxis(job.mesh(), plan::kStagesAxis) - 1 ||
        !std::ranges::all_of(plan.holdings(), plan::hasValidCuts))))
    return false;
  return std::ranges::all_of(plan.later_stages(), isWholeRole) &&
         plan.servers_size() == job.servers() && isWholeRole(plan.trainer()) &&
         std::ranges::all_of(plan.servers(), isWholeRole) && References(plan.test()).hold();
}

}  // namespace

void savePlan(const plan::Plan &plan, const std::filesystem::path &path) {
  refuseCalls(plan.trainer().main().steps());
  for (const plan::Role &stage : plan.later_stages()) refuseCalls(stage.main().steps());
  refuseCalls(plan.test().steps());
  writeFile(path, kSeal.close(plan.SerializeAsString()));
}

plan::Plan loadPlan(const std::filesystem::path &path) {
  const std::string contents = readFile(path);
  std::string_view message;
  try {
    message = kSeal.open(contents, path.string());
  } catch (const Error &error) {
    fail("{}; 'fleet-train --emit_plan' writes one", error.what());
  }
  plan::Plan plan;
  if (!plan.ParseFromArray(message.data(), static_cast<int>(message.size())))
    fail("{} is damaged: it does not hold a plan", path.string());
  if (!isWhole(plan)) fail("{} is damaged: it refers to a part that it lacks", path.string());
  return plan;
}

}  // namespace fleet::runtime
