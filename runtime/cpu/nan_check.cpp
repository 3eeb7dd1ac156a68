#include "runtime/cpu/nan_check.h"

#include <algorithm>

#include "runtime/communication/communication.h"
#include "runtime/profile/steps.h"

namespace fleet::runtime {
namespace {

/// The first NaN, or else the first infinity, and which it is.
template <typename Bits>
std::pair<const std::byte *, bool> findFault(std::span<const std::byte> bytes, Bits infinity) {
  const std::span values(reinterpret_cast<const Bits *>(bytes.data()), bytes.size() / sizeof(Bits));
  const auto magnitude = [](Bits bits) {
    return static_cast<Bits>(static_cast<Bits>(bits << 1) >> 1);
  };
  Bits largest = 0;
  for (const Bits bits : values) largest = std::max(largest, magnitude(bits));
  if (largest < infinity) return {nullptr, false};
  return {reinterpret_cast<const std::byte *>(&*std::ranges::find(values, largest, magnitude)),
          largest > infinity};
}

std::string describe(const plan::Step &step, const plan::Function &function) {
  return fmt::format("the op '{}'{}{}", profile::nameOf(step, function),
                     step.source().empty() ? "" : " at ", step.source());
}

std::shared_ptr<const std::string> originOf(std::string text) {
  return std::make_shared<const std::string>(std::move(text));
}

std::span<const std::byte> bytesOf(const Placement &placement, int buffer,
                                   const plan::Function &function) {
  return {placement.buffers[buffer],
          static_cast<std::size_t>(placement.sizes.of(function.buffers(buffer).bytes()))};
}

}  // namespace

NanCheck::Origin NanCheck::originAt(const std::byte *address) const {
  const auto after = origins_.upper_bound(address);
  return after == origins_.begin() ? nullptr : std::prev(after)->second;
}

void NanCheck::assign(std::span<const std::byte> bytes, const Origin &origin) {
  if (bytes.empty()) return;
  const std::byte *end = bytes.data() + bytes.size();
  origins_[end] = originAt(end);
  origins_.erase(origins_.lower_bound(bytes.data()), origins_.find(end));
  origins_[bytes.data()] = origin;
}

std::optional<NanCheck::Fault> NanCheck::inspect(std::span<const std::byte> bytes,
                                                 plan::DType dtype) const {
  std::pair<const std::byte *, bool> found;
  if (dtype == plan::FLOAT32) found = findFault<std::uint32_t>(bytes, 0x7f800000);
  if (dtype == plan::BFLOAT16) found = findFault<std::uint16_t>(bytes, 0x7f80);
  if (dtype == plan::FLOAT16) found = findFault<std::uint16_t>(bytes, 0x7c00);
  if (found.first == nullptr) return std::nullopt;
  return Fault{originAt(found.first), found.second};
}

void NanCheck::report(const std::optional<Fault> &fault, std::string_view where) {
  if (fault && fault->origin)
    fail("{} has {}, which comes from {}", where, fault->isNan ? "a NaN" : "an infinity",
         *fault->origin);
}

Action NanCheck::watch(const BoundStep &bound, Action action) {
  const plan::Step &step = bound.step;
  if (directsSteps(step) || step.has_await()) return action;
  const Origin own = communicates(step) ? nullptr : originOf(describe(step, function_));
  const bool leaves = step.has_store() || (step.has_send() && !function_.nan_check().overflows());
  return [this, &step, bound, own, leaves, action = std::move(action)](const Peers &peers) {
    std::optional<Fault> worst;
    for (int index = 0; index < step.inputs_size(); ++index) {
      const std::optional<Fault> fault =
          inspect(bound.inputs[index].bytes, step.inputs(index).dtype());
      if (fault && (!worst || (fault->isNan && !worst->isNan))) worst = fault;
    }
    if (leaves) report(worst, step.has_store() ? "a row of " + step.store().table() : "a gradient");
    action(peers);
    for (const View &output : bound.outputs) assign(output.bytes, worst ? worst->origin : own);
  };
}

void NanCheck::begin(const Placement &placement) {
  for (int index = 0; index < function_.buffers_size(); ++index) {
    const plan::Buffer &buffer = function_.buffers(index);
    if ((!buffer.has_variable() && !buffer.has_constant()) || originAt(placement.buffers[index]))
      continue;
    assign(bytesOf(placement, index, function_),
           originOf(buffer.has_constant() ? "a constant"
                                          : fmt::format("the value that '{}' had before the step",
                                                        buffer.variable().name())));
  }
  for (const plan::Port &feed : function_.feeds()) {
    if (!feed.unused())
      assign(placement.viewOf(feed.operand()).bytes, originOf("the input '" + feed.name() + "'"));
  }
}

void NanCheck::end(const Placement &placement) const {
  // The mean of no samples is NaN.
  for (const plan::Port &fetch : function_.fetches()) {
    if (placement.sizes.globalBatch > 0)
      report(inspect(placement.viewOf(fetch.operand()).bytes, fetch.operand().dtype()),
             "'" + fetch.name() + "'");
  }
  for (int index = 0; index < function_.buffers_size(); ++index) {
    const std::string &name = function_.buffers(index).variable().name();
    if (std::ranges::count(function_.nan_check().parameters(), name) > 0)
      report(inspect(bytesOf(placement, index, function_), plan::FLOAT32),
             "parameter '" + name + "'");
  }
}

}  // namespace fleet::runtime
