#include "runtime/server/variable_store.h"

#include <xxhash.h>

#include "runtime/base/storage.h"
#include "runtime/tables/hash_table.h"
#include "runtime/tables/range.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {
namespace {

using protocol::VariableRequest;

Message emptyReply() {
  Message reply;
  reply.header.mutable_reply();
  return reply;
}

/// Copies `bytes` into a new part of `message`, and returns the part's number.
std::uint32_t addPart(Message &message, std::span<const std::byte> bytes) {
  message.parts.emplace_back(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  return message.parts.size() - 1;
}

Message valuesReply(std::span<const std::byte> values) {
  Message reply;
  reply.header.mutable_reply()->set_values_part(addPart(reply, values));
  return reply;
}

Message idsReply(Ids ids) {
  Message reply;
  reply.header.mutable_reply()->set_ids_part(addPart(reply, std::as_bytes(ids)));
  return reply;
}

std::span<std::byte> elementsOf(const Tensor &variable, std::string_view name, std::size_t first,
                                std::size_t count) {
  const std::size_t size = size_of(variable.dtype());
  if (const std::size_t all = variable.numel(); first > all || count > all - first)
    fail("a request is for elements that '{}' does not have", name);
  return variable.bytes().subspan(first * size, count * size);
}

void writeElements(const Tensor &variable, const MessageView &message) {
  const VariableRequest &request = message.header.request().variable();
  const VariableRequest::WriteElements &write = request.write_elements();
  const std::span values = arrayOf<std::byte>(message, write.values_part(), "values");
  const std::size_t size = size_of(variable.dtype());
  if (values.size() % size != 0)
    fail("a request writes a part of an element of '{}'", request.name());
  std::ranges::copy(
      values, elementsOf(variable, request.name(), write.first(), values.size() / size).begin());
  Storage::of(variable)->noteEdit();
}

Range rowsOf(Scope &scope, std::string_view name) {
  const Shape &shape = variableIn(scope, name).shape();
  if (shape.size() != 2) fail("'{}' is not a matrix", name);
  plan::Block block;
  block.set_name(std::string(name));
  block.set_end(shape[0]);
  block.set_width(shape[1]);
  return {scope, block};
}

}  // namespace

Message VariableStore::serve(Scope scope, const MessageView &message, std::size_t mostBytes) {
  const VariableRequest &request = message.header.request().variable();
  const std::string &name = request.name();
  switch (request.kind_case()) {
    case VariableRequest::kReadElements:
      return valuesReply(elementsOf(variableIn(scope, name), name, request.read_elements().first(),
                                    request.read_elements().count()));
    case VariableRequest::kWriteElements:
      writeElements(variableIn(scope, name), message);
      return emptyReply();
    case VariableRequest::kAssign:
      assign(variableIn(scope, name), message);
      return emptyReply();
    case VariableRequest::kClear:
      ownRowsIn(scope, request.table()).clear();
      return emptyReply();
    default:
      if (!request.table().empty())
        return serveRows(ownRowsIn(scope, request.table()), message, mostBytes);
      Range rows = rowsOf(scope, name);
      return serveRows(rows, message, mostBytes);
  }
}

Message VariableStore::serveRows(RowStore &rows, const MessageView &message,
                                 std::size_t mostBytes) {
  const VariableRequest &request = message.header.request().variable();
  const std::string &exported = request.table().empty() ? request.name() : request.table();
  switch (request.kind_case()) {
    case VariableRequest::kReadRows: {
      const Ids ids = arrayOf<std::int64_t>(message, request.read_rows().ids_part(), "ids");
      requireRoom(ids.size() * rows.width() * sizeof(float), mostBytes);
      std::vector<float> values(ids.size() * rows.width());
      rows.read(std::array{RowStore::Read{request.name(), ids, values}}, RowStore::Use::Update);
      return valuesReply(std::as_bytes(std::span(values)));
    }
    case VariableRequest::kWriteRows: {
      const VariableRequest::WriteRows &write = request.write_rows();
      const Ids ids = arrayOf<std::int64_t>(message, write.ids_part(), "ids");
      const std::span values =
          arrayOf<float>(message, write.values_part(), "values", ids.size() * rows.width());
      rows.write(ids, std::array{RowStore::Write{request.name(), values}}, /*counts=*/false);
      Message reply;
      reply.header.mutable_reply()->set_row_count(rows.size());
      return reply;
    }
    case VariableRequest::kListRows:
      return idsReply(rows.ids());
    case VariableRequest::kListChanged:
      return idsReply(listChanged(rows, exported));
    case VariableRequest::kMarkExported: {
      Exports &exports = exports_[exported];
      exports.last = std::exchange(exports.listed, {});
      return emptyReply();
    }
    default:
      fail("{} is of no known kind", describe(message.header));
  }
}

void VariableStore::assign(const Tensor &variable, const MessageView &message) {
  const VariableRequest &request = message.header.request().variable();
  const std::span value = arrayOf<std::byte>(message, request.assign().values_part(), "values",
                                             variable.bytes().size());
  const std::uint64_t seed = XXH3_64bits(request.name().data(), request.name().size());
  auto &counts = assignments_[XXH3_64bits_withSeed(value.data(), value.size(), seed)];
  const int trainer = request.assign().trainer();
  const std::int64_t own = counts[trainer]++;
  const auto isAhead = [&](const auto &other) {
    return other.first != trainer && other.second > own;
  };
  if (std::ranges::none_of(counts, isAhead)) std::ranges::copy(value, variable.bytes().begin());
}

std::vector<std::int64_t> VariableStore::listChanged(RowStore &rows, const std::string &name) {
  auto &[last, listed] = exports_[name];
  listed.clear();
  const std::vector<std::int64_t> ids = rows.ids();
  std::vector<float> row(rows.width());
  std::vector<std::int64_t> changed;
  auto known = last.begin();
  for (const std::int64_t &id : ids) {
    rows.read(std::array{RowStore::Read{{}, {&id, 1}, row}}, RowStore::Use::Update);
    listed.emplace_back(id, XXH3_64bits(row.data(), row.size() * sizeof(float)));
    while (known != last.end() && known->first < id) ++known;
    if (known == last.end() || *known != listed.back()) changed.push_back(id);
  }
  return changed;
}

}  // namespace fleet::runtime
