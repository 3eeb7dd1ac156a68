#include "runtime/server/geo_table.h"

#include "runtime/server/geo.h"

namespace fleet::runtime {
namespace {

constexpr std::string_view kOld = "@OLD@";

}  // namespace

GeoTable::GeoTable(std::shared_ptr<ServerClient> client, const plan::Job &job,
                   const plan::MakeTable &spec)
    : remote_(std::move(client), job, spec.name()),
      spec_(spec),
      mostBytes_(spec.max_bytes()),
      trainers_(job.trainers()),
      servers_(job.servers()) {
  spec_.set_max_bytes(0);
  spec_.mutable_columns(0)->set_mean(0);
  spec_.mutable_columns(0)->set_deviation(0);
  spec_.add_columns()->set_name(std::string(kOld));
  own_.emplace(spec_);
}

void GeoTable::revise(Ids ids,
                      const std::function<void(std::span<float>, std::span<float>)> &change) {
  std::vector<float> rows(ids.size() * width());
  std::vector<float> old(rows.size());
  own_->read(std::array{Read{{}, ids, rows}, Read{kOld, ids, old}}, Use::Update);
  change(rows, old);
  own_->write(ids, std::array{Write{{}, rows}, Write{kOld, old}}, /*counts=*/false);
}

void GeoTable::catchUp(std::span<const Read> reads) {
  std::vector<std::int64_t> stale;
  for (const Read &read : reads) {
    std::ranges::copy_if(read.ids, std::back_inserter(stale), [&](std::int64_t id) {
      return id != kNoId && current_.insert(id).second;
    });
  }
  std::vector<float> served(stale.size() * width());
  remote_.read(std::array{Read{{}, stale, served}}, Use::Update);
  revise(stale, [&](std::span<float> rows, std::span<float> old) {
    geo::rebase(rows, old, served, rows);
    std::ranges::copy(served, old.begin());
  });
}

void GeoTable::peek(std::span<const Read> reads, Use use) {
  remote_.read(reads, use);
  for (const auto &[column, ids, served] : reads) {
    std::vector<float> rows(served.size());
    std::vector<float> old(served.size());
    own_->read(std::array{Read{{}, ids, rows}, Read{kOld, ids, old}}, Use::Gradient);
    geo::rebase(rows, old, served, served);
  }
}

void GeoTable::read(std::span<const Read> reads, Use use) {
  const std::scoped_lock lock(mutex_);
  if (steps_ == 0 || use == Use::Prediction) return peek(reads, use);
  catchUp(reads);
  own_->read(reads, use);
}

void GeoTable::write(Ids ids, std::span<const Write> writes, bool counts) {
  const std::scoped_lock lock(mutex_);
  own_->write(ids, writes, counts);
  updated_.insert(ids.begin(), ids.end());
}

std::vector<GeoTable::Deltas> GeoTable::takeDeltas() {
  const std::scoped_lock lock(mutex_);
  updated_.erase(kNoId);
  std::vector<std::int64_t> ids(updated_.begin(), updated_.end());
  std::ranges::sort(ids);
  std::vector<Deltas> deltas(servers_);
  const Shards &shards = remote_.shards();
  const std::size_t count = width();
  revise(ids, [&](std::span<float> rows, std::span<float> old) {
    for (std::size_t row = 0; row < ids.size(); ++row) {
      const std::size_t block = shards.blockOf(ids[row]);
      if (block == shards.blocks().size()) continue;
      Deltas &own = deltas[shards.blocks()[block].server()];
      own.ids.push_back(ids[row]);
      own.rows.resize(own.rows.size() + count);
      geo::takeDelta(rows.subspan(row * count, count), old.subspan(row * count, count), trainers_,
                     std::span(own.rows).last(count));
    }
  });
  updated_.clear();
  current_.clear();
  if (mostBytes_ > 0 && own_->bytes() > mostBytes_) own_.emplace(spec_);
  return deltas;
}

void GeoTable::dropUnsent() {
  const std::scoped_lock lock(mutex_);
  revise(own_->ids(),
         [](std::span<float> rows, std::span<float> old) { std::ranges::copy(old, rows.begin()); });
  current_.clear();
}

}  // namespace fleet::runtime
