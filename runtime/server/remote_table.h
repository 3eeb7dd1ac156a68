#pragma once

#include <list>
#include <mutex>

#include "runtime/server/client.h"
#include "runtime/tables/distinct.h"
#include "runtime/tables/shards.h"

namespace fleet::runtime {

/// A table on the servers. A read asks each of them once, for each id once.
class RemoteTable final : public RowStore {
 public:
  RemoteTable(std::shared_ptr<Client> client, const plan::Job &job, const std::string &name)
      : client_(std::move(client)), shards_(job, name), name_(name) {}

  [[nodiscard]] const Shards &shards() const { return shards_; }

  [[nodiscard]] std::int64_t width() const override { return shards_.blocks()[0].width(); }
  [[nodiscard]] std::vector<std::int64_t> ids() override;
  [[nodiscard]] std::int64_t size() override;
  [[nodiscard]] bool isHashed() const override { return shards_.isHashed(); }
  void read(std::span<const Read> reads, Use use) override;
  void write(Ids ids, std::span<const Write> writes, bool counts) override;
  void prefetch(std::span<const Ids> lists) override;

 private:
  /// The requests for some lists of ids. Its memory serves again.
  struct Pull {
    struct Request {
      std::vector<std::int64_t> ids;
      std::int64_t ticket = 0;
      Message reply;
    };

    std::vector<std::int64_t> listed;
    std::vector<std::uint32_t> numbers;  ///< Of those, among the distinct ones.
    Distinct distinct;
    std::vector<Request> requests;    ///< By block.
    std::vector<const float *> rows;  ///< By number. Null for an id that no block has.
  };
  /// A list of one, so that it moves among the others without allocating.
  using Held = std::list<Pull>;

  [[nodiscard]] Held spare();
  [[nodiscard]] Held prefetched(std::span<const Read> reads);
  void start(Pull &pull, std::string_view tag);
  void finish(Pull &pull);
  /// The answers of all blocks, one after another.
  [[nodiscard]] std::vector<std::int64_t> askAll(std::string_view tag);

  std::shared_ptr<Client> client_;
  Shards shards_;
  std::string name_;
  std::mutex mutex_;
  Held started_, spares_;
};

}  // namespace fleet::runtime
