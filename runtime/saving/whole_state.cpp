#include "runtime/saving/whole_state.h"

namespace fleet::runtime {
namespace {

protocol::VariableRequest &variableRequestOf(MessageView &message) {
  return *message.header.mutable_request()->mutable_variable();
}

/// The number of a part's first row, where its holder counts its own from 0.
std::int64_t firstRowOf(const plan::Holding &part) {
  return isHashed(part) ? 0 : part.first() / widthOf(part);
}

/// Calls `visit` with the first of a holding's elements that lie in `window`, their number and
/// their bytes.
void forOverlap(const plan::Holding &part, std::int64_t first, const Tensor &window,
                const auto &visit) {
  const std::int64_t begin = std::max(first, part.first());
  const std::int64_t end = std::min(first + window.numel(), part.first() + part.count());
  const std::size_t size = size_of(window.dtype());
  if (begin < end)
    visit(begin - part.first(), end - begin,
          window.bytes().subspan((begin - first) * size, (end - begin) * size));
}

std::span<const std::byte> valuesOf(const Message &reply, std::size_t bytes,
                                    const plan::Holding &part) {
  const std::span values = arrayOf<std::byte>(reply, reply.header.reply().values_part(), "values");
  if (values.size() != bytes) fail("'{}' has another shape where it is held", part.name());
  return values;
}

}  // namespace

WholeState::WholeState(const plan::Holdings &holdings, ProcessId self, Scope scope,
                       VariableStore &store, ServerClient *client)
    : self_(self), scope_(std::move(scope)), store_(store), client_(client) {
  for (const plan::Holding &part : holdings) {
    const bool isOwn =
        self.server ? part.has_server() && part.server() == self.index : !part.has_server();
    if (isGeoState(part) || (!isOwn && client == nullptr)) continue;
    plan::Holdings &parts = parts_[part.name()];
    if (parts.empty()) variables_.push_back(part);
    parts.push_back(part);
  }
}

Message WholeState::call(const plan::Holding &part, MessageView &request) {
  variableRequestOf(request).set_name(part.local());
  variableRequestOf(request).set_table(part.table());
  if (self_.server || !part.has_server()) return store_.serve(scope_, request, SIZE_MAX);
  return client_->call(part.server(), request);
}

bool WholeState::hasAnyOf(const std::string &name, std::int64_t first, std::int64_t count) const {
  return std::ranges::any_of(parts_.at(name), [&](const plan::Holding &part) {
    return first < part.first() + part.count() && part.first() < first + count;
  });
}

void WholeState::read(const std::string &name, std::int64_t first, const Tensor &part) {
  for (const plan::Holding &held : parts_.at(name)) {
    forOverlap(held, first, part, [&](std::int64_t begin, std::int64_t count, auto bytes) {
      MessageView request;
      auto &read = *variableRequestOf(request).mutable_read_elements();
      read.set_first(begin);
      read.set_count(count);
      const Message reply = call(held, request);
      std::ranges::copy(valuesOf(reply, bytes.size(), held), bytes.begin());
    });
  }
}

void WholeState::write(const std::string &name, std::int64_t first, const Tensor &part) {
  for (const plan::Holding &held : parts_.at(name)) {
    forOverlap(held, first, part, [&](std::int64_t begin, std::int64_t /*count*/, auto bytes) {
      MessageView request;
      auto &write = *variableRequestOf(request).mutable_write_elements();
      write.set_first(begin);
      write.set_values_part(request.attach(bytes));
      call(held, request);
    });
  }
}

void WholeState::assign(const std::string &name, const Tensor &value) {
  for (const plan::Holding &held : parts_.at(name)) {
    forOverlap(held, 0, value, [&](std::int64_t /*begin*/, std::int64_t /*count*/, auto bytes) {
      MessageView request;
      auto &assignment = *variableRequestOf(request).mutable_assign();
      assignment.set_trainer(self_.index);
      assignment.set_values_part(request.attach(bytes));
      call(held, request);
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
            MessageView request;
            variableRequestOf(request).mutable_read_rows()->set_ids_part(request.attach(own));
            const Message reply = call(part, request);
            const std::span answer = valuesOf(reply, own.size() * bytes, part);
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
            MessageView request;
            auto &write = *variableRequestOf(request).mutable_write_rows();
            write.set_ids_part(request.attach(own));
            write.set_values_part(request.attach(data));
            const std::int64_t size = call(part, request).header.reply().row_count();
            const auto given = given_.find(&part);
            if (given == given_.end()) return;
            given->second += std::ssize(own);
            if (given->second > size)
              fail("only {} rows of '{}' are distinct and fit its max_bytes in one process", size,
                   name);
          });
}

std::vector<std::int64_t> WholeState::collectIds(const std::string &name, MessageView &request) {
  std::vector<std::int64_t> all;
  for (const plan::Holding &part : parts_.at(name)) {
    const Message reply = call(part, request);
    for (const std::int64_t id :
         arrayOf<std::int64_t>(reply, reply.header.reply().ids_part(), "ids"))
      all.push_back(id + firstRowOf(part));
  }
  std::ranges::sort(all);
  return all;
}

std::vector<std::int64_t> WholeState::listRows(const std::string &name) {
  MessageView request;
  variableRequestOf(request).mutable_list_rows();
  return collectIds(name, request);
}

std::vector<std::int64_t> WholeState::listChanged(const std::string &name) {
  MessageView request;
  variableRequestOf(request).mutable_list_changed();
  return collectIds(name, request);
}

void WholeState::markExported(const std::string &name) {
  MessageView request;
  variableRequestOf(request).mutable_mark_exported();
  for (const plan::Holding &part : parts_.at(name)) call(part, request);
}

void WholeState::clear(const std::string &name) {
  MessageView request;
  variableRequestOf(request).mutable_clear();
  for (const plan::Holding &part : parts_.at(name)) {
    given_[&part] = 0;
    call(part, request);
  }
}

}  // namespace fleet::runtime
