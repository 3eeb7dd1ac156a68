#include "runtime/core/host_functions.h"

#include <deque>
#include <mutex>

namespace fleet::runtime {
namespace {

struct HostFunctions {
  /// Never destroyed, since a function may belong to an interpreter that has ended by then.
  static HostFunctions &get() {
    static auto *const all = new HostFunctions();
    return *all;
  }

  std::mutex mutex;
  std::deque<HostFunction> functions;
};

std::vector<Tensor> zerosLike(const Operands &operands, const std::vector<View> &views) {
  std::vector<Tensor> tensors;
  for (int index = 0; index < operands.size(); ++index) {
    const Tensor &tensor =
        tensors.emplace_back(toDType(operands[index].dtype()), views[index].shape);
    std::ranges::fill(tensor.bytes(), std::byte{0});
  }
  return tensors;
}

}  // namespace

std::int64_t addHostFunction(HostFunction function) {
  HostFunctions &all = HostFunctions::get();
  const std::scoped_lock lock(all.mutex);
  all.functions.push_back(std::move(function));
  return std::ssize(all.functions) - 1;
}

Action bindCall(const BoundStep &bound) {
  HostFunctions &all = HostFunctions::get();
  const std::scoped_lock lock(all.mutex);
  const std::int64_t number = bound.step.call().function();
  if (number < 0 || number >= std::ssize(all.functions))
    fail("{}: the program calls a function of another process", bound.step.source());
  const bool isEmpty =
      std::ranges::any_of(bound.inputs, [](const View &input) { return input.bytes.empty(); });
  // The function gets copies, which it may keep.
  return [bound, isEmpty, &function = all.functions[number]](const Peers &) {
    const std::vector<Tensor> inputs = zerosLike(bound.step.inputs(), bound.inputs);
    const std::vector<Tensor> results = zerosLike(bound.step.outputs(), bound.outputs);
    for (std::size_t index = 0; index < inputs.size(); ++index)
      std::ranges::copy(bound.inputs[index].bytes, inputs[index].bytes().begin());
    if (!isEmpty) function(inputs, results);
    for (std::size_t index = 0; index < results.size(); ++index)
      std::ranges::copy(results[index].bytes(), bound.outputs[index].bytes.begin());
  };
}

}  // namespace fleet::runtime
