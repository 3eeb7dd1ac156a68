#include "runtime/core/executable.h"

#include <fmt/ranges.h>

#include <optional>

#include "runtime/base/fail.h"
#include "runtime/base/progress.h"

namespace fleet::runtime {
namespace {

/// The entry of `Sizes::lengths` that a feed's second size gives, if it gives one.
std::optional<int> lengthOf(const plan::Operand &feed) {
  for (int dim = plan::LENGTH0; dim <= plan::LENGTH3; ++dim) {
    if (uses(feed, static_cast<plan::Dim>(dim))) return dim - plan::LENGTH0;
  }
  return std::nullopt;
}

bool fits(const Tensor &tensor, const plan::Operand &feed) {
  const Shape &shape = tensor.shape();
  if (tensor.dtype() != toDType(feed.dtype()) || std::ssize(shape) != feed.shape_size())
    return false;
  Sizes sizes{.batch = shape.empty() ? 0 : shape.front()};
  if (shape.size() > 1) sizes.lengths.fill(shape[1]);
  return std::ranges::equal(shape, feed.shape(), {}, {},
                            [&](const plan::Extent &extent) { return sizes.of(extent); });
}

std::int64_t countUnrolled(const Steps &steps, const Sizes &sizes) {
  std::int64_t count = steps.size();
  for (const plan::Step &step : steps) {
    if (step.has_scan())
      count += sizes.of(step.scan().steps()) * countUnrolled(step.scan().body(), sizes);
    if (const plan::MicroBatches &parts = step.micro_batches(); step.has_micro_batches()) {
      count += parts.count() *
               (countUnrolled(parts.forward(), sizes) + countUnrolled(parts.backward(), sizes));
    }
  }
  return count;
}

}  // namespace

Shape declaredShape(const plan::Port &feed) {
  return Sizes{.batch = -1, .lengths = {-1, -1, -1, -1}}.of(feed.operand());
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
  feeds.empty() ? noteProgress() : noteStep();
  if (std::ssize(feeds) != function_.feeds_size()) {
    fail("the program has {} inputs, but is fed {}", function_.feeds_size(), feeds.size());
  }
  const plan::Port *first = nullptr;
  std::int64_t batch = 0;
  // The feed that gave each length.
  std::array<int, std::tuple_size_v<decltype(Sizes::lengths)>> measured{};
  measured.fill(-1);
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
    if (const std::optional<int> which = lengthOf(port.operand())) {
      const std::int64_t length = tensor->shape()[1];
      if (length < 1 || length > kLongest)
        fail("input '{}' is fed {} positions, but must be padded or cut to between 1 and {}",
             port.name(), length, kLongest);
      const int other = std::exchange(measured[*which], index);
      if (other >= 0 && feeds[other]->shape()[1] != length) {
        fail("input '{}' is fed {} positions, but '{}' is fed {}", port.name(), length,
             function_.feeds(other).name(), feeds[other]->shape()[1]);
      }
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

Sizes Executable::withLengths(Sizes sizes, std::span<const Tensor *const> feeds) const {
  for (int index = 0; index < std::ssize(feeds); ++index) {
    const std::optional<int> which = lengthOf(function_.feeds(index).operand());
    if (which && feeds[index] != nullptr) sizes.lengths.at(*which) = feeds[index]->shape()[1];
  }
  return sizes;
}

const Tensor &Executable::variable(const plan::Variable &wanted) {
  if (wanted.must_exist() && scope_.find_var(wanted.name()) == nullptr) {
    fail("variable '{}' is not in the scope; run the startup program first", wanted.name());
  }
  return scope_.var(wanted.name(), toDType(wanted.dtype()),
                    Shape(wanted.shape().begin(), wanted.shape().end()));
}

std::span<const std::byte> Executable::samplesOf(const Tensor &feed, const plan::Port &port,
                                                 std::int64_t first, std::int64_t count) {
  const std::span<const std::byte> bytes = feed.bytes();
  if (bytes.empty() || !uses(port.operand(), plan::BATCH)) return bytes;
  const std::size_t perSample = bytes.size() / feed.shape().front();
  return bytes.subspan(first * perSample, count * perSample);
}

std::size_t Executable::mostBindings(const Sizes &sizes) const {
  constexpr std::int64_t kMostSteps = 1 << 19;
  return std::clamp<std::int64_t>(kMostSteps / (countUnrolled(function_.steps(), sizes) + 1), 2,
                                  128);
}

}  // namespace fleet::runtime
