#pragma once

#include "runtime/server/remote_table.h"
#include "runtime/tables/hash_table.h"

namespace fleet::runtime {

/// A trainer's own copy of the rows that it uses under geo, with their optimizer's state and their
/// values as the servers last had them. A row catches up at its first use after an exchange.
class GeoTable final : public RowStore {
 public:
  GeoTable(std::shared_ptr<ServerClient> client, const plan::Job &job, const plan::MakeTable &spec);

  [[nodiscard]] std::int64_t width() const override { return remote_.width(); }
  [[nodiscard]] std::vector<std::int64_t> ids() override { return remote_.ids(); }
  [[nodiscard]] std::int64_t size() override { return remote_.size(); }
  [[nodiscard]] bool isHashed() const override { return remote_.isHashed(); }
  void read(std::span<const Read> reads, Use use) override;
  void write(Ids ids, std::span<const Write> writes, bool counts) override;
  void set(Ids ids, const Tensor &rows) override { remote_.set(ids, rows); }

  /// The table as the servers have it.
  [[nodiscard]] RemoteTable &remote() { return remote_; }

  /// The trainer's copy of the rows. While no step runs, the copy can be frozen or filled.
  [[nodiscard]] HashTable *ownRows() override { return &*own_; }

  /// Says that steps have begun or ended. Outside steps, a read keeps no row.
  void countSteps(int change) { steps_ += change; }

  /// Returns the ids of the rows that steps have updated since the last exchange, in order. Until
  /// endExchange(), reads and writes see the trainer's copy as it is.
  [[nodiscard]] std::vector<std::int64_t> beginExchange();
  /// Has each row catch up with the servers at its next use.
  void endExchange();
  /// Drops what the trainer has not sent, so that its rows become those of the servers.
  void dropUnsent();

 private:
  void peek(std::span<const Read> reads, Use use);
  void catchUp(std::span<const Read> reads);
  /// Lets `change` work on the rows of `ids`, and on their old values.
  void revise(Ids ids, const std::function<void(std::span<float>, std::span<float>)> &change);

  RemoteTable remote_;
  plan::MakeTable spec_;  ///< Of the trainer's copy.
  std::size_t mostBytes_;
  std::string lastServed_;  ///< The column that has the rows as the servers last had them.
  bool isExchanging_ = false;
  std::atomic<int> steps_ = 0;
  std::mutex mutex_;
  std::optional<HashTable> own_;
  absl::flat_hash_set<std::int64_t> current_, updated_;
};

}  // namespace fleet::runtime
