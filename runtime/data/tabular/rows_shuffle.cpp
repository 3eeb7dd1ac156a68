#include <algorithm>
#include <numeric>
#include <random>

#include "runtime/base/fail.h"
#include "runtime/data/files/text_fields.h"
#include "runtime/data/tabular/rows.h"
#include "runtime/distributed/cluster/cluster.h"
#include "runtime/distributed/cluster/exchange.h"

namespace fleet::runtime {
namespace {

/// The bytes that all trainers together send in a round, unless one row from each trainer is more.
constexpr std::size_t kRoundBytes = std::size_t{4} << 20;

std::mt19937_64 makeRandom(std::uint64_t seed, std::uint64_t stream) {
  std::seed_seq words{seed, seed >> 32, stream};  // seed_seq keeps 32 bits of each.
  return std::mt19937_64(words);
}

/// Shuffles by Fisher-Yates. Trainers must agree on the result, and std::shuffle differs among
/// libraries.
void permute(std::size_t size, std::mt19937_64 &random, const auto &swap) {
  for (std::size_t n = size; n > 1; --n) {
    if (const std::size_t other = random() % n; other != n - 1) swap(n - 1, other);
  }
}

void shuffleRecords(Records &records, std::size_t recordBytes, std::mt19937_64 random) {
  permute(records.size(), random, [&](std::size_t a, std::size_t b) {
    std::swap_ranges(records[a], records[a] + recordBytes, records[b]);
  });
}

struct TrainerRows {
  std::uint64_t rows;
  std::uint64_t recordBytes;
  std::uint64_t seed;
};

std::vector<TrainerRows> gatherTrainerRows(Group &trainers, const TrainerRows &mine) {
  std::vector<TrainerRows> all(trainers.size());
  trainers.allGather(std::as_bytes(std::span(&mine, 1)), std::vector(all.size(), sizeof mine),
                     std::as_writable_bytes(std::span(all)));
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank].recordBytes != all[0].recordBytes) {
      fail(
          "cannot shuffle among trainers whose slots differ: a row has {} bytes on trainer 0 and "
          "{} on trainer {}",
          all[0].recordBytes, all[rank].recordBytes, rank);
    }
  }
  return all;
}

}  // namespace

void Rows::shuffle(std::uint64_t seed) {
  shuffleRecords(records_, layout_.bytes, makeRandom(seed, 0));
}

void Rows::inlineLists(Group &trainers) {
  if (std::ranges::none_of(layout_.fields, &RecordLayout::Field::isOpen)) return;
  std::vector<TextSlot> slots = textSlots();
  for (std::size_t slot = 0; slot < slots.size(); ++slot) {
    if (!layout_.fields[slot].isOpen) continue;
    std::int64_t longest = 1;
    for (std::size_t row = 0; row < records_.size(); ++row)
      longest = std::max(longest, std::ssize(layout_.fields[slot].listIn(records_[row])));
    slots[slot].shape = {std::ranges::max(gatherAll(trainers, longest))};
  }
  const RecordLayout padded(slots);
  Records records(padded.bytes);
  for (std::vector<std::byte> record(layout_.bytes); records_.size() > 0;) {
    records_.pop(record.data());
    std::byte *out = records.push();
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      const RecordLayout::Field &from = layout_.fields[slot];
      const RecordLayout::Field &to = padded.fields[slot];
      const std::span<const std::byte> values =
          from.isOpen ? std::as_bytes(from.listIn(record.data()))
                      : std::span(record).subspan(from.offset, from.bytes);
      std::ranges::copy(values, out + to.offset);
      if (from.isOpen) padIds(out + to.offset, values.size() / sizeof(std::int64_t), to.length);
    }
  }
  layout_ = padded;
  records_ = std::move(records);
  lists_.clear();
}

void Rows::shuffleAmong(Group &trainers, std::uint64_t seed) {
  inlineLists(trainers);
  const std::size_t bytes = layout_.bytes;
  const std::size_t rank = trainers.rank();
  std::vector<TrainerRows> trainerRows =
      gatherTrainerRows(trainers, {records_.size(), bytes, seed});
  const std::size_t rowsEach = std::max<std::size_t>(kRoundBytes / trainerRows.size() / bytes, 1);
  std::mt19937_64 dealer = makeRandom(trainerRows[0].seed, 0);

  Records kept(bytes);
  std::vector<std::size_t> sizes(trainerRows.size());
  std::vector<std::byte> mine;
  std::vector<std::byte> all;
  std::vector<std::size_t> owners;
  for (std::size_t dealt = 0;; dealt += owners.size()) {
    for (std::size_t r = 0; r < trainerRows.size(); ++r) {
      const std::size_t rows = std::min<std::size_t>(trainerRows[r].rows, rowsEach);
      trainerRows[r].rows -= rows;
      sizes[r] = rows * bytes;
    }
    all.resize(std::reduce(sizes.begin(), sizes.end()));
    if (all.empty()) break;
    mine.resize(sizes[rank]);
    for (std::size_t offset = 0; offset < mine.size(); offset += bytes) records_.pop(&mine[offset]);
    trainers.allGather(mine, sizes, all);

    // Rows are dealt to the trainers in turn across the rounds, which evens their counts. Which
    // trainer gets which row is random.
    owners.resize(all.size() / bytes);
    for (std::size_t i = 0; i < owners.size(); ++i) owners[i] = (dealt + i) % trainerRows.size();
    permute(owners.size(), dealer,
            [&](std::size_t a, std::size_t b) { std::swap(owners[a], owners[b]); });
    for (std::size_t i = 0; i < owners.size(); ++i) {
      if (owners[i] == rank) std::copy_n(&all[i * bytes], bytes, kept.push());
    }
  }
  records_ = std::move(kept);
  shuffleRecords(records_, bytes, makeRandom(trainerRows[0].seed, 1 + rank));
}

}  // namespace fleet::runtime
