#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "fleet/text_data.h"
#include "runtime/data/tabular/record_layout.h"
#include "runtime/data/tabular/records.h"
#include "runtime/data/tabular/text_reader.h"

namespace fleet::runtime {

class Group;

using ListStores = std::vector<std::unique_ptr<ListStore>>;

/// Samples of text, parsed and held in memory. There may be none.
class Rows final : public Dataset {
 public:
  /// The rows come in the files' order, however many `threads` parse them.
  [[nodiscard]] static Rows load(const std::vector<std::filesystem::path> &files,
                                 const TextOptions &options, int threads);

  [[nodiscard]] std::int64_t size() const override { return std::ssize(records_); }
  [[nodiscard]] std::vector<Slot> slots() const override { return layout_.slots; }
  [[nodiscard]] std::vector<TextSlot> textSlots() const {
    return {layout_.fields.begin(), layout_.fields.end()};
  }
  void read(std::span<const std::int64_t> samples, std::span<const Tensor> batch) const override;

  /// Throws if no row that was loaded names a slot that must be in one. `name` names the data in
  /// the Error.
  void requireEverySlot(std::string_view name) const;

  /// Permutes the present order. The permutation depends only on the seed and the size.
  void shuffle(std::uint64_t seed);

  /// Deals all trainers' rows out at random, so that their counts differ by at most one, and
  /// shuffles each share. All trainers call this at once; rank 0's seed is used. If the group
  /// fails on the way, rows are lost.
  void shuffleAmong(Group &trainers, std::uint64_t seed);

  /// The batches of one epoch, in the present order. The rows must not move or change while the
  /// source is in use.
  [[nodiscard]] std::unique_ptr<BatchSource> batches() const;

 private:
  Rows(RecordLayout layout, Records records, ListStores lists, std::vector<std::string> absentSlots)
      : layout_(std::move(layout)),
        records_(std::move(records)),
        lists_(std::move(lists)),
        absentSlots_(std::move(absentSlots)) {}

  /// Puts the ids of the open lists in the records, each padded to the longest of any trainer.
  void inlineLists(Group &trainers);

  RecordLayout layout_;
  Records records_;
  ListStores lists_;
  std::vector<std::string> absentSlots_;
};

}  // namespace fleet::runtime
