#include "runtime/server/shelf.h"

#include <xxhash.h>

#include "runtime/base/storage.h"
#include "runtime/server/protocol.h"
#include "runtime/tables/hash_table.h"
#include "runtime/tables/range.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {
namespace {

std::string textOf(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

std::span<std::byte> elementsOf(Scope &scope, const Shelf::Request &request) {
  const Tensor &variable = variableIn(scope, request.name);
  const std::size_t size = size_of(variable.dtype());
  const bool reads = request.verb == Shelf::Verb::ReadElements;
  if (request.ids.size() == (reads ? 2 : 1) && request.data.size() % size == 0) {
    const std::size_t first = request.ids[0];
    const std::size_t count = reads ? request.ids[1] : request.data.size() / size;
    if (const std::size_t all = variable.numel(); first <= all && count <= all - first)
      return variable.bytes().subspan(first * size, count * size);
  }
  fail("a request is for elements that '{}' does not have", request.name);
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

void Shelf::set(const Tensor &variable, const Request &request) {
  const auto &[verb, name, table, ids, data] = request;
  if (ids.size() != 1 || data.size() != variable.bytes().size())
    fail("a request sets '{}' to a value of another size", name);
  auto &counts =
      sets_[XXH3_64bits_withSeed(data.data(), data.size(), XXH3_64bits(name.data(), name.size()))];
  const std::int64_t own = counts[ids[0]]++;
  const auto isAhead = [&](const auto &other) {
    return other.first != ids[0] && other.second > own;
  };
  if (std::ranges::none_of(counts, isAhead)) std::ranges::copy(data, variable.bytes().begin());
}

std::string Shelf::serve(Scope scope, const Request &request, std::size_t mostBytes) {
  const auto &[verb, name, table, ids, data] = request;
  if (verb == Verb::ReadElements) return textOf(elementsOf(scope, request));
  if (verb == Verb::Set) {
    set(variableIn(scope, name), request);
    return {};
  }
  if (verb == Verb::WriteElements) {
    std::ranges::copy(data, elementsOf(scope, request).begin());
    Storage::of(variableIn(scope, name))->noteEdit();
    return {};
  }
  std::optional<Range> range;
  RowStore &rows = table.empty() ? static_cast<RowStore &>(range.emplace(rowsOf(scope, name)))
                                 : ownRowsIn(scope, table);
  const std::size_t elements = ids.size() * rows.width();
  switch (verb) {
    case Verb::ReadRows: {
      protocol::requireRoom(elements * sizeof(float), mostBytes);
      std::vector<float> values(elements);
      rows.read(std::array{RowStore::Read{name, ids, values}}, RowStore::Use::Update);
      return textOf(protocol::bytesOf(values));
    }
    case Verb::WriteRows: {
      if (data.size() != elements * sizeof(float))
        fail("the rows for '{}' have the wrong size", name);
      const std::span values(reinterpret_cast<const float *>(data.data()), elements);
      rows.write(ids, std::array{RowStore::Write{name, values}}, /*counts=*/false);
      return textOf(protocol::bytesOf(rows.size()));
    }
    case Verb::ListRows:
      return textOf(protocol::bytesOf(rows.ids()));
    case Verb::Clear:
      ownRowsIn(scope, table).clear();
      return {};
    case Verb::ListChanged:
      return textOf(protocol::bytesOf(listChanged(rows, table.empty() ? name : table)));
    case Verb::MarkExported: {
      Exports &exports = exports_[std::string(table.empty() ? name : table)];
      exports.last = std::exchange(exports.listed, {});
      return {};
    }
    default:
      fail("a request is of a kind that this Fleet does not know");
  }
}

std::vector<std::int64_t> Shelf::listChanged(RowStore &rows, std::string_view name) {
  auto &[last, listed] = exports_[std::string(name)];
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
