#include "runtime/tables/hash_table.h"

#include <cmath>
#include <mutex>
#include <numbers>

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"

namespace fleet::runtime {
namespace {

constexpr std::size_t kChunkBytes = std::size_t{8} << 20;
/// An entry of the index has 5 bytes. Evictions can make it double when it is 25/32 full, and its
/// old memory lives on while it does.
constexpr std::size_t kIndexBytesPerRow = 20;
/// How many ids ahead the memory is asked for.
constexpr std::size_t kAhead = 8;

Admission admissionOf(const plan::MakeTable &spec) try {
  return {spec.admit(), spec.max_bytes()};
} catch (...) {
  rethrowNamingMemory(fmt::format("the counts of table '{}'", spec.name()));
}

}  // namespace

HashTable::HashTable(plan::MakeTable spec)
    : spec_(std::move(spec)),
      rowBytes_(sizeof(std::int64_t) + spec_.columns_size() * spec_.width() * sizeof(float)),
      chunkBits_(std::bit_width(std::max<std::size_t>(kChunkBytes / rowBytes_, 1)) - 1),
      admission_(admissionOf(spec_)) {
  const auto cap = static_cast<std::size_t>(spec_.max_bytes());
  if (cap == 0) return;
  const std::size_t room = cap - std::min(cap, admission_.bytes());
  mostRows_ = std::min(room / (rowBytes_ + kIndexBytesPerRow), mostRows_);
  if (mostRows_ == 0) {
    fail("table '{}' may take {} bytes here, too few for one row of {}", spec_.name(), cap,
         rowBytes_ + kIndexBytesPerRow);
  }
  chunkBits_ = std::min<unsigned>(chunkBits_, std::bit_width(mostRows_ / 16));
}

std::int64_t HashTable::size() {
  const std::shared_lock lock(mutex_);
  return std::ssize(index_);
}

void HashTable::clear() {
  const std::unique_lock lock(mutex_);
  index_.clear();
  chunks_.clear();
  starts_.clear();
  isRecent_.clear();
  hand_ = 0;
  admission_.clear();
  frozen_.reset();
}

HashTable::Frozen HashTable::freeze() {
  const std::unique_lock lock(mutex_);
  auto rows = std::make_shared<FrozenRows>(chunks_, chunkBits_, rowBytes_, index_.size());
  frozen_ = rows;
  return {rows, {admission_.waiting(), isRecent_, hand_}};
}

void HashTable::adopt(Usage usage) {
  const std::unique_lock lock(mutex_);
  for (std::size_t i = 0; i + 1 < usage.waiting.size(); i += 2)
    admission_.admits(usage.waiting[i], static_cast<std::uint16_t>(usage.waiting[i + 1]));
  if (usage.isRecent.size() != index_.size() || usage.hand >= index_.size()) return;
  isRecent_ = std::move(usage.isRecent);
  hand_ = usage.hand;
}

std::size_t HashTable::bytes() {
  const std::shared_lock lock(mutex_);
  return index_.size() * rowBytes_ + index_.capacity() * (sizeof(Row) + 1) +
         isRecent_.capacity() / 8 + admission_.bytes();
}

std::vector<std::int64_t> HashTable::ids() {
  const std::shared_lock lock(mutex_);
  std::vector<std::int64_t> all(index_.size());
  for (std::uint32_t row = 0; row < all.size(); ++row) all[row] = idOf(Row{row});
  std::ranges::sort(all);
  return all;
}

int HashTable::columnNamed(std::string_view name) const {
  if (name.empty() || name == spec_.name()) return 0;
  const auto found = std::ranges::find(spec_.columns(), name, &plan::MakeTable::Column::name);
  if (found == spec_.columns().end())
    fail("table '{}' has no column '{}'; run the startup program first", spec_.name(), name);
  return static_cast<int>(found - spec_.columns().begin());
}

HashTable::Row HashTable::find(Ids ids, std::size_t position) const {
  if (position + kAhead < ids.size()) index_.prefetch(ids[position + kAhead]);
  if (ids[position] == kNoId) return kAbsent;
  const auto found = index_.find(ids[position]);
  return found == index_.end() ? kAbsent : *found;
}

void HashTable::initialize(std::int64_t id, int column, float *values) const {
  const plan::MakeTable::Column &rule = spec_.columns(column);
  const auto count = static_cast<std::uint64_t>(width());
  const std::uint64_t first = static_cast<std::uint64_t>(id) * count;
  const std::uint64_t key = spec_.key();
  const auto mean = static_cast<float>(rule.mean());
  if (rule.deviation() == 0) {
    std::fill_n(values, count, mean);
  } else if (!rule.normal()) {
    const auto range = static_cast<float>(std::sqrt(12.0) * rule.deviation());
    for (std::uint64_t i = 0; i < count; ++i)
      values[i] = randomUnit(key, first + i) * range + (mean - range / 2);
  } else {
    const auto deviation = static_cast<float>(rule.deviation());
    for (std::uint64_t i = 0; i < count; ++i) {
      const float radius = deviation * std::sqrt(-2 * std::log(1 - randomUnit(key, first + i)));
      const float angle = 2 * std::numbers::pi_v<float> * randomUnit(spec_.angle_key(), first + i);
      values[i] = radius * std::cos(angle) + mean;
    }
  }
}

void HashTable::read(std::span<const Read> reads, Use use) {
  thread_local std::vector<Row> rows;
  const bool showsNewRows = use == Use::Update || (use == Use::Gradient && spec_.admit() <= 1);
  const std::size_t count = width();
  const std::shared_lock lock(mutex_);
  Ids known;
  for (const auto &[name, ids, out] : reads) {
    if (ids.data() != known.data() || ids.size() != known.size()) {
      rows.resize(ids.size());
      for (std::size_t i = 0; i < ids.size(); ++i) rows[i] = find(ids, i);
      known = ids;
    }
    const int column = columnNamed(name);
    for (std::size_t i = 0; i < ids.size(); ++i) {
      float *values = &out[i * count];
      if (rows[i] != kAbsent) {
        std::copy_n(valuesOf(rows[i], column), count, values);
      } else if (ids[i] != kNoId && showsNewRows) {
        initialize(ids[i], column, values);
      } else {
        std::fill_n(values, count, 0.0F);
      }
    }
  }
}

void HashTable::write(Ids ids, std::span<const Write> writes, bool counts) {
  thread_local std::vector<const float *> given;  // By column.
  given.assign(spec_.columns_size(), nullptr);
  for (const Write &each : writes) given[columnNamed(each.column)] = each.rows.data();
  const std::size_t count = width();
  const std::unique_lock lock(mutex_);
  const std::shared_ptr<FrozenRows> frozen = frozen_.lock();
  for (std::size_t i = 0; i < ids.size(); ++i) {
    Row row = find(ids, i);
    const bool isNew = row == kAbsent;
    if (isNew) {
      if (ids[i] == kNoId || given[0] == nullptr || (counts && !admission_.admits(ids[i])))
        continue;
      row = add(ids[i], frozen.get());
    } else if (frozen) {
      frozen->preserve(static_cast<std::size_t>(row));
    }
    isRecent_[static_cast<std::size_t>(row)] = !isNew;
    for (int column = 0; column < std::ssize(given); ++column) {
      if (given[column] != nullptr) {
        std::copy_n(given[column] + i * count, count, valuesOf(row, column));
      } else if (isNew) {
        initialize(ids[i], column, valuesOf(row, column));
      }
    }
  }
}

HashTable::Row HashTable::add(std::int64_t id, FrozenRows *frozen) try {
  Row row{static_cast<std::uint32_t>(index_.size())};
  if (index_.size() == mostRows_) {
    row = evict();
    if (frozen != nullptr) frozen->preserve(static_cast<std::size_t>(row));
  } else {
    if (index_.size() == chunks_.size() << chunkBits_) {
      const std::size_t rows = std::min(std::size_t{1} << chunkBits_, mostRows_ - index_.size());
      const std::size_t each = rowBytes_ + kIndexBytesPerRow;
      requireMemory("growing it", rows * each, index_.size() * each);
      chunks_.emplace_back(DType::Bool, Shape{static_cast<std::int64_t>(rows * rowBytes_)});
      starts_.push_back(chunks_.back().bytes().data());
    }
    isRecent_.push_back(false);
  }
  std::memcpy(addressOf(row), &id, sizeof id);
  index_.insert(row);
  return row;
} catch (...) {
  rethrowNamingMemory(fmt::format("table '{}', whose {} rows take {} MiB", spec_.name(),
                                  index_.size(), index_.size() * rowBytes_ >> 20));
}

// The clock algorithm.
HashTable::Row HashTable::evict() {
  for (; isRecent_[hand_]; hand_ = (hand_ + 1) % mostRows_) isRecent_[hand_] = false;
  const Row row{static_cast<std::uint32_t>(std::exchange(hand_, (hand_ + 1) % mostRows_))};
  index_.erase(row);
  return row;
}

}  // namespace fleet::runtime
