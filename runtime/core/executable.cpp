#include "runtime/core/executable.h"

#include <fmt/ranges.h>

#include <optional>

#include "runtime/base/fail.h"
#include "runtime/base/progress.h"

namespace fleet::runtime {
namespace {

bool fits(const Tensor &tensor, const plan::Port &feed) {
  const auto allows = [](const plan::Extent &declared, std::int64_t size) {
    return declared.terms().empty()
               ? size == 0
               : !declared.terms(0).dims().empty() || declared.terms(0).factor() == size;
  };
  return tensor.dtype() == toDType(feed.operand().dtype()) &&
         std::ranges::equal(feed.operand().shape(), tensor.shape(), allows);
}

/// The first condition that the sizes do not meet. Null if they meet all.
const plan::Condition *findUnmet(const plan::Function &function, const Sizes &sizes) {
  for (const plan::Condition &condition : function.conditions()) {
    const std::int64_t excess = sizes.of(condition.size()) - sizes.of(condition.bound());
    if (excess < 0 || (excess > 0 && condition.equals())) return &condition;
  }
  return nullptr;
}

/// Sizes that a step without samples can take. Its feeds' own mean nothing.
std::optional<Sizes> findEmptySizes(const plan::Function &function, Sizes sizes) {
  // A size may have to equal a number, or to be a multiple of one.
  std::vector<std::int64_t> candidates;
  for (const plan::Condition &condition : function.conditions()) {
    for (const plan::Extent &side : {condition.size(), condition.bound()})
      candidates.push_back(std::max<std::int64_t>(Sizes().of(side), 1));
  }
  constexpr std::int64_t kLargestTried = 4096;
  for (std::int64_t size = 1; size <= kLargestTried; ++size) candidates.push_back(size);
  for (const std::int64_t size : candidates) {
    sizes.open = OpenSizes(size);
    if (findUnmet(function, sizes) == nullptr) return sizes;
  }
  return std::nullopt;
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
  return Sizes{.batch = -1, .open = OpenSizes(-1)}.of(feed.operand());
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
  // Each open size, and the feed that gave it.
  std::map<plan::Dim, std::pair<std::int64_t, const plan::Port *>> measured;
  for (int index = 0; index < function_.feeds_size(); ++index) {
    const plan::Port &port = function_.feeds(index);
    const Tensor *tensor = feeds[index];
    if (tensor == nullptr && port.unused()) continue;
    if (tensor == nullptr || !fits(*tensor, port)) {
      fail("input '{}' needs {} {}, but is {}", port.name(),
           to_string(toDType(port.operand().dtype())), to_string(declaredShape(port)),
           tensor ? fmt::format("fed {} {}", to_string(tensor->dtype()), to_string(tensor->shape()))
                  : "not fed");
    }
    for (int dim = 0; dim < port.operand().shape_size(); ++dim) {
      const std::optional<plan::Dim> which = openSizeOf(port.operand().shape(dim));
      if (!which) continue;
      const std::int64_t length = tensor->shape()[dim];
      if (length < 1 || length > kLongest)
        fail("input '{}' is fed {} positions, but must be padded or cut to between 1 and {}",
             port.name(), length, kLongest);
      const auto [known, other] = measured.try_emplace(*which, length, &port).first->second;
      if (known != length) {
        fail("input '{}' is fed {} positions, but '{}' is fed {}", port.name(), length,
             other->name(), known);
      }
    }
    if (!uses(port.operand(), plan::BATCH)) continue;
    if (first != nullptr && tensor->shape().front() != batch) {
      fail("input '{}' is fed {} samples, but '{}' is fed {}{}", port.name(),
           tensor->shape().front(), first->name(), batch,
           std::min(batch, tensor->shape().front()) == 1
               ? "; if all samples share an input, declare it with batched=False"
               : "");
    }
    first = &port;
    batch = tensor->shape().front();
  }
  attachVariables();
  return batch;
}

Sizes Executable::withLengths(Sizes sizes, std::span<const Tensor *const> feeds) const {
  for (int index = 0; index < std::ssize(feeds); ++index) {
    const plan::Operand &feed = function_.feeds(index).operand();
    for (int dim = 0; feeds[index] != nullptr && dim < feed.shape_size(); ++dim) {
      if (const std::optional<plan::Dim> which = openSizeOf(feed.shape(dim)))
        sizes.open.set(*which, feeds[index]->shape()[dim]);
    }
  }
  const plan::Condition *unmet = findUnmet(function_, sizes);
  if (unmet == nullptr) return sizes;
  const auto hasOwnSizes = [](const plan::Port &feed) {
    return !uses(feed.operand(), plan::BATCH) &&
           std::ranges::any_of(feed.operand().shape(), [](const plan::Extent &size) {
             return openSizeOf(size).has_value();
           });
  };
  if (sizes.batch == 0 && std::ranges::none_of(function_.feeds(), hasOwnSizes)) {
    if (const std::optional<Sizes> empty = findEmptySizes(function_, sizes)) return *empty;
  }
  std::vector<std::string> fed;
  for (int index = 0; index < std::ssize(feeds); ++index) {
    if (feeds[index] != nullptr)
      fed.push_back(
          fmt::format("'{}' {}", function_.feeds(index).name(), to_string(feeds[index]->shape())));
  }
  fail("{}{}the layer needs {}, but these sizes are {} and {}; the inputs are {}", unmet->source(),
       unmet->source().empty() ? "" : ": ", unmet->spelled(), sizes.of(unmet->size()),
       sizes.of(unmet->bound()), fmt::join(fed, ", "));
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
