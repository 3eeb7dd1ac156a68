#include "runtime/server/remote_table.h"

namespace fleet::runtime {
namespace {

protocol::TableRequest &tableRequestOf(MessageView &message) {
  return *message.header.mutable_request()->mutable_table();
}

protocol::TableRequest::Lookup::Use wireUseOf(RowStore::Use use) {
  using Lookup = protocol::TableRequest::Lookup;
  if (use == RowStore::Use::Prediction) return Lookup::PREDICTION;
  return use == RowStore::Use::Gradient ? Lookup::GRADIENT : Lookup::UPDATE;
}

}  // namespace

MessageView RemoteTable::makeRequest() const {
  MessageView message;
  tableRequestOf(message).set_table(name_);
  return message;
}

std::vector<std::int64_t> RemoteTable::ids() {
  MessageView request = makeRequest();
  tableRequestOf(request).mutable_list_ids();
  std::vector<std::int64_t> all;
  for (const plan::Block &block : shards_.blocks()) {
    const Message reply = client_->call(block.server(), request);
    const Ids ids = arrayOf<std::int64_t>(reply, reply.header.reply().ids_part(), "ids");
    all.insert(all.end(), ids.begin(), ids.end());
  }
  std::ranges::sort(all);
  return all;
}

std::int64_t RemoteTable::size() {
  MessageView request = makeRequest();
  tableRequestOf(request).mutable_count_rows();
  std::int64_t rows = 0;
  for (const plan::Block &block : shards_.blocks())
    rows += client_->call(block.server(), request).header.reply().row_count();
  return rows;
}

void RemoteTable::write(Ids /*ids*/, std::span<const Write> /*writes*/, bool /*counts*/) {
  fail("table '{}' is on the servers; set its rows there, or give init_server() a model", name_);
}

RemoteTable::Held RemoteTable::spare() {
  Held held;
  const std::scoped_lock lock(mutex_);
  if (spares_.empty()) spares_.emplace_back();
  held.splice(held.end(), spares_, spares_.begin());
  held.front().listed.clear();
  return held;
}

RemoteTable::Held RemoteTable::prefetched(std::span<const Read> reads) {
  const auto covers = [&](const Pull &pull) {
    const auto fits = [](std::int64_t wanted, std::int64_t asked) {
      return wanted == asked || wanted == kNoId;
    };
    Ids rest = pull.listed;
    for (const Read &read : reads) {
      if (read.ids.size() > rest.size() ||
          !std::ranges::equal(read.ids, rest.first(read.ids.size()), fits))
        return false;
      rest = rest.subspan(read.ids.size());
    }
    return rest.empty();
  };
  Held held;
  const std::scoped_lock lock(mutex_);
  if (const auto found = std::ranges::find_if(started_, covers); found != started_.end())
    held.splice(held.end(), started_, found);
  return held;
}

void RemoteTable::start(Pull &pull, Use use) {
  pull.distinct.reset(pull.listed.size());
  pull.numbers.resize(pull.listed.size());
  std::ranges::transform(pull.listed, pull.numbers.begin(),
                         [&](std::int64_t id) { return pull.distinct.numberOf(id); });
  const std::size_t blocks = shards_.blocks().size();
  pull.requests.resize(blocks);
  for (Pull::Request &request : pull.requests) request.ids.clear();
  for (const std::int64_t id : pull.distinct.ids()) {
    if (const std::size_t block = shards_.blockOf(id); block < blocks)
      pull.requests[block].ids.push_back(id);
  }
  for (std::size_t block = 0; block < blocks; ++block) {
    Pull::Request &request = pull.requests[block];
    if (request.ids.empty()) continue;
    MessageView message = makeRequest();
    protocol::TableRequest::Lookup &lookup = *tableRequestOf(message).mutable_lookup();
    lookup.set_ids_part(message.attach(request.ids));
    lookup.set_use(wireUseOf(use));
    request.ticket = client_->send(shards_.blocks()[block].server(), message);
  }
}

void RemoteTable::finish(Pull &pull) {
  pull.rows.assign(pull.distinct.ids().size(), nullptr);
  for (std::size_t block = 0; block < pull.requests.size(); ++block) {
    auto &[ids, ticket, reply] = pull.requests[block];
    if (ids.empty()) continue;
    client_->awaitReply(shards_.blocks()[block].server(), ticket, reply);
    const float *next =
        arrayOf<float>(reply, reply.header.reply().values_part(), "values", ids.size() * width())
            .data();
    for (const std::int64_t id : ids)
      pull.rows[pull.distinct.numberOf(id)] = std::exchange(next, next + width());
  }
}

void RemoteTable::prefetch(std::span<const Ids> lists) {
  Held held = spare();
  Pull &pull = held.front();
  for (const Ids ids : lists) pull.listed.insert(pull.listed.end(), ids.begin(), ids.end());
  start(pull, Use::Gradient);
  const std::scoped_lock lock(mutex_);
  started_.splice(started_.end(), held);
}

void RemoteTable::read(std::span<const Read> reads, Use use) {
  Held held =
      use == Use::Gradient || (use == Use::Prediction && !isHashed()) ? prefetched(reads) : Held();
  if (held.empty()) {
    held = spare();
    std::vector<std::int64_t> &listed = held.front().listed;
    for (const Read &read : reads) listed.insert(listed.end(), read.ids.begin(), read.ids.end());
    start(held.front(), use);
  }
  Pull &pull = held.front();
  finish(pull);
  const std::size_t count = width();
  const std::uint32_t *number = pull.numbers.data();
  for (const Read &read : reads) {
    for (std::size_t i = 0; i < read.ids.size(); ++i) {
      const float *row = pull.rows[*number++];
      if (row != nullptr && read.ids[i] != kNoId) {
        std::copy_n(row, count, &read.rows[i * count]);
      } else {
        std::fill_n(&read.rows[i * count], count, 0.0F);
      }
    }
  }
  const std::scoped_lock lock(mutex_);
  spares_.splice(spares_.begin(), held);
}

}  // namespace fleet::runtime
