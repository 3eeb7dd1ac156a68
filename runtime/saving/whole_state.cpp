#include "runtime/saving/whole_state.h"

namespace fleet::runtime {
namespace {

using Verb = Shelf::Verb;

/// The number of a part's first row, where its holder counts its own from 0.
std::int64_t firstRowOf(const plan::Holding &part) {
  return isHashed(part) ? 0 : part.first() / widthOf(part);
}

/// Calls `visit` with the first of a holding's elements that lie in `window`, and their bytes.
void forOverlap(const plan::Holding &part, std::int64_t first, const Tensor &window,
                const auto &visit) {
  const std::int64_t begin = std::max(first, part.first());
  const std::int64_t end = std::min(first + window.numel(), part.first() + part.count());
  const std::size_t size = size_of(window.dtype());
  if (begin < end)
    visit(std::array{begin - part.first(), end - begin},
          window.bytes().subspan((begin - first) * size, (end - begin) * size));
}

void requireSize(const std::string &answer, std::size_t bytes, const plan::Holding &part) {
  if (answer.size() != bytes) fail("'{}' has another shape where it is held", part.name());
}

}  // namespace

WholeState::WholeState(const plan::Holdings &holdings, ProcessId self, Scope scope, Shelf &shelf,
                       Client *client)
    : self_(self), scope_(std::move(scope)), shelf_(shelf), client_(client) {
  for (const plan::Holding &part : holdings) {
    const bool isOwn =
        self.server ? part.has_server() && part.server() == self.index : !part.has_server();
    if (isGeoState(part) || (!isOwn && client == nullptr)) continue;
    plan::Holdings &parts = parts_[part.name()];
    if (parts.empty()) variables_.push_back(part);
    parts.push_back(part);
  }
}

std::string WholeState::ask(const plan::Holding &part, Verb verb, Ids ids,
                            std::span<const std::byte> data) {
  if (self_.server || !part.has_server())
    return shelf_.serve(scope_, {verb, part.local(), part.table(), ids, data}, SIZE_MAX);
  const std::array more = {protocol::bytesOf(verb), protocol::bytesOf(part.table()), data};
  Message reply;
  client_->awaitReply(
      part.server(), client_->ask(part.server(), protocol::kShelf, part.local(), ids, more), reply);
  return std::move(reply.parts.at(1));
}

bool WholeState::hasAnyOf(const std::string &name, std::int64_t first, std::int64_t count) const {
  return std::ranges::any_of(parts_.at(name), [&](const plan::Holding &part) {
    return first < part.first() + part.count() && part.first() < first + count;
  });
}

void WholeState::read(const std::string &name, std::int64_t first, const Tensor &part) {
  for (const plan::Holding &held : parts_.at(name)) {
    forOverlap(held, first, part, [&](Ids range, std::span<std::byte> bytes) {
      const std::string answer = ask(held, Verb::ReadElements, range);
      requireSize(answer, bytes.size(), held);
      std::ranges::copy(protocol::bytesOf(answer), bytes.begin());
    });
  }
}

void WholeState::write(const std::string &name, std::int64_t first, const Tensor &part) {
  for (const plan::Holding &held : parts_.at(name)) {
    forOverlap(held, first, part, [&](Ids range, std::span<std::byte> bytes) {
      std::ignore = ask(held, Verb::WriteElements, range.first(1), bytes);
    });
  }
}

void WholeState::set(const std::string &name, const Tensor &value) {
  const std::int64_t rank = self_.index;
  for (const plan::Holding &held : parts_.at(name)) {
    forOverlap(held, 0, value, [&](Ids /*range*/, std::span<std::byte> bytes) {
      std::ignore = ask(held, Verb::Set, {&rank, 1}, bytes);
    });
  }
}

void WholeState::forRows(const std::string &name, Ids ids,
                         const std::function<void(const plan::Holding &,
                                                  const std::vector<std::size_t> &, Ids)> &visit) {
  for (const plan::Holding &part : parts_.at(name)) {
    std::vector<std::size_t> positions;
    std::vector<std::int64_t> own;
    for (std::size_t i = 0; i < ids.size(); ++i) {
      if (!hasRow(part, ids[i])) continue;
      positions.push_back(i);
      own.push_back(ids[i] - firstRowOf(part));
    }
    if (!own.empty()) visit(part, positions, own);
  }
}

Tensor WholeState::readRows(const std::string &name, Ids ids) {
  const Tensor rows(DType::Float32, {std::ssize(ids), widthOf(parts_.at(name)[0])});
  const std::size_t bytes = rows.shape()[1] * sizeof(float);
  forRows(name, ids,
          [&](const plan::Holding &part, const std::vector<std::size_t> &positions, Ids own) {
            const std::string answer = ask(part, Verb::ReadRows, own);
            requireSize(answer, own.size() * bytes, part);
            for (std::size_t i = 0; i < own.size(); ++i)
              std::memcpy(&rows.bytes()[positions[i] * bytes], &answer[i * bytes], bytes);
          });
  return rows;
}

void WholeState::writeRows(const std::string &name, Ids ids, const Tensor &rows) {
  const std::size_t bytes = rows.shape()[1] * sizeof(float);
  forRows(name, ids,
          [&](const plan::Holding &part, const std::vector<std::size_t> &positions, Ids own) {
            std::vector<std::byte> data(own.size() * bytes);
            for (std::size_t i = 0; i < own.size(); ++i)
              std::memcpy(&data[i * bytes], &rows.bytes()[positions[i] * bytes], bytes);
            const auto size =
                protocol::valueOf<std::int64_t>({"", {ask(part, Verb::WriteRows, own, data)}}, 0);
            const auto given = given_.find(&part);
            if (given == given_.end()) return;
            given->second += std::ssize(own);
            if (given->second > size)
              fail("only {} rows of '{}' are distinct and fit its max_bytes in one process", size,
                   name);
          });
}

std::vector<std::int64_t> WholeState::tell(const std::string &name, Verb verb) {
  std::vector<std::int64_t> all;
  for (const plan::Holding &part : parts_.at(name)) {
    if (verb == Verb::Clear) given_[&part] = 0;
    const Message answer{"", {ask(part, verb)}};
    for (const std::int64_t id : protocol::partOf<std::int64_t>(answer, 0))
      all.push_back(id + firstRowOf(part));
  }
  std::ranges::sort(all);
  return all;
}

}  // namespace fleet::runtime
