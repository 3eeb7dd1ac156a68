#include "runtime/server/geo_table.h"

namespace fleet::runtime {
namespace {

/// Puts the trainer's unsent change on top of the servers' present values, as `@on_reply` does for
/// a dense block. Rows catch up inside a lookup, where no function of the plan can run. `result`
/// may be `own` or `served`.
void rebase(std::span<const float> own, std::span<const float> old, std::span<const float> served,
            std::span<float> result) {
  for (std::size_t i = 0; i < own.size(); ++i) result[i] = served[i] + (own[i] - old[i]);
}

}  // namespace

GeoTable::GeoTable(std::shared_ptr<ServerClient> client, const plan::Job &job,
                   const plan::MakeTable &spec)
    : remote_(std::move(client), job, spec.name()), spec_(spec), mostBytes_(spec.max_bytes()) {
  const auto column = std::ranges::find_if(spec.columns(), &plan::MakeTable::Column::last_served);
  if (column == spec.columns().end())
    fail("under geo, the table '{}' needs a column with the purpose last_served", spec.name());
  lastServed_ = column->name();
  spec_.set_max_bytes(0);
  spec_.mutable_columns(0)->set_mean(0);
  spec_.mutable_columns(0)->set_deviation(0);
  own_.emplace(spec_);
}

void GeoTable::revise(Ids ids,
                      const std::function<void(std::span<float>, std::span<float>)> &change) {
  std::vector<float> rows(ids.size() * width());
  std::vector<float> old(rows.size());
  own_->read(std::array{Read{{}, ids, rows}, Read{lastServed_, ids, old}}, Use::Update);
  change(rows, old);
  own_->write(ids, std::array{Write{{}, rows}, Write{lastServed_, old}}, /*counts=*/false);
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
    rebase(rows, old, served, rows);
    std::ranges::copy(served, old.begin());
  });
}

void GeoTable::peek(std::span<const Read> reads, Use use) {
  remote_.read(reads, use);
  for (const auto &[column, ids, served] : reads) {
    std::vector<float> rows(served.size());
    std::vector<float> old(served.size());
    own_->read(std::array{Read{{}, ids, rows}, Read{lastServed_, ids, old}}, Use::Gradient);
    rebase(rows, old, served, served);
  }
}

void GeoTable::read(std::span<const Read> reads, Use use) {
  const std::scoped_lock lock(mutex_);
  if (isExchanging_) return own_->read(reads, use);
  if (steps_ == 0 || use == Use::Prediction) return peek(reads, use);
  catchUp(reads);
  own_->read(reads, use);
}

void GeoTable::write(Ids ids, std::span<const Write> writes, bool counts) {
  const std::scoped_lock lock(mutex_);
  if (isExchanging_) return own_->write(ids, writes, /*counts=*/false);
  own_->write(ids, writes, counts);
  updated_.insert(ids.begin(), ids.end());
}

std::vector<std::int64_t> GeoTable::beginExchange() {
  const std::scoped_lock lock(mutex_);
  isExchanging_ = true;
  updated_.erase(kNoId);
  std::vector<std::int64_t> ids(updated_.begin(), updated_.end());
  std::ranges::sort(ids);
  return ids;
}

void GeoTable::endExchange() {
  const std::scoped_lock lock(mutex_);
  isExchanging_ = false;
  updated_.clear();
  current_.clear();
  if (mostBytes_ > 0 && own_->bytes() > mostBytes_) own_.emplace(spec_);
}

void GeoTable::dropUnsent() {
  const std::scoped_lock lock(mutex_);
  revise(own_->ids(),
         [](std::span<float> rows, std::span<float> old) { std::ranges::copy(old, rows.begin()); });
  current_.clear();
}

}  // namespace fleet::runtime
