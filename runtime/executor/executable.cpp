#include "runtime/executor/executable.h"

#include <fmt/ranges.h>

#include "runtime/fail.h"

namespace fleet::runtime {
namespace {

bool fits(const Tensor &tensor, const plan::Operand &feed) {
  const Shape &shape = tensor.shape();
  if (tensor.dtype() != toDType(feed.dtype()) || std::ssize(shape) != feed.shape_size())
    return false;
  const Sizes sizes{.batch = shape.empty() ? 0 : shape.front()};
  return std::ranges::equal(shape, feed.shape(), {}, {},
                            [&](const plan::Extent &extent) { return sizes.of(extent); });
}

}  // namespace

Shape declaredShape(const plan::Port &feed) { return Sizes{.batch = -1}.of(feed.operand()); }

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

}  // namespace fleet::runtime
